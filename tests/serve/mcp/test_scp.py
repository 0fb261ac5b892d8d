"""SCP v0.1 on the wire. The names and shapes here are the ones that SCP's clients depend on."""

import hashlib
import json
import re
import uuid

import pytest
from jsonschema import Draft202012Validator

from benchgate.api.operations import OPERATIONS
from benchgate.serve.mcp.tools import tool as tool_named
from tests.support import wire
from tests.support.labs import hold, request, until

SIX = {
    "list_devices": set(),
    "describe_device": {"device_id"},
    "get_device_state": {"device_id"},
    "submit_execution": {"request"},
    "get_execution": {"run_id"},
    "cancel_execution": {"run_id"},
}
IDENTITY = {
    *("device_id", "model_id", "device_class", "display_name", "backend_id", "execution_mode"),
    *("physical_execution", "cancellation_supported", "provider", "configuration_version"),
    "descriptor_revision",
}
DESCRIPTOR = IDENTITY | {"state_schema", "schema_version", "capabilities"}
CAPABILITY = {
    *("capability_id", "version", "description", "input_schema", "result_schema"),
    *("completion_criteria", "access_level", "defaults_policy", "limitations"),
}
STATE = {
    *("available", "availability_message", "observation", "schema_version", "device_id", "state"),
    *("active_run_id", "reported_at", "source", "scope"),
}
REQUEST = {
    *("device_id", "capability_id", "arguments", "idempotency_key"),
    "expected_descriptor_revision",
}
RECORD = {
    *("schema_version", "run_id", "request", "descriptor_revision", "capability_version"),
    *("effective_arguments", "backend_id", "execution_mode", "physical_execution", "status"),
    *("submitted_at", "updated_at", "started_at", "finished_at", "progress", "result"),
    *("completion_evidence", "error", "device_released"),
}
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00")
CENTRIFUGE = "agilent_centrifuge_773-validation"
DEVICES = ["demo-heater", "demo-heater-fault", "reader-01", CENTRIFUGE]


class Host(wire.Interface):
    """Holds every tool result to the envelope's rules and to the tool's own output schema."""

    def __init__(self, interface):
        super().__init__("mcp")
        self._interface = interface
        self.tools = {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def ask(self, method, **params):
        return self._interface.exchange(wire.message(method, params))["result"]

    def exchange(self, asked):
        reply = self._interface.exchange(asked)
        result = reply["result"]
        envelope = result["structuredContent"]
        assert [json.loads(part["text"]) for part in result["content"]] == [envelope]
        assert result["isError"] is not envelope["ok"]
        assert set(envelope) == {"ok", "data" if envelope["ok"] else "error"}
        assert envelope["ok"] or set(envelope["error"]) == {"code", "message", "details"}
        if tool := self.tools.get(asked["params"]["name"]):
            Draft202012Validator(tool["outputSchema"]).validate(envelope)
        return reply

    def run(self, asked):
        return self.data("submit_execution", request=asked, wait_s=25)

    def capability(self, device_id):
        (capability,) = self.data("describe_device", device_id=device_id)["capabilities"]
        return capability


@pytest.fixture(scope="module")
def host(demo_lab):
    with wire.relay(demo_lab) as interface:
        interface.shake_hands()
        yield Host(interface)


def spin(**changes):
    parameters = {"speed": 1000, "duration": 30}
    parameters |= {"acceleration_percent": 100, "deceleration_percent": 100} | changes
    return request(
        CENTRIFUGE,
        "agilent_centrifuge_773.centrifugation",
        parameters={name: value for name, value in parameters.items() if value is not None},
        bindings={"sample": {"resource_id": "sample-plate"}},
    )


def read(plate_id="plate-7", wavelength_nm=450):
    arguments = {"plate_id": plate_id, "wavelength_nm": wavelength_nm}
    return request("reader-01", "example_reader.read_absorbance", **arguments)


def nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from nodes(child)


def facts(schema):
    wanted = ("type", "minimum", "exclusiveMinimum", "maximum", "minLength", "default")
    return {
        name: {key: node[key] for key in (*wanted, "x-scp-unit") if key in node}
        for name, node in schema["properties"].items()
    }


def test_the_six_tools_require_exactly_scps_arguments(host):
    for name, required in SIX.items():
        assert set(host.tools[name]["inputSchema"].get("required", ())) == required


def test_every_tool_has_schemas_that_hosts_accept(host):
    assert host.tools
    for tool in host.tools.values():
        assert re.fullmatch(r"[a-z_]{1,64}", tool["name"])
        for schema in (tool["inputSchema"], tool["outputSchema"]):
            Draft202012Validator.check_schema(schema)
            assert schema["type"] == "object"
            assert not schema.keys() & {"oneOf", "anyOf", "allOf"}
            assert not any(node.keys() & {"$ref", "$defs"} for node in nodes(schema))
            assert all("items" in node for node in nodes(schema) if node.get("type") == "array")


def test_each_tool_costs_a_model_at_most_two_kilobytes(host):
    assert host.tools
    for name, tool in host.tools.items():
        shown = json.dumps([name, tool["description"], tool["inputSchema"]])
        assert len(shown.encode()) <= 2048, name


def test_all_but_the_opentrons_helpers_cost_a_model_at_most_eighteen_kilobytes(host):
    # With `settle`, which only a bench in a fleet offers.
    tools = [tool_named(name) for name, operation in OPERATIONS.items() if operation.is_tool]
    assert {each["name"] for each in tools} - host.tools.keys() == {"settle"}
    shown = [[each["name"], each["description"], each["inputSchema"]] for each in tools]
    assert len(json.dumps(shown).encode()) <= 18 * 1024


def test_annotations_put_a_dialog_before_a_run_and_never_before_a_stop(host):
    def hinted(hint):
        return {name for name, tool in host.tools.items() if tool["annotations"][hint]}

    acting = {"submit_execution", "submit_plan", "submit_worklist", "simulate_operator"}
    assert hinted("destructiveHint") == acting
    acting |= {"simulate_protocol", "invoke_capability"}  # These only add a simulation's record.
    assert set(host.tools) - hinted("idempotentHint") == acting
    stops = {"cancel_execution", "pause_plan", "cancel_plan", "emergency_stop"}
    assert set(host.tools) - hinted("readOnlyHint") == acting | stops | {"quantify"}


def test_the_other_tools_satisfy_their_output_schemas_too(host):
    run_id = host.run(hold())["run_id"]
    assert host.data("check_execution", request=hold())["ready"]
    assert host.data("list_executions", limit=1)["runs"][0]["run_id"] == run_id
    assert host.data("inspect_execution", run_id=run_id)["submitted_by"] == "local-agent"
    assert host.data("emergency_stop", device_id="demo-heater")["devices"][0]["latched"]
    assert host.data("inspect_device", device_id="demo-heater")["latch"]
    arguments = {"device_id": "demo-heater", "note": "practice"}
    assert host.data("simulate_operator", action="reset_device", arguments=arguments)["simulated"]


def test_the_schema_resources_describe_what_is_really_sent(host):
    record = host.run(read())
    samples = {
        "device-descriptor": (DESCRIPTOR, host.data("describe_device", device_id="reader-01")),
        "device-state": (STATE, host.data("get_device_state", device_id="reader-01")),
        "execution-request": (REQUEST, record["request"]),
        "execution-record": (RECORD, record),
    }
    listed = {each["uri"]: each for each in host.ask("resources/list")["resources"]}
    for name, (fields, sample) in samples.items():
        uri = f"scp-lab://schemas/{name}"
        assert listed[uri]["name"] == f"{name.replace('-', '_')}_schema"
        (content,) = host.ask("resources/read", uri=uri)["contents"]
        assert content["mimeType"] == listed[uri]["mimeType"] == "text/plain"
        schema = json.loads(content["text"])
        assert set(schema["properties"]) == set(sample) == fields
        assert all(n["additionalProperties"] is False for n in nodes(schema) if "properties" in n)
        Draft202012Validator(schema).validate(sample)


def test_an_unknown_resource_is_an_error_that_names_the_nearest(demo_lab):
    with wire.link(demo_lab, "mcp") as interface:
        asked = wire.message("resources/read", {"uri": "scp-lab://schemas/device-stat"})
        assert "'scp-lab://schemas/device-state'?" in interface.exchange(asked)["error"]["message"]


def test_the_device_list_is_a_bare_array_of_summaries_filtered_by_exact_class(host):
    summaries = host.data("list_devices")
    assert [d["device_id"] for d in summaries if d["device_id"] in DEVICES] == DEVICES
    for summary in summaries:
        assert set(summary) == IDENTITY | {"state", "capability_count"}
        assert set(summary["state"]) == STATE
    assert len(host.data("list_devices", device_class=None)) == len(summaries)
    assert [d["device_id"] for d in host.data("list_devices", device_class="centrifuge")] == [
        CENTRIFUGE,
        "centrifuge",
    ]
    assert host.data("list_devices", device_class="Centrifuge") == []


@pytest.mark.parametrize("device_id", DEVICES)
def test_the_revision_is_the_hash_of_the_rest_of_the_descriptor(host, device_id):
    descriptor = host.data("describe_device", device_id=device_id)
    assert set(descriptor) == DESCRIPTOR
    assert descriptor["schema_version"] == "scp-lab.device-descriptor.v0.1"
    assert [set(capability) for capability in descriptor["capabilities"]] == [CAPABILITY]
    revision = descriptor.pop("descriptor_revision")
    text = json.dumps(descriptor, sort_keys=True, separators=(",", ":"), ensure_ascii=True)
    assert revision == f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def test_an_idle_state_has_every_field(host):
    state = host.data("get_device_state", device_id="demo-heater")
    assert TIMESTAMP.fullmatch(state.pop("reported_at"))
    assert state == {
        "available": True,
        "availability_message": None,
        "observation": None,
        "schema_version": "scp-lab.device-state.v0.1",
        "device_id": "demo-heater",
        "state": "idle",
        "active_run_id": None,
        "source": "local_execution_runtime",
        "scope": "this_server_process",
    }


@pytest.mark.parametrize(
    ("device_id", "name"),
    [("demo-heater", "Mock heater"), ("demo-heater-fault", "Mock heater (injected failure)")],
)
def test_the_heaters_are_described_as_scp_has_them(host, device_id, name):
    descriptor = host.data("describe_device", device_id=device_id)
    assert {
        "model_id": "demo_heater",
        "device_class": "temperature_controller",
        "display_name": name,
        "backend_id": "scp_lab.mock_heater.v1",
        "execution_mode": "mock",
        "physical_execution": False,
        "cancellation_supported": True,
        "state_schema": None,
    }.items() <= descriptor.items()
    capability = host.capability(device_id)
    assert {
        "capability_id": "demo_heater.hold",
        "version": "0.1.0",
        "access_level": "L3",
        "defaults_policy": "backend_resolved",
        "limitations": [],
    }.items() <= capability.items()
    inputs, results = capability["input_schema"], capability["result_schema"]
    assert (inputs["required"], inputs["additionalProperties"]) == (["target_celsius"], False)
    assert facts(inputs) == {
        "target_celsius": {"type": "number", "minimum": 4, "maximum": 95, "x-scp-unit": "degC"},
        "duration_s": {"type": "number", "exclusiveMinimum": 0, "maximum": 10, "default": 1}
        | {"x-scp-unit": "s"},
    }
    assert {name: results["properties"][name]["type"] for name in results["required"]} == {
        "requested_target_celsius": "number",
        "elapsed_demo_seconds": "number",
        "measured_temperature": "null",
    }
    assert results.get("additionalProperties", True) is True


def test_a_heater_run_goes_from_accepted_to_succeeded_with_its_default_filled_in(host):
    asked = request("demo-heater", "demo_heater.hold", target_celsius=37)
    fresh = host.data("submit_execution", request=asked)
    assert uuid.UUID(fresh["run_id"]).version == 4
    assert str(uuid.UUID(fresh["run_id"])) == fresh["run_id"]
    assert {
        "schema_version": "scp-lab.execution.v0.1",
        "request": asked | {"idempotency_key": None, "expected_descriptor_revision": None},
        "effective_arguments": {"target_celsius": 37, "duration_s": 1},
        "capability_version": "0.1.0",
        "status": "accepted",
        "started_at": None,
        "finished_at": None,
        "progress": {},
        "result": {},
        "completion_evidence": {"kind": "none", "physical_completion_verified": False}
        | {"details": {}},
        "error": None,
        "device_released": False,
    }.items() <= fresh.items()

    done = host.data("get_execution", run_id=fresh["run_id"], wait_s=25)
    assert {
        "status": "succeeded",
        "progress": {"fraction": 1.0, "stage": "mock_hold"},
        "result": {"requested_target_celsius": 37, "elapsed_demo_seconds": 1}
        | {"measured_temperature": None},
        "completion_evidence": {"kind": "mock_trace", "physical_completion_verified": False}
        | {"details": {}},
        "device_released": True,
    }.items() <= done.items()
    times = [done[key] for key in ("submitted_at", "started_at", "finished_at", "updated_at")]
    assert all(map(TIMESTAMP.fullmatch, times))
    assert times == sorted(times)
    assert host.data("get_execution", run_id=done["run_id"]) == done
    assert host.data("cancel_execution", run_id=done["run_id"]) == done


def test_a_busy_heater_names_its_run_and_can_be_cancelled(host):
    run_id = host.data("submit_execution", request=hold(10))["run_id"]
    until(lambda: host.data("get_execution", run_id=run_id)["progress"])
    state = host.data("get_device_state", device_id="demo-heater")
    assert (state["state"], state["active_run_id"]) == ("busy", run_id)
    busy = host.error("submit_execution", request=hold())
    assert (busy["code"], busy["details"]["active_run_id"]) == ("device_busy", run_id)
    assert host.error("submit_execution", request=hold(11))["code"] == "invalid_arguments"

    assert host.data("cancel_execution", run_id=run_id)["status"] == "cancel_requested"
    ended = host.data("get_execution", run_id=run_id, wait_s=25)
    assert (ended["status"], ended["result"], ended["error"]) == ("cancelled", {}, None)
    assert ended["device_released"]
    assert ended["completion_evidence"] == {
        "kind": "mock_trace",
        "physical_completion_verified": False,
        "details": {"event": "mock timer stopped"},
    }


def test_the_faulty_heater_runs_its_time_and_fails_in_a_successful_call(host):
    record = host.run(hold(device_id="demo-heater-fault"))
    assert (record["status"], record["result"], record["device_released"]) == ("failed", {}, True)
    assert (record["error"]["code"], record["error"]["details"]) == ("demo_heater_fault", {})
    assert record["completion_evidence"]["kind"] == "mock_trace"
    assert record["progress"]["fraction"] == 1


def test_the_centrifuge_is_described_as_scp_has_it(host):
    descriptor = host.data("describe_device", device_id=CENTRIFUGE)
    assert {
        "model_id": "agilent_centrifuge_773",
        "display_name": "Agilent Centrifuge and Centrifuge Loader (schema validation)",
        "execution_mode": "schema_validation",
        "cancellation_supported": False,
    }.items() <= descriptor.items()
    capability = host.capability(CENTRIFUGE)
    assert (capability["access_level"], capability["defaults_policy"]) == ("L3", "not_applied")
    assert capability["result_schema"]["required"] == ["validated_command", "source", "limitations"]
    schema = capability["input_schema"]
    assert schema["$schema"] == "https://json-schema.org/draft/2020-12/schema"
    assert all(n["additionalProperties"] is False for n in nodes(schema) if "properties" in n)
    parameters = schema["properties"]["parameters"]
    percent = {"type": "number", "minimum": 0, "maximum": 100, "default": 100, "x-scp-unit": "%"}
    assert parameters["required"] == list(facts(parameters))
    assert facts(parameters) == {
        "speed": {"type": "number", "minimum": 100, "maximum": 3000, "x-scp-unit": "rpm"},
        "duration": {"type": "integer", "minimum": 1, "maximum": 86400, "x-scp-unit": "s"},
        "acceleration_percent": percent,
        "deceleration_percent": percent,
    }
    sample = schema["properties"]["bindings"]["properties"]["sample"]
    assert sample["required"] == ["resource_id"]
    text = {"type": "string", "minLength": 1}
    assert facts(sample) == dict.fromkeys(["resource_id", "position", "sample_id"], text)


def test_the_centrifuge_validates_a_command_and_claims_no_more(host):
    record = host.run(spin())
    assert (record["status"], record["physical_execution"]) == ("succeeded", False)
    assert record["completion_evidence"]["kind"] == "schema_validation"
    assert record["result"]["validated_command"] == spin()["arguments"] | {
        "model_id": "agilent_centrifuge_773",
        "capability_id": "agilent_centrifuge_773.centrifugation",
    }
    Draft202012Validator(host.capability(CENTRIFUGE)["result_schema"]).validate(record["result"])
    assert host.data("cancel_execution", run_id=record["run_id"]) == record


def test_the_reader_labels_its_values_and_observes_the_plate(host):
    result = host.run(read("plate-9"))["result"]
    assert set(map(type, result.pop("values").values())) == {float}
    assert result == {"plate_id": "plate-9", "wavelength_nm": 450, "unit": "AU", "synthetic": True}
    seen = host.data("get_device_state", device_id="reader-01")["observation"]
    assert set(seen) == {"values", "observed_at", "source", "kind"}
    assert (seen["values"], seen["kind"]) == ({"last_plate_id": "plate-9"}, "simulated")
    assert host.data("get_device_state", device_id="reader-01")["observation"] == seen


@pytest.mark.parametrize(
    ("asked", "path"),
    [
        (hold(target_celsius=95.1), ["target_celsius"]),
        (hold(target_celsius="37"), ["target_celsius"]),
        (hold(target_celsius=True), ["target_celsius"]),
        (hold(0), ["duration_s"]),
        (request("demo-heater", "demo_heater.hold"), []),
        (request("demo-heater", "demo_heater.hold", target_celsius=37, fan=1), []),
        (spin(speed=3001), ["parameters", "speed"]),
        (spin(duration=1.5), ["parameters", "duration"]),
        (spin(acceleration_percent=None), ["parameters"]),
        (read(""), ["plate_id"]),
        (read(wavelength_nm=199), ["wavelength_nm"]),
    ],
)
def test_invalid_arguments_give_the_path_within_the_arguments(host, asked, path):
    error = host.error("submit_execution", request=asked)
    assert (error["code"], error["details"]["path"]) == ("invalid_arguments", path)


def test_unknown_names_are_refused_with_scps_codes_and_details(host):
    for tool in ("describe_device", "get_device_state"):
        error = host.error(tool, device_id="nope")
        assert (error["code"], error["details"]["device_id"]) == ("unknown_device", "nope")
    for tool in ("get_execution", "cancel_execution"):
        error = host.error(tool, run_id="nope")
        assert (error["code"], error["details"]) == ("unknown_run", {"run_id": "nope"})
    assert "'list_devices'?" in host.error("list_device")["message"]


def test_the_first_failing_stage_names_the_refusal(host):
    host.run(hold(key="stages"))
    asked = request("nope", "nope", "stages") | {"expected_descriptor_revision": "sha256:0"}
    for code, correction in [
        ("unknown_device", {"device_id": "demo-heater"}),
        ("idempotency_conflict", {"idempotency_key": None}),
        ("descriptor_changed", {"expected_descriptor_revision": None}),
        ("unknown_capability", {"capability_id": "demo_heater.hold"}),
        ("invalid_arguments", {}),
    ]:
        assert host.error("submit_execution", request=asked)["code"] == code
        asked |= correction


def test_a_key_belongs_to_one_device_and_one_exact_request(host):
    asked = hold(key="exact")
    first = host.run(asked)
    assert host.run(asked | {"arguments": dict(reversed(asked["arguments"].items()))}) == first
    revised = asked | {"expected_descriptor_revision": first["descriptor_revision"]}
    for different in (hold(key="exact", target_celsius=37.0), revised):
        assert host.error("submit_execution", request=different)["code"] == "idempotency_conflict"
    assert host.run(asked | {"device_id": "demo-heater-fault"})["run_id"] != first["run_id"]


@pytest.mark.parametrize(("key", "ok"), [("", False), ("k" * 256, True), ("k" * 257, False)])
def test_a_key_has_1_to_256_characters(host, key, ok):
    asked = spin() | {"idempotency_key": key}
    assert host.call("submit_execution", request=asked, wait_s=25)["ok"] is ok


def test_a_request_sent_as_json_text_is_accepted(host):
    assert host.run(json.dumps(hold()))["status"] == "succeeded"
    for text in ("{not json", "[]", json.dumps(hold(float("nan")))):
        assert host.error("submit_execution", request=text)["details"]["path"] == ["request"]


def test_a_misshapen_call_is_refused_in_the_envelope_and_names_the_key(host):
    assert "'device_id' is required" in host.error("describe_device")["message"]
    error = host.error("submit_execution", request=hold() | {"idempotency": "k"})
    assert "Did you mean 'idempotency_key'?" in error["message"]
    assert "25" in host.error("submit_execution", request=hold(), wait_s=26)["message"]
