"""Refusals in a technician's words. The lab words them for programs, which have no buttons."""

import re

from benchgate.model.data import JsonObject, JsonPath, brief
from benchgate.model.refusal import Refusal

_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "yes or no"}
_CHANGED = "has changed since you opened this. Close it, look, and open it again"
_PHRASES = (
    (r"Wait for it with get_execution and wait_s, then submit again", "Try again once it ends"),
    (r"use emergency_stop", "press the e-stop"),
    (r", with (resolve_execution or )?set_container\b", ", on its page"),
    (r"set usable=true on it", "mark it as usable"),
    (r"say so with set_container on (.+?), with tip: (true|false)", r"record that on \1's page"),
    (r"then set_container on (.+?), with tip: false", r"then record that on \1's page"),
    (r"with clear_head if", "with “clear head” if"),
    (r"has changed: its revision is \d+(\. Read it again, and then decide)?", _CHANGED),
    (
        r"The state revision of (\S+) is \d+, not \w+: something has run since\. Read its state",
        r"Something has run on \1 since this page was shown. Look at it",
    ),
    (
        r"The step's `too_dilute` and `unmeasured` can state what to do with such wells",
        "Correct the concentrations of those wells on their plate's page, or start the method "
        "anew without them or with another choice for “too dilute”",
    ),
    (r"list_labware_types lists them, and ", ""),
    (r"\bthe key '(\w+)' is required", r"“\1” must be filled in"),
    (r"and more: see details\.violations", "and more"),
    (r" list_(plans|executions) shows the \w+ that exist\.", ""),
    (r" Once it has that, submit .* decision\.", " Once it has that, send it again."),
)


def plainly(message: str) -> str:
    for pattern, words in _PHRASES:
        message = re.sub(pattern, words, message)
    return message


def refusal_words(refusal: Refusal) -> str:
    """Of another bench it never says that nothing was sent: an earlier press may have been."""
    bench = refusal.details.get("bench")
    if refusal.code == "bench_unreachable" and "last_seen_at" in refusal.details:
        return f"Bench {bench} cannot be reached."
    if refusal.code == "outcome_unknown" and "idempotency_key" in refusal.details:
        return (
            f"Bench {bench} did not answer, and may have started this. Once it is back, press "
            "again without changing the form: that shows the run, and never starts a second."
        )
    return plainly(refusal.message)


def violation_words(violation: JsonObject) -> str:
    rule, bound = violation.get("rule"), violation.get("bound")
    if rule == "required":
        return "This must be filled in."
    if rule == "type" and isinstance(bound, str) and bound in _KINDS:
        return f"This must be {_KINDS[bound]}."
    if rule in ("minItems", "maxItems", "minProperties", "maxProperties"):
        return f"Give at {'least' if rule.startswith('min') else 'most'} {bound}."
    if rule == "enum" and isinstance(bound, list):
        return f"This must be one of: {brief(', '.join(map(str, bound)), 400)}."
    if rule in ("type", "anyOf", "oneOf", "pattern"):
        return "This is not in a form that the field takes."
    return plainly(violation["message"])


def place_words(path: JsonPath) -> str:
    """Such as `moves, row 2, volume`. Rows count from 1."""
    parts = path[2:] if tuple(path[:2]) == ("items", 0) else [p for p in path if p != "arguments"]
    return ", ".join(f"row {p + 1}" if isinstance(p, int) else p.replace("_", " ") for p in parts)
