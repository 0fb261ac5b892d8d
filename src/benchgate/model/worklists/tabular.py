"""Worklists with a row of headings: plain ones, Echo pick lists and Opentrons cherry-pick files.

They are all read alike, by their columns. The format is never inferred, because an Echo file in
nanolitres and a Hamilton file in microlitres can have the very same headings.
"""

import re
from collections.abc import Iterator
from operator import itemgetter

from benchgate.model.chunks import release
from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.model.tables.numbers import meanings
from benchgate.model.tables.reading import BadCell, Row, Table, folded, heading_key
from benchgate.model.worklists.worklist import (
    End,
    Line,
    ParsedWorklist,
    RowProblem,
    Side,
    Worklist,
    cannot_honour,
)

_SIDES = {"source": "(source|src|from|input)", "target": "(destination|dest|dst|target|to|output)"}
_PARTS = {
    "well": "(plate)?(well|position|pos)(id|name)?",
    "barcode": "(plate|labware|rack)?barcode",
    "plate": "((plate|labware|rack)(name|id|label)?|name)?",
    "slot": "(deck)?slot",
    "row": "row",
    "column": "col(umn)?",
}
_COLUMNS = {
    **{
        f"{side} {part}": word + pattern
        for side, word in _SIDES.items()
        for part, pattern in _PARTS.items()
    },
    "volume": "(transfer|xfer)?(volume|vol|amount)(totransfer)?(in)?([num]?l)?",
    "height": "(source)?asp(irat(e|ion))?height(abovebottom)?(in)?(mm)?",
}
_CELLS = {side: itemgetter(*(f"{side} {part}" for part in _PARTS)) for side in _SIDES}
_WHOLE = re.compile(r"([0-9]+)[.,]0{1,2}")
_PHYSICAL = re.compile(
    "vol|offset|delay|wait|mix|liquidclass|height|depth|speed|airgap|blow|touchtip|newtip|tiptype"
    "|(?<!t)rate"  # But not substrate, filtrate or concentrate.
)
"""Headings that say how, or how much, to pipette."""


def read_table(worklist: Worklist) -> ParsedWorklist:
    """Raises `Refusal` if the file as a whole cannot be read."""
    table = Table(worklist.text, _COLUMNS, ["volume"], worklist.decimal_mark)
    _refuse_missing_wells(table, worklist)
    ignoring = set(map(heading_key, worklist.ignore))
    # Beside a slot, the plate's name is that of a type of labware.
    unused = [f"{side} plate" for side in _SIDES if f"{side} slot" in table.headings]
    if "height" in table.headings and heading_key(table.headings["height"]) in ignoring:
        unused.append("height")
    ignored = table.ignored + [table.headings[name] for name in unused if name in table.headings]
    reading = ParsedWorklist(
        [], [], list(_unhonoured(table, ignoring)), ignored, worklist.well_order
    )
    if problem := _unit_problem(table, worklist):
        reading.problems.insert(0, problem)
        return reading

    for row in table.rows:
        if not any(row.cells.values()):
            reading.skipped.append(RowProblem(f"row {row.number}: it has no move", row.number))
            continue
        try:
            reading.lines.append(_line(table, row, worklist.unit, heights="height" not in unused))
        except BadCell as bad:
            heading, value = table.headings.get(bad.column), bad.violation.value
            reading.problems.append(RowProblem(str(bad), row.number, heading, value))
    release(table.rows)
    return reading


def _line(table: Table, row: Row, unit: str | None, *, heights: bool) -> Line:
    if (volume_ul := table.volume_ul(row, "volume", unit)) < 0:
        raise BadCell(row, "volume", "is negative")
    has_height = heights and row.cells["height"]
    height_mm = float(table.number(row, "height", "mm")) if has_height else None
    source, target = _end(table, row, "source"), _end(table, row, "target")
    return Line(row.number, source, target, volume_ul, height_mm)


def _end(table: Table, row: Row, side: Side) -> End:
    well, barcode, plate, slot, letters, column = _CELLS[side](row.cells)
    if not (well or _has_wells(table, side)):
        return End(side, None, plate, barcode, _whole(slot))
    if letters and not well:
        if not letters.isalpha():
            raise BadCell(row, f"{side} row", "could count from 0 or from 1. Write wells as A1")
        well = letters + _whole(column)
    return End(side, _whole(well), plate, barcode, _whole(slot))


def _whole(place: str) -> str:
    """A tool that keeps its numbers as floats writes slot 2 as 2.0."""
    return whole[1] if place and (whole := _WHOLE.fullmatch(place)) else place


def _has_wells(table: Table, side: str) -> bool:
    columns = table.headings.keys()
    return f"{side} well" in columns or columns >= {f"{side} row", f"{side} column"}


def _refuse_missing_wells(table: Table, worklist: Worklist) -> None:
    for side in _SIDES:
        # Filling in order is meant only if no other column could be the wells under another name.
        in_order = (
            side == "target"
            and not table.ignored
            and not any(c.startswith(side) for c in table.headings)
        )
        if not _has_wells(table, side) and not (in_order and side in map(folded, worklist.map)):
            headings = brief(", ".join((*table.headings.values(), *table.ignored)))
            advice = " To fill a plate's wells in order, map `target` to it." if in_order else ""
            raise Refusal(
                "invalid_arguments",
                f"No column has the {side} wells. The headings are: {headings}.{advice}",
            )


def _unit_problem(table: Table, worklist: Worklist) -> RowProblem | None:
    heading, own = table.headings["volume"], table.volume_unit("volume")
    if own and worklist.unit not in (None, own):
        message = f"The heading {heading!r} says {own}, but the unit was given as {worklist.unit}"
    elif own or worklist.unit or any(row.cells["volume"][-1:] in ("l", "L") for row in table.rows):
        return None
    else:
        message = (
            f"The column {heading!r} has no unit, and such files come in both nL and uL. "
            "Say which with `unit`, or put it in the heading"
        )
    return RowProblem(message, column=heading, parameter="unit")


def _unhonoured(table: Table, ignoring: set[str]) -> Iterator[RowProblem]:
    """The first cell that is not zero, of each ignored column that says how to pipette."""
    keys = {heading: heading_key(heading) for heading in table.ignored}
    watched = {h for h, key in keys.items() if _PHYSICAL.search(key) and key not in ignoring}
    for row in table.rows if watched else ():
        for heading, cell in row.others.items():
            if heading in watched and set(meanings(cell).values()) != {0}:
                watched.remove(heading)
                yield cannot_honour(heading, row.number, brief(cell, 60))
