"""A filtered export costs the same however long the history around its rows is."""

from contextlib import closing

import pytest
from msgspec.json import encode

from benchgate.journal import selection
from benchgate.journal.reader import Reader
from benchgate.journal.selection import Selection, chosen_keys
from benchgate.journal.tables import open_tables
from benchgate.model.plans.state import PlanState

AT = "2027-01-{:02}T00:00:00.000000+00:00".format
PLAN = PlanState(
    plan_id="p", name="p", submitted_by="a", submitted_at=AT(15), finished_at=AT(15), step_count=1
)


def add_work(tables, day, device_id, plan_id=None):
    run_id, at = f"run-{tables.total_changes}", AT(day)
    labware_id = f"lw-{device_id:0>12}"
    record = {"submitted_at": at, "finished_at": at, "result": {"values": {}}}
    terms = {"plan_id": plan_id, "labware_ids": [labware_id]}
    tables.execute(
        "INSERT INTO runs (run_id, device_id, status, unreleased, terms, record, arguments) "
        "VALUES (?, ?, 'succeeded', 0, ?, ?, '{}')",
        (run_id, device_id, encode(terms).decode(), encode(record).decode()),
    )
    event = (at, device_id, run_id)
    tables.execute("INSERT INTO events VALUES (NULL, ?, 'run.accepted', 'a', ?, ?, '{}')", event)
    for kind, source, more in (("transfer", "x", {"run_id": run_id}), ("set", None, {})):
        entry = {"at": at, "kind": kind, "target_address": f"{device_id}/plate"} | more
        row = (source, labware_id, encode(entry).decode())
        tables.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, NULL, NULL)", row)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    with closing(open_tables(tmp_path_factory.mktemp("tables") / "tables.sqlite")) as connection:
        connection.execute("BEGIN")
        for work in [(1, "busy")] * 1000 + [(15, "rare", "p")] + [(30, "busy", "q")] * 1000:
            add_work(connection, *work)
        yield connection


@pytest.mark.parametrize("source", ["RUNS", "READINGS", "EVENTS", "TRANSFERS", "CORRECTIONS"])
@pytest.mark.parametrize(
    "wanted",
    [
        Selection(AT(14), AT(16)),
        Selection(device_id="rare"),
        Selection(plan=PLAN),
        Selection(AT(1), AT(30), "rare", PLAN),
    ],
    ids=["time", "device", "plan", "all"],
)
def test_one_row_is_found_in_fewer_instructions_than_there_are_rows(tables, source, wanted):
    instructions = []
    tables.set_progress_handler(lambda: instructions.append(1), 1)
    keys, _ = chosen_keys(Reader(tables), getattr(selection, source), wanted, None, 100)
    assert keys == [{"TRANSFERS": 2001, "CORRECTIONS": 2002}.get(source, 1001)]
    assert len(instructions) < 1000
