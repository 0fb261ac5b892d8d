"""Trips, and which parts may share one.

A *trip* runs from picking tips up to dropping them. It has one or more *loads*: in each, some
channels aspirate and then dispense. A *layer* has at most one part for each channel. A load
dispenses one layer, or several with multi-dispense.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Literal

from benchgate.liquid.equipment import Equipment
from benchgate.liquid.moves import Part
from benchgate.liquid.pipettes import Pipette
from benchgate.liquid.places import Place
from benchgate.liquid.stops import Stop, out_of_reach, stops

Reuse = Literal["never", "same_source", "same_wells", "always"]

Layer = dict[int, Part]
"""The part that each channel carries, in the order in which they must reach their targets."""


def sharing_key(reuse: Reuse, *, multi_dispense: bool) -> Callable[[Part], Hashable]:
    """Parts with the same key may share a tip."""
    if reuse == "always":
        return lambda _: None
    if reuse == "same_source" or multi_dispense:
        return lambda part: part.source
    return (lambda part: part) if reuse == "never" else lambda part: (part.source, part.target)


class Load:
    __slots__ = ("filled", "layers", "sources", "volumes_ul")

    def __init__(self) -> None:
        self.sources: Stop = {}
        self.volumes_ul: dict[int, Decimal] = {}
        self.layers: list[Layer] = []
        self.filled: set[Place] = set()

    def takes(self, layer: Layer, room_ul: Decimal | None) -> bool:
        """It aspirates before it dispenses, so it cannot draw from a well that it has filled."""
        for channel, part in layer.items():
            if part.source in self.filled:
                return False
            if (source := self.sources.get(channel)) and not (
                room_ul
                and source is part.source
                and self.volumes_ul[channel] + part.volume_ul <= room_ul
            ):
                return False
        return True

    def add(self, layer: Layer) -> None:
        if self.layers and self.layers[-1].keys().isdisjoint(layer):
            self.layers[-1].update(layer)
        else:
            self.layers.append(dict(layer))
        for channel, part in layer.items():
            self.sources[channel] = part.source
            self.volumes_ul[channel] = self.volumes_ul.get(channel, 0) + part.volume_ul
            self.filled.add(part.target)


class Trip:
    def __init__(self, pipette: Pipette, reuse: Reuse, layer: Layer) -> None:
        self.pipette = pipette
        self.loads = [Load()]
        self.first: Layer = {}
        """The first part of each channel that has a tip."""
        self.tips: Stop | None = None
        """Where those come from, once that is settled."""
        multi_dispense = bool(pipette.technique.multi_dispense)
        self._key = sharing_key(reuse, multi_dispense=multi_dispense)
        self._returns = reuse != "never"
        self._room_ul = pipette.max_ul - pipette.disposal_ul if multi_dispense else None
        self._enter(layer, self.loads[0])

    def add(self, layer: Layer) -> bool:
        """Take on a layer after all the others, if some channels can."""
        for shifted in self._placings(layer):
            kept = [(self.first[c], part) for c, part in shifted.items() if c in self.first]
            if any(self._key(one) != self._key(other) for one, other in kept):
                continue
            if not self.loads[-1].takes(shifted, self._room_ul):
                if kept and not self._returns:
                    continue
                self.loads.append(Load())
            self._enter(shifted, self.loads[-1])
            return True
        return False

    def fixed_s(self, equipment: Equipment) -> float:
        """How long it takes, apart from the time for which liquid flows."""
        head, count = self.pipette.head, 0
        for load in self.loads:
            count += len(stops(head, load.sources))
            for layer in load.layers:
                count += len(stops(head, {channel: p.target for channel, p in layer.items()}))
        return 2 * equipment.tip_change_s + count * equipment.travel_s

    def parts(self) -> Iterator[Part]:
        return (part for load in self.loads for layer in load.layers for part in layer.values())

    def _placings(self, layer: Layer) -> Iterator[Layer]:
        """The layer as it is, on the tips that have carried its like, and on unused channels."""
        head = self.pipette.head
        if head.independent or layer.keys() == self.first.keys():
            yield layer
        if not head.independent:
            return
        low, high = min(layer), max(layer)
        key = self._key(layer[low])
        alike = [c for c, part in self.first.items() if self._key(part) == key][:1]
        for start in (*alike, max(self.first) + 1):
            if start != low and start + high - low < head.rows:
                shifted = {channel + start - low: part for channel, part in layer.items()}
                ends = ({c: end} for c, p in shifted.items() for end in (p.source, p.target))
                if all(out_of_reach(head, end) is None for end in ends):
                    yield shifted

    def _enter(self, layer: Layer, load: Load) -> None:
        load.add(layer)
        if not layer.keys() <= self.first.keys():
            self.first = layer | self.first


def chain(trips: list[Trip], pipette: Pipette, reuse: Reuse, layers: Iterable[Layer]) -> None:
    """Add each layer to the last trip, or else begin a new one with it."""
    for layer in layers:
        if not (trips and trips[-1].pipette is pipette and trips[-1].add(layer)):
            trips.append(Trip(pipette, reuse, layer))
