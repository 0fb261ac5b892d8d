"""A sample sheet as it is given, and as a table, whether it was a list or a set of grids."""

import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.model.ledger.labware_type import Amount, Label
from benchgate.model.sheets.plate_maps import as_table
from benchgate.model.sheets.rules import (
    BOUND_HEADINGS,
    EXPORT_HEADINGS,
    KEY_ROLES,
    MEASURED_RULES,
    RULES,
    may_be_personal,
)
from benchgate.model.tables.columns import WELL, role_named
from benchgate.model.tables.grids import find_grids
from benchgate.model.tables.layout import Layout, RowProblem
from benchgate.model.tables.numbers import meanings
from benchgate.model.tables.reading import Table, find_header
from benchgate.model.tables.records import HEADER_WITHIN, delimiters_of, records_of
from benchgate.model.tables.row import Row
from benchgate.model.tables.wells import has_wells

_NO_SAMPLE = re.compile(r"no ?(tube|sample)|empty|n/a|-+", re.IGNORECASE)


class SampleSheet(Layout, frozen=True, kw_only=True):
    """A file's text, and what a person must add where the file does not say."""

    text: str
    name: Label = "a sheet"
    """The file's, for the record."""
    container_id: str | None = None
    """The labware that all rows go to."""
    layout: str | None = None
    concentration_unit: Label | None = None
    volume_ul: Amount | None = None
    """For each well that is given a sample and no volume."""
    measured: bool = False


class SheetTable(NamedTuple):
    table: Table
    skipped: list[RowProblem]
    is_grids: bool = False


def read_sheet(sheet: SampleSheet, is_labware: Callable[[str], bool]) -> SheetTable:
    """`is_labware` tells a grid's title that names its plate. Raises `Refusal`."""
    rules = MEASURED_RULES if sheet.measured else RULES
    header = find_header(sheet.text, rules, KEY_ROLES, sheet)
    is_list = has_wells(header.roles) and not any(map(meanings, header.cells[1:3]))
    for delimiter in delimiters_of(sheet.text):
        records = records_of(sheet.text, delimiter, strict=False)
        first = find_grids(islice(records, 2 * HEADER_WITHIN))
        if first.found and not (is_list and header.number < first.found[0].row):
            grids = find_grids(records_of(sheet.text, delimiter, strict=True))
            table = as_table(grids, delimiter, rules, sheet, is_labware)
            _drop_blanks(table)
            return SheetTable(table, grids.skipped, is_grids=True)
    if tuple(header.cells[: len(EXPORT_HEADINGS)]) == EXPORT_HEADINGS:
        # Its further columns are attributes, whatever role their names suggest.
        own = [each for each in header.cells if each in (*EXPORT_HEADINGS, *BOUND_HEADINGS)]
        said = {role_named(role, rules) for role in sheet.columns}
        named = {h: h for h in own if h not in sheet.ignore and role_named(h, rules) not in said}
        keep = (*sheet.keep, *(each for each in header.cells if not may_be_personal(each)))
        sheet = replace(sheet, columns=named | sheet.columns, keep=keep)
        roles = {role_named(role, rules) for role in sheet.columns}
        rules = tuple(rule for rule in rules if rule.role in roles)
    table = Table.under(header, sheet.text, rules, sheet)
    if (name := table.headings.get("sample")) and not any(r.get("sample") for r in table.rows):
        other = Table.under(header, sheet.text, rules, replace(sheet, ignore=(*sheet.ignore, name)))
        table = other if any(row.get("sample") for row in other.rows) else table
    table.split_plates_from_wells("well", "labware")
    _drop_blanks(table)
    return SheetTable(table, _cut_footer(table, is_labware))


def _drop_blanks(table: Table) -> None:
    """A scanner names an empty position, and an instrument has columns that nobody fills in."""
    for row in table.rows:
        if _NO_SAMPLE.fullmatch(row.get("sample")):
            del row.cells["sample"]
    filled = {role for row in table.rows for role in row.cells}
    for role in {"well", "labware", "barcode"}.intersection(table.headings) - filled:
        del table.headings[role]


def _cut_footer(table: Table, is_labware: Callable[[str], bool]) -> list[RowProblem]:
    """Instruments put further sections under the wells, after an empty row or a title."""
    rows = table.rows
    with_wells = (i for i in reversed(range(len(rows))) if _names_well(rows[i]))
    if (last := next(with_wells, None)) is None:
        return []
    for at in range(last + 1, len(rows)):
        is_title = len(rows[at].cells) + len(rows[at].others) < 2
        is_apart = rows[at].number > rows[at - 1].number + 1
        if is_title or (is_apart and not _is_like(rows[at], rows[last])):
            footer = rows[at:]
            if any(map(is_labware, {row.get("labware") for row in footer} - {""})):
                break
            del rows[at:]
            table.problems[:] = [p for p in table.problems if (p.row or 0) < footer[0].number]
            return [row.problem("it is below the table") for row in footer]
    return []


def _is_like(row: Row, last: Row) -> bool:
    """Whether it is one more sample, with a slip in its well."""
    roles = last.cells.keys() & {"sample", "volume"}
    has_volume = "volume" not in roles or any(map(str.isdigit, row.get("volume")))
    return "sample" in roles and roles <= row.cells.keys() and has_volume


def _names_well(row: Row) -> bool:
    well = row.get("well") or row.get("row") + row.whole("column")
    return bool(WELL.fullmatch(well)) or row.whole("well").isdecimal()
