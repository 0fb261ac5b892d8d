"""A plan as its author writes it."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import asdict, replace

from benchgate.model.chunks import is_big
from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.phases import Assumption
from benchgate.model.ledger.statements import MAX_ITEMS, Correction, Load, Move, Unload
from benchgate.model.plans.doses import Normalise, Pool
from benchgate.model.plans.until import Until
from benchgate.model.ranges import has_many_moves
from benchgate.model.readings.quantify import Quantify
from benchgate.model.refusal import Violation
from benchgate.model.shapes import ShapeError, parse_as

MAX_STEPS = 10_000
"""With every round of its repeats, and the steps that its methods give."""
MAX_WAIT_S = 30 * 86_400
FEW_MOVES = 200
SMALL_VALUES = 1000
"""A plan with no more values than this takes about a millisecond to go over."""

StepId = Annotated[str, Meta(min_length=1, max_length=64)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_S)]
Items = JsonObject | list[JsonObject] | None

_KINDS = (
    *("capability_id", "wait_s", "manual", "assume", "quantify"),
    *("normalise", "pool", "repeat", "method"),
)
"""A step has exactly one of these keys."""


class QuantifyStep(Quantify, frozen=True, kw_only=True, omit_defaults=True):
    reading: StepId | None = None


class Repeat(Record, frozen=True, kw_only=True, omit_defaults=True):
    times: Annotated[int, Meta(ge=1, le=MAX_STEPS)]
    every_s: Annotated[float, Meta(gt=0, le=MAX_WAIT_S)] | None = None
    until: Until | None = None
    steps: Annotated[list[JsonObject], Meta(min_length=1, max_length=MAX_STEPS)]
    """They are parsed when the plan is unfolded, since MCP hosts reject a recursive schema."""


class PlanStep(Record, frozen=True, omit_defaults=True):
    """A step of any kind. A manual one has what it changes once it is confirmed."""

    id: StepId | None = None
    after: StepId | list[StepId] | None = None
    within_s: Seconds | None = None
    device_id: Name | None = None
    capability_id: Name | None = None
    arguments: JsonObject | None = None
    discard_beads: bool | None = None
    wait_s: Seconds | None = None
    manual: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    unload: Items = None
    move: Items = None
    load: Items = None
    set: Items = None
    assume: Assumption | None = None
    quantify: QuantifyStep | None = None
    normalise: Normalise | None = None
    pool: Pool | None = None
    repeat: Repeat | None = None
    method: Name | None = None

    @property
    def dosing(self) -> Normalise | Pool | None:
        """Set if its moves follow from concentrations, and are worked out when its turn comes."""
        return self.normalise or self.pool

    @property
    def has_many_moves(self) -> bool:
        """A few ranges can stand for more moves than the loop may go over."""
        return has_many_moves(self.arguments or {}, FEW_MOVES)

    @property
    def summary(self) -> str:
        if dosing := self.dosing:
            verb = "pool" if self.pool else "normalise"
            return f"{verb} {dosing.source} into {dosing.target} on {dosing.device_id}"
        if self.device_id:
            return f"{self.capability_id} on {self.device_id}"
        if assumed := self.assume:
            names = assumed.samples if isinstance(assumed.samples, str) else "some samples"
            where = {"beads": "on beads", "surface": "on the surface"}.get(assumed.phase)
            return f"assume {names} in {assumed.container_id}: {where or 'dissolved'}"
        if self.quantify:
            return "quantify the reading"
        if self.repeat and self.repeat.until:
            return f"end the repeat if {self.repeat.until.words}"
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

    def as_json(self) -> JsonObject:
        """Unlike `to_builtins`, this copies no arguments."""
        given = {key: value for key, value in asdict(self).items() if value is not None}
        if self.repeat:
            shell = to_builtins(replace(self.repeat, steps=[]))
            given["repeat"] = shell | {"steps": self.repeat.steps}
        return {k: to_builtins(v) if isinstance(v, Struct) else v for k, v in given.items()}

    def fault(self) -> Violation | None:
        """What is wrong with it, taken by itself."""
        on_device = (self.device_id, self.capability_id) != (None, None)
        others = sum(getattr(self, kind) is not None for kind in _KINDS[1:])
        if (on_device or (self.arguments is not None and not self.method)) + others != 1:
            kinds = "{device_id, capability_id, arguments}, {wait_s}, {manual}, {assume}, "
            kinds += "{quantify}, {normalise}, {pool}, {repeat} and {method, arguments}"
            return Violation((), f"a step is one of {kinds}")
        if not (others or (self.device_id and self.capability_id)):
            return Violation((), "a device's step needs both device_id and capability_id")
        if self.discard_beads is not None and not (on_device or self.dosing):
            return Violation((), "only a step on a device has discard_beads")
        if self.repeat and self.repeat.until and (fault := self.repeat.until.fault()):
            return Violation(("repeat", "until"), fault)
        return self._fault_of_changes() if self.has_changes else None

    def _fault_of_changes(self) -> Violation | None:
        if self.manual is None:
            return Violation((), "only a manual step has unload, move, load or set")
        if sum(1 for _ in self.changes) > MAX_ITEMS:
            return Violation((), f"a manual step can make {MAX_ITEMS:,} changes. Split it")
        try:
            by_hand(self)
        except ShapeError as error:
            return error.violation
        return None


class Plan(Record, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    steps: Annotated[list[PlanStep], Meta(min_length=1, max_length=MAX_STEPS)]

    @property
    def large(self) -> bool:
        """Whether it may be. A repeat or a method can stand for any number of steps."""
        return is_big(self, SMALL_VALUES) or any(
            step.repeat or step.method or step.has_many_moves for step in self.steps
        )

    def as_json(self) -> JsonObject:
        return {"name": self.name, "steps": [step.as_json() for step in self.steps]}


class MethodCall(Record, frozen=True):
    """What a method gave for the arguments that a step has."""

    method: str
    arguments: JsonObject
    effective_arguments: JsonObject
    sha256: str
    steps: list[JsonObject]


class FullPlan(Plan, frozen=True, omit_defaults=True):
    """A plan with what its methods gave. This is what is approved and stored, so that the plan is
    the same after a restart, whatever has become of the methods' code."""

    calls: tuple[MethodCall, ...] = ()

    def as_json(self) -> JsonObject:
        plan = Plan.as_json(self)
        return plan | {"calls": [asdict(call) for call in self.calls]} if self.calls else plan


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
