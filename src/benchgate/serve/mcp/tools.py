"""The tools, resources and instructions that an MCP host is shown."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

import msgspec

from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.api.schemas import schema_of
from benchgate.model.data import JsonObject
from benchgate.model.device import DeviceDescriptor, DeviceState
from benchgate.model.manifest import Resource, Tool
from benchgate.model.refusal import Error
from benchgate.model.run import ExecutionRecord, ExecutionRequest
from benchgate.model.schema import outlined, rewritten
from benchgate.serve.mcp import drafts

INSTRUCTIONS = """\
This server runs laboratory instruments. Some actions are physical and cannot be undone.

1. Call describe_lab. Pass brief:true to every tool that takes it.
2. If a method fits the task, get its arguments from list_methods and run it with submit_plan. \
Otherwise get the capabilities' arguments from describe_lab with device_ids.
3. Send work of several steps as one plan, and one call with submit_execution, each with a new \
idempotency_key and wait_s:25. Both are checked before anything moves. While work is going, call \
get_plan or get_execution with wait_s. It goes on after this conversation ends.

Never work out or write out wells one by one. A move takes ranges (A1:H12 goes down each \
column, A12:H1 mirrors it, and B1:P24 by 2 is a quadrant), one well pairs with many, and \
`volume` may be a list. The method make_up works volumes out from concentrations. Plans have \
steps that repeat, quantify, normalise and pool, \
and need no expected_revision. Labware that has been carried to another device is named DEVICE/NAME.

ok:true means that the call worked, not that the run did: read data.status. A refusal (ok:false) \
means that nothing was sent, and says who can put it right. If a reply is lost, send the same \
request with the same key. Never repeat a run whose status is unknown: tell the user, since an \
operator must look at the device. If anything seems unsafe, call emergency_stop first. Results \
whose physical_execution is false are simulated, and must be reported as such.
"""

_SCP_TOOLS = (
    *("list_devices", "describe_device", "get_device_state"),
    *("submit_execution", "get_execution", "cancel_execution"),
)
_BRIEF_TOOLS = (
    *("describe_capability", "list_methods", "list_containers", "get_container"),
    *("check_execution", "submit_execution", "get_execution", "list_executions"),
    *("check_plan", "submit_plan", "get_plan", "check_worklist", "submit_worklist"),
    *("get_readings", "quantify", "emergency_stop", "simulate_operator"),
)
_SMALL_PRINT = ("minLength", "maxLength", "minItems", "maxItems", "maxProperties", "pattern")
_RARELY_NEEDED = (
    *("dead_ul", "expected_revision", "min_ul", "g_per_mol", "options", "sources"),
    *("preview_id", "layout", "keep", "returned", "decimal_mark", "well_order", "number"),
)

RESOURCES = {
    "scp-lab://schemas/device-descriptor": ("device_descriptor_schema", DeviceDescriptor),
    "scp-lab://schemas/device-state": ("device_state_schema", DeviceState),
    "scp-lab://schemas/execution-request": ("execution_request_schema", ExecutionRequest),
    "scp-lab://schemas/execution-record": ("execution_record_schema", ExecutionRecord),
}


def offered(has_hardware: bool, in_fleet: bool) -> Iterator[Operation]:
    withheld = {"simulate_operator": has_hardware, "settle": not in_fleet}
    for operation in OPERATIONS.values():
        if operation.is_tool and not withheld.get(operation.name):
            yield operation


@cache
def tool(name: str) -> JsonObject:
    operation = OPERATIONS[name]
    description, input_schema = operation.description, schema_of(operation.params)
    data = schema_of(operation.result)
    if name not in _SCP_TOOLS:
        input_schema = rewritten(rewritten(input_schema, _without_null), _without_small_print)
    inputs = input_schema.get("properties", {})
    if "preview_id" in inputs:  # It binds what a person was shown.
        inputs = {key: each for key, each in inputs.items() if key != "preview_id"}
        input_schema = input_schema | {"properties": inputs}
    if name == "check_plan":
        step = inputs["plan"]["properties"]["steps"]["items"]["properties"]
        nested = (f"{key} {_keys(each)}" for key, each in step.items() if "properties" in each)
        description += f" Keys: {'; '.join(nested)}."
    if name in drafts.TOOLS:
        input_schema = _taking_a_draft(name, outlined(input_schema, 2))
    if name in drafts.TOOLS and operation.effect == "reads":
        data = data | {"properties": data["properties"] | {"draft_id": {"type": "string"}}}
    if name == "simulate_operator":
        simulated = [other for other in OPERATIONS.values() if other.simulated]
        inputs["action"] = {"type": "string", "enum": [other.name for other in simulated]}
        description += f" Arguments: {'; '.join(map(_signature, simulated))}."
        description += (
            ' `wells` is as in {"A1:H6": {"volume_ul": 50}}; tip: true refills a rack. '
            "reset_device with no device_id resets all. The actions on labware, and set_container, "
            "also take {items: [...], note}."
        )
    if name in _BRIEF_TOOLS:
        inputs = input_schema["properties"] | {"brief": {"type": "boolean"}}
        input_schema = input_schema | {"properties": inputs}
        data = {"anyOf": [data, {"type": "object", "required": ["brief"]}]}
    return {
        "name": name,
        "description": description,
        "inputSchema": input_schema,
        # SCP's own is a union of its two envelopes, which some hosts reject at the root.
        "outputSchema": {
            "type": "object",
            "properties": {
                "ok": {"type": "boolean"},
                "data": data,
                "error": schema_of(Error),
            },
            "required": ["ok"],
            "additionalProperties": False,
        },
        "annotations": _annotations(name, operation.effect),
    }


def driver_tool(declared: Tool) -> JsonObject:
    schema, depth = declared.input_schema, declared.outline_depth
    return {
        "name": declared.name,
        "description": declared.description,
        "inputSchema": outlined(schema, depth) if depth else schema,
        # Some hosts hold a refusal to this schema too, so it cannot be the result's own.
        "outputSchema": {"type": "object"},
        "annotations": _annotations(declared.name, "reads" if declared.read_only else "adds"),
    }


@cache
def resources() -> dict[str, Resource]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        uri: Resource(
            uri=uri, name=name, text=msgspec.json.encode(dialect | schema_of(shape)).decode()
        )
        for uri, (name, shape) in RESOURCES.items()
    }


def _annotations(name: str, effect: Literal["reads", "repeatable", "adds", "acts"]) -> JsonObject:
    return {
        "title": name.replace("_", " ").capitalize(),
        "readOnlyHint": effect == "reads",
        # A stop is not marked destructive: a host would put a dialog in front of it.
        "destructiveHint": effect == "acts",
        "idempotentHint": effect in ("reads", "repeatable"),
        "openWorldHint": False,
    }


def _without_null(node: JsonObject) -> JsonObject:
    """A model need not read that each key which it may leave out may also be null."""
    if "anyOf" not in node or node.get("default", ...) is not None:
        return node
    options = [option for option in node["anyOf"] if option != {"type": "null"}]
    return {"anyOf": options} if options[1:] else dict(options[0])


def _without_small_print(node: JsonObject) -> JsonObject:
    """No model means to break these rules, and a refusal names the one that it has broken."""
    dropped = [*_SMALL_PRINT]
    dropped += (key for key in ("default", "additionalProperties") if not node.get(key))
    dropped += ["minimum", "maximum"] if node.get("type") == "integer" else []
    return {key: value for key, value in node.items() if key not in dropped}


def _taking_a_draft(name: str, schema: JsonObject) -> JsonObject:
    inputs = schema["properties"] | {"draft_id": {"type": "string"}}
    if drafts.TOOLS[name] == "plan":
        inputs["changes"] = {"type": "object"}
    return {"type": "object", "properties": inputs}


def _signature(operation: Operation) -> str:
    schema = schema_of(operation.params)
    note = ""
    if operation.name == "reset_device":
        schema = schema | {"required": []}
    if operation.takes_items:
        note = ", note" if "note" in schema["required"] else ""
        schema = schema["properties"]["items"]["items"]
    return f"{operation.name} {_keys(schema, note, 'samples')}"


def _keys(schema: JsonObject, suffix: str = "", *hidden: str) -> str:
    """An object's keys in far fewer tokens than its schema takes."""
    keys = (
        name
        + ("" if name in schema.get("required", ()) else "?")
        + (f": {'|'.join(field['enum'])}" if "enum" in field else "")
        + (f" {_keys(field)}" if "properties" in field else "")
        for name, field in schema["properties"].items()
        if name not in (*_RARELY_NEEDED, *hidden)
    )
    return f"{{{', '.join(keys)}{suffix}}}"
