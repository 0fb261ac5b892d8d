"""Keeping the robot's own run in line with the ledger. Nothing here moves anything.

A robot chooses its travel height from what it has been told of, so it is told of all that is on the
deck. When that changes other than by the gripper, a new run is made and everything is loaded again.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from benchgate.drivers.opentrons.handler import definitions
from benchgate.drivers.opentrons.handler.catalogue import catalogue
from benchgate.drivers.opentrons.handler.deck import Deck, Standing
from benchgate.drivers.opentrons.handler.heads import Mounted
from benchgate.drivers.opentrons.robot.errors import Refused
from benchgate.drivers.opentrons.robot.robot import Robot
from benchgate.sdk import LabwareType

_MOST_COMMANDS = 2000
"""A robot slows down as its run's log grows, so the next request gets a new run."""


class Loaded(NamedTuple):
    """A piece of labware, whose id in the robot's run is that of the ledger."""

    labware_id: str
    type: LabwareType
    centres: bool
    """Whether the robot centres a head's tips on a well, and not its leading nozzle."""
    has_offset: bool


class Loader:
    """A pipette's id in the robot's run is its head's name, and a module's is `module_id`."""

    def __init__(self, robot: Robot, pipettes: Mapping[str, Mounted]) -> None:
        self._robot, self._pipettes = robot, pipettes
        self._versions: dict[str, int] = {}
        self._run_id: str | None = None
        self._offsets: list[dict[str, Any]] = []
        self.by_slot: dict[str, Loaded] = {}
        self.commands = 0
        self.homed = False
        self.nozzles: dict[str, int] = {}
        """By head, how many nozzles the robot has been told to use."""
        self.low: dict[str, bool] = {}
        """By head, whether it has been put in its mode for low volumes."""

    @property
    def forgotten(self) -> bool:
        return self._run_id is None

    def forget(self) -> None:
        """After a run that was cut short, the robot's idea of its tips cannot be trusted."""
        self._run_id = None

    def follow(self, deck: Deck) -> None:
        """Raises `Refused`."""
        robot = self._robot
        wanted = {s: (e.labware.labware_id, e.labware.type) for s, e in deck.by_slot.items()}
        same = wanted == {slot: each[:2] for slot, each in self.by_slot.items()}
        ours = robot.run is not None and robot.run.id == self._run_id
        if not robot.begin(fresh=not (same and ours and self.commands < _MOST_COMMANDS)):
            return
        self._run_id, self.by_slot, self.low, self.commands, self.homed = None, {}, {}, 0, False
        self._offsets = robot.run.state().offsets if robot.run else []
        self.nozzles = {name: each.pipette.channels for name, each in self._pipettes.items()}
        for name, each in self._pipettes.items():
            fitted = {"pipetteName": each.model, "mount": each.mount}
            robot.execute("loadPipette", fitted | {"pipetteId": name})
        for slot, model in deck.slots.module_models.items():
            place = {"location": {"slotName": slot}, "moduleId": module_id(slot)}
            robot.execute("loadModule", place | {"model": model})
            if adapter := deck.slots.adapters.get(slot):
                self._load_adapter(adapter, slot, {"moduleId": module_id(slot)})
        for slot, standing in deck.by_slot.items():
            if standing.adapter and slot not in deck.slots.adapters:
                self._load_adapter(standing.adapter, slot, {"slotName": slot})
            self.by_slot[slot] = self._load(standing, location_of(deck, standing))
        self._run_id = robot.run.id if robot.run else None

    def _load_adapter(self, name: str, slot: str, location: Mapping[str, str]) -> None:
        place = {"location": location, "labwareId": f"adapter-{slot}"}
        self._from_library(name, catalogue().adapters[name].version, slot, place)

    def _load(self, standing: Standing, location: Mapping[str, str]) -> Loaded:
        labware, kind = standing.labware, standing.labware.type
        place = {"location": location, "labwareId": labware.labware_id, "displayName": labware.name}
        if kind.type_id in catalogue().labware or not kind.well:
            newest = catalogue().labware[kind.type_id].version
            result = self._from_library(kind.type_id, newest, standing.slot, place)
        else:
            name = definitions.load_name(kind)
            namespace, version = next(
                self._measured(name, standing.slot), (definitions.NAMESPACE, 1)
            )
            self._robot.define_labware(
                definitions.definition_of(kind, kind.well, namespace, version)
            )
            named = {"namespace": namespace, "loadName": name, "version": version}
            result = self._robot.execute("loadLabware", place | named)
        centres = "centerMultichannelOnWells" in (
            result["definition"]["parameters"].get("quirks") or ()
        )
        return Loaded(labware.labware_id, kind, centres, bool(result.get("offsetId")))

    def _from_library(
        self, name: str, newest: int, slot: str, place: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The version for which the lab has measured an offset, or else the robot's newest."""
        measured = [version for _, version in self._measured(name, slot)]
        *others, oldest = measured[:1] or range(self._versions.get(name, newest), 0, -1)
        named = {**place, "namespace": "opentrons", "loadName": name}
        for version in others:
            try:
                return self._robot.execute("loadLabware", named | {"version": version})
            except Refused as refusal:
                if "not found" not in str(refusal):
                    raise
                self._versions[name] = version - 1
        return self._robot.execute("loadLabware", named | {"version": oldest})

    def _measured(self, name: str, slot: str) -> Iterator[tuple[str, int]]:
        """The namespaces and versions that have an offset: those for this slot first."""
        found = []
        for offset in self._offsets:
            namespace, load_name, version = offset["definitionUri"].split("/")
            if load_name == name:
                found.append((offset["location"]["slotName"] == slot, int(version), namespace))
        return ((namespace, version) for _, version, namespace in sorted(found, reverse=True))


def module_id(slot: str) -> str:
    return f"module-{slot}"


def location_of(deck: Deck, standing: Standing) -> dict[str, str]:
    if standing.adapter:
        return {"labwareId": f"adapter-{standing.slot}"}
    on_module = standing.slot in deck.slots.modules
    return {"moduleId": module_id(standing.slot)} if on_module else {"slotName": standing.slot}
