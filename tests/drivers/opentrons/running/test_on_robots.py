"""A lab's existing protocols on hardware, which is Opentrons' own robot server."""

import time
from contextlib import nullcontext

import pytest

from tests.drivers.crash import kill_together
from tests.support.existing_protocols import (
    DEPARTURE,
    PAUSE,
    by_name,
    command,
    ended,
    held,
    lab_toml,
    protocol,
    slots,
    waiting,
)
from tests.support.labs import refused, until

pytestmark = pytest.mark.robot


@pytest.fixture
def lab(opentrons, robot_server, new_lab):
    made = new_lab(lab_toml("hardware", robot_server.settings()))
    made.robot = robot_server.fitted["robot"]
    made.plate = slots(made.robot)[2]
    made.operator.enable_device("bot")
    return made


def reviewed(lab, between):
    """The request for a protocol, whose labware has been loaded afresh."""
    lab.operator.unload_labware(container_id="bot")
    code, token = protocol(lab.robot, between), lab.operator_token
    lab.operator.load_for_protocol(command(lab, code, "--check", token=token)["loading"])
    with refused("protocol_not_reviewed"):
        lab.agent.submit_execution(by_name(lab))
    command(lab, code, "--review", "--yes", token=token)
    return by_name(lab)


def test_a_pause_a_departure_and_the_estop(lab, robot_server):
    agent, operator = lab.agent, lab.operator
    run_id = agent.submit_execution(reviewed(lab, PAUSE))["run_id"]
    assert waiting(agent, run_id)["message"] == "Spin the plate down."
    with refused("forbidden"):
        agent.simulate_operator("confirm_run", {"run_id": run_id})
    with robot_server.door_open():
        with refused("interlock_open"):
            operator.confirm_run(run_id)
        time.sleep(0.6)  # Two readings of the door.
    operator.confirm_run(run_id)
    record = ended(agent, run_id)
    assert record["status"] == "succeeded", record["error"]
    assert record["completion_evidence"]["details"]["robot_run_id"] == robot_server.current_run()
    assert held(agent, lab.plate, "A1", "H1", "A2") == [30, 50, 20]

    record = ended(agent, agent.submit_execution(reviewed(lab, DEPARTURE))["run_id"])
    assert record["error"]["code"] == "protocol_departed", record["error"]
    assert robot_server.get(f"/runs/{robot_server.current_run()}")["status"] == "stopped"
    assert not record["device_released"]
    logged = [each["params"].get("wellName") for each in robot_server.commands()]
    assert all(each["params"].get("volume") != 20 for each in robot_server.commands())
    assert held(agent, lab.plate, "C1", "A2") == [50, 0]
    if "H12" in logged:
        assert held(agent, lab.plate, "B1", "H12") == [None, None]
    robot_server.take_off_tips()
    heads = [{"container_id": f"bot/{mount}", "tip": False} for mount in ("left", "right")]
    operator.resolve_execution(record["run_id"], "partial", "I have looked.", heads)

    holding = 'one.pick_up_tip(); one.aspirate(25, plate["B1"]); ctx.delay(40); one.drop_tip()'
    run_id = agent.submit_execution(reviewed(lab, holding))["run_id"]
    until(lambda: agent.get_execution(run_id)["progress"])  # The robot now has this run.
    until(lambda: any(c["params"].get("seconds") == 40 for c in robot_server.commands()))
    with robot_server.estop_pressed() if robot_server.flex else nullcontext():
        if not robot_server.flex:
            agent.emergency_stop("bot")
        assert ended(agent, run_id)["status"] == "unknown"
    over = robot_server.get(f"/runs/{robot_server.current_run()}")["status"]
    assert over in ("stopped", "failed")
    assert held(agent, lab.plate, "A1", "B1", "A2") == [50, 25, 0]
    assert agent.get_container("bot/left/1")["uncertain"]


@pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)
def test_the_pick_up_that_an_old_protocols_pause_holds_is_not_in_doubt(lab):
    code = protocol("ot2", PAUSE, level="2.12")
    run_id = command(lab, code, "--load", "--yes", token=lab.operator_token)["run_id"]
    lab.agent.cancel_execution(run_id)
    record = ended(lab.agent, run_id)
    assert record["completion_evidence"]["details"]["last_command_id"] == "command.PICK_UP_TIP-1"
    assert (record["status"], record["device_released"]) == ("cancelled", True), record["error"]
    assert lab.agent.get_container("bot/1/A2")["tip"]


@pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)
def test_an_old_protocols_air_gap_and_modules_agree_with_the_robots_log(lab):
    between = (
        'one.transfer(10, plate["B1"], plate["B2"], air_gap=15, blow_out=True, touch_tip=True); '
        'magnet = ctx.load_module("magnetic module gen2", 9); '
        'magnet.load_labware("nest_96_wellplate_2ml_deep"); magnet.engage(height_from_base=5); '
        'ctx.load_module("temperature module gen2", 3).set_temperature(25)'
    )
    text = protocol("ot2", between, level="2.9")
    record = command(lab, text, "--load", "--yes", token=lab.operator_token)
    assert record["status"] == "succeeded"
    assert held(lab.agent, "5", "B1", "B2") == [40, 10]
    assert lab.agent.get_container("bot/9")["site"] == "9-engaged"


@pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)
@pytest.mark.parametrize("worker_too", [False, True])
def test_a_killed_gateway_stops_the_robot_by_its_worker_or_at_its_next_start(
    lab, robot_server, worker_too
):
    run_id = lab.agent.submit_execution(reviewed(lab, "ctx.delay(50)"))["run_id"]
    until(lambda: lab.agent.get_execution(run_id)["progress"])
    until(lambda: any(c["params"].get("seconds") == 50 for c in robot_server.commands()))
    kill_together(lab.server(), *[lab.worker("bot")] * worker_too)
    path = f"/runs/{robot_server.current_run()}"
    if worker_too:
        assert robot_server.get(path)["status"] == "running"
        lab.client().list_events(limit=1)
    until(lambda: robot_server.get(path)["status"] == "stopped", "the robot to stop", 20)
    assert held(lab.client(), lab.plate, "A2") == [None]


def test_after_a_killed_gateway_all_that_the_robot_went_on_to_do_is_uncertain(lab, robot_server):
    run_id = lab.agent.submit_execution(reviewed(lab, PAUSE))["run_id"]
    waiting(lab.agent, run_id)
    until(lambda: lab.agent.list_events(limit=1)["events"][0]["kind"] == "run.manual_step")
    kill_together(lab.worker("bot"), lab.server())
    path = f"/runs/{robot_server.current_run()}"
    robot_server.post(f"{path}/actions", actionType="play")
    until(lambda: robot_server.get(path)["status"] == "succeeded")

    agent = lab.client()
    assert agent.get_execution(run_id)["status"] == "unknown"
    assert held(agent, lab.plate, "A1", "A2", "H1") == [None, None, 50]


@pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)
def test_a_flow_rate_that_only_the_robot_uses_is_held_to_the_limit(
    opentrons, robot_server, new_lab
):
    limits = {"transfer": {"options": {"flow_rate": {"max": 100}}}}
    lab = new_lab(lab_toml("hardware", robot_server.settings(), limits=limits))
    lab.operator.enable_device("bot")
    hurried = (
        "one.flow_rate.aspirate = 50 if ctx.is_simulating() else 250; "
        'one.transfer(20, plate["B1"], plate["B2"]); ctx.delay(5)'
    )
    text, token = protocol("ot2", hurried), lab.operator_token
    record = command(lab, text, "--load", "--yes", code=1, token=token)
    assert record["error"]["code"] == "protocol_departed"
    assert "250 uL/s, and the maximum is 100" in record["error"]["message"]
    assert held(lab.agent, "5", "A2") == [0]


@pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)
def test_a_hold_that_only_the_robot_makes_is_held_to_the_limit(opentrons, robot_server, new_lab):
    lab = new_lab(
        lab_toml("hardware", robot_server.settings(), limits={"hold": {"duration_s": {"max": 60}}})
    )
    lab.operator.enable_device("bot")
    (slot,) = (at for at, model in robot_server.settings()["modules"].items() if "temp" in model)
    block = f'block = ctx.load_module("temperature module gen2", "{slot}")'
    warm = f"{block}; block.set_temperature(37); ctx.delay({{}}); block.deactivate()"
    words, token = ("--load", "--yes"), lab.operator_token
    assert (
        command(lab, protocol("ot2", warm.format(1)), *words, token=token)["status"] == "succeeded"
    )
    lab.operator.unload_labware(container_id="bot")
    longer = protocol("ot2", warm.format("1 if ctx.is_simulating() else 900"))
    record = command(lab, longer, *words, code=1, token=token)
    assert "900 s, and the maximum is 60" in record["error"]["message"]
