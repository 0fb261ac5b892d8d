"""A table from its text. Rows keep the numbers that a spreadsheet shows beside them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, repeat
from typing import NamedTuple
from unicodedata import normalize

from benchgate.model.data import brief
from benchgate.model.ledger.declared import MICROLITRES
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.model.tables.numbers import DecimalMark, meanings, read_number
from benchgate.model.tables.writing import unguarded

MAX_ROWS = 100_000
MAX_LINE_CHARACTERS = 500_000
MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""
HEADER_WITHIN = 50

_DELIMITERS = "\t;,|"
"""In order of preference: a heading may well have a comma in it, and hardly ever a tab."""
_SNIFFED = 300
"""How much of a line the sniffer sees. It takes quadratic time, and a stop waits for it."""
_UNITS = {unit.casefold(): unit for unit in MICROLITRES}
_PREFIXED_UNIT = re.compile(r"(ul|ml|(?<!i)nl)$")
"""At the end of a heading's key. That of "Volume in L" ends in nl too."""
_LITRES = re.compile(r"[\s(\[_,:-](l)\W*$")
"""On its own. In "Volume (?L)" a wrong encoding has eaten the micro sign."""
_QUANTITY = re.compile(r"(.*[\d.,])\s*([^\W\d]{1,2})")


class Row(NamedTuple):
    number: int
    cells: dict[str, str]
    """By column name. A column that the file lacks has empty cells."""
    others: dict[str, str]
    """The cells of the columns that are ignored, by heading."""


class BadCell(ValueError):
    """`fault` finishes a sentence about the cell."""

    def __init__(self, row: Row, column: str, fault: str) -> None:
        value = brief(row.cells[column], 60)
        super().__init__(f"row {row.number}, {column}: {repr(value) if value else 'it'} {fault}")
        self.row, self.column = row.number, column
        self.violation = Violation((), str(self), value, source=f"row {row.number}")


def folded(text: str) -> str:
    """Text without its letter case and character widths, and with `u` for the micro sign."""
    return normalize("NFKC", text).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")


def heading_key(heading: str) -> str:
    """What tells one heading from another: its letters and digits, folded."""
    return re.sub(r"[\W_]", "", folded(heading))


class Table:
    """The rows under the first one that has a heading for each `required` column.

    `columns` has a pattern for each column's heading, once that is folded and only its letters and
    digits are left: `volume(ul)?` finds "Volume (µL)". Raises `Refusal`.
    """

    def __init__(
        self,
        text: str,
        columns: Mapping[str, str],
        required: Collection[str],
        decimal_mark: DecimalMark | None = None,
    ) -> None:
        self._columns = columns
        self._decimal_mark = decimal_mark
        self._marks: dict[str, DecimalMark | None] = {}
        text = text.removeprefix("\ufeff")
        self._delimiter, header_row, header = self._header(text, required)
        headed = [(self._column_of(heading), heading) for heading in header]
        counts = Counter(name for name, _ in headed if name)
        if twice := next((name for name, count in counts.items() if count > 1), None):
            rivals = " and ".join(repr(heading) for name, heading in headed if name == twice)
            raise _unreadable(f"row {header_row}: {brief(rivals)} both mean {twice}. Keep one")
        self.headings = {name: heading for name, heading in headed if name}
        """Each column that the file has, with its heading as written."""
        self._units = {name: _unit_of(heading) for name, heading in self.headings.items()}
        self.ignored = [heading for name, heading in headed if heading and not name]
        """The headings that match no column."""
        body = islice(_records(text, self._delimiter, strict=True), header_row, None)
        self.rows = self._rows(body, headed)

    def number(self, row: Row, column: str, unit: str = "") -> Decimal:
        """A number, which may be followed by the column's `unit`. Raises `BadCell`."""
        return self._number(row, column, row.cells[column].removesuffix(unit).rstrip())

    def volume_ul(self, row: Row, column: str, unit: str | None = None) -> Decimal:
        """A volume in the unit of its cell, else its heading's, else `unit`. Raises `BadCell`."""
        amount, own_unit = _quantity(row.cells[column])
        number = self._number(row, column, amount)
        if not (unit := own_unit or self.volume_unit(column) or unit):
            raise BadCell(row, column, "has no unit. Put one in the heading, as in 'Volume (uL)'")
        return number * MICROLITRES[unit]

    def volume_unit(self, column: str) -> str | None:
        """The unit with which a column's heading ends, if any."""
        return self._units.get(column)

    def _rows(
        self, records: Iterable[tuple[int, list[str]]], headed: list[tuple[str | None, str]]
    ) -> list[Row]:
        rows: list[Row] = []
        strays: list[str] = []
        for number, cells in records:
            if not any(cells):
                continue
            if len(rows) + len(strays) == MAX_ROWS:
                message = f"The table has more than {MAX_ROWS:,} rows. Split it."
                raise Refusal("limit_exceeded", message, limit="table_rows")
            row = Row(number, dict.fromkeys(self._columns, ""), {})
            for (name, heading), cell in zip(
                chain(headed, repeat((None, ""))), cells, strict=False
            ):
                if name:
                    row.cells[name] = cell
                elif cell and heading:
                    row.others[heading] = cell
                elif cell:  # An unquoted decimal comma splits a number, and pushes the rest along.
                    strays.append(
                        f"row {number}: {brief(cell, 60)!r} is under no heading. Give its column "
                        f"one, or put quotes around a cell that has {self._delimiter!r} in it"
                    )
                    break
            else:
                rows.append(row)
        if strays:
            raise _unreadable(*strays)
        return rows

    def _number(self, row: Row, column: str, written: str) -> Decimal:
        try:
            return read_number(written, self._decimal_mark or self._mark_for(column, written))
        except ValueError as error:
            raise BadCell(row, column, str(error)) from None

    def _mark_for(self, column: str, written: str) -> DecimalMark | None:
        """The mark that a column's plain numbers agree on. Commas between cells imply a point."""
        if self._delimiter == "," and "," not in written:
            return "."
        if column not in self._marks:
            cells = {row.cells[column] for row in self.rows}
            found = (meanings(_quantity(cell)[0]) for cell in cells)
            marks = {mark for each in found if len(each) == 1 for mark in each}
            self._marks[column] = marks.pop() if len(marks) == 1 else None
        return self._marks[column]

    def _column_of(self, heading: str) -> str | None:
        key = heading_key(heading)
        return next((n for n, pattern in self._columns.items() if re.fullmatch(pattern, key)), None)

    def _header(self, text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
        nearest, lacking = "", list(required)
        for delimiter in _delimiters(text):
            for number, cells in islice(_records(text, delimiter, strict=False), HEADER_WITHIN):
                names = set(map(self._column_of, cells))
                if not (missing := [name for name in required if name not in names]):
                    return delimiter, number, cells
                if len(missing) < len(lacking):
                    nearest, lacking = f" Row {number} has: {brief(', '.join(cells))}", missing
        if not text.strip():
            raise _unreadable("The file is empty")
        raise _unreadable(f"No row of headings has a column for {', '.join(lacking)}.{nearest}")


def lines_of(text: str) -> Iterator[str]:
    """Unlike `StringIO`, which would take in a long text in one call, it goes bit by bit."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")


def _unit_of(heading: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=L\b)", " ", heading)
    found = _PREFIXED_UNIT.search(heading_key(heading)) or _LITRES.search(folded(words))
    return _UNITS[found[1]] if found else None


def _delimiters(text: str) -> list[str]:
    """Those of the first lines, each sniffed alone, since a title has its own punctuation."""
    sniffer, found = csv.Sniffer(), []
    sniffer.preferred = list(_DELIMITERS)
    for line in islice(lines_of(text), HEADER_WITHIN):
        with suppress(csv.Error):
            found.append(sniffer.sniff(line[:_SNIFFED], _DELIMITERS).delimiter)
    return list(dict.fromkeys([*found, ","]))


def _records(text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    lines = map(_not_too_long, lines_of(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if len(cells) > MAX_COLUMNS:
                message = f"Row {number} has more than {MAX_COLUMNS:,} columns."
                raise Refusal("limit_exceeded", message, limit="table_columns")
            yield number, [unguarded(normalize("NFC", c).strip("\0").strip()) for c in cells]
    except csv.Error as error:
        raise _unreadable(f"row {number + 1} cannot be read ({error}). Check its quotes") from None


def _not_too_long(line: str) -> str:
    """`csv` reads a line in one call, which nothing can interrupt."""
    if len(line) > MAX_LINE_CHARACTERS:
        message = f"A line of the table has more than {MAX_LINE_CHARACTERS:,} characters."
        raise Refusal("limit_exceeded", message, limit="table_line")
    return line


def _quantity(cell: str) -> tuple[str, str | None]:
    """A cell's number as written, and its unit of volume if it has one."""
    parts = _QUANTITY.fullmatch(cell) if cell[-1:].isalpha() and len(cell) < 200 else None
    unit = parts and _UNITS.get(folded(parts[2]))
    return (parts[1], unit) if parts and unit else (cell, None)


def _unreadable(*causes: str) -> Refusal:
    return violated("invalid_arguments", [Violation((), c.removesuffix(".")) for c in causes])
