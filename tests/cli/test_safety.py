"""Recovery, approval and tokens, as the person at the bench meets them."""

from tests.support.command import cli, printed
from tests.support.labs import (
    MOCK_PUMP,
    PUMP,
    dose,
    refused,
)
from tests.support.terminal import on_terminal

GUARDED = PUMP.replace("pump:Pump", "pump:GuardedPump")


def test_an_operator_takes_hardware_from_off_through_an_unknown_run_and_back(new_lab):
    lab = new_lab(PUMP)
    assert "token create" in cli(lab, "enable", "pump").stderr
    token = printed(lab, "token", "create", "olga", "--role", "operator")["token"]
    assert "HARDWARE" in cli(lab, "enable", "pump", token=token).stdout

    lost = printed(lab, "run", "pump", "dose", "volume=5", "trouble=unknown", code=1)
    assert f"benchgate resolve {lost['run_id']}" in cli(lab, "state", "pump").stdout
    words = ("resolve", lost["run_id"], "--outcome", "partial", "--note", "About half went in.")
    assert printed(lab, *words, code=1)["error"]["code"] == "forbidden"
    resolved = printed(lab, *words, token=token)
    assert (resolved["status"], resolved["device_released"]) == ("unknown", True)
    shown = cli(lab, "runs", lost["run_id"]).stdout
    assert "resolved   partial, says olga: About half went in." in shown

    worker = lab.worker()
    assert printed(lab, "restart", "pump", token=token)["enabled"]
    assert lab.worker() != worker
    assert not printed(lab, "disable", "pump", token=token)["enabled"]
    refusal = printed(lab, "run", "pump", "dose", "volume=5", code=1)
    assert refusal["error"]["code"] == "backend_unavailable"


def test_approve_lists_the_exact_request_and_can_deny_it(new_lab):
    lab = new_lab(MOCK_PUMP + 'approval = ["dose"]')
    assert cli(lab, "approve").stdout == "No request is waiting.\n"
    with refused("approval_required") as caught:
        lab.agent.submit_execution(dose(7))
    approval_id, listed = caught.value.details["approval_id"], cli(lab, "approve").stdout
    assert f"{approval_id} pending: asked by local-agent" in listed
    assert '"volume": 7' in listed
    assert cli(lab, "approve", "--deny").returncode == 2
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


def test_only_an_operators_token_manages_tokens_and_a_lost_one_is_replaced_on_the_record(new_lab):
    lab = new_lab(PUMP)
    olgas = cli(lab, "token", "create", "olga", "--role", "operator").stdout.strip()
    create = ("token", "create", "ada", "--role", "agent")
    for words in (create, ("token", "list"), ("token", "revoke", "olga")):
        assert printed(lab, *words, code=1)["error"]["code"] == "forbidden"
    adas = printed(lab, *create, token=olgas)["token"]
    assert "is taken" in cli(lab, *create, token=olgas).stderr
    _, *rows = cli(lab, "token", "list", token=olgas).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [["olga", "operator"], ["ada", "agent"]]
    assert cli(lab, "devices", token=adas).returncode == 0
    assert printed(lab, "token", "revoke", "ada", token=olgas)["revoked_at"]
    assert cli(lab, "devices", token=adas).returncode == 1

    assert f"end process {lab.server().pid}" in cli(lab, "token", "recover", "olga").stderr
    lab.kill_server()
    assert printed(lab, "token", "recover", "!", code=1)["error"]["code"] == "invalid_arguments"
    new = printed(lab, "token", "recover", "olga")["token"]
    assert cli(lab, "token", "list", token=olgas).returncode == 1
    (token,) = printed(lab, "token", "list", token=new)["tokens"]
    assert token["created_by"] == "token-recovery"
    events = lab.agent.list_events()["events"]
    recorded = [event["kind"] for event in events if event["actor"] == "token-recovery"]
    assert recorded == ["token.revoked", "token.created"]


def test_with_no_terminal_enable_moves_nothing_unless_told_yes(new_lab):
    lab = new_lab(GUARDED)
    done = lab.cli("enable", "pump", token=lab.operator_token)
    assert done.returncode == 1
    assert "--yes" in done.stderr
    assert lab.sent() == []
    assert lab.cli("enable", "pump", "--yes", token=lab.operator_token).returncode == 0
    assert lab.sent() == ["open"]
