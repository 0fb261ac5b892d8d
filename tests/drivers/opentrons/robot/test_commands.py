"""One command at a time, on the real robot server and on Opentrons' engine alike."""

import pytest

from benchgate.drivers.opentrons.robot.errors import Refused
from tests.support.engine_commands import at, set_up, stroke

pytestmark = pytest.mark.robot


def test_a_stroke_is_done_and_logged(either):
    kind, robot = either
    set_up(robot, kind)
    assert not robot.begin()
    robot.execute("pickUpTip", at("tips"))
    assert robot.execute("aspirate", stroke(50))["volume"] == 50
    assert robot.execute("dispense", stroke(50, "B1"))["volume"] == 50
    done = [(command.type, command.status) for command in robot.run.commands(4)]
    assert done == [(name, "succeeded") for name in ("pickUpTip", "aspirate", "dispense")]
    assert not list(robot.run.commands(7))


def test_what_cannot_be_done_is_refused_with_the_robots_reason(either):
    kind, robot = either
    set_up(robot, kind)
    for command_type, params, reason in [
        ("aspirate", stroke(), "tip"),
        ("pickUpTip", at("tips", "Z9"), "Z9"),
        ("pickUpTip", at("absent"), "(?i)labware"),
        ("aspirate", {"volume": 5}, "(?i)required"),
    ]:
        with pytest.raises(Refused, match=reason):
            robot.execute(command_type, params)
    robot.execute("pickUpTip", at("tips"))
    with pytest.raises(Refused, match="aspirate"):
        robot.execute("aspirate", stroke(5000))


def test_a_stop_is_read_back_and_bars_commands_until_a_new_run(either):
    kind, robot = either
    set_up(robot, kind)
    assert robot.stop()
    assert robot.run.state().status == "stopped"
    assert robot.stop()
    with pytest.raises(Refused, match="not sent"):
        robot.execute("home")
    assert robot.begin()
    robot.execute("home")


def test_a_stop_ends_heating_and_leaves_cooling_on(either):
    kind, robot = either
    slot = {"ot2": "3", "flex": "C1"}[kind]
    for celsius, after in [(4, 4), (70, None)]:
        robot.begin(fresh=True)
        module = {"model": "temperatureModuleV2", "location": {"slotName": slot}}
        module_id = robot.execute("loadModule", module)["moduleId"]
        target = {"moduleId": module_id, "celsius": celsius}
        robot.execute("temperatureModule/setTargetTemperature", target)
        assert robot.stop()
        (block,) = (each for each in robot.modules() if each.model == module["model"])
        assert block.data.get("targetTemperature") == after
