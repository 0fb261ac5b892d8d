"""How far each sheet of a workbook reaches, found without loading it.

The library that reads the cells first makes room for all of the empty ones between them, so one
stray cell would cost it gigabytes.
"""

import posixpath
from collections.abc import Callable, Iterator
from io import BytesIO, StringIO
from typing import NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

Attributes = dict[str, str]


class Extent(NamedTuple):
    sheet: str
    rows: int
    columns: int


def extents(content: bytes, name: str | None) -> Iterator[Extent]:
    """Of the sheets that are loaded to read the named one, or else all that are visible.

    Only an xlsx file has its sheets loaded one by one. Whatever its parsers raise is let out.
    """
    if not content.startswith(b"PK"):
        yield from _of_xls(content)
        return
    with ZipFile(BytesIO(content)) as parts:
        if "content.xml" in parts.namelist():
            yield from _of_ods(parts)
        else:
            yield from _of_xlsx(parts, name)


def _of_xls(content: bytes) -> Iterator[Extent]:
    import xlrd

    options = {"on_demand": True, "ragged_rows": True, "logfile": StringIO()}
    with xlrd.open_workbook(file_contents=content, **options) as book:
        for sheet in map(book.sheet_by_index, range(book.nsheets)):
            yield Extent(sheet.name, sheet.nrows, sheet.ncols)


def _of_xlsx(parts: ZipFile, name: str | None) -> Iterator[Extent]:
    links = _elements(parts, "xl/_rels/workbook.xml.rels", "Relationship")
    targets = {link["Id"]: posixpath.join("/xl", link["Target"]) for link in links}
    for sheet in _elements(parts, "xl/workbook.xml", "sheet"):
        if sheet["name"] == name if name else sheet.get("state", "visible") == "visible":
            (target,) = (targets[value] for key, value in sheet.items() if key.endswith(":id"))
            _scan(parts, posixpath.normpath(target)[1:], (scan := _XlsxScan()).start)
            yield Extent(sheet["name"], scan.rows, scan.columns)


class _XlsxScan:
    """A row or a cell that does not give its place follows the one before."""

    def __init__(self) -> None:
        self.rows = self.columns = self._row = self._column = 0
        self._numbers: dict[str, int] = {}

    def start(self, tag: str, attributes: Attributes) -> None:
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "c" and (place := attributes.get("r")):
            letters = place.rstrip("0123456789")
            self._row = int(place[len(letters) :])
            self._column = self._numbers.get(letters) or self._number_of(letters)
        elif tag == "c":
            self._column += 1
        elif tag in ("v", "is"):
            self.rows, self.columns = max(self.rows, self._row), max(self.columns, self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0

    def _number_of(self, letters: str) -> int:
        digits = (int(letter, 36) - 9 for letter in reversed(letters[:8]))
        self._numbers[letters] = sum(digit * 26**power for power, digit in enumerate(digits))
        return self._numbers[letters]


def _of_ods(parts: ZipFile) -> list[Extent]:
    found: list[Extent] = []
    row = column = 0

    def start(tag: str, attributes: Attributes) -> None:
        nonlocal row, column
        if tag == "table:table":
            found.append(Extent(attributes.get("table:name", ""), row := 0, 0))
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith(("office:", "table:formula")) for key in attributes):
                found[-1] = Extent(found[-1].sheet, row, max(found[-1].columns, column))

    _scan(parts, "content.xml", start)
    return found


def _elements(parts: ZipFile, name: str, wanted: str) -> list[Attributes]:
    found: list[Attributes] = []

    def start(tag: str, attributes: Attributes) -> None:
        if tag.rpartition(":")[2] == wanted:
            found.append(attributes)

    _scan(parts, name, start)
    return found


def _scan(parts: ZipFile, name: str, start: Callable[[str, Attributes], None]) -> None:
    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with parts.open(name) as part:
        while chunk := part.read(1 << 20):
            parser.Parse(chunk)
