"""A plan as its author writes it, and the order that it allows."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import asdict

from benchgate.model.chunks import is_big
from benchgate.model.data import JsonObject, Name, Record, brief
from benchgate.model.ledger.statements import MAX_ITEMS, Correction, Load, Move, Unload
from benchgate.model.ranges import has_many_moves, move_starts
from benchgate.model.refusal import Refusal, Violation, suggestion, violated
from benchgate.model.shapes import ShapeError, parse_as

MAX_STEPS = 10_000
MAX_LINKS = 100_000
"""The names in all of a plan's `after` lists."""
MAX_WAIT_S = 30 * 86_400
FEW_MOVES = 200
SMALL_VALUES = 1000
"""A plan with no more values than this takes about a millisecond to go over."""

StepId = Annotated[str, Meta(min_length=1, max_length=64)]
Items = JsonObject | list[JsonObject] | None


class PlanStep(Record, frozen=True, omit_defaults=True):
    """A device's step, a wait, or a manual step with what it changes once it is confirmed."""

    id: StepId | None = None
    after: StepId | list[StepId] | None = None
    device_id: Name | None = None
    capability_id: Name | None = None
    arguments: JsonObject | None = None
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] | None = None
    manual: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    unload: Items = None
    move: Items = None
    load: Items = None
    set: Items = None

    @property
    def has_many_moves(self) -> bool:
        """A few ranges can stand for more moves than the loop may go over."""
        return has_many_moves(self.arguments or {}, FEW_MOVES)

    @property
    def summary(self) -> str:
        if self.device_id:
            return f"{self.capability_id} on {self.device_id}"
        return self.manual or f"wait {self.wait_s:g} s"

    @property
    def changes(self) -> Iterator[tuple[str, JsonObject]]:
        """Each change of a manual step as it was written, with its kind, in the order of entry."""
        for kind in ByHand.__struct_fields__:
            items = getattr(self, kind)
            yield from (
                (kind, item) for item in ([items] if isinstance(items, dict) else items or ())
            )

    @property
    def has_changes(self) -> bool:
        return (self.unload, self.move, self.load, self.set) != (None, None, None, None)


class Plan(Record, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    steps: Annotated[list[PlanStep], Meta(min_length=1, max_length=MAX_STEPS)]

    @property
    def large(self) -> bool:
        return is_big(self, SMALL_VALUES) or any(step.has_many_moves for step in self.steps)

    def as_json(self) -> JsonObject:
        """Unlike `to_builtins`, this copies no arguments."""
        steps = [{k: v for k, v in asdict(step).items() if v is not None} for step in self.steps]
        return {"name": self.name, "steps": steps}


class ByHand(Record, frozen=True):
    """The changes of a manual step, which are entered in this order."""

    unload: tuple[Unload, ...] = ()
    move: tuple[Move, ...] = ()
    load: tuple[Load, ...] = ()
    set: tuple[Correction, ...] = ()


def by_hand(step: PlanStep) -> ByHand:
    """Raises `ShapeError`."""
    given = {name: getattr(step, name) for name in ByHand.__struct_fields__}
    lists = {name: [v] if isinstance(v, dict) else v for name, v in given.items() if v is not None}
    return parse_as(lists, ByHand)


class OutlineStep(NamedTuple):
    id: str
    """How everything refers to it."""
    number: int
    """From 1, and never reused. Its row in the journal and the keys of its runs have this."""
    after: tuple[str, ...]
    written: PlanStep
    move_starts: Sequence[int] = ()


class Outline(NamedTuple):
    """A plan that is well formed, with its steps by their ids."""

    plan: Plan
    steps: dict[str, OutlineStep]
    device_ids: tuple[str, ...]
    """The devices on which it has a step."""
    manual_steps: int
    large: bool


def outline_of(plan: Plan) -> Outline:
    """A step with no id has its number for one. Raises `Refusal`, with every fault."""
    if sum(len(step.after) for step in plan.steps if isinstance(step.after, list)) > MAX_LINKS:
        message = f"The `after` lists of a plan can have {MAX_LINKS:,} names in all."
        raise Refusal("limit_exceeded", message, limit="plan_links", bound=MAX_LINKS)
    ids = [step.id or str(number) for number, step in enumerate(plan.steps, 1)]
    known, faults = dict.fromkeys(ids), []
    steps: dict[str, OutlineStep] = {}
    for index, (step_id, step) in enumerate(zip(ids, plan.steps, strict=True)):
        path = ("plan", "steps", index)
        if fault := _fault(step):
            faults.append(Violation((*path, *fault.path), fault.message))
        if step_id in steps:
            faults.append(Violation((*path, "id"), f"an earlier step has the id {step_id!r}"))
        named = [step.after] if isinstance(step.after, str) else step.after
        named = ids[max(index - 1, 0) : index] if named is None else named
        for name in (name for name in named if name not in known):
            hint = suggestion(name, known) if len(faults) < 3 else ""
            message = f"no step has the id {name!r}.{hint}".removesuffix(".")
            faults.append(Violation((*path, "after"), message))
        after = tuple(dict.fromkeys(name for name in named if name in known))
        starts = move_starts(step.arguments or {})
        steps.setdefault(step_id, OutlineStep(step_id, index + 1, after, step, starts))
    try:
        TopologicalSorter({step.id: step.after for step in steps.values()}).prepare()
    except CycleError as error:
        circle = brief(" -> ".join(error.args[1]))
        faults.append(Violation(("plan", "steps"), f"these steps wait for each other: {circle}"))
    if faults:
        raise violated("invalid_arguments", faults)
    device_ids = tuple(dict.fromkeys(step.device_id for step in plan.steps if step.device_id))
    manual_steps = sum(step.manual is not None for step in plan.steps)
    return Outline(plan, steps, device_ids, manual_steps, plan.large)


def _fault(step: PlanStep) -> Violation | None:
    on_device = (step.device_id, step.capability_id, step.arguments) != (None, None, None)
    if on_device + (step.wait_s is not None) + (step.manual is not None) != 1:
        kinds = "{device_id, capability_id, arguments}, {wait_s} and {manual}"
        return Violation((), f"a step is one of {kinds}")
    if on_device and not (step.device_id and step.capability_id):
        return Violation((), "a device's step needs both device_id and capability_id")
    if not step.has_changes:
        return None
    if step.manual is None:
        return Violation((), "only a manual step has unload, move, load or set")
    if sum(1 for _ in step.changes) > MAX_ITEMS:
        return Violation((), f"a manual step can make {MAX_ITEMS:,} changes. Split it")
    try:
        by_hand(step)
    except ShapeError as error:
        return error.violation
    return None
