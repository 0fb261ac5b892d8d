"""FSP over real HTTP, against the demo lab."""

import re

import pytest
from jsonschema import Draft202012Validator

from tests.support.labs import LiveLab, request
from tests.support.wire import http, message

DEVICE = "lab.device-01"
IDENTITY = {"device_id", "name", "description"}
SUMMARY = {"command_id", "name", "description", "request_class", "execution_mode", "object_summary"}
CACHING = {"revision", "detail_level", "ttl_ms", "cache_scope"}
DIMENSIONS = {
    "object": {"role", "description", "container_types"},
    "control": {
        *("preconditions", "parameters", "input_schema", "constraints"),
        *("effects", "returns", "output_schema"),
    },
    "system": {
        *("required_device_states", "forbidden_device_states"),
        *("safety_fences", "result_verification"),
    },
}
MORE = """
[devices.broken]
driver = "absent:Absent"
mode = "mock"

[devices.pump]
driver = "pump:Pump"
mode = "hardware"
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("fsp") / "lab")
    lab.write("lab.toml", lab.folder.lab_file.read_text(encoding="utf-8") + MORE)
    yield lab
    lab.end()


@pytest.fixture(scope="module")
def rpc(lab):
    with http(lab) as interface:
        yield interface


def value(rpc, method, result_type="complete", **params):
    reply = rpc.exchange(message(method, params, "id-1"))
    assert reply.keys() == {"jsonrpc", "id", "result"}, reply
    assert reply["id"] == "id-1"
    result = reply["result"]
    assert result == {"result_type": result_type, "value": result["value"], "diagnostics": []}
    return result["value"]


def error(rpc, method, **params):
    reply = rpc.exchange(message(method, params))
    assert reply.keys() == {"jsonrpc", "id", "error"}, reply
    return reply["error"]


def capabilities(rpc, device_id=DEVICE, **params):
    return value(rpc, "fsp/get_capabilities", device_id=device_id, **params)


def skill(rpc, command_id):
    (found,) = capabilities(rpc, detail_level="full", command_ids=[command_id])["skills"]
    return found


def dispense(target, millilitres=0.1):
    volume = {"value": millilitres, "unit": "mL"}
    arguments = {"target_container_id": target, "source_container_id": "stock", "volume": volume}
    return {"device_id": DEVICE, "command_id": "dispense", "arguments": arguments}


def test_discover_lists_every_device_with_only_its_metadata(lab, rpc):
    devices = {each["device_id"]: each for each in value(rpc, "fsp/discover")["devices"]}
    revisions = {d["device_id"]: d["descriptor_revision"] for d in lab.agent.list_devices()}
    assert {name: each["capability_revision"] for name, each in devices.items()} == revisions
    for each in devices.values():
        assert each.keys() == {"capability_revision", "available", *IDENTITY}
        assert 1 <= len(each["name"]) <= 128
        assert len(each["description"]) <= 1024
        assert len(each["capability_revision"]) <= 128
        assert ("[simulated: " in each["description"]) == (each["device_id"] != "pump")
    available = [devices[name]["available"] for name in (DEVICE, "broken", "pump")]
    assert available == [True, False, False]


def test_every_skill_of_every_device_has_the_shape_of_its_level(lab, rpc):
    for device_id in {each["device_id"] for each in lab.agent.list_devices()} - {"broken"}:
        summary = capabilities(rpc, device_id)
        full = capabilities(rpc, device_id, detail_level="full")
        assert summary.keys() == full.keys() == {"device", "skills", *CACHING}
        assert summary["device"].keys() == IDENTITY
        assert (summary["detail_level"], full["detail_level"]) == ("summary", "full")
        assert 0 <= summary["ttl_ms"] <= 86_400_000
        assert summary["cache_scope"] == "service"
        for short, whole in zip(summary["skills"], full["skills"], strict=True):
            assert short == {key: whole[key] for key in SUMMARY}
            assert re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", short["command_id"])
            assert 1 <= len(short["name"]) <= 128
            assert 1 <= len(short["description"]) <= 1024
            assert len(short["object_summary"]) <= 512
            assert (short["request_class"] == "invoke") == (short["execution_mode"] == "async")
            for dimension, keys in DIMENSIONS.items():
                assert keys <= whole[dimension].keys()
            control = whole["control"]
            for fields, schema in (("parameters", "input_schema"), ("returns", "output_schema")):
                Draft202012Validator.check_schema(control[schema])
                required = control[schema].get("required", ())
                assert {f["name"]: f["required"] for f in control[fields]} == {
                    name: name in required for name in control[schema].get("properties", ())
                }


def test_dispense_is_published_as_fsp_describes_it(rpc):
    found = skill(rpc, "dispense")
    (vial,) = found["object"]["container_types"]
    assert (found["name"], found["object"]["role"], vial["name"]) == (
        "加液",
        "target_container",
        "示例进样瓶",
    )
    assert vial["required_states"] == {
        "container_status": ["无盖"],
        "sample_status": ["空", "液体"],
    }
    sizes = ("height_mm", "width_mm", "nominal_volume_mL", "max_working_volume_mL")
    assert [vial["properties"][size] for size in sizes] == [75, None, 2, 1.8]

    control = found["control"]
    target, _, volume = control["parameters"]
    assert target == {
        "name": "target_container_id",
        "type": "string",
        "required": True,
        "description": "The vial that is filled",
        "constraints": ["length 1..128"],
    }
    assert volume["children"] == [
        {"name": "value", "type": "number", "required": True, "exclusive_minimum": 0, "maximum": 1},
        {"name": "unit", "type": "enum", "required": True, "allowed_values": ["mL"]},
    ]
    assert control["constraints"] == [
        "volume.value <= target.max_working_volume - target.sample_volume"
    ]
    assert control["effects"] == {"sample_status": {"空": "液体", "液体": "液体"}}
    assert found["system"]["required_device_states"] == ["idle"]
    assert found["system"]["forbidden_device_states"] == ["fault", "maintenance", "offline"]


@pytest.mark.parametrize("level", [{}, {"detail_level": "full", "command_ids": ["dispense"]}])
def test_the_current_revision_is_not_modified_and_any_other_is_no_error(rpc, level):
    current = capabilities(rpc, **level)
    assert capabilities(rpc, if_revision="rev-20260902-01", **level) == current
    same = capabilities(rpc, result_type="not_modified", if_revision=current["revision"], **level)
    assert same == {key: current[key] for key in CACHING}


FULL = {"device_id": DEVICE, "detail_level": "full"}


@pytest.mark.parametrize(
    ("params", "number", "code", "paths"),
    [
        ({}, -32602, "invalid_request", ["device_id"]),
        ({"device_id": ""}, -32602, "invalid_request", ["device_id"]),
        ({"device_id": "d" * 129}, -32602, "invalid_request", ["device_id"]),
        (FULL | {"verbose": True}, -32602, "invalid_request", ["verbose"]),
        (FULL | {"detail_level": "all"}, -32602, "invalid_request", ["detail_level"]),
        (FULL | {"detail_level": None}, -32602, "invalid_request", ["detail_level"]),
        (
            {"device_id": DEVICE, "command_ids": ["dispense"]},
            -32602,
            "invalid_request",
            ["command_ids"],
        ),
        (FULL | {"command_ids": []}, -32602, "invalid_request", ["command_ids"]),
        (
            FULL | {"command_ids": [*map(str, range(101))]},
            -32602,
            "invalid_request",
            ["command_ids"],
        ),
        (FULL | {"command_ids": ["c" * 129]}, -32602, "invalid_request", ["command_ids[0]"]),
        (FULL | {"command_ids": ["dispense"] * 2}, -32602, "invalid_request", ["command_ids[1]"]),
        (FULL | {"if_revision": 7}, -32602, "invalid_request", ["if_revision"]),
        ({"device_id": "示例设备"}, -32003, "device_not_found", ["device_id"]),
        (
            FULL | {"command_ids": ["mix", "dispense", "c" * 128]},
            -32004,
            "command_not_found",
            ["command_ids[0]", "command_ids[2]"],
        ),
        (FULL | {"if_revision": ""}, -32005, "invalid_revision", ["if_revision"]),
        (FULL | {"if_revision": "r" * 129}, -32005, "invalid_revision", ["if_revision"]),
        ({"device_id": "broken"}, -32006, "capability_unavailable", ["device_id"]),
    ],
)
def test_each_diagnostic_has_its_number_and_its_path(rpc, params, number, code, paths):
    refusal = error(rpc, "fsp/get_capabilities", **params)
    assert refusal["code"] == number
    assert [(d["code"], d["path"], bool(d["message"])) for d in refusal["data"]["diagnostics"]] == [
        (code, f"params.{path}", True) for path in paths
    ]


def test_discover_takes_no_parameters(rpc):
    (diagnostic,) = error(rpc, "fsp/discover", device_id=DEVICE)["data"]["diagnostics"]
    assert (diagnostic["code"], diagnostic["path"]) == ("invalid_request", "params.device_id")


def test_eighteen_dispenses_fill_the_vial_exactly_and_the_next_is_refused(lab, rpc):
    fits = Draft202012Validator(skill(rpc, "dispense")["control"]["output_schema"])
    revision = capabilities(rpc)["revision"]
    for count in range(1, 19):
        task = value(rpc, "x-fsp/execute", **dispense("vial-1"))
        fits.validate(task)
        fits.validate(task := value(rpc, "x-fsp/get_task", task_id=task["task_id"], wait_s=25))
        assert (task["status"], task["simulated"]) == ("completed", True)
        assert task["result"]["dispensed_volume"] == {"value": 0.1, "unit": "mL"}
        target = task["result"]["containers"]["target"]
        assert (target["volume_ul"], target["sample_status"]) == (100 * count, "液体")
        assert target["revision"] == lab.agent.get_container("vial-1")["revision"] == count + 1
    refusal = error(rpc, "x-fsp/execute", **dispense("vial-1"))
    assert refusal["data"]["diagnostics"][0]["code"] == "precondition_unmet"
    assert "target.max_working_volume = 1.8, target.sample_volume = 1.8" in refusal["message"]
    assert capabilities(rpc)["revision"] == revision


def test_a_capped_vial_is_refused_in_its_own_words(rpc):
    (diagnostic,) = error(rpc, "x-fsp/execute", **dispense("vial-2"))["data"]["diagnostics"]
    assert diagnostic["path"] == "params.arguments.target_container_id"
    assert "is 有盖, and must be 无盖" in diagnostic["message"]


def test_a_value_out_of_range_is_refused_at_its_path(rpc):
    refusal = error(rpc, "x-fsp/execute", **dispense("vial-2", 1.01))
    assert refusal["code"] == -32602
    assert refusal["data"]["diagnostics"][0]["path"] == "params.arguments.volume.value"


def test_a_run_started_through_fsp_is_the_same_run_through_mcp(lab, rpc):
    vial = {"device_id": DEVICE, "name": "样品瓶", "type": "container.vial.example"}
    lab.operator.load_labware(**vial)
    asked = dispense("样品瓶")
    task = value(rpc, "x-fsp/execute", **asked, idempotency_key="once", wait_s=25)
    with http(lab, "mcp") as mcp:
        again = request(DEVICE, "example_dispenser.dispense", "once", **asked["arguments"])
        record = mcp.data("submit_execution", request=again)
        assert (record["run_id"], record["result"]) == (task["task_id"], task["result"])
        filled = mcp.data("get_container", container_id=f"{DEVICE}/样品瓶")
        assert (filled["volume_ul"], filled["container_status"]) == (100, "无盖")
        assert mcp.data("describe_device", device_id=DEVICE)["display_name"] == "示例设备"
    assert "无盖" in lab.cli("containers", "样品瓶").stdout


def test_a_read_answers_at_once_with_its_time_and_freshness(rpc):
    task = value(rpc, "x-fsp/execute", device_id=DEVICE, command_id="read_device_state")
    Draft202012Validator(skill(rpc, "read_device_state")["control"]["output_schema"]).validate(task)
    assert task["status"] == "completed"
    assert {"observed_at", "fresh_for_s", "state_revision"} <= task["result"].keys()


def test_an_unknown_task_has_a_diagnostic(rpc):
    refusal = error(rpc, "x-fsp/get_task", task_id="nope")
    assert (refusal["code"], refusal["data"]["diagnostics"][0]["path"]) == (
        -32007,
        "params.task_id",
    )
