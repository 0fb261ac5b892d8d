"""Matching a protocol to one robot and its ledger, and rehearsing it there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from math import ceil, inf

from msgspec.structs import replace

from benchgate.drivers.opentrons.handler.catalogue import catalogue
from benchgate.drivers.opentrons.handler.heads import Mounted
from benchgate.drivers.opentrons.handler.settings import Settings
from benchgate.drivers.opentrons.handler.slots import Slots, slot_of
from benchgate.drivers.opentrons.protocols import actions
from benchgate.drivers.opentrons.protocols.actions import Place
from benchgate.drivers.opentrons.protocols.booking import Booking
from benchgate.drivers.opentrons.protocols.deck import Item
from benchgate.drivers.opentrons.protocols.levels import Levels
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.protocols.sites import ENGAGED, OFF_DECK_SITES
from benchgate.drivers.opentrons.robot.reports import MODEL_NAMES
from benchgate.sdk import (
    Containers,
    Contents,
    Effect,
    Labware,
    LabwareType,
    Load,
    ProtocolLabware,
    Setting,
    Unmet,
    compress,
)

_ANY_HEAD = LabwareType(type_id="head", kind="head", rows=8, columns=12)
_NUMBERED = re.compile(r"_\d+$")
"""What is added to a name that labware in another slot has."""
_SUCCESSORS = {
    "p10_single": "p20_single_gen2",
    "p10_multi": "p20_multi_gen2",
    "p300_single": "p300_single_gen2",
    "p300_multi": "p300_multi_gen2",
    "p1000_single": "p1000_single_gen2",
    "temperatureModuleV1": "temperatureModuleV2",
    "thermocyclerModuleV1": "thermocyclerModuleV2",
}
"""What a robot lets stand in for the model that a protocol asks for."""


class Rehearsal:
    """It changes `containers`, in which it imagines whatever the robot and the ledger lack."""

    def __init__(
        self,
        reading: Reading,
        settings: Settings,
        pipettes: Mapping[str, Mounted],
        containers: Containers,
    ) -> None:
        self.problems = list(reading.analysis.errors)
        self.notes: list[str] = []
        self.loading: list[Load] = []
        self.custom_types: dict[str, LabwareType] = {}
        self.ids: dict[str, str] = {}
        """The ledger's id for each piece of the protocol's labware, and for each mount."""
        self.names: dict[str, str] = {}
        """The ledger's name for each piece of labware, or the one that it is to be loaded as."""
        self.effects: list[Effect] = []
        self.ends = [0]
        """How many of `effects` there are after each number of actions."""
        self.booking: Booking | None = None
        self._reading, self._settings, self._containers = reading, settings, containers
        if self.problems:
            return
        if reading.robot != settings.robot:
            models = (MODEL_NAMES[reading.robot], MODEL_NAMES[settings.robot])  # type: ignore[index]
            self.problems.append(
                "It is written for the {}, and this is an Opentrons {}.".format(*models)
            )
            return
        self._match_equipment(pipettes)
        self._match_labware()
        self.notes += _adapters(reading)

    def book(self, count: int | None = None) -> None:
        """Rehearse all of it, or only so many actions."""
        reading = self._reading
        if reading.analysis.errors or reading.robot != self._settings.robot:
            return
        self.booking = booking = Booking(self._containers, reading.items, reading.loading, self.ids)
        for index, action in enumerate(reading.actions[:count]):
            try:
                self.effects += booking.book(index, action)
            except Unmet as unmet:
                what = f"It cannot {actions.described(action)}: {unmet.violation.message}"
                self.problems.append(_sentence(what))
                break
            self.ends.append(len(self.effects))
        else:
            self.effects += booking.end() if count is None else ()
        self.problems += map(_sentence, booking.findings.problems.values())
        self.notes[:0] = booking.findings.notes()

    def labware(self) -> Iterator[ProtocolLabware]:
        """Before it is booked. Whether a well that has less than the list will do is for `book`."""
        volumes_ul, spots = self._reading.start_ul(), self._reading.loading.tips
        for name, known_as in self.names.items():
            item, found = self._reading.items[name], self._containers.find(self.ids[name]).labware
            kind, wells = found.type, self._containers.wells(found)
            alike = defaultdict[float, set[str]](set)
            for well, contents in self._contents(item, kind, volumes_ul):
                if contents.volume_ul and well in wells and wells[well].volume_ul:
                    alike[min(contents.volume_ul, float(wells[well].volume_ul))].add(well)
            tips = {well for well in item.wells if spots.get(Place(name, well))}
            yield ProtocolLabware(
                name=known_as,
                site=found.position.site or "",
                type=kind.type_id,
                volumes_ul={compress(kind, names): ul for ul, names in alike.items()},
                tips=len(tips),
                tip_spots=compress(kind, tips) if tips else "",
            )

    def used(self) -> list[Setting]:
        """Once it has been booked."""
        return self._reading.usage.settings(self.booking.unbooked_ul if self.booking else ())

    def _match_equipment(self, pipettes: Mapping[str, Mounted]) -> None:
        heads = {each.mount: (name, each.model) for name, each in pipettes.items()}
        for mount, wanted in self._reading.pipettes.items():
            name, model = heads.get(mount, ("", None))
            if model and model in (wanted, _SUCCESSORS.get(wanted)):
                self.ids[mount] = self._containers.find(name).labware.labware_id
                continue
            self.ids[mount] = self._containers.imagine(f"imagined {mount}", _ANY_HEAD)
            self._lacks(f"a {wanted} on the {mount}", model, "pipettes")
        modules = self._settings.modules
        for load in self._reading.actions:
            if isinstance(load, actions.Load) and load.what == "module":
                there = modules.get(load.site or "")
                if not there or there not in (load.model, _SUCCESSORS.get(load.model)):
                    self._lacks(f"a {load.model} in slot {load.site}", there, "modules")
        moves = (each for each in self._reading.actions if isinstance(each, actions.Relocate))
        if not self._settings.gripper and any(not move.by_hand for move in moves):
            self._lacks("a gripper", None, "gripper")

    def _lacks(self, what: str, there: str | None, setting: str) -> None:
        has = f"a {there}" if there else "none"
        self.problems.append(f"It needs {what}, and the setting {setting} in lab.toml has {has}.")

    def _match_labware(self) -> None:
        containers, items = self._containers, self._reading.items
        there = {each.position.site: each for each in containers.deck() if each.type.kind != "head"}
        beside = {_NUMBERED.sub("", there[at].name): at for at in OFF_DECK_SITES if at in there}
        free, claimed = (site for site in OFF_DECK_SITES if site not in there), set[str]()
        volumes_ul = self._reading.start_ul()
        for name, item in items.items():
            # One that takes over the slot of an earlier one waits beside the robot until then.
            site = name if item.site == name else beside.get(name) or next(free, "")
            site = site + ENGAGED if site + ENGAGED in there else site
            claimed.add(site)
            if (found := there.get(site)) and self._stands_for(found, item):
                self.ids[name], self.names[name] = found.labware_id, found.name
                continue
            if found:
                self.notes.append(f"{found.name}, in slot {site}, must be taken off.")
            # Labware keeps its name when it moves, and a load would replace its namesake too.
            taken = {each.name for each in there.values() if each is not found}
            choices = chain([name], (f"{name}_{number}" for number in range(2, len(there) + 2)))
            self.names[name] = next(each for each in choices if each not in taken)
            self.ids[name] = self._imagine(item, site, volumes_ul, replaces=bool(found))
        for slot, labware in there.items():
            if slot not in claimed and slot not in OFF_DECK_SITES:
                self._check_unknown(labware, slot)

    def _check_unknown(self, labware: Labware, site: str | None) -> None:
        module = Slots(self._settings).modules.get(slot_of(site))
        top_mm = (module.top_mm if module else 0) + (labware.type.height_mm or inf)
        where = f"{labware.name} in slot {site}"
        if top_mm > self._reading.cleared_mm():
            message = f"It could strike {where}, which is higher than its own labware."
            self.problems.append(f"{message} An operator must take that off.")
        else:
            self.notes.append(f"The protocol does not know of {where}, and passes over it.")

    def _stands_for(self, labware: Labware, item: Item) -> bool:
        """A type that the lab has measured itself stands for any with the same wells."""
        kind, wanted = labware.type, item.plain_type()
        if kind.type_id == item.load_name:
            return True
        alike = (kind.kind, kind.rows, kind.columns) == (wanted.kind, wanted.rows, wanted.columns)
        if stands := bool(alike and kind.well and kind.type_id not in catalogue().labware):
            self.notes.append(f"{labware.name}, a {kind.type_id}, is taken for a {item.load_name}.")
        return stands

    def _imagine(
        self, item: Item, site: str, volumes_ul: Mapping[Place, float], *, replaces: bool
    ) -> str:
        known = catalogue().labware.get(item.load_name)
        kind = (
            known.type if known else self.custom_types.setdefault(item.load_name, item.plain_type())
        )
        alike = defaultdict[Contents, set[str]](set)
        for well, contents in self._contents(item, kind, volumes_ul):
            alike[contents].add(well)
        load = Load(
            device_id=str(self._containers.device_id),
            name=self.names[item.name],
            type=kind.type_id,
            site=site,
            wells={compress(kind, wells): contents for contents, wells in alike.items()},
            replace=replaces,
        )
        self.loading.append(load)
        try:
            return self._containers.imagine_load(load, kind)
        except Unmet as unmet:
            why = unmet.violation.message
            if unmet.violation.rule == "site_exists":
                why = f"slot {site} is taken by the trash or a module, as lab.toml has them"
            self.problems.append(_sentence(f"Its {item.load_name} cannot be loaded: {why}"))
        try:
            return self._containers.imagine_load(
                replace(load, site=OFF_DECK_SITES[-len(self.loading)]), kind
            )
        except (Unmet, IndexError):
            return self._containers.imagine(f"imagined {item.name}", kind)

    def _contents(
        self, item: Item, kind: LabwareType, volumes_ul: Mapping[Place, float]
    ) -> Iterator[tuple[str, Contents]]:
        """A supply gets what cannot be drawn too, and enough to cover the tip to its last draw."""
        loading, levels, draws = self._reading.loading, Levels(item, kind), self._draws(item)
        for well in item.wells:
            if loading.tips.get(place := Place(item.name, well)) is False:
                yield well, Contents(tip=False)
            if not (volume_ul := volumes_ul.get(place)):
                continue
            if needed_ul := loading.supplies_ul.get(place):
                most_ul = min(item.capacity_ul(well), kind.capacity_ul or item.capacity_ul(well))
                spares_ul = (max(kind.dead_ul, most_ul * part / 50) for part in range(50))
                covering = (
                    spare_ul
                    for spare_ul in spares_ul
                    if not any(levels.is_above(well, spare_ul + ul, mm) for ul, mm in draws[well])
                )
                if loading.feeds_several(place) or well not in item.declared_ul:
                    wanted_ul = ceil(needed_ul + next(covering, kind.dead_ul))
                    volume_ul = min(max(volume_ul, wanted_ul), most_ul)
            yield well, Contents(volume_ul=volume_ul)

    def _draws(self, item: Item) -> Mapping[str, set[tuple[float, float | None]]]:
        found = defaultdict[str, set[tuple[float, float | None]]](set)
        for draw in self._reading.actions:
            if isinstance(draw, actions.Draw):
                for well in (p.well for p in draw.wells.values() if p.labware == item.name):
                    found[well or ""].add((float(draw.volume_ul), draw.height_mm))
        return found


def _adapters(reading: Reading) -> Iterator[str]:
    """The ledger does not keep them."""
    slots: dict[object, str] = {}
    for command in reading.analysis.commands:
        result, where = command.result or {}, command.params.get("location")
        if command.kind == "loadModule":
            slots[result["moduleId"]] = command.params["location"]["slotName"]
        elif "adapter" in result.get("definition", {}).get("allowedRoles", ()):
            place = where if isinstance(where, dict) else {}
            if slot := place.get("slotName") or slots.get(place.get("moduleId")):
                yield f"Slot {slot} must have its {command.params['loadName']}."


def _sentence(text: str) -> str:
    return f"{text.removesuffix('.')}."
