"""Walking JSON Schemas: inlining them, filling their defaults and finding their numbers."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import count
from typing import Any

from benchgate.model.data import JsonObject, JsonPath

UNIT = "x-scp-unit"
LIMIT_SOURCES = "x-limit-sources"
LIMIT_REQUIRED = "x-limit-required"
BUDGET = "x-budget"
MAX_SUBSCHEMAS = 20_000

Field = tuple[str, ...]
"""A field's name and its parents'. Arrays are transparent, and `*` is any key of a mapping."""

_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_OPTIONS = ("anyOf", "oneOf", "allOf")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas")


def rewritten(schema: JsonObject, rewrite: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """A copy with `rewrite` applied to the schema and then to each subschema, never to data."""

    def visit(node: Any) -> Any:
        return rewritten(node, rewrite) if isinstance(node, dict) else node

    copy = dict(rewrite(schema))
    for key, value in copy.items():
        if key in _ONE:
            copy[key] = visit(value)
        elif key in (*_OPTIONS, "prefixItems") and isinstance(value, list):
            copy[key] = [visit(option) for option in value]
        elif key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: visit(child) for name, child in value.items()}
    return copy


def inlined(schema: JsonObject) -> JsonObject:
    """The schema without `$ref` or titles: many hosts reject the one, and none needs the other.

    Raises `ValueError` for references that are recursive, lead elsewhere or multiply without end.
    """

    def resolve(node: JsonObject) -> JsonObject:
        while "$ref" in node:
            node = _target(schema, node["$ref"]) | {k: v for k, v in node.items() if k != "$ref"}
        dropped = ("$defs", "definitions", "title", "discriminator")
        return {key: value for key, value in node.items() if key not in dropped}

    _refuse_endless(schema, schema, (), count())
    return rewritten(schema, resolve)


def outlined(schema: JsonObject, depth: int) -> JsonObject:
    """A looser schema, in which objects that lie `depth` deep keep only their description."""
    if "items" in schema:
        return schema | {"items": outlined(schema["items"], depth)}
    if not depth and ("properties" in schema or schema.keys() & _OPTIONS):
        return {key: schema[key] for key in ("type", "description") if key in schema}
    if "properties" not in schema:
        return schema
    inner = {name: outlined(child, depth - 1) for name, child in schema["properties"].items()}
    return schema | {"properties": inner}


def _target(root: JsonObject, reference: Any) -> JsonObject:
    for table in ("$defs", "definitions"):
        target = root.get(table, {}).get(str(reference).removeprefix(f"#/{table}/"))
        if isinstance(target, dict):
            return target
    raise ValueError(f"the reference {reference!r} is not to one of the schema's own definitions")


def _refuse_endless(
    root: JsonObject, start: JsonObject, trail: tuple[str, ...], visits: Iterator[int]
) -> None:
    def follow(node: JsonObject) -> JsonObject:
        if next(visits) == MAX_SUBSCHEMAS:
            raise ValueError(
                f"with its references written out, it has over {MAX_SUBSCHEMAS:,} parts"
            )
        if (reference := node.get("$ref")) in trail:
            raise ValueError(f"{reference!r} contains itself, and a schema cannot be recursive")
        if reference is not None:
            _refuse_endless(root, _target(root, reference), (*trail, reference), visits)
        return node

    rewritten(start, follow)


def children(schema: JsonObject) -> Iterator[tuple[Field, JsonObject]]:
    """The subschemas that describe a value or its parts, each with the name that it adds."""
    named = [((name,), child) for name, child in schema.get("properties", {}).items()]
    mapped = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    same = [schema.get("items"), *schema.get("prefixItems", ())]
    same += [option for key in _OPTIONS for option in schema.get(key, ())]
    for name, child in (*named, *((("*",), c) for c in mapped), *(((), c) for c in same)):
        if isinstance(child, dict):
            yield name, child


def descendants(schema: JsonObject, field: Field = ()) -> Iterator[tuple[Field, JsonObject]]:
    """The schema and all below it, each with its field."""
    yield field, schema
    for name, child in children(schema):
        yield from descendants(child, field + name)


def numbers(schema: JsonObject) -> Iterator[tuple[Field, JsonObject]]:
    """The subschemas that admit a number, each with its field."""
    for field, node in descendants(schema):
        declared = node.get("type", ())
        if {"number", "integer"} & ({declared} if isinstance(declared, str) else set(declared)):
            yield field, node


def found_at(value: Any, field: Field, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """All that a value holds at a field, each with its path."""
    if isinstance(value, list):
        last = field[0] if len(field) == 1 and field[0] != "*" else None
        for index, item in enumerate(value):
            if last and type(item) is dict and type(item.get(last)) in (str, int, float):
                yield (*path, index, last), item[last]  # The same, with two calls less for each.
            else:
                yield from found_at(item, field, (*path, index))
    elif not field:
        yield path, value
    elif isinstance(value, dict):
        for name in value if field[0] == "*" else value.keys() & field[:1]:
            yield from found_at(value[name], field[1:], (*path, name))


def values_at(value: Any, field: Field) -> Iterator[float]:
    """Every number that a value holds at a field."""
    return (found for _, found in found_at(value, field) if type(found) in (int, float))


def with_defaults(value: Any, schema: Any, fits: Callable[[JsonObject, Any], bool]) -> Any:
    """The value with every omitted default filled in. `fits` chooses among a union's options."""
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return value
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if isinstance(option, dict) and fits(option, value):
            return with_defaults(value, option, fits)
    if isinstance(value, list):
        if not any("default" in node for _, node in descendants(schema) if node is not schema):
            return value  # It may be long, and there is nothing to fill in.
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        return [
            with_defaults(item, first[index] if index < len(first) else rest, fits)
            for index, item in enumerate(value)
        ]
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    omitted = {
        name: deepcopy(child["default"])
        for name, child in properties.items()
        if name not in value and isinstance(child, dict) and "default" in child
    }
    return {
        name: with_defaults(item, properties.get(name, others), fits)
        for name, item in (value | omitted).items()
    }
