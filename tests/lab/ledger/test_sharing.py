"""Two devices, and one plate."""

import pytest

from benchgate.testing import Bench
from tests.labs.robot import Robot
from tests.support.labs import refused, request
from tests.support.robots import PLATE, transfer, volumes

FETCH = request("right", "robot.carry", plate="left/plate", to="right", site="s2")


@pytest.fixture
def lab():
    right = {"right": {"driver": Robot}}
    with Bench(Robot, device_id="left", labware={"plate": PLATE}, beside=right) as bench:
        yield bench


def test_labware_that_has_been_carried_off_is_pointed_to(lab):
    lab.agent.run(**FETCH)
    with refused("precondition_unmet", "That name is at right/plate"):
        lab.agent.run(**transfer("left", ("A1", "B1", 5)))


def test_two_devices_cannot_work_on_one_plate(lab):
    with lab.hold("aspirate") as hold:
        run_id = lab.agent.submit_execution(transfer("left", ("A1", "B1", 5)))["run_id"]
        hold.wait()
        with refused("precondition_unmet", f"reserved by run {run_id}. Wait"):
            lab.agent.run(**FETCH)
        assert not lab.agent.check_execution(FETCH)["ready"]
        lab.restart_server()
    with refused("precondition_unmet", f"reserved by run {run_id}. An operator"):
        lab.agent.run(**FETCH)
    assert volumes(lab.agent, "plate/A1") == [(100, 95)]
    lab.operator.resolve_execution(run_id, "not_performed", "The tip is dry.")

    lab.agent.emergency_stop("left")
    with refused("estop_engaged", "left"):
        lab.agent.run(**FETCH)
    lab.operator.reset_device("left")
    assert lab.agent.run(**FETCH)["status"] == "succeeded"
