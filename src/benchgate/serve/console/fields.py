"""The fields of a form, from the schema of what it is for."""

import re
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from benchgate.model.data import JsonObject, JsonPath
from benchgate.model.schema import BUDGET, LIMIT_REQUIRED, LIMIT_SOURCES, UNIT
from benchgate.serve.console import wording
from benchgate.serve.console.forms import as_rows, name_of, options_of

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_NO_REAL_BOUND = 1e12
_UNIT_IN_NAME = re.compile(r"(?<!_per)(?<!_ul)(?<!_mm)_(ul|s|c|mm|nm|rpm|g)$")
"""The field shows the unit itself."""

Kind = Literal["text", "number", "choice", "list", "group", "rows", "json"]


class Field(NamedTuple):
    name: str
    label: str
    kind: Kind
    required: bool
    description: str
    default: str
    unit: str
    limits: str
    choices: list[tuple[str, str]]
    """What is posted for each, and what is shown."""
    parts: list["Field"]
    """Of a group, or of the first of some rows."""


def fields_of(schema: JsonObject, path: JsonPath) -> list[Field]:
    required = schema.get("required", ())
    return [
        _field((*path, name), node, schema["properties"], required=name in required)
        for name, node in schema.get("properties", {}).items()
    ]


def _field(path: JsonPath, schema: Any, siblings: Collection[str], *, required: bool) -> Field:
    options = options_of(schema)
    if options.keys() == {"object"} and (table := as_rows(options["object"])):
        options = {"array": table}
    node = options.get("array") or next(iter(options.values()), {})
    items = options_of(node.get("items"))
    each = next(iter(items.values()), node)
    kind, choices = _kind(options, items), _choices(options)
    parts = fields_of(each, (*path, 0) if items else path) if kind in ("group", "rows") else []
    default = node.get("default")
    return Field(
        name=name_of(path),
        label=wording.words(_label(str(path[-1]), siblings) if UNIT in each else str(path[-1])),
        kind="choice" if choices else kind,
        required=required,
        description=node.get("description", ""),
        default="" if default in (None, "") else wording.glimpse(default),
        unit=wording.unit(each.get(UNIT)),
        limits=_limits(each),
        choices=choices,
        parts=parts,
    )


def _label(name: str, siblings: Collection[str]) -> str:
    """Without its unit, unless another field would then have the same label."""
    bare = _UNIT_IN_NAME.sub("", name)
    if bare == name or bare not in siblings:
        return bare
    return f"{bare} time" if name.endswith("_s") else name


def _kind(options: dict[str, JsonObject], items: dict[str, JsonObject]) -> Kind:
    kinds = options.keys()
    if kinds == {"object"} and options["object"].get("properties"):
        return "group"
    if kinds == {"array"} and items.keys() == {"object"} and items["object"].get("properties"):
        return "rows"
    if not kinds or kinds & {"object", "any"} or items.keys() & {"object", "array"}:
        return "json"
    return "list" if "array" in kinds else "text" if "string" in kinds else "number"


def _choices(options: dict[str, JsonObject]) -> list[tuple[str, str]]:
    if options.keys() == {"boolean"}:
        return [("true", "yes"), ("false", "no")]
    if len(options) != 1:
        return []
    ((kind, node),) = options.items()
    values = node.get("enum", [node["const"]] if "const" in node else [])
    posted = str if kind == "string" else wording.exactly
    return [(posted(value), str(value)) for value in values if value is not None]


def _bound(rule: str, value: float) -> str:
    """Nothing for one that only keeps a number finite."""
    if rule == "minimum" and 0 < value <= 1 / _NO_REAL_BOUND:
        return "> 0"
    return f"{_BOUNDS[rule]} {value:.12g}" if abs(value) < _NO_REAL_BOUND else ""


def _limits(node: JsonObject) -> str:
    bounds = [words for rule in _BOUNDS if rule in node if (words := _bound(rule, node[rule]))]
    said = [" and ".join(bounds)]
    if bounds and (sources := dict.fromkeys(node.get(LIMIT_SOURCES, {}).values())):
        said.append(f"({'; '.join(sources)})")
    if budget := node.get(BUDGET):
        said.append(f"· at most {budget['max']:g} in {wording.duration(budget['window_s'])}")
    if LIMIT_REQUIRED in node:
        said.append("· needs a limit in lab.toml")
    return " ".join(said).strip(" ·")
