"""One life of a device's driver: loaded in a worker, perhaps opened, then closed or lost."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from msgspec import Raw

from benchgate.config.labfile import DeviceConfig
from benchgate.lab.computing import off_loop, sized_by
from benchgate.lab.devices.manifests import Manifests, load
from benchgate.lab.devices.sensors import Sensors
from benchgate.lab.devices.workers import Workers
from benchgate.lab.services import Services
from benchgate.lab.tasks import Deadline
from benchgate.model.catalogue import Catalogue
from benchgate.model.data import JsonObject
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.manifest import Survey, Tool, ToolAnswer
from benchgate.model.protocols import READING_DEADLINE_S, ProtocolPreview
from benchgate.model.refusal import Refusal
from benchgate.model.shapes import ShapeError, parse_as
from benchgate.model.steps import InstrumentLog
from benchgate.platform import ProcessLock
from benchgate.worker import messages
from benchgate.worker.process import Worker, WorkerLost

log = logging.getLogger(__name__)

PREPARE_DEADLINE_S = 20
INQUIRE_DEADLINE_S = 60
CLOSE_DEADLINE_S = 10
STOP_DEADLINE_S = 2


class Owner(Protocol):
    """The device, as its connection sees it."""

    config: DeviceConfig
    catalogue: Catalogue

    def interlocks_opened(self, opened: dict[str, str]) -> None: ...

    def stopped_itself(self, report: messages.StoppedItself) -> None: ...

    async def surveyed(self, survey: Survey) -> None: ...

    def connection_lost(self, connection: "Connection", cause: str) -> None: ...


class CallListener(Protocol):
    def receive(self, message: messages.RunMessage) -> None: ...

    def worker_lost(self, cause: str) -> None: ...


class Connection:
    """Its coroutines raise `Refusal`, with a cause that reads after the device's name."""

    def __init__(
        self, owner: Owner, services: Services, workers: Workers, manifests: Manifests
    ) -> None:
        self._owner = owner
        self._services = services
        self._workers = workers
        self._manifests = manifests
        self._config = owner.config
        self._manifest = owner.catalogue.manifest
        self.is_open = False
        self.reachable = False
        """Whether `open` has been sent, so that there is something for a stop to reach."""
        self._calls: dict[str, CallListener] = {}
        """The runs whose driver has been called and has not returned."""
        self._opened: asyncio.Future[Any] | None = None
        """The worker's reply to `open`. It is cancelled if we stop waiting for it."""
        self._preparing = asyncio.Lock()
        self.sensors = Sensors(owner.catalogue, owner.interlocks_opened)
        self.worker = workers.join(self._config, self._manifest.code_hash, self)
        self.loaded = services.background.start(self._load(self.worker))

    def ask(self, request: Callable[..., messages.ToWorker], *content: Any) -> asyncio.Future[Any]:
        return self.worker.ask(request, self._config.device_id, *content)

    async def _load(self, worker: Worker) -> None:
        if (await load(worker, self._config)).manifest != self._manifest:
            self._manifests.forget(self._config)
            cause = "its driver has changed since the server read it"
            raise Refusal("backend_unavailable", cause)

    async def open(self, still_wanted: Callable[[], bool]) -> None:
        await asyncio.shield(self.loaded)
        if self._config.hardware:
            lock = ProcessLock(self._services.folder.device_lock(self._config.device_id))
            while lock.held():  # noqa: ASYNC110 - An earlier server's worker can signal nothing.
                await asyncio.sleep(0.05)
        if not still_wanted():
            raise Refusal("estop_engaged", "a stop arrived before it was opened")
        self.reachable = True
        self._opened = self.ask(messages.Open)
        survey = await _answer(self._opened, "opening", self._manifest.open_deadline_s)
        if found := messages.decoded(survey):
            try:
                await self._owner.surveyed(parse_as(found, Survey))
            except ShapeError as error:
                raise Refusal("backend_unavailable", f"its survey is not valid: {error}") from None
        if self._manifest.interlocks:  # Or an open device would show them as open, until a push.
            await self.read_interlocks()
        if self.worker.lost.done():
            raise Refusal("backend_unavailable", f"{self.worker.lost.result()} while opening")
        self.is_open = True

    async def prepare(
        self, action: str, arguments: Raw, containers: Snapshot | None, *, apart: bool
    ) -> Raw:
        """The steps. One request at a time, so that no run's messages queue behind many.

        With `apart`, the driver is loaded in another process for this. Checking a big request can
        keep the interpreter lock for long, and the worker of a moving instrument must not.
        """
        async with self._preparing:
            worker = self._workers.start(self._config.device_id) if apart else self.worker
            try:
                if apart:
                    await self._load(worker)
                order = (self._config.device_id, action, arguments, containers)
                reply = worker.ask(messages.Prepare, *order)
                reads = any(a.protocols and a.name == action for a in self._manifest.actions)
                deadline_s = READING_DEADLINE_S if reads else PREPARE_DEADLINE_S
                return await _answer(reply, "checking the arguments", deadline_s)
            finally:
                if apart:
                    await self._workers.end(worker)

    async def preview_protocol(
        self, arguments: JsonObject, containers: Snapshot | None
    ) -> ProtocolPreview:
        async with self._preparing:
            reply = self.ask(messages.PreviewProtocol, arguments, containers)
            answer = await _answer(reply, "reading the protocol", READING_DEADLINE_S)
        return await off_loop(lambda: parse_as(messages.decoded(answer), ProtocolPreview))

    def execute(self, order: messages.Execute, listener: CallListener) -> None:
        self._calls[order.run_id] = listener
        self.worker.send(order)

    async def call_tool(self, tool: Tool, arguments: JsonObject) -> ToolAnswer:
        reply = self.ask(
            messages.CallTool, tool.name, await sized_by(arguments, messages.encoded, arguments)
        )
        answer = await _answer(reply, f"answering {tool.name}", tool.deadline_s)
        return parse_as(await off_loop(messages.decoded, answer), ToolAnswer)

    async def inquire(self, reference: JsonObject) -> InstrumentLog | None:
        reply = self.ask(messages.Inquire, reference)
        log = messages.decoded(await _answer(reply, "reading its log", INQUIRE_DEADLINE_S))
        try:
            return None if log is None else parse_as(log, InstrumentLog)
        except ShapeError as error:
            raise Refusal("backend_unavailable", f"its log is not valid: {error}") from None

    async def read_interlocks(self) -> None:
        """Refresh the readings, so that a door which has only just opened is already seen."""
        try:
            stale_s = self._manifest.interlock_stale_s
            await _answer(self.ask(messages.ReadInterlocks), "reading interlocks", stale_s)
        except Refusal:
            self.sensors.interlocks_silent()

    def close(self) -> asyncio.Task[None]:
        """Take no more work from now on, and close the driver in the background."""
        was_open, self.is_open, self.reachable = self.is_open, False, False
        return self._services.background.start(self._close(was_open))

    async def stop_opening(self) -> None:
        """Send the native stop if `open` has not returned: ending its worker stops no motor."""
        if self._opened and (self._opened.cancelled() or not self._opened.done()):
            with suppress(Refusal):
                await _answer(self.ask(messages.Stop), "stopping", STOP_DEADLINE_S)

    def receive(self, message: messages.ToServer) -> None:
        if isinstance(message, messages.Ended):
            if call := self._calls.pop(message.run_id, None):
                call.receive(message)
        elif isinstance(message, messages.RunMessage):
            if call := self._calls.get(message.run_id):
                call.receive(message)
        elif isinstance(message, messages.Interlocks):
            self.sensors.interlocks_read(message.open)
        elif isinstance(message, messages.Observed):
            self.sensors.observed(message.observation)
        elif isinstance(message, messages.StoppedItself):
            self._owner.stopped_itself(message)

    def worker_lost(self, cause: str) -> None:
        self.is_open = self.reachable = False
        self._owner.connection_lost(self, cause)
        self._end_calls(cause)

    async def _close(self, was_open: bool) -> None:
        device_id = self._config.device_id
        if was_open:
            try:
                await _answer(self.ask(messages.Close), "closing", CLOSE_DEADLINE_S)
            except Refusal as refusal:
                log.warning("%s: %s", device_id, refusal.message)
        else:  # It did not load or open, and may never answer.
            await self.stop_opening()
            self.worker.send(messages.Close(device_id, id=-1))
        self._end_calls("its device was closed")
        await self._workers.leave(self.worker, device_id)

    def _end_calls(self, cause: str) -> None:
        self.sensors.close()
        calls, self._calls = self._calls, {}
        for call in calls.values():
            call.worker_lost(cause)


async def _answer(reply: asyncio.Future[Raw], doing: str, deadline_s: float) -> Raw:
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(None) as timeout:
            deadline = Deadline(deadline_s, lambda: timeout.reschedule(loop.time()))
            try:
                return await reply
            finally:
                deadline.cancel()
    except WorkerLost as lost:
        raise Refusal("backend_unavailable", f"{lost} while {doing}") from None
    except TimeoutError:
        cause = f"its driver was still {doing} after {deadline_s:g} s"
        raise Refusal("backend_unavailable", cause) from None
    except Refusal as refusal:
        if refusal.code != "backend_error":
            raise
        cause = f"its driver failed while {doing}: {refusal.message}"
        raise Refusal("backend_unavailable", cause, **refusal.details) from None
