"""A run of one device that reaches into another."""

import pytest

from benchgate.config.latches import Latch, write_latches
from tests.lab.devices.test_stop_without_server import enabled
from tests.support.labs import frozen, refused, request, until

LAB = """
[labware_types.plate]
kind = "plate"

[devices.arm]
driver = "arm:Arm"
mode = "hardware"
labware.p = { type = "plate" }

[devices.reader]
driver = "pump:Pump"
mode = "hardware"

[devices.drawer]
driver = "arm:Drawer"
mode = "hardware"
"""


def carry(to, labware="p", **arguments):
    return request("arm", "pump.carry", labware=labware, to=to, **arguments)


def test_the_estop_of_a_device_stops_the_arm_and_is_not_confirmed_while_that_moves(new_lab):
    lab = enabled(new_lab(LAB))
    with lab.flag("stall"):
        run_id = lab.agent.submit_execution(carry("reader"))["run_id"]
        until(lambda: "lift" in lab.sent("arm"))
        (stop,) = lab.agent.emergency_stop("reader")["devices"]
        assert not stop["confirmed"]
        assert stop["reason"].startswith("arm reaches into it")
        assert "stop" in lab.sent("arm")
    record = lab.agent.wait(run_id)
    assert (record["status"], record["error"]["details"]["device_id"]) == ("cancelled", "reader")
    assert "reach in" not in lab.sent("arm")
    assert lab.agent.get_container("p")["address"] == "arm/p"


def test_the_arm_stops_for_the_other_devices_latch_while_the_server_is_frozen(new_lab):
    lab = enabled(new_lab(LAB))
    with lab.flag("stall"):
        run_id = lab.agent.submit_execution(carry("reader"))["run_id"]
        until(lambda: "lift" in lab.sent("arm"))
        with frozen(lab.server()):
            write_latches(lab.folder, ["reader"], Latch("olga"))
            until(lambda: "stop" in lab.sent("arm"))
    assert lab.agent.wait(run_id)["status"] == "cancelled"
    assert "reach in" not in lab.sent("arm")


@pytest.mark.parametrize("operation", ["disable_device", "restart_worker"])
def test_a_device_is_not_closed_while_an_arm_is_in_it(new_lab, operation):
    lab = enabled(new_lab(LAB))
    with lab.flag("stall"):
        run_id = lab.agent.submit_execution(carry("reader"))["run_id"]
        until(lambda: "lift" in lab.sent("arm"))
        with refused("device_busy", "of arm reaches into reader"):
            getattr(lab.operator, operation)("reader")
    assert lab.agent.wait(run_id)["status"] == "succeeded"
    assert lab.sent("reader") == ["open"]


def test_an_arm_does_not_serve_hardware_that_is_not_enabled(new_lab):
    lab = new_lab(LAB)
    lab.operator.enable_device("arm")
    (blocker,) = lab.agent.check_execution(carry("reader"))["blockers"]
    assert blocker["details"]["remedy"] == {"operation": "enable_device", "target": "reader"}
    with refused("backend_unavailable", "benchgate enable reader"):
        lab.agent.run(**carry("reader"))
    assert lab.sent("arm") == ["open"]


@pytest.mark.parametrize("mode", ["hardware", "mock"])
def test_an_arm_puts_and_takes_only_at_a_site_that_can_be_reached_now(new_lab, mode):
    def present(site):
        assert lab.agent.run("drawer", "pump.present", {"site": site})["status"] == "succeeded"

    lab = new_lab(LAB.replace("hardware", mode))
    if mode == "hardware":
        enabled(lab)
    with refused("precondition_unmet", "cannot reach site upper of drawer"):
        lab.agent.run(**carry("drawer"))
    present("lower")
    with refused("precondition_unmet", "It can reach lower") as caught:
        lab.agent.run(**carry("drawer", site="upper"))
    assert caught.value.details["precondition"] == "site_reachable"
    assert "lift" not in lab.sent("arm")

    assert lab.agent.run(**carry("drawer", site="lower"))["status"] == "succeeded"
    present("upper")
    with refused("precondition_unmet", "cannot reach site lower"):
        lab.agent.run(**carry("arm", "drawer/p"))

    steps = [request("drawer", "pump.present", site="lower"), carry("arm", "drawer/p")]
    assert (
        lab.agent.submit_plan({"name": "back", "steps": steps}, wait_s=20)["status"] == "succeeded"
    )
