"""The first half of the preflight: whether a setup can stand on an OT-2's deck."""

from collections.abc import Iterator, Mapping

from benchgate.drivers.opentrons.equipment import (
    BESIDE_SHAKER,
    PIPETTES,
    SLOTS,
    THERMOCYCLER_SLOTS,
    Definition,
)
from benchgate.drivers.opentrons.protocol import FieldPath, Labware, Module, Pipette, Setup
from benchgate.sdk import Invalid, suggestion


def layout_problems(
    setup: Setup, known: Mapping[str, Definition], at: FieldPath
) -> Iterator[Invalid]:
    """`at` is the path of the setup."""
    for path, message in _Layout(setup, known).problems():
        yield Invalid(*at, *path, message=message)


class _Layout:
    def __init__(self, setup: Setup, known: Mapping[str, Definition]) -> None:
        self._setup = setup
        self._known = known
        self._modules = {module.id: module for module in setup.modules}
        self._ids: set[str] = set()
        self._taken_by: dict[str, str] = {}

    def problems(self) -> Iterator[tuple[FieldPath, str]]:
        for index, module in enumerate(self._setup.modules):
            for key, message in (*self._name(module.id), *self._module(module)):
                yield ("modules", index, key), message
        for index, labware in enumerate(self._setup.labware):
            for key, message in (*self._name(labware.id), *self._labware(labware)):
                yield ("labware", index, key), message
        if pipette := self._setup.pipette:
            for index in range(len(pipette.tip_racks)):
                if problem := self._tip_rack(pipette, index):
                    yield ("pipette", "tip_racks", index), problem

    def _name(self, name: str) -> Iterator[tuple[str, str]]:
        if name in self._ids:
            yield "id", f"{name!r} is used twice: labware and modules share their ids"
        self._ids.add(name)

    def _take(self, key: str, place: str, taker: str) -> Iterator[tuple[str, str]]:
        if place in self._taken_by:
            where = f"slot {place}" if place in SLOTS else place
            yield key, f"{where} is needed both for {self._taken_by[place]} and for {taker}"
        self._taken_by.setdefault(place, taker)

    def _module(self, module: Module) -> Iterator[tuple[str, str]]:
        if module.kind == "thermocycler" and module.slot != THERMOCYCLER_SLOTS[0]:
            yield "slot", f"a thermocycler stands in slot {THERMOCYCLER_SLOTS[0]}"
        elif module.kind == "heater_shaker" and module.slot not in BESIDE_SHAKER:
            yield "slot", f"a heater-shaker stands in one of the slots {list(BESIDE_SHAKER)}"
        else:
            for slot in THERMOCYCLER_SLOTS if module.kind == "thermocycler" else [module.slot]:
                yield from self._take("slot", str(slot), module.id)
            if module.kind == "heater_shaker":
                beside = str(BESIDE_SHAKER[module.slot])
                yield from self._take("slot", beside, f"the empty space beside {module.id}")

    def _labware(self, labware: Labware) -> Iterator[tuple[str, str]]:
        name, module = labware.load_name, self._modules.get(labware.location)
        if name not in self._known:
            advice = suggestion(name, self._known) + " The tool `capabilities` lists all that are"
            yield "load_name", f"{name!r} is not Opentrons labware for an OT-2.{advice}"
        if module is None and labware.location not in SLOTS:
            yield "location", f'{labware.location!r} is not a slot "1" to "11", or a module\'s id'
            return
        yield from self._take("location", labware.location, labware.id)
        place = module.kind if module else "deck"
        if name in self._known and place not in (places := self._known[name].places):
            yield "location", f"{name} cannot stand on {place!r}, only on: {', '.join(places)}"

    def _tip_rack(self, pipette: Pipette, index: int) -> str | None:
        rack_id, fitting_ul = pipette.tip_racks[index], PIPETTES[pipette.model].tips_ul
        load_names = {labware.id: labware.load_name for labware in self._setup.labware}
        if rack_id not in load_names:
            return f"there is no labware {rack_id!r}.{suggestion(rack_id, load_names)}".rstrip(".")
        if rack_id in pipette.tip_racks[:index]:
            return f"{rack_id} is listed twice"
        rack = self._known.get(load_names[rack_id])
        if rack and not (rack.is_tip_rack and rack.smallest_ul in fitting_ul):
            sizes = " or ".join(map(str, fitting_ul))
            return f"{rack_id} is not a rack of the {sizes} uL tips that {pipette.model} takes"
        return None
