"""Explicit strokes as a list of moves, and the strokes that are left once some have been made.

Each channel's part in a dispense is one move, in the order of the strokes and then of the channels.
A mix counts as an aspiration and a dispense for each of its cycles.
A *load* is what a tip draws from one well and then gives out. Whatever the tips held when a run
broke off has gone to waste with them, so a load is drawn again for just the moves that it owes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import ZERO, exact
from benchgate.model.ranges import MAX_MOVES, wells_in

_LIQUID = ("aspirate", "dispense")


@dataclass(eq=False)
class _Load:
    source: tuple[str, str]
    draws: list["_Part"] = field(default_factory=list)
    gives: list["_Part"] = field(default_factory=list)

    @property
    def held_ul(self) -> Decimal:
        return _total(self.draws) - _total(self.gives)


@dataclass(eq=False)
class _Part:
    """One channel's part in one stroke."""

    channel: int
    loads: list[_Load]
    """All those of its tip."""
    load: _Load | None = None
    well: str | None = None
    volume_ul: Decimal = ZERO


class Strokes:
    """Raises `ValueError` for strokes whose moves would not tell what is left of them.

    Such are those that leave wells or channels to the planner, that pool several wells in a tip,
    or that draw liquid only to discard it.
    """

    def __init__(self, strokes: list[JsonObject]) -> None:
        self.moves: list[JsonObject] = []
        self._strokes: list[JsonObject] = []
        self._parts: list[list[_Part]] = []
        self._given: list[_Part] = []
        self._mounted: dict[int, list[_Load]] = {}
        self._count = 0
        try:
            for stroke in _without_mixes(strokes):
                self._strokes.append(stroke)
                self._parts.append(self._read(stroke))
        except (LookupError, TypeError, AttributeError, ArithmeticError):
            raise ValueError("they are not well formed") from None
        if not self.moves or any(p.load and not p.load.gives for ps in self._parts for p in ps):
            raise ValueError("some liquid is drawn and not dispensed")

    def remaining(self, owed: Mapping[int, Decimal]) -> list[JsonObject]:
        """The strokes that deliver just so much of some moves, by their indexes."""
        left = {self._given[index]: volume_ul for index, volume_ul in owed.items()}
        for load in {part.load for part in left if part.load}:
            given_ul = sum((part.volume_ul - left.get(part, 0) for part in load.gives), ZERO)
            for part in load.draws:
                if (credit_ul := min(given_ul, part.volume_ul)) < part.volume_ul:
                    left[part] = part.volume_ul - credit_ul
                given_ul -= credit_ul
        busy = {id(part.loads) for part in left}
        loads = {part.load for part in left}
        rest: list[JsonObject] = []
        begun = False
        for stroke, parts in zip(self._strokes, self._parts, strict=True):
            name = stroke["stroke"]
            if name == "wait":
                rest.append(stroke)
                continue
            kept = [
                at
                for at, part in enumerate(parts)
                if (part in left if name in _LIQUID else id(part.loads) in busy)
                and (name != "discard_liquid" or part.load in loads)
            ]
            if kept:
                rest.append(_narrowed(stroke, parts, kept, left))
                begun |= name in _LIQUID
            elif name == "dispense" and not begun:  # A wait before what has been done is over.
                rest = [each for each in rest if each["stroke"] != "wait"]
        return rest

    def _read(self, stroke: JsonObject) -> list[_Part]:
        name, mounted = stroke["stroke"], self._mounted
        if name == "wait":
            return []
        wells = wells_in(stroke["wells"]) if name in ("pick_up", *_LIQUID) else []
        usual = range(1, len(wells) + 1) if name == "pick_up" else sorted(mounted)
        channels = stroke.get("channels") or usual
        self._count += len(channels)
        # One spot with no channel can stand for all the tips of a rigid head.
        vague = name == "pick_up" and len(wells) == 1 and not stroke.get("channels")
        if vague or not channels or self._count > 2 * MAX_MOVES:
            raise ValueError("it does not name each channel's part")
        mounted |= {channel: [] for channel in channels if name == "pick_up"}
        parts = [_Part(channel, mounted[channel]) for channel in channels]
        for part, well in zip(parts, wells, strict=True) if wells else ():
            part.well = well
        if name in _LIQUID:
            volume = stroke["volume"]
            volumes = volume if isinstance(volume, list) else [volume] * len(parts)
            for part, each in zip(parts, volumes, strict=True):
                part.volume_ul = exact(each)
                (self._draw if name == "aspirate" else self._give)(stroke["labware"], part)
        for part in parts:
            if name == "discard_liquid" and part.loads:
                part.load = part.loads.pop()
                part.loads.clear()
            elif name in ("return", "discard"):
                del mounted[part.channel]
        return parts

    def _draw(self, labware: str, part: _Part) -> None:
        source, loads = (labware, str(part.well)), part.loads
        if not (loads and loads[-1].held_ul):
            loads.append(_Load(source))
        elif loads[-1].source != source or loads[-1].gives:
            raise ValueError("it draws into a tip that holds another load")
        part.load = loads[-1]
        part.load.draws.append(part)

    def _give(self, labware: str, part: _Part) -> None:
        load = part.load = part.loads[-1]
        load.gives.append(part)
        self._given.append(part)
        ends = {"source": load.source[0], "source_well": load.source[1], "target": labware}
        self.moves.append(ends | {"target_well": part.well, "volume": float(part.volume_ul)})


def with_spares(strokes: list[JsonObject]) -> list[JsonObject]:
    """For a retry, since the tips that they name may have gone to waste."""
    return [each | {"spare": True} if each["stroke"] == "pick_up" else each for each in strokes]


def _without_mixes(strokes: list[JsonObject]) -> Iterator[JsonObject]:
    for stroke in strokes:
        if stroke["stroke"] != "mix":
            yield stroke
            continue
        fields = {key: value for key, value in stroke.items() if key != "cycles"}
        for _ in range(stroke["cycles"]):
            yield from (fields | {"stroke": name} for name in _LIQUID)


def _narrowed(
    stroke: JsonObject, parts: list[_Part], kept: list[int], left: Mapping[_Part, Decimal]
) -> JsonObject:
    changed: dict[str, Any] = {}
    if len(kept) < len(parts):
        changed["channels"] = [parts[at].channel for at in kept]
        if stroke.get("wells"):
            changed["wells"] = ",".join(str(parts[at].well) for at in kept)
        if stroke.get("offsets"):
            changed["offsets"] = [stroke["offsets"][at] for at in kept]
    if stroke["stroke"] in _LIQUID:
        changed["volume"] = [float(left[parts[at]]) for at in kept]
    return stroke | changed


def _total(parts: list[_Part]) -> Decimal:
    return sum((part.volume_ul for part in parts), ZERO)
