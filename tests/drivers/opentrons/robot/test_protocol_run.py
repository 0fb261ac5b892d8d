"""Protocols that the robot runs by itself."""

import json

import pytest

from benchgate.drivers.opentrons.robot.errors import Refused
from benchgate.drivers.opentrons.robot.protocol_run import ProtocolRun, Upload
from tests.support.engine_commands import protocol, upload
from tests.support.labs import until

pytestmark = pytest.mark.robot

MOVE = "pipette.transfer(volume, plate['A1'], plate['B1'])"


def follow(run, reached):
    """The commands that end until the run's state is as wanted, and that state."""
    ended = []

    def look():
        progress = run.progress()
        ended.extend(progress.ended)
        assert reached(progress.state) or not progress.state.ended, progress.state.errors
        return reached(progress.state) and progress.state

    return ended, until(look, timeout_s=60)


def drawn(commands):
    return [each.params["volume"] for each in commands if each.type == "aspirate"]


def test_it_takes_parameters_and_waits_at_a_pause(either):
    kind, robot = either
    run = ProtocolRun(robot, upload(kind, MOVE, "context.pause('Seal it')", MOVE, volume=70))
    assert not run.progress().ended
    run.play()
    before, _ = follow(run, lambda state: state.paused)
    assert drawn(before) == [70]
    assert run.progress().under_way.params == {"message": "Seal it"}
    run.play()
    after, state = follow(run, lambda state: state.ended)
    assert (drawn(after), state.status) == ([70], "succeeded")
    loading = next(each for each in before if each.type == "loadLabware")
    assert run.in_full(loading).result["labwareId"] in {each["id"] for each in state.labware}


@pytest.mark.parametrize("either", ["ot2 engine", "ot2 server"], indirect=True)
def test_an_old_protocol_waits_at_a_pause_and_can_be_stopped_there(either):
    kind, robot = either
    run = ProtocolRun(robot, upload(kind, MOVE, "context.pause()", MOVE, level="2.11"))
    run.play()
    before, _ = follow(run, lambda state: state.paused)
    until(robot.stop)
    after, state = follow(run, lambda state: state.ended)
    assert (drawn(before + after), state.status) == ([30], "stopped")
    with pytest.raises(Refused):
        run.play()


def test_it_takes_custom_labware_and_a_table(either):
    kind, robot = either
    well = {"depth": 10, "totalLiquidVolume": 900, "shape": "circular", "diameter": 20}
    dish = {
        "schemaVersion": 2,
        "version": 1,
        "namespace": "custom_beta",
        "metadata": {"displayName": "Dish", "displayCategory": "wellPlate"}
        | {"displayVolumeUnits": "µL"},
        "brand": {"brand": "ours"},
        "parameters": {"format": "irregular", "isTiprack": False, "loadName": "our_dish"}
        | {"isMagneticModuleCompatible": False},
        "cornerOffsetFromSlot": {"x": 0, "y": 0, "z": 0},
        "dimensions": {"xDimension": 127, "yDimension": 85, "zDimension": 12},
        "ordering": [["A1"]],
        "wells": {"A1": well | {"x": 60, "y": 40, "z": 2}},
        "groups": [{"metadata": {}, "wells": ["A1"]}],
    }
    body = [
        "pipette.pick_up_tip()",
        "pipette.aspirate(int(context.params.picks.parse_as_csv()[1][1]), plate['A1'])",
        "pipette.drop_tip()",
    ]
    code = protocol(kind, body, plate="our_dish")
    code = code.replace(b"(p):", b"(p):\n    p.add_csv_file('Picks', 'picks')")
    files = {"trial.py": code, "dish.json": json.dumps(dish).encode()}
    run = ProtocolRun(robot, Upload(files, tables={"picks": ("p.csv", b"well,ul\nA1,44\n")}))
    run.play()
    ended, state = follow(run, lambda state: state.ended)
    assert (drawn(ended), state.errors) == ([44], [])
    robot.begin()
    assert robot.define_labware(dish) == "custom_beta/our_dish/1"


def test_a_protocol_for_the_other_robot_is_refused(either):
    kind, robot = either
    with pytest.raises(Refused, match="robot"):
        ProtocolRun(robot, upload("flex" if kind == "ot2" else "ot2", MOVE))
