"""The wells and tip spots that a request names: where each is on the deck, and what it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from benchgate.liquid.equipment import Point, invalid
from benchgate.liquid.heights import Vessel
from benchgate.model.data import JsonPath
from benchgate.model.ledger.checks import usable_well
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import no_such_well, well_named, wells_of
from benchgate.model.ledger.labware import ZERO, Labware, Spot, Well, exact, spelled
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.unmet import Unmet

USUAL_PITCH_MM = 9.0
"""Of the rows of a 96-well plate, and of the channels for which `channels_per_well` is stated."""


@dataclass(eq=False, slots=True)
class Place:
    """One well or tip spot. `Places` makes only one for each, so they compare by identity."""

    labware: Labware
    well: str
    container_id: str
    row: int
    column: int
    line: int
    """The same for all places that have one X position."""
    x_mm: float | None
    y_mm: float
    """On the deck if `x_mm` is known, and otherwise relative to the others of its line."""
    vessel: Vessel | None
    contents: Well
    least_ul: Decimal
    spread_ul: Decimal
    """What it holds before the request, and how much more than that it may hold."""
    available_ul: Decimal
    room_ul: Decimal

    @property
    def address(self) -> str:
        return Spot(self.labware, self.well).address

    def shortage(self, needed_ul: Decimal, path: JsonPath, why: str = "") -> Unmet:
        has = "may have only" if self.contents.doubt else "has"
        has += f" {spelled(max(self.available_ul, ZERO))} uL"
        if dead_ul := self.labware.dead_ul:
            has += f" above its dead volume of {spelled(dead_ul)} uL"
        message = f"{self.address} {has}, and {spelled(needed_ul)} uL is needed{why}"
        return _unmet("liquid_present", message, path, needed_ul, self.available_ul)

    def excess(self, added_ul: Decimal, path: JsonPath) -> Unmet:
        has = "may have room for only" if self.contents.doubt else "has room for"
        has += f" {spelled(max(self.room_ul, ZERO))} uL"
        message = f"{self.address} {has}, and {spelled(added_ul)} uL would go in"
        return _unmet("room_available", message, path, added_ul, self.room_ul)


class Places:
    """Finds each place only once, however often it is named. Its methods raise `Unmet`."""

    def __init__(self, ledger: Draft, origin: Callable[[Labware], Point | None]) -> None:
        self._ledger, self._origin = ledger, origin
        self._find_labware = cache(ledger.find)
        self._written: dict[tuple[str, str], Place] = {}
        self._found: dict[tuple[str, str], Place] = {}
        self._shared: dict[str, tuple[Point | None, Vessel | None, Decimal, Decimal]] = {}
        self._lines: dict[object, int] = {}

    def find(self, labware: str, well: str, *path: str | int) -> Place:
        """Raises `Refusal`, at `path`, for a well that the labware does not have."""
        if (place := self._written.get((labware, well))) is None:
            spot = self._find_labware(labware)
            kind = spot.labware.type
            if (name := well_named(kind, well)) is None:
                message = f"{spot.labware.name} {no_such_well(kind, well)}"
                raise invalid(*path, message=message, value=well[:20])
            if spot.well not in (None, name):
                raise invalid(*path, message=f"{labware!r} names another well than {well!r}")
            place = self._written[labware, well] = self.at(spot.labware, name)
        return place

    def at(self, labware: Labware, name: str) -> Place:
        if (place := self._found.get((labware.labware_id, name))) is None:
            place = self._found[labware.labware_id, name] = self._new(labware, name)
        return place

    def _new(self, labware: Labware, name: str) -> Place:
        kind, spot = labware.type, Spot(labware, name)
        if labware.labware_id not in self._shared:
            inside = Vessel(kind.well, kind.capacity_ul) if kind.well else None
            capacity = Decimal("inf") if kind.capacity_ul is None else exact(kind.capacity_ul)
            shared = (self._origin(labware), inside, labware.dead_ul, capacity)
            self._shared[labware.labware_id] = shared
        origin, vessel, dead_ul, capacity_ul = self._shared[labware.labware_id]
        row, column = wells_of(kind)[name]
        x_mm, y_mm = None, -row * row_pitch_mm(kind)
        if origin and kind.well:
            x_mm = round(origin[0] + kind.well.x_mm + column * column_pitch_mm(kind), 3)
            y_mm += origin[1] + kind.well.y_mm
        key = (labware.labware_id, column) if x_mm is None else x_mm
        line = self._lines.setdefault(key, len(self._lines))
        well = usable_well(self._ledger, spot)
        least_ul, most_ul = well.emptiest().volume_ul, well.fullest().volume_ul
        return Place(
            *(labware, name, spot.container_id, row, column, line, x_mm, y_mm, vessel, well),
            *(least_ul, most_ul - least_ul, least_ul - dead_ul, capacity_ul - most_ul),
        )


def row_pitch_mm(kind: LabwareType) -> float:
    return kind.row_pitch_mm or USUAL_PITCH_MM


def column_pitch_mm(kind: LabwareType) -> float:
    return (kind.well and kind.well.column_pitch_mm) or row_pitch_mm(kind)


def _unmet(rule: str, message: str, path: JsonPath, value_ul: Decimal, bound_ul: Decimal) -> Unmet:
    bound = float(max(bound_ul, ZERO))
    return Unmet(rule, message, path=path, value=float(value_ul), bound=bound, unit="uL")
