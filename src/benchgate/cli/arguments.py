"""Arguments, from `--args JSON` and `NAME=VALUE`."""

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from benchgate.model.data import JsonObject
from benchgate.model.schema import Field, descendants


def arguments_of(given: Namespace, schema: JsonObject) -> JsonObject:
    try:
        arguments = json.loads(given.args or "{}")
    except (ValueError, RecursionError) as error:
        given.usage_error(f"--args is not JSON: {error}")
    if not isinstance(arguments, dict):
        given.usage_error("--args must be a JSON object")
    return with_pairs(given, arguments, given.values, schema)


def with_pairs(
    given: Namespace, arguments: JsonObject, pairs: Iterable[str], schema: JsonObject
) -> JsonObject:
    """Each value is read as the schema types it, so a plate called 007 or 1e3 keeps its name."""
    for pair in pairs:
        name, equals, text = pair.partition("=")
        *parents, last = field = tuple(name.split("."))
        target: Any = arguments
        for parent in parents:
            target = target.setdefault(parent, {}) if isinstance(target, dict) else None
        if parents and "array" in _types_at(schema, tuple(parents), ""):
            example = json.dumps({parents[0]: [{last: text}]})
            given.usage_error(f"{'.'.join(parents)} is a list. Give it as JSON: --args '{example}'")
        if not equals:
            given.usage_error(f"{pair!r} is not NAME=VALUE")
        if not isinstance(target, dict) or last in target:
            given.usage_error(f"{name} is given twice")
        target[last] = _value(text, _types_at(schema, field, text))
    return arguments


def _types_at(schema: JsonObject, field: Field, text: str) -> set[str]:
    """The types that the schema allows for a field, and for its items.

    Where it takes either one value or a list, only a comma or a bracket makes the text a list.
    """
    nodes = [
        node
        for names, node in descendants(schema)
        if len(names) == len(field)
        and all(name in (part, "*") for name, part in zip(names, field, strict=True))
    ]
    types = set().union(*map(_types_of, nodes))
    options = (option for node in nodes[:1] for option in node.get("anyOf", ()))
    takes_one = any(_types_of(option) - {"array", "null"} for option in options)
    return types - {"array"} if takes_one and not set(text) & {",", "["} else types


def _types_of(node: JsonObject) -> set[str]:
    declared = node.get("type", ())
    return {declared} if isinstance(declared, str) else set(declared)


def _value(text: str, types: set[str]) -> Any:
    if "array" in types and not text.startswith("["):
        return [_value(item, types - {"array"}) for item in text.split(",")] if text else []
    if types - {"null"} == {"string"}:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
