"""Turning JSON into typed records, with errors that name the place and the choices."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from benchgate.model.data import JsonPath, brief
from benchgate.model.refusal import Violation, suggestion

T = TypeVar("T")

_PLACE = re.compile(r"\.([^.\[]+)|\[(\d+|\.\.\.)\]")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")


_FORMS: dict[str | None, str] = {}


def matching(pattern: str, form: str, **limits: Any) -> msgspec.Meta:
    """A constraint on text, with the words in which a mistake is explained."""
    _FORMS[pattern] = form
    return msgspec.Meta(pattern=pattern, **limits)


class ShapeError(ValueError):
    """A value that does not have the declared shape."""

    def __init__(self, violation: Violation) -> None:
        super().__init__(violation.message)
        self.violation = violation


def parse_as(value: object, shape: type[T]) -> T:
    """The value as `shape`. Raises `ShapeError`."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ShapeError(_explain(str(error), shape)) from None


def _explain(error: str, shape: Any) -> Violation:
    cause, found, place = error.rpartition(" - at `$")
    if not found:
        cause, place = error, ""
    path = tuple(
        name or (int(index) if index.isdigit() else "*")
        for name, index in _PLACE.findall(place.removesuffix("`"))
    )
    expected = _type_at(inspect.type_info(shape), path)
    if (unknown := _UNKNOWN.fullmatch(cause)) and isinstance(expected, inspect.StructType):
        keys = [field.encode_name for field in expected.fields]
        cause = f"unknown key {brief(unknown[1])!r}.{suggestion(unknown[1], keys)}"
        cause += f" The keys are: {', '.join(keys) or 'none'}"
    elif missing := _MISSING.fullmatch(cause):
        cause = f"the key {missing[1]!r} is required"
    elif isinstance(expected, inspect.StrType) and "regex" in cause and expected.pattern in _FORMS:
        cause = f"it must be {_FORMS[expected.pattern]}"
    elif isinstance(expected, inspect.LiteralType):
        cause = f"{brief(cause)}; the choices are {', '.join(map(str, expected.values))}"
    return Violation(path, brief(cause, 1000))


def _type_at(root: inspect.Type, path: JsonPath) -> inspect.Type | None:
    match root:
        case inspect.Metadata():
            return _type_at(root.type, path)
        case inspect.UnionType():
            found = (_type_at(option, path) for option in root.types)
            return next((t for t in found if t and not isinstance(t, inspect.NoneType)), None)
        case _ if not path:
            return root
        case inspect.StructType():
            fields: dict[str | int, inspect.Type] = {f.encode_name: f.type for f in root.fields}
            return _type_at(fields[path[0]], path[1:]) if path[0] in fields else None
        case inspect.CollectionType():
            return _type_at(root.item_type, path[1:])
        case inspect.DictType():
            return _type_at(root.value_type, path[1:])
    return None
