"""Refusals and their violations. A refusal means that nothing was sent to an instrument."""

from collections.abc import Collection, Sequence
from typing import Any, Self

from msgspec import field, to_builtins

from benchgate.model.data import JsonObject, JsonPath, Record, brief, dotted
from benchgate.model.redaction import json_without_tokens, without_tokens

MAX_CHOICES = 20
MAX_VIOLATIONS = 100


class Error(Record, frozen=True):
    """A stable code, a message for a reader, and details for a program."""

    code: str
    message: str
    details: JsonObject = field(default_factory=dict)


class Refusal(Exception):
    """A request that the lab did not carry out, with `code`, `message` and `details`.

    Refusals quote what was sent, and are recorded for all to read, so tokens in them are masked.
    """

    def __init__(self, code: str, message: str, /, **details: Any) -> None:
        message = without_tokens(message)
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details: JsonObject = details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def of(cls, error: Error) -> Self:
        return cls(error.code, error.message, **error.details)

    @property
    def error(self) -> Error:
        return Error(self.code, self.message, json_without_tokens(to_builtins(self.details)))


class Violation(Record, frozen=True, omit_defaults=True):
    """One thing that is wrong with a request's arguments."""

    path: JsonPath
    message: str
    value: Any = None
    rule: str | None = None
    bound: Any = None
    unit: str | None = None
    source: str | None = None


def violated(code: str, violations: Sequence[Violation], advice: str = "") -> Refusal:
    """A refusal that lists the violations. `details.path` is the first one's, as SCP has it."""
    shown = [f"{dotted(v.path)}: {v.message}" if v.path else v.message for v in violations[:5]]
    if len(violations) > len(shown):
        shown.append("and more: see details.violations")
    listed = "; ".join(shown)
    stop = "" if listed.endswith((".", "?")) else "."
    return Refusal(
        code,
        f"{listed}{stop} {advice}".strip(),
        path=list(violations[0].path),
        violations=to_builtins(violations[:MAX_VIOLATIONS]),
    )


def not_found(code: str, field_name: str, given: str, known: Collection[str]) -> Refusal:
    """A refusal of an unknown name, with the valid choices or the nearest of them."""
    given = brief(without_tokens(given[:1000]))
    choices = list(known) if len(known) <= MAX_CHOICES else nearest(given, known, 5)
    message = f"There is no {field_name} {given!r}.{suggestion(given, known)}"
    if choices:
        message += f" Choices{'' if len(choices) == len(known) else ' include'}: "
        message += f"{', '.join(choices)}."
    return Refusal(code, message, **{field_name: given}, choices=choices)


def unknown_plan(plan_id: str) -> Refusal:
    message = f"There is no plan {brief(plan_id)!r}. list_plans shows the plans that exist."
    return Refusal("unknown_plan", message, plan_id=brief(plan_id))


def unknown_run(run_id: str) -> Refusal:
    message = f"There is no run {brief(run_id)!r}. list_executions shows the runs that exist."
    return Refusal("unknown_run", message, run_id=brief(run_id))


def nearest(given: str, known: Collection[str], count: int = 1) -> list[str]:
    """The known names that are most like the given one, whatever their letter case."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    return [folded[name] for name in get_close_matches(brief(given).casefold(), folded, count)]


def suggestion(given: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    return "".join(f" Did you mean {name!r}?" for name in nearest(given, known))


def preview_changed() -> Refusal:
    message = "The work or its labware has changed since the preview. Check it again."
    return Refusal("revision_conflict", message, reason="preview_changed")
