"""Turning JSON into typed records, with errors that name the place and the choices."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import force_setattr

from benchgate.model.chunks import CHUNK, chunks, is_big
from benchgate.model.data import JsonPath, brief
from benchgate.model.refusal import Violation, suggestion

T = TypeVar("T")

_PLACE = re.compile(r"\.([^.\[]+)|\[(\d+|\.\.\.)\]")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")

_OBJECT = inspect.DictType(inspect.StrType(), inspect.AnyType())

_FORMS: dict[str | None, str] = {}
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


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
    """The value as `shape`. Raises `ShapeError`. It takes a big value in chunks."""
    return parse_small(_with_records(value, _type_info(shape)) if is_big(value) else value, shape)


def parse_small(value: object, shape: type[T]) -> T:
    """`parse_as` for a value that is known not to be big."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ShapeError(_explain(str(error), shape)) from None


def _with_records(value: Any, declared: inspect.Type) -> Any:
    """The value with the records in its long lists and mappings already converted.

    msgspec passes those through, so the last call is a short one. A chunk that has a fault is left
    as it is, with all that follow it, for that call to report with the fault's whole path.
    """
    if not is_big(value, CHUNK):
        return value
    match _option_for(value, declared):
        case inspect.StructType() as record:
            return _as_record(value, record)
        case inspect.DictType(value_type=member):
            converted = _members_with_records(list(value.values()), member)
            return {key: converted[index] for index, key in enumerate(value)}
        case inspect.CollectionType(item_type=member):
            return _members_with_records(value, member)
    return value


def _as_record(value: dict[str, Any], record: inspect.StructType) -> Any:
    """msgspec would copy free JSON, so that is put in afterwards, unless the record checks it."""
    rest, free = value.copy(), {}
    for field in record.fields:
        if not is_big(member := value.get(field.encode_name), CHUNK):
            continue
        if _is_free_json(member, field.type) and not hasattr(record.cls, "__post_init__"):
            stand_in: object = [{}] * len(member) if isinstance(member, list) else {}
            rest[field.encode_name], free[field.name] = stand_in, member
        else:
            rest[field.encode_name] = _with_records(member, field.type)
    try:
        converted = msgspec.convert(rest, record.cls)
    except msgspec.ValidationError:
        return rest
    for name, member in free.items():
        force_setattr(converted, name, member)
    return converted


def _is_free_json(value: Any, declared: inspect.Type) -> bool:
    option = _option_for(value, declared)
    if isinstance(option, inspect.ListType) and option.item_type == _OBJECT:
        return all(_is_free_json(member, _OBJECT) for member in value)
    return option == _OBJECT and all(isinstance(key, str) for key in value)


def _members_with_records(members: list[Any], declared: inspect.Type) -> list[Any]:
    if not isinstance(record := _option_for({}, declared), inspect.StructType):
        return members
    converted = members.copy()
    with suppress(msgspec.ValidationError):
        for start, chunk in chunks(members):
            end = start + len(chunk)
            if len(chunk) == 1:
                converted[start] = _with_records(chunk[0], record)
            shape = GenericAlias(list, record.cls)
            converted[start:end] = msgspec.convert(converted[start:end], shape)
    return converted


def _option_for(value: Any, declared: inspect.Type) -> inspect.Type | None:
    """The one type that a list or an object can have, if it is declared with just one."""
    if isinstance(declared, inspect.Metadata):
        return _option_for(value, declared.type)
    if isinstance(declared, inspect.UnionType):
        options = [found for each in declared.types if (found := _option_for(value, each))]
        return options[0] if len(options) == 1 else None
    if isinstance(declared, inspect.StructType | inspect.DictType):
        return declared if isinstance(value, dict) else None
    is_list = isinstance(declared, inspect.CollectionType) and isinstance(value, list)
    return declared if is_list else None


def _explain(error: str, shape: Any) -> Violation:
    cause, found, place = error.rpartition(" - at `$")
    if not found:
        cause, place = error, ""
    path = tuple(
        name or (int(index) if index.isdigit() else "*")
        for name, index in _PLACE.findall(place.removesuffix("`"))
    )
    expected = _type_at(_type_info(shape), path)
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
