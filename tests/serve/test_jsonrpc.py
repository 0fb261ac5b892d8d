import pytest

from tests.support import wire
from tests.support.labs import hold
from tests.support.wire import message

STATE = {"device_id": "demo-heater"}


@pytest.fixture(scope="module", params=["link/rpc", "http/rpc"])
def rpc(request, demo_lab):
    with wire.interface_of(demo_lab, request.param) as interface:
        yield interface


def notification(method, params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


@pytest.mark.parametrize("request_id", [0, -5, 2**70, 1.5, "", "é", None])
def test_a_reply_has_the_requests_id_and_the_bare_result(rpc, request_id):
    reply = rpc.exchange(message("get_device_state", STATE, request_id))
    assert reply.pop("result")["state"] == "idle"
    assert reply == {"jsonrpc": "2.0", "id": request_id}


@pytest.mark.parametrize("params", [{}, {"params": []}, {"params": None}])
def test_params_may_be_left_out(rpc, params):
    assert rpc.exchange({"jsonrpc": "2.0", "id": 1, "method": "list_devices"} | params)["result"]


@pytest.mark.parametrize(
    ("asked", "number", "code"),
    [
        (b"{", -32700, "invalid_request"),
        ({"id": 1, "method": "list_devices"}, -32600, "invalid_request"),
        (message("list_devices", id=True), -32600, "invalid_request"),
        ([message("list_devices")] * 101, -32600, "invalid_request"),
        (message("list_device"), -32601, "unknown_method"),
        (message("get_device_state", ["demo-heater"]), -32602, "invalid_arguments"),
        (message("get_device_state", {"device_id": "nope"}), -32000, "unknown_device"),
    ],
)
def test_an_error_has_json_rpcs_number_and_our_refusal_as_its_data(rpc, asked, number, code):
    reply = rpc.exchange(asked)
    assert set(reply) == {"jsonrpc", "id", "error"}
    error = reply["error"]
    assert (error["code"], error["data"]["code"]) == (number, code)
    assert set(error["data"]) == {"code", "message", "details"}
    assert error["message"] == error["data"]["message"]


def test_a_batch_answers_each_request_and_no_notification(rpc):
    replies = rpc.exchange(
        [
            message("get_device_state", STATE, "good"),
            notification("list_devices", {}),
            notification("no_such_method", {}),
            7,
            message("get_device_state", {}, "bad"),
        ]
    )
    assert {reply["id"]: reply.get("error", {}).get("code") for reply in replies} == {
        "good": None,
        None: -32600,
        "bad": -32602,
    }


def test_one_key_twice_in_a_batch_is_one_run(rpc):
    asked = {"request": hold(key=f"batch-{id(rpc)}"), "wait_s": 25}
    first, second = rpc.exchange([message("submit_execution", asked, n) for n in (1, 2)])
    assert first["result"] == second["result"]


def test_a_notification_is_carried_out_and_answered_with_no_content(demo_lab):
    told = notification("submit_execution", {"request": hold(key="told"), "wait_s": 25})
    with wire.http(demo_lab) as rpc:
        for body in (told, [told]):
            response = rpc.post(body)
            assert (response.status_code, response.content) == (204, b"")
        assert rpc.data("check_execution", request=hold(key="told"))["existing_run_id"]


def test_a_waiting_call_does_not_hold_up_the_next_on_its_connection(demo_lab):
    with wire.link(demo_lab, "rpc") as link:
        run_id = link.data("submit_execution", request=hold(10))["run_id"]
        link.send(message("get_execution", {"run_id": run_id, "wait_s": 25}, "waiting"))
        assert link.data("cancel_execution", run_id=run_id)["status"] == "cancel_requested"
        assert link.receive()["result"]["status"] == "cancelled"
