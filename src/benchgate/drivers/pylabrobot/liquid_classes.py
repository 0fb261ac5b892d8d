"""Hamilton's liquid classes, and a lab's own: how the plunger moves for a liquid in a tip."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from benchgate.drivers.pylabrobot.library import plr
from benchgate.sdk import Table, liquid

HamiltonClass = Literal["water", "dmso", "ethanol", "serum", "plasma", "glycerin", "glycerin80"]

USUAL_FLOW_UL_S = 100.0

_Flow = Annotated[float, Field(ge=1, le=500)]
_Volume = Annotated[float, Field(gt=0, le=1250)]
_ATTRIBUTES = {
    "aspirate_ul_s": ("aspiration_flow_rate",),
    "dispense_ul_s": ("dispense_flow_rate",),
    "settling_s": ("aspiration_settling_time", "dispense_settling_time"),
    "air_gap_ul": ("aspiration_air_transport_volume", "dispense_air_transport_volume"),
}


class OwnClass(Table):
    """One of Hamilton's classes, with the figures that a lab has found for its own liquid."""

    based_on: HamiltonClass = "water"
    tip_ul: Literal[10, 50, 300, 1000] | None = None
    head96: bool = False
    curve: list[Annotated[list[_Volume], Field(min_length=2, max_length=2)]] = Field([])
    """Pairs of a volume and what the plunger moves for it, measured with one head and tip."""
    aspirate_ul_s: _Flow | None = None
    dispense_ul_s: _Flow | None = None
    settling_s: Annotated[float, Field(ge=0, le=9.9)] | None = None
    air_gap_ul: Annotated[float, Field(ge=0, le=50)] | None = None
    jet: bool | None = None
    blow_out: bool | None = None

    @model_validator(mode="after")
    def _measured_with_one_tip(self) -> Self:
        if self.curve and not self.tip_ul:
            raise ValueError("a curve holds for one size of tip, so it needs tip_ul")
        if not all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(self.curve)):
            raise ValueError("both volumes of the curve must rise from each pair to the next")
        return self

    def suits(self, tip: Any, *, head96: bool, jet: bool, blow_out: bool) -> bool:
        own_head = head96 == self.head96 or not (self.curve or self.head96)
        own_mode = self.jet in (None, jet) and self.blow_out in (None, blow_out)
        return own_head and own_mode and self.tip_ul in (None, tip.nominal_volume)

    def applied_to(self, base: Any) -> Any:
        changed = copy(base)
        if self.curve:
            changed.curve = {0.0: 0.0} | {pair[0]: pair[1] for pair in self.curve}
        for setting, attributes in _ATTRIBUTES.items():
            for attribute in attributes if getattr(self, setting) is not None else ():
                setattr(changed, attribute, getattr(self, setting))
        return changed


class LiquidClasses:
    def __init__(self, own: Mapping[str, Sequence[OwnClass]]) -> None:
        self._own = own
        self.names = tuple(dict.fromkeys((*get_args(HamiltonClass), *own)))

    def find(self, name: str | None, tip: Any, *, head96: bool, jet: bool, blow_out: bool) -> Any:
        """PyLabRobot's object for a class, or None. With no name, the liquid is water."""
        name = name or "water"
        for own in self._own.get(name, ()):
            if own.suits(tip, head96=head96, jet=jet, blow_out=blow_out):
                base = _hamilton_class(own.based_on, tip, head96, jet, blow_out)
                return base and own.applied_to(base)
        known = name in get_args(HamiltonClass)
        return _hamilton_class(name, tip, head96, jet, blow_out) if known else None

    def calibration(
        self, plain: liquid.Calibration, tip: Any, technique: liquid.Technique, *, head96: bool
    ) -> liquid.Calibration:
        """`plain` has what a tip carries with no class. Raises `Refusal` if none can be used."""
        name = technique.liquid_class
        for jet, blow_out in _modes(technique):
            if found := self.find(name, tip, head96=head96, jet=jet, blow_out=blow_out):
                volumes_ul = sorted(volume for volume in found.curve if volume)
                return replace(
                    plain,
                    max_ul=_fitting_ul(found, tip, plain.max_ul),
                    calibrated_ul=(volumes_ul[0], volumes_ul[-1]),
                    aspirate_ul_s=technique.flow_rate or found.aspiration_flow_rate,
                    dispense_ul_s=technique.flow_rate or found.dispense_flow_rate,
                    jet=jet,
                    blow_out=blow_out,
                    plunger_ul=_curve_of(found),
                )
        if name or head96:
            choices = [
                each
                for each in self.names
                for jet, blow_out in _modes(technique)
                if self.find(each, tip, head96=head96, jet=jet, blow_out=blow_out)
            ]
            message = f"there is no class for {name or 'water'} in these tips, with these options"
            listed = ", ".join(dict.fromkeys(choices)) or "none"
            raise technique.invalid("liquid_class", f"{message}. They have: {listed}")
        flow_ul_s = technique.flow_rate or USUAL_FLOW_UL_S
        return replace(
            plain,
            calibrated_ul=None,
            aspirate_ul_s=flow_ul_s,
            dispense_ul_s=flow_ul_s,
            jet=bool(technique.jet),
            blow_out=bool(technique.blow_out),
        )


def with_plunger(found: Any, volume_ul: float, plunger_ul: float) -> Any:
    """The class, changed to move the plunger just so far for a volume."""
    changed = copy(found)
    changed.curve = {0.0: 0.0, volume_ul: plunger_ul}
    return changed


def _curve_of(found: Any) -> Callable[[Decimal], float]:
    return cache(lambda volume_ul: float(found.compute_corrected_volume(float(volume_ul))))


def _modes(technique: liquid.Technique) -> Iterator[tuple[bool, bool]]:
    """Whether to use a jet and to blow out, as far as the options allow, with the best first."""
    empties = not technique.multi_dispense
    for jet, blow_out in ((False, False), (False, True), (True, empties), (True, not empties)):
        if technique.jet in (None, jet) and technique.blow_out in (None, blow_out):
            yield jet, blow_out


def _fitting_ul(found: Any, tip: Any, max_ul: Decimal) -> Decimal:
    """The plunger takes in a corrected volume, and then air.

    PyLabRobot refuses too much of the two only inside the back end, when the tips are already on.
    """

    def taken_ul(tenths: int) -> float:
        corrected_ul = found.compute_corrected_volume(tenths / 10)
        return float(corrected_ul + found.aspiration_air_transport_volume)

    tenths = range(1, int(max_ul * 10) + 1)
    if not tenths or taken_ul(tenths[-1]) <= tip.maximal_volume:
        return max_ul
    return Decimal(max(bisect_right(tenths, tip.maximal_volume, key=taken_ul), 1)) / 10


def _hamilton_class(name: str, tip: Any, head96: bool, jet: bool, blow_out: bool) -> Any:
    # By nominal volume: PyLabRobot's own look-up misses the 50 uL and the unfiltered 300 uL tips.
    return plr("liquid_handling.liquid_classes.hamilton").get_star_liquid_class(
        tip_volume=tip.nominal_volume,
        is_core=head96,
        is_tip=True,
        has_filter=tip.has_filter,
        liquid=plr("resources.liquid").Liquid[name.upper()],
        jet=jet,
        blow_out=blow_out,
    )
