"""The same roles, approvals and e-stop on every interface of a lab that has hardware."""

import json

import pytest

from benchgate.api.operations import OPERATIONS
from tests.support import wire
from tests.support.labs import PUMP, LiveLab, dose, refused, stalled_run

GATED = PUMP.replace("devices.pump", "devices.gated") + 'approval = ["dose"]\n'
OPERATORS = [name for name, operation in OPERATIONS.items() if operation.role == "operator"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("roles") / "lab", PUMP + GATED)
    try:
        lab.operator.enable_device("pump")
        lab.operator.enable_device("gated")
        lab.viewer_token = lab.operator.create_token("vera", "viewer")["token"]
        yield lab
    finally:
        lab.end()


@pytest.mark.parametrize("name", wire.INTERFACES)
def test_no_secret_in_the_labs_folder_does_anything_of_the_operators(lab, name):
    for token in (lab.serving()["token"], lab.serving()["cli_token"], lab.viewer_token):
        with wire.interface_of(lab, name, token) as interface:
            assert {interface.error(operation)["code"] for operation in OPERATORS} == {"forbidden"}
            simulated = interface.error("simulate_operator", action="reset_device")
            assert simulated["code"] == "forbidden"


@pytest.mark.parametrize("name", ["link/mcp", "http/mcp"])
def test_mcp_offers_no_operator_action_even_to_an_operator(lab, name):
    with wire.interface_of(lab, name, lab.operator_token) as interface:
        listed = interface.exchange(wire.message("tools/list"))["result"]["tools"]
        assert not {tool["name"] for tool in listed} & {*OPERATORS, "simulate_operator"}
        assert {interface.error(operation)["code"] for operation in OPERATORS} == {"forbidden"}


@pytest.mark.parametrize("name", wire.INTERFACES)
def test_a_viewer_reads_and_stops_and_does_no_more(lab, name):
    with wire.interface_of(lab, name, lab.viewer_token) as interface:
        assert interface.error("submit_execution", request=dose())["code"] == "forbidden"
        with stalled_run(lab) as run_id:
            state = interface.data("get_device_state", device_id="pump")
            assert (state["state"], state["active_run_id"]) == ("busy", run_id)
            assert interface.error("cancel_execution", run_id=run_id)["code"] == "forbidden"
        lab.agent.wait(run_id)
        stops = lab.sent().count("stop")
        (stopped,) = interface.data("emergency_stop", device_id="pump", reason=name)["devices"]
        assert (stopped["device_id"], stopped["latched"]) == ("pump", True)
    latch = lab.agent.inspect_device("pump")["latch"]
    assert (latch["engaged_by"], latch["reason"]) == ("vera", name)
    lab.operator.reset_device("pump")
    assert lab.sent().count("stop") > stops


def test_a_gated_command_waits_for_the_operator_whichever_way_an_agent_sends_it(lab):
    asked, approvals = dose(7, device_id="gated"), set()
    for name in wire.INTERFACES:
        with wire.interface_of(lab, name) as interface:
            error = interface.error("submit_execution", request=asked)
            assert error["code"] == "approval_required"
            approvals.add(error["details"]["approval_id"])
    by_shell = json.loads(lab.cli("run", "gated", "dose", "volume=7", "--json").stdout)
    assert by_shell["error"]["code"] == "approval_required"
    (approval_id,) = approvals
    assert lab.cli("approve", approval_id).returncode == 1
    assert lab.sent("gated") == ["open"]

    assert lab.cli("approve", approval_id, token=lab.operator_token).returncode == 0
    with refused("approval_required"):
        lab.agent.submit_execution(dose(8, device_id="gated"))
    with wire.link(lab, "mcp") as interface:
        assert interface.data("submit_execution", request=asked, wait_s=25)["status"] == "succeeded"
        assert interface.error("submit_execution", request=asked)["code"] == "approval_required"
    assert lab.sent("gated") == ["open", "dose 7"]


@pytest.mark.parametrize("name", wire.INTERFACES)
def test_a_run_records_its_caller_and_a_revoked_token_fails_on_an_open_connection(lab, name):
    token = lab.operator.create_token("ada", "agent")["token"]
    with wire.interface_of(lab, name, token) as interface, wire.interface_of(lab, name) as another:
        assert another.data("list_devices")
        run_id = interface.data("submit_execution", request=dose(), wait_s=25)["run_id"]
        assert another.data("inspect_execution", run_id=run_id)["submitted_by"] == "ada"
        lab.operator.revoke_token("ada")
        assert interface.error("list_devices")["code"] == "forbidden"


def test_the_link_closes_on_a_wrong_token(lab):
    with wire.ungreeted_link(lab) as link:
        assert link.exchange({"token": "wrong", "protocol": "rpc"})["error"]["code"] == "forbidden"
        assert link.receive() is None


def test_no_made_token_is_stored_or_logged(lab):
    files = [file for file in lab.folder.state.iterdir() if file.is_file()]
    stored = b"".join(file.read_bytes() for file in files if file != lab.folder.server_lock)
    assert b"olga" in stored
    assert lab.operator_token.encode() not in stored
