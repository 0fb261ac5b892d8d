"""A liquid handler from a profile of a lab's existing PyLabRobot object."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from importlib import import_module
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, JsonValue, WithJsonSchema

from benchgate.drivers.handling.handler import plain_calibration
from benchgate.drivers.handling.heads import HEAD, head_labware
from benchgate.drivers.handling.inputs import generated
from benchgate.drivers.handling.operations import LIQUID_KINDS, Capability, Operations
from benchgate.drivers.pylabrobot import gate
from benchgate.drivers.pylabrobot.deck_sync import NamedDeckSync, survey_of
from benchgate.drivers.pylabrobot.fence import Fence
from benchgate.drivers.pylabrobot.handler import PlrHandler
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.profile import PlrProfile, is_attribute_path
from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.drivers.pylabrobot.simulators_only import simulators_only
from benchgate.drivers.pylabrobot.source_lines import Sources
from benchgate.drivers.pylabrobot.star import Geometry
from benchgate.sdk import (
    SLOWEST_HEALTHY,
    Containers,
    Driver,
    Invalid,
    Labware,
    Mode,
    Run,
    Survey,
    Unmet,
    liquid,
)

_STEPS_OF_A_TRANSFER = 4
_INSIDE = ("well", "tip_spot")
_MAX_LISTED_BYTES = 600
"""Past this, a schema no longer spells out the labware's names, and the ledger lists them."""
_NO_ESTOP = "G3.NO_ESTOP: hardware needs a native stop: give the profile a PlrStop"
_FACTORY = re.compile(r"\.?\w+(\.\w+)*:\w+")
_OF_AN_INSTANCE = (*Driver.__annotations__, "robot", "upstream")
_GENERATED = (
    *("parameters", "commands", "actions", "writes", "safety_bindings"),
    *("native_setup", "native_close", "labware", "labware_types", "sites", "findings", "modes"),
)


class ReadValue(BaseModel):
    value: JsonValue


class PyLabRobotDriver(PlrHandler):
    """Subclass this, set the attributes below and define no method: the rest is generated.

    With `backends = {"fake": "module:Name"}`, that replaces `native` in mode `mock`. With `mode`,
    "simulated" or "hardware", it cannot be served as the other. Defining the class raises
    `Invalid`, with every problem of the definition.
    """

    plr_profile: ClassVar[PlrProfile]
    native: ClassVar[str]
    """The class or factory of the lab's object, as `module:Name`. It is given the settings."""
    reads: ClassVar[Mapping[str, str]] = {}
    """For each read to generate, the attribute path of a value or of its getter."""
    device_kind: ClassVar[str | None] = None
    safe_state: ClassVar[str | None] = None
    estop_physical_ref: ClassVar[str | None] = None

    opening_motion = "The lab's own setup runs. On most robots that homes the channels and arms."
    capability_bytes = 2048

    _fake: ClassVar[str | None] = None

    def __init_subclass__(cls, *, served: bool = False) -> None:
        if not served:
            _refuse(cls, list(_problems_of(cls, PyLabRobotDriver)))
        if "backends" in vars(cls):
            cls._fake = vars(cls)["backends"].get("fake")
            del cls.backends  # On every other driver, that name is a method.

    @classmethod
    def configured(cls, mode: Mode, settings: Mapping[str, Any]) -> type[Driver]:
        profile, sources = cls.plr_profile, Sources(cls._source_roots())
        findings = gate.findings(profile, sources)
        sources.module(cls._absolute(cls.native).partition(":")[0])
        if fake := cls._fake:
            findings += gate.fake_findings(cls._absolute(cls.native), cls._absolute(fake), sources)
        if unfit := list(cls._unfit_for(mode)):
            _refuse(cls, unfit + findings)
        if getattr(cls, "mode", None) == "hardware" and not profile.stop:
            findings.append(_NO_ESTOP)
        kinds, labware = head_labware(profile.channels)
        members = {
            "__doc__": cls.__doc__,
            "__module__": cls.__module__,
            "device_class": cls.device_kind or cls.device_class,
            "physical_stop": cls.estop_physical_ref or cls.physical_stop,
            "open_deadline_s": profile.setup_timeout_ms / 1000,
            "labware_types": tuple(kinds),
            "labware": labware,
            "files": (*cls.files, *sources.files),
            "findings": findings,
            **({"stop": cls._send_stop} if profile.stop else {}),
            **dict(cls._capabilities()),
        }
        return type(cls.__name__, (cls,), members, served=True)

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        super().__init__(device_id, mode, settings)
        self._deck: NamedDeckSync | None = None
        self._geometry: Geometry | None = None
        self._origins: dict[str, liquid.Point] = {}
        self._obstacles: list[tuple[str, float]] = []

    async def open(self) -> None:
        profile = self.plr_profile
        factory = self._fakes(self.mode) or self.native
        module, _, name = self._absolute(factory).partition(":")
        vouched_for = bool(getattr(type(self), "mode", None) or self._fakes(self.mode))
        guard = simulators_only(vouched_for=vouched_for, mock=self.mode == "mock")
        with nullcontext() if self.mode == "hardware" else guard:
            self.upstream = await _awaited(getattr(import_module(module), name)(**self.settings))
            await self._call(profile.setup)
        async with self.closed_if_unfit():
            handler = self._found(profile.handler)
            if len(handler.head) < profile.channels:
                raise ValueError(f"it has {len(handler.head)} channels, and not {profile.channels}")
            self._survey = survey_of(handler.deck, profile.labware)
            self._measure(handler)
            fence = Fence(handler.backend)
            if self.mode == "hardware":
                await fence.verify()
        self._deck = NamedDeckSync(handler, self._survey)
        self.robot = Robot(handler, self._deck, fence, physical=self.mode == "hardware")

    def survey(self) -> Survey:
        return self._survey

    async def close(self) -> None:
        await self._call(self.plr_profile.close)

    def equipment(self, containers: Containers) -> liquid.Equipment:
        profile, geometry = self.plr_profile, self._geometry

        def origin(labware: Labware) -> liquid.Point | None:
            self.check_labware(containers, {labware.labware_id})
            return self._origins.get(labware.name)

        # Channels that work side by side in a 96-well plate are no wider than its pitch.
        unknown = liquid.Head(
            name=HEAD, rows=profile.channels, follows=False, channel_diameter_mm=9
        )
        step_s = _share_s(profile) / SLOWEST_HEALTHY
        return liquid.Equipment(
            heads=[geometry.channels(profile.channels) if geometry else unknown],
            calibrate=lambda _, rack, __: plain_calibration(rack, 0, inf),
            origin=origin,
            travel_height_mm=geometry.travel_height_mm if geometry else None,
            obstacles=self._obstacles,
            tip_change_s=step_s,
            travel_s=step_s,
        )

    def keywords(self, name: str, stroke: liquid.Stroke, tip: Any) -> dict[str, Any]:
        return {"surface_following_distance": list(stroke.follow_mm)} if stroke.follow_mm else {}

    def _measure(self, handler: Any) -> None:
        """Only a STAR's back end says how far its channels travel, and can follow a surface."""
        if not isinstance(handler.backend, plr("liquid_handling.backends").STARBackend):
            return
        deck, self._geometry = handler.deck, Geometry.reported_by(handler.backend)
        for labware in self.plr_profile.labware:
            resource = deck.get_resource(labware.name)
            if not resource.get_absolute_rotation().z % 360:
                x_mm, y_mm, z_mm = resource.get_location_wrt(deck)
                self._origins[labware.name] = (x_mm, y_mm, z_mm)
        standing = (each for each in deck.get_all_children() if each.category not in _INSIDE)
        self._obstacles = [(each.name, each.get_location_wrt(deck, z="t").z) for each in standing]

    def check_labware(self, containers: Containers, labware_ids: set[str]) -> None:
        declared = [each.name for each in self.plr_profile.labware]
        for labware in (containers.find(each).labware for each in sorted(labware_ids)):
            if labware.name not in declared:
                raise Unmet("container_exists", f"the profile does not declare {labware.name}")
            if self._deck and not self._deck.has(labware):
                message = f"{labware.address} is not of the type that the lab's own deck has there"
                raise Unmet("container_type", message)

    async def _send_stop(self) -> bool | None:
        """Becomes `stop` if the profile has one."""
        fence = self.robot.fence if self._deck else None
        if fence:
            fence.block()
        answer = await self._call(self.plr_profile.stop.native)  # type: ignore[union-attr]
        return answer if isinstance(answer, bool) else self.at_rest(fence)

    async def _call(self, path: str) -> Any:
        return await _awaited(self._found(path)())

    def _found(self, path: str) -> Any:
        return attrgetter(path)(self.upstream) if path else self.upstream

    @classmethod
    def _fakes(cls, mode: Mode) -> str | None:
        return cls._fake if mode == "mock" else None

    @classmethod
    def _unfit_for(cls, mode: Mode) -> Iterator[str]:
        drives = getattr(cls, "mode", None)
        if mode == "hardware":
            if not cls.plr_profile.stop:
                yield _NO_ESTOP
            if not (cls.estop_physical_ref or cls.physical_stop):
                yield "hardware must say where its physical stop is: set estop_physical_ref"
            if drives == "simulated":
                yield "its class says that it is simulated, so it cannot be served as hardware"
        elif drives == "hardware" and not (mode == "schema_validation" or cls._fakes(mode)):
            yield "its class says that it is hardware, so only its fake can stand in, as a mock"

    @classmethod
    def _capabilities(cls) -> Iterator[tuple[str, Capability]]:
        profile = cls.plr_profile
        liquids, racks = profile.names_of(*LIQUID_KINDS), profile.names_of("tip_rack")
        listed = len(str([*liquids, *liquids, *racks]).encode()) <= _MAX_LISTED_BYTES
        notes = {
            "Native stop": profile.stop and profile.stop.description,
            "Safe state": cls.safe_state,
        }
        operations = Operations(
            channels=profile.channels,
            deadline_s=_share_s(profile),
            risk=max(cls.risk, "R2"),
            labware=_one_of(liquids, listed),
            tip_rack=_one_of(racks, listed),
            well_pattern=profile.well_pattern,
            limitations=[f"{title}: {text}" for title, text in notes.items() if text],
        )
        for name, operation in profile.operations.items():
            volume = profile.limit_of(operation)
            limits = {
                "mix": (volume, profile.cycles_limit),
                "tracked_volumes": (),
                "clear_head": (),
            }
            yield name, getattr(operations, operation.kind)(*limits.get(operation.kind, (volume,)))
        for name, path in cls.reads.items():
            yield name, _read(name, path)

    @classmethod
    def _source_roots(cls) -> list[Path]:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        return [*([Path(file).parent] if file else []), *(Path(p).absolute() for p in sys.path)]

    @classmethod
    def _absolute(cls, factory: str) -> str:
        """A name that starts with a dot is of a module beside the class's own."""
        package = getattr(sys.modules.get(cls.__module__), "__package__", None) or ""
        return f"{package}{factory}".lstrip(".") if factory.startswith(".") else factory


def _share_s(profile: PlrProfile) -> float:
    """A run's deadline has one such share for each step, and one to spare."""
    return profile.timeout_ms / 1000 / (_STEPS_OF_A_TRANSFER + 1)


def _read(name: str, path: str) -> Capability:
    async def read(driver: PyLabRobotDriver, run: Run) -> ReadValue:
        driver.robot.follow_ledger(run)  # A getter may look at PyLabRobot's trackers.
        found = driver._found(path)
        return ReadValue(value=await _awaited(found() if callable(found) else found))

    read.__doc__ = f"Read {name}, as the lab's own code gives it."
    return generated(read, {}, kind="read", sees_deck=True, fresh_for_s=0)


def _one_of(names: list[str], listed: bool) -> Any:
    return Literal[tuple(names)] if listed and names else _text(description="See list_containers")


def _text(**schema: str) -> Any:
    return Annotated[str, WithJsonSchema({"type": "string", **schema})]


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _refuse(kind: type, problems: list[str]) -> None:
    if problems:
        raise Invalid(message=f"{kind.__name__}: {'; '.join(problems)}")


def _problems_of(kind: Any, base: type) -> Iterator[str]:
    """Everything that is wrong with a class below `base`, and with its profile."""
    for owner in (each for each in kind.__mro__ if each not in base.__mro__):
        for name, member in vars(owner).items():
            is_method = inspect.isroutine(member) or isinstance(member, property)
            if is_method and name != "__annotate_func__":
                yield f"it defines the method {name}, and a profile's class may define none"
            elif name in _GENERATED:
                yield f"it sets {name}, which is generated from the profile"
    if kind.risk not in ("R0", "R1", "R2", "R3"):
        yield "risk must be R0, R1, R2 or R3"
    if getattr(kind, "mode", None) not in (None, "simulated", "hardware"):
        yield "mode says what `native` drives: simulated or hardware"
    if not _is_factory(getattr(kind, "native", None)):
        yield "native must name the lab's class or factory, as module:Name"
    backends = vars(kind).get("backends", {})
    if not isinstance(backends, Mapping) or backends.keys() - {"fake"}:
        yield "backends may have only the entry `fake`"
    elif not all(map(_is_factory, backends.values())):
        yield "the fake must be named as module:Name"
    reads = kind.reads if isinstance(kind.reads, Mapping) else {"": None}
    if not all(map(is_attribute_path, reads.values())):
        yield "reads must give, for each name, the attribute path of a getter or a value"
    if not isinstance(profile := getattr(kind, "plr_profile", None), PlrProfile):
        yield "plr_profile must be a PlrProfile"
        return
    yield from profile.problems()
    for name in (*profile.operations, *reads):
        if not isinstance(name, str) or hasattr(kind, name) or name in _OF_AN_INSTANCE:
            yield f"{name!r} cannot name an action: it has its own meaning on a driver"
    for name in sorted(profile.operations.keys() & reads.keys()):
        yield f"{name} is both an operation and a read"


def _is_factory(reference: object) -> bool:
    return isinstance(reference, str) and bool(_FACTORY.fullmatch(reference))
