"""A capability as an FSP skill."""

from collections.abc import Iterator
from typing import Any, get_args

from benchgate.model import prose
from benchgate.model.catalogue import CONDITIONS, ServedCapability
from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.declared import Container, SetsLid
from benchgate.model.ledger.labware import exact
from benchgate.model.ledger.labware_type import Holding, LabwareType, Lid
from benchgate.model.run import Status
from benchgate.model.schema import LIMIT_SOURCES, UNIT, rewritten

TASK_STATUSES: dict[Status, str] = {
    "accepted": "queued",
    "running": "running",
    "cancel_requested": "running",
    "succeeded": "completed",
    "failed": "failed",
    "cancelled": "cancelled",
    "unknown": "unknown",
}

_BOUNDS = {
    "minimum": "minimum",
    "exclusiveMinimum": "exclusive_minimum",
    "maximum": "maximum",
    "exclusiveMaximum": "exclusive_maximum",
    "default": "default",
    "description": "description",
    UNIT: "unit",
}
_THE_DEVICE = {"role": "device", "description": "The device itself.", "container_types": []}
_LIDS, _HOLDINGS = get_args(Lid), get_args(Holding)
_SIZES = ("shape", "height_mm", "length_mm", "width_mm", "outer_diameter_mm", "material")


def summary(served: ServedCapability) -> JsonObject:
    action = served.action
    objects = "; ".join(each.description or each.role for each in action.containers)
    return {
        "command_id": action.name,
        "name": brief(action.title or action.name, 128),
        "description": brief(served.capability.description or action.name, 1024),
        "request_class": action.kind,
        "execution_mode": "async" if action.kind == "invoke" else "sync",
        "object_summary": brief(objects or "The device itself.", 512),
    }


def full(served: ServedCapability) -> JsonObject:
    action = served.action
    inputs, outputs = _plain(served.capability.input_schema), _plain(_output_schema(served))
    first, *others = [_object(each) for each in action.containers] or [_THE_DEVICE]
    reads = action.kind == "read"
    return summary(served) | {
        "object": first | ({"related_objects": others} if others else {}),
        "control": {
            "preconditions": list(prose.preconditions(served)),
            "parameters": list(_parameters(served, inputs)),
            "input_schema": inputs,
            "constraints": list(action.constraints),
            "effects": _effects(served),
            "returns": list(_fields(outputs)),
            "output_schema": outputs,
        },
        "system": {
            "required_device_states": [] if reads else ["idle"],
            "forbidden_device_states": ([] if reads else ["fault"]) + ["maintenance", "offline"],
            "safety_fences": list(prose.fences(served)),
            "result_verification": list(prose.verification(served)),
        },
    }


def _object(container: Container) -> JsonObject:
    # A kind stands for every type of that kind, whose properties are not known in advance.
    kinds = (LabwareType(type_id=f"any {kind}", kind=kind) for kind in container.kinds)
    return {
        "role": f"{container.role}_container",
        "description": container.description or container.role,
        "container_types": [
            _container_type(container, kind) for kind in (*container.types, *kinds)
        ],
    }


def _container_type(container: Container, kind: LabwareType) -> JsonObject:
    def millilitres(volume_ul: float | None) -> float | None:
        return None if volume_ul is None else float(exact(volume_ul) / 1000)

    return {
        "container_type_id": kind.type_id,
        "name": kind.name or kind.type_id,
        "properties": {
            **{name: getattr(kind, name) for name in _SIZES},
            "nominal_volume_mL": millilitres(kind.nominal_ul),
            "max_working_volume_mL": millilitres(kind.capacity_ul),
            "dead_volume_mL": millilitres(kind.dead_ul) if kind in container.types else None,
        },
        "required_states": {
            "container_status": [kind.label(state) for state in container.lid or _LIDS],
            "sample_status": [kind.label(state) for state in container.holding or _HOLDINGS],
        },
    }


def _effects(served: ServedCapability) -> JsonObject:
    """How the states of the skill's object change: for each state before, the one after."""
    changes: JsonObject = {}
    for effect in served.action.effects:
        if effect.target != (container := served.action.containers[0]).role:
            continue
        if isinstance(effect, SetsLid):
            changes["container_status"] = _change(container, container.lid or _LIDS, effect.lid)
        else:
            changes["sample_status"] = _change(container, container.holding or _HOLDINGS, "liquid")
    return changes


def _change(
    container: Container, before: tuple[Lid | Holding, ...], after: Lid | Holding
) -> dict[str, str]:
    return dict.fromkeys(prose.labels(container, before), prose.labels(container, (after,))[0])


def _output_schema(served: ServedCapability) -> JsonObject:
    """The task that executing the skill gives. A sync skill's has normally finished."""
    return {
        "type": "object",
        "properties": {
            "task_id": {"type": "string", "minLength": 1, "maxLength": 128},
            "status": {"type": "string", "enum": list(dict.fromkeys(TASK_STATUSES.values()))},
            "simulated": {"type": "boolean"},
            "progress": {"type": "object"},
            "result": served.capability.result_schema,
            "evidence": {"type": "object"},
            "error": {"type": "object"},
        },
        "required": ["task_id", "status"],
        "additionalProperties": False,
    }


def _plain(schema: JsonObject) -> JsonObject:
    """Without what FSP publishes in its other dimensions, and with a constant as an enum."""

    def plain(node: JsonObject) -> JsonObject:
        kept = {k: v for k, v in node.items() if k not in (CONDITIONS, LIMIT_SOURCES, "const")}
        return kept | ({"enum": [node["const"]]} if "const" in node else {})

    return rewritten(schema, plain)


def _parameters(served: ServedCapability, schema: JsonObject) -> Iterator[JsonObject]:
    """Each has a description. One that names a container has the container's, if not its own."""
    described = {each.field: each.description for each in served.action.containers}
    for field in _fields(schema):
        description = field.get("description") or described.get((field["name"],), "")
        yield field | {"description": description}


def _fields(schema: JsonObject) -> Iterator[JsonObject]:
    for name, node in schema.get("properties", {}).items():
        yield {"name": name, "required": name in schema.get("required", ()), **_field(node)}


def _field(node: Any) -> JsonObject:
    node = node if isinstance(node, dict) else {}
    options = [o for o in (*node.get("anyOf", ()), *node.get("oneOf", ())) if isinstance(o, dict)]
    given = [option for option in options if option.get("type") != "null"]
    if len(given) == 1:
        node = given[0] | {k: v for k, v in node.items() if k not in ("anyOf", "oneOf")}
    field: JsonObject = {"type": "enum" if "enum" in node else node.get("type", "any")}
    field |= {ours: node[theirs] for theirs, ours in _BOUNDS.items() if theirs in node}
    if len(given) < len(options):
        field["nullable"] = True
    if len(given) > 1:
        field |= {"type": "union", "options": [_field(option) for option in given]}
    if "enum" in node:
        field["allowed_values"] = node["enum"]
    if constraints := list(_constraints(node)):
        field["constraints"] = constraints
    if "properties" in node:
        field["children"] = list(_fields(node))
    if "items" in node:
        field["items"] = _field(node["items"])
    return field


def _constraints(node: JsonObject) -> Iterator[str]:
    for what in ("Length", "Items"):
        low, high = node.get(f"min{what}"), node.get(f"max{what}")
        if (low, high) != (None, None):
            yield f"{what.lower()} {low or 0}..{'' if high is None else high}"
    if "pattern" in node:
        yield f"pattern {node['pattern']}"
