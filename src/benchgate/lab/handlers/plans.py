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
from benchgate.lab import standing
from benchgate.lab.lab import Lab
from benchgate.lab.plans.plans import Identity
from benchgate.lab.plans.worklists import Picks, refusal_for
from benchgate.model.data import digest
from benchgate.model.refusal import MOST_VIOLATIONS, Refusal
from benchgate.model.roles import Caller
from benchgate.model.worklists.worklist import RowProblem, Worklist

SETTLE_S = 0.5
"""A plan whose runs end at once is answered as it then stands, which saves a second call."""


class PlanHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._plans = lab.plans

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
            problems=problems[: max(given.limit, MOST_VIOLATIONS)],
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
        device = self._lab.roster.get(worklist.device_id)
        if device.load_fault and (refusal := standing.broken(device)):
            raise refusal
        picks = Picks(device, self._lab.admission.projection().books)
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
        if conductor := self._plans.live.get(given.plan_id):
            conductor.pause("requested", f"{caller.name} paused the plan.", caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def cancel_plan(self, caller: Caller, given: OnePlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        if conductor := self._plans.live.get(given.plan_id):
            conductor.cancel(caller.name)
            for run in conductor.runs.values():
                execution = self._lab.runs.executions.get(run.run_id)
                if execution and self._lab.roster.get(run.device_id).catalogue.manifest.cancellable:
                    execution.cancel(caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def confirm_step(self, caller: Caller, given: ConfirmStep) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._lab.steering.confirm(given.plan_id, given.step_id, caller.name, given.note)
        return await self._plans.account(record, given.wait_s)

    async def resume_plan(self, caller: Caller, given: ResumePlan) -> PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._lab.steering.resume(
            given.plan_id, given.choice, given.step_id, caller, given.note
        )
        wait_s = max(given.wait_s, SETTLE_S) if given.choice == "abort" else given.wait_s
        return await self._plans.account(record, wait_s)
