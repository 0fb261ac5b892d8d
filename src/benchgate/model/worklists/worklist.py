"""A worklist as it is given, and as it has been read."""

from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field

from benchgate.model.data import Record
from benchgate.model.ledger.declared import VolumeUnit
from benchgate.model.tables.numbers import DecimalMark

Side = Literal["source", "target"]
WellOrder = Literal["columns", "rows"]


MAX_NAMES = 10_000


class Worklist(Record, frozen=True, kw_only=True):
    """A file's text, and what a person must add where the file does not say."""

    device_id: str
    text: str
    unit: VolumeUnit | None = None
    map: Annotated[dict[str, str], Meta(max_length=MAX_NAMES)] = field(default_factory=dict)
    ignore: Annotated[tuple[str, ...], Meta(max_length=MAX_NAMES)] = ()
    well_order: WellOrder | None = None
    decimal_mark: DecimalMark | None = None


class WorklistMove(Record, frozen=True):
    source: str
    source_well: str
    target: str
    target_well: str
    volume_ul: float


class RowProblem(Record, frozen=True, omit_defaults=True):
    """A row is counted as a spreadsheet shows it. A problem of the whole file has none."""

    message: str
    row: int | None = None
    column: str | None = None
    value: str | None = None
    parameter: str | None = None
    """The parameter of the request that could put it right."""


class End(NamedTuple):
    """One end of a move, in the file's own words. With no well, wells are filled in order."""

    side: Side
    well: str | None
    name: str = ""
    barcode: str = ""
    slot: str = ""


class Line(NamedTuple):
    row: int
    source: End
    target: End
    volume_ul: Decimal
    height_mm: float | None = None


class ParsedWorklist(NamedTuple):
    """A file in its own words, before its labware and wells have been found."""

    lines: list[Line]
    skipped: list[RowProblem]
    problems: list[RowProblem]
    ignored: list[str]
    well_order: WellOrder | None


def cannot_honour(what: str, row: int, value: str) -> RowProblem:
    return RowProblem(
        f"row {row}, {what}: {value!r} would change what is pipetted, and cannot be honoured. "
        f"Take it out, or name {what!r} in `ignore`",
        row,
        what,
        value,
        "ignore",
    )
