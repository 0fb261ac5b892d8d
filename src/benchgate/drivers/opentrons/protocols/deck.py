"""The labware of a protocol: what it is, where it stands now, and which well is under a tip."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nsmallest
from math import hypot, inf
from typing import Any

from benchgate.drivers.opentrons.protocols.actions import OUTSIDE, WASTE, Place
from benchgate.sdk import LabwareType

OFF_DECK = "off-deck"
PITCH_MM = 9.0

SLOT_PITCH_MM = {"ot2": (132.5, 90.5), "flex": (164.0, 107.0)}
_TROUGH_MM = 7 * PITCH_MM
_MARGIN_MM = 0.5
_WELL_NAME = re.compile(r"([A-Z]{1,2})([1-9]\d*)")

Offset = tuple[float, float]
"""In mm, to the right and to the back."""


@dataclass(eq=False)
class Item:
    """One piece of labware that has wells."""

    name: str
    """Its first slot. Later labware of the same slot has a number added."""
    definition: dict[str, Any]
    site: str | None
    """Where it starts."""
    label: str | None = None
    declared_ul: dict[str, float] = field(default_factory=dict)
    """What the protocol says that its wells start with."""
    strayed_into: dict[Place, None] = field(default_factory=dict)
    """The wells that an offset takes a tip to, when the protocol names another."""
    _found: dict[tuple[str, Offset], tuple[Place, str | None]] = field(default_factory=dict)

    @property
    def load_name(self) -> str:
        return str(self.definition["parameters"]["loadName"])

    @property
    def is_rack(self) -> bool:
        return bool(self.definition["parameters"].get("isTiprack"))

    @property
    def wells(self) -> dict[str, dict[str, Any]]:
        return self.definition["wells"]  # type: ignore[no-any-return]

    @property
    def height_mm(self) -> float:
        return max(corner["z"] for corner in self._corners)

    @cached_property
    def is_uniform(self) -> bool:
        return len(set(map(self.capacity_ul, self.wells))) == 1

    def plain_type(self) -> LabwareType:
        """With no shape: the least grid that has each well, with the capacity of the largest."""
        named = [found for name in self.wells if (found := _WELL_NAME.fullmatch(name))]
        return LabwareType(
            type_id=self.load_name,
            kind="tip_rack" if self.is_rack else "plate",
            rows=max((_row_number(each[1]) for each in named), default=1),
            columns=max((int(each[2]) for each in named), default=1),
            capacity_ul=max(map(self.capacity_ul, self.wells)),
        )

    def capacity_ul(self, well: str) -> float:
        return float(self.wells[well]["totalLiquidVolume"])

    def depth_mm(self, well: str) -> float:
        return float(self.wells[well]["depth"])

    def is_at_top(self, well: str, height_mm: float | None) -> bool:
        """Protocols draw air at the top of a well, or just under it, where no liquid stands."""
        depth_mm = self.depth_mm(well)
        return depth_mm > 0 and (height_mm or 0) >= depth_mm - min(2, depth_mm / 5) - 1e-6

    def under(self, well: str, tips: Mapping[str, Offset], shift: Offset) -> dict[str, Place]:
        """The place of each tip, whose offsets are from the point that is sent to the well.

        A shift that ends in no well takes a tip to the wall of its own, if that is the nearest.
        """
        places = {}
        for channel, (x, y) in tips.items():
            named, _ = self._at(well, (x, y))
            place, nearest = self._at(well, (x + shift[0], y + shift[1]))
            if named.well and place == OUTSIDE:
                place = Place(self.name)
            elif named.well and nearest == named.well:
                place = named
            elif place.well:
                self.strayed_into[place] = None
            places[channel] = place
        return places

    def centres(self, well: str) -> tuple[bool, bool]:
        """Whether a pipette goes to a well with its middle, across and from front to back."""
        if "centerMultichannelOnWells" in self.definition["parameters"].get("quirks", ()):
            return not 1 < len(self.wells) < 96, True
        # A lab's own trough often lacks the quirk, and makes up for it in its calibration.
        return False, self.wells[well].get("yDimension", 0) >= _TROUGH_MM

    def _at(self, well: str, offset: Offset) -> tuple[Place, str | None]:
        """The place of a point, and the well that is clearly the nearest to it."""
        if not any(offset):
            return Place(self.name, well), well
        if (well, offset) not in self._found:
            x, y = self.wells[well]["x"] + offset[0], self.wells[well]["y"] + offset[1]
            gaps = [(_gap_mm(each, x, y), name) for name, each in self.wells.items()]
            (gap, name), (next_gap, _) = nsmallest(2, [*gaps, (inf, "")])
            nearest = name if gap < -_MARGIN_MM or next_gap - gap > _MARGIN_MM else None
            left, right, front, back = self._bounds
            place = Place(self.name) if left <= x <= right and front <= y <= back else OUTSIDE
            place = Place(self.name, nearest) if gap <= _MARGIN_MM else place
            self._found[well, offset] = place, nearest
        return self._found[well, offset]

    @cached_property
    def _bounds(self) -> tuple[float, float, float, float]:
        """Its footprint. A lab's own definition may have wells beyond its stated size."""
        xs, ys = ([each[axis] for each in (*self._corners, *self.wells.values())] for axis in "xy")
        return min(xs), max(xs), min(ys), max(ys)

    @property
    def _corners(self) -> list[dict[str, float]]:
        """Two opposite ones. Opentrons' schemas 2 and 3 state them differently."""
        if size := self.definition.get("dimensions"):
            return [dict.fromkeys("xyz", 0), {axis: size[f"{axis}Dimension"] for axis in "xyz"}]
        return list(self.definition["extents"]["total"].values())


def _row_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(each) - ord("A") + 1) * 26**at for at, each in enumerate(reversed(letters)))


def _gap_mm(well: Mapping[str, Any], x: float, y: float) -> float:
    """How far a point is outside a well's opening."""
    across, down = abs(x - well["x"]), abs(y - well["y"])
    if well["shape"] == "circular":
        return float(hypot(across, down) - well["diameter"] / 2)
    return float(max(across - well["xDimension"] / 2, down - well["yDimension"] / 2))


def _row_and_column(slot: str) -> tuple[int, int]:
    """From the front left, for a slot of either robot."""
    if slot.isdigit():
        return divmod(int(slot) - 1, 3)
    return "DCBA".index(slot[0]), int(slot[1:]) - 1


class Deck:
    """It knows things by the ids that the engine gave them, which differ from run to run."""

    def __init__(self, robot: str) -> None:
        self.robot = robot
        self.items: dict[str, Item] = {}
        """By name, in the order of loading."""
        self.modules: dict[str, str] = {}
        """The slot of each."""
        self._by_id: dict[str, Item] = {}
        self._loaded: set[str] = set()
        self._trash = {"fixedTrash"}
        self._locations: dict[str, Any] = {}

    def load(self, labware_id: str, definition: dict[str, Any], params: Mapping[str, Any]) -> None:
        """Lids and adapters only carry or cover other labware."""
        self._loaded.add(labware_id)
        self._locations[labware_id] = params["location"]
        if definition["metadata"].get("displayCategory") == "trash":
            self._trash.add(labware_id)
        elif definition["wells"] and "adapter" not in definition.get("allowedRoles", ()):
            site = self.site_of(labware_id)
            name, number = site or OFF_DECK, 1
            while name in self.items:
                name = f"{site or OFF_DECK}-{(number := number + 1)}"
            item = Item(name, definition, site, params.get("displayName"))
            self.items[name] = self._by_id[labware_id] = item

    def move(self, labware_id: str, location: Any) -> list[tuple[Item, str | None]]:
        """Gives all that changes its slot, since an adapter takes its labware along."""
        before = {each: self.site_of(each) for each in self._by_id}
        self._locations[labware_id] = location
        after = ((each, self.site_of(each)) for each in self._by_id)
        return [(self._by_id[each], site) for each, site in after if site != before[each]]

    def item(self, labware_id: str) -> Item | None:
        return self._by_id.get(labware_id)

    def has(self, labware_id: str) -> bool:
        """Whether it was seen to be loaded."""
        return labware_id in self._loaded

    def is_trash(self, labware_id: str) -> bool:
        return labware_id in self._trash

    def id_at(self, site: str | None) -> str | None:
        """Of the topmost labware in a slot."""
        found = [each for each in (*self._trash, *self._by_id) if self.site_of(each) == site]
        return found[-1] if found and site else None

    def at_point(self, x: float, y: float) -> Place:
        """Whatever stands in the slot that has these coordinates."""
        across, back = SLOT_PITCH_MM[self.robot]
        column, row = int(x // across), int(y // back)
        if not (0 <= column < 3 and 0 <= row < 4):
            return OUTSIDE
        site = str(3 * row + column + 1) if self.robot == "ot2" else f"{'DCBA'[row]}{column + 1}"
        if not (labware_id := self.id_at(site)):
            return OUTSIDE
        return WASTE if self.is_trash(labware_id) else Place(self._by_id[labware_id].name)

    def slots_apart(self, item: Item, module_id: str) -> tuple[int, int] | None:
        """By how many columns and rows labware now stands from a module, if both are in slots."""
        labware_id = next(each for each, known in self._by_id.items() if known is item)
        site, other = self.site_of(labware_id), self.modules.get(module_id)
        if not (site and other):
            return None
        (row, column), (other_row, other_column) = _row_and_column(site), _row_and_column(other)
        return abs(column - other_column), abs(row - other_row)

    def site_of(self, labware_id: str) -> str | None:
        if labware_id == "fixedTrash":
            return "12" if self.robot == "ot2" else "A3"
        location = self._locations.get(labware_id)
        if not isinstance(location, dict):
            return None
        if "labwareId" in location:
            return self.site_of(location["labwareId"])
        if "moduleId" in location:
            return self.modules.get(location["moduleId"])
        area = location.get("slotName") or location.get("addressableAreaName", "")
        return area if 0 < len(area) <= 2 else None
