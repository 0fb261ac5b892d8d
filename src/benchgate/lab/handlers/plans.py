"""The operations on plans."""

from benchgate.api import params, results
from benchgate.lab.lab import Lab
from benchgate.model.roles import Caller

SETTLE_S = 0.5
"""A plan whose runs end at once is answered as it then stands, which saves a second call."""


class PlanHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._plans = lab.plans

    async def check_plan(self, caller: Caller, given: params.CheckPlan) -> results.PlanForecast:
        return await self._plans.check(given.plan, caller)

    async def submit_plan(self, caller: Caller, given: params.SubmitPlan) -> results.PlanAccount:
        return await self._plans.submit(given.plan, caller, given.idempotency_key, given.wait_s)

    async def get_plan(self, _: Caller, given: params.GetPlan) -> results.PlanAccount:
        record = self._plans.find(given.plan_id)
        return await self._plans.account(record, given.wait_s, int(given.cursor or 0), given.limit)

    async def list_plans(self, _: Caller, given: params.ListPlans) -> results.PlanPage:
        return self._plans.page(given.limit, given.cursor)

    async def pause_plan(self, caller: Caller, given: params.OnePlan) -> results.PlanAccount:
        record = self._plans.find(given.plan_id)
        if conductor := self._plans.live.get(given.plan_id):
            conductor.pause("requested", f"{caller.name} paused the plan.", caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def cancel_plan(self, caller: Caller, given: params.OnePlan) -> results.PlanAccount:
        record = self._plans.find(given.plan_id)
        if conductor := self._plans.live.get(given.plan_id):
            conductor.cancel(caller.name)
            for run in conductor.runs.values():
                execution = self._lab.runs.executions.get(run.run_id)
                if execution and self._lab.roster.get(run.device_id).catalogue.manifest.cancellable:
                    execution.cancel(caller.name)
        return await self._plans.account(record, SETTLE_S)

    async def confirm_step(self, caller: Caller, given: params.ConfirmStep) -> results.PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._lab.steering.confirm(given.plan_id, given.step_id, caller.name, given.note)
        return await self._plans.account(record, given.wait_s)

    async def resume_plan(self, caller: Caller, given: params.ResumePlan) -> results.PlanAccount:
        record = self._plans.find(given.plan_id)
        await self._lab.steering.resume(
            given.plan_id, given.choice, given.step_id, caller, given.note
        )
        return await self._plans.account(
            record, max(given.wait_s, SETTLE_S * (given.choice == "abort"))
        )
