"""Plate readings with their samples, and the concentrations that follow from them."""

from typing import Annotated

from msgspec import UNSET, UnsetType, field

from benchgate.api.operation import Operation
from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.readings.quantify import Quantify, Wells
from benchgate.model.readings.results import Quantification
from benchgate.model.shapes import matching

WellCursor = Annotated[str, matching(r"^[0-9]{1,18}-[0-9]{1,6}$", "a cursor from an earlier reply")]


class GetReadings(Record, frozen=True):
    plan_id: Name | None = None
    run_id: Name | None = None
    container_id: Name | None = None
    wells: Wells | None = None
    cursor: WellCursor | None = None

    def __post_init__(self) -> None:
        if [self.plan_id, self.run_id, self.container_id].count(None) != 2:
            raise ValueError("give one of plan_id, run_id and container_id")


class QuantifyReading(Quantify, frozen=True, kw_only=True):
    run_id: Name


class WellReading(Record, frozen=True, omit_defaults=True):
    """It has a `value` or a `series`. A value that is out of the reader's range is null."""

    samples: list[str] = field(default_factory=list)
    more_samples: bool = False
    uncertain: bool = False
    value: float | UnsetType | None = UNSET
    series: list[float | None] | None = None


class Reading(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One reading, or several that were made alike while the plate had the same samples."""

    container_id: str | None = None
    plate: str | None = None
    barcode: str | None = None
    device_id: str
    simulated: bool
    speed: float = 1
    settings: JsonObject = field(default_factory=dict)
    unit: str
    run_ids: list[str]
    at: str
    times_s: list[float] | None = None
    wells: dict[str, WellReading]
    quantifications: list[Quantification] = field(default_factory=list)
    more_quantifications: bool = False


class ReadingPage(Record, frozen=True):
    readings: list[Reading]
    next_cursor: str | None


ENTRIES = (
    Operation(
        "get_readings",
        GetReadings,
        ReadingPage,
        "viewer",
        "reads",
        "Get the readings of one plan, run or container: values or series by well, with the "
        "samples that were there, and any quantifications.",
    ),
    Operation(
        "quantify",
        QuantifyReading,
        Quantification,
        "agent",
        "repeatable",
        "Turn a reading into the concentrations of `samples` (such as dna-*), and book them as "
        "measured, also where aliquots came from. Give `standards`, or a `factor` in `unit` per AU "
        "per cm. `standards` and `blanks` are wells or sample patterns.",
    ),
)
