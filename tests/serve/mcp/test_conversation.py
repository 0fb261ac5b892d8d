"""MCP's own rules on the link, as bytes."""

from contextlib import contextmanager

import pytest
from mcp import types

from tests.support import wire
from tests.support.labs import dose, until

NEEDS_APPROVAL = '[devices.pump]\ndriver = "pump:Pump"\nmode = "mock"\napproval = ["dose"]\n'


@contextmanager
def before_the_handshake(lab):
    with wire.ungreeted_link(lab, "mcp") as host:
        assert host.exchange({"token": lab.serving()["token"], "protocol": "mcp"})["ok"]
        yield host


def enveloped(version):
    meta = {types.PROTOCOL_VERSION_META_KEY: version, types.CLIENT_CAPABILITIES_META_KEY: {}}
    return wire.message("tools/call", {"name": "list_devices", "_meta": meta})


def test_a_request_needs_a_handshake_or_a_version_of_its_own(demo_lab):
    with before_the_handshake(demo_lab) as host:
        bare = host.exchange(host.request("list_devices", {}))
        assert "before initialization" in bare["error"]["message"]
        assert wire.outcome(host.exchange(enveloped("2026-07-28")))["ok"]
        error = host.exchange(enveloped("2099-01-01"))["error"]
        assert error["code"] == types.UNSUPPORTED_PROTOCOL_VERSION
        assert "2026-07-28" in error["data"]["supported"]


def test_a_handshake_that_also_names_a_version_is_still_a_handshake(demo_lab):
    meta = enveloped("2026-07-28")["params"]["_meta"]
    with before_the_handshake(demo_lab) as host:
        reply = host.exchange(wire.message("initialize", wire.HANDSHAKE | {"_meta": meta}))
        assert reply["result"]["protocolVersion"] == wire.HANDSHAKE["protocolVersion"]
        assert host.data("list_devices")


def test_a_response_is_never_answered(demo_lab):
    with wire.link(demo_lab, "mcp") as host:
        host.send({"jsonrpc": "2.0", "id": 7, "result": {}})
        host.send({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "No."}})
        assert host.exchange(wire.message("ping", id=7))["result"] == {}


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (wire.message("prompts/list"), types.METHOD_NOT_FOUND),
        (wire.message("tools/call", {"name": 5}), types.INVALID_PARAMS),
        (wire.message("ping", id=True), types.INVALID_REQUEST),
        (wire.message("ping", [1]), types.INVALID_REQUEST),
    ],
)
def test_a_request_that_breaks_the_protocol_gets_its_error(demo_lab, request_, code):
    with wire.link(demo_lab, "mcp") as host:
        assert host.exchange(request_)["error"]["code"] == code
        assert host.exchange(wire.message("ping"))["result"] == {}


def test_a_cancelled_call_gets_no_reply_and_starts_nothing_once_approved(new_lab):
    lab = new_lab(NEEDS_APPROVAL)
    with wire.link(lab, "mcp") as host:
        waiting = host.request("submit_execution", {"request": dose(), "wait_s": 25})
        host.send(waiting)
        (approval,) = until(lambda: lab.operator.list_approvals()["approvals"])
        params = {"requestId": waiting["id"]}
        host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        assert host.exchange(wire.message("ping", id="cancelled"))["id"] == "cancelled"
        lab.operator.approve(approval["approval_id"])
        assert host.data("list_executions")["runs"] == []
        run = host.data("submit_execution", request=dose(), wait_s=25)  # The approval is unspent.
        assert host.data("list_executions")["runs"] == [run]
