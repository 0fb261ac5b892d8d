"""The operations on plans."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from operator import attrgetter

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from benchgate.api.plans import (
    CheckPlan,
    CheckResume,
    CheckWorklist,
    ConfirmStep,
    GetPlan,
    ListPlans,
    ListPlanSteps,
    OnePlan,
    PlanAccount,
    PlanForecast,
    PlanPage,
    PlanSteps,
    ResumePlan,
    SearchPlans,
    SubmitPlan,
    SubmitWorklist,
    WorklistCheck,
)
from benchgate.api.timeline import PlanTimeline
from benchgate.lab.admission import Admission
from benchgate.lab.computing import free_off_loop, off_loop_if
from benchgate.lab.devices import status
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.operator_actions import OperatorActions
from benchgate.lab.plans.plans import Plans, PlanSubmission
from benchgate.lab.plans.repeats import RepeatGuard
from benchgate.lab.plans.worklists import WorklistPlanner
from benchgate.model.blockers import Blocked
from benchgate.model.chunks import is_big
from benchgate.model.data import digest
from benchgate.model.plans.preview import ResumePreview
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal
from benchgate.model.roles import Caller
from benchgate.model.tables.layout import NamedLayout, RowProblem, completed, refusal_for
from benchgate.model.worklists.worklist import Worklist

ENDING_S = 0.5
"""A plan whose runs end at once is answered as it then stands, which saves a second call."""
_ALWAYS_DIGESTED = (
    *("device_id", "text", "unit", "map", "ignore", "well_order", "decimal_mark"),
    *("name", "again", "idempotency_key"),
)
"""Journals hold the digests of earlier requests, so other parameters count only if they are set."""


class PlanHandlers:
    def __init__(
        self,
        plans: Plans,
        operator_actions: OperatorActions,
        registry: DeviceRegistry,
        admission: Admission,
        layouts: Mapping[str, NamedLayout],
    ) -> None:
        self._layouts = layouts
        self._plans = plans
        self._operator_actions = operator_actions
        self._registry = registry
        self._admission = admission

    async def check_plan(self, caller: Caller, given: CheckPlan) -> PlanForecast:
        return await self._plans.check(given.plan, caller, given.limit)

    async def submit_plan(self, caller: Caller, given: SubmitPlan) -> PlanAccount:
        content = await off_loop_if(given.plan.large, lambda: digest(given.plan.as_json()))
        submission = PlanSubmission(given.idempotency_key, content, preview_id=given.preview_id)
        return await self._plans.submit(given.plan, caller, submission, given.wait_s)

    async def check_worklist(self, caller: Caller, given: CheckWorklist) -> WorklistCheck:
        async with self._planner(given) as planner:
            forecast, problems = await planner.check(partial(self._plans.check, caller=caller))
            moves, repeats = planner.moves, await RepeatGuard(self._plans, planner).repeats()
        return WorklistCheck(
            ok=not problems,
            moves=[found.move for found in moves.found[: given.limit]],
            move_count=len(moves.found),
            skipped=moves.skipped[: given.limit],
            skipped_count=len(moves.skipped),
            trips=forecast.tip_pickups if forecast else 0,
            problems=problems[: max(given.limit, MAX_VIOLATIONS)],
            problem_count=len(problems),
            columns=moves.columns,
            ignored_columns=moves.ignored,
            earlier_plan_id=repeats.plan_id if repeats else None,
            repeats=repeats,
            forecast=forecast and replace(forecast, problems=[]),
        )

    async def submit_worklist(self, caller: Caller, given: SubmitWorklist) -> PlanAccount:
        # By the file, not by the plan: the same file makes another plan once tips have been used.
        request = {k: v for k, v in asdict(given).items() if v or k in _ALWAYS_DIGESTED}
        request["wait_s"] = 0
        content = await off_loop_if(is_big(request), lambda: digest(to_builtins(request)))
        submission = PlanSubmission(given.idempotency_key, content, preview_id=given.preview_id)
        if existing := await self._plans.existing(submission):
            return await self._plans.account(existing, given.wait_s)
        async with self._planner(given) as planner:
            code = "invalid_arguments"
            if not planner.moves.problems and (planned := await planner.planned(given.name)):
                guard = partial(RepeatGuard(self._plans, planner).admit, again=given.again)
                submission = submission._replace(guard=guard)
                try:
                    return await self._plans.submit(planned.plan, caller, submission, given.wait_s)
                except Refusal as refusal:
                    if "problems" not in refusal.details:
                        raise
                    code = refusal.code
            # The plan's problems are by step, and the file's author needs them by row.
            _, problems = await planner.check(partial(self._plans.check, caller=caller))
        raise refusal_for(code, problems or [RowProblem("The worklist has nothing to run")])

    @asynccontextmanager
    async def _planner(self, worklist: Worklist) -> AsyncIterator[WorklistPlanner]:
        worklist = completed(worklist, worklist.layout, self._layouts)
        device = self._registry.get(worklist.device_id)
        if device.load_fault and (blocker := status.broken(device)):
            raise Blocked(blocker)
        planner = WorklistPlanner(device, self._admission.projection().ledger.view(), worklist)
        await planner.read()
        try:
            yield planner
        finally:
            if is_big(worklist):
                self._plans.shared.services.background.start(free_off_loop(planner.made))

    async def get_plan(self, _: Caller, given: GetPlan) -> PlanAccount:
        record = await self._plans.find(given.plan_id)
        return await self._plans.account(record, given.wait_s, int(given.cursor or 0), given.limit)

    async def inspect_plan(self, _: Caller, given: OnePlan) -> PlanTimeline:
        return await self._plans.timeline(await self._plans.find(given.plan_id))

    async def list_plan_steps(self, _: Caller, given: ListPlanSteps) -> PlanSteps:
        record = await self._plans.find(given.plan_id)
        steps = filter(None, map(record.outline.steps.get, given.step_ids))
        return PlanSteps(
            {step.id: step.written for step in sorted(steps, key=attrgetter("number"))}
        )

    async def list_plans(self, _: Caller, given: ListPlans) -> PlanPage:
        return await self._plans.page(given.limit, given.cursor)

    async def search_plans(self, _: Caller, given: SearchPlans) -> PlanPage:
        text = given.query.strip()
        return await self._plans.page(given.limit, given.cursor, text, unended=given.unended)

    async def pause_plan(self, caller: Caller, given: OnePlan) -> PlanAccount:
        record = await self._plans.find(given.plan_id)
        if runner := self._plans.live.get(given.plan_id):
            runner.pause("requested", f"{caller.name} paused the plan.", caller.name)
        return await self._plans.account(record, ENDING_S)

    async def cancel_plan(self, caller: Caller, given: OnePlan) -> PlanAccount:
        record = await self._plans.find(given.plan_id)
        if runner := self._plans.live.get(given.plan_id):
            runner.cancel(caller.name)
            for run in runner.runs.values():
                if run.cancellable:
                    run.cancel(caller.name)
        return await self._plans.account(record, ENDING_S)

    async def confirm_step(self, caller: Caller, given: ConfirmStep) -> PlanAccount:
        record = await self._plans.find(given.plan_id)
        await self._operator_actions.confirm(record, given, caller.name)
        return await self._plans.account(record, given.wait_s)

    async def check_resume(self, caller: Caller, given: CheckResume) -> ResumePreview:
        record = await self._plans.find(given.plan_id)
        return await self._operator_actions.preview(record, given, caller.name)

    async def resume_plan(self, caller: Caller, given: ResumePlan) -> PlanAccount:
        record = await self._plans.find(given.plan_id)
        await self._operator_actions.resume(record, given, caller)
        wait_s = max(given.wait_s, ENDING_S) if given.choice == "abort" else given.wait_s
        return await self._plans.account(record, wait_s)
