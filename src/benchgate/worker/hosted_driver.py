"""One driver inside a worker, from loading to closing."""

import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from benchgate.config.attachments import AttachmentStore
from benchgate.config.folder import LabFolder
from benchgate.config.protocols import ProtocolFiles
from benchgate.model.data import brief
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.refusal import Error, Refusal
from benchgate.platform import ProcessLock
from benchgate.sdk import Containers, Driver, Failed, NotStopped, ReadsProtocols
from benchgate.worker import messages
from benchgate.worker.call import DriverCall
from benchgate.worker.declared import Declared
from benchgate.worker.guard import CodeGuard
from benchgate.worker.lanes import Lanes
from benchgate.worker.loading import (
    RedactingOutbox,
    cause_of,
    driver_class,
    for_agent,
    module_and_class,
    redacted,
    resolve_secrets,
)
from benchgate.worker.outbox import Outbox
from benchgate.worker.outcomes import error_of, refusing
from benchgate.worker.sensing import Sensing
from benchgate.worker.sources import sources_of
from benchgate.worker.stopper import Stopper


class HostedDriver:
    """Calls, the stop, `prepare` and readings each have a lane, and none waits for another's."""

    call_type = DriverCall
    lanes_type = Lanes

    def __init__(
        self,
        folder: LabFolder,
        load: messages.LoadDriver,
        outbox: Outbox,
    ) -> None:
        self._folder = folder
        self._load = load
        self._lock = ProcessLock(folder.device_lock(load.device_id))
        self._attachments = AttachmentStore(folder.attachments)
        self._secrets: list[str] = []
        self._outbox = RedactingOutbox(outbox, self._secrets)
        self._calls: dict[str, DriverCall] = {}
        self._opening = False
        self._open = False
        self.lanes = self.lanes_type()
        self.stopper = Stopper(load.device_id, folder, self.lanes, outbox, self.stop)

    def receive(self, message: messages.ToWorker) -> None:
        """Act on a message without waiting for the driver."""
        match message:
            case messages.Execute():
                self._execute(message)
            case messages.Stop():
                self.stopper.fence(message.id)
                self._answer("stop", message, self.stop, self._outbox.answer_stop)
            case messages.Proceed() if call := self._calls.get(message.run_id):
                call.proceed(message.number)
            case messages.ReferenceSynced() if call := self._calls.get(message.run_id):
                call.reference_synced()
            case messages.Cancel() if call := self._calls.get(message.run_id):
                call.cancel()
            case messages.Prepare():
                self._answer("prepare", message, partial(self._prepare, message))
            case messages.PreviewProtocol():
                self._answer("prepare", message, partial(self._preview_protocol, message))
            case messages.OperatorConfirmed() if call := self._calls.get(message.run_id):
                call.confirm(message.number)
            case messages.CallTool():
                self._answer(f"tool {message.name}", message, partial(self._call_tool, message))
            case messages.ReadInterlocks():
                self._answer("interlocks", message, self._sensing.push_interlocks)
            case messages.Diagnose():
                self._answer("call", message, self._diagnose)
            case messages.Inquire():
                self._answer("inquiry", message, partial(self._inquire, message))
            case messages.Identify():
                self._answer("call", message, partial(self._identify, message))
            case messages.LoadDriver():
                self._answer("call", message, self._construct)
            case messages.Open():
                self._opening = True
                self._answer("call", message, partial(self._connect, message.id))
            case messages.Close():
                self._answer("call", message, self._disconnect)

    def abandon(self) -> threading.Event:
        """Leave the instrument as safe as we can, and set the event when that is done."""
        active, done = self._working, threading.Event()
        self.fence()

        def leave() -> None:
            try:
                if active:
                    self.lanes.call(self.driver.stop)
                if not self._calls and not self._opening:
                    self._disconnect()
            finally:
                done.set()

        self.lanes.submit("stop", leave)
        return done

    def find_driver(self, name: str) -> tuple[type[Driver], str]:
        """The class, and the name of the module that it is taken from."""
        return driver_class(name), module_and_class(name)[0]

    def let_go(self) -> None:
        self._lock.release()
        self.lanes.end()

    @property
    def _working(self) -> bool:
        return self._opening or any(call.acts for call in list(self._calls.values()))

    def _construct(self) -> messages.Loaded:
        if self._load.mode == "hardware":
            self._guard = CodeGuard(self._folder, self._load.driver)
        settings = self._load.settings
        if self._load.mode != "schema_validation":
            settings = resolve_secrets(settings, self._secrets)
        with refusing():
            found, named_in = self.find_driver(self._load.driver)
            kind = found.configured(self._load.mode, settings)
        sources = self._sources = sources_of(kind, named_in, self._folder.root)
        self.declared = Declared(kind, self._load.mode, sources)
        self.driver = kind(self._load.device_id, self._load.mode, settings)
        self.driver.folder = self._folder.driver_files(self._load.driver)
        self.driver.shared_folder = self._folder.driver_files("")
        self.driver.lab_speed = self._load.lab_speed
        if isinstance(self.driver, ReadsProtocols):
            self.driver.protocols = ProtocolFiles(self._folder)
        self.declared.bind(self.driver)
        self._sensing = Sensing(self.driver, self.declared, self.lanes, self._outbox, self.stopper)
        return messages.Loaded(self.declared.manifest, sources)

    def _diagnose(self) -> list[str] | None:
        problems = self.lanes.call(self.driver.diagnose)
        return None if problems is None else [str(problem) for problem in problems]

    def _inquire(self, message: messages.Inquire) -> Any:
        if self._load.mode == "hardware":
            self._guard.enforce(self._sources)
        self.lanes.call(self.driver.stop_referenced, message.reference)
        return self.lanes.call(self.driver.inquire, message.reference)

    def _identify(self, message: messages.Identify) -> Any:
        identify = driver_class(message.driver).identify
        if unknown := message.options.keys() - inspect.signature(identify).parameters.keys():
            flag = min(unknown).replace("_", "-")
            raise Refusal("invalid_arguments", f"The driver {message.driver} takes no --{flag}.")
        return self.lanes.call(identify, message.address, **message.options)

    def _connect(self, number: int) -> Any:
        try:
            if self._load.mode == "hardware" and not self._lock.acquire():
                raise Refusal("backend_unavailable", "another worker still holds the device")
            if self.stopper.bars(number) and self.declared.manifest.opening_may_move:
                raise Refusal("estop_engaged", "a stop arrived before it was opened")
            if self._load.mode == "hardware":
                self._guard.enforce(self._sources)
            self.lanes.start("stop")  # So that the first stop does not wait for a new thread.
            self.stopper.connected = True
            self.lanes.call(self.driver.open)
            self._open = True
        finally:
            self._opening = False
        self._sensing.begin()
        return self.lanes.call(self.driver.survey)

    def _disconnect(self) -> None:
        self.stopper.connected = False
        self.lanes.end_repeats()
        try:
            if self._open:
                self._open = False
                self.lanes.call(self.driver.close)
        finally:
            self.let_go()

    def _prepare(self, message: messages.Prepare) -> Any:
        containers = Containers(message.containers or Snapshot(), message.device_id)
        action, arguments = self.declared.actions[message.action], message.arguments
        steps = action.prepare(messages.decoded(arguments), containers, self.lanes)
        return messages.encoded_steps(steps)

    def _preview_protocol(self, message: messages.PreviewProtocol) -> Any:
        driver, given = cast("ReadsProtocols", self.driver), message.arguments
        protocol = driver.protocols.version(given["protocol"], given["sha256"])
        containers = Containers(message.containers or Snapshot(), message.device_id)
        with refusing():
            return driver.preview_protocol(protocol, given["parameters"], containers)

    def _call_tool(self, message: messages.CallTool) -> Any:
        answer = self.declared.tools[message.name].answer(
            messages.decoded(message.arguments), self.lanes
        )
        return replace(answer, error=answer.error and redacted(answer.error, self._secrets))

    def _execute(self, message: messages.Execute) -> None:
        method = self.declared.actions[message.action]
        call = self._calls[message.run_id] = self.call_type(
            message, method, self.lanes, self._outbox, self._attachments
        )
        if method.action.guarded:
            self.stopper.admitted(message.number)
        if call.acts:
            self.stopper.begin(call, message.number, message.reaches)

        def perform() -> None:
            report = call.perform()
            if report.error:
                report = replace(report, error=redacted(report.error, self._secrets))
            # In this order, a stop that the report provokes finds no work in flight.
            del self._calls[message.run_id]
            self.stopper.end(call)
            self._outbox.send(messages.Ended(message.device_id, message.run_id, report))

        self.lanes.submit("call" if call.needs_link else "read", perform)

    def fence(self) -> None:
        """Bar all work, for good."""
        self.stopper.fence(sys.maxsize)

    def stop(self) -> messages.StopAnswer:
        # Looked at first: a call that ends during the read-back may have moved just after it.
        was_working, was_open = self._working, self._open
        try:
            reading = self.lanes.call(self.driver.stop)
        except Exception as error:
            if was_open:
                raise
            message = f"A stop failed before the device was open: {cause_of(error, self._secrets)}"
            print(message, file=sys.stderr)
            raise Refusal("backend_unavailable", message) from error
        if was_working or self._working:
            return "work_in_flight"
        if not self.declared.manifest.has_stop:
            return "no_native_stop"
        if isinstance(reading, NotStopped):
            return {"read_back": brief(for_agent(str(reading.read_back), self._secrets), 400)}
        return "stopped" if reading is True else "moving" if reading is False else "no_read_back"

    def _answer(
        self,
        lane: str,
        request: messages.Request,
        job: Callable[[], Any],
        send: Callable[[messages.Reply], None] | None = None,
    ) -> None:
        reply = send or self._outbox.send

        def answer() -> None:
            try:
                reply(messages.Reply(request.device_id, request.id, _failed_as_refusal(job)))
            except BaseException as error:
                reply(messages.Reply(request.device_id, request.id, error=explain(error)))

        def explain(error: BaseException) -> Error:
            if isinstance(error, Refusal):
                return redacted(error.error, self._secrets)
            traceback.print_exception(error)
            details = {"exception_type": type(error).__name__}
            return Error("backend_error", cause_of(error, self._secrets), details)

        self.lanes.submit(lane, answer)


def _failed_as_refusal(job: Callable[[], Any]) -> Any:
    """Outside a run, a driver's `Failed` is a refusal, in its own words and with its own code."""
    try:
        return job()
    except Failed as failed:
        raise Refusal.of(error_of(failed)) from None
