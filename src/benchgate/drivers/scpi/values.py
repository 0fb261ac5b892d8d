"""Between a caller's values and an instrument's words.

A caller gives a number, a switch or the name of a choice, and never text that is sent, so no value
can add a command.
"""

import re
from typing import Annotated, Any, Literal

from benchgate.drivers.scpi.settings import PLACEHOLDER, Value
from benchgate.sdk import Failed, Limit, Quantity, Unit

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OUT_OF_RANGE = 9.9e37
"""SCPI's way to write infinity, and just above it, not-a-number."""
_SWITCH = {"1": True, "ON": True, "0": False, "OFF": False}


def number_type(unit: str | None, base: type = float) -> Any:
    return Annotated[base, Unit(unit)] if unit else base


def result_type(value: Value) -> Any:
    if value.choices:
        return Literal[tuple(value.choices)]
    return bool if value.type == "switch" else number_type(value.unit)


def input_type(value: Value) -> Any:
    if not value.numeric:
        return result_type(value)
    limit = Limit.operator_required("its description in lab.toml gives no range")
    if value.source and value.max is not None:
        limit = Limit(min=value.min, max=value.max, source=value.source)
    number = number_type(value.unit, int if value.type == "integer" else float)
    # With no unit to compare, two values are the same quantity if one query reads both back.
    return Annotated[number, limit, None if value.unit else Quantity(value.query.upper())]


def command_for(value: Value, given: Any) -> str:
    if value.choices:
        word = value.choices[given]
    else:
        word = repr(int(given) if value.type == "switch" else given)
    return value.command.replace(PLACEHOLDER, word)


def number_in(answer: str) -> float:
    """Raises `Failed`."""
    if not _NUMBER.fullmatch(answer):
        raise _unreadable(answer, "a number")
    if abs(number := float(answer)) >= _OUT_OF_RANGE:
        raise Failed(
            "The instrument reports an overload, or has no valid reading.", code="instrument_error"
        )
    return number


def value_in(value: Value, answer: str) -> Any:
    """Raises `Failed`."""
    if value.numeric:
        return number_in(answer)
    meanings: dict[str, Any] = {word: name for name, word in value.choices.items()} or _SWITCH
    for word, meaning in meanings.items():
        if same(word, answer):
            return meaning
    raise _unreadable(answer, f"one of {', '.join(meanings)}")


def same(expected: str, answer: str) -> bool:
    """Numbers are compared as numbers, and words whatever their case or quotes."""
    if _NUMBER.fullmatch(expected) and _NUMBER.fullmatch(answer):
        return float(expected) == float(answer)
    return expected.casefold() == answer.strip('"').casefold()


def _unreadable(answer: str, wanted: str) -> Failed:
    return Failed(
        f"The instrument answered {answer[:80]!r}, not {wanted}.", code="instrument_error"
    )
