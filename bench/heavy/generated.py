"""Inputs that come from the table of operations: each parameter in turn, as large as it may be."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from bench.lab import WELLS
from benchgate.api.operation import Operation
from benchgate.api.schemas import schema_of
from benchgate.serve.intake import MAX_BYTES, MAX_KEYS, MAX_VALUES

BYTES, VALUES = MAX_BYTES - 10_000, MAX_VALUES - 1000
"""What is left of a request for the one parameter."""
NUMBER = "NNN"
"""In an item that is repeated, this becomes the item's index."""

Schema = dict[str, Any]
Variant = tuple[str, Callable[[], Any]]
"""What is large in a value, and a function that makes the value."""


class Generator:
    """`example` gives a field a value that the lab knows, so that a request gets past the ids.

    It takes the field's name, and gives None for a field of which it knows nothing.
    """

    def __init__(self, example: Callable[[str], Any]) -> None:
        self._example = example

    def inputs(self, operation: Operation) -> list[Variant]:
        schema = schema_of(operation.params)
        variants = list(self._of_record(schema, short_text=True))
        return variants or [("no parameter can grow", partial(self._smallest, schema, ""))]

    def _smallest(self, schema: Schema, field: str) -> Any:
        schema = _options(schema)[0]
        if (example := self._example(field)) is not None and "enum" not in schema:
            return example
        if "properties" in schema:
            named = schema["properties"].keys() & {"device_id", "container_id"}
            given = sorted({*schema.get("required", ()), *named})
            return {name: self._smallest(schema["properties"][name], name) for name in given}
        if "prefixItems" in schema:
            return [self._smallest(each, f"{field}[]") for each in schema["prefixItems"]]
        if schema.get("type") == "array":
            return [self._smallest(schema["items"], f"{field}[]")]
        plain = {"string": "1", "object": {}, "boolean": False}
        return schema["enum"][0] if "enum" in schema else plain.get(schema.get("type"), 1)

    def _largest(self, schema: Schema, field: str, *, short_text: bool) -> Iterator[Variant]:
        for option in _options(schema):
            match option.get("type"):
                case "object" if "properties" in option:
                    yield from self._of_record(option, field)
                case "object" if isinstance(option.get("additionalProperties"), dict):
                    yield from self._of_mapping(option["additionalProperties"], field)
                case "object":
                    yield " of many keys", lambda: {f"k{n}": 0 for n in range(MAX_KEYS)}
                    yield " of many lists", lambda: {"x": [[]] * VALUES}
                case "array" if "prefixItems" not in option:
                    yield from self._of_list(option, field)
                case "string" if "enum" not in option and (short_text or _is_free_text(option)):
                    yield "", partial(_text, option.get("maxLength", BYTES))
                case "integer" if "maximum" in option:
                    yield "", lambda most=option["maximum"]: most

    def _of_record(
        self, schema: Schema, field: str = "", *, short_text: bool = False
    ) -> Iterator[Variant]:
        def with_field(name: str, make: Callable[[], Any]) -> Any:
            return self._smallest(schema, field) | {name: make()}

        seen = []
        for name, child in schema.get("properties", {}).items():
            if child in seen and not short_text:
                continue
            seen.append(child)
            for label, make in self._largest(child, name, short_text=short_text):
                yield f"{'.' if field else ''}{name}{label}", partial(with_field, name, make)

    def _members(self, schema: Schema, field: str) -> Iterator[Variant]:
        yield "", partial(self._smallest, schema, f"{field}[]")
        yield from self._largest(schema, f"{field}[]", short_text=False)

    def _of_list(self, schema: Schema, field: str) -> Iterator[Variant]:
        most = schema.get("maxItems", VALUES)
        for label, make in self._members(schema["items"], field):
            yield f"[]{label}", lambda make=make: repeated(make(), most)

    def _of_mapping(self, member: Schema, field: str) -> Iterator[Variant]:
        def mapping(make: Callable[[], Any]) -> dict[str, Any]:
            keys = WELLS if field == "wells" else list(map(str, range(MAX_KEYS)))
            return dict(zip(keys, repeated(make(), len(keys)), strict=False))

        for label, make in self._members(member, field):
            yield f".*{label}", partial(mapping, make)


def repeated(item: Any, most: int = VALUES) -> list[Any]:
    """As many of an item as a request can hold, and at least one."""
    text = msgspec.json.encode(item)
    size = len(text) + 3 * text.count(NUMBER.encode()) + 10
    count = max(1, min(most, BYTES // size, VALUES // _values_in(item)))
    if NUMBER.encode() not in text:
        return [item] * count
    return [msgspec.json.decode(text.replace(NUMBER.encode(), b"%d" % n)) for n in range(count)]


def _text(length: int) -> str:
    return "1 " * (length // 2)


def _values_in(value: Any) -> int:
    members = value.values() if isinstance(value, dict) else value
    return 1 + (sum(map(_values_in, members)) if isinstance(value, dict | list) else 0)


def _options(schema: Schema) -> list[Schema]:
    return [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]


def _is_free_text(schema: Schema) -> bool:
    return not schema.keys() & {"maxLength", "pattern"}
