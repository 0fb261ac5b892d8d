"""What the drivers on PyLabRobot's machine front ends share."""

import inspect
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import BaseModel

from benchgate.drivers.addresses import network_address, serial_address
from benchgate.drivers.pylabrobot.definitions import TABLE, library_types
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.clock import Clock
from benchgate.drivers.pylabrobot.machines.line import Line
from benchgate.drivers.pylabrobot.machines.motion_fence import MotionFence
from benchgate.drivers.pylabrobot.machines.settings import SIMULATED, BoxSettings, Settings
from benchgate.drivers.pylabrobot.machines.simulated.ages import Ages, advance
from benchgate.sdk import (
    Backend,
    Containers,
    Driver,
    Incubate,
    Interrupted,
    Invalid,
    Labware,
    Limit,
    Mode,
    Run,
)

STOP_TIMEOUT_S = 0.4
"""How long a stop waits for a read-back that comes only once the instrument is at rest."""

SIZELESS = {"size_x": 0, "size_y": 0, "size_z": 0}
"""Most front ends want a footprint, for a deck that ours never stand on."""


def simulation(behaviour: str, **settings: Any) -> Backend:
    return Backend(
        name=SIMULATED,
        instrument=behaviour,
        tested_against="The conformance check, through PyLabRobot's front end",
        mode="mock",
        settings=settings,
    )


def scripted(transport: str) -> str:
    """For `tested_against`."""
    return f"PyLabRobot's back end on a scripted {transport}, with the conformance check"


def checked_in(place: str, **bounds: Any) -> Limit:
    """Bounds that the code of a back end enforces, at a place in it."""
    return Limit(source="PyLabRobot", ref=place, **bounds)


def finite(value: Any) -> float | None:
    """A library's number, or None for its NaN, which JSON does not have."""
    return None if value is None or not math.isfinite(float(value)) else float(value)


@contextmanager
def stoppable(run: Run) -> Iterator[None]:
    """Around a call that raises if the instrument is stopped under it, which is then no fault."""
    try:
        yield
    except Exception as error:
        if run.cancel_requested:
            raise Interrupted("the instrument was stopped") from error
        raise


def holder(path: str, machine: "Machine") -> Any:
    """The front end `module:Class`, for those that take a place for one piece of labware."""
    place = {"child_location": plr("resources").Coordinate.zero(), **SIZELESS}
    return _named(path)(machine.device_id, backend=machine.instrument, **place)


def _named(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(plr(module), name)


def constructed(path: str, arguments: Mapping[str, Any], key: str, **more: Any) -> Any:
    """An instance of PyLabRobot's `module:Class`, from the settings under `key`."""
    kind = _named(path)
    signature = inspect.signature(kind)
    try:
        signature.bind(**arguments, **more)
    except TypeError as error:
        known = ", ".join(each for each in signature.parameters if each not in more) or "nothing"
        raise ValueError(f"settings.{key}: {error}. {kind.__name__} takes: {known}") from None
    return kind(**arguments, **more)


class Machine(Driver):
    """A front end, and the back end that the settings choose among the subclasses."""

    provider = "PyLabRobot"
    modes: ClassVar[Sequence[Mode]] = ("mock", "hardware")
    open_deadline_s = 360  # Some back ends wait minutes for an instrument to initialise.
    labware_types = tuple(each for each in library_types().values() if each.kind != "tip_rack")
    files = (TABLE,)

    backend: ClassVar[Backend]
    """Set by each subclass that can be chosen."""
    backend_class: ClassVar[str]
    """For a vendor's back end: PyLabRobot's `module:Class`."""
    box_class: ClassVar[tuple[str, str] | None] = None
    """The back end's argument for a control box, and the `module:Class` of that."""
    settings_type: ClassVar[type[Settings]] = Settings

    @classmethod
    def variants(cls) -> Iterator[type["Machine"]]:
        """The classes to choose among: this one if it has a back end, or else those below it."""
        if hasattr(cls, "backend"):
            yield cls
        else:
            yield from dict.fromkeys(each for each in _descendants(cls) if "backend" in vars(each))

    @classmethod
    def backends(cls) -> Sequence[Backend]:
        return [variant.documented() for variant in cls.variants()]

    @classmethod
    def documented(cls) -> Backend:
        backend, lacks = cls.backend, ", ".join(f"`{name}`" for name in cls.withheld)
        settings = {"backend": backend.name, **backend.settings}
        if backend.mode == "hardware" and cls.risk >= "R2":
            settings["physical_stop"] = "..."
        return replace(
            backend,
            settings=settings,
            remarks=f"{backend.remarks} It has no {lacks}.".strip() if lacks else backend.remarks,
        )

    @classmethod
    def configured(cls, mode: Mode, settings: Mapping[str, Any]) -> type[Driver]:
        fitting = {
            variant.backend.name: variant
            for variant in cls.variants()
            if mode in (variant.backend.mode, "schema_validation")
        }
        name = settings.get("backend", SIMULATED)
        if not isinstance(name, str) or name not in fitting:
            choices = ", ".join(fitting) or f"none; its modes are {' and '.join(cls.modes)}"
            raise Invalid("settings", "backend", message=f"in mode {mode} it is one of: {choices}")
        variant = fitting[name]
        options = variant.settings_type.read(settings)
        suffix = "simulated" if name == SIMULATED else variant.backend.instrument
        declared = {
            "__doc__": cls.__doc__,
            "__module__": variant.__module__,
            "display_name": f"{cls.display_name} ({suffix})",
            "backend_id": f"benchgate.pylabrobot.{cls.model_id}.{name}",
            "physical_stop": options.physical_stop,
            "notes": options.notes,
            "instrument_addresses": ()
            if name == SIMULATED
            else [variant.instrument_address(options)],
        }
        return type(variant.__name__, (variant,), declared | variant.declarations(options))

    @classmethod
    def instrument_address(cls, options: Settings) -> str:
        given = options.connection
        unit = [given[key] for key in ("index", "address", "unit") if key in given]
        if isinstance(options, BoxSettings) and cls.box_class:
            return f"{cls.box_class[1]} {sorted(options.box.items())} {unit}"
        if host := given.get("host") or given.get("ip"):
            return network_address(str(host), given.get("port"))
        if port := given.get("port") or given.get("com_port"):
            return " ".join(map(str, (serial_address(str(port)), *unit)))
        if serial_number := given.get("device_id"):
            return f"ftdi {serial_number}"
        return f"{cls.backend_class} {sorted(given.items())}"

    @classmethod
    def declarations(cls, options: Any) -> dict[str, Any]:
        """Further class attributes that depend on the settings."""
        return {}

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        super().__init__(device_id, mode, settings)
        self.options: Any = self.settings_type.read(settings)
        self.clock = Clock(self.options.speed or 1)
        self.line = Line()
        self.fence = MotionFence()
        self.box: Any = None
        self.instrument: Any = None if mode == "schema_validation" else self.make_backend()
        """PyLabRobot's back end, or ours in its place. Making one touches nothing."""
        self.front: Any = None

    def make_backend(self) -> Any:
        """A vendor's subclass extends it, to tell `self.line` what the exchanges are."""
        more = {}
        if self.box_class:
            argument, path = self.box_class
            more[argument] = self.box = constructed(path, self.options.box, "box")
        return constructed(self.backend_class, self.options.connection, "connection", **more)

    def make_front_end(self) -> Any:
        raise NotImplementedError

    async def open(self) -> None:
        if self.lab_speed and not self.options.speed:
            self.clock.speed = self.lab_speed
        self.front = self.make_front_end()
        if self.box:
            await self.box.setup()
        await self.front.setup()

    async def close(self) -> None:
        async with self.line.reading():  # It only switches off, so a stop need not cut it short.
            try:
                await self.front.stop()
            finally:
                if self.box:
                    await self.box.stop()

    async def halt(self, *commands: Callable[[], Awaitable[object]]) -> bool | None:
        """The body of a `stop`: send each command even if another fails, and then read back."""
        errors = []
        async with self.line.stopping():
            for command in commands:
                try:
                    await command()
                except Exception as error:
                    errors.append(error)
            if errors:
                raise errors[0]
            return await self.at_rest()

    async def at_rest(self) -> bool | None:
        """Whether all that a stop ends reads back as ended, or None if it cannot be read."""
        return None

    def finish(self, run: Run, **read_back: Any) -> None:
        """End a run with what the instrument said. With nothing, completion is not verified."""
        if self.mode != "hardware":
            run.evidence("mock_trace", **read_back)
        elif read_back:
            run.evidence("read_back", verified=True, **read_back)
        else:
            run.evidence("commands_sent")
        run.release()

    def ages(self, containers: Containers, labware: Labware) -> Ages:
        """In simulation: how long the samples in some labware have been growing."""
        wells = containers.wells(labware)
        return advance(self.shared_folder, labware.labware_id, wells, self.lab_speed or 1)

    def start_growth(self, run: Run) -> None:
        """In simulation, any cells that a run incubates grow from now on."""
        for effect in run.steps[0].effects if self.mode != "hardware" else ():
            if isinstance(effect, Incubate):
                self.ages(run.containers, run.containers.find(effect.target).labware)

    async def refresh(self) -> None:
        """Poll at once, so that a site is known to be free by the time that a run is over."""
        with suppress(Exception):  # It stays out of reach, and the next poll logs the cause.
            if polling := self.poll():
                await polling

    def declare(self, state: BaseModel) -> None:
        """Publish a state that follows from the commands sent, and was not read."""
        self.observe(state, "declared" if self.mode == "hardware" else "simulated")


def _descendants(kind: type[Machine]) -> Iterator[type[Machine]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _descendants(subclass)
