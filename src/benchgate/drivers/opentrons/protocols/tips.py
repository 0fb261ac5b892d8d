"""What is in a tip: layers of liquid and of air, of which the last that was drawn leaves first."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from benchgate.drivers.opentrons.protocols.actions import Place

NEGLIGIBLE_UL = Decimal("0.001")
"""A protocol's volumes are floats, so that three thirds of a draw need not be all of it."""
_ZERO = Decimal()


@dataclass
class _Layer:
    volume_ul: Decimal
    parts: dict[Place, float]
    """The fraction that came from each place. Air has none."""


class TipContents:
    def __init__(self) -> None:
        self._layers: list[_Layer] = []

    def draw(self, source: Place | None, volume_ul: Decimal) -> None:
        """With no source, it is air."""
        if volume_ul <= 0:
            return
        last = self._layers[-1] if self._layers else None
        if not last or bool(last.parts) != bool(source):
            self._layers.append(_Layer(volume_ul, {source: 1} if source else {}))
            return
        last.volume_ul += volume_ul
        if source:
            added = float(volume_ul / last.volume_ul)
            last.parts = {place: part * (1 - added) for place, part in last.parts.items()}
            last.parts[source] = last.parts.get(source, 0) + added

    def give(self, volume_ul: Decimal | None) -> tuple[Decimal, dict[Place, float]]:
        """The liquid among so much, or among all: its volume, and the uL from each source."""
        left_ul = Decimal("Infinity") if volume_ul is None else volume_ul
        liquid_ul, sources = _ZERO, defaultdict[Place, float](float)
        while self._layers and left_ul > NEGLIGIBLE_UL:
            layer, part_ul = self._layers[-1], left_ul
            if layer.volume_ul <= left_ul + NEGLIGIBLE_UL:
                part_ul = self._layers.pop().volume_ul
            layer.volume_ul -= part_ul
            left_ul -= part_ul
            liquid_ul += part_ul if layer.parts else 0
            for place, part in layer.parts.items():
                sources[place] += part * float(part_ul)
        return liquid_ul, sources
