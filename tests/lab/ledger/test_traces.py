"""Traces through a whole lab: its journal, its operator, its plans and what it shows."""

import csv

import pytest

from benchgate.model.ledger import views
from benchgate.sdk import (
    DiscardLiquid,
    MoveTip,
    Run,
    Step,
    Transfer,
    capability,
    exact,
)
from tests.journal.stored_labs import stored_lab
from tests.lab.ledger.test_pools import POOL, WELLS, Pooler, load, pour, stored_bytes
from tests.labs.robot import CHANNEL
from tests.support.command import cli
from tests.support.robots import TWO_ROBOTS, robot_bench, transfer


class Washer(Pooler):
    def _plan_removal(self, wells):
        for well in wells:
            drawing = MoveTip("tips/A1", CHANNEL), Transfer(well, CHANNEL, exact(20))
            yield Step("draw", effects=drawing)
            yield Step("waste", effects=[DiscardLiquid(CHANNEL, exact(20))])
            yield Step("park", effects=[MoveTip(CHANNEL, "tips/A1")])

    @capability(prepare=_plan_removal, sees_deck=True, completion="It went to waste.")
    def remove(self, run: Run, wells: list[str]) -> None:
        """Send 20 uL of each well to waste, with one tip that is parked in between."""
        self._perform(run)


@pytest.fixture
def washer():
    with robot_bench(Washer) as bench:
        yield bench


def through_tip(*triples):
    return [leg for a, b, v in triples for leg in ((a, CHANNEL, v), (CHANNEL, b, v))]


def traced(bench, sample_id):
    found = bench.agent.trace_sample(sample_id=sample_id, limit=200)["trace_locations"]
    return {each["address"].removeprefix("device/") for each in found}


def removal(*wells):
    step = {"device_id": "device", "capability_id": "robot.remove", "arguments": {"wells": wells}}
    return {"name": "Remove", "steps": [step]}


def test_a_sample_is_followed_as_a_trace_until_an_operator_records_the_cleaning(washer):
    pour(washer, through_tip(("plate/A1", "plate/A2", 10), ("plate/B1", "plate/B2", 10)))
    washer.run("transfer", moves=[{"source": "plate/B1", "target": "plate/B3", "volume": 20}])
    washer.operator.set_container(container_id="plate/B1", volume_ul=50, sample="salt", note="New.")
    washer.restart_server()
    assert washer.agent.get_container("plate/B1")["traces"] == ["dye", "water"]
    assert washer.agent.get_container("plate/A2")["traces"] == []
    assert traced(washer, "dye") == {"plate/B1", "plate/B2", "plate/B3"}
    upstream = washer.agent.trace_sample("plate/B3")["upstream"]
    (carried,) = (entry for entry in upstream if entry["kind"] == "carryover")
    assert (carried["data"], carried["samples"]) == ({"from": "device/head/1"}, ["dye"])

    washer.operator.set_container(container_id="plate/B1", cleaned=True, note="Bleached.")
    entry = washer.agent.trace_sample("plate/B1")["history"][0]["data"]
    assert (entry["before"]["traces"], entry["after"].get("traces")) == (["dye", "water"], None)
    assert entry["after"]["volume_ul"] == 50

    washing = {"manual": "Wash it.", "set": {"container_id": "plate/B2", "cleaned": True}}
    plan_id = washer.agent.submit_plan({"name": "Wash", "steps": [washing]})["plan_id"]
    washer.operator.confirm_step(plan_id, wait_s=25)
    assert traced(washer, "dye") == {"plate/B3"}


def test_a_parked_tip_stays_used_until_its_rack_is_refilled(washer):
    needs = washer.agent.check_plan(removal("plate/A1", "plate/A1"))
    assert needs["tips"] == [{"address": "device/tips", "count": 1}]
    assert washer.run("remove", wells=["plate/A1"])["status"] == "succeeded"
    washer.operator.set_container(container_id="tips/A1", tip=True, note="It is there.")
    washer.restart_server()
    assert washer.agent.get_container("tips")["contents"] == [
        {"wells": "A1", "tip": True, "tip_used": True, "traces": ["dye"]},
        {"wells": "rest", "tip": True},
    ]
    assert traced(washer, "dye") == {"tips/A1"}
    washer.operator.set_container(container_id="tips", tip=True, note="Refilled.")
    assert washer.agent.get_container("tips")["contents"] == [{"wells": "A1:H12", "tip": True}]


@pytest.mark.parametrize("recorded", [False, True])
def test_done_by_hand_sends_to_waste_only_what_the_run_had_not(washer, recorded):
    washer.hold("waste", skip=1).release(OSError("the link broke"))
    account = washer.agent.submit_plan(removal("plate/A1", "plate/A1", "plate/A1"), wait_s=25)
    washer.operator.resolve_execution(account["steps"][0]["run_id"], "completed", "I looked.")
    assert traced(washer, "dye") == {"head/1"}
    if recorded:
        washer.operator.set_container(container_id="plate/A1", volume_ul=40, note="By hand.")
    ended = washer.operator.resume_plan(account["plan_id"], "done", wait_s=25)
    assert ended["status"] == "succeeded"
    assert washer.agent.get_container("plate/A1")["volume_ul"] == 40


def test_the_traces_of_a_pool_are_stored_once_and_listed_a_page_at_a_time(washer, monkeypatch):
    monkeypatch.setattr(views, "SAMPLES_PER_PAGE", 900)
    load(washer, "assay", volume_ul=1, samples=POOL)
    before = stored_bytes(washer)
    washer.operator.set_container(
        container_id="assay", wells={"A1:P6": {"sample": "s0001"}}, note="Emptied and refilled."
    )
    washer.restart_server()
    assert stored_bytes(washer) - before < 400_000
    ids = [each["sample_id"] for each in POOL if each["sample_id"] != "s0001"]
    group = washer.agent.list_containers()["labware"][-1]["contents"][0]
    assert (group["wells"], group["traces"], group["more_traces"]) == ("A1:P6", ids[:5], True)
    listed, cursor = [], None
    for _ in range(3):
        page = washer.agent.get_container("assay/P6", cursor=cursor)
        listed, cursor = listed + page["traces"], page["next_cursor"]
    assert (listed, cursor) == (ids, None)


def test_one_tip_through_many_samples_is_traced_after_a_restart(washer):
    load(washer, "library", wells={w: {"volume_ul": 9, "sample": f"in-{w}"} for w in WELLS[:40]})
    pour(washer, through_tip(*((f"library/{w}", "plate/A3", 1) for w in WELLS[:40])))
    washer.restart_server()
    assert traced(washer, f"in-{WELLS[9]}") == {f"library/{well}" for well in WELLS[10:40]}
    assert washer.agent.get_container("plate/A3")["traces"] == []
    history = washer.agent.trace_sample(f"library/{WELLS[39]}")["history"]
    (carried,) = (entry for entry in history if entry["kind"] == "carryover")
    first = sorted(f"in-{well}" for well in WELLS[:39])[:20]
    assert (carried["samples"], carried["data"]["more_samples"]) == (first, True)


def test_a_tip_that_format_1_left_on_a_channel_counts_as_used(new_lab):
    lab = stored_lab(new_lab, "1")
    doubt = lab.agent.get_container("left/head/1")["doubt"]
    assert [doubt[state]["tip_used"] for state in ("before", "if_completed")] == [True, True]
    assert not any("tip_used" in each for each in lab.agent.get_container("left/tips")["contents"])


def test_the_command_line_shows_traces_and_records_a_cleaning(new_lab, tmp_path):
    lab, file = new_lab(TWO_ROBOTS), tmp_path / "plate.csv"
    assert lab.agent.run(**transfer("left", ("A1", "A2", 50)))["status"] == "succeeded"
    drawn = cli(lab, "containers", "left/plate").stdout
    assert ".*" in drawn
    assert "A1: traces of dye" in drawn
    assert "empty (traces of dye)" in cli(lab, "containers", "left/plate/A1").stdout
    assert "trace of it:\nleft/plate/A1" in cli(lab, "trace", "--sample", "dye").stdout
    cli(lab, "containers", "left/plate", "--export", file)
    with file.open(encoding="utf-8-sig") as rows:
        remarks = {row["well"]: row["remark"] for row in csv.DictReader(rows) if row["remark"]}
    assert remarks == {"A1": "traces of dye"}

    cli(lab, "correct", "left/plate/A1", "cleaned=true", "--note", "Washed.")
    assert lab.agent.get_container("left/plate/A1")["traces"] == []
    assert "traces of dye" in cli(lab, "trace", "left/plate/A1").stdout
