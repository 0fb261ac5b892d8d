"""Worklists with a row of headings: plain ones, Echo pick lists and Opentrons cherry-pick files.

They are all read alike, by their columns. The format is never inferred, because an Echo file in
nanolitres and a Hamilton file in microlitres can have the very same headings.
"""

import re
from collections.abc import Iterator
from typing import Literal

from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.model.tables.numbers import readings
from benchgate.model.tables.reading import BadCell, Row, Table, folded, heading_key
from benchgate.model.worklists.worklist import (
    End,
    Line,
    Reading,
    RowProblem,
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
_WHOLE = re.compile(r"([0-9]+)[.,]0{1,2}")
_PHYSICAL = re.compile(
    "vol|offset|delay|wait|mix|liquidclass|height|depth|speed|rate|airgap|blow|touchtip|newtip|tiptype"
)
"""Headings that say how, or how much, to pipette."""


def read_table(worklist: Worklist) -> Reading:
    """Raises `Refusal` if the file as a whole cannot be read."""
    table = Table(worklist.text, _COLUMNS, ["volume"], worklist.decimal_mark)
    ignoring = set(map(heading_key, worklist.ignore))
    _refuse_missing_wells(table, worklist)
    problems = [*_unit_problems(table, worklist), *_unhonoured(table, ignoring)]
    ignored = list(table.ignored)
    for side in _SIDES:  # Beside a slot, the name is that of a type of labware.
        if f"{side} slot" in table.headings and f"{side} plate" in table.headings:
            ignored.append(table.headings[f"{side} plate"])
    heights_ignored = (
        "height" in table.headings and heading_key(table.headings["height"]) in ignoring
    )
    if heights_ignored:
        ignored.append(table.headings["height"])

    lines, skipped = [], []
    for row in () if problems and problems[0].row is None else table.rows:
        if not any(row.cells.values()):
            skipped.append(RowProblem(f"row {row.number}: it has no move", row.number))
            continue
        try:
            volume_ul = table.volume_ul(row, "volume", worklist.unit)
            if volume_ul < 0:
                raise BadCell(row, "volume", "is negative")
            given = row.cells["height"] and not heights_ignored
            height_mm = float(table.number(row, "height", "mm")) if given else None
            lines.append(
                Line(
                    row.number,
                    _end(row, "source"),
                    _end(row, "target", table),
                    volume_ul,
                    height_mm,
                )
            )
        except BadCell as bad:
            problems.append(
                RowProblem(
                    str(bad),
                    bad.row,
                    table.headings.get(bad.column),
                    brief(row.cells[bad.column], 60),
                )
            )
    return Reading(lines, skipped, problems, ignored, worklist.well_order)


def _end(row: Row, side: Literal["source", "target"], table: Table | None = None) -> End:
    # A tool that keeps its numbers as floats writes slot 2 as 2.0.
    cells = row.cells | {
        name: whole[1]
        for name in (f"{side} slot", f"{side} well", f"{side} column")
        if (whole := _WHOLE.fullmatch(row.cells[name]))
    }
    well: str | None = cells[f"{side} well"]
    if not well and cells[f"{side} row"]:
        if not cells[f"{side} row"].isalpha():
            raise BadCell(row, f"{side} row", "could count from 0 or from 1. Write wells as A1")
        well = cells[f"{side} row"] + cells[f"{side} column"]
    if table and not _has_wells(table, side):
        well = None
    return End(side, well, cells[f"{side} plate"], cells[f"{side} barcode"], cells[f"{side} slot"])


def _has_wells(table: Table, side: str) -> bool:
    return f"{side} well" in table.headings or table.headings.keys() >= {
        f"{side} row",
        f"{side} column",
    }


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


def _unit_problems(table: Table, worklist: Worklist) -> Iterator[RowProblem]:
    heading, own = table.headings["volume"], table.volume_unit("volume")
    if own and worklist.unit not in (None, own):
        yield RowProblem(
            f"The heading {heading!r} says {own}, but the unit was given as {worklist.unit}",
            column=heading,
        )
    elif not (
        own or worklist.unit or any(row.cells["volume"][-1:] in ("l", "L") for row in table.rows)
    ):
        yield RowProblem(
            f"The column {heading!r} has no unit, and such files come in both nL and uL. Say "
            "which with `unit`, or put it in the heading",
            column=heading,
        )


def _unhonoured(table: Table, ignoring: set[str]) -> Iterator[RowProblem]:
    """The first cell that is not zero, of each ignored column that says how to pipette."""
    keys = {heading: heading_key(heading) for heading in table.ignored}
    watched = {h for h, key in keys.items() if _PHYSICAL.search(key) and key not in ignoring}
    for row in table.rows if watched else ():
        for heading, cell in row.others.items():
            if heading in watched and set(readings(cell).values()) != {0}:
                watched.remove(heading)
                yield cannot_honour(heading, row.number, brief(cell, 60))
