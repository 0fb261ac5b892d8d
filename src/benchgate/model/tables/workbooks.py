"""The sheets of a workbook that are meant, as CSV."""

import re
import warnings
from contextlib import suppress
from io import BytesIO, StringIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from benchgate.model.data import brief
from benchgate.model.refusal import not_found
from benchgate.model.tables.columns import WELL
from benchgate.model.tables.extents import Extent, extents
from benchgate.model.tables.grids import find_grids
from benchgate.model.tables.headings import words_of
from benchgate.model.tables.records import HEADER_WITHIN, MAX_ROWS
from benchgate.model.tables.writing import csv_lines

MAX_UNPACKED_BYTES = 256 << 20
MAX_CELLS = 10_000_000
"""From A1 to the last row and column of each sheet that is read, with the empty ones."""

_HIDDEN_IN_XML = re.compile(rb"""[ :](hidden=["'](1|true)|visibility=["'](collapse|filter))""")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Sheet = list[list[object]]


class BadWorkbook(Exception):
    """Its text finishes the sentence "it cannot be read:"."""


def as_csv(content: bytes, name: str | None, hidden_rows: str | None) -> str:
    """The one sheet that has wells, or else all of those that are grids, each under its name.

    Raises `BadWorkbook` or `Refusal`.
    """
    sheets = _visible_sheets(content, name)
    chosen = [name] if name else [each for each, rows in sheets.items() if rows]
    grids = [each for each in chosen if _has_grid(sheets[each])]
    if chosen[1:]:
        chosen = [each for each in chosen if each in grids or _has_wells(sheets[each])] or chosen
    if chosen[1:] and chosen != grids:
        raise BadWorkbook(f"say with `sheet` which of its sheets is meant: {', '.join(chosen)}")
    rows: Sheet = []
    for each in chosen:
        hidden = set() if hidden_rows == "include" else _hidden_rows(content, each)
        hidden = {n for n in hidden if any(map(str, *sheets[each][n - 1 : n] or [[]]))}
        if hidden and hidden_rows is None:
            numbers = brief(", ".join(map(str, sorted(hidden))), 200)
            advice = "Say with `hidden_rows` whether to `include` or `skip` them"
            raise BadWorkbook(f"these rows of {each} are hidden: {numbers}. {advice}")
        rows += [[], [each]] if chosen[1:] else []
        rows += ([] if n in hidden else row for n, row in enumerate(sheets[each], 1))
    return "".join(csv_lines(rows))


def _visible_sheets(content: bytes, name: str | None) -> dict[str, Sheet]:
    """All of them, or only the one that is named."""
    sheets, foreseen = dict[str, CalamineSheet](), list[Extent]()
    try:
        if content.startswith(b"PK") and _unpacked_bytes(content) > MAX_UNPACKED_BYTES:
            raise BadWorkbook(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        with suppress(Exception):  # The reader knows more formats, and names the damage better.
            foreseen.extend(extents(content, name))
        _refuse_too_many_cells(foreseen)
        with CalamineWorkbook.from_filelike(BytesIO(content)) as book:
            names = [e.name for e in book.sheets_metadata if e.visible == SheetVisibleEnum.Visible]
            if name is not None and name not in names:
                raise not_found("invalid_arguments", "sheet", name, names)
            loaded = []
            for each in [name] if name else names:
                sheets[each] = book.get_sheet_by_name(each, load_merged_cells=False)
                rows, columns = (last + 1 for last in sheets[each].end or (0, 0))
                loaded.append(Extent(each, rows, columns))
                _refuse_too_many_cells(loaded)
    except (CalamineError, BadZipFile, NotImplementedError, UnicodeError) as error:
        raise BadWorkbook(str(error)) from None
    return {
        each: [list(map(_as_shown, row)) for row in sheet.to_python(skip_empty_area=False)]
        for each, sheet in sheets.items()
    }


def _refuse_too_many_cells(sheets: list[Extent]) -> None:
    if sum(each.rows * each.columns for each in sheets) > MAX_CELLS:
        name, rows, columns = max(sheets, key=lambda each: each.rows * each.columns)
        reach = f"its sheet {name} reaches row {rows:,} and column {columns:,}"
        raise BadWorkbook(f"{reach}, and the limit is {MAX_CELLS:,} cells in all")


def _unpacked_bytes(content: bytes) -> int:
    with ZipFile(BytesIO(content)) as parts:
        return sum(each.file_size for each in parts.infolist())


def _as_shown(cell: object) -> object:
    """A spreadsheet shows 15 digits, and so hides that its 0.1 + 0.2 is not quite 0.3."""
    return float(f"{cell:.15g}") if isinstance(cell, float) else cell


def _top(sheet: Sheet) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in sheet[:HEADER_WITHIN]]


def _has_grid(sheet: Sheet) -> bool:
    """A table's rows can look like a grid, but they come under a heading for wells or rows."""
    rows = _top(sheet)
    found = find_grids(enumerate(rows)).found
    return bool(found) and not any(map(_is_header, rows[: found[0].row]))


def _has_wells(sheet: Sheet) -> bool:
    rows = _top(sheet)
    return any(map(_is_header, rows)) or any(WELL.fullmatch(c) for row in rows for c in row)


def _is_header(cells: list[str]) -> bool:
    words = [words_of(cell) for cell in cells if cell]
    return len(words) > 2 and any(each & {"well", "row", "volume"} for each in words)


def _hidden_rows(content: bytes, sheet: str) -> set[int]:
    """Counted from 1. The library that reads the cells does not tell."""
    try:
        if not content.startswith(b"PK"):
            import xlrd

            book = xlrd.open_workbook(
                file_contents=content, formatting_info=True, logfile=StringIO()
            )
            return {n + 1 for n, row in book.sheet_by_name(sheet).rowinfo_map.items() if row.hidden}
        with ZipFile(BytesIO(content)) as parts:  # Loading it all a second time is slow.
            names = [name for name in parts.namelist() if re.search("sheets/|^content", name)]
            if not any(n.endswith(".bin") or _HIDDEN_IN_XML.search(parts.read(n)) for n in names):
                return set()
            if "content.xml" in names:
                return _hidden_in_ods(parts.read("content.xml"), sheet)
        import openpyxl

        with warnings.catch_warnings(action="ignore"):
            rows = openpyxl.load_workbook(BytesIO(content))[sheet].row_dimensions
        return {number for number, row in rows.items() if row.hidden}
    except Exception:  # Each library has errors of its own for a format that it does not read.
        advice = "Save it as xlsx, or say with `hidden_rows` to `include` them all"
        raise BadWorkbook(f"it may have hidden rows. {advice}") from None


def _hidden_in_ods(xml: bytes, sheet: str) -> set[int]:
    tables = ElementTree.fromstring(xml).iter(f"{_ODS}table")
    (table,) = (each for each in tables if each.get(f"{_ODS}name") == sheet)
    hidden, number = set[int](), 1
    for row in table.iter(f"{_ODS}table-row"):
        end = number + int(row.get(f"{_ODS}number-rows-repeated", 1))
        if row.get(f"{_ODS}visibility") in ("collapse", "filter"):
            hidden.update(range(number, min(end, 2 * MAX_ROWS)))
        number = end
    return hidden
