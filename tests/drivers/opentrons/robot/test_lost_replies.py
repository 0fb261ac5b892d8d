"""Lost replies and a killed gateway: nothing is sent twice, and the robot's log tells the rest."""

import pytest

from benchgate.drivers.opentrons.robot import log
from benchgate.drivers.opentrons.robot.errors import Refused, ReplyLost
from benchgate.drivers.opentrons.robot.inquiry import read_log
from benchgate.drivers.opentrons.robot.protocol_run import ProtocolRun
from tests.drivers.crash import kill_together
from tests.serve.console.plain import Plain
from tests.support.command import cli
from tests.support.engine_commands import at, set_up, stroke, upload
from tests.support.existing_protocols import lab_toml
from tests.support.labs import has_ended, request, until
from tests.support.opentrons_rig import PCR, TRANSFER, Rig, small_deck

pytestmark = pytest.mark.robot
only_ot2 = pytest.mark.parametrize("robot_server", ["ot2"], indirect=True)


def rig_for(server, proxy):
    return Rig("hardware", server.settings(url=proxy.url), small_deck(server.fitted["robot"]))


def log_of(client, run_id):
    details = client.get_execution(run_id)["completion_evidence"]["details"]
    return details.get("instrument_log", {})


def test_a_lost_reply_is_found_in_the_log_and_the_transfer_goes_on(robot_server, proxy):
    with rig_for(robot_server, proxy) as rig:
        traps = [proxy.lose_reply(word) for word in ("labwareOffsets", '"aspirate"')]
        run_id = rig.does("transfer", **TRANSFER)["run_id"]
        assert all(trap.caught.is_set() for trap in traps)
        assert [proxy.count(word) for word in ("labwareOffsets", '"aspirate"')] == [1, 1]
        assert rig.look("plate/B1")["volume_ul"] == 150

        journalled = [step["reference"] for step in rig.agent.inspect_execution(run_id)["steps"]]
        assert {each["robot_run_id"] for each in journalled} == {robot_server.current_run()}
        moving = [each for each in robot_server.commands() if each["commandType"][:4] != "load"]
        prefixes = tuple(each["key_prefix"] for each in journalled)
        assert all(each["key"].startswith(prefixes) for each in moving)


def test_a_command_that_is_late_can_never_arrive(robot_server, proxy, connect):
    robot = connect(robot_server.settings(url=proxy.url))
    set_up(robot, robot_server.fitted["robot"])
    robot.execute("pickUpTip", at("tips"))
    trap = proxy.delay_request('"aspirate"')
    with pytest.raises(Refused, match="never reached it"):
        robot.execute("aspirate", stroke())
    trap.release()
    assert trap.passed.wait(30)
    assert robot_server.commands()[-1]["commandType"] == "pickUpTip"


@only_ot2
def test_a_log_that_has_been_lost_proves_nothing(robot_server, proxy, connect, monkeypatch):
    robot = connect(robot_server.settings(url=proxy.url))
    set_up(robot, "ot2")
    # A robot keeps the log of an open run in memory, so after a restart it lists none.
    get, empty = robot.link.get, {"data": [], "meta": {"cursor": 0, "totalLength": 0}}
    monkeypatch.setattr(
        robot.link, "get", lambda path, **more: empty if "/commands" in path else get(path, **more)
    )
    proxy.lose_reply('"pickUpTip"')
    with pytest.raises(ReplyLost, match="lost its log"):
        robot.execute("pickUpTip", at("tips"))
    assert "kept no log" in read_log(robot.link, robot.run.id, "key/", 4).summary
    assert "no longer has" in read_log(robot.link, "absent").summary


@only_ot2
def test_a_robot_that_stays_away_leaves_doubt_until_the_operator_resolves(
    robot_server, proxy, monkeypatch
):
    monkeypatch.setattr(log, "UNREACHABLE_TIMEOUT_S", 0.2)
    with rig_for(robot_server, proxy) as rig:
        proxy.lose_reply('"aspirate"', then_go_down=True)
        record = rig.run("transfer", **TRANSFER)
        run_id = record["run_id"]
        assert record["status"] == "unknown"
        assert "could not be read yet" in until(lambda: log_of(rig.agent, run_id))["summary"]
        proxy.down = False
        until(lambda: log_of(rig.agent, run_id)["final"])
        assert log_of(rig.agent, run_id)["entries"][-1] == "aspirate 50 uL at plate A1: done"
        assert rig.agent.get_execution(run_id)["status"] == "unknown"
        assert rig.look("plate/A1")["uncertain"]
        rig.operator.resolve_execution(run_id, "completed", "As its log says.")
        assert (rig.look("plate/A1")["volume_ul"], proxy.count('"aspirate"')) == (50, 1)


@only_ot2
def test_the_log_of_a_protocol_says_that_it_may_still_move(robot_server, connect):
    robot = connect(robot_server.settings())
    run = ProtocolRun(robot, upload("ot2", "pipette.pick_up_tip()", "context.pause()"))
    run.play()
    until(lambda: run.run.state().paused)
    said = read_log(robot.link, run.run.id)
    assert ("may move" in said.summary, said.final) == (True, False)
    assert said.entries[-2:] == [
        "pickUpTip at opentrons_96_tiprack_300ul A1: done",
        "waitForResume: under way",
    ]


def test_after_a_killed_gateway_the_robots_log_says_what_happened(robot_server, proxy, new_lab):
    deck = small_deck(robot_server.fitted["robot"])
    lab = new_lab(lab_toml("hardware", robot_server.settings(url=proxy.url), labware=deck))
    token = lab.operator_token
    lab.operator.enable_device("bot")
    asked = request("bot", "liquid_handler.transfer", "once", **TRANSFER)
    trap = proxy.hold_reply('"dispense"')
    run_id = lab.agent.submit_execution(asked)["run_id"]
    trap.wait()
    kill_together(lab.worker("bot"), lab.server())
    posts, agent, operator = list(proxy.posts), lab.client(), lab.client(token=token)

    said = until(lambda: log_of(agent, run_id))
    assert said["entries"][-1] == "dispense 50 uL at plate B1: done"
    shown = cli(lab, "runs", run_id).stdout
    with Plain(lab) as web:
        web.sign_in_as(operator)
        assert f"<li>{said['entries'][-1]}</li>" in web.get(f"/runs/{run_id}").text
    assert said["entries"][-1] in shown
    assert agent.submit_execution(asked)["status"] == "unknown"
    assert agent.get_container("bot/plate/B1")["uncertain"]
    assert {b'"stop"' in each for each in proxy.posts[len(posts) :]} == {True}

    operator.resolve_execution(run_id, "completed", "As its log says. It stands still.")
    operator.enable_device("bot", note="The deck is clear.")
    assert agent.get_container("bot/plate/B1")["volume_ul"] == 150
    assert operator.run("bot", "liquid_handler.clear_head", {})["status"] == "succeeded"
    assert proxy.count('"dispense"') == 1


@pytest.mark.parametrize("robot_server", ["flex"], indirect=True)
@pytest.mark.parametrize("worker_too", [False, True])
def test_a_killed_gateways_thermocycler_is_switched_off_and_what_stays_on_is_named(
    robot_server, new_lab, worker_too
):
    def targets():
        found = {each["moduleModel"]: each["data"] for each in robot_server.get("/modules")}
        cycler = found["thermocyclerModuleV2"]
        return cycler.get("targetTemperature"), cycler.get("lidTargetTemperature")

    def tell_cooler(what, **params):
        modules = robot_server.get("/modules")
        (cooler,) = (e["id"] for e in modules if e["moduleModel"] == "temperatureModuleV2")
        asked = {
            "commandType": f"temperatureModule/{what}",
            "params": {"moduleId": cooler} | params,
        }
        robot_server.post("/commands?waitUntilComplete=true", **asked)

    labware = {"plate": {"type": PCR, "site": "B1", "volume_ul": 20}}
    lab = new_lab(lab_toml("hardware", robot_server.settings(), labware=labware))
    lab.operator.enable_device("bot")
    tell_cooler("setTargetTemperature", celsius=4)
    stages = [{"steps": [{"temperature_c": 95, "hold_s": 600}]}]
    asked = request("bot", "liquid_handler.thermocycle", stages=stages, lid_temperature_c=105)
    run_id = lab.agent.submit_execution(asked)["run_id"]
    until(lambda: targets() == (95, 105))
    worker = lab.worker("bot")
    kill_together(lab.server(), *[worker] * worker_too)
    until(lambda: has_ended(worker))
    assert targets() == ((95, 105) if worker_too else (None, None))

    agent = lab.client()
    said = until(lambda: log_of(agent, run_id))["summary"]
    assert targets() == (None, None)
    assert said.endswith("Still on: the temperatureModuleV2 holds its block at 4 degC.")
    tell_cooler("deactivate")
    until(lambda: log_of(agent, run_id)["final"])
    assert log_of(agent, run_id)["summary"].endswith("is heating, cooling or shaking.")
