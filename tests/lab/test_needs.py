"""What needs a person, and approvals that are bound to their predictions."""

import json
import sys

import pytest

from benchgate.model.refusal import MAX_CHOICES
from tests.serve.console.busy import FILES
from tests.support.command import cli
from tests.support.labs import LiveLab, dose, full_disk, refused, request, until
from tests.support.robots import moves, stalled, transfer, volumes

LAB = """
[devices.pump]
driver = "pump:GuardedPump"
mode = "hardware"

[devices.bath]
driver = "bath:Bath"
mode = "mock"

[devices.arm]
driver = "robot:Robot"
mode = "mock"
labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye" }

[devices.gated]
driver = "robot:Robot"
mode = "mock"
approval = ["transfer"]
labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye" }
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("needs") / "lab", LAB, FILES)
    yield lab
    lab.end()


def kinds(lab):
    return [need["kind"] for need in lab.agent.list_needs()["needs"]]


def asked_for(submit, work):
    with refused("approval_required") as caught:
        submit(work)
    return caught.value.details["approval_id"]


def test_hardware_needs_nobody_until_it_fails_to_open_or_crashes(lab):
    assert cli(lab, "needs").stdout == "Nothing needs a person.\n"
    with lab.flag("no-open"), refused("backend_unavailable"):
        lab.operator.enable_device("pump")
    assert kinds(lab) == ["fault"]
    assert "pump is unavailable (HARDWARE)" in (listed := cli(lab, "needs").stdout)
    assert listed.endswith("  benchgate enable pump\n")
    lab.operator.enable_device("pump")
    assert kinds(lab) == []
    lab.worker().kill()
    until(lambda: kinds(lab) == ["closed"])
    lab.operator.disable_device("pump")
    assert kinds(lab) == []


def test_a_stop_is_listed_with_each_reason_and_the_unconfirmed_first(lab):
    lab.operator.enable_device("pump")
    with lab.flag("coasting"):
        lab.agent.emergency_stop("pump", "Smoke")
        lab.operator.emergency_stop("pump", "Now flames")
        moving, latched = json.loads(cli(lab, "needs", "--json").stdout)["needs"]
    assert moving["summary"] == "pump may still be moving"
    assert latched["detail"] == "By local-agent: Smoke. By olga: Now flames."
    lab.operator.reset_device("pump", "It is out.")
    assert lab.agent.run(**dose())["status"] == "succeeded"
    assert kinds(lab) == []


def test_what_a_cancelled_plan_left_on_is_listed_until_it_is_off(lab):
    steps = [request("bath", "bath.heat", target=80), {"wait_s": 600}]
    plan_id = lab.agent.submit_plan({"name": "Melt", "steps": steps})["plan_id"]
    until(lambda: lab.agent.get_plan(plan_id)["left_on"])
    assert kinds(lab) == []
    lab.agent.cancel_plan(plan_id)
    (need,) = until(lambda: lab.agent.list_needs()["needs"])
    assert (need["summary"], need["plan_id"]) == ("bath still has its heater on", plan_id)
    lab.agent.run("bath", "bath.heat", {"target": 21})
    until(lambda: not kinds(lab))


def test_a_plan_that_has_finished_with_a_device_does_not_hide_what_another_left_on(lab):
    def start(name, target):
        steps = [request("bath", "bath.heat", target=target), {"wait_s": 600}]
        plan_id = lab.agent.submit_plan({"name": name, "steps": steps})["plan_id"]
        until(lambda: lab.agent.get_plan(plan_id)["steps"][1]["status"] == "running")
        return plan_id

    long = start("Overnight", 21)
    assert not lab.agent.get_plan(long, wait_s=1.5)["left_on"]  # It reads the bath's next poll.
    melt = start("Melt", 80)
    until(lambda: lab.agent.get_plan(melt)["left_on"])
    lab.agent.cancel_plan(melt)
    until(lambda: kinds(lab) == ["left_on"])
    lab.agent.run("bath", "bath.heat", {"target": 21})
    until(lambda: not kinds(lab))
    lab.agent.cancel_plan(long)


def test_more_manual_steps_than_are_listed_are_counted(lab):
    steps = [{"manual": f"Cap tube {n}.", "after": []} for n in range(MAX_CHOICES + 3)]
    plan_id = lab.agent.submit_plan({"name": "Caps", "steps": steps})["plan_id"]
    counted = f"Caps has {len(steps)} steps waiting for a person"
    until(lambda: counted in [need["summary"] for need in lab.agent.list_needs()["needs"]])
    lab.agent.cancel_plan(plan_id)
    until(lambda: not kinds(lab))


@pytest.mark.skipif(sys.platform != "linux", reason="It limits another process's files")
def test_a_journal_that_cannot_be_written_is_listed(lab):
    with full_disk(lab):
        with refused("storage_failed"):
            lab.operator.set_container(container_id="arm/plate/B3", volume_ul=1, note="Less.")
        assert kinds(lab) == ["storage"]
    until(lambda: not kinds(lab))


def test_a_held_device_and_then_its_tips_are_listed(lab):
    with stalled(lab, "dispense", transfer("arm", ("A1", "B1", 10))) as run_id:
        lab.operator.restart_worker("arm")
    until(lambda: kinds(lab) == ["held"])
    lab.operator.resolve_execution(run_id, "not_performed", "The tip is full.")
    (need,) = lab.agent.list_needs()["needs"]
    lab.operator.set_container(container_id=need["remedy"]["target"], tip=False, note="Off.")
    assert (need["kind"], kinds(lab)) == ("tips", [])


def test_a_driver_that_does_not_load_is_listed(new_lab):
    assert kinds(new_lab('[devices.typo]\ndriver = "pump:Pmup"\nmode = "mock"\n')) == ["not_loaded"]


@pytest.mark.parametrize(("as_plan", "well"), [(False, "B1"), (True, "B2")])
def test_an_approval_holds_only_for_the_effects_that_were_shown(lab, as_plan, well):
    def submit(volume):
        step = request("gated", "robot.transfer", moves=moves(("A1", well, volume)))
        if as_plan:
            return lab.agent.submit_plan({"name": "Top up", "steps": [step]}, wait_s=wait_s)
        return lab.agent.submit_execution(step, wait_s)

    def predicted(approval):
        (plate,) = (each for each in approval["effects"] if each["address"] == "gated/plate")
        return next(group["volume_ul"] for group in plate["contents"] if group["wells"] == well)

    wait_s = 0
    first, second, third = (asked_for(submit, volume) for volume in (10, 5, 1))
    seen = lab.agent.get_approval(second)
    assert predicted(seen) == 55
    lab.operator.approve(first)
    lab.operator.approve(third)
    assert kinds(lab) == ["approval", "unused_approval", "unused_approval"]
    wait_s = 25
    started = submit(10)
    used = lab.agent.get_approval(first)
    which = "plan_id" if as_plan else "run_id"
    assert (used["status"], used[which]) == ("used", started[which])

    with refused("revision_conflict", "has not been approved"):
        lab.operator.approve(second, prediction=seen["prediction"])
    wait_s = 0
    with refused("approval_required", "effects have changed since it was approved"):
        submit(1)
    lab.operator.deny(third)
    seen = lab.agent.get_approval(second)
    lab.operator.approve(second, prediction=seen["prediction"])
    wait_s = 25
    submit(5)
    assert volumes(lab.agent, f"gated/plate/{well}") == [predicted(seen)] == [65]


@pytest.mark.parametrize("as_plan", [False, True])
def test_an_approval_outlasts_other_tips_but_not_another_plate(lab, as_plan):
    step = transfer("gated", ("A3", "B3", 2))
    work = {"name": "Spike", "steps": [step]} if as_plan else step
    submit = lab.agent.submit_plan if as_plan else lab.agent.submit_execution
    plate = {"type": "plate6", "site": "s1", "volume_ul": 50, "sample": "dye", "replace": True}
    lab.operator.load_labware(device_id="gated", name="plate", **plate)
    lab.operator.set_container(container_id="gated/tips", tip=True, note="Refilled.")
    lab.operator.approve(approval_id := asked_for(submit, work))
    lab.operator.load_labware(device_id="gated", name="plate", **plate)
    with refused("approval_required", "effects have changed"):
        submit(work)
    lab.operator.approve(approval_id)
    lab.operator.set_container(container_id="gated/tips/A1", tip=False, note="Taken.")
    assert lab.agent.get_approval(approval_id)["status"] == "approved"
    assert submit(work, wait_s=25)["status"] == "succeeded"


def test_the_approval_of_a_plan_that_loads_labware_is_good(lab):
    fresh = {"device_id": "gated", "name": "fresh", "type": "plate6", "site": "s2"}
    move = {"source": "plate/A1", "target": "fresh/A1", "volume": 1}
    steps = [{"manual": "Load.", "load": [fresh]}, request("gated", "robot.transfer", moves=[move])]
    work = {"name": "Copy", "steps": steps}
    lab.operator.approve(approval_id := asked_for(lab.agent.submit_plan, work))
    assert lab.agent.get_approval(approval_id)["status"] == "approved"
    lab.agent.cancel_plan(lab.agent.submit_plan(work)["plan_id"])
