"""The tables have what the log has, however it was derived and whatever befell them."""

import random
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from msgspec import Raw
from msgspec.structs import fields

from benchgate.config.folder import ConfigError
from benchgate.journal import kinds, log
from benchgate.journal.format import tables_of
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.journal.seal import keeping_seal
from benchgate.journal.sqlite import StorageFailed
from benchgate.journal.tables import create_tables, derive
from benchgate.model.audit import Head
from tests.journal.test_journal import kinds_in, no_room_beyond, said
from tests.support.command import cli, printed
from tests.support.journals import content_of, delete, opened, rows_of, tables
from tests.support.labs import MOCK_PUMP, dose, full_disk, refused, shut_down, until

STORED = Path(__file__).with_name("formats") / "2" / "journal.sqlite"
PAGE = 4096


def derived(entries, cuts):
    """The tables, and the changes that did not fit them."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        create_tables(connection)
        batches = (entries[a:b] for a, b in pairwise([0, *sorted(cuts), len(entries)]))
        faults = [change for batch in batches for change, _ in derive(connection, batch)]
        return content_of(connection), faults


def any_change(chance, kind, numbers):
    """Few keys are used, so that changes to one row meet in every order."""

    def value(field):
        if field.type is Raw:
            name = chance.choice("abc")
            text = f'{{"n":{chance.random()},"samples":["{name}"],"own":{{"{name}":1}}}}'
            return Raw("null" if field.name in ("sign_in", "review") and name == "a" else text)
        if field.name == "status":
            return chance.choice(("accepted", "accepted", "running", "succeeded"))
        if field.name in ("run_id", "plan_id", "idempotency_key", "at"):
            return str(chance.random())
        choices = {int: range(1, numbers), bool: (False, True), float: (1.5, 2.5), str: "abc"}
        return chance.choice(choices.get(field.type, ("a", "b", None)))

    return kind(*map(value, fields(kind)))


@pytest.mark.parametrize("numbers", [4, 30])
def test_any_changes_give_the_same_tables_in_any_batches_as_one_by_one(numbers):
    chance, every_kind = random.Random(numbers), kinds.Change.__subclasses__()
    of_runs = [kind for kind in every_kind if kind.__name__.startswith("Run")]
    for some in [every_kind, of_runs] * 15:
        changes = [any_change(chance, kind, numbers) for kind in chance.choices(some, k=60)]
        entries = [log.Entry(Head(n, ""), [change]) for n, change in enumerate(changes, 1)]
        due = derived(entries, range(1, 60))
        for count in (0, 3, 15):
            assert derived(entries, chance.sample(range(1, 60), count)) == due


def test_a_real_log_gives_the_same_tables_in_any_batches_as_one_by_one(tmp_path):
    with opened(shutil.copy(STORED, tmp_path)) as stored:
        entries = [entry for entry, _ in log.entries_after(stored, log.EMPTY)]
    singly = [log.Entry(entry.head, [change]) for entry in entries for change in entry.changes]
    due, chance = derived(singly, range(1, len(singly))), random.Random(1)
    assert (len(due[0]["runs"]), due[1]) == (5, [])
    for count in range(10):
        assert derived(entries, chance.sample(range(1, len(entries)), count)) == due


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Its tables are derived only when a query needs that."""
    monkeypatch.setattr("benchgate.journal.journal.DERIVING_S", 3600)
    return tmp_path / "journal.sqlite"


@pytest.mark.anyio
async def test_on_a_full_disk_a_query_sees_what_is_synced_and_commits_wait_for_the_tables(path):
    journal = Journal(path)
    await journal.commit(said("synced"))
    with no_room_beyond(0):
        assert await journal.read(kinds_in) == ["synced"]
        assert await journal.read_derived(kinds_in) == []
        events, _ = await journal.await_events_after(0, 10, 20)
        assert [event.kind for event in events] == ["synced"]
    with no_room_beyond(tables_of(path).with_suffix(".sqlite-wal").stat().st_size + 3 * PAGE):
        journal.write_soon(said("x" * 100_000))
        with pytest.raises(StorageFailed):
            await journal.commit(said("refused"))
    await journal.commit(said("later"))
    assert await journal.read(kinds_in) == ["synced", "x" * 100_000, "later"]
    await journal.close()


def erase(path, table):
    ((root,),) = rows_of(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    with path.open("r+b") as file:
        file.seek((root - 1) * PAGE)
        file.write(bytes(PAGE))


def edit_without_trigger(path):
    ((trigger,),) = rows_of(path, "SELECT sql FROM sqlite_master WHERE name = 'seal_events_delete'")
    for statement in ("DROP TRIGGER seal_events_delete", "DELETE FROM events", trigger):
        rows_of(path, statement)


HARMS = {
    "deleted": delete,
    "emptied": lambda path: path.write_bytes(b""),
    "not a database": lambda path: path.write_bytes(b"not a database " * 1000),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: 9 * PAGE]),
    "a page erased": lambda path: erase(path, "runs"),
    "outdated": lambda path: rows_of(path, "PRAGMA user_version = 5"),
    "a table dropped": lambda path: rows_of(path, "DROP TABLE events"),
    "no head": lambda path: rows_of(path, "DELETE FROM head"),
    "a wrong head": lambda path: rows_of(path, "UPDATE head SET entry = entry + 1"),
    "a row edited": lambda path: rows_of(path, "UPDATE runs SET device_id = 'x' WHERE number = 1"),
    "a row added": lambda path: rows_of(path, "INSERT INTO voided VALUES ('pump', 'key')"),
    "rows deleted": lambda path: rows_of(path, "DELETE FROM history"),
    "edited without its trigger": edit_without_trigger,
}


async def opened_once(path):
    journal = Journal(path)
    try:
        return await journal.read(lambda reader: content_of(reader.connection))
    finally:
        await journal.close()


@pytest.mark.anyio
@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
async def test_tables_that_cannot_be_used_are_derived_afresh(path, harm):
    shutil.copy(STORED, path)
    due = await opened_once(path)
    harm(tables_of(path))
    assert await opened_once(path) == due


@pytest.mark.anyio
@pytest.mark.parametrize("met_by", ["a query", "deriving"])
async def test_damage_in_tables_too_large_to_check_is_mended_by_a_restart(
    path, monkeypatch, met_by
):
    monkeypatch.setattr("benchgate.journal.sqlite.CHECKED_BYTES", 0)
    shutil.copy(STORED, path)
    before = len((await opened_once(path))["events"])
    erase(tables_of(path), "events")
    journal = Journal(path)
    if met_by == "deriving":
        await journal.commit(said("synced"))
    with pytest.raises((sqlite3.DatabaseError, StorageFailed), match="malformed"):
        await journal.read(Reader.last_event_id)
    await journal.close()
    assert len((await opened_once(path))["events"]) == before + (met_by == "deriving")
    assert not list(path.parent.glob("*-damaged"))


@pytest.mark.anyio
async def test_a_log_that_has_lost_what_the_tables_have_is_refused(path):
    shutil.copy(STORED, path)
    await opened_once(path)
    rows_of(path, "DELETE FROM log WHERE number > 30")
    with pytest.raises(ConfigError, match="lost or changed entry"):
        Journal(path)


def test_a_plain_run_is_two_entries_and_is_seen_at_once_on_a_full_disk_and_after_a_kill(new_lab):
    lab = new_lab(MOCK_PUMP)

    def entries_of(run):
        query = "SELECT count(*) FROM log WHERE instr(changes, ?)"
        return rows_of(lab.folder.journal, query, run["run_id"])[0][0]

    def found(run):
        return lab.agent.search_executions(query=run["run_id"][:8])["runs"] == [run]

    # One that lasts longer than a moment also has an entry to say that it is running.
    until(lambda: entries_of(lab.agent.run(**dose())) == 2, "a run of two entries")
    shut_down(lab)
    earlier = tables(lab).read_bytes()

    run = lab.agent.run(**dose(key="full"))
    with full_disk(lab):
        assert found(run)
        assert lab.agent.run(**dose(key="full")) == run
        with refused("storage_failed"):
            lab.agent.run(**dose())
    until(lambda: lab.agent.check_execution(dose())["ready"])
    run = lab.agent.run(**dose(7, "killed"))
    lab.kill_server()
    delete(tables(lab))
    tables(lab).write_bytes(earlier)  # As a power cut may leave them.
    assert printed(lab, "verify")["tables_checked"]
    assert found(run)
    assert (lab.agent.run(**dose(7, "killed")), lab.sent().count("dose 7")) == (run, 1)

    shut_down(lab)
    with opened(tables(lab)) as connection, keeping_seal(connection):  # As damage would.
        connection.execute("UPDATE runs SET terms = '{}'")
    assert "Start the server again" in cli(lab, "runs").stderr
    assert found(run)
    assert printed(lab, "verify")["ok"]
