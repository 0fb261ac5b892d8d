"""Taking one admitted run from its synced intent to its final status."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.lab.devices.device import Device
from benchgate.lab.runs.run import STORAGE_FAILED, Run
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject
from benchgate.model.ending import Circumstances, Ending, Report, conclude, not_started, unknown
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.staging import Staged
from benchgate.model.refusal import Error
from benchgate.model.run import ExecutionRequest, RunMetadata
from benchgate.model.steps import Step
from benchgate.model.validation_mode import validated
from benchgate.worker import messages

CONFIRM_S = 2.0
"""How long an interrupted run waits for its device to read back as stopped."""


class Admitted(NamedTuple):
    """A request that has passed every check."""

    request: ExecutionRequest
    device: Device
    served: ServedCapability
    arguments: JsonObject
    steps: tuple[Step, ...]
    metadata: RunMetadata
    containers: Snapshot | None
    staged: Staged | None


class Execution:
    def __init__(self, run: Run, admitted: Admitted) -> None:
        self.run = run
        device, served = admitted.device, admitted.served
        self.needs_link = served.action.occupies or served.action.needs_link
        self._device = device
        self._session = device.connection
        self._offer = served
        self._admitted = admitted
        self.staged = admitted.staged
        revision = run.metadata.state_revision
        self._state_revision = revision if run.metadata.occupies else device.seen_at(revision)
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[Report | Ending] = self._loop.create_future()
        self._returned: asyncio.Future[Report | None] | None = None
        """The driver's call: its report, or None if its worker was lost."""
        self._interruption: Error | None = None

    async def conduct(self, retire: Callable[[], None]) -> None:
        """See the run through. `retire` is called once it is final and its driver has returned."""

        def settle() -> None:
            if self.run.record.device_released:
                self._device.release(self.run)
            elif self.run.record.status == "unknown" and self._device.native_stop.verdict is None:
                self._device.native_stop.demand()
            if not self._in_driver:
                retire()

        await self.run.finish(await self._perform(), settle)
        if self._returned and not isinstance(self._outcome.result(), Report):
            if late := await self._returned:
                self.run.add_evidence("run.late_result", late_result=late)
            retire()
            self._device.native_stop.renew()

    def cancel(self, actor: str) -> None:
        """Ask the driver to end the run. The caller has checked that it can."""
        if self._request_end(actor) and self._in_driver:
            self._tell(messages.Cancel)

    def interrupt(self, actor: str, why: Error) -> None:
        """Send no further step. The caller sends the native stop, which fences the call."""
        if self._interruption is None and not self.run.ending:
            self._interruption = why
            self._request_end(actor, cause=why.code)

    def abandon(self, why: Error) -> None:
        """Stop waiting for a call that was interrupted and has not come back."""
        if self._in_driver:
            self._give_up(Ending(status="unknown", error=why))

    def _give_up(self, ending: Ending) -> None:
        """End the run without its driver's word."""
        if self._outcome.done():
            return
        self._outcome.set_result(ending)
        if self.run.metadata.occupies:
            self._device.native_stop.demand()
        elif self._in_driver:
            self._tell(messages.Cancel)

    def receive(self, message: messages.RunMessage) -> None:
        if isinstance(message, messages.Ended) and self._returned:
            self._returned.set_result(message.report)
            if not self._outcome.done():
                self._outcome.set_result(message.report)
        elif self._outcome.done():
            return  # What comes after the end is not believed; the final report becomes evidence.
        elif isinstance(message, messages.Progress):
            self.run.report_progress(message.report)
        elif isinstance(message, messages.StepIntended):
            number = len(self.run.steps) + 1
            staged, planned = self.staged, message.planned
            effects = staged.step_effects[planned] if staged and planned is not None else ()
            synced = self.run.begin_step(message.name, effects)
            synced.add_done_callback(lambda _: self._step_synced(synced, number))
        elif isinstance(message, messages.StepEnded):
            self.run.end_step(message.status)

    def worker_lost(self, cause: str) -> None:
        if self._returned and not self._returned.done():
            self._returned.set_result(None)
        self._give_up(unknown("execution_interrupted", f"The run was in flight when {cause}."))

    @property
    def _in_driver(self) -> bool:
        return self._returned is not None and not self._returned.done()

    async def _perform(self) -> Ending:
        run, record, connection = self.run, self.run.record, self._session
        if record.status == "cancel_requested":
            self._outcome.set_result(Report("not_started"))
        elif record.execution_mode == "schema_validation":
            model_id = self._device.catalogue.manifest.model_id
            self._outcome.set_result(
                validated(model_id, self._offer.capability, record.effective_arguments)
            )
        elif connection and connection.is_open:
            self._returned = self._loop.create_future()
            connection.calls[run.run_id] = self
            action = self._offer.action.name
            self._tell(
                messages.Execute,
                action,
                record.effective_arguments,
                self._admitted.steps,
                self._admitted.containers,
            )
        else:
            closed = Error("backend_unavailable", "The device closed just before the run began.")
            self._outcome.set_result(not_started(closed))
        if record.status == "accepted":
            run.advance("running")

        due_s = self._loop.time() + run.metadata.deadline_s
        deadline = self._loop.call_at(due_s, self._overdue)
        outcome = await self._outcome
        deadline.cancel()
        return outcome if isinstance(outcome, Ending) else await self._judge(outcome, due_s)

    async def _judge(self, report: Report, due_s: float) -> Ending:
        native_stop, requested = (
            self._device.native_stop,
            self.run.record.status == "cancel_requested",
        )
        stopped = report.end == "cancelled" and self._interruption is None
        if not self.run.metadata.occupies:
            stopped = True
        elif requested and not stopped and report.end in ("cancelled", "interrupted"):
            if native_stop.verdict is None:
                native_stop.demand()
            else:
                native_stop.renew()
            stopped = await native_stop.confirms(min(CONFIRM_S, due_s - self._loop.time()))
        else:
            native_stop.renew()
        schema = self._offer.result_schema
        known = Circumstances(
            hardware=self.run.record.physical_execution,
            stop_requested=requested,
            stopped_for_certain=stopped,
            result_fault=schema.first_violation(report.result)
            if report.end == "returned"
            else None,
        )
        ending = conclude(report, known)
        if ending.status == "succeeded":
            return self._with_server_facts(ending)
        return replace(ending, error=self._interruption) if ending.status == "cancelled" else ending

    def _with_server_facts(self, ending: Ending) -> Ending:
        """Add to a result what only the server knows."""
        action, staged, result = self._offer.action, self.staged, ending.result
        if action.kind == "read":
            result = {"observed_at": self.run.record.started_at} | result
            result["fresh_for_s"] = action.fresh_for_s or 0
        if action.kind != "invoke":
            result = result | {"state_revision": self._state_revision}
        if staged and action.effects:
            result = result | {"containers": staged.outcomes}
        return ending if result is ending.result else replace(ending, result=result)

    def _request_end(self, actor: str, **data: str) -> bool:
        if self.run.ending or self.run.record.status == "cancel_requested":
            return False
        self.run.advance("cancel_requested", actor, **data)
        return True

    def _step_synced(self, synced: asyncio.Future[None], number: int) -> None:
        if synced.exception():
            if self.run.in_step and len(self.run.steps) == number:
                self.run.end_step("not_performed")
            self._give_up(STORAGE_FAILED)
        elif len(self.run.steps) == number and not (self._interruption or self._outcome.done()):
            self._tell(messages.Proceed, number)

    def _overdue(self) -> None:
        seconds = self.run.metadata.deadline_s
        message = f"The driver had not finished by the deadline of {seconds:g} s."
        self._give_up(unknown("deadline_exceeded", message))

    def _tell(self, message: Callable[..., messages.ToWorker], *content: object) -> None:
        if self._session:
            self._session.worker.send(message(self.run.device_id, self.run.run_id, *content))
