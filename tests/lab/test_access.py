"""Roles, approvals and the simulated operator."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchgate.api.operations import OPERATIONS
from benchgate.sdk import Unknown
from tests.lab.rig import Homing, account, estop, event, keyed, raising, state
from tests.support.labs import refused, until

OPERATOR = (
    *("reset_device", "resolve_execution", "enable_device", "disable_device", "restart_worker"),
    *("approve", "deny", "create_token", "list_tokens", "revoke_token", "reload", "shutdown"),
    *("load_labware", "move_labware", "unload_labware", "set_container"),
    *("confirm_step", "resume_plan", "forget_bench", "import_contents"),
    *("check_protocol", "load_for_protocol", "review_protocol", "confirm_run"),
)


def holder(bench, name, role):
    return bench.client(bench.operator.create_token(name, role)["token"])


def petition(client, request):
    with refused("approval_required") as caught:
        client.submit_execution(request)
    return caught.value.details["approval_id"]


@pytest.fixture
def gated(serve):
    return serve(approval=["dose"])


@pytest.mark.parametrize("mode", ["mock", "hardware"])
def test_an_agent_is_refused_every_operator_action(serve, mode):
    bench = serve(mode=mode)
    assert {name for name, each in OPERATIONS.items() if each.role == "operator"} == {*OPERATOR}
    for name in OPERATOR:
        with refused("forbidden", "needs the operator role"):
            bench.agent.call(name)


def test_a_viewer_can_read_and_stop_and_nothing_else(bench):
    viewer = holder(bench, "val", "viewer")
    anyones = ("emergency_stop", "call_driver_tool", "create_sign_in_link")
    for name, operation in OPERATIONS.items():
        if operation.effect != "reads" and name not in anyones:
            with refused("forbidden", "val is a viewer"):
                viewer.call(name)
    assert viewer.check_execution(bench.request("dose"))["ready"]
    viewer.emergency_stop()
    assert account(bench)["latch"]["engaged_by"] == "val"


def test_a_token_outlives_a_restart_and_so_does_its_revocation(bench):
    ada = holder(bench, "ada", "agent")
    bench.restart_server()
    run_id = ada.run(**bench.request("dose"))["run_id"]
    assert ada.inspect_execution(run_id)["submitted_by"] == "ada"
    assert ada.token not in str([bench.operator.list_tokens(), ada.list_events()])
    bench.operator.revoke_token("ada")
    for _ in range(2):
        with refused("forbidden", "not valid"):
            ada.list_devices()
        bench.restart_server()


@pytest.mark.parametrize("name", ["Operator", "benchgate", "local-agent", "a (simulated operator)"])
def test_a_token_cannot_take_a_name_that_the_record_already_uses(bench, name):
    with refused("invalid_arguments"):
        bench.operator.create_token(name, "agent")


def test_an_agent_may_stand_in_for_the_operator_without_hardware_and_is_recorded_so(serve):
    bench = serve(mode="mock")
    bench.driver.body = raising(Unknown("Maybe."))
    run_id = bench.run("do")["run_id"]
    estop(bench)
    assert bench.agent.simulate_operator("reset_device", {"device_id": "device"})["simulated"]
    resolution = {"run_id": run_id, "outcome": "completed", "note": "practice"}
    bench.agent.simulate_operator("resolve_execution", resolution)
    assert state(bench) == "idle"
    for kind in ("estop.reset", "run.resolved"):
        assert event(bench, kind)["actor"] == "local-agent (simulated operator)"
    for action in ("approve", "create_token", "reload", "shutdown", "simulate_operator"):
        with refused("invalid_arguments", "There is no action"):
            bench.agent.simulate_operator(action)


def test_nobody_stands_in_for_the_operator_where_there_is_hardware(bench):
    estop(bench)
    bench.operator.disable_device("device")
    with refused("forbidden", "has hardware"):
        bench.agent.simulate_operator("reset_device", {"device_id": "device", "note": "trust me"})


def test_an_approval_shows_the_exact_request_and_is_used_once(gated):
    request = keyed(gated, "k")
    approval_id = petition(gated.agent, request)
    assert petition(gated.agent, request) == approval_id
    (listed,) = gated.operator.list_approvals()["approvals"]
    assert listed["requested_by"] == "local-agent"
    assert listed["effective_arguments"] == {"volume": 10}
    gated.operator.approve(approval_id)
    assert gated.agent.check_execution(request)["ready"]
    run_id = gated.agent.run(**request)["run_id"]
    made = gated.agent.inspect_execution(run_id)
    assert (made["approval_id"], made["approved_by"]) == (approval_id, "operator")
    assert gated.agent.run(**request)["run_id"] == run_id
    assert petition(gated.agent, keyed(gated, "again")) != approval_id
    with refused("unknown_approval"):
        gated.operator.approve(approval_id)
    assert gated.driver.sent == ["dose 10"]


def test_an_approval_is_bound_to_its_caller_and_arguments_and_no_refusal_spends_it(gated):
    request = gated.request("dose", volume=5)
    gated.operator.approve(petition(gated.agent, request))
    petition(gated.agent, gated.request("dose", volume=6))
    petition(holder(gated, "ada", "agent"), request)
    petition(gated.operator, request)
    estop(gated)
    with refused("estop_engaged"):
        gated.agent.run(**request)
    gated.operator.reset_device("device")
    assert gated.agent.run(**request)["status"] == "succeeded"


def test_a_restart_voids_an_approval(gated):
    gated.operator.approve(petition(gated.agent, gated.request("dose")))
    gated.restart_server()
    petition(gated.agent, gated.request("dose"))


def test_a_denial_withdraws_an_approval_and_says_why(gated):
    approval_id = petition(gated.agent, gated.request("dose"))
    gated.operator.approve(approval_id)
    gated.operator.deny(approval_id, "wrong plate")
    with refused("forbidden", "operator denied this request: wrong plate"):
        gated.run("dose")


@pytest.mark.parametrize("then", ["approve", "deny", "stop and approve"])
def test_an_agent_that_waits_is_admitted_afresh_on_the_decision(gated, then):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gated.run, "dose")
        (asked,) = until(lambda: gated.operator.list_approvals()["approvals"])
        if "stop" in then:
            estop(gated)
        gated.operator.call(then.split()[-1], asked["approval_id"])
        if then == "approve":
            assert waiting.result()["status"] == "succeeded"
        else:
            with refused("forbidden" if then == "deny" else "estop_engaged"):
                waiting.result()


def test_r3_needs_approval_unasked_but_for_its_reads(serve):
    class Dangerous(Homing):
        risk = "R3"

    bench = serve(Dangerous)
    petition(bench.agent, bench.request("dose"))
    assert bench.run("weigh")["status"] == "succeeded"


def test_an_agent_cannot_bury_the_operator_in_requests(gated):
    for volume in range(1, 101):
        petition(gated.agent, gated.request("dose", volume=volume))
    with refused("limit_exceeded"):
        gated.submit("dose", volume=101)
