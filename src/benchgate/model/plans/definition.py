"""A plan as its author writes it, and the order that it allows."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import astuple

from benchgate.model.data import JsonObject, Name, Record, brief
from benchgate.model.ledger.statements import MAX_ITEMS, Correction, Load, Move, Unload
from benchgate.model.refusal import Refusal, Violation, suggestion, violated
from benchgate.model.shapes import ShapeError, parse_as

MAX_STEPS = 10_000
MAX_LINKS = 100_000
"""The names in all of a plan's `after` lists."""
MAX_WAIT_S = 30 * 86_400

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
    def summary(self) -> str:
        if self.device_id:
            return f"{self.capability_id} on {self.device_id}"
        return self.manual or f"wait {self.wait_s:g} s"


class Plan(Record, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    steps: Annotated[list[PlanStep], Meta(min_length=1, max_length=MAX_STEPS)]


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


class Outline(NamedTuple):
    """Each step's id, and the indexes of the steps that it comes after."""

    ids: list[str]
    after: list[list[int]]


def outline(plan: Plan) -> Outline:
    """A step with no id has its number, from 1. Raises `Refusal`, with every fault."""
    if sum(len(step.after) for step in plan.steps if isinstance(step.after, list)) > MAX_LINKS:
        message = f"The `after` lists of a plan can have {MAX_LINKS:,} names in all."
        raise Refusal("limit_exceeded", message, limit="plan_links", bound=MAX_LINKS)
    ids = [step.id or str(number) for number, step in enumerate(plan.steps, 1)]
    indexes = {step_id: index for index, step_id in reversed(list(enumerate(ids)))}
    after, faults = [], []
    for index, step in enumerate(plan.steps):
        path = ("plan", "steps", index)
        if fault := _fault(step):
            faults.append(Violation((*path, *fault.path), fault.message))
        if indexes[ids[index]] != index:
            faults.append(Violation((*path, "id"), f"an earlier step has the id {ids[index]!r}"))
        if step.after is None:
            after.append([index - 1] if index else [])
            continue
        named = [step.after] if isinstance(step.after, str) else step.after
        after.append(sorted({indexes[name] for name in named if name in indexes}))
        for name in (name for name in named if name not in indexes):
            hint = suggestion(name, indexes) if len(faults) < 3 else ""
            message = f"no step has the id {name!r}.{hint}".removesuffix(".")
            faults.append(Violation((*path, "after"), message))
    try:
        TopologicalSorter(dict(enumerate(after))).prepare()
    except CycleError as error:
        circle = brief(" -> ".join(ids[index] for index in error.args[1]))
        faults.append(Violation(("plan", "steps"), f"these steps wait for each other: {circle}"))
    if faults:
        raise violated("invalid_arguments", faults)
    return Outline(ids, after)


def _fault(step: PlanStep) -> Violation | None:
    on_device = (step.device_id, step.capability_id, step.arguments) != (None, None, None)
    if on_device + (step.wait_s is not None) + (step.manual is not None) != 1:
        kinds = "{device_id, capability_id, arguments}, {wait_s} and {manual}"
        return Violation((), f"a step is one of {kinds}")
    if on_device and not (step.device_id and step.capability_id):
        return Violation((), "a device's step needs both device_id and capability_id")
    if (step.unload, step.move, step.load, step.set) == (None, None, None, None):
        return None
    if step.manual is None:
        return Violation((), "only a manual step has unload, move, load or set")
    try:
        changes = by_hand(step)
    except ShapeError as error:
        return error.violation
    if sum(map(len, astuple(changes))) > MAX_ITEMS:
        return Violation((), f"a manual step can make {MAX_ITEMS:,} changes. Split it")
    return None
