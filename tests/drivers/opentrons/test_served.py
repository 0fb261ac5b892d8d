"""`ot2-sim` in a real server, as an MCP host and an operator meet it."""

import json
import sys
from pathlib import Path

import jsonschema
import pytest
from mcp import Client, StdioServerParameters

from tests.support.labs import BENCHGATE, has_ended, refused, request, until
from tests.support.opentrons import EXAMPLES, LAB, VARIABLE, deck, module, protocol, transfer

TOOLS = [
    "capabilities",
    "validate_protocol",
    "compile_protocol",
    "simulate_protocol",
    "invoke_capability",
    "read_simulation_run",
]
DELAY = request("ot2-sim", "ot2.delay", **EXAMPLES["delay"])

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it relies on Linux's folders and forks"
)


def simulators(lab):
    return [each for each in lab.server().children(recursive=True) if each.cmdline()[1:2] == ["-I"]]


@pytest.mark.anyio
async def test_from_a_new_user_to_a_simulation_over_mcp(opentrons, new_lab, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv(VARIABLE)
    lab = new_lab(LAB)
    (device,) = lab.agent.list_devices()
    assert (device["state"]["state"], device["capability_count"]) == ("unavailable", 9)
    assert "`benchgate setup opentrons`" in device["state"]["availability_message"]
    with refused("backend_unavailable", match="benchgate setup opentrons"):
        lab.agent.submit_execution(DELAY)

    relay = StdioServerParameters(
        command=sys.executable, args=[*BENCHGATE[1:], "mcp", "--lab", str(lab.root)]
    )
    async with Client(relay) as host:
        tools = {tool.name: tool for tool in (await host.list_tools()).tools}
        for name in TOOLS:
            schema = tools[name].input_schema
            assert schema["type"] == "object"
            assert not schema.keys() & {"oneOf", "anyOf", "allOf"}
            assert "$ref" not in json.dumps(schema)
            assert len(json.dumps([tools[name].description, schema])) < 2000
        jsonschema.validate({"protocol": protocol()}, tools["simulate_protocol"].input_schema)
        (resource,) = (await host.read_resource("scp-lab://schemas/protocol")).contents
        jsonschema.validate(protocol(), json.loads(resource.text))

        early = await host.call_tool("simulate_protocol", {"protocol": protocol()})
        assert early.is_error
        assert "benchgate setup opentrons" in early.structured_content["error"]["message"]
        listed = (await host.call_tool("capabilities")).structured_content
        assert "benchgate setup opentrons" in listed["availability_message"]

        (tmp_path / "data" / "benchgate").mkdir(parents=True)
        (tmp_path / "data" / "benchgate" / "opentrons-9.0.0").symlink_to(opentrons.parents[1])
        assert lab.agent.get_device_state("ot2-sim")["state"] == "idle"

        done = await host.call_tool("simulate_protocol", {"protocol": json.dumps(protocol())})
        assert (done.is_error, done.structured_content["status"]) == (False, "succeeded")

        crowded = deck(modules=[module("heater_shaker", 1), module("magnetic", 4, "other")], at=3)
        failed = await host.call_tool("simulate_protocol", {"protocol": protocol(setup=crowded)})
        assert (failed.is_error, failed.structured_content["status"]) == (True, "failed")
        kept = await host.call_tool(
            "read_simulation_run", {"run_id": failed.structured_content["run_id"]}
        )
        assert (kept.is_error, kept.structured_content) == (False, failed.structured_content)

        overdrawn = await host.call_tool("validate_protocol", {"protocol": protocol(transfer(91))})
        assert overdrawn.is_error
        assert overdrawn.structured_content["error"]["code"] == "invalid_arguments"
    assert list(home.iterdir()) == []

    (simulator,) = simulators(lab)
    scratch = Path(simulator.cmdline()[3])
    lab.kill_server()
    until(lambda: has_ended(simulator), "the simulator to follow its worker")
    until(lambda: not scratch.exists(), "its folder to go")


def test_a_simulator_that_hangs_fails_the_run_and_an_estop_ends_one(opentrons, new_lab):
    lab = new_lab(LAB + "settings.timeout_s = 0.5\n")
    lab.agent.check_execution(DELAY)
    (frozen,) = simulators(lab)
    frozen.suspend()
    run = lab.agent.run(**DELAY)
    assert (run["status"], run["error"]["code"]) == ("failed", "simulation_failed")
    assert run["result"]["error_type"] == "SimulationTimeout"
    assert has_ended(frozen)

    lab.write("lab.toml", LAB)
    lab.operator.reload()
    lab.agent.check_execution(DELAY)
    (frozen,) = simulators(lab)
    frozen.suspend()
    run_id = lab.agent.submit_execution(DELAY)["run_id"]
    until(
        lambda: list(Path(frozen.cmdline()[3]).glob("*/protocol.py")), "the simulation to be sent"
    )
    lab.agent.emergency_stop()
    assert lab.agent.wait(run_id)["status"] == "cancelled"
    assert has_ended(frozen)
