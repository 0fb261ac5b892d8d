"""Entering a manual step's changes, in a rehearsal and on confirmation alike."""

from functools import partial

from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.unmet import each_of
from benchgate.model.plans.definition import PlanStep, by_hand


def enter_manual(draft: Draft, step: PlanStep, labware_setup: LabwareSetup) -> None:
    """Raises `Refusal`."""
    changes = by_hand(step)
    each_of("unload", changes.unload, lambda item: edits.unload(draft, item.container_id))
    each_of("move", changes.move, partial(edits.relocate, draft))
    each_of("load", changes.load, partial(labware_setup.load, draft))
    each_of("set", changes.set, partial(edits.correct, draft))
