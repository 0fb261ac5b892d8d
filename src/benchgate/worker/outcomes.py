"""What a driver returns and raises, in the forms that cross to the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import asdict
from pydantic_core import to_jsonable_python

from benchgate.model.data import strict_json
from benchgate.model.ledger.unmet import precondition_unmet
from benchgate.model.refusal import Error, Violation, violated
from benchgate.sdk import Failed, Invalid, Unknown, Unmet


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
    strict_json(converted)
    return converted
