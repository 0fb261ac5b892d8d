"""One device in the running lab: whether it may be used, and keeping its driver open."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from benchgate.config.labfile import DeviceConfig
from benchgate.config.latches import Latch
from benchgate.journal import changes
from benchgate.lab.devices.connection import Connection
from benchgate.lab.devices.manifests import missing_prerequisite
from benchgate.lab.devices.native_stop import CLOSED, NOTHING_RUNNING, NativeStop, Verdict
from benchgate.lab.runs.run import Run
from benchgate.lab.services import Services
from benchgate.model.audit import Review
from benchgate.model.catalogue import Catalogue
from benchgate.model.data import digest
from benchgate.model.device import Observation
from benchgate.model.manifest import Survey
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.platform import ProcessLock
from benchgate.worker.messages import Stop

MAX_REOPEN_S = 30.0
STILL_LOADING = "it is still loading"


class Activity(Protocol):
    """A run on the device, from its admission until its driver has returned and it is final."""

    run: Run
    needs_link: bool

    def interrupt(self, actor: str, why: Error) -> None: ...


class Device:
    def __init__(
        self,
        config: DeviceConfig,
        catalogue: Catalogue,
        services: Services,
        connect: Callable[["Device"], Connection],
        on_interlock_open: Callable[["Device"], None],
        on_surveyed: Callable[[], Awaitable[object]],
    ) -> None:
        self.device_id = config.device_id
        self.config = config
        self.catalogue = catalogue
        self.load_fault: str | None = None
        self.fault: str | None = None
        """Why it could not be opened. That is not tried again until an operator says so."""
        self.review: Review | None = None
        self.enabled = False
        self.latch: Latch | None = None
        self.stops = 0
        """Counts e-stops, so that whatever has waited can tell that one came meanwhile."""
        self.native_stop = NativeStop(
            self._send_stop, lambda: self.config.hardware, self._stop_confirmed
        )
        self.holder: Run | None = None
        self.activities: dict[str, Activity] = {}
        self.connection: Connection | None = None
        self.survey: Survey | None = None
        self.operator_turn = asyncio.Lock()
        self._services = services
        self._connect = connect
        self._on_interlock_open = on_interlock_open
        self._on_surveyed = on_surveyed
        self._opening: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._opened_s = self._reopen_s = 0.0

    @property
    def review_hash(self) -> str:
        config = self.config
        return digest(
            [self.catalogue.manifest.code_hash, config.driver, config.mode, config.settings]
        )

    @property
    def is_open(self) -> bool:
        return self.connection is not None and self.connection.is_open

    @property
    def fresh_observation(self) -> Observation | None:
        sensors = self.connection.sensors if self.connection else None
        return sensors.observation if sensors and not sensors.observation_stale else None

    @property
    def opening(self) -> bool:
        return self._opening is not None and not self._opening.done()

    def seen_at(self, state_revision: int) -> int:
        """The revision for what is seen now. While a run acts, that is already out of date."""
        return state_revision - self.working

    @property
    def working(self) -> bool:
        """Whether a run that acts is live, or is over but its driver has not returned."""
        return any(activity.run.metadata.occupies for activity in self.activities.values())

    @property
    def orphaned(self) -> bool:
        """Whether the worker of an earlier server still has the instrument."""
        ours = self.connection is not None and self.connection.reachable
        return self.config.hardware and not ours and self.lock.held()

    @property
    def lacking(self) -> str | None:
        return missing_prerequisite(self.catalogue.manifest)

    @property
    def lock(self) -> ProcessLock:
        return ProcessLock(self._services.folder.device_lock(self.device_id))

    def open(self, delay_s: float = 0) -> asyncio.Task[None]:
        """Open the driver, unless that is under way or done. A failure ends up in `fault`."""
        if self._opening is None:
            self._opening = self._services.background.start(self._open(self.stops, delay_s))
        return self._opening

    def start_watching(self) -> None:
        """Software starts on first use, and asking for readings that it would push is a use."""
        manifest = self.catalogue.manifest
        pushes = manifest.interlocks or manifest.state_stale_s
        if pushes and not self.config.hardware and not self.fault and not self.lacking:
            self.open()

    async def loaded(self) -> Connection:
        """The session, with its driver constructed. Raises `Refusal`."""
        if self._closing:
            await asyncio.wait([self._closing])
        if self.connection is None:
            self.connection = self._connect(self)
        connection = self.connection
        try:
            await asyncio.shield(connection.loaded)
        except Refusal as refusal:
            self._failed(connection, refusal)
            raise
        return connection

    def close(self) -> asyncio.Task[None] | None:
        """Take the driver out of use now, and close it in the background."""
        connection, self.connection = self.connection, None
        if self._opening:
            self._opening.cancel()
            self._opening = None
        if connection:
            leave = connection.close if connection.is_open else connection.discard
            self._closing = self._services.background.start(leave())
        return self._closing

    def interrupt(self, actor: str, why: Error) -> None:
        """Send the native stop now, and no further step of the run that is acting."""
        self.native_stop.demand()
        for activity in self.activities.values():
            if activity.run.metadata.occupies:
                activity.interrupt(actor, why)

    def release(self, run: Run) -> None:
        if self.holder is run:
            self.holder = None
            self.stand_down_if_clear()

    def stand_down_if_clear(self) -> None:
        if self.native_stop.verdict and self.latch is None and self.holder is None:
            self.native_stop.stand_down()

    def interlock_opened(self) -> None:
        if self.working and self.latch is None:
            self._on_interlock_open(self)

    async def surveyed(self, survey: Survey) -> None:
        self.survey = survey
        await asyncio.shield(self._on_surveyed())

    def connection_lost(self, connection: Connection, cause: str) -> None:
        """Replace a worker that has crashed, where opening is harmless."""
        if connection is not self.connection or (self.opening and not connection.is_open):
            return  # It was being closed, or `_open` is about to learn of this for itself.
        self.connection = self._opening = None
        self._record("device.lost", cause=cause)
        if self.config.hardware and self.catalogue.manifest.opening_may_move:
            self.enabled = False
        elif self.config.hardware and self.enabled:
            # A driver that crashes soon after each opening gets longer and longer pauses.
            brief_life = asyncio.get_running_loop().time() - self._opened_s < 1
            self._reopen_s = min(2 * self._reopen_s + 0.05, MAX_REOPEN_S) if brief_life else 0
            self.open(self._reopen_s)

    async def _open(self, stops: int, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        connection = await self.loaded()
        moves = self.config.hardware and self.catalogue.manifest.opening_may_move
        if moves:
            self.native_stop.renew()
        try:
            await connection.open(lambda: not moves or self.stops == stops)
        except Refusal as refusal:
            self._failed(connection, refusal)
            return
        self._opened_s = asyncio.get_running_loop().time()
        self.native_stop.renew()

    def _failed(self, connection: Connection, refusal: Refusal) -> None:
        if connection is self.connection:
            self.connection = self._opening = None
            self._closing = self._services.background.start(connection.discard())
            self.fault = refusal.message.removesuffix(".")
            self.enabled = self.enabled and not self.catalogue.manifest.opening_may_move
            self._record("device.failed", cause=self.fault)

    def _send_stop(self) -> asyncio.Future[Any] | Verdict:
        if self.connection and self.connection.reachable:
            return self.connection.ask(Stop)
        return CLOSED if self.config.hardware else NOTHING_RUNNING

    def _stop_confirmed(self) -> None:
        if self.connection:
            self._record("device.stop_confirmed")

    def _record(self, kind: str, **data: Any) -> None:
        self._services.journal.write_if_room(changes.event(kind, SERVER, self.device_id, **data))
