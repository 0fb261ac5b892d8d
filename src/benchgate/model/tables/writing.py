"""CSV that a spreadsheet shows as it is, and never runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from benchgate.model.ledger.labware import spelled

ENCODING = "utf-8-sig"
"""Without the byte-order mark, Excel takes UTF-8 for the machine's old code page."""

_FORMULA = re.compile(r"['\s]*[-=+@]")


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Each row as a line, with its line end. None is an empty cell."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_cell, row))
        yield line.getvalue()


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that kept it from being a formula."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _cell(value: object) -> object:
    if isinstance(value, float | Decimal):
        return spelled(Decimal(str(value)))
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
