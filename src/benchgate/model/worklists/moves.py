"""Finding a worklist's labware and wells on a device."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from benchgate.model.chunks import release
from benchgate.model.data import brief
from benchgate.model.ledger.grid import extent, well_named, wells_of
from benchgate.model.ledger.labware import Labware
from benchgate.model.refusal import MAX_CHOICES, MAX_VIOLATIONS, suggestion
from benchgate.model.tables.reading import folded
from benchgate.model.worklists.tabular import read_table
from benchgate.model.worklists.tecan import is_tecan, read_tecan
from benchgate.model.worklists.worklist import End, RowProblem, WellOrder, Worklist, WorklistMove

_MAX_UL = Decimal("1e15")
"""A larger volume is passed on as this one, which every device refuses and JSON can carry."""
_TROUGH_POSITIONS = re.compile(r"[1-8](-[1-8])?")
"""Tecan numbers a trough by the channels that can stand in it."""


class RowMove(NamedTuple):
    row: int
    move: WorklistMove
    height_mm: float | None


class Moves(NamedTuple):
    found: list[RowMove]
    skipped: list[RowProblem]
    problems: list[RowProblem]
    ignored: list[str]


def read_moves(worklist: Worklist, deck: list[Labware]) -> Moves:
    """The moves in file order. Raises `Refusal` if the file as a whole cannot be read."""
    parsed = read_tecan(worklist) if is_tecan(worklist.text) else read_table(worklist)
    finder = _Finder(deck, worklist.map, parsed.well_order)
    moves = Moves([], parsed.skipped, parsed.problems, parsed.ignored)
    for number, line in enumerate(parsed.lines):
        if not line.volume_ul:
            moves.skipped.append(RowProblem(f"row {line.row}: its volume is 0", line.row))
            continue
        places = []
        for end in (line.source, line.target):
            try:
                places.append(finder.find(end, number))
            except _NotFound as error:
                error.__traceback__ = None  # The finder keeps the error, so it would be a cycle.
                if not error.repeated:
                    message = f"row {line.row}, {error.column}: {error}"
                    where = line.row, error.column, error.value
                    moves.problems.append(RowProblem(message, *where, error.parameter))
        if len(places) == 2:
            move = WorklistMove(*places[0], *places[1], float(min(line.volume_ul, _MAX_UL)))
            moves.found.append(RowMove(line.row, move, line.height_mm))
    if not (parsed.lines or moves.problems):
        moves.problems.append(RowProblem("The worklist has no moves"))
    if not moves.problems:
        moves.problems.extend(finder.map_problems())
    large = [vars(finder), parsed]
    del finder, parsed
    release(large)
    return moves


class _NotFound(Exception):
    def __init__(self, column: str, value: str, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.column, self.value, self.parameter = column, brief(value, 60), parameter
        self.repeated = False


class _Finder:
    def __init__(
        self, deck: list[Labware], names: Mapping[str, str], order: WellOrder | None
    ) -> None:
        self._deck = [labware for labware in deck if not labware.type.holds_tips]
        self._map = {folded(name).strip(): labware for name, labware in names.items()}
        self._names = names
        self._order = order
        self._known: dict[tuple[str, ...], Labware | _NotFound] = {}
        self._looked_up: set[str] = set()
        self._unmapped: set[str] = set()
        self._ordered: dict[str, list[str]] = {}

    def find(self, end: End, number: int) -> tuple[str, str]:
        """The names of an end's labware and well. A name that is not found is reported once."""
        key = (end.side, end.name, end.barcode, end.slot)
        if (labware := self._known.get(key)) is None:
            try:
                labware = self._known[key] = self._labware(end)
            except _NotFound as error:
                self._known[key] = error
                raise
        if isinstance(labware, _NotFound):
            labware.repeated = True
            raise labware.with_traceback(None)
        return labware.name, self._well(labware, end, number)

    def map_problems(self) -> Iterator[RowProblem]:
        """Names in the map that may have let the wrong labware stand in, once all are found."""
        used = list(self._known.values())
        for written, labware in self._names.items():
            name = folded(written).strip()
            said = f"`map` names {brief(name, 60)!r}"
            if self._map[name] != labware:
                yield RowProblem(f"{said} twice, for different labware", parameter="map")
            elif name not in self._looked_up and self._unmapped:
                hint = suggestion(name, self._unmapped)
                if hint or self._named(labware) not in used:
                    yield RowProblem(f"{said}, which no move does.{hint}", parameter="map")

    def _labware(self, end: End) -> Labware:
        column = f"{end.side} {'slot' if end.slot else 'plate'}"
        written = end.slot or end.name or end.barcode
        self._looked_up.add(key := folded(written) or end.side)
        mapped = self._map.get(key)
        if mapped is None and (end.slot or not written):
            what = f"slot {brief(end.slot, 20)}" if end.slot else f"the {end.side}"
            name = brief(written, 20) or end.side
            message = f"say which labware {what} is, by naming {name!r} in `map`"
            raise _NotFound(column, written, message, "map")
        if mapped is None:
            self._unmapped.add(written)
        found = self._named(mapped or written) or (None if mapped else self._named(end.barcode))
        if found is None:
            raise _NotFound(column, written, self._missing(mapped or written), "map")
        by_barcode = next((each for each in self._deck if each.barcode == end.barcode), None)
        if end.barcode and found is not by_barcode and (by_barcode or found.barcode):
            message = f"the barcode {brief(end.barcode, 60)!r} is not that of {found.name}"
            raise _NotFound(f"{end.side} barcode", end.barcode, message)
        return found

    def _missing(self, name: str) -> str:
        names = [labware.name for labware in self._deck]
        hint = suggestion(name, names) if len(self._known) < MAX_VIOLATIONS else ""
        return (
            f"the device has no labware {brief(name, 60)!r}.{hint} "
            f"Load it, or `map` it to one of: {', '.join(names[:MAX_CHOICES])}"
        )

    def _named(self, name: str) -> Labware | None:
        exactly = [
            each for each in self._deck if name in (each.name, each.barcode, each.labware_id)
        ]
        alike = exactly or [each for each in self._deck if folded(each.name) == folded(name)]
        return alike[0] if len(alike) == 1 else None

    def _well(self, labware: Labware, end: End, number: int) -> str:
        """`number` counts the moves from 0, for a plate that is filled in order."""
        kind, written, wells = labware.type, end.well, self._in_order(labware)
        if kind.single and (not written or _TROUGH_POSITIONS.fullmatch(written)):
            return wells[0]
        if written is None:
            if number < len(wells):
                return wells[number]
            raise _NotFound(f"{end.side} well", "", f"{labware.name} has no well left to fill")
        if well := well_named(kind, written):
            return well
        fault = f"{brief(written, 20)!r} is not a well of {labware.name}, which has {extent(kind)}"
        if not written:
            fault = "it is empty, and needs a well"
        elif written.isdecimal() and len(written) < 6:
            if kind.kind == "trough":
                fault = f"position {written} of a trough differs between robots. Write it as a well"
            elif self._order is None:
                fault = f"well {written} could count down columns or along rows. Say which"
                raise _NotFound(
                    f"{end.side} well", written, f"{fault} with `well_order`", "well_order"
                )
            elif 1 <= int(written) <= len(wells):
                return wells[int(written) - 1]
        raise _NotFound(f"{end.side} well", written, fault)

    def _in_order(self, labware: Labware) -> list[str]:
        if labware.labware_id not in self._ordered:
            wells = wells_of(labware.type)
            self._ordered[labware.labware_id] = (
                sorted(wells, key=wells.__getitem__) if self._order == "rows" else list(wells)
            )
        return self._ordered[labware.labware_id]
