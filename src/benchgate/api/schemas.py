"""The JSON Schemas of our own records, in the plain form that every MCP host accepts."""

from typing import Any

import msgspec

from benchgate.model.data import JsonObject
from benchgate.model.schema import inlined, rewritten


def schema_of(shape: Any) -> JsonObject:
    """A type's schema, with no `$ref`, and without the docstrings that were written for us."""

    def trimmed(node: JsonObject) -> JsonObject:
        dropped = {"description"} if "properties" in node else set()
        if node.get("required") == []:
            dropped.add("required")
        if "enum" in node:
            node = {"type": "string", **node}
        return {key: value for key, value in node.items() if key not in dropped}

    return rewritten(inlined(msgspec.json.schema(shape)), trimmed)
