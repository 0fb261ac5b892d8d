"""A condition on containers that does not hold."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from benchgate.model.data import JsonPath
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal, Violation, violated

T = TypeVar("T")


class Unmet(Exception):
    """Raised by `prepare` when the containers do not allow what is asked.

    `precondition` is a stable name for a program, such as `tip_available`. To list several at
    once, raise an `ExceptionGroup` of them.
    """

    def __init__(
        self,
        precondition: str,
        message: str,
        *,
        path: JsonPath = (),
        value: Any = None,
        bound: Any = None,
        unit: str | None = None,
    ) -> None:
        super().__init__(message)
        message = message.removesuffix(".")
        self.violation = Violation(path, message, value, precondition, bound, unit)


def each_of(name: str, items: Sequence[T], enter: Callable[[T], object]) -> None:
    """Enter every item of a list. Raises `Refusal`, with each one that is unmet."""
    violations = []
    for index, item in enumerate(items):
        try:
            enter(item)
        except Unmet as unmet:
            path = (name, index) if len(items) > 1 else ()
            violations.append(replace(unmet.violation, path=path))
        if len(violations) >= MAX_VIOLATIONS:
            break
    if violations and violations[0].rule == "revision":
        raise violated("revision_conflict", violations, "Read it again, and then decide.")
    if violations:
        raise precondition_unmet(violations)


def precondition_unmet(violations: Sequence[Violation], **details: Any) -> Refusal:
    refusal = violated("precondition_unmet", violations)
    refusal.details |= {"precondition": violations[0].rule, **details}
    return refusal
