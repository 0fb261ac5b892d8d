"""What a restore knows of the work that was done after its backup."""

import asyncio
import random
import re
import shutil
import time
from functools import partial
from pathlib import Path

import pytest

from benchgate import AsyncClient, Refusal
from benchgate.api.keys import new_key
from benchgate.journal.kinds import ClockSaved
from benchgate.journal.offline import writing
from tests.lab.plans import workcell
from tests.support.command import cli, printed
from tests.support.journals import delete, opened, rehash, rows_of, tables
from tests.support.labs import MOCK_PUMP, LiveLab, dose, refused, shut_down, stalled_run, until
from tests.support.robots import TWO_ROBOTS, stalled, transfer

BUDGET = "budgets.dose.volume = { max = 1000, window_s = 3600 }\n"
SERIES = {"name": "series", "steps": [dose(7)]}
PAGE = 4096
PIPETTE = """
[devices.pipette]
driver = "workcell:Pipette"
mode = "mock"
labware.picks = { type = "plate", volume_ul = 100 }
"""


def restore(lab, name="first"):
    return printed(lab, "restore", lab.root / f"{name}.zip")


def left(lab):
    return lab.agent.inspect_device("pump")["budgets"][0]["remaining"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A lab with two backups, and work before, between and after them. It spent 107 uL."""
    lab = LiveLab(tmp_path_factory.mktemp("worked") / "lab", MOCK_PUMP + BUDGET)
    try:
        lab.runs = {"early": lab.agent.run(**dose(10, "early"))}
        lab.agent.submit_plan({"name": "w", "steps": [{"manual": "Look."}, dose(3)]})
        printed(lab, "backup", lab.root / "first.zip")
        shutil.copytree(
            lab.folder.state, lab.root / "stale", ignore=shutil.ignore_patterns("*.json")
        )
        lab.runs["middle"] = lab.agent.run(**dose(20, "middle"))
        printed(lab, "backup", lab.root / "second.zip")
        lab.generated = new_key()
        lab.runs[lab.generated] = lab.agent.run(**dose(30, lab.generated))
        lab.plan = lab.agent.submit_plan(SERIES, idempotency_key="series", wait_s=25)
        assert lab.agent.settle("pump", "void")["outcome"] == "voided"
        for number in range(40):
            lab.runs[f"k{number}"] = lab.agent.run(**dose(1, f"k{number}"))
        shut_down(lab)
    finally:
        lab.end()
    return lab


@pytest.fixture
def lab(original, new_lab):
    lab = new_lab("")
    shutil.copytree(original.root, lab.root, dirs_exist_ok=True)
    lab.write("pump.log", "")
    return lab


def again(lab, run):
    return lab.agent.submit_execution(run["request"])


def doses(lab):
    return [line for line in lab.sent() if line.startswith("dose")]


@pytest.mark.parametrize("backups", [["first"], ["first", "second"], ["second", "first"]])
def test_later_work_is_never_done_again_and_stays_spent(original, lab, backups):
    for name in backups:
        restored = restore(lab, name)
        assert (restored["source"], restored["key_prefix"]) == ("complete", None)
    for key, run in original.runs.items():
        assert again(lab, run) == lab.agent.settle("pump", key)["run"] == run
    plan = lab.agent.submit_plan(SERIES, idempotency_key="series")
    assert (plan["plan_id"], plan["status"]) == (original.plan["plan_id"], "succeeded")
    assert lab.agent.settle("pump", "series")["plan_id"] == plan["plan_id"]
    with refused("key_voided"):
        lab.agent.run(**dose(key="void"))
    assert (doses(lab), left(lab)) == ([], 893)
    assert len(lab.agent.search_executions(query="dose", limit=100)["runs"]) == 44
    assert lab.agent.run(**dose(key="any new key"))["status"] == "succeeded"
    assert lab.agent.settle("pump", "never sent")["outcome"] == "voided"


def test_spending_keeps_its_age_by_the_clock_of_the_replaced_journal(lab):
    with opened(lab.folder.journal) as log:
        log.create_function("later", 1, partial(re.sub, r'[^:]+(?=,"amount":"30)', "8000"))
        log.execute("UPDATE log SET changes = later(changes)")
    rehash(lab.folder.journal)
    delete(tables(lab))
    with writing(lab.folder.journal) as journal:
        journal.write(ClockSaved(9000))
    restore(lab)
    assert left(lab) == 970


def remove(lab):
    delete(lab.folder.journal, tables(lab))


def empty(lab):
    remove(lab)
    lab.folder.journal.touch()


def start_afresh(lab):
    shutil.rmtree(lab.folder.state)
    lab.agent.run(**dose(1, "other"))
    shut_down(lab)
    lab.write("pump.log", "")


def go_stale(lab):
    remove(lab)
    for path in (lab.root / "stale").glob("journal.sqlite*"):
        shutil.copy(path, lab.folder.state)


@pytest.mark.parametrize(
    ("loss", "said"),
    [
        (remove, "no journal here"),
        (empty, "could not be read"),
        (start_afresh, "another lab's"),
        (go_stale, "has run elsewhere"),
    ],
)
def test_a_key_that_cannot_be_known_neither_acts_nor_is_voided(original, lab, loss, said):
    loss(lab)
    assert said in cli(lab, "restore", lab.root / "second.zip").stdout
    prefix = restore(lab, "second")["key_prefix"]  # A second restore must not forget the loss.
    assert again(lab, original.runs["middle"]) == original.runs["middle"]
    an_hour_ahead = f"{time.time_ns() + 3600 * 10**9:016x}-k"
    a_little_ahead = new_key()  # As a fast clock made it before the restore.
    step_key = f"plan/{original.plan['plan_id']}/1/1"
    for key in ("k1", original.generated, "void", "other", an_hour_ahead, a_little_ahead, step_key):
        with refused("key_unknown", prefix) as caught:
            lab.agent.run(**dose(key=key))
        assert caught.value.details == {"key_prefix": prefix}
        with refused("key_unknown"):
            lab.agent.settle("pump", key)
    with refused("key_unknown"):
        lab.agent.submit_plan(SERIES, idempotency_key="series")
    assert doses(lab) == []


def test_new_work_is_possible_when_keys_are_lost(original, lab):
    remove(lab)
    prefix = restore(lab)["key_prefix"]
    for asked in (dose(1), dose(2, f"{prefix}mine"), dose(2, f"{prefix}mine")):
        assert lab.agent.run(**asked)["status"] == "succeeded"
    assert lab.agent.submit_plan(SERIES, wait_s=25)["status"] == "succeeded"
    assert lab.agent.settle("pump", f"{prefix}unsent")["outcome"] == "voided"
    assert printed(lab, "run", "pump", "dose", "volume=4")["status"] == "succeeded"

    async def dose_5():
        async with AsyncClient(lab.root) as client:
            return await client.run(**dose(5))

    assert asyncio.run(dose_5())["request"]["idempotency_key"].startswith(prefix)
    assert doses(lab) == ["dose 1", "dose 2", "dose 7", "dose 4", "dose 5"]
    assert "refused" not in {each["kind"] for each in lab.agent.list_events(limit=1000)["events"]}

    shut_down(lab)
    remove(lab)
    assert restore(lab)["key_prefix"] > prefix
    with refused("key_unknown"):
        lab.agent.run(**dose(2, f"{prefix}mine"))


def test_a_client_whose_reply_was_lost_does_not_take_its_key_for_new(lab, monkeypatch):
    remove(lab)
    restore(lab)
    exchange = lab.agent._exchange

    def lose_once(call):
        monkeypatch.setattr(lab.agent, "_exchange", exchange)
        raise ConnectionError

    monkeypatch.setattr(lab.agent, "_exchange", lose_once)
    with refused("key_unknown"):
        lab.agent.run(**dose())
    assert doses(lab) == []


def leaves_of(journal, table):
    """The offsets of a table's leaf pages, from its root page, which is their parent."""
    ((root,),) = rows_of(journal, "SELECT rootpage FROM sqlite_schema WHERE name = ?", table)
    page = journal.read_bytes()[(root - 1) * PAGE : root * PAGE]
    if page[0] == 13:
        return [(root - 1) * PAGE]
    cells = (
        int.from_bytes(page[12 + 2 * n : 14 + 2 * n]) for n in range(int.from_bytes(page[3:5]))
    )
    return [(int.from_bytes(page[cell : cell + 4]) - 1) * PAGE for cell in cells]


def overwrite(journal, offset, content):
    with journal.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def erase_leaf(path, table, index):
    overwrite(path, leaves_of(path, table)[index], bytes(PAGE))


def test_a_damaged_journal_is_read_on_both_sides_of_the_damage(original, lab):
    erase_leaf(lab.folder.journal, "log", 4)
    erase_leaf(tables(lab), "runs", 4)
    restored = restore(lab)
    assert restored["source"] == "damaged"
    assert 38 <= restored["run_count"] < 43
    lost = []
    for key, run in original.runs.items():
        try:
            assert again(lab, run) == run
        except Refusal as refusal:
            lost.append((key, refusal.code))
    assert [code for _, code in lost] == ["key_unknown"] * (43 - restored["run_count"])
    assert (doses(lab), left(lab)) == ([], 893)


@pytest.mark.parametrize("damaged", ["log", "runs", "log events"])
def test_damage_to_the_log_or_to_the_tables_or_to_mere_events_loses_no_key(lab, damaged):
    for table in damaged.split():
        erase_leaf(lab.folder.journal if table == "log" else tables(lab), table, 1)
    restored = restore(lab)
    assert [restored[key] for key in ("source", "run_count", "plan_count")] == ["complete", 43, 1]


def test_a_restore_does_not_copy_a_forged_row_into_the_new_chain(original, lab):
    rows_of(tables(lab), "UPDATE runs SET arguments = replace(arguments, '20', '21')")
    assert restore(lab)["source"] == "complete"
    assert again(lab, original.runs["middle"]) == original.runs["middle"]


def test_no_damage_fails_a_restore_or_loses_a_key_in_silence(lab):
    chance, sources = random.Random(1), set()
    sound = {path: path.read_bytes() for path in (lab.folder.journal, tables(lab))}
    for offset in range(0, max(map(len, sound.values())), PAGE):
        for path, content in sound.items():
            at = offset % len(content)
            noise = chance.choice((bytes(PAGE), chance.randbytes(PAGE), None))
            delete(path)
            path.write_bytes(content[:at] + (noise + content[at + PAGE :] if noise else b""))
        restored = restore(lab)
        sources.add(restored["source"])
        counts = [
            rows_of(tables(lab), f"SELECT count(*) FROM {table}")[0][0]
            for table in ("runs", "plans", "voided", "spending")
        ]
        assert restored["key_prefix"] or counts == [44, 2, 2, 44]
    assert sources >= {"complete", "damaged", "unreadable"}


def test_a_run_that_ended_after_the_backup_keeps_its_end_and_a_later_one_its_hold(new_lab):
    lab = new_lab(MOCK_PUMP + TWO_ROBOTS)
    with stalled_run(lab) as ended:
        printed(lab, "backup", lab.root / "first.zip")
    ended = lab.agent.wait(ended)
    lab.operator.load_labware(
        device_id="right", type="plate6", name="plate", site="s1", volume_ul=50
    )
    with stalled(lab, "aspirate", transfer("right", ("A1", "B1", 5))) as held:
        lab.kill_server()
    restore(lab)

    operator = lab.client(token=printed(lab, "token", "recover", "olga")["token"])
    assert lab.agent.get_execution(ended["run_id"]) == ended
    assert lab.agent.run(**dose())["status"] == "succeeded"
    assert lab.agent.get_execution(held)["status"] == "unknown"
    with refused("device_busy", held):
        lab.agent.run("right", "robot.clear")
    operator.resolve_execution(held, "completed", "I looked.")
    assert lab.agent.run("right", "robot.clear")["status"] == "succeeded"


def test_a_worklist_that_ran_after_the_backup_is_not_run_twice(new_lab):
    lab = new_lab(PIPETTE, {"workcell.py": Path(workcell.__file__).read_text()})
    lab.serving()
    printed(lab, "backup", lab.root / "first.zip")
    text = "Source,Source Well,Target,Target Well,Volume (uL)\npicks,B1,picks,B2,7\n"
    plan = lab.agent.submit_worklist(device_id="pipette", text=text, wait_s=25)
    lab.kill_server()
    restore(lab)
    with refused("already_run", plan["plan_id"]):
        lab.agent.submit_worklist(device_id="pipette", text=text)


def test_a_worklist_is_not_run_twice_on_labware_that_is_loaded_again_after_restores(new_lab):
    lab = new_lab(PIPETTE, {"workcell.py": Path(workcell.__file__).read_text()})

    def load(name, **more):
        operator.load_labware(device_id="pipette", type="plate", name=name, volume_ul=50, **more)

    def submit(name, **more):
        text = f"Source,Source Well,Target,Target Well,Volume (uL)\npicks,B1,{name},B2,7\n"
        return lab.agent.submit_worklist(device_id="pipette", text=text, wait_s=25, **more)

    def restored(backup):
        lab.kill_server()
        restore(lab, backup)
        return lab.client(token=printed(lab, "token", "recover", "olga")["token"])

    operator = lab.operator
    printed(lab, "backup", lab.root / "first.zip")
    load("plain")
    load("coded", barcode="P1")
    plain, coded = submit("plain"), submit("coded")

    operator = restored("first")
    operator.unload_labware(container_id="pipette/picks")
    load("picks")
    load("plain")
    load("renamed", barcode="P1")
    load("coded", barcode="P2")
    for name, earlier in ("plain", plain), ("renamed", coded):
        with refused("already_run", f"{earlier['plan_id']}.*restored") as caught:
            submit(name)
        assert caught.value.details["repeats"]["open_count"] == 1
    assert submit("coded")["status"] == "succeeded", "its barcode shows that it is another plate"

    operator = restored("first")
    load("plain")
    with refused("already_run", plain["plan_id"]):
        submit("plain")
    assert submit("plain", again=True)["status"] == "succeeded"
    operator.unload_labware(container_id="pipette/plain")
    load("plain")
    assert submit("plain")["status"] == "succeeded", "the next plate is new"


def test_a_plan_that_ended_after_the_backup_is_not_taken_up_again(lab):
    (waiting,) = [each for each in lab.agent.list_plans()["plans"] if each["name"] == "w"]
    lab.agent.cancel_plan(waiting["plan_id"])
    until(lambda: lab.agent.get_plan(waiting["plan_id"])["status"] == "cancelled")
    shut_down(lab)
    restore(lab)
    assert lab.agent.get_plan(waiting["plan_id"])["status"] == "cancelled"
