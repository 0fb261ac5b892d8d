"""A reading as the journal has it, with its plate as it was then."""

from collections.abc import Collection
from typing import NamedTuple

from benchgate.journal.past import Past
from benchgate.journal.reader import Reader, StoredRun
from benchgate.liquid.heights import Vessel
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import Well
from benchgate.model.readings import is_reading, plate_of
from benchgate.model.readings.analysis import Depth
from benchgate.model.refusal import Refusal, unknown_run

SETTINGS = (
    *("wavelength_nm", "reference_nm", "excitation_nm", "emission_nm"),
    *("focal_height_mm", "through_lid"),
)
MAX_VALUE = 1e30
"""No reader gives more, and a fit could not square it."""


class Kinetic(NamedTuple):
    times_s: list[float]
    series: dict[str, object]

    def of(self, well: str) -> list[float | None]:
        """A value for each time."""
        values = self.series.get(well)
        if isinstance(values, list) and len(values) == len(self.times_s):
            return list(map(number, values))
        return [None] * len(self.times_s)


class StoredReading:
    """Any driver may have written the result, so nothing in it is taken on trust."""

    def __init__(self, past: Past, run: StoredRun) -> None:
        self.record, self.number = run.record, run.number
        self.run_id, self.result = run.record.run_id, run.record.result
        self.unit = str(self.result["unit"])
        self.values = {well: number(value) for well, value in self.result["values"].items()}
        named = plate_of({"result": self.result})
        self.plate_name = str(named) if named else None
        self.labware = past.labware(named) if named in run.metadata.labware_ids else None
        """None if the driver has its own name for the plate."""
        self.entry_id = past.first_entry_of(self.run_id) if self.labware else None
        """When it began. None if a restore has lost that."""
        self._past = past

    @classmethod
    def of(cls, past: Past, run: StoredRun) -> "StoredReading | None":
        record = {"status": run.record.status, "result": run.record.result}
        return cls(past, run) if is_reading(record) else None

    @classmethod
    def find(cls, journal: Reader, past: Past, run_id: str) -> "StoredReading":
        """Raises `Refusal`."""
        if not (run := journal.run(run_id)):
            raise unknown_run(run_id)
        if reading := cls.of(past, run):
            return reading
        status = run.record.status
        why = "its result has no values by well" if status == "succeeded" else f"it is {status}"
        message = f"Run {run_id} ({run.record.request.capability_id}) is not a reading: {why}."
        raise Refusal("invalid_arguments", message, path=["run_id"])

    @property
    def settings(self) -> JsonObject:
        stated = self.record.effective_arguments | self.result
        return {key: stated[key] for key in SETTINGS if stated.get(key) is not None}

    def kinetic(self) -> Kinetic | None:
        times_s, series = self.result.get("times_s"), self.result.get("series")
        if isinstance(times_s, list) and isinstance(series, dict) and times_s:
            return Kinetic([number(each) or 0 for each in times_s], series)
        return None

    def depth(self) -> Depth | None:
        """By the shape of its wells, or else by the cross-section that the reader gave."""
        if self.labware and (shape := self.labware.type.well):
            if self.labware.type.may_narrow:
                return None
            vessel = Vessel(shape, self.labware.type.capacity_ul)
            return Depth(lambda volume_ul: vessel.level_mm(volume_ul)[0], vessel.known)
        area_mm2 = number(self.result.get("well_area_mm2")) or 0
        return Depth(lambda volume_ul: volume_ul / area_mm2, False) if area_mm2 > 0 else None

    def wells(self, names: Collection[str] | None = None) -> dict[str, Well] | None:
        """What the plate held, if that is on record."""
        if not (self.labware and self.entry_id):
            return None
        return self._past.wells(self.labware, self.entry_id, names)


def number(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < MAX_VALUE:
        return value
    return None
