import asyncio
import json
import math
import random
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import ANY

import psutil
import pytest
from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from benchgate.config.folder import ConfigError
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import ClockSaved, HistoryAdded, KeyVoided
from benchgate.journal.reader import Reader
from benchgate.journal.search import RunFilter, runs_with
from benchgate.journal.sqlite import StorageFailed, WriteRejected, connect
from benchgate.model.run import ExecutionRecord, ExecutionRequest, RunMetadata
from tests.support.journals import rows_of

pytestmark = pytest.mark.anyio

TERMS = RunMetadata(submitted_by="test", deadline_s=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.sqlite"


@pytest.fixture
async def journal(path):
    journal = Journal(path)
    yield journal
    await journal.close()


def said(kind):
    return changes.event(kind, "test")


def kinds_in(reader):
    return [event.kind for event in reader.events_after(0, 1000)]


def kinds(journal):
    return journal.read_blocking(kinds_in)


@contextmanager
def no_room_beyond(size):
    """No file of this process can be written past a size."""
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, before)


async def test_it_is_a_fully_synced_write_ahead_log(journal, path):
    with closing(connect(path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_changes_are_written_in_the_order_given(journal):
    commits = []
    for number in range(0, 200, 2):
        journal.write_soon(said(str(number)))
        commits.append(journal.commit(said(str(number + 1))))
        await asyncio.sleep(0)
    await asyncio.gather(*commits)
    assert kinds(journal) == [str(number) for number in range(200)]


async def test_without_room_a_commit_is_dropped_whole_and_what_was_queued_waits(journal):
    journal.write_soon(said("kept"))
    with no_room_beyond(800_000), pytest.raises(StorageFailed) as caught:
        await journal.commit(said("dropped"), said("x" * 1_000_000))
    assert (type(caught.value), journal.writer.failing) == (StorageFailed, True)
    events, _ = await journal.await_events_after(0, 10, 20)
    assert [event.kind for event in events] == ["kept"]
    assert not journal.writer.failing


BUGS = {
    "wrong type": KeyVoided("pump", 1),
    "no JSON type": ClockSaved(object()),
    "not JSON": HistoryAdded(1, None, "well", Raw(b"{")),
    "NaN in a column": ClockSaved(math.nan),
    "surrogate in a column": KeyVoided("pump", "\ud83d"),
    "surrogate in JSON": changes.fact_changed("fact", "\ud83d"),
    "infinity in a record": changes.fact_changed("fact", replace(TERMS, deadline_s=math.inf)),
}


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
async def test_a_change_that_cannot_be_stored_fails_alone(journal, bug):
    busy = journal.commit()
    before = journal.commit(said("before"))
    rejected = journal.commit(said("rejected"), bug)
    journal.write_soon(said("queued"), bug, said("queued too"))
    await asyncio.gather(busy, before, journal.commit(said("after")))
    assert type(rejected.exception()) is WriteRejected
    assert kinds(journal) == ["before", "queued", "journal.dropped", "queued too", "after"]
    assert journal.read_blocking(Reader.events_after, 2, 1)[0].data == {
        "change": bug.__struct_config__.tag,
        "cause": ANY,
    }
    assert (journal.writer.failing, journal.writer.idle) == (False, True)
    assert await journal.read(Reader.facts, changes.INCOMPLETE)


async def test_a_change_that_does_not_fit_the_tables_is_left_out_alone_and_reported(journal):
    first, clash = (HistoryAdded(1, None, target, Raw(b"{}")) for target in ("first", "clash"))
    await journal.commit(first, said("before"), clash, said("after"))
    assert await journal.read(Reader.rows, "SELECT target FROM history") == [("first",)]
    (dropped,), _ = await journal.await_events_after(2, 10, 20)
    assert (dropped.kind, dropped.data["change"]) == ("journal.dropped", "history.added")
    assert kinds(journal) == ["before", "after", "journal.dropped"]
    assert await journal.read(Reader.facts, changes.INCOMPLETE)


async def test_a_dropped_event_leaves_the_state_complete(journal):
    journal.write_soon(changes.event("odd", "test", note="\ud83d"))
    await journal.commit()
    assert (kinds(journal), await journal.read(Reader.facts, changes.INCOMPLETE)) == (
        ["journal.dropped"],
        {},
    )


async def test_a_journal_that_cannot_have_a_write_ahead_log_is_refused(path, monkeypatch):
    def without_shared_memory(path):
        return sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)

    monkeypatch.setattr("benchgate.journal.format.connect", without_shared_memory)
    with pytest.raises(ConfigError, match="write-ahead log"):
        Journal(path)


async def test_a_commit_goes_ahead_when_its_waiter_gives_up(journal):
    journal.commit(said("sent")).cancel()
    await journal.commit()
    assert kinds(journal) == ["sent"]


async def test_the_file_is_grown_ahead_of_use_and_nothing_is_stored_by_that(journal, path):
    journal.writer.grow_file()
    await journal.commit(said("before"))
    wal_bytes = path.with_name(f"{path.name}-wal").stat().st_size
    await journal.commit(said("after"))
    assert path.with_name(f"{path.name}-wal").stat().st_size == wal_bytes > 4_000_000
    assert kinds(journal) == ["before", "after"]
    assert rows_of(path, "SELECT number FROM log") == [(1,), (2,), (3,)]
    assert rows_of(path, "PRAGMA page_count") < [(100,)]


async def test_a_file_that_cannot_grow_fails_nothing_else(journal):
    with no_room_beyond(800_000):  # As under a quota.
        busy = journal.commit(said("before"))
        journal.writer.grow_file()
        await asyncio.gather(busy, journal.commit(said("meanwhile")))
    assert not journal.writer.failing
    assert kinds(journal) == ["before", "meanwhile"]


async def test_closing_writes_what_was_kept(path):
    first = Journal(path)
    first.write_soon(said("last words"))
    await first.close()
    second = Journal(path)
    assert kinds(second) == ["last words"]
    await second.close()


def run_numbered(number, request=None, **fields):
    request = request or ExecutionRequest("pump", "pump.dose", {"volume": number})
    return ExecutionRecord(
        run_id=str(number),
        request=request,
        descriptor_revision="",
        capability_version="1",
        backend_id="pump",
        execution_mode="mock",
        physical_execution=False,
        submitted_at="",
        updated_at="",
        **{"effective_arguments": request.arguments} | fields,
    )


def run_added(number, record, terms=TERMS):
    return changes.run_added(number, record, terms, Raw(encode(record.effective_arguments)))


async def test_a_run_comes_back_with_both_kinds_of_arguments(journal):
    for number, effective in enumerate([{}, {"volume": 2.0}, {"volume": 3, "speed": 1}], 1):
        record = run_numbered(number, effective_arguments=effective)
        moved = record.moved("running", "later")
        journal.write_soon(run_added(number, record, TERMS), changes.run_changed(number, moved))
        await journal.commit()
        assert repr(journal.read_blocking(Reader.run, record.run_id).record) == repr(moved)


async def test_a_big_run_comes_back_whole(journal):
    deep = json.loads("[" * 240 + "1e300" + "]" * 240)
    moves = [{"well": f"é{n}", "volume": n / 7, "count": 10**20 + n} for n in range(20_000)]
    request = ExecutionRequest("pump", "pump.dose", {"label": "needle", "moves": moves})
    record = run_numbered(1, request, result={"moves": moves, "deep": deep})
    await journal.commit(run_added(1, record, TERMS))
    assert (await journal.read(Reader.run, "1")).record == record
    assert await journal.read(runs_with, {"needle"}, RunFilter(2, None, None), 5) == [1]


async def test_a_read_off_the_loop_sees_one_moment_while_the_loop_writes(journal):
    loop = asyncio.get_running_loop()

    async def write():
        await journal.commit(said("meanwhile"))

    def twice(reader):
        first = kinds_in(reader)
        asyncio.run_coroutine_threadsafe(write(), loop).result(20)
        return first, kinds_in(reader)

    await journal.commit(said("before"))
    assert await journal.read(twice) == (["before"], ["before"])
    assert await journal.read(kinds_in) == ["before", "meanwhile"]


async def test_each_device_has_the_state_revision_of_its_latest_run(journal):
    assert await journal.read(Reader.state_revisions) == {}
    for number, device_id in enumerate("bacbab", 1):
        record = run_numbered(number, ExecutionRequest(device_id, "pump.dose", {}))
        metadata = replace(TERMS, state_revision=10 - number)
        await journal.commit(run_added(number, record, metadata))
    assert await journal.read(Reader.state_revisions) == {"a": 5, "b": 4, "c": 7}


async def test_every_unreleased_run_is_found_on_either_side_of_a_batch(journal):
    chance, unreleased = random.Random(1), set()
    for number in range(1, 700):
        journal.write_soon(run_added(number, run_numbered(number), TERMS))
        unreleased.add(number)
        for ended in [each for each in sorted(unreleased) if chance.random() < 0.02]:
            record = run_numbered(ended, status="succeeded", device_released=True)
            journal.write_soon(changes.run_changed(ended, record))
            unreleased.remove(ended)
        if number % 32 in (0, 1):
            await journal.commit()
            found = await journal.read(Reader.unreleased_runs)
            assert [run.number for run in found] == sorted(unreleased)
            waiting = RunFilter(number + 1, "pump", "accepted")
            numbers = await journal.read(runs_with, {"dose"}, waiting, 1000)
            assert numbers == sorted(unreleased, reverse=True)


async def test_a_journal_from_a_newer_version_is_refused_untouched(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="Upgrade benchgate"):
        Journal(path)
    assert path.read_bytes() == before


async def test_a_file_that_is_no_journal_is_refused_untouched(path):
    path.write_text("not a database " * 100)
    with pytest.raises(ConfigError, match="cannot be opened"):
        Journal(path)
    assert path.read_text() == "not a database " * 100
