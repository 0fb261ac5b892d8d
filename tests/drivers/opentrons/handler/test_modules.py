"""The gripper and the modules on the robots' own server, judged by what the robot reports."""

from contextlib import closing

import pytest

from benchgate.drivers.opentrons.handler.driver import Opentrons
from benchgate.drivers.opentrons.robot.errors import Refused
from tests.support.engine_commands import protocol
from tests.support.labs import refused, until
from tests.support.opentrons_rig import DEEP, FLEX_TIPS, OT2_TIPS, PCR, TROUGHS, at, move

pytestmark = pytest.mark.robot

ADAPTERS = {"D1": "opentrons_96_pcr_adapter", "C1": "opentrons_96_well_aluminum_block"}
FILL = [move("troughs", "A1", "plate", "A1:H1", 30)]


@pytest.fixture
def flex(on_server):
    labware = {
        "tips": at("B3", FLEX_TIPS),
        "troughs": at("D3", TROUGHS, volume_ul=10_000),
        "plate": at("D2", PCR, wells={"A1": {"volume_ul": 20}}),
    }
    return on_server("flex", labware, adapters=ADAPTERS)


def acts(rig):
    """The commands of the robot's run that do more than tell it of the deck."""
    return [e for e in rig.server.commands() if not e["commandType"].startswith(("load", "home"))]


def module(rig, model):
    return next(each["data"] for each in rig.server.get("/modules") if each["moduleModel"] == model)


def test_the_latch_is_open_for_the_gripper_and_closed_for_a_pipette_and_for_shaking(flex):
    flex.does("move_plate", labware="plate", to_site="D1")
    flex.does("transfer_many", moves=FILL)
    flex.does("shake", speed_rpm=500, duration_s=0.1)
    flex.does("move_plate", labware="plate", to_site="C2")

    latch, seen = None, []
    for command in acts(flex):
        assert command["status"] == "succeeded"
        if (kind := command["commandType"]).endswith("LabwareLatch"):
            latch = kind.removeprefix("heaterShaker/").removesuffix("LabwareLatch")
        elif kind in ("moveLabware", "dispense", "heaterShaker/setAndWaitForShakeSpeed"):
            seen.append(latch)
    assert seen == ["open", "close", "close", "open"]
    moves = [each["params"] for each in acts(flex) if each["commandType"] == "moveLabware"]
    assert {each["strategy"] for each in moves} == {"usingGripper"}
    run = flex.server.get(f"/runs/{flex.server.current_run()}")
    (plate,) = (each for each in run["labware"] if each["loadName"] == PCR)
    (block,) = (each for each in run["modules"] if each["model"] == "magneticBlockV1")
    assert plate["location"] == {"moduleId": block["id"]}
    assert flex.look("plate")["site"] == "C2"
    assert not module(flex, "heaterShakerModuleV1")["currentSpeed"]


def test_a_plate_is_cycled_and_cooled_and_a_stop_ends_heating(flex):
    cycle = [{"temperature_c": 95, "hold_s": 1}, {"temperature_c": 60, "hold_s": 1}]
    flex.does("open_lid")
    flex.does("move_plate", labware="plate", to_site="B1")
    flex.does("thermocycle", stages=[{"steps": cycle, "repeats": 1}], lid_temperature_c=105)

    block = [each["params"] for each in acts(flex) if "TargetBlock" in each["commandType"]]
    assert [each["celsius"] for each in block] == [95, 60]
    assert {each["blockMaxVolumeUl"] for each in block} == {20}
    cycler = module(flex, "thermocyclerModuleV2")
    assert (cycler["lidStatus"], cycler.get("targetTemperature")) == ("open", None)

    flex.does("move_plate", labware="plate", to_site="C1")
    flex.does("set_temperature", site="C1", temperature_c=4)
    flex.does("set_temperature", site="D1", temperature_c=50)
    assert flex.agent.emergency_stop(device_id="bot", reason="A test")
    until(lambda: not module(flex, "heaterShakerModuleV1").get("targetTemperature"))
    assert module(flex, "temperatureModuleV2")["targetTemperature"] == 4  # Samples stay cold.
    flex.server.post("/commands", **switch_off(flex, "temperatureModuleV2"))


def switch_off(rig, model):
    (found,) = (each["id"] for each in rig.server.get("/modules") if each["moduleModel"] == model)
    return {"commandType": "temperatureModule/deactivate", "params": {"moduleId": found}}


def test_beads_stay_behind_only_while_the_magnets_are_up(on_server):
    beads = {"volume_ul": 200, "sample": "beads", "phase": "beads"}
    labware = {"tips": at("1", OT2_TIPS), "deep": at("9", DEEP, **beads), "plate": at("2", PCR)}
    rig = on_server("ot2", labware)

    rig.does("engage_magnet")
    raised = module(rig, "magneticModuleV2")["engaged"]
    rig.does("transfer_many", moves=[move("deep", "A1", "plate", "A1", 50)])
    rig.does("disengage_magnet")
    rig.does("transfer_many", moves=[move("deep", "B1", "plate", "B1", 50)])

    assert (raised, module(rig, "magneticModuleV2")["engaged"]) == (True, False)
    carried = [rig.look(f"plate/{well}")["samples"] for well in ("A1", "B1")]
    assert [any(s.get("phase") == "beads" for s in each) for each in carried] == [False, True]
    with refused("precondition_unmet", "has no gripper"):
        rig.run("move_plate", labware="plate", to_site="5")


def test_a_stop_ends_our_shaking_even_if_someone_has_made_a_run_meanwhile(flex):
    flex.does("move_plate", labware="plate", to_site="D1")
    run_id = flex.submit("shake", speed_rpm=500, duration_s=600)
    until(lambda: module(flex, "heaterShakerModuleV1")["currentSpeed"])

    flex.server.app_run(protocol("flex", ["context.pause()"]), play=False)

    flex.wait(run_id)
    until(lambda: flex.agent.inspect_device("bot")["stop"]["confirmed"])
    assert not module(flex, "heaterShakerModuleV1")["currentSpeed"]


def test_a_run_that_is_ended_from_the_app_leaves_nothing_shaking(flex):
    flex.does("move_plate", labware="plate", to_site="D1")
    with flex.hold("stop shaking") as hold:
        run_id = flex.submit("shake", speed_rpm=500, duration_s=0.1)
        hold.wait()
        flex.server.post(f"/runs/{flex.server.current_run()}/actions", actionType="stop")

    assert flex.wait(run_id)["status"] == "unknown"
    until(lambda: not module(flex, "heaterShakerModuleV1")["currentSpeed"])


def test_a_stop_is_not_confirmed_while_a_module_is_unplugged(robot_servers, tmp_path, monkeypatch):
    settings = robot_servers("flex").settings()
    driver = Opentrons.configured("hardware", settings)("bot", "hardware", settings)
    driver.folder = tmp_path
    driver.open()
    with closing(driver):
        others = [each for each in driver.robot.modules() if each.serial != "in-D1"]
        monkeypatch.setattr(driver.robot, "modules", lambda: others)
        with pytest.raises(Refused, match="slot D1 is not plugged in"):
            driver.stop()
