"""What an operator needs to know to bring interrupted work back."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchgate.api.runs import RunAccount
from benchgate.lab.computing import off_loop_if
from benchgate.model.chunks import is_big
from benchgate.model.ranges import move_starts, single_move
from benchgate.model.run import ExecutionRecord
from benchgate.model.steps import StepRecord
from benchgate.serve.console.labware import Drawn, drawn, loaded
from benchgate.serve.console.page import PageContext
from benchgate.serve.console.situation import Device, Situation

MAX_WELLS_NAMED = 384
_FATES = {
    "completed": "Delivered",
    "partial": "Partly delivered",
    "unknown": "In doubt when it ended",
    "unknown_earlier": "In doubt at an earlier stop",
    "not_delivered": "Not delivered",
}


class Delivery(NamedTuple):
    """The moves of a run that met one fate."""

    fate: str
    moves: int
    wells: dict[tuple[str, str], list[str]]
    """Their target wells, by the labware that they fill and the labware that they draw from."""


class _Move(NamedTuple):
    source: str = ""
    source_well: str = ""
    target: str = ""
    target_well: str = ""


def _deliveries(*attempts: ExecutionRecord) -> list[Delivery]:
    fates: list[tuple[_Move, str]] = []
    for record in attempts:
        unfinished = defaultdict[_Move, deque[int]](deque)
        for at, (move, outcome) in enumerate(fates):
            if outcome != "completed":
                unfinished[move].append(at)
                fates[at] = move, "unknown_earlier" if outcome == "unknown" else outcome
        for move, outcome in _outcomes(record):
            if not unfinished.get(move):
                fates.append((move, outcome))
                continue
            at = unfinished[move].popleft()
            if (fates[at][1], outcome) != ("partial", "not_delivered"):
                fates[at] = move, outcome
    found = []
    for outcome, fate in _FATES.items():
        moves = [move for move, its in fates if its == outcome]
        wells: dict[tuple[str, str], list[str]] = {}
        for move in filter(any, moves[:MAX_WELLS_NAMED]):
            wells.setdefault((move.target, move.source), []).append(move.target_well)
        found += [Delivery(fate, len(moves), wells)] if moves else []
    return found


async def deliveries_of(*attempts: ExecutionRecord) -> list[Delivery]:
    """Of one run, or of a plan step's runs in order, each of which took over what was left.

    Empty unless their evidence accounts for a list of moves.
    """
    evidence = [each.completion_evidence.details.get("moves") for each in attempts]
    return await off_loop_if(is_big(evidence, MAX_WELLS_NAMED), _deliveries, *attempts)


def _outcomes(record: ExecutionRecord) -> Iterator[tuple[_Move, str]]:
    """In the order of the run's moves."""
    outcomes = record.completion_evidence.details.get("moves")
    if not isinstance(outcomes, dict):
        return
    arguments = record.effective_arguments
    written, starts = arguments.get("moves") or [], move_starts(arguments)
    for index, outcome in sorted((i, each) for each in _FATES for i in outcomes.get(each) or ()):
        ends: list[str] = []
        try:
            move = single_move(written, starts, index)
            for end in ("source", "target"):
                labware, _, well = str(move[end]).partition("/")
                ends += labware, str(move.get(f"{end}_well") or well)
        except (LookupError, TypeError):  # A driver's moves may have another form.
            ends = []
        yield _Move(*ends), outcome


class Recovery(NamedTuple):
    runs: list[RunAccount]
    devices: list[Device]
    uncertain: list[Drawn]
    """The labware that the runs have left in doubt, and that still is."""
    heads: list[Drawn]
    """The devices' pipetting heads that have tips, or may have."""
    clearing: dict[str, str]
    """For each device that can discard its own tips, the capability that does it."""
    earlier: Mapping[str, Sequence[str]]
    """For a run that resumed a plan's step, the ids of the runs before it."""
    deliveries: dict[str, list[Delivery]]
    """For each run, together with those before it."""

    @property
    def held(self) -> bool:
        return not all(run.record.device_released for run in self.runs)

    @property
    def unfinished(self) -> bool:
        """Whether anything is still to be put right."""
        shut = any(device.account.latch or not device.account.enabled for device in self.devices)
        return bool(self.held or shut or self.uncertain or self.heads)


async def recovery_of(
    context: PageContext,
    lab: Situation,
    runs: Sequence[RunAccount],
    device_ids: Iterable[str] = (),
    earlier: Mapping[str, Sequence[str]] | None = None,
) -> Recovery:
    earlier, deliveries = earlier or {}, {}
    for record in (run.record for run in runs):
        ids = earlier.get(record.run_id, ())
        before = [(await context.call("inspect_execution", run_id=each)).record for each in ids]
        deliveries[record.run_id] = await deliveries_of(*before, record)
    names = dict.fromkeys((*(run.record.request.device_id for run in runs), *device_ids))
    devices = [lab.devices[name] for name in names if name in lab.devices]
    touched = dict.fromkeys(name for run in runs for step in run.steps for name in _touched(step))
    labware = [await drawn(context, labware_id) for labware_id in touched]
    heads = [
        await drawn(context, each.container_id)
        for device in devices
        if device.status != "busy"
        for each in await loaded(context, device.id)
        if each.kind == "head" and any(group.tip or group.uncertain for group in each.contents)
    ]
    clearing = {
        name: each.capability_id
        for name in {head.view.device_id for head in heads if head.view.device_id}
        for each in (await context.call("describe_device", device_id=name)).capabilities
        if each.capability_id.endswith(".clear_head")
    }
    uncertain = [each for each in labware if each.view.uncertain]
    return Recovery(list(runs), devices, uncertain, heads, clearing, earlier, deliveries)


def _touched(step: StepRecord) -> Iterable[str]:
    """The ids of its labware. Only a step in doubt is shown with its effects."""
    for effect in step.effects:
        ends = (getattr(effect, end, None) for end in ("source", "target"))
        yield from (container_id.partition("/")[0] for container_id in ends if container_id)
