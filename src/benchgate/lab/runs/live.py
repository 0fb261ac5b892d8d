"""The life of a run, from its admission to its final status. `see_through` has it in order."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Raw, to_builtins
from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.reader import StoredRun
from benchgate.journal.sqlite import StorageFailed
from benchgate.journal.writer import Synced
from benchgate.lab.devices.device import Device
from benchgate.lab.ids import new_uuid
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.run import STORAGE_FAILED, Run
from benchgate.lab.tasks import Deadline, wait_for_event, watching
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject, brief
from benchgate.model.ending import Circumstances, Ending, Report, conclude, not_started, unknown
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.staging import Staged
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.model.run import (
    OPERATOR_STEP,
    ExecutionRecord,
    ExecutionRequest,
    OperatorStep,
    RunMetadata,
    progress_words,
)
from benchgate.model.steps import Step, StepRecord
from benchgate.model.validation_mode import validated
from benchgate.platform import now
from benchgate.worker import messages

CONFIRM_S = 2.0
"""How long an interrupted run waits for its device to read back as stopped."""
MAX_MESSAGE = 2000

_DEPARTED = "protocol_departed"
_BARRED = Error("execution_interrupted", "An earlier stop barred the run before it began.")


class Admitted(NamedTuple):
    """A request that has passed every check."""

    request: ExecutionRequest
    device: Device
    served: ServedCapability
    arguments: JsonObject
    steps: tuple[Step, ...]
    encoded_arguments: Raw
    encoded_steps: Raw
    metadata: RunMetadata
    containers: Snapshot | None
    staged: Staged | None
    reached: tuple[Device, ...]
    """The other devices that it reaches into."""
    expected_s: float

    def large_parts(self) -> list[object]:
        """What the loop must not be the last to let go of, if the run is a long one."""
        staged = self.staged
        draft = [staged, staged.after.entries, staged.after.changed_wells] if staged else []
        return [self.request, self.arguments, self.steps, self.metadata, *draft]


class LiveRun(Run):
    """Constructing one reserves its device and containers, and begins the commit of its intent.

    If `synced` raises `StorageFailed`, the run never was.
    """

    def __init__(
        self,
        number: int,
        admitted: Admitted,
        spending: Sequence[Change],
        journal: Journal,
        ledger: Ledger,
    ) -> None:
        super().__init__(StoredRun(number, _accepted(admitted), admitted.metadata), journal, ledger)
        device, action = admitted.device, admitted.served.action
        self.device = device
        self.staged = admitted.staged
        self.admitted = admitted
        self.synced = journal.commit(*self._intent(), *spending)  # The rest is done as it syncs.
        self.big = len(admitted.encoded_arguments) > messages.SMALL_BYTES
        self.needs_link = action.occupies or action.needs_link
        self.cancellable = device.catalogue.manifest.cancellable
        self._connection = device.connection
        self._revision = (
            self.metadata.state_revision if action.occupies else device.observed_revision
        )
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[Report | Ending] = self._loop.create_future()
        self._returned: asyncio.Future[Report | None] | None = None
        """The driver's call: its report, or None if its worker was lost."""
        self._interruption: Error | None = None
        self._inbox: deque[messages.RunMessage] = deque()
        self.operator_step: OperatorStep | None = None
        """What it waits for an operator to do."""
        self._told: set[str] = set()
        """The callers whose wait has been answered with that step."""
        for each in (device, *admitted.reached):
            each.begin(self)

    async def see_through(self) -> None:
        """Return once the run is final and its driver has returned."""
        try:
            await self.synced
        except StorageFailed:
            self.device.withdraw(self)
            self._ledger.run_ended(self.run_id, released=True)
            self._end()
            self._leave_devices()
            return
        self._call_driver()
        self._set_deadline(self.metadata.deadline_s)
        outcome = await self._outcome
        self._end_operator_step()
        self._deadline.cancel()
        given_up = isinstance(outcome, Ending)
        await self.finish(
            outcome if isinstance(outcome, Ending) else await self._judge(outcome, self._due_s)
        )
        if self.record.device_released:
            self.device.release(self)
        elif self.record.status == "unknown" and self.device.stop_state == "none":
            self.device.stop()
        if given_up and self._returned:
            if late := await self._returned:
                self.add_evidence("run.late_result", late_result=late)
            self.device.may_have_moved()
        self._leave_devices()

    def cancel(self, actor: str) -> None:
        """Ask the driver to end the run. The caller has checked `cancellable`."""
        if self._request_end(actor) and self._in_driver:
            self._tell(messages.Cancel)

    def interrupt(self, actor: str, why: Error) -> None:
        """Send no further step. The caller sends the native stop, which fences the call."""
        if self._interruption is None and not self.ending:
            self._interruption = why
            self._request_end(actor, cause=why.code)

    def abandon(self, why: Error) -> None:
        """Stop waiting for a call that has not come back."""
        if self._in_driver:
            self._give_up(Ending(status="unknown", error=why))

    def receive(self, message: messages.RunMessage) -> None:
        self._inbox.append(message)
        if len(self._inbox) == 1:
            self._read_inbox()

    def _read_inbox(self) -> None:
        """Messages wait, in order, while a large step is being entered."""
        while self._inbox:
            if self._entering and not self._entering.done():
                self._entering.add_done_callback(lambda _: self._read_inbox())
                return
            self._take(self._inbox.popleft())

    def _take(self, message: messages.RunMessage) -> None:
        if isinstance(message, messages.Ended) and self._returned:
            if not self._returned.done():
                self._returned.set_result(message.report)
            if not self._outcome.done():
                self._outcome.set_result(message.report)
        elif self._outcome.done():
            return  # What comes after the end is not believed; the final report becomes evidence.
        elif isinstance(message, messages.Progress):
            self._show(message.report)
        elif isinstance(message, messages.OperatorAsked):
            self._end_operator_step()
            if message.message is not None:
                self._ask_operator(message.number, brief(message.message, MAX_MESSAGE))
        elif isinstance(message, messages.StepAdvanced):
            self.split_step(message.done, message.under_way, message.unforeseen)
        elif isinstance(message, messages.SettingUsed):
            if broken := next(self.admitted.served.protocol_rules.broken_by(message.setting), None):
                why = f"The run departed from its analysis: {broken.message}."
                self.device.interrupt(SERVER, Error(_DEPARTED, why))
        elif isinstance(message, messages.StepIntended):
            number, staged, planned = len(self.steps) + 1, self.staged, message.planned
            effects = staged.step_effects[planned] if staged and planned is not None else ()
            synced = self.begin_step(message.name, effects)
            synced.add_done_callback(lambda _: self._step_synced(synced, number))
        elif isinstance(message, messages.StepReferenced):
            self.refer_step(message.reference).add_done_callback(self._reference_synced)
        elif isinstance(message, messages.StepEnded):
            self.end_step(message.status)

    async def wait(self, caller: str, wait_s: float) -> None:
        """Until it ends or needs a person. A caller who has been told of that need waits on."""
        if watch := watching.get():
            watch.describe = lambda: progress_words(self.record)
        untold = self.operator_step and self.record.status == "running" and caller not in self._told
        if not (untold or self.ended.is_set()):
            await wait_for_event(self._news, wait_s)
        if wait_s > 0 and self.operator_step:
            self._told.add(caller)

    async def confirm(self, step: OperatorStep, actor: str, note: str | None) -> None:
        """Let it go on, once that is on disk. Raises `StorageFailed`."""
        where = (self.device_id, self.run_id)
        said = {"number": step.number, "message": step.message, "note": note}
        await self._journal.commit(changes.event("run.step_confirmed", actor, *where, **said))
        if self.operator_step is step:
            self._end_operator_step()
            self._tell(messages.OperatorConfirmed, step.number)

    def worker_lost(self, cause: str) -> None:
        if self._returned and not self._returned.done():
            self._returned.set_result(None)
        self._give_up(unknown("execution_interrupted", f"The run was in flight when {cause}."))

    @property
    def _in_driver(self) -> bool:
        return self._returned is not None and not self._returned.done()

    def _set_deadline(self, in_s: float) -> None:
        self._due_s = self._loop.time() + in_s
        self._deadline = Deadline(in_s, self._overdue)

    def _ask_operator(self, number: int, message: str) -> None:
        self._deadline.cancel()
        self._left_s = self._due_s - self._loop.time()
        self.operator_step = OperatorStep(number, message, now())
        self._show(self.record.progress)
        where = (self.device_id, self.run_id)
        asked = changes.event("run.manual_step", SERVER, *where, number=number, message=message)
        self._journal.write_soon(asked)
        self._told.clear()
        self._announce()

    def _end_operator_step(self) -> None:
        if self.operator_step:
            self.operator_step = None
            self._show({k: v for k, v in self.record.progress.items() if k != OPERATOR_STEP})
            self._set_deadline(self._left_s)

    def _show(self, progress: JsonObject) -> None:
        if self.operator_step:
            progress = progress | {OPERATOR_STEP: to_builtins(self.operator_step)}
        self.record = replace(self.record, progress=progress, updated_at=now())

    def _intent(self) -> list[Change]:
        record, metadata, staged = self.record, self.metadata, self.staged
        who, capability_id = metadata.submitted_by, record.request.capability_id
        intent = [
            changes.run_added(self.number, record, metadata, self.admitted.encoded_arguments),
            changes.run_event("run.accepted", who, record, capability_id=capability_id),
        ]
        if staged:
            intent += self._ledger.note_use(self.run_id, who, staged.labware_ids, capability_id)
            if metadata.occupies:
                self._ledger.reserve(self.run_id, staged.claims())
            if staged.call_effects:
                name, at = self.admitted.served.action.name, record.submitted_at
                self.call = StepRecord(0, name, "started", at, None, staged.call_effects)
                intent.append(changes.step_changed(self.number, self.call))
        return intent

    def _call_driver(self) -> None:
        admitted, record, connection = self.admitted, self.record, self._connection
        if record.status == "cancel_requested":
            self._outcome.set_result(Report("not_started"))
            return
        if record.execution_mode == "schema_validation":
            model_id, capability = (
                self.device.catalogue.manifest.model_id,
                admitted.served.capability,
            )
            self._outcome.set_result(validated(model_id, capability, admitted.arguments))
        elif connection and connection.is_open:
            self._returned = self._loop.create_future()
            order = messages.Execute(
                self.device_id,
                self.run_id,
                admitted.served.action.name,
                admitted.encoded_arguments,
                admitted.encoded_steps,
                admitted.containers,
                connection.worker.next_number(),
                tuple(other.device_id for other in admitted.reached),
            )
            connection.execute(order, self)
        else:
            closed = Error("backend_unavailable", "The device closed just before the run began.")
            self._outcome.set_result(not_started(closed))
        self.started()

    def _step_synced(self, synced: Synced, number: int) -> None:
        if synced.exception():
            if self.in_step and len(self.steps) == number:
                self.end_step("not_performed")
            self._give_up(STORAGE_FAILED)
        elif len(self.steps) == number and not (self._interruption or self._outcome.done()):
            self._proceed(self.steps[-1])

    def _reference_synced(self, synced: Synced) -> None:
        if synced.exception():
            self._give_up(STORAGE_FAILED)
        elif not (self._interruption or self._outcome.done()):
            self._tell(messages.ReferenceSynced)

    def _proceed(self, step: StepRecord) -> None:
        try:
            self._ledger.check_step(self.run_id, step.name, step.effects)
        except Refusal as refusal:
            self.device.interrupt(SERVER, refusal.error)
        else:
            self._tell(messages.Proceed, step.number)

    def _overdue(self) -> None:
        message = f"The driver had not finished by the deadline of {self.metadata.deadline_s:g} s."
        self._give_up(unknown("deadline_exceeded", message))

    def _give_up(self, ending: Ending) -> None:
        """End the run without its driver's word."""
        if self._outcome.done():
            return
        self._outcome.set_result(ending)
        if self.metadata.occupies:
            self.device.stop()
        elif self._in_driver:
            self._tell(messages.Cancel)

    async def _judge(self, report: Report, due_s: float) -> Ending:
        device, requested = self.device, self.record.status == "cancel_requested"
        if report.end == "not_started" and not (requested or report.error):
            report = replace(report, error=_BARRED)
        stopped = report.end == "cancelled" and self._interruption is None
        if not self.metadata.occupies:
            stopped = True
        else:
            device.may_have_moved()
            if requested and not stopped and report.end in ("cancelled", "interrupted"):
                if device.stop_state == "none":
                    device.stop()
                within_s = min(CONFIRM_S, due_s - self._loop.time())
                stopped = await device.native_stop.confirms(within_s)
        schema, returned = self.admitted.served.result_schema, report.end == "returned"
        known = Circumstances(
            hardware=self.record.physical_execution,
            stop_requested=requested,
            stopped_for_certain=stopped,
            result_fault=schema.first_violation(report.result) if returned else None,
        )
        ending = conclude(report, known)
        if ending.status == "succeeded":
            return self._with_server_facts(ending)
        why = self._interruption
        if ending.status == "cancelled" or (why and why.code == _DEPARTED):
            return replace(ending, error=why)
        return ending

    def _with_server_facts(self, ending: Ending) -> Ending:
        """Add to a result what only the server knows."""
        action, result = self.admitted.served.action, ending.result
        if action.kind == "read":
            result = {"observed_at": self.record.started_at} | result
            result["fresh_for_s"] = action.fresh_for_s or 0
        if action.kind != "invoke":
            result = result | {"state_revision": self._revision}
        if self.staged and action.effects:
            result = result | {"containers": self.staged.outcomes}
        return ending if result is ending.result else replace(ending, result=result)

    def _request_end(self, actor: str, **data: str) -> bool:
        if self.ending or self.record.status == "cancel_requested":
            return False
        self.record = self.record.moved("cancel_requested", now())
        self._journal.write_soon(*self._saving(self.record, "run.cancel_requested", actor, **data))
        return True

    def _tell(self, message: Callable[..., messages.ToWorker], *content: object) -> None:
        if self._connection:
            self._connection.worker.send(message(self.device_id, self.run_id, *content))

    def _leave_devices(self) -> None:
        for device in (self.device, *self.admitted.reached):
            device.end(self)


def _accepted(admitted: Admitted) -> ExecutionRecord:
    descriptor, at = admitted.device.catalogue.descriptor, now()
    return ExecutionRecord(
        run_id=new_uuid(),
        request=admitted.request,
        descriptor_revision=descriptor.descriptor_revision,
        capability_version=admitted.served.capability.version,
        effective_arguments=admitted.arguments,
        backend_id=descriptor.backend_id,
        execution_mode=descriptor.execution_mode,
        physical_execution=descriptor.physical_execution,
        submitted_at=at,
        updated_at=at,
    )
