"""Each table's columns, and where its rows come from. No column is ever removed or moved."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchgate.api.records import Table
from benchgate.journal import selection
from benchgate.journal.selection import KeyRange, Selection, Source
from benchgate.lab.records import plan_rows, rows
from benchgate.lab.records.lookups import PEOPLE_COLUMNS, Lookups
from benchgate.model.data import JsonObject
from benchgate.model.readings import READING_COLUMNS

Keys = Callable[[Lookups, Selection, KeyRange | None, int], tuple[list[int], KeyRange]]


class TableSpec(NamedTuple):
    columns: tuple[str, ...]
    keys: Keys
    """The highest keys that are wanted within a range, as `chosen_keys` gives them."""
    rows: Callable[[Lookups, int, int], Iterator[JsonObject]]
    """The rows for one key, after skipping some."""
    lost_in_restore: Callable[[Lookups, Selection], bool] = lambda lookups, wanted: False
    """Whether a restore may have left out some of the rows that are wanted."""


def _keys(
    source: Source, lookups: Lookups, wanted: Selection, within: KeyRange | None, limit: int
) -> tuple[list[int], KeyRange]:
    return selection.chosen_keys(lookups.journal, source, wanted, within, limit)


def _lost_work(lookups: Lookups, wanted: Selection) -> bool:
    return lookups.past.lost_in_restore(wanted)


def _lost_corrections(lookups: Lookups, wanted: Selection) -> bool:
    later = selection.may_lack_later_corrections(lookups.journal, wanted)
    return later or _lost_work(lookups, wanted)


TABLES: dict[Table, TableSpec] = {
    "runs": TableSpec(
        (
            *("run_id", "device_id", "capability_id", "status", "simulated"),
            *("submitted_at", "started_at", "finished_at"),
            *("error_code", "resolution", "arguments", "result"),
            *PEOPLE_COLUMNS,
            *("resolved_by", "error_message", "labware"),
            *("mode", "backend_id", "descriptor_revision"),
            *("review_hash", "reviewed_by", "reviewed_at", "journal_head"),
        ),
        partial(_keys, selection.RUNS),
        rows.of_run,
    ),
    "transfers": TableSpec(
        (
            *("at", "run_id", "actor", "source", "source_id", "target", "target_id"),
            *("volume_ul", "samples", "outcome", "simulated"),
            *PEOPLE_COLUMNS,
            *("source_name", "source_barcode", "target_name", "target_barcode", "journal_head"),
            "on_beads",
        ),
        partial(_keys, selection.TRANSFERS),
        rows.of_transfer,
        _lost_work,
    ),
    "readings": TableSpec(
        (
            *(*READING_COLUMNS, "plate_name", "barcode"),
            *PEOPLE_COLUMNS,
            *("samples", "booked_ul", "uncertain", "journal_head"),
        ),
        partial(_keys, selection.READINGS),
        rows.of_reading,
    ),
    "corrections": TableSpec(
        (
            *("at", "kind", "actor", "note", "container", "container_id", "plate_name", "barcode"),
            *("before", "after", "complete", "simulated", "run_id"),
            *(*PEOPLE_COLUMNS, "journal_head", "details"),
        ),
        partial(_keys, selection.CORRECTIONS),
        rows.of_correction,
        _lost_corrections,
    ),
    "events": TableSpec(
        (
            *("id", "at", "kind", "actor", "device_id", "run_id", "data", "simulated"),
            *(*PEOPLE_COLUMNS, "journal_head"),
        ),
        partial(_keys, selection.EVENTS),
        rows.of_event,
        _lost_work,
    ),
    "steps": TableSpec(
        (
            *("number", "step_id", "summary", "status", "simulated", "started_at", "finished_at"),
            *("run_id", "earlier_run_ids", "decided_by", "error", "resolution", "resolved_by"),
            *("moves_left_out", "short_wells", "written", "journal_head"),
        ),
        plan_rows.step_keys,
        plan_rows.of_steps,
    ),
    "plates": TableSpec(
        (
            *("moment", "at", "plate", "plate_name", "barcode", "type", "simulated"),
            *("well", "row", "column", "booked_ul", "samples", "traces", "uncertain", "or_else"),
            "journal_head",
        ),
        plan_rows.plate_keys,
        plan_rows.of_plate,
    ),
}
