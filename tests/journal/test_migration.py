"""From format 1 to format 2, on files that the first release wrote."""

import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

from benchgate.config.folder import ConfigError
from benchgate.journal.format import open_format, tables_of
from benchgate.journal.offline import writing
from tests.journal.stored_labs import FORMATS, lab_like
from tests.journal.test_journal import no_room_beyond
from tests.journal.write_stored_lab import WORKLIST
from tests.support.command import cli, printed
from tests.support.journals import content_of, delete, opened, rows_of
from tests.support.labs import dose, refused
from tests.support.robots import transfer, volumes

KILLED = FORMATS / "1-killed" / "killed.zip"


def unpacked(source, folder):
    folder.mkdir(mode=0o700)
    if source.suffix == ".zip":
        shutil.unpack_archive(source, folder)
    else:
        shutil.copy(source, folder)
    return folder / "journal.sqlite"


def rows_of_format_1(journal):
    """Each table as format 2 has it, in which a few columns and names differ."""
    with opened(journal) as old:
        content = content_of(old)
    del content["indexed_runs"], content["words"]
    content["initial_labware"] = content.pop("furnished")
    content["runs"] = [(*row[:6], *row[8:]) for row in content["runs"]]
    content["history"] = [(*row, None, None) for row in content["history"]]
    content["spending"] = [(n, *row) for n, row in enumerate(content["spending"], 1)]
    return content


def migrated_rows(journal, like):
    open_format(journal)
    with writing(journal) as derived:
        content = content_of(derived.connection)
    content["facts"] = [row for row in content["facts"] if row[0] != "migrated/2"]
    return {table: content[table] for table in like}


@pytest.mark.parametrize(
    "source",
    [KILLED, KILLED.with_name("backup.zip"), *sorted(FORMATS.glob("1*/journal.sqlite"))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_row_of_every_table_is_kept(tmp_path, source):
    due = rows_of_format_1(unpacked(source, tmp_path / "old"))
    assert migrated_rows(unpacked(source, tmp_path / "new"), due) == due


def test_the_killed_lab_has_rows_in_every_table_and_most_are_only_in_its_wal_file(tmp_path):
    assert all(rows_of_format_1(unpacked(KILLED, tmp_path / "whole")).values())
    journal = unpacked(KILLED, tmp_path / "bare")
    journal.with_suffix(".sqlite-wal").unlink()
    assert rows_of(journal, "SELECT * FROM runs") == []


def assert_it_remembers(lab):
    assert lab.agent.run(**dose(key="first dose"))["status"] == "succeeded"
    with refused("key_voided"):
        lab.agent.run(**dose(key="void"))
    plan = lab.agent.get_plan(lab.agent.settle("pump", "assay")["plan_id"])
    assert (plan["status"], plan["steps"][0]["status"]) == ("paused", "succeeded")
    assert lab.agent.inspect_device("pump")["budgets"][0]["remaining"] == 85
    assert len(lab.agent.search_executions(query="dose")["runs"]) == 2
    with refused("already_run"):
        lab.agent.submit_worklist(device_id="pipette", text=WORKLIST)
    assert not [line for line in lab.sent() if line.startswith("dose")]
    assert printed(lab, "verify")["tables_checked"]


@pytest.mark.parametrize("name", ["1-killed", "2"])
def test_a_lab_that_was_killed_in_a_transfer_goes_on(new_lab, name):
    lab = lab_like(new_lab, name)
    unpacked(FORMATS / name / "killed.zip", lab.folder.state)
    assert ("still in format 1" in cli(lab, "verify").stderr) == (name == "1-killed")
    assert_it_remembers(lab)
    held = lab.agent.settle("left", "cut short")["run"]
    steps = lab.agent.inspect_execution(held["run_id"])["steps"]
    assert [step["status"] for step in steps] == ["completed", "unknown"]
    assert volumes(lab.agent, "007/A2", "007/B3", "0042/A1") == [(50, 40), 48.5, 12.5]
    with refused("device_busy", held["run_id"]):
        lab.agent.run(**transfer("left", ("A1", "B1", 5)))
    operator = lab.client(token=(lab.folder.state / "token.txt").read_text())
    operator.resolve_execution(held["run_id"], "completed", "I looked.")
    assert volumes(lab.agent, "007/A2") == [40]


@pytest.mark.parametrize(
    ("name", "journal", "run_count"),
    [("1-killed", True, 1), ("1-killed", False, 0), ("2", True, 1)],
)
def test_a_stored_backup_restores(new_lab, name, journal, run_count):
    lab = lab_like(new_lab, name)
    if journal:
        unpacked(FORMATS / name / "killed.zip", lab.folder.state)
    restored = printed(lab, "restore", FORMATS / name / "backup.zip")
    assert (restored["source"], restored["run_count"]) == (
        "complete" if journal else "missing",
        run_count,
    )
    assert_it_remembers(lab)


def test_a_journal_of_format_1_is_backed_up_as_it_is(new_lab):
    lab = lab_like(new_lab, "1-killed")
    journal = unpacked(KILLED, lab.folder.state)
    assert printed(lab, "backup", lab.root / "lab.zip")["head"] is None
    with zipfile.ZipFile(lab.root / "lab.zip") as backup:
        copy = backup.extract("journal.sqlite", lab.root)
    assert rows_of_format_1(copy) == rows_of_format_1(journal)


KILLED_AT_A_STATEMENT = """
import asyncio, os, re, signal, sqlite3, sys
from pathlib import Path
from benchgate.journal import format_2, tables
from benchgate.journal.journal import Journal

format_2.ENTRY_BYTES = tables.BATCH_BYTES = 4000
connect, left = sqlite3.connect, int(sys.argv[3])

def count(statement):
    global left
    if re.search(sys.argv[2], statement) and not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)

def watched(path, **options):
    connection = connect(path, **options)
    if path != ":memory:":
        connection.execute("PRAGMA cache_size = 1")  # As for a journal larger than the cache.
        connection.set_trace_callback(count)
    return connection

async def main():
    Journal(Path(sys.argv[1]))

sqlite3.connect = watched
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("statement", "count", "version"),
    [
        ("^INSERT INTO log", 3, 1),
        ("^DROP TABLE plans", 1, 1),
        ("^COMMIT", 1, 1),
        ("^VACUUM", 1, 2),
        ("CREATE TABLE wells", 1, 2),
        ("^UPDATE head", 1, 2),
        ("^UPDATE head", 4, 2),
    ],
)
def test_a_kill_in_the_migration_or_in_the_deriving_after_it_loses_nothing(
    tmp_path, statement, count, version
):
    due = rows_of_format_1(unpacked(KILLED, tmp_path / "old"))
    journal = unpacked(KILLED, tmp_path / "new")
    command = [sys.executable, "-c", KILLED_AT_A_STATEMENT, journal, statement, str(count)]
    assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL
    left = shutil.copytree(journal.parent, tmp_path / "left") / journal.name
    assert rows_of(left, "PRAGMA user_version") == [(version,)]
    if version == 1:
        assert rows_of_format_1(left) == due
    assert migrated_rows(journal, due) == due


def test_without_room_the_migration_says_so_and_changes_nothing(tmp_path):
    journal = unpacked(KILLED.with_name("journal.sqlite"), tmp_path / "lab")
    due = rows_of_format_1(journal)
    with no_room_beyond(60_000), pytest.raises(ConfigError, match="needs free space"):
        open_format(journal)
    assert rows_of_format_1(journal) == due == migrated_rows(journal, due)


@pytest.mark.parametrize("length", [10, 2**21])
def test_a_row_that_could_not_be_read_back_stops_the_migration(tmp_path, length):
    journal = unpacked(KILLED, tmp_path / "lab")
    rows_of(journal, "UPDATE runs SET arguments = ? WHERE number = 2", '["' + "x" * length)
    due = rows_of_format_1(journal)
    with pytest.raises(ConfigError, match="is damaged"):
        open_format(journal)
    assert rows_of_format_1(journal) == due


def test_tables_of_another_journal_are_not_taken_for_a_migrated_ones(tmp_path):
    journal = unpacked(FORMATS / "2" / "journal.sqlite", tmp_path / "lab")
    migrated_rows(journal, ())
    delete(journal)
    shutil.copy(FORMATS / "1" / "journal.sqlite", journal)
    due = rows_of_format_1(journal)
    assert tables_of(journal).exists()
    assert migrated_rows(journal, due) == due
