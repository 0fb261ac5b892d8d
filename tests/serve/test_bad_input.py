"""Whatever a client sends, on any interface, it gets a clear refusal and can carry on."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgate.api.operations import OPERATIONS
from tests.support import wire
from tests.support.labs import MOCK_PUMP, hold, request

MIB = 2**20


@pytest.fixture(scope="module", params=wire.INTERFACES)
def interface(request, demo_lab):
    with wire.interface_of(demo_lab, request.param) as interface:
        yield interface


def with_temperature(interface, raw):
    """A submission whose temperature is these bytes, and its id."""
    asked = interface.request("submit_execution", {"request": hold(target_celsius="HERE")})
    return wire.encoded(asked).replace(b'"HERE"', raw), asked["id"]


def still_works(interface):
    return interface.data("get_device_state", device_id="demo-heater")["state"] == "idle"


BAD_VALUES = {
    "cut short": (b"[1, ", "invalid_request", "not valid JSON"),
    "invalid UTF-8": (b'"\xff\xfe"', "invalid_request", "not valid JSON"),
    "lone surrogate": (rb'"\ud800"', "invalid_request", "not valid JSON"),
    "NaN": (b"NaN", "invalid_request", "no NaN or Infinity"),
    "-Infinity": (b"-Infinity", "invalid_request", "no NaN or Infinity"),
    "past any float": (b"1e999", "invalid_request", "out of range"),
    "5000 digits": (b"9" * 5000, "invalid_request", "out of range"),
    "400 digits": (b"9" * 400, "invalid_arguments", "above the maximum"),
    "past 64 bits": (b"%d" % 2**64, "invalid_arguments", "above the maximum"),
    "the largest float": (b"-1.7e308", "invalid_arguments", "below the minimum"),
    "too deep": (b"[" * 64 + b"]" * 64, "limit_exceeded", "64 levels"),
    "far too deep": (b"[" * 10**5 + b"]" * 10**5, "limit_exceeded", "64 levels"),
    "too large": (b'"' + b"x" * 8 * MIB + b'"', "limit_exceeded", "8 MiB"),
    "large": (b'"' + b"x" * 7 * MIB + b'"', "invalid_arguments", "target_celsius"),
}


@pytest.mark.parametrize("case", BAD_VALUES)
def test_a_bad_value_gets_a_short_refusal_under_its_own_id(interface, case):
    raw, code, cause = BAD_VALUES[case]
    line, request_id = with_temperature(interface, raw)
    reply = interface.exchange(line)
    error = wire.outcome(reply)["error"]
    assert (reply["id"], error["code"]) == (request_id, code)
    assert cause in error["message"]
    assert len(json.dumps(reply)) < 5000
    assert still_works(interface)


@pytest.mark.parametrize(
    "line",
    [
        b"hello",
        b"\x00\x01\xff",
        b"null",
        b"[]",
        b"{}",
        b'{"jsonrpc": "2.0", "id": 1, "method": 5}',
        b'{"jsonrpc": "1.0", "id": 1, "method": "list_devices"}',
        b'{"jsonrpc": "2.0", "id": [1], "method": "tools/list"}',
        b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": 7}',
        b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"arguments": []}}',
    ],
)
def test_what_is_not_a_request_gets_a_json_rpc_error(interface, line):
    assert -32700 <= interface.exchange(line)["error"]["code"] <= -32600
    assert still_works(interface)


def test_a_stop_gets_through_whatever_its_reason_holds(new_lab):
    lab = new_lab(MOCK_PUMP)
    reasons = {rb"half \ud83d": "half ?", b"caf\xe9": "caf\ufffd", b"a\ttab": "a\ttab"}
    for name in wire.INTERFACES:
        with wire.interface_of(lab, name) as interface:
            for raw, kept in reasons.items():
                line = wire.encoded(interface.request("emergency_stop", {"reason": "HERE"}))
                assert wire.outcome(interface.exchange(line.replace(b"HERE", raw)))["ok"]
                assert interface.data("inspect_device", device_id="pump")["latch"]["reason"] == kept
                lab.operator.reset_device("pump")
            other = interface.request(
                "list_devices", {"device_class": "\ud83d", "x": "emergency_stop"}
            )
            assert wire.outcome(interface.exchange(other))["error"]["code"] == "invalid_request"
    assert lab.agent.emergency_stop(reason="x" * 9 * MIB)["devices"][0]["latched"]


def test_text_comes_back_as_it_was_sent(interface):
    plate_id = "板 \U0001f9ea \u2028 \x00 \n '; DROP TABLE runs; -- {0} %s"
    asked = request(
        "reader-01", "example_reader.read_absorbance", plate_id=plate_id, wavelength_nm=450
    )
    asked["idempotency_key"] = f"{plate_id} {id(interface)}"
    record = interface.data("submit_execution", request=asked, wait_s=25)
    assert record["result"]["plate_id"] == plate_id
    assert interface.data("submit_execution", request=asked) == record


KEYS = {field for operation in OPERATIONS.values() for field in operation.fields}
NAMES = st.sampled_from(sorted(KEYS | set(hold()) | set(hold()["arguments"])))
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
    | st.sampled_from(["demo-heater", "demo_heater.hold", "9" * 18, "1\n", hold()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
READS = [name for name, each in OPERATIONS.items() if each.effect == "reads" and each.is_tool]


@settings(max_examples=150)
@given(st.data())
def test_no_shape_of_arguments_breaks_an_operation(interface, data):
    name = data.draw(st.sampled_from(READS))
    fields = st.sampled_from(OPERATIONS[name].params.__struct_fields__)
    envelope = interface.call(name, **data.draw(st.dictionaries(fields, VALUES)))
    assert envelope["ok"] or envelope["error"]["code"] != "internal_error"


@pytest.mark.parametrize(
    "greeting",
    [b"GET / HTTP/1.1\r", b"\xff", b"[" * 5000, {"token": "t", "protocol": "ftp"}, {"token": 1}],
    ids=range(5),
)
def test_the_link_explains_its_greeting_and_closes(demo_lab, greeting):
    with wire.ungreeted_link(demo_lab) as link:
        assert "The first line must be" in link.exchange(greeting)["error"]["message"]
        assert link.receive() is None
