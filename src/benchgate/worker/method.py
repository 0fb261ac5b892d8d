"""One capability of a driver: its schemas from its signature, and JSON to and from its types."""

import inspect
import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, get_type_hints

from msgspec.structs import asdict
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema, to_jsonable_python

from benchgate.model.data import JsonObject, dotted
from benchgate.model.ledger.unmet import precondition_unmet
from benchgate.model.manifest import EXPECTED_REVISION, Action, Capability, Mode
from benchgate.model.refusal import Error, Violation, violated
from benchgate.model.run import Evidence
from benchgate.model.schema import (
    LIMIT_REQUIRED,
    LIMIT_SOURCES,
    descendants,
    inlined,
    numbers,
    rewritten,
)
from benchgate.model.steps import Step
from benchgate.sdk import Containers, Driver, Failed, Invalid, Limit, Unknown, Unmet
from benchgate.sdk.declarations import CapabilityDeclaration
from benchgate.worker.lanes import Lanes
from benchgate.worker.read_back import disagreements

_READ_EVIDENCE = {"hardware": "device_observation", "official_simulation": "simulator_state"}
_OWN_CHECKS = re.compile(
    r"'type': '(function-|decimal|fraction)|'keys_schema': \{'type': '(?!str|any)"
)


class Method:
    """Raises `TypeError` or `ValueError` for a declaration that cannot be published."""

    def __init__(
        self,
        driver: Driver,
        name: str,
        function: Callable[..., Any],
        declaration: CapabilityDeclaration,
    ) -> None:
        self.function = function
        self.physical = driver.mode == "hardware"
        self._driver = driver
        self._prepare = declaration.prepare
        self._read_back = declaration.read_back
        self._prepare_sees = bool(
            self._prepare and "containers" in inspect.signature(self._prepare).parameters
        )
        self._signature = signature = signature_of(name, function, takes_run=True)
        input_schema, result_schema = deepcopy(signature.input_schema), signature.result_schema
        self.limited = _apply_limits(type(driver).limits, input_schema)
        """The names among the driver's `limits` that this capability has."""
        if declaration.kind == "write":
            input_schema = _with_expected_revision(input_schema)
        description = description_of(function)
        if note := type(driver).notes.get(name):
            description += f"\n\n{note}"
        check_deadline(declaration.deadline_s)

        if problem := next(_contradictions(declaration, signature.names.values()), None):
            raise ValueError(problem)

        reads = declaration.kind == "read"
        self.default_evidence = Evidence(_read_evidence(driver.mode)) if reads else Evidence()
        criteria = {"completion_criteria": declaration.completion} if declaration.completion else {}
        self.action = Action(
            name=name,
            kind=declaration.kind,
            risk=declaration.risk or ("R0" if reads else driver.risk),
            deadline_s=declaration.deadline_s,
            needs_link=declaration.needs_link,
            operator_only=declaration.operator_only,
            title=declaration.title,
            containers=tuple(declaration.containers),
            sees_deck=declaration.sees_deck,
            constraints=tuple(declaration.constraints),
            effects=tuple(declaration.effects),
            volume_unit=declaration.volume_unit,
            fresh_for_s=declaration.fresh_for_s,
            read_back_tolerance=declaration.tolerance,
            omissions=tuple(_omissions(declaration, input_schema, result_schema)),
            prepares=bool(self._prepare) or signature.checks_more,
            capability=Capability(
                capability_id=f"{driver.model_id}.{name}",
                version=declaration.version,
                description=description,
                input_schema=input_schema,
                result_schema=result_schema,
                access_level=declaration.access_level,
                defaults_policy=declaration.defaults,
                limitations=tuple(declaration.limitations),
                **criteria,
            ),
        )

    def typed(self, arguments: JsonObject) -> dict[str, Any]:
        """The method's keyword arguments. Raises `Refusal`."""
        if self.action.kind == "write":
            arguments = {k: v for k, v in arguments.items() if k != EXPECTED_REVISION}
        return self._signature.typed(arguments)

    def prepare(self, arguments: JsonObject, containers: Containers, lanes: Lanes) -> list[Step]:
        """Run the driver's own checks, and return the steps that it plans. Raises `Refusal`."""
        typed = self.typed(arguments)
        if self._prepare is None:
            return []
        if self._prepare_sees:
            typed["containers"] = containers
        with refusing():
            steps = list(lanes.call(self._prepare, self._driver, **typed) or ())
        if not all(isinstance(step, Step) for step in steps):
            raise TypeError("prepare must return Steps, or nothing")
        if not all(0 <= step.duration_s < math.inf for step in steps):
            raise ValueError("a step's duration must be finite and not negative")
        if (self.action.effects or not self.action.occupies) and any(s.effects for s in steps):
            raise TypeError("the steps of a read, or of a capability with `effects`, can have none")
        return steps

    def read_back(
        self, written: dict[str, Any], lanes: Lanes
    ) -> tuple[JsonObject, list[str]] | None:
        """For a write: the values that the instrument now has, and how they differ."""
        if self._read_back is None:
            return None
        read = self.result(lanes.call(self._read_back, self._driver))
        return read, list(disagreements(plain(written), read, self.action.read_back_tolerance))

    def result(self, returned: Any) -> JsonObject:
        result = {} if returned is None else plain(returned)
        if not isinstance(result, dict):
            raise TypeError("a capability must return a model, a dict or nothing")
        return result


def description_of(function: Callable[..., Any]) -> str:
    if not (description := inspect.getdoc(function)):
        raise ValueError("it needs a docstring, which is what an agent reads to choose it")
    return description


def check_deadline(deadline_s: float | None) -> None:
    if deadline_s is not None and not 0 < deadline_s < math.inf:
        raise ValueError("its deadline_s must be finite and above 0")


def error_of(outcome: Failed | Unknown) -> Error:
    """Raises `ValueError` if its details are not JSON."""
    return Error(**plain(asdict(outcome.error)))


@contextmanager
def refusing() -> Iterator[None]:
    """Turn a driver's `Invalid` and `Unmet`, alone or in a group, into a `Refusal`."""
    invalid: list[Violation] = []
    unmet: list[Violation] = []
    try:
        yield
    except* (Invalid, Unmet) as group:
        for error in _leaves(group):
            (invalid if isinstance(error, Invalid) else unmet).append(error.violation)
    if invalid:
        raise violated("invalid_arguments", invalid)
    if unmet:
        raise precondition_unmet(unmet, completed_steps=[])


def _leaves(error: Any) -> Iterator[Any]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def plain(value: Any) -> Any:
    """A driver's value as plain JSON. Raises `ValueError` if it has none, as NaN does not."""
    converted = to_jsonable_python(value)
    json.dumps(converted, allow_nan=False, ensure_ascii=False).encode()
    return converted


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


def _apply_limits(limits: Mapping[str, Limit], schema: JsonObject) -> set[str]:
    named = [(field[-1], node) for field, node in numbers(schema) if field and field[-1] in limits]
    for name, node in named:
        limits[name].mark(node)
    return {name for name, _ in named}


def _with_expected_revision(schema: JsonObject) -> JsonObject:
    revision = {
        "type": "integer",
        "minimum": 0,
        "maximum": 2**53 - 1,
        LIMIT_SOURCES: {"maximum": "benchgate"},
        "description": "The device's state_revision, from a read or from inspect_device.",
    }
    properties = schema["properties"] | {EXPECTED_REVISION: revision}
    return schema | {
        "properties": properties,
        "required": [*schema.get("required", ()), EXPECTED_REVISION],
    }


def _contradictions(declared: CapabilityDeclaration, inputs: Collection[str]) -> Iterator[str]:
    """What makes a declaration impossible to serve."""
    if declared.kind != "invoke" and declared.effects:
        yield f"a {declared.kind} cannot have effects on containers"
    if (declared.kind == "write") != bool(declared.read_back):
        yield "a write, and only a write, has a `read_back`"
    if declared.kind == "write" and (not inputs or EXPECTED_REVISION in inputs):
        yield f"a write takes the values that it sets as inputs; {EXPECTED_REVISION} is added"
    if declared.prepare and "containers" in inputs:
        yield "`containers` has its own meaning in `prepare`; give the input another name"
    if isinstance(declared.constraints, str):
        yield "`constraints` is a list of expressions"
    if len({container.role for container in declared.containers}) < len(declared.containers):
        yield "two of its containers have the same role"


def _omissions(
    declared: CapabilityDeclaration, inputs: JsonObject, result: JsonObject
) -> Iterator[str]:
    if declared.kind == "read" and declared.fresh_for_s is None:
        yield "a read must say how long its answer is fresh: set `fresh_for_s`"
    if declared.kind == "read" and not result.get("properties"):
        yield "a read must say what it reads: return a model"
    if declared.kind == "write":
        for field, node in numbers(inputs):
            ends = (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))
            if any(node.keys().isdisjoint((*end, "enum", "const", LIMIT_REQUIRED)) for end in ends):
                yield f"a write must give the range of {dotted(field)}: add a Limit with both ends"
    handles = declared.containers or declared.sees_deck
    if declared.kind == "invoke" and handles and not declared.completion:
        yield (
            "a capability that acts on containers must say how its result is verified: set "
            "`completion`"
        )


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


def _read_evidence(mode: Mode) -> str:
    return _READ_EVIDENCE.get(mode, "mock_trace")
