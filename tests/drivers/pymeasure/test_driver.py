import base64
import json
import sys
import threading

import pytest

from benchgate.drivers.pymeasure.driver import PyMeasure
from benchgate.sdk import Invalid
from benchgate.testing import Bench, check_conformance
from tests.drivers.pymeasure import instruments
from tests.drivers.pymeasure.instruments import connected
from tests.drivers.scpi.rig import setting
from tests.support.labs import refused, until

pytestmark = pytest.mark.instrument
on_a_pty = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")

VOLTS = {"risk": "R1", "unit": "V"}
ADDRESS = "TCPIP::127.0.0.1::5025::SOCKET"


def switched_by(output):
    return {
        "outputs": {output: {"off": False}},
        "stop": {
            "steps": [{"property": output, "value": False}],
            "stopped": {"property": output, "answer": False},
        },
    }


def reading(bench, name):
    record = bench.run(f"read_{name}")
    assert record["status"] == "succeeded", record["error"]
    return record["result"]["value"]


def test_a_keithley_source_meter_conforms():
    settings = switched_by("source_enabled") | {
        "model": "Keithley2400",
        "identity": "MODEL 2400",
        "model_id": "smu",
        "risk": "R1",
        "poll_period_s": 0.05,
        "readings": {"voltage": VOLTS},
        "actions": {"on": {"method": "enable_source", "description": "Switch on.", "risk": "R1"}},
    }
    examples = {"read_voltage": {}, "on": {}}
    check_conformance("pymeasure", examples, stand_in=instruments.Keithley2400, settings=settings)


@on_a_pty
def test_a_tdk_supply_that_speaks_no_scpi_conforms():
    settings = switched_by("output_enabled") | {
        "model": "TDK_Gen40_38",
        "model_id": "supply",
        "risk": "R1",
        "timeout_s": 1,
        "poll_period_s": 0.05,
        "values": {"output_enabled": {"risk": "R1"}},
    }
    examples = {
        "read_output_enabled": {},
        "set_output_enabled": {"value": True, "expected_revision": 0},
    }
    check_conformance("pymeasure", examples, stand_in=instruments.TdkGenesys, settings=settings)


@on_a_pty
def test_an_error_that_the_library_only_logs_fails_the_write():
    supply = instruments.TdkGenesys()
    with connected(supply, "TDK_Gen40_38", values={"voltage_setpoint": VOLTS}) as bench:
        assert setting(bench, "voltage_setpoint", 5)["result"]["value"] == 5
        supply.misbehave("rejected")
        record = setting(bench, "voltage_setpoint", 6)
        assert (record["status"], record["device_released"]) == ("failed", True)
        assert "E01" in record["error"]["message"]
        with refused("invalid_arguments", "maximum of 40 V"):  # The model's, and not its base's.
            setting(bench, "voltage_setpoint", 41)


def test_what_an_srs_lock_in_would_clip_is_refused_unsent():
    values = {"sine_voltage": VOLTS, "time_constant": {"risk": "R1", "unit": "s"}}
    with connected(it := instruments.SR830(), "SR830", values=values, readings={"x": {}}) as bench:
        with refused("invalid_arguments", "99 V is above the maximum of 5"):
            setting(bench, "sine_voltage", 99)
        with refused("invalid_arguments"):
            setting(bench, "time_constant", 0.2)
        assert it.changes == []
        assert setting(bench, "sine_voltage", 0.5)["status"] == "succeeded"
        assert setting(bench, "time_constant", 1)["status"] == "succeeded"
        assert it.changes == [b"SLVL0.500\r", b"OFLT10\r"]
        assert reading(bench, "x") == 1.5e-6
        listed = bench.agent.describe_device("device")["capabilities"]
        assert len(listed) == 5
        assert setting(bench, "sine_voltage", 0.1234)["error"]["code"] == "read_back_mismatch"


def test_a_lake_shore_set_point_has_no_range_until_the_lab_gives_one():
    setpoint = {"property": "output_1.setpoint", "risk": "R1", "unit": "K"}
    listed = {
        "readings": {"sample": {"property": "input_A.kelvin", "unit": "K"}},
        "values": {"any": setpoint, "cold": setpoint | {"min": 4, "max": 80, "source": "us"}},
    }
    with connected(it := instruments.LakeShore331(), "LakeShore331", **listed) as bench:
        assert reading(bench, "sample") == 77.35
        assert setting(bench, "cold", 20)["result"]["value"] == 20
        with refused("limits_unset"):
            setting(bench, "any", 20)
        for answer in ("OVER", "9.9E37", "nan"):
            it.answers["KRDG? A"] = answer
            assert bench.run("read_sample")["error"]["code"] == "instrument_error"


def test_each_channel_of_a_keysight_supply_has_its_own_range():
    values = {f"v{n}": VOLTS | {"property": f"ch_{n}.voltage_setpoint"} for n in (1, 2)}
    with connected(instruments.KeysightE36312A(), "KeysightE36312A", values=values) as bench:
        assert setting(bench, "v2", 12)["result"]["value"] == 12
        with refused("invalid_arguments", "maximum of 6 V"):
            setting(bench, "v1", 12)


@on_a_pty
def test_a_thyracont_gauge_is_read_only_with_a_good_checksum():
    gauge = instruments.ThyracontGauge()
    with connected(gauge, "SmartlineV1", readings={"pressure": {"unit": "mbar"}}) as bench:
        assert reading(bench, "pressure") == pytest.approx(982.1)
        gauge.answers["001M^"] = "001M982122W"
        assert bench.run("read_pressure")["error"]["code"] == "instrument_error"


@on_a_pty
def test_a_late_answer_is_not_taken_for_the_next_where_there_is_no_identity():
    supply, released = instruments.TdkGenesys(), threading.Event()
    hear = supply.hear
    supply.hear = lambda line: (line == "MV?" and released.wait(10), hear(line))[1]
    readings = {"voltage": {}, "voltage_setpoint": {}}
    with connected(supply, "TDK_Gen40_38", readings=readings, timeout_s=0.4) as bench:
        assert bench.run("read_voltage")["status"] == "failed"
        threading.Timer(0.7, released.set).start()  # Later than twice its time.
        first = bench.run("read_voltage_setpoint")
        assert (first["result"] or {}).get("value") in (0, None)
        assert first["status"] == "succeeded" or "restart" in first["error"]["message"]
        released.wait()
        assert reading(bench, "voltage_setpoint") == 0


def test_a_stop_ends_a_method_that_sleeps_between_its_commands():
    arguments = {"target_voltage": 10, "steps": 10, "pause": 1.5}
    ramp = {"method": "ramp_to_voltage", "arguments": arguments, "description": "Up.", "risk": "R1"}
    (meter := instruments.Keithley2400()).state["OUTPUT"] = "1"
    listed = switched_by("source_enabled") | {"actions": {"ramp": ramp}}
    with connected(meter, "Keithley2400", **listed) as bench:
        run_id = bench.submit("ramp")
        until(lambda: meter.state[":SOURCE:VOLTAGE"] == "2")
        bench.agent.emergency_stop()
        assert bench.wait(run_id)["status"] == "unknown"
    assert meter.state == {"OUTPUT": "0", ":SOURCE:VOLTAGE": "2"}


def reopened_under_a_latch(bench, instrument):
    until(lambda: bench.agent.emergency_stop()["devices"][0]["confirmed"])
    bench.operator.disable_device("device")
    instrument.received.clear()
    bench.operator.enable_device("device", "Looked.")
    until(lambda: bench.agent.emergency_stop()["devices"][0]["confirmed"])


def test_under_a_latch_a_constructors_commands_wait_for_the_next_run_that_acts():
    listed = switched_by("source_enabled") | {"values": {"source_voltage": VOLTS}}
    with connected(meter := instruments.Keithley2400(), "Keithley2400", **listed) as bench:
        reopened_under_a_latch(bench, meter)
        bench.operator.reset_device("device")
        assert reading(bench, "source_voltage") == 1
        assert meter.FORMAT.encode() not in meter.received
        for volts in (2, 3):
            assert setting(bench, "source_voltage", volts)["status"] == "succeeded"
        assert meter.received.count(meter.FORMAT.encode()) == 1


@on_a_pty
def test_under_a_latch_a_supply_is_still_addressed_so_that_it_hears_the_stop():
    supply = instruments.TdkGenesys()
    listed = switched_by("output_enabled") | {"readings": {"voltage": {}}}
    with connected(supply, "TDK_Gen40_38", **listed) as bench:
        reopened_under_a_latch(bench, supply)
        assert (supply.received[0], b"OUT OFF" in supply.received) == (b"ADR 6", True)


def test_a_class_runs_on_a_simulation_file_in_mode_mock(tmp_path):
    device = {
        "eom": {"TCPIP SOCKET": {"q": "\r\n", "r": "\n"}},
        "dialogues": [{"q": "OUTP?1", "r": "0.25"}],
    }
    simulated = {"spec": "1.1", "devices": {"it": device}, "resources": {ADDRESS: {"device": "it"}}}
    (file := tmp_path / "lock-in.yaml").write_text(json.dumps(simulated), encoding="utf-8")
    settings = {"address": ADDRESS, "simulation": str(file), "model": "SR830", "model_id": "m"}
    with Bench("pymeasure", settings=settings | {"risk": "R0", "readings": {"x": {}}}) as bench:
        assert reading(bench, "x") == 0.25


def test_a_long_trace_is_attached():
    (it := instruments.SR830()).answers["OUTP?1"] = ",".join(["0.5"] * 500 + ["9.9E37"])
    with connected(it, "SR830", readings={"x": {"type": "trace", "unit": "V"}}) as bench:
        record = bench.run("read_x")
        (listed,) = record["result"]["attachments"]
        fetched = bench.agent.get_attachment(record["run_id"], listed["name"])
    assert json.loads(base64.b64decode(fetched["content_base64"])) == [0.5] * 500 + [None]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "Keithley2401"}, "Did you mean .*Keithley2400"),
        ({"model": "KeithleyBuffer"}, "no instrument class"),
        ({"identity": None}, "it is required"),
        ({"readings": {"voltge": {}}}, "Did you mean voltage"),
        ({"readings": {"voltage": {}}}, "may act"),
        ({"readings": {"voltage": VOLTS | {"poll": True}}}, "needs `outputs`"),
        ({"outputs": {"voltage": {"off": 0}}}, "an output is polled"),
        ({"model": "TDK_Gen40_38", "readings": {"repeat": {}}}, "may act"),
        ({"model": "Yokogawa7651", "readings": {"source_current": {}}}, "may act"),
        ({"values": {"voltage": VOLTS}}, "cannot be set"),
        ({"values": {"source_voltage": VOLTS | {"min": 0, "max": 300, "source": "s"}}}, "narrow"),
        ({"values": {"source_mode": {"risk": "R1", "choices": ["power"]}}}, "does not take"),
        ({"stop": {"steps": [{"property": "source_voltage", "value": 999}]}}, "does not take"),
        ({"stop": {"steps": [{"method": "halt"}]}}, "no method halt"),
        ({"stop": {"steps": [{"method": "ramp_to_voltage"}]}}, "target_voltage"),
    ],
)
def test_a_mistake_names_its_cause(settings, cause):
    table = {"address": ADDRESS, "model": "Keithley2400", "identity": "2400", "model_id": "m"}
    with pytest.raises(Invalid, match=cause):
        PyMeasure.configured("hardware", table | {"risk": "R0"} | settings)
