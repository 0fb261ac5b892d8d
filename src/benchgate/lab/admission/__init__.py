"""The ways into the stages of admission: to submit, to dry-run, and to do either for a plan."""

import asyncio
from functools import partial

from msgspec.structs import replace

from benchgate.api.runs import PlannedStep, Prediction
from benchgate.journal.writer import StorageFailed
from benchgate.lab.access.approvals import Approvals
from benchgate.lab.admission.budgets import Budgets
from benchgate.lab.admission.case import Case, PlanContext, Projection
from benchgate.lab.admission.stages import Stages, storage_failed
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.execution import Admitted
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run
from benchgate.lab.services import wait_for_event
from benchgate.model.blockers import Blocked, Blocker
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.views import forecast_of
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord, ExecutionRequest
from benchgate.model.steps import Step

__all__ = ["Admission", "PlanContext", "Projection"]


class Admission:
    """Each of its coroutines may raise `Refusal`."""

    def __init__(
        self,
        ledger: Ledger,
        registry: DeviceRegistry,
        runs: Runs,
        budgets: Budgets,
        approvals: Approvals,
    ) -> None:
        self.closing = False
        self.rehearsal_turn = asyncio.Lock()
        self._ledger = ledger
        self._registry = registry
        self._runs = runs
        self._budgets = budgets
        self._approvals = approvals
        self._stages = Stages(ledger, registry, runs, budgets, approvals, lambda: self.closing)

    async def submit(
        self, request: ExecutionRequest, caller: Caller, wait_s: float
    ) -> ExecutionRecord:
        loop = asyncio.get_running_loop()
        until_s = loop.time() + wait_s
        started = await self._approvals.once_approved(
            partial(self._start, request, caller), until_s
        )
        if isinstance(started, ExecutionRecord):
            return await self._runs.record(started.run_id, until_s - loop.time())
        run, synced = started
        accepted = run.record
        await wait_for_event(run.ended, until_s - loop.time())
        try:
            await asyncio.shield(synced)
        except StorageFailed:
            raise storage_failed() from None
        return run.record if wait_s else accepted

    async def check(self, request: ExecutionRequest, caller: Caller) -> Prediction:
        case = Case(request, caller, self._ledger, dry=True)
        admitted = await self._stages.assess(case)
        steps: tuple[Step, ...]
        staged = None if isinstance(admitted, ExecutionRecord) else admitted.staged
        if isinstance(admitted, ExecutionRecord):
            existing, arguments, steps = admitted.run_id, admitted.effective_arguments, ()
            revision, physical = admitted.descriptor_revision, admitted.physical_execution
            deadline_s = self._runs.find(admitted.run_id).metadata.deadline_s
        else:
            descriptor = admitted.device.catalogue.descriptor
            existing, arguments, steps = None, admitted.arguments, admitted.steps
            revision, physical = descriptor.descriptor_revision, descriptor.physical_execution
            deadline_s = admitted.metadata.deadline_s
        return Prediction(
            ready=not case.blockers,
            blockers=case.blockers,
            unchecked=case.unchecked,
            existing_run_id=existing,
            effective_arguments=arguments,
            descriptor_revision=revision,
            physical_execution=physical,
            steps=[PlannedStep(step.name, step.duration_s) for step in steps],
            effects=forecast_of(staged.after) if staged else [],
            expected_duration_s=case.expected_s,
            deadline_s=deadline_s,
        )

    async def start_step(
        self, request: ExecutionRequest, plan: PlanContext
    ) -> tuple[Run, asyncio.Future[None]]:
        """Start a plan's step, and give the run with the commit of its intent."""
        request = self._with_revision(request, self._runs.state_revision(request.device_id))
        try:
            started = await self._start(request, Caller(plan.submitted_by, "agent"), plan)
        except Refusal as refusal:
            live_run_id = refusal.details.get("active_run_id")
            taken = refusal.details.get("precondition") in ("site_free", "name_free")
            error = refusal.error
            raise Blocked(
                Blocker(error.code, error.message, error.details, None, live_run_id, taken)
            ) from None
        if isinstance(started, ExecutionRecord):
            message = f"Run {started.run_id}, which is not the plan's, has taken this step's key."
            raise Refusal("idempotency_conflict", message, run_id=started.run_id)
        return started

    def projection(self) -> Projection:
        """The lab as it will be once the runs that are live have succeeded."""
        books = Draft(self._ledger)
        for execution in self._runs.executions.values():
            if execution.staged and not execution.run.ending:
                books.absorb(execution.staged.after)
        return Projection(Draft(books), self._ledger.setup)

    async def rehearse(
        self, request: ExecutionRequest, caller: Caller, projection: Projection
    ) -> tuple[Admitted, Case]:
        """Admit a plan's step into a projection. The caller enters its effects there."""
        device_id = self._registry.get(request.device_id).device_id
        revision = projection.revisions.setdefault(device_id, self._runs.state_revision(device_id))
        case = Case(
            self._with_revision(request, revision),
            caller,
            projection.ledger,
            dry=True,
            projection=projection,
        )
        admitted = await self._stages.assess(case)
        if isinstance(admitted, ExecutionRecord):
            raise TypeError("a step that is rehearsed has no key")
        projection.revisions[device_id] = admitted.metadata.state_revision
        for charge in case.charges:
            charge.account.add(charge.at_s, charge.amount)
        return admitted, case

    async def _start(
        self, request: ExecutionRequest, caller: Caller, plan: PlanContext | None = None
    ) -> tuple[Run, asyncio.Future[None]] | ExecutionRecord:
        case = Case(request, caller, self._ledger, dry=False, plan=plan)
        admitted = await self._stages.assess(case)
        if isinstance(admitted, ExecutionRecord):
            return admitted
        run, synced = self._runs.start(admitted, list(self._budgets.spend(case.charges)))
        if case.approval_request:
            self._approvals.spend(case.approval_request)
        if case.approval_request or case.charges:
            synced.add_done_callback(lambda _: self._refund(case) if synced.exception() else None)
        return run, synced

    def _with_revision(self, request: ExecutionRequest, revision: int) -> ExecutionRequest:
        """A plan's author cannot know the revision that a write will meet, so may leave it out."""
        served = self._registry.get(request.device_id).catalogue.capabilities.get(
            request.capability_id
        )
        if served and served.action.kind == "write":
            return replace(request, arguments={EXPECTED_REVISION: revision} | request.arguments)
        return request

    def _refund(self, case: Case) -> None:
        self._budgets.refund(case.charges)
        if case.approval_request:
            self._approvals.refund(case.approval_request)
