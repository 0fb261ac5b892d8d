"""The operations on plans."""

import asyncio

from msgspec import to_builtins
from msgspec.structs import replace

from benchgate.api.plans import (
    CheckPlan,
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
from benchgate.lab.admission import Admission
from benchgate.lab.devices import status
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.plans import Identity, Plans
from benchgate.lab.plans.steering import Steering
from benchgate.lab.plans.worklists import Picks, refusal_for
from benchgate.model.blockers import Blocked
from benchgate.model.data import digest
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal
from benchgate.model.roles import Caller
from benchgate.model.worklists.worklist import RowProblem, Worklist

SETTLE_S = 0.5
"""A plan whose runs end at once is answered as it then stands, which saves a second call."""


class PlanHandlers:
    def __init__(
        self, plans: Plans, steering: Steering, registry: DeviceRegistry, admission: Admission
    ) -> None:
        self._plans = plans
        self._steering = steering
        self._registry = registry
        self._admission = admission

    async def check_plan(self, caller: Caller, given: CheckPlan) -> PlanForecast:
        return await self._plans.check(given.plan, caller)

    async def submit_plan(self, caller: Caller, given: SubmitPlan) -> PlanAccount:
        identity = Identity(given.idempotency_key, digest(to_builtins(given.plan)))
        return await self._plans.submit(given.plan, caller, identity, given.wait_s)

    async def check_worklist(self, caller: Caller, given: CheckWorklist) -> WorklistCheck:
        picks = await self._read(given)
        forecast, problems = await picks.check(lambda plan: self._plans.check(plan, caller))
        moves = picks.moves
        return WorklistCheck(
            ok=not problems,
            moves=[found.move for found in moves.found[: given.limit]],
            move_count=len(moves.found),
            skipped=moves.skipped[: given.limit],
            skipped_count=len(moves.skipped),
            trips=forecast.tip_pickups if forecast else 0,
            problems=problems[: max(given.limit, MAX_VIOLATIONS)],
            problem_count=len(problems),
            ignored_columns=moves.ignored,
            earlier_plan_id=self._plans.earlier(picks.fingerprint),
            forecast=forecast and replace(forecast, problems=[]),
        )

    async def submit_worklist(self, caller: Caller, given: SubmitWorklist) -> PlanAccount:
        # By the file, not by the plan: the same file makes another plan once tips have been used.
        content = digest(to_builtins(replace(given, wait_s=0)))
        identity = Identity(given.idempotency_key, content)
        if existing := await self._plans.existing(identity):
            return await self._plans.account(existing, given.wait_s)
        picks = await self._read(given)
        code = "invalid_arguments"
        if not picks.moves.problems and (planned := await picks.planned(given.name)):
            identity = identity._replace(fingerprint=picks.fingerprint, again=given.again)
            try:
                return await self._plans.submit(planned.plan, caller, identity, given.wait_s)
            except Refusal as refusal:
                if "problems" not in refusal.details:
                    raise
                code = refusal.code
        # The plan's problems are by step, and the file's author needs them by row.
        _, problems = await picks.check(lambda plan: self._plans.check(plan, caller))
        raise refusal_for(code, problems or [RowProblem("The worklist has nothing to run")])

    async def _read(self, worklist: Worklist) -> Picks:
        device = self._registry.get(worklist.device_id)
        if device.load_fault and (blocker := status.broken(device)):
            raise Blocked(blocker)
        picks = Picks(device, self._admission.projection().ledger)
        await asyncio.to_thread(picks.read, worklist)
        return picks

    async def get_plan(self, _: Caller, given: GetPlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        return await self._plans.account(record, given.wait_s, int(given.cursor or 0), given.limit)

    async def list_plan_steps(self, _: Caller, given: ListPlanSteps) -> PlanSteps:
        record = self._plans.find(given.plan_id)
        named = zip(record.outline.ids, record.plan.steps, strict=True)
        return PlanSteps({name: step for name, step in named if name in given.step_ids})

    async def list_plans(self, _: Caller, given: ListPlans) -> PlanPage:
        return self._plans.page(given.limit, given.cursor)

    async def search_plans(self, _: Caller, given: SearchPlans) -> PlanPage:
        text = given.query.strip()
        return self._plans.page(given.limit, given.cursor, text, unended=given.unended)

    async def pause_plan(self, caller: Caller, given: OnePlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        if runner := self._plans.live.get(given.plan_id):
            runner.pause("requested", f"{caller.name} paused the plan.", caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def cancel_plan(self, caller: Caller, given: OnePlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        if runner := self._plans.live.get(given.plan_id):
            runner.cancel(caller.name)
            for run in runner.runs.values():
                if run.cancellable:
                    run.cancel(caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def confirm_step(self, caller: Caller, given: ConfirmStep) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._steering.confirm(given.plan_id, given.step_id, caller.name, given.note)
        return await self._plans.account(record, given.wait_s)

    async def resume_plan(self, caller: Caller, given: ResumePlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._steering.resume(given.plan_id, given.choice, given.step_id, caller, given.note)
        wait_s = max(given.wait_s, SETTLE_S) if given.choice == "abort" else given.wait_s
        return await self._plans.account(record, wait_s)
