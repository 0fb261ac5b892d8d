"""The names of wells, and ranges of them such as `A1:H6`."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from string import ascii_uppercase

from benchgate.model.ledger.labware_type import LabwareType

MAX_WELLS = 20_000
"""The most that one change may name."""

_WRITTEN = re.compile(r"([A-Za-z]{0,2})0*([0-9]{1,3})")


def row_name(row: int) -> str:
    """A to Z, and then AA onwards. Rows count from 0."""
    return (ascii_uppercase[row // 26 - 1] if row >= 26 else "") + ascii_uppercase[row % 26]


def wells_of(kind: LabwareType) -> dict[str, tuple[int, int]]:
    """Each well's row and column from 0, down each column in turn. Channels are 1, 2, 3..."""
    return _grid(kind.rows, kind.columns, kind.kind == "head")


@cache
def _grid(rows: int, columns: int, numbered: bool) -> dict[str, tuple[int, int]]:
    return {
        str(column * rows + row + 1) if numbered else f"{row_name(row)}{column + 1}": (row, column)
        for column in range(columns)
        for row in range(rows)
    }


def well_named(kind: LabwareType, written: str) -> str | None:
    """The well that a person means by `A1`, `a1` or `A01`, if the type has it."""
    wells = wells_of(kind)
    if written not in wells and (parts := _WRITTEN.fullmatch(written.strip())):
        written = parts[1].upper() + parts[2]
    return written if written in wells else None


def extent(kind: LabwareType) -> str:
    """Its wells in words, such as `A1 to H12`."""
    wells = list(wells_of(kind))
    return f"{wells[0]} to {wells[-1]}" if wells[1:] else wells[0]


def no_such_well(kind: LabwareType, written: str) -> str:
    """What follows the name of labware, when a well of it is asked for that it does not have."""
    if ":" in written or "," in written:
        return f"is asked for {written[:20]!r}, but this takes one well, and not a range or a list"
    return f"has no well {written[:20]!r}, only {extent(kind)}"


def expand(kind: LabwareType, ranges: str) -> list[str]:
    """The wells of `A1,B2:C3`, where a colon spans a rectangle. Raises `ValueError`."""
    wells = wells_of(kind)
    names = list(wells)
    found: list[str] = []
    for part in ranges.split(",", MAX_WELLS + 1):
        corners = [well_named(kind, corner) for corner in part.split(":", 1)]
        places = [wells[corner] for corner in corners if corner]
        if len(places) < len(corners):
            raise ValueError(f"{part.strip()[:40]!r} is not a well or a range of {extent(kind)}")
        rows, columns = zip(*places, strict=True)
        for column in range(min(columns), max(columns) + 1):
            found += names[column * kind.rows + min(rows) : column * kind.rows + max(rows) + 1]
        if len(found) > MAX_WELLS:
            raise ValueError(f"the ranges name more than {MAX_WELLS:,} wells")
    return found


def compress(kind: LabwareType, names: Collection[str]) -> str:
    """The inverse of `expand`, in few rectangles."""
    return ",".join(_rectangles(kind, names))


def whole_range(kind: LabwareType) -> str:
    """What `compress` gives for all of the wells."""
    wells = wells_of(kind)
    first, last = next(iter(wells)), next(reversed(wells))
    return first if first == last else f"{first}:{last}"


def _rectangles(kind: LabwareType, names: Collection[str]) -> Iterator[str]:
    wells = wells_of(kind)
    left = {wells[name]: name for name in names}
    for row, column in sorted(left, key=lambda place: place[::-1]):
        if (row, column) not in left:
            continue
        bottom, right = row, column
        while (bottom + 1, column) in left:
            bottom += 1
        while all((r, right + 1) in left for r in range(row, bottom + 1)):
            right += 1
        first, last = left[row, column], left[bottom, right]
        yield first if first == last else f"{first}:{last}"
        for r in range(row, bottom + 1):
            for c in range(column, right + 1):
                del left[r, c]
