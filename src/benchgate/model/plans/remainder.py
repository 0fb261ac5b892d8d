"""What is left of a step whose arguments have a list of `moves`.

Each move is `{source, source_well, target, target_well, volume}`, with the volume in uL.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.data import JsonObject
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Transfer
from benchgate.model.ledger.labware import exact
from benchgate.model.ledger.moves import delivered
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.state import StepState
from benchgate.model.run import Resolved
from benchgate.model.steps import StepRecord

_KEYS = {"source", "source_well", "target", "target_well", "volume"}


def moves_of(step: PlanStep) -> list[JsonObject] | None:
    """The step's moves, if it has some in the form that is understood here."""
    moves = (step.arguments or {}).get("moves")
    return moves if isinstance(moves, list) and all(map(_is_move, moves)) else None


def accounted_for(step: PlanStep, state: StepState, planned: Mapping[int, Decimal]) -> bool:
    """Whether a run is `planned` to deliver just the moves that are left, each under its index.

    If not, its record cannot tell which of them were made.
    """
    moves = moves_of(step)
    return moves is not None and planned == dict(enumerate(_owed(moves, state).values()))


def arguments_of(step: PlanStep, state: StepState) -> JsonObject:
    """The arguments of the step's next run."""
    arguments = step.arguments or {}
    if state.moves is None:
        return arguments
    moves = arguments["moves"]
    return arguments | {"moves": [moves[i] | {"volume": float(v)} for i, v in state.moves.items()]}


def after_run(
    moves: list[JsonObject], state: StepState, steps: Sequence[StepRecord], outcome: Resolved | None
) -> StepState:
    """Take off what a run delivered. A move that may have been delivered is never made again."""
    counted = ("completed", "unknown") if outcome == "completed" else ("completed",)
    done = delivered(step.effects for step in steps if step.status in counted)
    settled = outcome in ("completed", "not_performed")
    doubtful = delivered(step.effects for step in steps if step.status == "unknown" and not settled)
    left, skipped = {}, dict(state.skipped_moves)
    for position, (index, volume) in enumerate(_owed(moves, state).items()):
        if position in doubtful:
            skipped[index] = "it may have been delivered"
        elif rest := volume - done.get(position, 0):
            left[index] = rest
    return replace(state, moves=left, skipped_moves=skipped)


def around_doubt(
    ledger: Draft, moves: list[JsonObject], state: StepState, spoiled: set[str]
) -> StepState:
    """Leave out the moves that touch an uncertain well, or draw on a well that has missed a move.

    `spoiled` has the ids of the wells that earlier steps left short, and gains this step's.
    """
    left: dict[int, Decimal] = {}
    skipped, volumes = dict(state.skipped_moves), _owed(moves, state)
    for index, move in enumerate(moves):
        try:
            source, target = (ledger.find(_well(move, end)) for end in ("source", "target"))
            doubted = next((spot for spot in (source, target) if ledger.well(spot).doubt), None)
        except Unmet:  # It may be brought by a later step. The rehearsal will tell.
            if index in volumes:
                left[index] = volumes[index]
            continue
        if index in volumes and doubted:
            skipped[index] = f"{doubted.address} is uncertain"
        elif index in volumes and source.container_id in spoiled:
            skipped[index] = f"{source.address} missed an earlier move"
        elif index in volumes:
            left[index] = volumes[index]
        if index in skipped:
            spoiled.add(target.container_id)
    if skipped == state.skipped_moves:
        return state
    return replace(state, moves=left, skipped_moves=skipped)


def as_transfers(moves: list[JsonObject], state: StepState) -> list[Transfer]:
    """The moves that are left, from well to well, as a person would make them."""
    return [
        Transfer(_well(moves[index], "source"), _well(moves[index], "target"), volume)
        for index, volume in _owed(moves, state).items()
    ]


def _owed(moves: list[JsonObject], state: StepState) -> dict[int, Decimal]:
    """The volume that each move has yet to deliver, by its index in the plan."""
    if state.moves is not None:
        return state.moves
    return {index: exact(move["volume"]) for index, move in enumerate(moves)}


def _is_move(move: object) -> bool:
    return (
        isinstance(move, dict) and move.keys() >= _KEYS and isinstance(move["volume"], int | float)
    )


def _well(move: JsonObject, end: str) -> str:
    return f"{move[end]}/{move[f'{end}_well']}"
