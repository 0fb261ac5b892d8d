"""`export`: the record as tidy tables, one observation to a row, newest first."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from benchgate.cli.output import compact
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.readings import READING_COLUMNS, reading_rows
from benchgate.model.refusal import Refusal
from benchgate.model.tables.writing import ENCODING, csv_lines

Rows = Iterator[tuple[Any, ...]]

_RUN_COLUMNS = (
    *("run_id", "device_id", "capability_id", "status", "simulated"),
    *("submitted_at", "started_at", "finished_at"),
    *("error_code", "resolution", "arguments", "result"),
)
_TRANSFER_COLUMNS = (
    *("at", "run_id", "actor", "source", "source_id", "target", "target_id"),
    *("volume_ul", "samples", "outcome", "simulated"),
)


def export(given: Namespace) -> int:
    columns, rows_of = _TABLES[given.table]
    named = Path(given.output).suffix.lower() if given.output else ""
    as_lines = given.json or (given.format or named.lstrip(".")) in ("jsonl", "ndjson")
    with Terminal(given.lab) as lab:
        rows = rows_of(lab, given.device)
        lines: Iterator[str]
        if as_lines:
            lines = (json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        else:
            rows = chain(list(islice(rows, 1)), rows)  # A refusal comes before the headings.
            lines = csv_lines(chain([columns], (map(_cell, row) for row in rows)))
        if given.output:
            write_new(Path(given.output), lines, "utf-8" if as_lines else ENCODING)
        else:
            sys.stdout.buffer.writelines(line.encode() for line in lines)
    return 0


def write_new(path: Path, lines: Iterable[str], encoding: str) -> None:
    """Write a file that does not exist yet. One that is cut short is removed again."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise Refusal("invalid_arguments", f"An export is text, so call it {path.stem}.csv.")
    file = path.open("x", encoding=encoding, newline="")
    try:
        with file:
            file.writelines(lines)
    except BaseException:
        path.unlink()
        raise


def _cell(value: Any) -> Any:
    return compact(value) if isinstance(value, dict | list) else value


def _records(lab: Terminal, device_id: str | None) -> Iterator[JsonObject]:
    return lab.paged("list_executions", "runs", device_id=device_id, limit=200)


def _resolution(record: JsonObject) -> str | None:
    resolution = record["completion_evidence"]["details"].get("resolution")
    return resolution["outcome"] if resolution else None


def _runs(lab: Terminal, device_id: str | None) -> Rows:
    for run in _records(lab, device_id):
        request, error_code = run["request"], run["error"] and run["error"]["code"]
        yield (
            *(run["run_id"], request["device_id"], request["capability_id"], run["status"]),
            not run["physical_execution"],
            *(run["submitted_at"], run["started_at"], run["finished_at"]),
            *(error_code, _resolution(run), run["effective_arguments"], run["result"]),
        )


def _transfers(lab: Terminal, device_id: str | None) -> Rows:
    """A transfer that was in doubt has the outcome that an operator gave its run, if any has."""
    if device_id:
        lab.list_executions(device_id, limit=1)  # A mistyped id must not read as "no transfers".
    simulated = cache(lambda labware_id: not lab.get_container(labware_id)["physical"])
    resolution = cache(lambda run_id: _resolution(lab.get_execution(run_id)))
    for entry in lab.paged("list_transfers", "transfers", limit=1000):
        if device_id and not entry["target_address"].startswith(f"{device_id}/"):
            continue
        outcome = "completed" if entry.get("run_id") else "by_hand"
        if entry["data"].get("uncertain"):
            outcome = resolution(entry["run_id"]) or "unknown"
        yield (
            *(entry["at"], entry.get("run_id"), entry["actor"]),
            *(entry["source_address"], entry["source"], entry["target_address"], entry["target"]),
            *(entry["data"]["volume_ul"], entry.get("samples", []), outcome),
            simulated(entry["target"].partition("/")[0]),
        )


def _readings(lab: Terminal, device_id: str | None) -> Rows:
    @cache
    def named(plate: str | None) -> tuple[str | None, str | None]:
        try:
            labware = lab.get_container(plate) if LABWARE_ID.fullmatch(str(plate)) else {}
        except Refusal as refusal:  # A driver's own name for a plate may look like one of our ids.
            if refusal.code != "unknown_container":
                raise
            labware = {}
        return labware.get("name"), labware.get("barcode")

    for record in _records(lab, device_id):
        for row in reading_rows(record):
            yield *row, *named(row[READING_COLUMNS.index("plate")])


_TABLES: dict[str, tuple[tuple[str, ...], Callable[[Terminal, str | None], Rows]]] = {
    "runs": (_RUN_COLUMNS, _runs),
    "transfers": (_TRANSFER_COLUMNS, _transfers),
    "readings": ((*READING_COLUMNS, "plate_name", "barcode"), _readings),
}
