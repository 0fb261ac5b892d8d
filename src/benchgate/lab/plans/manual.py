"""Entering a manual step's changes, in a rehearsal and on confirmation alike."""

from functools import partial

from benchgate.lab.furnishing import Furnishing
from benchgate.model.ledger import amending
from benchgate.model.ledger.books import Draft
from benchgate.model.ledger.unmet import each_of
from benchgate.model.plans.definition import PlanStep, by_hand


def enter_manual(draft: Draft, step: PlanStep, furnishing: Furnishing) -> None:
    """Raises `Refusal`."""
    changes = by_hand(step)
    each_of("unload", changes.unload, lambda item: amending.unload(draft, item.container_id))
    each_of("move", changes.move, partial(amending.relocate, draft))
    each_of("load", changes.load, partial(furnishing.load, draft))
    each_of("set", changes.set, partial(amending.correct, draft))
