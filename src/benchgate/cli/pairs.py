"""Arguments written as `NAME=VALUE`."""

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from benchgate.model.data import JsonObject
from benchgate.model.schema import Field, descendants


def with_pairs(
    given: Namespace, arguments: JsonObject, pairs: Iterable[str], schema: JsonObject
) -> JsonObject:
    """Values are read by the schema, so that a plate called 007 or 1e3 keeps its name."""
    for pair in pairs:
        name, equals, text = pair.partition("=")
        *parents, last = field = tuple(name.split("."))
        target: Any = arguments
        for parent in parents:
            target = target.setdefault(parent, {}) if isinstance(target, dict) else None
        if not equals or not isinstance(target, dict) or last in target:
            given.usage_error(f"{pair!r} is not NAME=VALUE, or its name is given twice")
        types = [node.get("type") for each, node in descendants(schema) if _covers(each, field)]
        read = str if "string" in types else _json_or_text
        if "array" not in types:
            target[last] = read(text)
        elif text.startswith("["):
            target[last] = _json_or_text(text)
        else:
            target[last] = [read(item) for item in text.split(",")]
    return arguments


def _covers(pattern: Field, field: Field) -> bool:
    return len(pattern) == len(field) and all(map(lambda a, b: a in ("*", b), pattern, field))


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
