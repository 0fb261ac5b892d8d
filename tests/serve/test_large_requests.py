"""Large requests, and many at once: they keep their order, and a stop goes ahead of them."""

import asyncio
import json

import pytest

from benchgate.serve import exchange
from tests.support import wire
from tests.support.labs import MOCK_PUMP, PUMP, dose

AWKWARD = [[]] * 600_000


def send_together(client, *requests):
    """The outcomes, in the order of the requests."""
    client.send(b"\n".join(map(wire.encoded, requests)))
    replies = sorted((client.receive() for _ in requests), key=lambda reply: reply["id"])
    return list(map(wire.outcome, replies))


@pytest.mark.parametrize("protocol", ["rpc", "mcp"])
def test_a_stop_goes_ahead_of_a_large_request_on_its_own_connection(new_lab, protocol):
    with wire.link(new_lab(MOCK_PUMP), protocol) as client:
        large = client.request("submit_execution", {"request": dose(AWKWARD)})
        submitted, stopped = send_together(client, large, client.request("emergency_stop", {}))
    assert stopped["ok"]
    assert submitted["error"]["code"] == "estop_engaged"


def test_a_reset_never_undoes_a_stop_that_was_sent_after_it(new_lab):
    lab = new_lab(MOCK_PUMP)
    lab.agent.emergency_stop()
    with wire.link(lab, "rpc", lab.operator_token) as client:
        large = client.request("check_execution", {"request": dose(AWKWARD)})
        reset = client.request("reset_device", {"device_id": "pump"})
        _, refused, _ = send_together(client, large, reset, client.request("emergency_stop", {}))
        assert refused["error"]["details"] == {"reason": "later_stop"}
        assert client.data("inspect_device", device_id="pump")["latch"]
        assert not client.data("reset_device", device_id="pump")["latch"]


def test_hardware_does_not_home_for_an_enable_that_a_stop_has_overtaken(new_lab):
    lab = new_lab(PUMP.replace("pump:Pump", "pump:GuardedPump"))
    with wire.link(lab, "rpc", lab.operator_token) as client:
        large = client.request("check_execution", {"request": dose(AWKWARD)})
        enable = client.request("enable_device", {"device_id": "pump", "note": "Reviewed."})
        _, refused, _ = send_together(client, large, enable, client.request("emergency_stop", {}))
    assert lab.sent() == []
    assert refused["error"]["code"] == "estop_engaged"


def test_a_large_request_is_admitted_before_a_small_one_that_follows_it(new_lab):
    lab = new_lab(MOCK_PUMP)
    lab.agent.submit_execution(dose(), wait_s=25)
    with wire.link(lab, "rpc") as client:
        first, second = (
            wire.encoded(client.request("submit_execution", {"request": dose(volume, "key")}))
            for volume in (1, 2)
        )
        accepted, refused = send_together(client, first + b" " * 2**22, second)
    assert accepted["ok"]
    assert refused["error"]["code"] == "idempotency_conflict"


def test_more_requests_than_are_read_ahead_are_all_answered(new_lab):
    with wire.link(new_lab(MOCK_PUMP), "rpc") as client:
        large = client.request("check_execution", {"request": dose(AWKWARD)})
        small = [client.request("describe_caller", {}) for _ in range(1200)]
        assert [each["ok"] for each in send_together(client, large, *small)][1:] == [True] * 1200


LIST_TAKER = '''
from pydantic import BaseModel
from benchgate.sdk import Driver, Run, capability

class Count(BaseModel):
    count: int

class Printer(Driver):
    """Prints labels."""
    model_id, device_class, risk = "printer", "printer", "R0"

    @capability
    def print(self, run: Run, labels: list[str]) -> Count:
        """Print each."""
        return Count(count=len(labels))
'''


def test_a_large_request_comes_back_whole_through_every_interface(new_lab):
    toml = '[devices.printer]\ndriver = "printer:Printer"\nmode = "mock"\n'
    lab = new_lab(toml, {"printer.py": LIST_TAKER})
    arguments = {"labels": [f'板 "{n}" \\ \n \U0001f9ea' for n in range(40_000)]}
    asked = {"device_id": "printer", "capability_id": "printer.print", "arguments": arguments}
    for transport in (wire.link, wire.http):
        with transport(lab, "rpc") as client:
            assert client.data("check_execution", request=asked)["effective_arguments"] == arguments
        with transport(lab, "mcp") as client:
            call = client.request("check_execution", {"request": json.dumps(asked)})
            call["params"]["_meta"] = {f"key{n}": n for n in range(30_000)}
            result = client.exchange(call)["result"]
            assert result["structuredContent"]["data"]["effective_arguments"] == arguments
            assert json.loads(result["content"][0]["text"]) == result["structuredContent"]


@pytest.mark.parametrize(("cost", "per_turn"), [(1.5, 1), (0.3, 4), (0.001, 40)])
def test_requests_begin_in_order_and_only_as_many_in_a_turn_as_fit(monkeypatch, cost, per_turn):
    clock_s, turn, begun = 1, 0, []
    monkeypatch.setattr(exchange, "perf_counter", lambda: clock_s)

    async def request(pacer, number):
        nonlocal clock_s
        await pacer.wait()
        begun.append((turn, number))
        clock_s += cost * exchange.TURN_S

    async def flood():
        nonlocal turn
        pacer = exchange.Pacer()
        tasks = [asyncio.create_task(request(pacer, number)) for number in range(41)]
        tasks.pop(20).cancel()
        while not all(task.done() for task in tasks):
            turn += 1
            await asyncio.sleep(0)

    asyncio.run(flood())
    turns, numbers = zip(*begun, strict=True)
    assert list(numbers) == [number for number in range(41) if number != 20]
    assert max(map(turns.count, turns)) == per_turn
