"""What a caller from another bench may do."""

import json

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
    call = {
        "method": "create_token",
        "params": {"name": "first", "role": "operator"},
        "caller": {"name": "local-cli", "role": "operator"},
        "bench": "a",
        "expires_s": 1e18,
        "patience_s": 25,
    }
    data = json.dumps(call | change).encode()
    reply = shared_fleet.on_broker(lambda nats: nats.request("benchgate.lab.stop.c", data, 30))
    assert json.loads(reply.data)["error"]["code"] == code
