"""Plate readings: the runs whose result has `values` by well and a `unit`."""

from collections.abc import Iterator
from typing import Any

from benchgate.model.data import JsonObject

_WAVELENGTHS = ("wavelength_nm", "excitation_nm", "emission_nm")
READING_COLUMNS = (
    *("run_id", "at", "device_id", "capability_id", "simulated", "plate", *_WAVELENGTHS),
    *("well", "value", "unit"),
)


def is_reading(record: JsonObject) -> bool:
    result = record["result"]
    return (
        record["status"] == "succeeded"
        and isinstance(result.get("values"), dict)
        and "unit" in result
    )


def plate_of(record: JsonObject) -> Any:
    """The id of the plate that a reading is of, or the driver's own name for it."""
    return record["result"].get("container_id") or record["result"].get("plate_id")


def reading_rows(record: JsonObject) -> Iterator[tuple[Any, ...]]:
    """A row of `READING_COLUMNS` for each well of a run's record, if it is a reading."""
    if is_reading(record):
        request, result = record["request"], record["result"]
        run = (
            record["run_id"],
            record["finished_at"],
            request["device_id"],
            request["capability_id"],
        )
        plate = plate_of(record)
        shared = (*run, not record["physical_execution"], plate, *map(result.get, _WAVELENGTHS))
        for well, value in result["values"].items():
            yield *shared, well, value, result["unit"]
