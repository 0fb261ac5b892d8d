"""Runs that perform a list of moves: what became of each, from the record of their steps."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from benchgate.model.data import JsonObject
from benchgate.model.ledger.effects import Effect, Transfer
from benchgate.model.steps import StepRecord


def delivered(steps: Iterable[Iterable[Effect]]) -> dict[int, Decimal]:
    """How much of each move some steps' effects deliver, by the move's index."""
    totals: dict[int, Decimal] = {}
    for effects in steps:
        for effect in effects:
            if isinstance(effect, Transfer) and effect.move is not None:
                totals[effect.move] = totals.get(effect.move, Decimal()) + effect.volume_ul
    return totals


def outcomes(planned: Mapping[int, Decimal], steps: Sequence[StepRecord]) -> JsonObject:
    """The indexes of the moves, by outcome. Liquid that never left its tip was not delivered."""
    done = delivered(step.effects for step in steps if step.status == "completed")
    doubtful = delivered(step.effects for step in steps if step.status == "unknown")
    names = ("completed", "partial", "unknown", "not_delivered")
    found: dict[str, list[int]] = {name: [] for name in names}
    for move, volume in sorted(planned.items()):
        so_far = done.get(move, 0)
        outcome = "completed" if so_far == volume else "partial" if so_far else "not_delivered"
        found["unknown" if move in doubtful else outcome].append(move)
    return found
