"""The base class of drivers."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from benchgate.model.device import ObservationKind
from benchgate.model.ledger.labware_type import LabwareType, Site
from benchgate.model.ledger.statements import Placement
from benchgate.model.manifest import Identified, Mode, Prerequisite, Resource, Risk, Survey
from benchgate.model.steps import InstrumentLog
from benchgate.sdk.backend import Backend
from benchgate.sdk.markers import Limit
from benchgate.sdk.signals import NotStopped


class Driver:
    """One instrument. Each method below may be written with `def` or with `async def`.

    Constructing a driver must touch nothing: it happens before an operator has enabled the
    device. Connect in `open`. All the async methods of one device share one event loop.
    """

    model_id: ClassVar[str]
    device_class: ClassVar[str]
    risk: ClassVar[Risk]
    display_name: ClassVar[str | None] = None
    backend_id: ClassVar[str | None] = None
    provider: ClassVar[str | None] = None
    configuration_version: ClassVar[str | None] = None

    modes: ClassVar[Sequence[Mode]] = ("mock", "official_simulation", "hardware")
    """The modes that this code can honestly be served in, besides `schema_validation`."""
    cancellable: ClassVar[bool] = False
    physical_stop: ClassVar[str | None] = None
    """Where a person finds the physical stop. Hardware at R2 and above must say."""
    opening_motion: ClassVar[str | None] = None
    """What moves during `open`. The operator is told on enabling the device."""
    open_deadline_s: ClassVar[float] = 60
    instrument_addresses: ClassVar[Sequence[str]] = ()
    """Texts that each single out the instrument. Of the hardware devices that have one in common,
    only one is open at a time. On a shared line, each must include the unit's number."""

    limits: ClassVar[Mapping[str, Limit]] = {}
    """Limits for the numeric inputs of these names, for a subclass whose model has its own."""
    withheld: ClassVar[Sequence[str]] = ()
    """Inherited capabilities that this model does not have."""
    not_offered: ClassVar[Mapping[str, str]] = {}
    """By name, why something that the instrument can do is no capability. Its caller is told."""
    notes: ClassVar[Mapping[str, str]] = {}
    """Text to add to the description of a capability, by the capability's name."""

    interlock_period_s: ClassVar[float] = 0.1
    interlock_stale_s: ClassVar[float] = 2
    state: ClassVar[type[BaseModel] | None] = None
    """The model of what `observe` publishes."""
    poll_period_s: ClassVar[float] = 1

    labware_types: ClassVar[Sequence[LabwareType]] = ()
    """Types that can be loaded, besides those that its capabilities name."""
    sites: ClassVar[Sequence[Site]] = ()
    """Where labware can stand. With none, the device holds any number by name."""
    reaches: ClassVar[Sequence[str] | None] = None
    """The other devices that its `move_plate` reaches. With `None`, methods try it for any."""
    labware: ClassVar[Mapping[str, Placement]] = {}
    """What the device starts with, by name, such as its pipetting head."""
    files: ClassVar[Sequence[str | PathLike[str]]] = ()
    """Files other than its code that decide its behaviour, and so are part of a review."""
    findings: ClassVar[Sequence[str]] = ()
    """What its own review found wrong. It is served all the same, but fails `benchgate check`."""
    capability_bytes: ClassVar[int | None] = None
    """`check` fails a capability whose name, description and input schema take more."""
    prerequisites: ClassVar[Sequence[Prerequisite]] = ()
    """What must be installed. Until it is, the device is described but is unavailable.
    `installed(path, variable)` returns the path in use, and whether the variable gave it."""
    resources: ClassVar[Sequence[Resource]] = ()
    """Fixed texts to publish over MCP. If two devices have a resource or a tool of one name, the
    first in `lab.toml` answers."""

    device_id: str
    mode: Mode
    settings: Mapping[str, Any]
    folder: Path
    """Where this driver's devices may keep files in the lab's state. It is set after
    construction, and is not made until the driver makes it."""
    shared_folder: Path
    """The same for all drivers, where simulations keep what they share about the bench."""
    lab_speed: float | None = None
    """How many times faster than life the lab runs, if `lab.toml` says. A simulated driver divides
    its waits by it. It is set after construction, and is never other than 1 beside hardware."""

    @classmethod
    def configured(cls, mode: Mode, settings: Mapping[str, Any]) -> type["Driver"]:
        """The class to serve. Return a subclass if the declarations depend on the settings.

        Raise `Invalid` for settings that cannot be served. It must touch no instrument.
        """
        return cls

    @classmethod
    def backends(cls) -> Sequence[Backend]:
        """What the driver can run on, and what each was tested against, for the documentation."""
        return ()

    @classmethod
    def identify(cls, address: str) -> Awaitable[Identified] | Identified | None:
        """For `benchgate add`: ask the instrument at an address what it is. Nothing may move.

        Raise `Failed` if it cannot be asked, or cannot be served. The command's options come as
        keywords, to a method that has them: `plain`, `certificate` (a path) and `model`.
        """
        return None

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        self.device_id = device_id
        self.mode = mode
        self.settings = settings
        self._publish: Callable[[BaseModel, ObservationKind], None] = lambda state, kind: None
        self._estop_engaged: Callable[[], bool] = lambda: False

    def open(self) -> Awaitable[None] | None:
        """Connect to the instrument. Raise if that cannot be done."""
        return None

    def survey(self) -> Awaitable[Survey] | Survey | None:
        """Say what labware `open` found. Like `labware`, each name enters the ledger only once."""
        return None

    def close(self) -> Awaitable[None] | None:
        """Disconnect. This is never used as a stop."""
        return None

    def stop(self) -> Awaitable[bool | NotStopped | None] | bool | NotStopped | None:
        """Send the instrument's native stop, and return whether it now reads back as stopped.

        Return `None` if it offers no read-back. This is called while a capability runs, and again
        until it confirms: it must be safe to repeat, and must not wait for a lock that a
        capability holds. Written with `def` it has a thread of its own, which even a blocked
        event loop cannot delay. It is also called during `open`, and may raise if there is no link
        yet. Leave it out if the instrument has no native stop.
        """
        return None

    def diagnose(self) -> Awaitable[Iterable[str]] | Iterable[str] | None:
        """For `benchgate doctor`: say what would stop `open` from connecting, or raise it.

        The driver is not open, and may not have been reviewed. Nothing may move.
        """
        return None

    def inquire(
        self, reference: Mapping[str, Any]
    ) -> Awaitable[InstrumentLog] | InstrumentLog | None:
        """Read the instrument's own record of the work that `Run.reference` named.

        It is called while an `unknown` run holds the device, which may or may not be open. It must
        only read. Raise `Failed` if the instrument cannot be asked now, and it is called again.
        On hardware it is called only while the driver's code is as it was reviewed.
        """
        return None

    def stop_referenced(self, reference: Mapping[str, Any]) -> Awaitable[None] | None:
        """Stop the work that `Run.reference` named, if the instrument is going on with it.

        It is called before each `inquire`, and on the same terms. After a crash the device is
        closed, so that `stop` cannot reach an instrument that runs a program by itself.
        """
        return None

    def poll(self) -> Awaitable[None] | None:
        """Read the instrument and call `observe`. It is called every `poll_period_s`."""
        return None

    def estop_engaged(self) -> bool:
        """Whether the device may be latched. It is true before `stop` is called.

        Ask just before sending a query that may act, from `poll` or from a read.
        """
        return self._estop_engaged()

    def observe(self, state: BaseModel, kind: ObservationKind = "device_reported") -> None:
        """Publish the device's state as of now.

        `kind` may also be `measured` or `declared`. Outside hardware, all but `declared` are
        labelled `simulated`. A state that does not fit the model `state` makes the device
        unavailable until a valid one follows. With `reachable_sites`, publish it in `open` too:
        other devices are refused every site while there is no fresh observation.
        """
        self._publish(state, kind)
