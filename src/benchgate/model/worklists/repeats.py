"""Which of a worklist's moves earlier worklists have had, in whatever order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from benchgate.model.data import Record
from benchgate.model.ledger.moves import outcomes
from benchgate.model.plans import remainder
from benchgate.model.plans.choices import Attempt
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.state import ENDED, FINISHED, PlanState, PlanStatus, StepState

MoveKey = tuple[str, str, str, str, float]
"""The id and the well of the source, the same of the target, and the volume."""
Fate = Literal["made", "open", "not_made"]
"""An `open` move may have been made, or its plan may yet make it."""


class Repeats(Record, frozen=True):
    plan_id: str
    """The latest of the plans that had any of them."""
    status: PlanStatus
    move_count: int
    made_count: int
    """How many of the worklist's moves have been made on this labware."""
    open_count: int
    """How many more may have been, or are still to be made by a plan that has not ended."""
    message: str


def fates_of(
    step: PlanStep, state: StepState, attempt: Attempt | None, plan: PlanState
) -> Iterator[Fate]:
    """What has become of each move of a step."""
    moves = remainder.moves_of(step) or []
    left = remainder.owed(moves, state)
    rest: Fate = "not_made" if plan.status in ENDED else "open"
    if state.status in FINISHED and state.status != "skipped":
        rest = "made"
    elif state.restored:
        rest = "open"
    fates = dict.fromkeys(left, rest)
    if attempt and remainder.accounted_for(step, state, attempt.metadata.moves):
        found, indexes = outcomes(attempt.metadata.moves, attempt.steps), list(left)
        if attempt.outcome != "not_performed":
            fates |= dict.fromkeys((indexes[position] for position in found["unknown"]), "open")
        fates |= dict.fromkeys((indexes[position] for position in found["partial"]), "open")
        fates |= dict.fromkeys((indexes[position] for position in found["completed"]), "made")
    elif attempt:
        fates = dict.fromkeys(left, "open")
    for index, why in state.skipped_moves.items():
        # A reason that ends in a bracket is that of a move whose first part was delivered.
        begun = why.startswith(remainder.MAY_BE_DELIVERED) or why.endswith(")")
        fates[index] = "open" if begun else "not_made"
    return (fates.get(index, "made") for index in range(len(moves)))


class RepeatCount:
    """A move that the worklist has twice counts twice only if it has been had twice."""

    def __init__(self, moves: Iterable[MoveKey]) -> None:
        self._moves = Counter(move for move in moves)
        self._seen: Mapping[Fate, Counter[MoveKey]] = {"made": Counter(), "open": Counter()}
        self._latest: PlanState | None = None
        self._presumed = False

    def add(
        self, plan: PlanState, moves: Iterable[tuple[MoveKey, Fate]], *, presumed: bool = False
    ) -> None:
        """Count an earlier worklist. Give the oldest first.

        Its labware is `presumed` if that may only have taken the place of what it really used.
        """
        had: Counter[MoveKey] = Counter()
        for move, fate in moves:
            had[move] += 1
            if fate != "not_made" and move in self._moves:
                self._seen["open" if presumed else fate][move] += 1
                self._latest, self._presumed = plan, presumed
        if had == self._moves:  # The very same list is a repeat, however little of it was run.
            self._latest, self._presumed = plan, presumed

    def result(self) -> Repeats | None:
        if (plan := self._latest) is None:
            return None
        seen, total = self._seen, sum(count for count in self._moves.values())
        made = (self._moves & seen["made"]).total()
        unsure = (self._moves & (seen["made"] + seen["open"])).total() - made
        message = (
            f"{'This' if made + unsure in (0, total) else 'Part of this'} work was already "
            f"submitted on this labware, as plan {plan.plan_id} ({plan.status}). "
            f"{made:,} of its {total:,} moves have been made"
        )
        message += f", and {unsure:,} more may have been or are still to come." if unsure else "."
        if self._presumed:
            message += (
                " The lab has been restored since, and this may be that labware, loaded again."
            )
        return Repeats(plan.plan_id, plan.status, total, made, unsure, message)
