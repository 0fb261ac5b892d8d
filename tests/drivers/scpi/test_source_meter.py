"""The driver on an instrument whose queries act, and whose errors come with changes."""

from contextlib import contextmanager

import pytest

from benchgate.testing import Bench, check_conformance
from tests.drivers.scpi.rig import setting
from tests.drivers.scpi.source_meter import SourceMeter
from tests.support.labs import refused, until

pytestmark = pytest.mark.instrument

MEASURED = {"query": "MEAS?", "unit": "V"}
POLLED = {"voltage": MEASURED | {"poll": True}}
DOOR = {"door": {"query": "DOOR?", "answer": "1"}}
SETTINGS = {
    "identity": "KEITHLEY",
    "model_id": "smu",
    "risk": "R2",
    "physical_stop": "The output key",
    "timeout_s": 20,
    "poll_period_s": 0.05,
    "readings": {"voltage": MEASURED},
    "values": {
        "level": {"command": "VOLT {value}", "query": "VOLT?", "unit": "V"}
        | {"min": 0, "max": 20, "source": "the manual"},
        "output": {"command": "OUTP {value}", "query": "OUTP?", "type": "switch"},
        "function": {"command": "FUNC {value}", "query": "FUNC?"}
        | {"choices": {"voltage": "VOLTage", "current": "CURRent"}},
    },
    "actions": {"sweep": {"command": "INIT", "description": "Sweep.", "duration_s": 30}},
    "outputs": {"output": {"query": "OUTP?", "off": "OFF"}},
    "stop": {"command": "OUTP 0", "stopped": {"query": "OUTP?", "answer": "0"}},
}


@contextmanager
def connected(meter=None, **settings):
    meter = meter or SourceMeter()
    with (
        meter.connected() as address,
        Bench("scpi", mode="hardware", settings=SETTINGS | address | settings) as bench,
    ):
        yield bench, meter


def after_polls(bench):
    """The state, from a poll that began after this call."""

    def observation():
        return bench.agent.get_device_state("device")["observation"]

    for _ in range(3):
        last = observation()
        until(lambda last=last: observation() != last)
    return observation()["values"]


def stop(bench):
    until(lambda: bench.agent.emergency_stop()["devices"][0]["confirmed"])


def test_it_conforms():
    examples = {f"read_{name}": {} for name in ("voltage", "level", "output")}
    for name, value in {"level": 5, "output": True}.items():
        examples[f"set_{name}"] = {"value": value, "expected_revision": 0}
    values = {name: SETTINGS["values"][name] for name in ("level", "output")}
    settings = SETTINGS | {"timeout_s": 2, "values": values}
    check_conformance("scpi", examples | {"sweep": {}}, stand_in=SourceMeter, settings=settings)


def test_a_poll_does_not_measure_under_the_latch_or_after_the_reset():
    with connected(readings=POLLED) as (bench, meter):
        meter.state["output"] = 1
        assert after_polls(bench) == {"voltage": 1, "outputs_on": ["output"]}
        stop(bench)
        assert after_polls(bench) == {"voltage": None, "outputs_on": []}
        bench.operator.reset_device("device")
        assert after_polls(bench) == {"voltage": None, "outputs_on": []}
        setting(bench, "output", True)
        assert after_polls(bench)["voltage"] == 1
        stop(bench)
        bench.operator.reset_device("device")
        bench.run("read_voltage")
        assert after_polls(bench)["voltage"] == 1


@pytest.mark.parametrize("outputs", [SETTINGS["outputs"], {}])
def test_a_poll_measures_only_a_source_that_is_on_already(outputs):
    with connected(readings=POLLED, outputs=outputs) as (bench, meter):
        assert after_polls(bench)["voltage"] is None
        assert b"MEAS?" not in meter.received
        setting(bench, "output", True)
        assert after_polls(bench)["voltage"] == 1


def test_an_output_is_not_watched_by_a_query_that_would_switch_it_on():
    outputs = {"output": {"query": "MEAS?", "off": "0"}}
    with connected(readings=POLLED, outputs=outputs) as (bench, meter):
        assert after_polls(bench) == {"voltage": None, "outputs_on": ["output"]}
        assert b"MEAS?" not in meter.received


def test_a_meter_that_has_no_output_is_polled():
    meter = SourceMeter()
    hear = meter.hear
    meter.hear = lambda header, value: hear(header.replace("OUTP", "NONE"), value)
    with connected(meter, readings=POLLED, outputs={}, timeout_s=0.5) as (bench, _):
        assert after_polls(bench) == {"voltage": 1}
        assert setting(bench, "level", 2)["status"] == "succeeded"


def test_an_unfamiliar_query_that_has_switched_the_source_on_never_does_so_again():
    meter = SourceMeter()
    hear = meter.hear
    meter.hear = lambda header, value: hear(header.replace("SAMP", "MEAS"), value)
    readings = {"voltage": POLLED["voltage"] | {"query": "SAMP?"}}
    with connected(meter, readings=readings) as (bench, _):
        assert after_polls(bench)["outputs_on"] == ["output"]
        assert setting(bench, "output", False)["status"] == "succeeded"
        assert after_polls(bench) == {"voltage": None, "outputs_on": []}


def test_a_latch_stops_the_measuring_of_an_instrument_that_has_no_stop():
    with connected(readings=POLLED, stop=None, risk="R1") as (bench, meter):
        meter.state["output"] = 1
        bench.agent.emergency_stop()
        assert after_polls(bench)["voltage"] is None


def test_a_read_that_may_act_is_refused_under_the_latch_and_others_are_not():
    readings = {"voltage": MEASURED, "door": {"query": "DOOR?", "acts": False}}
    with connected(readings=readings) as (bench, meter):
        stop(bench)
        with refused("estop_engaged"):
            bench.run("read_voltage")
        assert [bench.run(f"read_{n}")["result"]["value"] for n in ("level", "door")] == [1, 1]
        assert b"MEAS?" not in meter.received
        bench.operator.reset_device("device")
        assert bench.run("read_voltage")["result"]["value"] == 1


def test_a_read_that_a_stop_overtakes_is_not_sent():
    with connected() as (bench, meter):
        with bench.hold("call") as hold:
            run_id = bench.submit("read_voltage")
            hold.wait()
            stop(bench)
        assert bench.wait(run_id)["status"] != "succeeded"
        assert b"MEAS?" not in meter.received


def test_nothing_measures_behind_an_open_door():
    with connected(readings=POLLED, interlocks=DOOR, outputs={}) as (bench, meter):
        meter.door, meter.state["output"] = "0", 1
        assert after_polls(bench) == {"voltage": None}
        with refused("interlock_open"):
            bench.run("read_voltage")


def test_a_stop_is_not_confirmed_by_a_query_that_would_undo_it():
    measuring = {"command": "OUTP 0", "stopped": {"query": "MEAS?", "answer": "0"}}
    with connected(stop=measuring) as (bench, meter):
        assert not bench.agent.emergency_stop()["devices"][0]["confirmed"]
        until(lambda: meter.received.count(b"OUTP 0") > 1)
        assert b"MEAS?" not in meter.received


def test_a_value_that_was_clipped_and_applied_is_no_clean_failure():
    with connected() as (bench, _):
        assert setting(bench, "function", "current")["result"]["value"] == "current"
        record = setting(bench, "level", 15)
    assert (record["status"], record["device_released"]) == ("unknown", False)
    assert "from '+1.000000E+00' to '+1.000000E+01'" in record["error"]["message"]


def test_a_stop_does_not_wait_for_the_rest_of_a_broken_answer():
    meter = SourceMeter()
    answer = meter.answer
    meter.answer = lambda command: answer(command)[: 3 if command == b"MEAS?" else None]
    with connected(meter) as (bench, _):
        bench.submit("read_voltage")
        until(lambda: meter.state["output"])
        bench.agent.emergency_stop()
        until(lambda: not meter.state["output"], timeout_s=5)


@pytest.mark.parametrize(("has_events", "command"), [(True, "INIT"), (False, "INIT; *wai")])
def test_a_stop_does_not_wait_for_the_end_of_a_sweep(has_events, command):
    actions = {"sweep": SETTINGS["actions"]["sweep"] | {"command": command}}
    with connected(actions=actions) as (bench, meter):
        meter.has_events = has_events
        meter.sweep_over.clear()
        run_id = bench.submit("sweep")
        until(lambda: meter.state["sweeps"])
        after_polls(bench)
        bench.agent.emergency_stop()
        assert bench.wait(run_id)["status"] == "cancelled"
        assert (meter.state["output"], b"*OPC?" in meter.received) == (0, False)


def test_a_cancelled_sweep_is_switched_off():
    with connected() as (bench, meter):
        meter.sweep_over.clear()
        run_id = bench.submit("sweep")
        until(lambda: meter.state["sweeps"])
        bench.agent.cancel_execution(run_id)
        assert (bench.wait(run_id)["status"], meter.state["output"]) == ("cancelled", 0)
