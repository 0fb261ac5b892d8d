"""What is left of a step whose arguments have a list of `moves`, and what its gaps spread to.

Each move is `{source, source_well, target, target_well, volume}`, with the volume in uL. One
that has ranges stands for its single moves, and an index counts those. Explicit `strokes` can
stand for moves too.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import Spot, exact, spelled
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.state import StepState
from benchgate.model.plans.strokes import Strokes, with_spares
from benchgate.model.ranges import BadRange, single_moves

STEP_SKIPPED = "its step was skipped"
MAY_BE_DELIVERED = "it may have been delivered"

_PIPETTE = "liquid_handler.pipette"
_KEYS = {"source", "source_well", "target", "target_well", "volume"}


def moves_of(step: PlanStep) -> list[JsonObject] | None:
    """The step's single moves, if it has some in the form that is understood here."""
    if strokes := _strokes_of(step):
        return strokes.moves
    moves = (step.arguments or {}).get("moves")
    if not (isinstance(moves, list) and all(_is_move(move) for move in moves)):
        return None
    try:
        return [single for move in moves for single in _singles(move)]
    except BadRange:
        return None


def well_of(move: JsonObject, end: str) -> str:
    """The move's `source` or `target`, as `Draft.find` takes it."""
    return f"{move[end]}/{move[f'{end}_well']}"


def owed(moves: list[JsonObject], state: StepState) -> dict[int, Decimal]:
    """The volume that each move has yet to deliver, by its index in the step."""
    if state.moves is not None:
        return state.moves
    return {index: exact(move["volume"]) for index, move in enumerate(moves)}


def accounted_for(step: PlanStep, state: StepState, planned: Mapping[int, Decimal]) -> bool:
    """Whether a run is `planned` to deliver just the moves that are left, each under its index.

    If not, its record cannot tell which of them were made.
    """
    moves = moves_of(step)
    return moves is not None and planned == dict(enumerate(owed(moves, state).values()))


def arguments_of(step: PlanStep, state: StepState) -> JsonObject:
    """The arguments of the step's next run."""
    arguments = step.arguments or {}
    if state.moves is not None and (strokes := _strokes_of(step)):
        arguments = arguments | {"strokes": strokes.remaining(state.moves)}
    if state.earlier_run_ids and step.capability_id == _PIPETTE:
        return arguments | {"strokes": with_spares(arguments["strokes"])}
    if state.moves is None or step.capability_id == _PIPETTE:
        return arguments
    moves = moves_of(step) or []
    return arguments | {"moves": [moves[i] | {"volume": float(v)} for i, v in state.moves.items()]}


def leave_out(moves: list[JsonObject], state: StepState, reasons: Mapping[int, str]) -> StepState:
    """The state without some of the moves that are left. This is the only way to drop one."""
    if not reasons:
        return state
    left, skipped = dict(owed(moves, state)), dict(state.skipped_moves)
    for index, why in reasons.items():
        rest = left.pop(index)
        whole = rest == exact(moves[index]["volume"])
        skipped[index] = why if whole else f"{why} (its last {spelled(rest)} uL)"
    return replace(state, moves=left, skipped_moves=skipped)


class ShortWells:
    """The wells that miss liquid because work is left out, as a rehearsal passes the steps.

    Nothing draws on a well whose move could not be made. A step that an operator skips on purpose
    is different: later steps still run, and those that use its wells are named.
    """

    def __init__(self) -> None:
        self.spreading = False
        """Whether a step that will run draws on one of them."""
        self._unusable: set[str] = set()
        self._wells: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, ledger: Draft, references: Iterable[str], *, usable: bool) -> None:
        for reference in references:
            with suppress(Unmet):  # It has been unloaded, so no later step can use it.
                self._add(ledger.find(reference), usable=usable)

    def add_moves(self, ledger: Draft, moves: list[JsonObject], state: StepState) -> None:
        """Add the targets of the moves that a step has left out."""
        for index, why in state.skipped_moves.items():
            self.add(ledger, [well_of(moves[index], "target")], usable=why.startswith(STEP_SKIPPED))

    def trim(self, ledger: Draft, moves: list[JsonObject], state: StepState) -> StepState:
        """Leave out the moves that touch an uncertain well, or draw on one that is unusable."""
        left, reasons = owed(moves, state), {}
        for index, move in enumerate(moves):
            try:
                source, target = (ledger.find(well_of(move, end)) for end in ("source", "target"))
                doubted = next((spot for spot in (source, target) if _blocked(ledger, spot)), None)
            except Unmet:  # The rehearsal of the step will report that.
                continue
            if index in left and doubted:
                reasons[index] = f"{doubted.address} is uncertain"
            elif index in left and source.container_id in self._unusable:
                reasons[index] = f"{source.address} missed an earlier move"
            if index in reasons or index in state.skipped_moves:
                self._add(target, usable=False)
        return leave_out(moves, state, reasons)

    def used_by(self, staged: Staged) -> str | None:
        """Those that a run uses, as ranges. The wells that it fills from them are short too."""
        if not self._wells:
            return None
        after, before, used = staged.after, Draft(staged.after.base), []
        for entry in after.entries:
            if entry.kind == "transfer" and entry.source:
                source = before.find(entry.source)
                if source.well in self._wells.get(source.labware.labware_id, ()):
                    self.spreading = True
                    self._add(before.find(entry.target), usable=True)
        for labware_id in staged.labware_ids:
            wells = self._wells.get(labware_id, set())
            # To act on labware without picking out any of its wells is to use them all.
            if wells := wells & set(after.changed_wells.get(labware_id, wells)):
                labware = before.find(labware_id).labware
                used.append(f"{labware.address} {compress(labware.type, wells)}")
        return brief("; ".join(used), 1000) or None

    def _add(self, spot: Spot, *, usable: bool) -> None:
        self._wells[spot.labware.labware_id].add(str(spot.well))
        if not usable:
            self._unusable.add(spot.container_id)


def _strokes_of(step: PlanStep) -> Strokes | None:
    with suppress(ValueError):
        strokes = (step.arguments or {}).get("strokes")
        if step.capability_id == _PIPETTE and isinstance(strokes, list):
            return Strokes(strokes)
    return None


def _blocked(ledger: Draft, spot: Spot) -> bool:
    """Whether a well is uncertain, and no operator has let work on it go on."""
    return (doubt := ledger.well(spot).doubt) is not None and not doubt.usable


def _singles(move: JsonObject) -> list[JsonObject]:
    wells, volume = (move["source_well"], move["target_well"]), move["volume"]
    if not isinstance(volume, list) and all(well.isalnum() for well in wells):
        return [move]
    return [
        move | {"source_well": source, "target_well": target, "volume": each}
        for source, target, each in single_moves(*wells, volume)
    ]


def _is_move(move: object) -> bool:
    if not (isinstance(move, dict) and move.keys() >= _KEYS):
        return False
    volumes = move["volume"] if isinstance(move["volume"], list) else [move["volume"]]
    named = isinstance(move["source_well"], str) and isinstance(move["target_well"], str)
    return named and all(isinstance(volume, int | float) for volume in volumes)
