"""How the limits and budgets of a device's other capabilities bind a protocol.

A protocol has no inputs for them to bind, so they bind the settings that it is found to use. A
limit that no setting answers refuses it. Those on volumes bind its effects, as they do any
capability's. A dispense that the effects lack is a setting, which no budget can count.
"""

from collections.abc import Iterator, Mapping, Sequence

from benchgate.model.limits import SITE, Range
from benchgate.model.refusal import Violation
from benchgate.model.shared_rules import Input
from benchgate.model.steps import Setting
from benchgate.model.units import measure_of


class ProtocolRules:
    def __init__(self, limits: Mapping[Input, Range], budgeted: Sequence[Input]) -> None:
        self._limits = {named: limit for named, limit in limits.items() if named.action.occupies}
        self._budgeted = budgeted

    def violations(self, settings: Sequence[Setting]) -> list[Violation]:
        """Of a whole protocol."""
        found = [each for setting in settings for each in self.broken_by(setting)]
        for named in self._limits:
            if not (named.is_volume or any(_binds(named, each) for each in settings)):
                found.append(_not_evaluated(named, "a protocol does not show that number"))
        used = [each for each in settings if each.values or each.unknown]
        for named in self._budgeted:
            if any((_binds if named.is_volume else _concerns)(named, each) for each in used):
                source = f"{SITE}, budgets.{named.key}"
                message = f"what a protocol spends of a budget on this cannot be counted ({source})"
                found.append(Violation((), message, rule="budget", source=source))
        return found

    def broken_by(self, setting: Setting) -> Iterator[Violation]:
        for named, limit in self._limits.items():
            if _binds(named, setting):
                yield from _beyond(named, limit, setting)
                if setting.unknown:
                    yield _not_evaluated(named, setting.unknown)


def _beyond(named: Input, limit: Range, setting: Setting) -> Iterator[Violation]:
    if not setting.values:
        return
    measure, source = measure_of(setting.unit or ""), f"{SITE}, limits.{named.key}"
    unit = f" {named.unit}" if named.unit else ""
    for rule, value, bound, outward in (
        ("minimum", min(setting.values), limit.min, -1),
        ("maximum", max(setting.values), limit.max, 1),
    ):
        value = measure.to(named.measure, value) if measure and named.measure else value
        if bound is not None and outward * (value - bound) > 0:
            words = setting.quantity.replace("_", " ")
            used = f"a {words} of {value:g}{unit}" if unit else f"{value:g} {words}"
            message = f"it uses {used}, and the {rule} is {bound:g}{unit} ({source})"
            yield Violation((), message, value, rule, bound, named.unit, source)


def _not_evaluated(named: Input, why: str) -> Violation:
    message = (
        f"it cannot be held to limits.{named.key} of {SITE}, since {why}. Change the protocol, "
        "or have an operator remove that limit"
    )
    return Violation((), message, rule="limit", source=f"{SITE}, limits.{named.key}")


def _concerns(named: Input, setting: Setting) -> bool:
    return named.action.does is None or setting.does in named.action.does


def _binds(named: Input, setting: Setting) -> bool:
    """An input that names no quantity is told by its unit, and by what its action does."""
    measure = measure_of(setting.unit or "")
    if measure and named.measure:
        comparable = measure.base == named.measure.base
    else:
        comparable = setting.unit == named.unit
    if named.quantity:
        return comparable and named.quantity == setting.quantity
    return comparable and bool(named.unit) and _concerns(named, setting)
