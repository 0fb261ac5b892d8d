"""Deciding whether work may start: submissions, dry runs, and the steps of plans."""

import asyncio
from functools import partial

from msgspec.structs import replace

from benchgate.api.runs import CheckExecution, PlannedStep, Prediction, SubmitExecution
from benchgate.journal.journal import Journal
from benchgate.journal.sqlite import StorageFailed, WriteRejected
from benchgate.journal.writer import Synced
from benchgate.lab.access.approvals import Approvals
from benchgate.lab.admission.budgets import Budgets
from benchgate.lab.admission.checks import LabParts, Submission
from benchgate.lab.admission.policies import (
    STORAGE_FAILED,
    DryRun,
    PlanContext,
    PlanStep,
    Projection,
    Rehearsal,
)
from benchgate.lab.admission.reviews import Reviews
from benchgate.lab.admission.windows import Windows
from benchgate.lab.computing import off_loop
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.live import Admitted, LiveRun
from benchgate.lab.runs.registry import Runs
from benchgate.model.blockers import Blocked
from benchgate.model.chunks import release
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.views import Forecast
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.prose import timing_words
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord, ExecutionRequest

__all__ = ["Admission", "PlanContext", "Projection"]


class Admission:
    """Each of its coroutines may raise `Refusal`."""

    def __init__(
        self,
        journal: Journal,
        ledger: Ledger,
        registry: DeviceRegistry,
        runs: Runs,
        budgets: Budgets,
        approvals: Approvals,
        windows: Windows,
    ) -> None:
        self.closing = False
        self.registry = registry
        self.rehearsal_turn = asyncio.Lock()
        self.reviews = Reviews(journal)
        self._lab = LabParts(
            journal,
            ledger,
            registry,
            runs,
            budgets,
            approvals,
            windows,
            self.reviews,
            lambda: self.closing,
        )

    def close(self) -> None:
        """Refuse all new work."""
        self.closing = True

    async def submit_execution(self, caller: Caller, given: SubmitExecution) -> ExecutionRecord:
        loop = asyncio.get_running_loop()
        until_s = loop.time() + given.wait_s
        submission = Submission(self._lab, given.request, caller)
        submission.predict = partial(self._predict, given.request, caller)
        submission.previewed = given.preview_id
        start = partial(self._start, submission)
        run = await self._lab.approvals.once_approved(start, until_s)
        if isinstance(run, ExecutionRecord):
            return await self._lab.runs.record(run.run_id, caller.name, until_s - loop.time())
        accepted = run.record
        await run.wait(caller.name, until_s - loop.time())
        try:
            run.synced.result() if run.synced.done() else await asyncio.shield(run.synced)
        except WriteRejected:
            raise
        except StorageFailed:
            raise Blocked(STORAGE_FAILED) from None
        return run.record if given.wait_s else accepted

    async def check_execution(self, caller: Caller, given: CheckExecution) -> Prediction:
        dry_run = DryRun(self._lab, given.request, caller)
        if isinstance(found := await dry_run.assess(), ExecutionRecord):
            return await self._prediction_of_existing(found)
        descriptor = found.device.catalogue.descriptor

        def planned(run: Admitted) -> list[PlannedStep]:
            return [PlannedStep(step.name, step.duration_s) for step in run.steps]

        steps = await off_loop(planned, found) if len(found.steps) > 100 else planned(found)
        prediction = Prediction(
            ready=not dry_run.blockers,
            blockers=dry_run.blockers,
            unchecked=dry_run.unchecked,
            uncalibrated=dry_run.work.uncalibrated,
            effective_arguments=found.arguments,
            descriptor_revision=descriptor.descriptor_revision,
            physical_execution=descriptor.physical_execution,
            steps=steps,
            effects=found.staged.forecast() if found.staged else [],
            expected_duration_s=dry_run.expected_s,
            deadline_s=found.metadata.deadline_s,
            timing=timing_words([] if descriptor.physical_execution else [descriptor.device_id]),
            preview_id=dry_run.preview_id(),
        )
        if len(steps) > 100:  # Otherwise the loop would free them, in one call.
            large = [*found.large_parts(), dry_run.work.arguments]
            del found, dry_run
            await off_loop(release, large)
        return prediction

    async def start_step(
        self, request: ExecutionRequest, plan: PlanContext
    ) -> tuple[LiveRun, Synced]:
        """Start a plan's step, and give the run with the commit of its intent."""
        revision = self._lab.registry.get(request.device_id).state_revision
        run = await self._start(PlanStep(self._lab, self._with_revision(request, revision), plan))
        if isinstance(run, ExecutionRecord):
            message = f"Run {run.run_id}, which is not the plan's, has taken this step's key."
            raise Refusal("idempotency_conflict", message, run_id=run.run_id)
        return run, run.synced

    def projection(self) -> Projection:
        """The lab as it will be once the runs that are live have succeeded."""
        ledger = Draft(self._lab.ledger)
        for run in self._lab.runs.live.values():
            if run.staged and not run.ending:
                ledger.absorb(run.staged.after)
        return Projection(Draft(ledger), self._lab.ledger.setup)

    async def rehearse(
        self, request: ExecutionRequest, caller: Caller, projection: Projection
    ) -> tuple[Admitted, Rehearsal]:
        """Admit a plan's step into a projection. The caller enters its effects there."""
        device = self._lab.registry.get(request.device_id)
        revision = projection.revisions.setdefault(device.device_id, device.state_revision)
        rehearsal = Rehearsal(self._lab, self._with_revision(request, revision), caller, projection)
        if isinstance(admitted := await rehearsal.assess(), ExecutionRecord):
            raise TypeError("a step that is rehearsed has no key")
        projection.revisions[device.device_id] = admitted.metadata.state_revision
        for charge in rehearsal.charges:
            charge.account.add(charge.at_s, charge.amount)
        return admitted, rehearsal

    async def _start(self, submission: Submission) -> LiveRun | ExecutionRecord:
        if isinstance(admitted := await submission.assess(), ExecutionRecord):
            return admitted
        budgets, approvals = self._lab.budgets, self._lab.approvals
        charges, approval = submission.charges, submission.approval
        run = self._lab.runs.start(admitted, list(budgets.spend(charges)) if charges else ())

        def refund_if_unwritten(synced: Synced) -> None:
            if synced.exception():
                budgets.refund(charges)
                if approval:
                    approvals.refund(approval)

        if approval:
            approvals.spend(approval, run_id=run.run_id)
        if approval or charges:
            run.synced.add_done_callback(refund_if_unwritten)
        return run

    async def _predict(self, request: ExecutionRequest, caller: Caller) -> list[Forecast]:
        dry_run = DryRun(self._lab, replace(request, idempotency_key=None), caller)
        await dry_run.assess()
        if dry_run.staged is None:
            raise Refusal("device_busy", "Another run is changing its containers.")
        return dry_run.staged.forecast()

    async def _prediction_of_existing(self, record: ExecutionRecord) -> Prediction:
        return Prediction(
            ready=True,
            blockers=[],
            unchecked=[],
            existing_run_id=record.run_id,
            effective_arguments=record.effective_arguments,
            descriptor_revision=record.descriptor_revision,
            physical_execution=record.physical_execution,
            steps=[],
            effects=[],
            expected_duration_s=0,
            deadline_s=(await self._lab.runs.fetch(record.run_id)).metadata.deadline_s,
        )

    def _with_revision(self, request: ExecutionRequest, revision: int) -> ExecutionRequest:
        """A plan's author cannot know the revision that a write will meet, so may leave it out."""
        capabilities = self._lab.registry.get(request.device_id).catalogue.capabilities
        served = capabilities.get(request.capability_id)
        if served and served.action.kind == "write":
            return replace(request, arguments={EXPECTED_REVISION: revision} | request.arguments)
        return request
