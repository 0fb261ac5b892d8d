"""The moves that a protocol asks for, and what must be loaded for them. It needs no ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from benchgate.drivers.opentrons.protocols.actions import (
    WASTE,
    Action,
    Draw,
    Drop,
    Give,
    PickUp,
    Place,
)
from benchgate.drivers.opentrons.protocols.tips import NEGLIGIBLE_UL, TipContents

_SMALLEST_UL = float(NEGLIGIBLE_UL)


class Move(NamedTuple):
    source: Place
    target: Place
    volume_ul: float


class Loading:
    """A *supply* is a well that is drawn from before the protocol has put anything into it."""

    def __init__(self, actions: Sequence[Action]) -> None:
        self.moves: list[Move] = []
        """One for each channel and source, in order. Mixing a well is no move."""
        self.supplies_ul: dict[Place, float] = {}
        """What each must start with, to last until the protocol itself adds to it."""
        self.deficits_ul: dict[Place, float] = {}
        """What any well must start with for no draw to find it short, not even one that mixes."""
        self.targets: dict[Place, set[Place]] = {}
        """The wells that each supply feeds."""
        self.tips: dict[Place, bool] = {}
        """Whether each spot that is used must start with a tip, or without."""
        self.tips_used = 0
        self.mixing = set(_mixing_draws(actions))
        """The indexes of the draws that are given straight back."""
        self._change_ul = defaultdict[Place, float](float)
        self._filled: set[Place] = set()
        self._in_tips = defaultdict[tuple[str, str], TipContents](TipContents)
        self._mounted: dict[str, Sequence[str]] = {}
        for index, action in enumerate(actions):
            self._follow(index, action)
        for mount, channels in self._mounted.items():  # A robot drops its tips as a run ends.
            self._give(Give(mount, dict.fromkeys(channels, WASTE), None))
        self.sources = {move.source for move in self.moves}

    def feeds_several(self, supply: Place) -> bool:
        return len(self.targets.get(supply, ())) > 1

    def _follow(self, index: int, action: Action) -> None:
        match action:
            case PickUp(mount=mount, spots=spots):
                self._mounted[mount] = list(spots)
                self.tips_used += len(spots)
                self.tips |= {spot: True for spot in spots.values() if spot not in self.tips}
            case Drop(mount=mount, spots=spots):
                self._give(Give(mount, dict.fromkeys(spots, WASTE), None))
                self._mounted[mount] = ()
                self.tips |= {s: False for s in spots.values() if s.well and s not in self.tips}
            case Draw():
                self._draw(action, mixing=index in self.mixing)
            case Give():
                self._give(action)

    def _draw(self, draw: Draw, *, mixing: bool) -> None:
        for channel in self._mounted.get(draw.mount, ()):
            source = draw.wells.get(channel)
            self._in_tips[draw.mount, channel].draw(source, draw.volume_ul)
            if source and source.well:
                self._change_ul[source] -= float(draw.volume_ul)
                if (short_ul := round(-self._change_ul[source], 6)) > _SMALLEST_UL:
                    self.deficits_ul[source] = max(short_ul, self.deficits_ul.get(source, 0))
                    if not (mixing or source in self._filled):
                        self.supplies_ul[source] = max(short_ul, self.supplies_ul.get(source, 0))

    def _give(self, give: Give) -> None:
        for channel, target in give.wells.items():
            liquid_ul, sources = self._in_tips[give.mount, channel].give(give.volume_ul)
            self._change_ul[target] += float(liquid_ul)
            for source, volume_ul in sources.items():
                if source != target and volume_ul > _SMALLEST_UL:
                    self.moves.append(Move(source, target, round(volume_ul, 6)))
                    self._filled.add(target)
                    if target.well and source not in self._filled:
                        self.targets.setdefault(source, set()).add(target)


def _mixing_draws(actions: Sequence[Action]) -> Iterator[int]:
    drawn: dict[int, Draw] = {}
    for index, action in enumerate(actions):
        if isinstance(action, Draw) and action.wells:
            drawn[index] = action
        elif isinstance(action, Give | Drop):
            if isinstance(action, Give):
                left_ul = Decimal("Infinity") if action.volume_ul is None else action.volume_ul
                for earlier, draw in reversed(drawn.items()):
                    if draw.wells != action.wells or (left_ul := left_ul - draw.volume_ul) < 0:
                        break
                    yield earlier
            drawn.clear()
