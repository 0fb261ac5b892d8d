"""What an OT-2 can be fitted with: pipettes, modules, and the labware that Opentrons defines."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_args

from benchgate.drivers.opentrons import protocol
from benchgate.drivers.opentrons.handler.catalogue import catalogue
from benchgate.drivers.opentrons.protocol import ModuleKind, PipetteModel
from benchgate.drivers.opentrons.robot import settings

SLOTS = settings.SLOTS["ot2"]
THERMOCYCLER_SLOTS = (7, 8, 10, 11)
BESIDE_SHAKER = {1: 2, 3: 2, 4: 5, 6: 5, 7: 8, 10: 11}
"""Each slot that takes a heater-shaker, with the slot that its latch needs empty."""


class PipetteRange(NamedTuple):
    min_ul: int
    tips_ul: tuple[int, ...]
    """The sizes that fit. None is larger than the pipette, so a tip bounds each volume."""


PIPETTES: dict[PipetteModel, PipetteRange] = {
    name: PipetteRange(int(each.min_ul), tuple(sorted(each.tips)))
    for name in get_args(PipetteModel)
    for each in [catalogue().pipettes[name]]
}

MODULE_NAMES: dict[ModuleKind, str] = {
    "temperature": "temperature module gen2",
    "heater_shaker": "heaterShakerModuleV1",
    "thermocycler": "thermocyclerModuleV2",
    "magnetic": "magnetic module gen2",
}

MODULE_FOR: dict[type, ModuleKind] = {
    protocol.Incubation: "temperature",
    protocol.OrbitalShaking: "heater_shaker",
    protocol.ThermalCycling: "thermocycler",
    protocol.MagneticSeparation: "magnetic",
}


class Definition(NamedTuple):
    capacities_ul: dict[str, float]
    """By well, since some racks hold tubes of two sizes. For a tip rack, by tip."""
    is_tip_rack: bool
    places: tuple[str, ...]
    """Where it can stand: on the `deck`, or on these kinds of module."""

    @property
    def smallest_ul(self) -> float:
        return min(self.capacities_ul.values())

    def published(self) -> dict[str, Any]:
        return {
            "rows": "".join(sorted({well[0] for well in self.capacities_ul})),
            "columns": max(int(well[1:]) for well in self.capacities_ul),
            "capacity_ul": self.smallest_ul,
            "tip_volume_ul": int(self.smallest_ul) if self.is_tip_rack else None,
            "module_kind": None if "deck" in self.places else self.places[0],
        }


def definitions(listed: Iterable[dict[str, Any]]) -> dict[str, Definition]:
    """Of all the labware that the simulator lists, that which holds liquid or tips on an OT-2."""
    return {
        each["load_name"]: Definition(each["wells"], each["is_tip_rack"], tuple(_places(each)))
        for each in listed
        if any(each["wells"].values())
        and each["category"] != "trash"
        and "_flex_" not in each["load_name"]
    }


def _places(listed: dict[str, Any]) -> Iterator[str]:
    # Labware that is defined together with a block or an adapter says so in its name alone.
    if "_aluminumblock_" in listed["load_name"]:
        yield "temperature"
    elif "_adapter_" in listed["load_name"]:
        yield "heater_shaker"
    else:
        yield "deck"
        if listed["magnetic"]:
            yield "magnetic"
        if MODULE_NAMES["thermocycler"] in listed["modules"]:
            yield "thermocycler"
