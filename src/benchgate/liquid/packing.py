"""Arranging the parts of one wave on independent channels, for the least robot time.

Time goes on trips and on stops. A *lane* is the wells that neighbouring channels can be in
together: a column, every other row of a 384-well column, or a line of tubes. Parts are lined up
with the lanes of their sources, and again with those of their targets. Each of those is cut into
full layers, and is also packed so that no lane is cut. The quickest of these arrangements wins.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import ceil, inf
from operator import attrgetter

from benchgate.liquid.equipment import Equipment
from benchgate.liquid.moves import Part
from benchgate.liquid.pipettes import Pipette
from benchgate.liquid.places import Place
from benchgate.liquid.stops import channels_in, reachable_by, stride
from benchgate.liquid.trips import Layer, Reuse, Trip, chain, sharing_key

End = Callable[[Part], Place]

_source: End = attrgetter("source")
_target: End = attrgetter("target")


class Packer:
    """For one pipette. `places` has every well that its parts use."""

    def __init__(
        self, equipment: Equipment, pipette: Pipette, reuse: Reuse, places: Iterable[Place]
    ) -> None:
        self._equipment, self._pipette, self._reuse = equipment, pipette, reuse
        head, multi_dispense = pipette.head, bool(pipette.technique.multi_dispense)
        self._width = head.width
        self._key = sharing_key(reuse, multi_dispense=multi_dispense)
        self._keyed = multi_dispense or reuse in ("same_source", "same_wells")
        lanes = {place: self._lane_of(place) for place in places}
        ordered = sorted(lanes, key=lambda place: (lanes[place], -place.y_mm))
        numbers = {lane: number for number, lane in enumerate(dict.fromkeys(lanes.values()))}
        self._rank = {place: rank for rank, place in enumerate(ordered)}
        self._lane = {place: numbers[lane] for place, lane in lanes.items()}
        self._sharing = {place: channels_in(head, place.labware.type) for place in ordered}
        reach = {place: reachable_by(head, place) for place in ordered}
        self._limited = {place: able for place, able in reach.items() if len(able) < self._width}

    def pack(self, parts: Sequence[Part], trips: list[Trip]) -> None:
        """Add the parts to some trips, which only grow at their end."""
        groups: defaultdict[Place | None, list[Part]] = defaultdict(list)
        for part in parts:
            # A reagent keeps its tips best when it has the head to itself.
            alone = self._keyed and self._sharing[part.source] > 1
            groups[part.source if alone else None].append(part)
        for group in groups.values():
            chain(trips, self._pipette, self._reuse, self._quickest(group))

    def _quickest(self, parts: list[Part]) -> list[Layer]:
        if len(parts) == 1:
            return list(self._on_channels(parts))
        equipment, count = self._equipment, ceil(len(parts) / self._width)
        trips = count if self._reuse == "never" else 1
        bound_s = 2 * (trips * equipment.tip_change_s + count * equipment.travel_s)
        best: list[Layer] = []
        best_s = inf
        for layers in self._arrangements(parts):
            trial: list[Trip] = []
            chain(trial, self._pipette, self._reuse, layers)
            if (seconds := sum(trip.fixed_s(equipment) for trip in trial)) < best_s:
                best, best_s = layers, seconds
            if best_s <= bound_s and not self._pipette.technique.multi_dispense:
                break
        return best

    def _arrangements(self, parts: list[Part]) -> Iterator[list[Layer]]:
        for groups in self._groupings(parts):
            if self._keyed:  # Layers that the same tips can carry must come one after another.
                alike: defaultdict[Hashable, list[list[Part]]] = defaultdict(list)
                for group in groups:
                    alike[frozenset(map(self._key, group))].append(group)
                groups = [group for each in alike.values() for group in each]
            yield [layer for group in groups for layer in self._on_channels(group)]
        if self._keyed:
            yield from self._by_tip(parts)

    def _by_tip(self, parts: list[Part]) -> Iterator[list[Layer]]:
        """Arrangements in which all the parts that may share a tip do."""
        shared: defaultdict[Hashable, list[Part]] = defaultdict(list)
        for part in sorted(parts, key=lambda each: self._rank[each.target]):
            shared[self._key(part)].append(part)
        if len(shared) == len(parts):
            return
        after = {each[0]: each for each in shared.values()}
        for groups in self._groupings(list(after)):
            yield [
                {c: after[first][turn] for c, first in layer.items() if turn < len(after[first])}
                for group in groups
                for layer in self._on_channels(group, after)
                for turn in range(max(len(after[first]) for first in layer.values()))
            ]

    def _groupings(self, parts: list[Part]) -> Iterator[list[list[Part]]]:
        """Ways to put the parts in groups for neighbouring channels."""
        width = self._width
        for near, far in ((_source, _target), (_target, _source)):
            runs = self._runs(parts, near, far)
            lined_up = [part for run in runs for part in run]
            yield [lined_up[start : start + width] for start in range(0, len(parts), width)]
            if any(len(run) < width for run in runs[:-1]):
                yield self._uncut(runs, far)

    def _runs(self, parts: list[Part], near: End, far: End) -> list[list[Part]]:
        """The parts whose `near` ends make one stop. A well's second use is in another run."""
        rank, count = self._rank, len(self._rank)
        lanes: defaultdict[tuple[int, int], list[Part]] = defaultdict(list)
        previous, use = None, 0
        for part in sorted(parts, key=lambda each: rank[near(each)] * count + rank[far(each)]):
            place = near(part)
            previous, use = place, use + 1 if place is previous else 0
            lanes[self._lane[place], use // self._sharing[place]].append(part)
        width = self._width
        return [run[at : at + width] for run in lanes.values() for at in range(0, len(run), width)]

    def _uncut(self, runs: list[list[Part]], far: End) -> list[list[Part]]:
        """Whole runs in few groups: the longest first, each into the fullest group with room."""
        groups: list[list[list[Part]]] = []
        with_room: list[list[list[list[Part]]]] = [[] for _ in range(self._width + 1)]
        for run in sorted(runs, key=len, reverse=True):
            room = next((n for n in range(len(run), self._width) if with_room[n]), self._width)
            if room == self._width:
                groups.append(group := [])
            else:
                group = with_room[room].pop()
            group.append(run)
            with_room[room - len(run)].append(group)
        ordered = (sorted(group, key=lambda run: self._rank[far(run[0])]) for group in groups)
        found = [[part for run in group for part in run] for group in ordered]
        return sorted(found, key=len, reverse=True)

    def _on_channels(
        self, group: list[Part], after: dict[Part, list[Part]] | None = None
    ) -> Iterator[Layer]:
        """The group from the first channel on, or from a later one if only that reaches."""
        if not self._limited:
            yield dict(enumerate(group))
            return
        able = [self._able(after[part] if after else [part]) for part in group]
        start = max(channels.start - index for index, channels in enumerate(able))
        if all(start + index in channels for index, channels in enumerate(able)):
            yield dict(enumerate(group, start))
            return
        layer: Layer = {}
        for part, channels in zip(group, able, strict=True):
            channel = max(max(layer, default=-1) + 1, channels.start)
            if layer and channel not in channels:
                yield layer
                layer, channel = {}, channels.start
            layer[channel] = part  # One that no channel reaches is refused when it is written.
        yield layer

    def _able(self, parts: list[Part]) -> range:
        """The channels that reach both ends of all the parts."""
        ends = (end for part in parts for end in (part.source, part.target))
        limits = [self._limited[end] for end in ends if end in self._limited]
        start = max((each.start for each in limits), default=0)
        return range(start, min((each.stop for each in limits), default=self._width))

    def _lane_of(self, place: Place) -> tuple[str, float, int]:
        kind = place.labware.type
        if kind.kind == "tube" and place.x_mm is not None:
            return "", place.x_mm, 0
        return place.labware.name, place.column, place.row % stride(self._pipette.head, kind)
