"""Packing any list of moves into trips. This is pure, and knows nothing of PyLabRobot.

A *trip* runs from picking tips up to discarding them. It has one or more *batches*: in each, some
channels aspirate and then all of those dispense. Either half may take several strokes,
each by one *group* of channels.

Two parts depend on each other if one fills a well that the other fills or draws from. Their order
is kept, so each well ends as it would if the moves were done one by one. The rest are sorted by
position, which lines whole columns up with the channels.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, Decimal
from itertools import cycle
from typing import Literal, NamedTuple

from benchgate.drivers.pylabrobot.places import ChannelGroup, Place, obstacle

Reuse = Literal["never", "same_source", "always"]

_FINEST_UL = Decimal("0.01")


class Part(NamedTuple):
    """As much of a move as one tip carries at once."""

    source: Place
    target: Place
    volume_ul: Decimal
    move: int | None = None


Batch = dict[int, Part]
"""The part that each channel carries, in the order in which they must reach their targets."""


class Trip(NamedTuple):
    tips: int
    batches: list[Batch]


def count_parts(volume_ul: Decimal, max_ul: Decimal) -> int:
    return int((volume_ul / max_ul).to_integral_value(ROUND_CEILING))


def split(move: Part, max_ul: Decimal) -> list[Part]:
    """The fewest parts that add up to a move. They are near equal, so that none is tiny."""
    parts, left = [], move.volume_ul
    for remaining in range(count_parts(left, max_ul), 1, -1):
        share = min((left / remaining).quantize(_FINEST_UL, ROUND_CEILING), max_ul)
        parts.append(move._replace(volume_ul=share))
        left -= share
    return [*parts, move._replace(volume_ul=left)] if parts else [move]


def pack(parts: Sequence[Part], reuse: Reuse, next_width: Callable[[int], int]) -> Iterator[Trip]:
    """Trips that carry all the parts.

    Before each trip `next_width` is told how many tips the remaining parts could use, and answers
    how many there will be: at least one, and no more than that.
    """
    ordered = _in_working_order(parts)
    # Parts with the same key may share a tip.
    keys: Sequence[Hashable] = {
        "never": range(len(ordered)),
        "same_source": [part.source for part in ordered],
        "always": [None] * len(ordered),
    }[reuse]
    start = 0
    while start < len(ordered):
        width = next_width(len(ordered) - start)
        demand: Counter[Hashable] = Counter()
        end = start
        while end < len(ordered) and (keys[end] in demand or len(demand) < width):
            demand[keys[end]] += 1
            end += 1
        turns = _share_channels(demand, width)
        channels = [next(turns[key]) for key in keys[start:end]]
        yield Trip(width, _batches(ordered[start:end], channels))
        start = end


def channel_groups(wanted: Mapping[int, Place]) -> list[ChannelGroup]:
    """Few groups that bring each channel to its well. Visits to one well keep their order."""
    found: list[ChannelGroup] = []
    earliest: dict[Place, int] = {}
    for channel, place in wanted.items():
        index = earliest.get(place, 0)
        while index < len(found) and obstacle(found[index], channel, place):
            index += 1
        if index == len(found):
            found.append({})
        found[index][channel], earliest[place] = place, index
    return [dict(sorted(group.items())) for group in found]


def _in_working_order(parts: Sequence[Part]) -> list[Part]:
    """The parts in waves, each of which depends only on the waves before it."""
    filled: dict[Place, int] = {}
    touched: dict[Place, int] = {}
    waves: defaultdict[int, list[Part]] = defaultdict(list)
    for part in parts:
        wave = 1 + max(filled.get(part.source, 0), touched.get(part.target, 0))
        touched[part.source] = max(touched.get(part.source, 0), wave)
        filled[part.target] = touched[part.target] = wave
        waves[wave].append(part)
    rank = {place: i for i, place in enumerate(sorted(touched, key=lambda place: place.order))}
    return [
        part
        for wave in range(1, len(waves) + 1)
        for part in sorted(waves[wave], key=lambda part: (rank[part.source], rank[part.target]))
    ]


def _share_channels(demand: Counter[Hashable], width: int) -> dict[Hashable, Iterator[int]]:
    """Each key's neighbouring channels, to be taken in turn. Spare ones go to the busiest keys."""
    counts = dict.fromkeys(demand, 1)
    for _ in range(width - len(counts)):
        counts[max(counts, key=lambda key: demand[key] / counts[key])] += 1
    turns: dict[Hashable, Iterator[int]] = {}
    first = 0
    for key, count in counts.items():
        turns[key] = cycle(range(first, first + count))
        first += count
    return turns


def _batches(parts: Sequence[Part], channels: Sequence[int]) -> list[Batch]:
    """Each part in the first batch that its channel and its wells allow. Batches count from 1."""
    batches: defaultdict[int, Batch] = defaultdict(dict)
    carried: dict[int, int] = {}
    filled: dict[Place, int] = {}
    touched: dict[Place, int] = {}
    for part, channel in zip(parts, channels, strict=True):
        # A batch aspirates before it dispenses, so it may fill a well that it also draws from.
        after = max(carried.get(channel, 0), filled.get(part.source, 0))
        batch = max(after + 1, touched.get(part.target, 0))
        touched[part.source] = max(touched.get(part.source, 0), batch)
        carried[channel] = filled[part.target] = touched[part.target] = batch
        batches[batch][channel] = part
    return [batches[number] for number in sorted(batches)]
