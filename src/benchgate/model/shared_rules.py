"""Which other capabilities a limit, a budget or an approval in `lab.toml` binds.

A rule names one action, and binds every way of doing the same thing on that device. A driver says
what each capability `does`, and which quantity each input is. Where it has not said, two
capabilities are presumed to do the same, and two inputs of comparable units to be one quantity, so
that an omission binds too much and never too little. A presumption yields only to a rule that the
operator has written for the other input itself.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from benchgate.model.amounts import NOT_COUNTED, STROKE_VOLUME
from benchgate.model.data import dotted
from benchgate.model.ledger.declared import Transfers
from benchgate.model.limits import Budget, Range, SiteRules
from benchgate.model.manifest import MOVE_LIQUID, VOLUME, Action
from benchgate.model.schema import UNIT, Field, descendants, numbers
from benchgate.model.units import Measure, measure_of


@dataclass(frozen=True, eq=False)
class Input:
    """A numeric input. With no `field`, it stands for the liquid that the action's effects move."""

    action: Action
    field: Field
    unit: str | None
    quantity: str | None = None
    per: str | None = None

    @property
    def key(self) -> str:
        return dotted((self.action.name, *self.field))

    @cached_property
    def measure(self) -> Measure | None:
        return measure_of(self.unit) if self.unit else None

    @property
    def is_volume(self) -> bool:
        """Whether it says, or may say, how much liquid is moved."""
        in_litres = self.measure is not None and self.measure.base == "L"
        return in_litres and self.quantity in (None, VOLUME)

    def converted(self, value: float, other: "Input") -> int | float:
        """A value of this input, in the unit of another."""
        return self.measure.to(other.measure, value) if self.measure and other.measure else value

    def scale(self, other: "Input") -> Decimal:
        """How many of another input's unit make one of this one's."""
        if not (self.measure and other.measure):
            return Decimal(1)
        ratio = self.measure.size / other.measure.size
        return Decimal(ratio.numerator) / ratio.denominator


class SharedLimit(NamedTuple):
    """A limit as it binds another input than the one that it names, in that input's unit."""

    field: Field
    limit: Range
    key: str


class SharedBudget(NamedTuple):
    """A budget, the input that it names, and all the inputs that spend it."""

    budget: Budget
    named: Input
    spenders: tuple[Input, ...]

    @property
    def key(self) -> str:
        return f"budgets.{self.named.key}"

    def spenders_in(self, action: Action) -> list[Input]:
        return [each for each in self.spenders if each.action is action]


class SharedRules:
    """The rules of one device, looked up by the action that they bind."""

    def __init__(self, actions: Sequence[Action], rules: Mapping[str, SiteRules]) -> None:
        self._gated = [a for a in actions if a.name in rules and rules[a.name].approval]
        numeric = any(site.limits or site.budgets for site in rules.values())
        self._inputs = [each for a in actions for each in inputs_of(a)] if numeric else []
        sites = {each: rules.get(each.action.name, SiteRules()) for each in self._inputs}
        self._limits = {i: s.limits[i.field] for i, s in sites.items() if i.field in s.limits}
        budgets = {i: s.budgets[i.field] for i, s in sites.items() if i.field in s.budgets}
        self._budgets = [
            SharedBudget(budget, named, (named, *self._bound_by(named, list(budgets))))
            for named, budget in budgets.items()
        ]

    @property
    def named(self) -> tuple[Mapping[Input, Range], list[Input]]:
        """The inputs that limits name, and those that budgets do."""
        return self._limits, [each.named for each in self._budgets]

    def approval_through(self, action: Action) -> str | None:
        """The action in `approval` because of which this one needs approval, if there is one."""
        if any(gated is action for gated in self._gated):
            return action.name
        return next((gated.name for gated in self._gated if _does_the_same(gated, action)), None)

    def limits(self, action: Action) -> Iterator[SharedLimit]:
        """A limit binds an action's effects only if it binds none of its inputs."""
        for named, limit in self._limits.items():
            bound = [i for i in self._bound_by(named, list(self._limits)) if i.action is action]
            inputs = [each for each in bound if each.field]
            for each in inputs if inputs or named.action is action else bound:
                ends = (limit.min, limit.max)
                low, high = (None if end is None else named.converted(end, each) for end in ends)
                yield SharedLimit(each.field, Range(low, high), f"limits.{named.key}")

    def budgets(self, action: Action) -> list[SharedBudget]:
        """Those that name the action come first."""
        spent = (each for each in self._budgets if each.spenders_in(action))
        return sorted(spent, key=lambda each: each.named.action is not action)

    def _bound_by(self, named: Input, ruled: list[Input]) -> Iterator[Input]:
        """The other inputs that a rule binds, given all that have a rule of that kind."""
        for other in self._inputs:
            if other is named:
                continue
            if named.quantity and other.quantity:
                if named.quantity == other.quantity:
                    yield other
            elif _presumed_alike(named, other) and not _has_own_rule(named, other, ruled):
                yield other


def inputs_of(action: Action) -> Iterator[Input]:
    schema = action.capability.input_schema
    declared = {each.field: each for each in action.quantities}
    moved = {each.volume for each in action.effects if isinstance(each, Transfers)}
    # FSP gives a number its unit in a field beside it.
    stated_units = {f[:-1]: n.get("const") for f, n in descendants(schema) if f[-1:] == ("unit",)}
    for field, node in dict(numbers(schema)).items():
        unit = node.get(UNIT) or stated_units.get(field[:-1])
        if not unit and dotted(field) in moved:
            unit = action.volume_unit
        said = declared.get(field)
        quantity, per = (said.name, said.per) if said else (None, None)
        if quantity == STROKE_VOLUME:
            quantity, per = VOLUME, NOT_COUNTED
        unit = unit if isinstance(unit, str) and unit != "1" else None
        yield Input(action, field, unit, quantity, per)
    may_move_liquid = action.does is None or MOVE_LIQUID in action.does
    if action.occupies and may_move_liquid and (moved or action.prepares):
        yield Input(action, (), "uL")


def _does_the_same(named: Action, other: Action) -> bool:
    if named.does is not None and other.does is not None:
        return not set(named.does).isdisjoint(other.does)
    return named.occupies and other.occupies and other.does != ()


def _presumed_alike(named: Input, other: Input) -> bool:
    together = named.action is other.action
    if not (together or _does_the_same(named.action, other.action)):
        return False
    if not other.field:
        return named.is_volume
    if together and not (named.quantity or other.quantity):
        return False  # A driver that says nothing would not take one quantity twice.
    if named.measure and other.measure:
        return named.measure.base == other.measure.base
    return _name(named) is not None and _name(named) == _name(other)


def _has_own_rule(named: Input, other: Input, ruled: list[Input]) -> bool:
    if other.field:
        return other in ruled
    if named.quantity or other.action is named.action:
        return False
    return any(each.action is other.action and each.is_volume for each in ruled)


def _name(number: Input) -> str | None:
    return next((part for part in reversed(number.field) if part not in ("value", "*")), None)
