"""`export`: the record as tidy tables, one observation to a row, newest first."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import chain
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
    *(
        "submitted_at",
        "started_at",
        "finished_at",
        "error_code",
        "resolution",
        "arguments",
        "result",
    ),
)
_TRANSFER_COLUMNS = (
    *("at", "run_id", "actor", "source", "source_id", "target", "target_id"),
    *("volume_ul", "samples", "outcome", "simulated"),
)


def export(given: Namespace) -> int:
    columns, rows_of = _TABLES[given.table]
    named = Path(given.output).suffix.lower() if given.output else ""
    as_lines = given.json or (given.format or named.lstrip(".")) in ("jsonl", "ndjson")
    with Terminal(given) as lab, ExitStack() as stack:
        rows = rows_of(lab, given.device)
        first = next(rows, None)  # A refusal comes before any file is made.
        rows = chain([first] if first else (), rows)
        raw = (
            stack.enter_context(Path(given.output).open("xb"))
            if given.output
            else sys.stdout.buffer
        )
        encoding = ENCODING if given.output and not as_lines else "utf-8"
        text = io.TextIOWrapper(raw, encoding, newline="")
        if as_lines:
            text.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        else:
            text.writelines(csv_lines(chain([columns], (map(_cell, row) for row in rows))))
        text.detach()
    return 0


def _cell(value: Any) -> Any:
    return compact(value) if isinstance(value, dict | list) else value


def _paged(fetch: Callable[[str | None], JsonObject], key: str) -> Iterator[JsonObject]:
    page = fetch(None)
    yield from page[key]
    while page["next_cursor"]:
        page = fetch(page["next_cursor"])
        yield from page[key]


def _records(lab: Terminal, device_id: str | None) -> Iterator[JsonObject]:
    return _paged(lambda cursor: lab.list_executions(device_id, None, 200, cursor), "runs")


def _resolution(record: JsonObject) -> str | None:
    outcome: str | None = (
        record["completion_evidence"]["details"].get("resolution", {}).get("outcome")
    )
    return outcome


def _runs(lab: Terminal, device_id: str | None) -> Rows:
    for run in _records(lab, device_id):
        request = run["request"]
        yield (
            *(run["run_id"], request["device_id"], request["capability_id"], run["status"]),
            not run["physical_execution"],
            *(run["submitted_at"], run["started_at"], run["finished_at"]),
            *(
                (run["error"] or {}).get("code"),
                _resolution(run),
                run["effective_arguments"],
                run["result"],
            ),
        )


def _transfers(lab: Terminal, device_id: str | None) -> Rows:
    """A transfer that was in doubt has the outcome that an operator gave its run, if any has."""
    if device_id:
        lab.list_executions(device_id, limit=1)  # A mistyped id must not read as "no transfers".
    simulated = cache(lambda labware_id: not lab.get_container(labware_id)["physical"])
    resolution = cache(lambda run_id: _resolution(lab.get_execution(run_id)))
    for entry in _paged(lambda cursor: lab.list_transfers(1000, cursor), "transfers"):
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
