"""The e-stop, recovery and tokens, as the person at the bench meets them."""

import os
import sys

import pytest

from benchgate.config.latches import read_latches
from tests.support.labs import (
    MOCK_PUMP,
    PUMP,
    dose,
    is_served,
    refused,
    request,
    stalled_run,
    until,
)
from tests.support.terminal import on_terminal

GUARDED = PUMP.replace("pump:Pump", "pump:GuardedPump")
TWO = MOCK_PUMP + MOCK_PUMP.replace("devices.pump", "devices.spare")


def latched(lab):
    names = [device["device_id"] for device in lab.agent.list_devices()]
    return [name for name in names if lab.agent.inspect_device(name)["latch"]]


def test_estop_reaches_a_blocked_driver_and_state_says_what_to_do(new_lab, printed):
    lab = new_lab(PUMP)
    lab.operator.enable_device("pump")
    with stalled_run(lab) as run_id:
        stopped = lab.cli("estop", "--reason", "smoke", token="stale")
        assert (stopped.returncode, stopped.stderr) == (0, "")
        assert stopped.stdout.startswith("pump: latched, NOT CONFIRMED")
        until(lambda: "stop" in lab.sent())
        error = printed(lab, "reset", "pump", code=1, token=lab.operator_token)["error"]
        assert error["code"] == "reset_refused"
    lab.agent.wait(run_id)
    shown = lab.cli("state", "pump").stdout
    assert "LATCHED by local-cli: smoke" in shown
    assert "benchgate reset pump" in shown
    assert printed(lab, "reset", "pump", code=1)["error"]["code"] == "forbidden"
    assert printed(lab, "reset", "pump", token=lab.operator_token)["latch"] is None


def test_estop_with_no_server_starts_none_and_latches_the_next(new_lab, printed):
    lab = new_lab(TWO)
    assert printed(lab, "estop", "pmup", code=1)["error"]["code"] == "unknown_device"
    (stopped,) = printed(lab, "estop", "pump")["devices"]
    assert (stopped["latched"], stopped["confirmed"]) == (True, False)
    assert "physical stop" in stopped["reason"]
    assert not is_served(lab)
    with refused("estop_engaged"):
        lab.agent.submit_execution(dose())
    assert latched(lab) == ["pump"]


def test_estop_that_can_do_nothing_fails_and_points_to_the_physical_stop(new_lab):
    lab = new_lab(TWO, {".benchgate": "a file where the folder should be"})
    done = lab.cli("estop")
    assert done.returncode == 1
    assert "Use the physical stop" in done.stderr


def test_estop_latches_everything_even_when_lab_toml_cannot_be_read(new_lab):
    lab = new_lab("half-edited [")
    assert lab.cli("estop").returncode == 0
    lab.write("lab.toml", TWO)
    assert latched(lab) == ["pump", "spare"]


@pytest.mark.skipif(sys.platform == "win32", reason="its arguments are always text")
def test_estop_is_not_refused_for_a_reason_that_is_not_text(new_lab):
    lab = new_lab(TWO)
    assert lab.cli("estop", "--reason", os.fsdecode(b"caf\xe9")).returncode == 0
    assert latched(lab) == ["pump", "spare"]
    assert lab.cli("estop", "--reason", os.fsdecode(b"caf\xe9")).returncode == 0


def estop_while_frozen(lab):
    server = lab.server()
    server.suspend()
    try:
        assert "latched, NOT CONFIRMED" in lab.cli("estop").stdout
        assert read_latches(lab.folder, ["pump"])
    finally:
        server.resume()
    until(lambda: latched(lab) and "stop" in lab.sent(), "the server to take up the latch")


def test_a_latch_left_while_the_server_was_frozen_takes_effect_when_it_wakes(new_lab):
    lab = new_lab(MOCK_PUMP)
    lab.agent.submit_execution(dose(), 25)
    estop_while_frozen(lab)
    with refused("estop_engaged"):
        lab.agent.submit_execution(dose())


def test_a_latch_left_while_the_server_was_frozen_fences_the_run_in_flight(new_lab):
    lab = new_lab(MOCK_PUMP)
    with lab.flag("stall"):
        run = lab.agent.submit_execution(request("pump", "pump.series", volume=1, strokes=3))
        until(lambda: "stroke 1" in lab.sent())
        estop_while_frozen(lab)
    assert lab.agent.wait(run["run_id"])["status"] == "cancelled"
    assert "stroke 2" not in lab.sent()


def test_an_operator_takes_hardware_from_off_through_an_unknown_run_and_back(new_lab, printed):
    lab = new_lab(PUMP)
    assert "token create" in lab.cli("enable", "pump").stderr
    token = printed(lab, "token", "create", "olga", "--role", "operator")["token"]
    assert "HARDWARE" in lab.cli("enable", "pump", token=token).stdout

    lost = printed(lab, "run", "pump", "dose", "volume=5", "trouble=unknown", code=1)
    assert f"benchgate resolve {lost['run_id']}" in lab.cli("state", "pump").stdout
    words = ("resolve", lost["run_id"], "--outcome", "partial", "--note", "About half went in.")
    assert printed(lab, *words, code=1)["error"]["code"] == "forbidden"
    resolved = printed(lab, *words, token=token)
    assert (resolved["status"], resolved["device_released"]) == ("unknown", True)

    worker = lab.worker()
    assert printed(lab, "restart", "pump", token=token)["enabled"]
    assert lab.worker() != worker
    assert not printed(lab, "disable", "pump", token=token)["enabled"]
    refusal = printed(lab, "run", "pump", "dose", "volume=5", code=1)
    assert refusal["error"]["code"] == "backend_unavailable"


def test_approve_lists_the_exact_request_and_can_deny_it(new_lab, printed):
    lab = new_lab(MOCK_PUMP + 'approval = ["dose"]')
    assert lab.cli("approve").stdout == "No request is waiting.\n"
    with refused("approval_required") as caught:
        lab.agent.submit_execution(dose(7))
    approval_id, listed = caught.value.details["approval_id"], lab.cli("approve").stdout
    assert f"{approval_id} pending: asked by local-agent" in listed
    assert '"volume": 7' in listed
    assert lab.cli("approve", "--deny").returncode == 2
    assert printed(lab, "approve", approval_id, "--deny")["status"] == "denied"


def test_on_a_terminal_the_token_is_asked_for_unseen_and_motion_is_confirmed(new_lab):
    lab = new_lab(GUARDED)
    token = lab.operator_token
    with on_terminal(lab, "enable", "pump") as screen:
        screen.expect("The plunger homes.")
        screen.expect("[y/N]")
        screen.type("\n")
        assert screen.exit_code() == 1
    for keys, said in [("wrong\n", "not valid"), ("\x04", "needs the operator role")]:
        with on_terminal(lab, "enable", "pump", "--yes") as screen:
            screen.expect("Operator token:")
            screen.type(keys)
            assert screen.exit_code() == 1
            assert said in screen.text
    assert lab.sent() == []

    with on_terminal(lab, "enable", "pump") as screen:
        screen.expect("[y/N]")
        screen.type("y\n")
        screen.expect("Operator token:")
        screen.type(f"{token}\n")
        assert screen.exit_code() == 0
    assert token not in screen.text
    assert lab.agent.inspect_device("pump")["review"]["reviewed_by"] == "olga"


def test_once_an_operator_token_exists_only_its_holder_makes_lists_and_revokes(new_lab, printed):
    lab = new_lab(PUMP)
    token = lab.cli("token", "create", "olga", "--role", "operator").stdout.strip()
    create = ("token", "create", "ada", "--role", "agent")
    for words in (create, ("token", "list"), ("token", "revoke", "olga")):
        assert printed(lab, *words, code=1)["error"]["code"] == "forbidden"
    adas = printed(lab, *create, token=token)["token"]
    assert "is taken" in lab.cli(*create, token=token).stderr
    listed = lab.cli("token", "list", token=token).stdout
    assert [row.split()[:2] for row in listed.splitlines()[1:]] == [
        ["olga", "operator"],
        ["ada", "agent"],
    ]
    assert lab.cli("devices", token=adas).returncode == 0
    assert printed(lab, "token", "revoke", "ada", token=token)["revoked_at"]
    assert lab.cli("devices", token=adas).returncode == 1


def test_a_lost_token_is_replaced_only_with_the_server_stopped_and_on_the_record(new_lab, printed):
    lab = new_lab(PUMP)
    lost = lab.operator_token
    assert f"end process {lab.server().pid}" in lab.cli("token", "recover", "olga").stderr
    lab.kill_server()
    assert printed(lab, "token", "recover", "!", code=1)["error"]["code"] == "invalid_arguments"
    new = printed(lab, "token", "recover", "olga")["token"]
    assert lab.cli("token", "list", token=lost).returncode == 1
    (token,) = printed(lab, "token", "list", token=new)["tokens"]
    assert token["created_by"] == "token-recovery"
    events = lab.agent.list_events()["events"]
    recorded = [event["kind"] for event in events if event["actor"] == "token-recovery"]
    assert recorded == ["token.revoked", "token.created"]
