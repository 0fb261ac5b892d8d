"""A plate on a shaker that stands on the STAR's deck."""

import pytest

from benchgate.testing import Bench
from tests.drivers.pylabrobot.rig import (
    LABWARE,
    PLATE,
    SETTINGS,
    look,
    parameter,
    succeeds,
    transfer,
    unmet,
)
from tests.support.labs import refused, request, until

HANDOFFS = {
    "shaker": {"site": "block", "x_mm": 600, "y_mm": 200, "z_mm": 190},
    "beside": {"site": "block", "x_mm": -150, "y_mm": 200, "z_mm": 190},
}
SHAKER = {
    "driver": "plr-heater-shaker",
    "mode": "mock",
    "settings": {"speed": 1000},
    "limits": {"shake": {"speed_rpm": {"max": 2000}, "duration_s": {"max": 10**7}}},
    "labware": {"plate": {"type": PLATE}},
}
INTO_PLATE = transfer(["A1"], volume=20, target="shaker/plate")


@pytest.fixture
def bench():
    with Bench(
        "liquid-handler",
        mode="official_simulation",
        device_id="star",
        settings=SETTINGS | {"handoffs": HANDOFFS},
        labware=LABWARE,
        beside={"shaker": SHAKER, "beside": SHAKER},
    ) as opened:
        yield opened


def shake(duration_s):
    return request("shaker", "heater_shaker.shake", speed_rpm=500, duration_s=duration_s)


def state(bench):
    return bench.agent.get_device_state("shaker")["observation"]["values"]


def test_a_plate_is_pipetted_on_a_module_and_not_beside_the_deck(bench):
    record = succeeds(bench, "transfer", **INTO_PLATE)
    at = [parameter(record, "C0DS", name)[0] for name in ("xp", "yp", "zx")]
    assert at == [6143, 2742, 1935]
    assert look(bench, "plate/A1", "shaker")["volume_ul"] == 20
    assert "well" not in look(bench, "plate", "shaker")["type"]
    with unmet("at_device"):
        bench.run("transfer", **transfer(["A1"], target="beside/plate"))


def test_a_plate_is_not_pipetted_while_it_shakes_nor_gripped_while_it_is_locked(bench):
    run_id = bench.agent.submit_execution(shake(10**6))["run_id"]
    until(lambda: state(bench)["still_sites"] == [])
    with unmet("unreserved"):
        bench.run("transfer", **INTO_PLATE)
    assert bench.agent.check_execution(bench.request("transfer", **INTO_PLATE))["blockers"]

    bench.agent.cancel_execution(run_id)
    assert bench.wait(run_id)["status"] == "cancelled"
    until(lambda: state(bench)["still_sites"] == ["block"])
    succeeds(bench, "transfer", **INTO_PLATE)
    with unmet("site_reachable"):
        bench.run("move_plate", labware="shaker/plate")
    bench.agent.run("shaker", "heater_shaker.unlock_plate")
    succeeds(bench, "move_plate", labware="shaker/plate")


def test_a_shaker_does_not_start_while_its_plate_is_pipetted(bench):
    with bench.hold("dispense") as hold:
        run_id = bench.submit("transfer", **INTO_PLATE)
        hold.wait()
        with refused("device_busy", "reaching into shaker"):
            bench.agent.submit_execution(shake(1))
    assert bench.wait(run_id)["status"] == "succeeded"


def test_the_branches_of_a_plan_take_turns_at_a_module(bench):
    shaking = {key: value for key, value in shake(100).items() if key != "idempotency_key"}
    steps = [shaking, bench.request("transfer", **INTO_PLATE) | {"after": []}]
    plan = bench.agent.submit_plan({"name": "mix", "steps": steps}, "mix", wait_s=25)
    assert plan["status"] == "succeeded"
    shaken, pipetted = (bench.agent.get_execution(step["run_id"]) for step in plan["steps"])
    assert shaken["finished_at"] <= pipetted["submitted_at"]


def test_what_stands_on_a_module_is_in_the_way_of_other_work():
    tall = {"type": "cor_96_wellplate_2mL_Vb"}
    with (
        Bench(
            "liquid-handler",
            mode="official_simulation",
            device_id="star",
            settings=SETTINGS | {"handoffs": {"shaker": HANDOFFS["shaker"] | {"z_mm": 235}}},
            labware=LABWARE,
            beside={"shaker": SHAKER | {"labware": {"plate": tall}}},
        ) as bench,
        unmet("gripper_reach", "could hit shaker/plate, whose top is at 278.5 mm"),
    ):
        bench.run("move_plate", labware="source")
