"""`export`: the record as tidy tables, one observation to a row, or as one plan's .eln file."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchgate.cli.export.files import write_new
from benchgate.cli.export.tables import Download, as_csv
from benchgate.cli.export.times import Period, period_of
from benchgate.cli.output import say
from benchgate.cli.terminal import Terminal
from benchgate.model.tables.writing import ENCODING

__all__ = ["export", "write_new"]


def export(given: Namespace) -> int:
    for name in ("plan", "device", "output"):
        if getattr(given, name) == "":  # An unset shell variable must not mean "everything".
            given.usage_error(f"--{name} is empty")
    try:
        period = period_of(given.since, given.until)
    except ValueError as error:
        given.usage_error(str(error))
    if given.table == "experiment":
        _experiment(given, period)
    else:
        _table(given, period)
    return 0


def _table(given: Namespace, period: Period) -> None:
    named = Path(given.output).suffix.lower() if given.output else ""
    if named == ".eln":
        given.usage_error("an .eln file is written by: export experiment --plan ID")
    as_lines = given.json or (given.format or named.lstrip(".")) in ("jsonl", "ndjson")
    with Terminal(given.lab) as lab:
        filters = {"plan_id": given.plan, "device_id": given.device, **period._asdict()}
        table = Download(lab, given.table, **filters)
        lines: Iterator[str] = (json.dumps(row) + "\n" for row in table.rows())
        if not as_lines:
            lines = as_csv(table.columns, table.rows())
        if given.output:
            write_new(Path(given.output), lines, "utf-8" if as_lines else ENCODING)
        else:
            sys.stdout.buffer.writelines(line.encode() for line in lines)
            sys.stdout.flush()
    if not table.count:  # So no row carries the head.
        say(
            f"There are no such {given.table}. The journal's head is {table.head['hash']}.",
            sys.stderr,
        )
    if any(period):
        say(f"The period is {period}.", sys.stderr)


def _experiment(given: Namespace, period: Period) -> None:
    if not (given.plan and given.output and Path(given.output).suffix.lower() == ".eln"):
        given.usage_error("an experiment needs --plan ID and --output FILE.eln")
    if any(period) or given.device or given.format:
        given.usage_error("an experiment is a plan's whole record: it takes no filter or format")
    from benchgate.cli.export.eln import write_experiment

    with Terminal(given.lab) as lab:
        write_experiment(lab, given)
