"""A manual step's changes in words, so that whoever confirms it sees what that will enter."""

import json
from collections.abc import Iterator

from benchgate.model.plans.definition import PlanStep

MAX_CHARACTERS = 600
"""For the changes in a task or an alert. `list_plan_steps` has all of them."""

_encoder = json.JSONEncoder(ensure_ascii=False)


def change_lines(step: PlanStep) -> Iterator[str]:
    """A line for each change, with every key that its author wrote."""
    return ("".join(_pieces(kind, item)) for kind, item in step.changes)


def changes_in_brief(step: PlanStep, author: str) -> str | None:
    """A sentence with the changes, which says so if it is cut short. Its cost is bounded."""
    text = ""
    for kind, item in step.changes:
        text += "; " * bool(text)
        for piece in _pieces(kind, item):
            text += piece[: MAX_CHARACTERS + 1]
            if len(text) > MAX_CHARACTERS:
                return (
                    f"Confirming it enters what {author} wrote: {text[:MAX_CHARACTERS]}... "
                    "THIS IS CUT SHORT: read the whole step before you confirm it."
                )
    return f"Confirming it enters what {author} wrote: {text}." if text else None


def _pieces(kind: str, item: dict[str, object]) -> Iterator[str]:
    yield kind
    for position, (key, value) in enumerate(item.items()):
        yield f"{',' * bool(position)} {key} "
        yield from _encoder.iterencode(value)
