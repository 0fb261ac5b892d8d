"""How the limits and budgets of a device's other capabilities bind a protocol.

A protocol has no inputs for them to bind, so they bind the settings that it is found to use.
Those on volumes bind its effects, as they do any capability's. A dispense that the effects lack
is a setting, which no budget can count.
"""

from collections.abc import Iterator, Mapping, Sequence

from benchgate.model.limits import SITE, Range
from benchgate.model.refusal import Violation
from benchgate.model.shared_rules import Input
from benchgate.model.steps import Setting
from benchgate.model.units import measure_of


class ProtocolRules:
    def __init__(self, limits: Mapping[Input, Range], budgeted: Sequence[Input]) -> None:
        self._limits, self._budgeted = limits, budgeted

    def violations(self, settings: Sequence[Setting]) -> list[Violation]:
        found = [each for named in self._limits for each in self._beyond(named, settings)]
        for named in self._budgeted:
            if any(_values(named, settings)) if named.is_volume else _concerns(named, settings):
                source = f"{SITE}, budgets.{named.key}"
                message = f"what a protocol spends of a budget on this cannot be counted ({source})"
                found.append(Violation((), message, rule="budget", source=source))
        return found

    def unchecked(self, settings: Sequence[Setting]) -> Iterator[str]:
        for named in self._limits:
            concerned = not named.is_volume and _concerns(named, settings)
            if concerned and not any(_values(named, settings)):
                yield f"The protocol is not held to limits.{named.key} of lab.toml."

    def _beyond(self, named: Input, settings: Sequence[Setting]) -> Iterator[Violation]:
        if not (values := sorted(_values(named, settings))):
            return
        limit, source, unit = self._limits[named], f"{SITE}, limits.{named.key}", named.unit
        for rule, (value, quantity), bound, outward in (
            ("minimum", values[0], limit.min, -1),
            ("maximum", values[-1], limit.max, 1),
        ):
            if bound is not None and outward * (value - bound) > 0:
                message = (
                    f"it uses a {quantity.replace('_', ' ')} of {value:g} {unit}, and the {rule} "
                    f"is {bound:g} {unit} ({source})"
                )
                yield Violation((), message, value, rule, bound, unit, source)


def _concerns(named: Input, settings: Sequence[Setting]) -> bool:
    does = named.action.does
    return any(does is None or setting.does in does for setting in settings)


def _values(named: Input, settings: Sequence[Setting]) -> Iterator[tuple[float, str]]:
    """In the input's unit. An input that names no quantity is told by that unit."""
    for setting in settings:
        measure = measure_of(setting.unit)
        if measure and named.measure and measure.base == named.measure.base:
            value = measure.to(named.measure, setting.value)
        elif setting.unit == named.unit:
            value = setting.value
        else:
            continue
        if named.quantity in (None, setting.quantity):
            yield value, setting.quantity
