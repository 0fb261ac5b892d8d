"""What a caller from another bench may do."""

import json
import re

import pytest

from benchgate import Client
from tests.serve.fleet.rig import events, is_latched, stops_delivered
from tests.support.labs import dose, refused, until


def test_an_operator_action_needs_a_token_of_the_owning_bench(trio):
    a, b, _ = trio
    a.agent.emergency_stop("b:pump")
    stops_delivered(a)
    with refused("forbidden", "operator of bench b"):
        a.operator.reset_device("b:pump")
    with refused("unknown_device"):
        a.agent.simulate_operator("reset_device", {"device_id": "b:pump"})
    url = b.serving()["url"]
    with Client(url, token=a.operator_token) as stranger, refused("forbidden"):
        stranger.reset_device("pump")
    assert is_latched(b)
    with Client(url, token=b.operator_token) as own:
        own.reset_device("pump")
    assert not is_latched(b)


def test_a_viewer_can_read_and_stop_another_bench_and_no_more(trio):
    a, b, _ = trio
    viewer = a.client(token=a.operator.create_token("vera", "viewer")["token"])
    assert viewer.get_device_state("b:pump")["state"] == "idle"
    with refused("forbidden"):
        viewer.submit_execution(dose(device_id="b:pump"))
    viewer.emergency_stop("b:pump")
    until(lambda: "vera@a" in [event["actor"] for event in events(b, "estop.engaged")])


def test_an_approval_is_the_owners_to_give_and_only_its_asker_can_spend_it(trio):
    a, b, c = trio
    asked = dose(device_id="b:gated")
    with refused("approval_required", "Bench b") as caught:
        a.agent.submit_execution(asked)
    approval_id = caught.value.details["approval_id"]
    with refused("unknown_approval"):
        a.operator.approve(approval_id)
    assert b.operator.approve(approval_id)["requested_by"] == "local-agent@a"
    for other in (b, c):
        with refused("approval_required"):
            other.agent.submit_execution(asked)
    assert a.agent.submit_execution(asked, 25)["status"] == "succeeded"
    assert b.sent("gated").count("dose 10") == 1


def test_advice_from_another_bench_never_names_a_device_of_this_one(trio):
    a, b, _ = trio
    b.agent.emergency_stop("pump")
    with refused("estop_engaged", "benchgate reset b:pump") as caught:
        a.agent.submit_execution(dose(device_id="b:pump"))
    (task,) = a.agent.inspect_device("b:pump")["operator_tasks"]
    assert task["remedy"]["target"] == caught.value.details["remedy"]["target"] == "b:pump"
    for answer in (
        a.agent.list_devices(),
        a.agent.inspect_device("b:pump"),
        a.agent.check_execution(dose(device_id="b:pump")),
    ):
        assert set(re.findall(r"benchgate reset ([\w:]+)", str(answer))) == {"b:pump"}
    b.operator.reset_device("b:pump")
    assert not is_latched(b)


def error_from_c(fleet, **changes):
    """The refusal of a call that is put on the broker directly, with no bench to check it."""
    call = {
        "method": "create_token",
        "params": {"name": "first", "role": "operator"},
        "caller": {"name": "local-cli", "role": "operator"},
        "bench": "a",
        "expires_s": 1e18,
        "patience_s": 25,
    }
    data = json.dumps(call | changes).encode()
    reply = fleet.on_broker(lambda nats: nats.request("benchgate.lab.stop.c", data, 30))
    return json.loads(reply.data)["error"]


def test_no_sign_in_link_is_given_over_the_fleet_even_to_the_name_of_a_token(shared_fleet, trio):
    _, _, c = trio
    c.operator.create_token("ada@a", "agent")
    ada = {"name": "ada", "role": "agent"}
    error = error_from_c(shared_fleet, method="create_sign_in_link", params={}, caller=ada)
    assert error["code"] == "forbidden"
    until(lambda: "ada@a" in [event["actor"] for event in events(c, "refused")])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, "forbidden"),
        ({"method": "simulate_operator", "params": {"action": "reset_device"}}, "forbidden"),
        ({"method": "absent"}, "forbidden"),
        ({"method": "list_devices", "params": {}, "expires_s": None}, "bench_unreachable"),
        ({"bench": ""}, "invalid_request"),
    ],
)
def test_the_owner_itself_holds_a_call_to_an_agents_role(shared_fleet, trio, change, code):
    assert error_from_c(shared_fleet, **change)["code"] == code
