"""A token that is typed where it does not belong stays with whoever typed it."""

import json

import pytest

from tests.lab.rig import event, events
from tests.support.labs import refused


@pytest.fixture
def spare(bench):
    return bench.operator.create_token("bob", "operator")["token"]


@pytest.mark.parametrize("pasted", ["{}", " {}\n", "Bearer {}"])
def test_a_token_can_be_revoked_by_its_value(bench, spare, pasted):
    assert bench.operator.revoke_token(pasted.format(spare))["name"] == "bob"
    with refused("forbidden"):
        bench.client(spare).describe_caller()
    with refused("unknown_token", "of bob, has already been revoked"):
        bench.operator.revoke_token(spare)
    event(bench, "refused")
    assert spare[3:] not in str(events(bench))


def test_a_mistyped_value_revokes_nothing_and_is_not_recorded(bench, spare):
    with refused("unknown_token", "No token of this lab has that value") as caught:
        bench.operator.revoke_token(spare[:-1])
    assert "bob" in caught.value.details["choices"]
    event(bench, "refused")
    assert spare[3:20] not in str(events(bench))
    assert bench.client(spare).describe_caller()["name"] == "bob"


def manual_steps(*texts):
    return {"name": "By hand", "steps": [{"manual": text} for text in texts]}


PLACES = {
    "name": lambda bench, text: bench.operator.create_token(text, "viewer"),
    "id": lambda bench, text: bench.agent.get_execution(text),
    "note": lambda bench, text: bench.operator.enable_device("device", f"Checked. {text}"),
    "key": lambda bench, text: bench.agent.run(**bench.request("dose"), idempotency_key=text),
    "argument": lambda bench, text: bench.run("dose", volume=text),
    "argument's name": lambda bench, text: bench.run("dose", **{text: 1}),
    "plan": lambda bench, text: bench.agent.submit_plan(manual_steps(text)),
    "end of a big plan": lambda bench, text: bench.agent.submit_plan(
        manual_steps(*["bg_level " * 100] * 1000, text)
    ),
}


@pytest.mark.parametrize("kind", ["token", "sign-in code"])
@pytest.mark.parametrize("place", PLACES)
def test_a_request_with_a_token_in_it_is_refused_without_an_echo(bench, spare, place, kind):
    code = bench.operator.create_sign_in_link()["path"].partition("#")[2]
    secret = spare if kind == "token" else code
    with refused("invalid_arguments", "has a token or a sign-in code in it") as caught:
        PLACES[place](bench, secret)
    event(bench, "refused")
    assert secret[3:] not in f"{caught.value.error} {events(bench)}"


def test_a_stop_with_a_token_for_its_reason_latches_without_it(bench, spare):
    stop = {"method": "emergency_stop", "params": {"reason": f"Smoke! {spare}"}}
    bench.exchange(None, json.dumps({"jsonrpc": "2.0", "id": 1, **stop}).encode())
    assert bench.agent.inspect_device("device")["latch"]["reason"] == "Smoke! bg_***"
    event(bench, "estop")
    assert spare[3:] not in str(events(bench))
