"""How much a request asks for: the sum of an input's values, and the liquid that it moves."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from benchgate.model.ledger.effects import DiscardLiquid, DiscardTip, Effect, MoveTip, Transfer
from benchgate.model.ranges import count_moves
from benchgate.model.schema import Field

STROKE_VOLUME = "stroke_volume"
"""The quantity of a volume that one stroke draws and another gives back.

A limit on a volume binds it. A budget counts the liquid that the steps move instead, and so once.
"""
NOT_COUNTED = ""
"""The `per` of such an input."""


def total(value: Any, field: Field, per: str | None, count: int = 1) -> Decimal:
    """The sum of the magnitudes at a field.

    `per` names an input beside the field or above it. A single value counts once for each item of
    that input if it is a list, and that many times if it is a whole number. If that input is
    the wells of a move, it counts once for each single move.
    """
    if per == NOT_COUNTED:
        return Decimal()
    if isinstance(value, list):
        return sum((total(item, field, per, count if field else 1) for item in value), Decimal())
    if not field:
        return abs(Decimal(str(value))) * count if type(value) in (int, float) else Decimal()
    if not isinstance(value, dict):
        return Decimal()
    if isinstance(times := value.get(per), list | int | float):
        count = len(times) if isinstance(times, list) else abs(int(times))
    elif isinstance(times, str):
        count = count_moves(value)
    names = value if field[0] == "*" else value.keys() & field[:1]
    return sum((total(value[name], field[1:], per, count) for name in names), Decimal())


def moved_ul(effects: Sequence[Effect]) -> Decimal:
    """The liquid that leaves containers. What a tip gives straight back, to mix, has not left."""
    tips = _tips(effects)
    discards = (each for each in effects if isinstance(each, DiscardLiquid))
    moved = sum((each.volume_ul for each in discards if each.source not in tips), Decimal())
    last_draw: dict[str, Transfer] = {}
    for effect in _transfers(effects):
        if effect.source not in tips:
            moved += effect.volume_ul
            last_draw[effect.target] = effect
        elif (draw := last_draw.pop(effect.source, None)) and draw.source == effect.target:
            moved -= min(draw.volume_ul, effect.volume_ul)
    return moved


def deliveries_ul(effects: Sequence[Effect]) -> list[Decimal]:
    """Each volume that is put into a container, other than into a tip."""
    tips = _tips(effects)
    return [each.volume_ul for each in _transfers(effects) if each.target not in tips]


def _transfers(effects: Sequence[Effect]) -> Iterator[Transfer]:
    return (effect for effect in effects if isinstance(effect, Transfer))


def _tips(effects: Sequence[Effect]) -> set[str]:
    """The channels that take a tip or give one up."""
    taking = {each.target for each in effects if isinstance(each, MoveTip)}
    return taking | {each.source for each in effects if isinstance(each, MoveTip | DiscardTip)}
