"""Building capabilities whose inputs depend on a profile or on settings."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

from pydantic import Field

from benchgate.sdk import capability


def omissible(annotation: Any, **field: Any) -> Any:
    """An input that is `None` when it is left out."""
    return Annotated[annotation | None, Field(json_schema_extra=_without_null, **field)]


def without_nulls(schema: dict[str, Any]) -> None:
    """Makes every optional field of a model `omissible`."""
    for field in schema["properties"].values():
        _without_null(field)


def _without_null(schema: dict[str, Any]) -> None:
    """A second way to say "left out" would cost an agent bytes on every optional input."""
    schema.pop("default", None)
    options = [each for each in schema.pop("anyOf", ()) if each != {"type": "null"}]
    schema.update({"anyOf": options} if options[1:] else options[0] if options else {})


def generated(
    perform: Callable[..., Awaitable[Any]],
    inputs: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
    **declaration: Any,
) -> Callable[..., Awaitable[Any]]:
    """A capability from `perform(driver, run, **inputs)`, with its docstring and its result."""

    async def method(self: Any, run: Any, **given: Any) -> Any:
        return await perform(self, run, **given)

    parameter, empty = inspect.Parameter, inspect.Parameter.empty
    leading = [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in ("self", "run")]
    named = [
        parameter(name, parameter.KEYWORD_ONLY, default=(defaults or {}).get(name, empty))
        for name in inputs
    ]
    vars(method)["__signature__"] = inspect.Signature([*leading, *named])
    method.__annotations__ = {**inputs, "return": perform.__annotations__["return"]}
    method.__doc__ = perform.__doc__
    return capability(**declaration)(method)
