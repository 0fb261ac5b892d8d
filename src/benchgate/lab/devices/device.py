"""One device in the running lab. It alone writes its state, by the tables of `device_state`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

from benchgate.config.labfile import DeviceConfig
from benchgate.config.latches import Latch
from benchgate.journal import changes
from benchgate.lab.devices.connection import Connection
from benchgate.lab.devices.manifest_checks import Described
from benchgate.lab.devices.manifests import Manifests, missing_prerequisite
from benchgate.lab.devices.native_stop import CLOSED, NOTHING_RUNNING, NativeStop, Verdict
from benchgate.lab.devices.review import RELABELLED, fits, relabelled
from benchgate.lab.devices.workers import Workers
from benchgate.lab.services import Services
from benchgate.model import device_state
from benchgate.model.audit import Review
from benchgate.model.catalogue import Catalogue
from benchgate.model.device import Observation, interlock_reason
from benchgate.model.manifest import Survey
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, OperatorStep, RunMetadata
from benchgate.platform import ProcessLock, now
from benchgate.worker.messages import Stop, StoppedItself

MAX_REOPEN_S = 30.0
STILL_LOADING = "it is still loading"

_CLOSED_DURING_READ = Error("backend_unavailable", "The device was closed during the read.")


class Holder(Protocol):
    """A run, as the device that it holds sees it."""

    run_id: str
    record: ExecutionRecord
    metadata: RunMetadata
    ended: asyncio.Event


class ActiveRun(Holder, Protocol):
    """A run from its admission until it is final and its driver has returned."""

    device: "Device"
    needs_link: bool
    operator_step: OperatorStep | None

    def interrupt(self, actor: str, why: Error) -> None: ...

    def abandon(self, why: Error) -> None: ...


class Surroundings(NamedTuple):
    """What a device needs of its lab."""

    services: Services
    workers: Workers
    manifests: Manifests
    engage_estop: Callable[[str, Latch], None]
    set_up_labware: Callable[[], Awaitable[object]]
    devices: Mapping[str, "Device"]


class Device:
    """Others may read its attributes, and change them only through its methods."""

    def __init__(
        self,
        config: DeviceConfig,
        catalogue: Catalogue,
        lab: Surroundings,
        review: Review | None,
        holder: Holder | None,
        state_revision: int,
    ) -> None:
        self.device_id = config.device_id
        self.config = config
        self.catalogue = catalogue
        self.link: device_state.Link = "not_loaded"
        self.stop_state: device_state.Stop = "none"
        self.review = review
        self.latch: Latch | None = None
        self.later_stops: tuple[Latch, ...] = ()
        """The last few e-stops that came while it was latched. A restart forgets them."""
        self.stops = 0
        """Counts e-stops, so that whatever has waited can tell that one came meanwhile."""
        self.native_stop = NativeStop(self._send_stop, lambda: self.config.hardware, self._stopped)
        self.holder = holder
        self.runs: dict[str, ActiveRun] = {}
        self.visitors: dict[str, ActiveRun] = {}
        """The runs of other devices that reach into this one."""
        self.state_revision = state_revision
        self.connection: Connection | None = None
        self.survey: Survey | None = None
        self.operator_turn = asyncio.Lock()
        self._lab = lab
        self._queued_kinds: set[str] = set()
        self._cause = STILL_LOADING
        self.retired = False
        self._lacked: str | None = None
        self._has_instrument = False
        """Whether it won the instrument from its twins when it last began to open."""
        self._opening: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._opened_s = self._reopen_s = 0.0
        if holder and holder.record.status == "unknown":
            self.stop()

    @property
    def kind(self) -> device_state.Kind:
        if not self.config.hardware:
            return "software"
        return "moving hardware" if self.catalogue.manifest.opening_may_move else "hardware"

    @property
    def load_fault(self) -> str | None:
        return self._cause if self.link == "not_loaded" else None

    @property
    def fault(self) -> str | None:
        """Why it could not be opened. That is not tried again until an operator says so."""
        return self._cause if self.link == "failed" else None

    @property
    def enabled(self) -> bool:
        """Whether it may be opened without another word from an operator."""
        if self.link == "failed" and self.kind == "hardware":
            return self.review is not None
        return self.kind == "software" or self.link in ("opening", "open")

    @property
    def is_open(self) -> bool:
        return self.link == "open"

    @property
    def working(self) -> bool:
        """Whether a run that acts is live, or is over but its driver has not returned."""
        return any(run.metadata.occupies for run in self.runs.values())

    @property
    def observed_revision(self) -> int:
        """The state revision for what is seen now. While a run acts, it is already out of date."""
        return self.state_revision - self.working

    @property
    def fresh_observation(self) -> Observation | None:
        sensors = self.connection.sensors if self.connection else None
        return sensors.observation if sensors and not sensors.observation_stale else None

    @property
    def warm_sites(self) -> list[str]:
        """By its last observation, however old, since a block that falls silent may be warm yet."""
        seen = self.connection.sensors.observation if self.connection else None
        return (seen.values.get("warm_sites") if seen else None) or []

    @property
    def orphaned(self) -> bool:
        """Whether the worker of an earlier server still has the instrument."""
        ours = self.connection is not None and self.connection.reachable
        return self.config.hardware and not ours and self.lock.held()

    @property
    def twins(self) -> list["Device"]:
        """The other devices that are the same instrument."""
        ours = set(self.catalogue.manifest.address_hashes)
        others = (each for each in self._lab.devices.values() if each is not self) if ours else ()
        return [
            each for each in others if ours.intersection(each.catalogue.manifest.address_hashes)
        ]

    def twin_in_the_way(self) -> str | None:
        """Why it must stay closed: a stop, a latch or a hold binds only one device."""
        if self._has_instrument and self.enabled:
            return None
        for twin in self.twins:
            same = f"it is the same instrument as {twin.device_id}"
            if twin._has_instrument and twin.enabled:
                return f"{same}, which must be disabled first"
            if twin.latch and not self.latch:
                return f"{same}, whose e-stop must be reset first"
            if twin.holder and not self.holder:
                return f"{same}, whose run {twin.holder.run_id} must be resolved first"
        return None

    def lacking(self, *, look: bool = True) -> str | None:
        """Which prerequisite is missing. Without `look`, the disk is asked only if one was."""
        if look or self._lacked:
            self._lacked = missing_prerequisite(self.catalogue.manifest)
        return self._lacked

    @property
    def lock(self) -> ProcessLock:
        return ProcessLock(self._lab.services.folder.device_lock(self.device_id))

    # Its driver

    def install(self, config: DeviceConfig, described: Described, catalogue: Catalogue) -> None:
        """Close the driver, and serve the one that is described from now on."""
        self.config, self.catalogue, self.survey = config, catalogue, None
        if isinstance(described, str) or relabelled(self.review, config, catalogue.manifest):
            self._cause = described if isinstance(described, str) else RELABELLED
            self._link_event("load_failed")
            return
        self._link_event("loaded")
        if self.review and not fits(self.review, config, catalogue.manifest):
            self._withdraw_review(SERVER, "Its code or settings changed.")
        if self.review:
            self._link_event("review_found")
        elif catalogue.manifest.surveys:  # Or the ledger would lack its labware until first use.
            self.use()

    def apply_rules(self, config: DeviceConfig, catalogue: Catalogue) -> None:
        """Take up a table of `lab.toml` that leaves the driver as it is."""
        self.config, self.catalogue = config, catalogue

    def enable(self, review: Review) -> None:
        """Open hardware, given a review that is in the journal."""
        # A restart may have read other code since.
        if fits(review, self.config, self.catalogue.manifest):
            self.review = review
            self._link_event("enabled")

    def disable(self, actor: str, note: str | None) -> None:
        self._withdraw_review(actor, note)
        self.close()

    def use(self) -> None:
        """Open software, which starts on first use."""
        if self.config.mode != "schema_validation":
            self._link_event("used")

    def close(self) -> None:
        """Take the driver out of use now, and close it in the background."""
        self._link_event("closed")

    def retire(self) -> None:
        """Leave the lab. A driver that is acting cannot be closed: its worker must be killed."""
        self.native_stop.end()
        if not self.working:
            self.close()
        self.retired = True

    async def wait_opened(self, timeout_s: float) -> None:
        """Wait until an opening that is under way has succeeded or failed."""
        if self._opening and self.link == "opening":
            await asyncio.wait([self._opening], timeout=max(timeout_s, 0))

    async def wait_closed(self) -> None:
        if self._closing and not self._closing.done():
            await asyncio.wait([self._closing])

    async def loaded(self) -> Connection:
        """The connection, with its driver constructed. Raises `Refusal`."""
        await self.wait_closed()
        if self.connection is None:
            lab = self._lab
            self.connection = Connection(self, lab.services, lab.workers, lab.manifests)
        connection = self.connection
        try:
            await asyncio.shield(connection.loaded)
        except Refusal as refusal:
            self._failed(connection, refusal)
            raise
        return connection

    # Its runs

    def begin(self, run: ActiveRun) -> None:
        """Take on a run that has been admitted, on this device or reaching into it."""
        (self.runs if run.device is self else self.visitors)[run.run_id] = run
        if run.device is self and run.metadata.occupies:
            self.holder, self.state_revision = run, run.metadata.state_revision

    def withdraw(self, run: ActiveRun) -> None:
        """Undo the hold of a run whose intent could not be written."""
        if self.holder is run:
            self.state_revision -= 1
            self.release(run)

    def end(self, run: ActiveRun) -> None:
        """Let go of a run that is final, and whose driver has returned. It may still hold us."""
        (self.runs if run.device is self else self.visitors).pop(run.run_id)

    def release(self, run: Holder) -> None:
        if self.holder is run:
            self.holder = None
            self._stop_event("released")

    # Its stop

    def engage(self, latch: Latch) -> None:
        """Latch, and stop this device and every run that reaches into it."""
        if self.latch and latch not in (self.latch, *self.later_stops):
            self.later_stops = (*self.later_stops[-3:], latch)
        self.latch = self.latch or latch
        self.stops += 1
        self._stop_event("estop")
        actor = latch.engaged_by
        if self.runs:
            why = Error("estop_engaged", f"{actor} engaged the e-stop.", {"reason": latch.reason})
            self._interrupt_runs(actor, why)
        for visitor in self.visitors.values():
            message = f"{actor} engaged the e-stop of {self.device_id}, which the run reaches into."
            details = {"reason": latch.reason, "device_id": self.device_id}
            visitor.device.interrupt(actor, Error("estop_engaged", message, details))

    def reset(self) -> None:
        self.latch, self.later_stops = None, ()
        self._stop_event("reset_while_held" if self.holder else "reset")

    def stop(self) -> None:
        """Send the native stop now, and again until it is confirmed."""
        self._stop_event("stop")

    def interrupt(self, actor: str, why: Error) -> None:
        """`stop`, and send no further step of the run that is acting."""
        self.stop()
        self._interrupt_runs(actor, why)

    def may_have_moved(self) -> None:
        self._stop_event("moved")

    # What its connection reports

    def interlocks_opened(self, opened: dict[str, str]) -> None:
        called = any(run.operator_step for run in self.runs.values())
        reason = interlock_reason(self.catalogue.manifest, opened, operator_called=called)
        if reason and self.working and self.latch is None:
            self._lab.engage_estop(self.device_id, Latch(SERVER, now(), reason))

    def stopped_itself(self, report: StoppedItself) -> None:
        if self.latch and report.latched_id == self.device_id:
            self.may_have_moved()  # Only a stop sent from now on tells the worker that we know.
        else:
            self._lab.engage_estop(report.latched_id, report.latch)

    async def surveyed(self, survey: Survey) -> None:
        self.survey = survey
        await asyncio.shield(self._lab.set_up_labware())

    def connection_lost(self, connection: Connection, cause: str) -> None:
        # One that is being closed is no longer ours, and `_open` learns of a loss for itself.
        if connection is self.connection and self.link != "opening":
            self.connection = None
            self._record("device.lost", cause=cause)
            self._link_event("lost")

    def _link_event(self, event: device_state.LinkEvent) -> None:
        if not self.retired:
            table = device_state.LINK_TABLE
            self.link, actions = device_state.transition(table, self.kind, self.link, event)
            self._take(actions)

    def _stop_event(self, event: device_state.StopEvent) -> None:
        table = device_state.STOP_TABLE
        self.stop_state, actions = device_state.transition(table, self.kind, self.stop_state, event)
        self._take(actions)

    def _take(self, actions: tuple[device_state.Action, ...]) -> None:
        background = self._lab.services.background
        for action in actions:
            match action:
                case "send_stop":
                    self.native_stop.send()
                case "repeat_stop":
                    self.native_stop.send_afresh()
                case "end_stop":
                    self.native_stop.end()
                case "open":
                    self._opening = background.start(self._open(self.stops, 0))
                case "reopen":
                    self._opening = background.start(self._open(self.stops, self._reopen_pause_s()))
                case "close":
                    self._close()

    async def _open(self, stops: int, delay_s: float) -> None:
        obstacle = self.twin_in_the_way()
        self._has_instrument = obstacle is None
        await asyncio.sleep(delay_s)
        connection, moves = await self.loaded(), self.kind == "moving hardware"
        if obstacle:
            self._failed(connection, Refusal("backend_unavailable", obstacle))
            return
        for twin in self.twins:
            await twin.wait_closed()
            twin.may_have_moved()
        if moves:
            self.may_have_moved()
        try:
            await connection.open(lambda: not moves or self.stops == stops)
        except Refusal as refusal:
            self._failed(connection, refusal)
            return
        self._opened_s = asyncio.get_running_loop().time()
        self._link_event("opened")
        self.may_have_moved()

    def _reopen_pause_s(self) -> float:
        """A driver that crashes soon after each opening gets longer and longer pauses."""
        brief_life = asyncio.get_running_loop().time() - self._opened_s < 1
        self._reopen_s = min(2 * self._reopen_s + 0.05, MAX_REOPEN_S) if brief_life else 0
        return self._reopen_s

    def _close(self) -> None:
        connection, self.connection = self.connection, None
        self._has_instrument = False
        if self._opening and self._opening is not asyncio.current_task():
            self._opening.cancel()
        # Reads give way, or an agent that polls could keep an operator from closing the device.
        for run in self.runs.values():
            if not run.metadata.occupies:
                run.abandon(_CLOSED_DURING_READ)
        if connection:
            self._closing = connection.close()

    def _failed(self, connection: Connection, refusal: Refusal) -> None:
        if connection is self.connection:
            self._cause = refusal.message.removesuffix(".")
            self._record("device.failed", cause=self._cause)
            self._link_event("failed")

    def _withdraw_review(self, actor: str, note: str | None) -> None:
        self.review = None
        self._lab.services.journal.write_soon(
            changes.review_changed(self.device_id, None),
            changes.event("device.disabled", actor, self.device_id, note=note),
        )

    def _interrupt_runs(self, actor: str, why: Error) -> None:
        for run in self.runs.values():
            if run.metadata.occupies:
                run.interrupt(actor, why)

    def _send_stop(self) -> asyncio.Future[Any] | Verdict:
        if self.connection and self.connection.reachable:
            return self.connection.ask(Stop)
        return CLOSED if self.config.hardware else NOTHING_RUNNING

    def _stopped(self) -> None:
        if self.connection:
            self._record("device.stop_confirmed")

    def _record(self, kind: str, **data: Any) -> None:
        """While the journal's queue is full, only the first of each kind is kept."""
        journal = self._lab.services.journal
        if journal.write_if_room(event := changes.event(kind, SERVER, self.device_id, **data)):
            self._queued_kinds.clear()
        elif kind not in self._queued_kinds:
            self._queued_kinds.add(kind)
            journal.write_soon(event)
