import json
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

import benchgate.cli
from benchgate.testing import Bench, check_conformance
from tests.drivers.scpi.instrument import Supply, serving
from tests.drivers.scpi.rig import setting
from tests.support.labs import refused, until

DEMO = Path(benchgate.cli.__file__).with_name("labs") / "demo"
VOLTAGE = {"command": "VOLT {value}", "query": "VOLT?", "unit": "V"}
SWEEP = {"command": "SWEEP", "description": "Sweep the voltage."}
SETTINGS = {
    "identity": "acme,ps-30",
    "model_id": "supply",
    "risk": "R1",
    "readings": {"current": {"query": "MEAS?", "unit": "A"}},
    "values": {
        "voltage": VOLTAGE | {"min": 0, "max": 30, "source": "the manual"},
        "output": {"command": "OUTP {value}", "query": "OUTP?", "type": "switch"},
        "range": {
            "command": "RANG {value}",
            "query": "RANG?",
            "choices": {"low": "LOW", "high": "HIGH"},
        },
    },
    "actions": {"sweep": SWEEP},
    "stop": {"command": "OUTP 0", "stopped": {"query": "OUTP?", "answer": "0"}},
}


@contextmanager
def connected(mode="hardware", **settings):
    supply = Supply()
    with serving(supply) as address:
        settings = SETTINGS | {"address": address} | settings
        with Bench("scpi", mode=mode, settings=settings) as bench:
            bench.supply = supply
            yield bench


@pytest.fixture
def bench():
    with connected() as bench:
        yield bench


@pytest.mark.instrument
@pytest.mark.filterwarnings("ignore:read string doesn't end")
def test_the_demo_supply_conforms_on_pyvisa_sim():
    devices = tomllib.loads((DEMO / "lab.toml").read_text("utf-8"))["devices"]
    settings = devices["power-supply"]["settings"]
    settings["simulation"] = str(DEMO / settings["simulation"])
    examples = {name: {} for name in ("read_current", "read_voltage", "read_output", "beep")}
    examples["set_voltage"] = {"value": 12.5, "expected_revision": 0}
    examples["set_output"] = {"value": True, "expected_revision": 0}
    examples["set_current_limit"] = {"value": 1, "expected_revision": 0}
    examples["read_current_limit"] = {}
    check_conformance("scpi", examples, settings=settings)
    with refused("backend_unavailable", "says that it is ''"):
        Bench("scpi", settings=settings | {"address": "TCPIP::localhost::9::SOCKET"}).__enter__()


def test_a_value_is_set_checked_for_errors_and_read_back(bench):
    record = setting(bench, "voltage", 12.5)
    assert (record["status"], record["device_released"]) == ("succeeded", True)
    assert record["result"]["value"] == 12.5
    assert record["completion_evidence"]["physical_completion_verified"]
    assert bench.supply.heard[1:] == ["SYST:ERR?", "VOLT?", "VOLT 12.5", "SYST:ERR?", "VOLT?"]
    assert setting(bench, "output", True)["result"]["value"] is True
    assert setting(bench, "range", "high")["result"]["value"] == "high"
    assert bench.supply.commands[1:] == ["OUTP 1", "RANG HIGH"]
    assert bench.run("read_current")["result"]["value"] == 0.0015


def test_a_callers_value_cannot_add_a_command(bench):
    for name, value in [
        ("voltage", "1;OUTP 1"),
        ("voltage", 31),
        ("range", "low;*RST"),
        ("range", "LOW\n*RST"),
        ("output", "1;*RST"),
    ]:
        with refused("invalid_arguments"):
            setting(bench, name, value)
    assert bench.supply.heard == ["*IDN?"]


def test_an_error_in_the_queue_fails_the_write_that_caused_it_and_no_other(bench):
    bench.supply.errors.append('-410,"Query INTERRUPTED"')
    assert setting(bench, "voltage", 5)["status"] == "succeeded"
    rejected = setting(bench, "voltage", 25)
    assert (rejected["status"], rejected["device_released"]) == ("failed", True)
    assert "Data out of range" in rejected["error"]["message"]
    assert setting(bench, "voltage", 13)["status"] == "unknown"


def test_a_value_that_does_not_read_back_is_no_success(bench):
    bench.supply.deaf_to = "VOLT"
    record = setting(bench, "voltage", 5)
    assert (record["error"]["code"], record["device_released"]) == ("read_back_mismatch", False)


def test_an_overload_or_a_word_is_never_a_reading(bench):
    for answer in ("9.9E37", "+9.91E+37", "nan", "ERROR"):
        bench.supply.state["MEAS"] = answer
        assert bench.run("read_current")["error"]["code"] == "instrument_error", answer


def test_a_plan_that_pauses_knows_at_once_what_is_on_even_during_an_overload():
    watched = {
        "readings": {"current": {"query": "MEAS?", "unit": "A", "poll": True, "acts": False}},
        "outputs": {"output": {"query": "OUTP?", "off": "0"}},
    }
    with connected(**watched, poll_period_s=3600) as bench:
        first = until(lambda: bench.agent.get_device_state("device")["observation"])
        assert first["values"] == {"current": 0.0015, "outputs_on": []}
        bench.supply.state["MEAS"] = "9.9E37"
        setting(bench, "output", True)

        plan = {"name": "Measure", "steps": [bench.request("read_current")]}
        (left,) = bench.agent.submit_plan(plan, wait_s=25)["devices"]

    assert left["outputs_on"] == ["output"]
    assert left["observation"]["values"]["current"] is None


def test_a_table_that_says_nothing_of_queries_that_act_works():
    table = """
    readings.current = { query = "MEAS?", unit = "A", poll = true }
    actions.sweep = { command = "SWEEP", description = "Go.", done = {query="*OPC?", answer="1"} }
    interlocks.cover_closed = { query = "DOOR?", answer = "1" }
    outputs.output = { query = "OUTP?", off = "0" }
    """
    with connected(**tomllib.loads(table)) as bench:
        assert bench.run("read_current")["result"]["value"] == 0.0015
        assert setting(bench, "output", True)["status"] == "succeeded"
        state = bench.agent.get_device_state("device")["observation"]["values"]
        assert state == {"current": 0.0015, "outputs_on": ["output"]}
        assert bench.run("sweep")["status"] == "succeeded"
        until(lambda: bench.agent.emergency_stop()["devices"][0]["confirmed"])


def test_an_action_may_have_any_name_that_a_driver_does_not_use():
    with connected(actions={"options": SWEEP}) as bench:
        assert bench.run("options")["status"] == "succeeded"


def test_a_late_answer_is_not_taken_for_that_of_the_next_question():
    with connected(timeout_s=0.5) as bench:
        bench.supply.stalled = "MEAS?"
        assert bench.run("read_current")["status"] == "failed"
        assert bench.run("read_voltage")["result"]["value"] == 0


def test_the_stop_takes_the_line_from_an_exchange_that_is_waiting():
    with connected(timeout_s=20) as bench:
        bench.supply.stalled = "*OPC?"
        run_id = bench.submit("sweep")
        assert bench.supply.stalling.wait(20)
        bench.agent.emergency_stop()
        assert bench.agent.get_execution(run_id, wait_s=10)["status"] == "cancelled"
        assert bench.supply.commands[:2] == ["SWEEP", "OUTP 0"]


@pytest.mark.parametrize("answer", ["0", '-113,"Undefined header"', ""])
def test_only_the_stated_answer_closes_an_interlock(answer):
    with connected(interlocks={"door": {"query": "DOOR?", "answer": "1"}}) as bench:
        assert bench.run("sweep")["status"] == "succeeded"
        bench.supply.state["DOOR"] = answer
        with refused("interlock_open"):
            bench.run("sweep")


def test_another_instrument_at_the_address_is_not_used():
    with refused("backend_unavailable", "ACME,PS-30.*expects 'OTHER'"), connected(identity="OTHER"):
        pass


def test_a_number_with_no_range_waits_for_the_operator():
    with connected(values={"voltage": VOLTAGE}) as bench, refused("limits_unset"):
        setting(bench, "voltage", 1)


@pytest.mark.parametrize(
    ("mode", "settings", "cause"),
    [
        ("mock", {}, "mode mock needs a pyvisa-sim file"),
        ("hardware", {"simulation": "x.yaml"}, "hardware cannot have one"),
        ("hardware", {"library": "x.yaml@sim"}, "hardware cannot have one"),
        ("hardware", {"address": "?*::INSTR"}, "address"),
        ("hardware", {"adress": "x"}, "adress"),
        ("hardware", {"readings": {"x": {"query": "*RST;MEAS?"}}}, "may change nothing"),
        ("hardware", {"actions": {"stop": SWEEP}}, "a meaning of its own"),
        ("hardware", {"actions": {"mode": SWEEP}}, "a meaning of its own"),
        ("hardware", {"readings": {"outputs_on": {"query": "OUTP?"}}}, "a meaning of its own"),
        ("hardware", {"actions": {"slow": SWEEP | {"command": "A;*WAI;B"}}}, "stop would wait"),
        ("hardware", {"interlocks": {"x": {"query": "MEAS?", "answer": "1"}}}, "may act"),
        ("hardware", {"values": {"v": VOLTAGE | {"max": 3}}}, "their source"),
        ("hardware", {"values": {"v": VOLTAGE | {"command": "VOLT"}}}, "{value}"),
        ("hardware", {"risk": "R2"}, "physical stop"),
    ],
)
def test_a_mistake_in_the_description_names_its_cause(mode, settings, cause):
    with refused("backend_unavailable", cause), connected(mode, **settings):
        pass


def test_doctor_finds_what_does_not_connect_and_sends_no_command(new_lab):
    def table(name, address):
        settings = f'address = "{address}", identity = "ACME", model_id = "m", risk = "R0"'
        return (
            f'[devices.{name}]\ndriver = "scpi"\nmode = "hardware"\nsettings = '
            f'{{ {settings}, readings.v.query = "VOLT?" }}\n'
        )

    with serving(Supply()) as gone:
        pass
    with serving(supply := Supply()) as address:
        port = address.split("::")[2]
        broken = '[devices.broken]\ndriver = "nowhere:Nothing"\nmode = "mock"\n'
        lab = new_lab(
            f"[server]\nport = {port}\n{table('good', address)}{table('gone', gone)}{broken}"
        )
        done = lab.cli("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, supply.heard) == (1, ["*IDN?"])
    assert f"port {port}: Address already in use" in report["problems"][0]
    good, gone, broken = (device["problems"] for device in report["devices"])
    assert good == []
    assert "refused" in gone[0]
    assert "nowhere" in broken[0]
