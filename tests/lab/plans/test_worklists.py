"""Worklists on the STAR twin, from the command line and through real crashes."""

import asyncio
import csv
import io
import json
import random
import re
import time
from collections import Counter

import openpyxl
import pytest

from benchgate.lab.admission import planned_ahead
from benchgate.lab.devices.connection import Connection
from benchgate.lab.plans.worklists import WorklistPlanner
from tests.drivers.pylabrobot.rig import correct, star
from tests.support.command import cli
from tests.support.labs import LiveLab, refused, until

STAR = """
[devices.star-sim]
driver = "liquid-handler"
mode = "official_simulation"
labware.tip_rack = { type = "hamilton_96_tiprack_300uL_filter" }
labware.tip_rack_2 = { type = "hamilton_96_tiprack_300uL_filter" }
labware.source_plate = { type = "cor_96_wellplate_360uL_Fb", volume_ul = 200 }
labware.dest_plate = { type = "cor_96_wellplate_360uL_Fb" }

[devices.star-sim.settings]
backend = "star"
deck = "starlet"
max_volume_ul = 300
carriers.tips = { type = "TIP_CAR_480_A00", rails = 1 }
carriers.plates = { type = "PLT_CAR_L5AC_A00", rails = 7 }
"""
HEAD = "Source Plate,Source Well,Destination Plate,Destination Well,Volume (uL)\n"
WELLS = [f"{row}{column}" for column in range(1, 13) for row in "ABCDEFGH"]


def rows(*moves):
    return HEAD + "".join(f"source_plate,{a},dest_plate,{b},{volume}\n" for a, b, volume in moves)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("worklists") / "lab", STAR)
    yield lab
    lab.end()


def volume(lab, well):
    return lab.agent.get_container(f"star-sim/dest_plate/{well}")["volume_ul"]


def test_a_worklist_is_previewed_run_once_and_exported(lab):
    picks = rows(("A1", "A1", 40), ("C5", "B1", 0), ("B1", "B1", 7.5))
    lab.write("picks.csv", picks)
    command = ("worklist", lab.root / "picks.csv", "--device", "star-sim")
    checked = json.loads(cli(lab, *command, "--check", "--json").stdout)
    assert (checked["ok"], checked["trips"], checked["problems"]) == (True, 1, [])
    assert checked["moves"][1] == {
        "source": "source_plate",
        "source_well": "B1",
        "target": "dest_plate",
        "target_well": "B1",
        "volume_ul": 7.5,
    }
    assert [each["row"] for each in checked["skipped"]] == [3]
    assert volume(lab, "A1") == 0

    done = cli(lab, *command)
    assert (done.returncode, volume(lab, "A1"), volume(lab, "B1")) == (0, 40, 7.5), done.stdout
    plan_id = lab.agent.list_plans()["plans"][0]["plan_id"]

    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(picks)):
        book.active.append([float(cell) if cell[0].isdigit() else cell for cell in row])
    book.save(lab.root / "picks.xlsx")
    repeat = cli(lab, "worklist", lab.root / "picks.xlsx", "--device", "star-sim")
    assert (repeat.returncode, volume(lab, "A1")) == (1, 40)
    assert f"as plan {plan_id}" in repeat.stderr
    assert cli(lab, *command, "--again").returncode == 0
    fresh = {"device_id": "star-sim", "name": "dest_plate", "replace": True}
    lab.operator.load_labware(**fresh, type="cor_96_wellplate_360uL_Fb")
    assert cli(lab, *command).returncode == 0

    exported = csv.DictReader(io.StringIO(cli(lab, "export", "transfers").stdout))
    transfers = ((t["target"], t["volume_ul"], t["outcome"], t["simulated"]) for t in exported)
    assert Counter(each for each in transfers if each[0].endswith(("/A1", "/B1"))) == {
        ("star-sim/dest_plate/A1", "40", "completed", "True"): 3,
        ("star-sim/dest_plate/B1", "7.5", "completed", "True"): 3,
    }


def test_the_rows_that_would_overdraw_are_named_beside_those_that_cannot_be_read(demo_lab):
    text = rows(("A1", "A1", 150), ("A1", "B1", 150), ("Z9", "C1", 5), ("B1", "D1", 0.2))
    checked = demo_lab.agent.check_worklist(device_id="star-sim", text=text)
    assert not checked["ok"]
    assert [problem["row"] for problem in checked["problems"]] == [3, 4, 5]
    with refused("invalid_arguments", "row 3.*row 4.*row 5"):
        demo_lab.agent.submit_worklist(device_id="star-sim", text=text)
    overdrawn = rows(("A1", "A1", 150), ("A1", "B1", 150))
    with refused("precondition_unmet", "row 3"):
        demo_lab.agent.submit_worklist(device_id="star-sim", text=overdrawn)


def test_a_worklist_that_outlasts_the_tips_stops_for_a_refill(demo_lab):
    moves = [(WELLS[n % 96], WELLS[n * 7 % 96], 2) for n in range(1000)]
    checked = demo_lab.agent.check_worklist(device_id="star-sim", text=rows(*moves))
    assert (checked["ok"], checked["move_count"], len(checked["moves"])) == (True, 1000, 10)
    assert checked["forecast"]["manual_steps"] == 2
    assert sum(need["count"] for need in checked["forecast"]["tips"]) == 1000


def test_an_aspiration_height_reaches_the_robot_and_a_key_gives_the_same_plan(lab):
    text = rows(("G1", "G1", "5,2"), ("H1", "H1", "5,")).replace("(uL)", "(uL),Asp Height (mm)")
    sent = {"device_id": "star-sim", "text": text, "idempotency_key": "k", "wait_s": 25}
    account = lab.agent.submit_worklist(**sent)
    runs = [lab.agent.get_execution(step["run_id"]) for step in account["steps"]]
    options = [run["request"]["arguments"].get("options") for run in runs]
    assert options == [{"source_height": 2}, None]
    assert lab.agent.submit_worklist(**sent) == account


def commands(log):
    return re.findall(r"C0(?:TP|AS|DS|TR)id.*", log.read_text() if log.exists() else "")


def dispenses(log):
    """The place of each channel that dispensed, from the firmware's own commands."""
    for command in commands(log):
        if command.startswith("C0DS"):
            used, xs, ys = (
                re.search(rf"{name}([\d ]+)", command)[1].split() for name in ("tm", "xp", "yp")
            )
            yield from ((x, y) for on, x, y in zip(used, xs, ys, strict=False) if on == "1")


@pytest.mark.parametrize("seed", [1, 2])
def test_through_kills_and_resumes_the_firmware_makes_each_move_exactly_once(new_lab, seed):
    chance = random.Random(seed)
    lab = new_lab(f'{STAR}firmware_log = "firmware.log"\npace = 0.002\n')
    log = lab.root / "firmware.log"
    text = rows(*zip(WELLS, chance.sample(WELLS, 96), [10] * 96, strict=True))
    plan_id = lab.agent.submit_worklist(device_id="star-sim", text=text)["plan_id"]
    earlier = 0
    for _ in range(4):
        point = earlier + chance.randint(1, 12)
        until(lambda point=point: len(commands(log)) >= point)
        time.sleep(chance.uniform(0, 0.02))
        doomed = [lab.server(), *lab.server().children()]
        for process in doomed if chance.random() < 0.7 else doomed[1:]:
            process.kill()
        paused = lab.agent.get_plan(plan_id, wait_s=25)
        assert (paused["status"], paused["steps"][0]["status"]) == ("paused", "unknown")

        run_id = paused["steps"][0]["run_id"]
        steps = lab.agent.inspect_execution(run_id)["steps"]
        certain = sum(step["status"] == "completed" for step in steps)
        outcome = "completed" if len(commands(log)) - earlier > certain else "not_performed"
        lab.operator.resolve_execution(run_id, outcome, "From the firmware's log.")
        lab.operator.set_container(
            container_id="star-sim/head", tip=False, note="Taken off by hand."
        )
        earlier = len(commands(log))
        lab.operator.resume_plan(plan_id, "retry")

    until(lambda: lab.agent.get_plan(plan_id, wait_s=25)["status"] != "running", timeout_s=100)
    assert lab.agent.get_plan(plan_id)["status"] == "succeeded"
    made = Counter(dispenses(log))
    assert (len(made), set(made.values())) == (96, {1})
    (contents,) = lab.agent.get_container("star-sim/dest_plate")["contents"]
    assert (contents["wells"], contents["volume_ul"]) == ("A1:H12", 10)


def test_a_refill_comes_when_the_tips_that_suit_the_moves_run_out(new_lab):
    lab = new_lab(STAR)
    small = {"device_id": "star-sim", "name": "small", "type": "hamilton_96_tiprack_10uL_filter"}
    lab.operator.load_labware(**small)
    moves = [(WELLS[n % 96], WELLS[n % 96], 2) for n in range(100)]
    checked = lab.agent.check_worklist(device_id="star-sim", text=rows(*moves))

    assert (checked["ok"], checked["forecast"]["manual_steps"]) == (True, 1)
    assert checked["forecast"]["tips"] == [{"address": "star-sim/small", "count": 100}]


def test_a_check_plans_each_step_once_unless_the_deck_changes_meanwhile(monkeypatch):
    asked, meanwhile = [], []
    prepare, planned = Connection.prepare, WorklistPlanner.planned

    def counted(*arguments, **options):
        asked.append(arguments)
        return prepare(*arguments, **options)

    async def then_change(*arguments):
        plan = await planned(*arguments)
        while meanwhile:
            await asyncio.to_thread(meanwhile.pop())
        return plan

    def check():
        asked.clear()
        return bench.agent.check_worklist(device_id="star", text=text), len(asked)

    monkeypatch.setattr(Connection, "prepare", counted)
    monkeypatch.setattr(WorklistPlanner, "planned", then_change)
    moves = (f"source,{WELLS[n % 96]},target,{WELLS[n * 7 % 96]},20\n" for n in range(200))
    text = HEAD + "".join(moves)
    with star() as bench:
        checked, count = check()
        assert (checked["ok"], count) == (True, 3)
        meanwhile.append(lambda: correct(bench, "trough", volume_ul=40_000))
        assert check() == (checked, 6)
        monkeypatch.setattr(planned_ahead, "take", lambda *_: None)
        assert check() == (checked, 6)


def test_a_normalisation_list_mixes_and_pauses_as_its_columns_say(lab):
    plate = {"device_id": "star-sim", "type": "cor_96_wellplate_360uL_Fb", "replace": True}
    lab.operator.load_labware(
        [plate | {"name": "normalised"}, plate | {"name": "dna", "volume_ul": 99}]
    )
    lab.operator.set_container(container_id="star-sim/tip_rack", tip=True, note="Refilled.")
    text = (
        "Source Well,Dest Well,DNA (uL),Water (uL),Mix After,Dispense Height (mm),Pause (s)\n"
        "A1,A1,12,38,2,0.5,\nB1,B1,20,30,2,0.5,0.01\nC1,C1,25,0,,,\n"
    )
    names = {"source": "dna", "target": "normalised", "diluent": "dna/H12"}
    worklist = {"device_id": "star-sim", "text": text, "map": names, "options": {"flow_rate": 50}}
    plan = lab.agent.submit_worklist(**worklist, wait_s=25)
    assert plan["status"] == "succeeded"
    steps = lab.agent.list_plan_steps(plan["plan_id"], ["1", "2", "3", "4"])["steps"].values()
    assert [
        step.get("wait_s")
        or ([m["volume"] for m in step["arguments"]["moves"]], step["arguments"]["options"])
        for step in steps
    ] == [
        ([38, 30], {"flow_rate": 50, "target_height": 0.5}),
        ([12, 20], {"flow_rate": 50, "target_height": 0.5, "mix_after": 2}),
        0.01,
        ([25], {"flow_rate": 50}),
    ]
    assert lab.agent.get_container("star-sim/normalised")["volume_ul"] == 125
