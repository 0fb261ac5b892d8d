"""A method's schemas from its type hints, and its arguments from JSON."""

import inspect
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Violation, violated
from benchgate.model.schema import (
    descendants,
    inlined,
    rewritten,
)

_OWN_CHECKS = re.compile(
    r"'type': '(function-|decimal|fraction)|'keys_schema': \{'type': '(?!str|any)"
)


class _WithEveryDefault(GenerateJsonSchema):
    """Publishes the defaults that factories make too, since limits apply to those as well."""

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        if factory := schema.get("default_factory"):
            return factory()  # type: ignore[call-arg]
        return super().get_default_value(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonObject:
        return _never_as_text(super().decimal_schema(schema))

    def fraction_schema(self, schema: core_schema.FractionSchema) -> JsonObject:
        return _never_as_text(super().fraction_schema(schema))

    def encode_default(self, dft: Any) -> Any:
        exact = isinstance(dft, Decimal | Fraction) and self.mode == "validation"
        return float(dft) if exact else super().encode_default(dft)


def _never_as_text(schema: JsonObject) -> JsonObject:
    """Pydantic also takes an exact number as a string, which no limit or budget would see."""
    options = schema.get("anyOf", ())
    return next((option for option in options if option["type"] == "number"), schema)


def schema_of(annotation: Any, mode: JsonSchemaMode) -> JsonObject:
    schema = TypeAdapter(annotation).json_schema(mode=mode, schema_generator=_WithEveryDefault)
    return inlined(schema)


class Signature(NamedTuple):
    arguments: type[BaseModel]
    names: dict[str, str]
    input_schema: JsonObject
    result_schema: JsonObject
    checks_more: bool

    def typed(self, arguments: JsonObject) -> dict[str, Any]:
        """The keyword arguments. Raises `Refusal`."""
        try:
            model = self.arguments.model_validate(arguments)
        except ValidationError as error:
            found = [Violation(item["loc"], item["msg"]) for item in error.errors()]
            raise violated("invalid_arguments", found) from None
        except Exception as error:
            cause = f"the driver's own check raised {type(error).__name__}"
            raise violated("invalid_arguments", [Violation((), cause)]) from error
        return {name: getattr(model, field) for field, name in self.names.items()}


def signature_of(name: str, method: Callable[..., Any], *, takes_run: bool) -> Signature:
    return _signature(name, *_unbound(method), takes_run)


def _unbound(method: Callable[..., Any]) -> tuple[Callable[..., Any], int]:
    """What all instances share of a method, and how many parameters binding it fills."""
    return (method.__func__, 1) if inspect.ismethod(method) else (method, 0)


@lru_cache(maxsize=256)
def _signature(action: str, function: Callable[..., Any], bound: int, takes_run: bool) -> Signature:
    """Most of the cost of loading a driver, and the same for each of its devices."""
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    if takes_run and (not parameters or parameters.pop(0).name not in ("run", "_run")):
        raise TypeError("its first parameter after `self` must be `run`")
    arguments, names = _arguments_model(action, parameters, hints)
    inputs = rewritten(schema_of(arguments, "validation"), _closed)
    result = _result_schema(hints.get("return", dict))
    return Signature(arguments, names, inputs, result, _checks_more_than(inputs, arguments))


def _arguments_model(
    action: str, parameters: list[inspect.Parameter], hints: dict[str, Any]
) -> tuple[type[BaseModel], dict[str, str]]:
    fields: dict[str, Any] = {}
    names = {}
    # The fields are aliased, so that a parameter may be called `json`, `copy` or `model_name`.
    for index, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"*{parameter.name} has no schema; name each parameter")
        if parameter.name not in hints:
            raise TypeError(f"the parameter {parameter.name!r} needs a type annotation")
        default = ... if parameter.default is parameter.empty else parameter.default
        annotation: Any = Annotated[hints[parameter.name], Field(alias=parameter.name)]
        fields[f"field_{index}"] = (annotation, default)
        names[f"field_{index}"] = parameter.name
    return create_model(action, __config__=ConfigDict(extra="forbid"), **fields), names


def _closed(node: JsonObject) -> JsonObject:
    """An input object refuses keys that it does not name, since ignoring a typo is not safe."""
    return {**node, "additionalProperties": False} if _open_by_omission(node) else node


def _open_by_omission(node: JsonObject) -> bool:
    return "properties" in node and "additionalProperties" not in node


def _result_schema(annotation: Any) -> JsonObject:
    if annotation in (type(None), dict):
        return {"type": "object"}
    schema = schema_of(annotation, "serialization")
    if schema.get("type") != "object":
        raise TypeError("it must return a model, a dict or nothing")
    return schema


def _checks_more_than(schema: JsonObject, arguments: type[BaseModel]) -> bool:
    """Whether pydantic could refuse what the schema accepts, so that admission must ask it."""
    has_validators = bool(_OWN_CHECKS.search(repr(arguments.__pydantic_core_schema__)))
    return has_validators or any("format" in node for _, node in descendants(schema))
