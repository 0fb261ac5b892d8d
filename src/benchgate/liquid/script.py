"""Explicit strokes: the caller says what each channel does, and they get the usual checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

from benchgate.liquid.equipment import Equipment, Head, Technique, invalid
from benchgate.liquid.pipettes import Pipette
from benchgate.liquid.places import Place, Places
from benchgate.liquid.routing import MAX_PARTS
from benchgate.liquid.stops import Stop, out_of_reach, spacing, spans, stops
from benchgate.liquid.strokes import StrokeWriter
from benchgate.liquid.supply import Supply, racks_for
from benchgate.liquid.wells import Portion
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import row_name, wells_of
from benchgate.model.ledger.labware import Labware, exact, spelled
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.ranges import BadRange, wells_in

StrokeName = Literal[
    "pick_up", "aspirate", "dispense", "mix", "discard_liquid", "return", "discard"
]

_LIQUID = {"labware", "wells", "volume"}
_FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "pick_up": ({"labware"}, {"wells", "spare"}),
    "aspirate": (_LIQUID, {"offsets"}),
    "dispense": (_LIQUID, {"offsets"}),
    "mix": (_LIQUID | {"cycles"}, {"offsets"}),
    "discard_liquid": (set(), set()),
    "return": (set(), set()),
    "discard": (set(), set()),
    "wait": ({"seconds"}, set()),
}
"""What each stroke needs, and what else it may have."""


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """One stroke as a caller writes it. Its channels count from 1."""

    stroke: StrokeName | Literal["wait"]
    head: str | None = None
    channels: Sequence[int] | None = None
    labware: str | None = None
    wells: str | None = None
    volume: float | Sequence[float] | None = None
    cycles: int | None = None
    offsets: Sequence[Sequence[float]] | None = None
    seconds: float | None = None
    spare: bool | None = None
    """Whether other tips of the type will do, if those that are named have gone."""
    technique: Technique = field(default_factory=Technique)


class Script:
    """Writes the strokes of one request. Raises `Refusal` or `Unmet`."""

    def __init__(
        self, ledger: Draft, equipment: Equipment, places: Places, writer: StrokeWriter
    ) -> None:
        self._ledger, self._equipment, self._places = ledger, equipment, places
        self._writer = writer
        self._head = equipment.heads[0]
        self._mounted: Stop = {}
        self._gone: set[Place] = set()
        """The spots whose tips have been picked up, and not returned."""
        self._supplies: dict[str, Supply] = {}
        self._pipettes: dict[tuple[Head, str, Technique], Pipette] = {}
        self._path: tuple[str, int] = ("strokes", 0)
        self._classes: dict[int, str | None] = {}
        """The liquid class with which each channel last drew."""
        self._portions = self._moves = 0

    def write(self, instructions: Sequence[Instruction]) -> None:
        for index, given in enumerate(instructions):
            self._path = ("strokes", index)
            self._check_fields(given)
            if given.stroke == "pick_up":
                self._pick_up(given)
            elif given.stroke == "wait":
                self._writer.wait(given.seconds or 0)
            elif given.stroke in ("return", "discard"):
                self._drop(given)
            else:
                self._pipette(given)
        if self._mounted:
            raise invalid("strokes", message="they must end with every tip returned or discarded")

    def _check_fields(self, given: Instruction) -> None:
        needed, optional = _FIELDS[given.stroke]
        for name in ("labware", "wells", "volume", "cycles", "offsets", "seconds", "spare"):
            if getattr(given, name) is None and name in needed:
                raise invalid(*self._path, name, message=f"{given.stroke} needs it")
            if getattr(given, name) is not None and name not in needed | optional:
                raise invalid(*self._path, name, message=f"{given.stroke} takes none")
        technique, names = given.technique, dict.fromkeys(h.name for h in self._equipment.heads)
        if technique.multi_dispense:
            raise technique.invalid("multi_dispense", "write one dispense for each aliquot")
        if given.head not in (None, *names):
            raise invalid(*self._path, "head", message=f"it has: {', '.join(names)}")
        if self._mounted and given.head not in (None, self._head.name):
            raise invalid(*self._path, "head", message=f"{self._head.name} still has tips")

    def _pick_up(self, given: Instruction) -> None:
        rack = self._ledger.find(str(given.labware)).labware
        if rack.type.kind != "tip_rack":
            raise Unmet("container_type", f"{rack.address} is not a tip rack", path=self._path)
        if not self._mounted:
            self._head = self._head_for(given, rack)
        if not (head := self._head).takes(rack):
            message = f"{head.name} cannot pick up those tips from {rack.name}"
            raise invalid(*self._path, "channels", message=message)
        named = len(self._names(given)) if given.wells else 0
        count = named if named > 1 or (named and head.independent) else head.size
        channels = self._channels(given, range(count))
        if busy := [channel + 1 for channel in channels if channel in self._mounted]:
            raise Unmet("channel_free", f"channel {busy[0]} already has a tip", path=self._path)
        whole = len(channels) == head.size or (head.partial and channels[-1] == len(channels) - 1)
        if not head.independent and (self._mounted or not whole):
            raise invalid(*self._path, "channels", message=f"{head.name} cannot pick up just those")
        spots = self._wells(given, channels) if given.wells else self._fresh(rack.name, channels)
        if given.spare and not all(map(self._has_tip, spots.values())):
            spots = self._spare(spots) or spots
        for spot in spots.values():
            if not self._has_tip(spot):
                raise Unmet("tip_available", f"{spot.address} has no tip", path=self._path)
            self._gone.add(spot)
        self._writer.pick_up(head, spots, self._path, cancellable=not self._mounted)
        self._mounted |= spots
        self._supply(spot.labware.name).withdraw(spots.values())

    def _has_tip(self, spot: Place) -> bool:
        return spot not in self._gone and spot.contents.tip is not None

    def _spare(self, named: Stop) -> Stop | None:
        """Fresh tips in the same rows, from the far end: later strokes will name the nearer."""
        kind = next(iter(named.values())).labware.type
        names = {position: name for name, position in wells_of(kind).items()}
        for rack in reversed(racks_for(self._ledger, kind.type_id)):
            wells = self._ledger.wells(rack)
            fresh = {n for n, well in wells.items() if well.has_fresh_tip}
            for shift in range(kind.columns - 1, -kind.columns, -1):
                at = {c: names.get((s.row, s.column + shift), "") for c, s in named.items()}
                if fresh.issuperset(at.values()):
                    block = {c: self._places.at(rack, name) for c, name in at.items()}
                    if all(map(self._has_tip, block.values())) and (
                        out_of_reach(self._head, block) is None
                    ):
                        return block
        return None

    def _head_for(self, given: Instruction, rack: Labware) -> Head:
        """The one that is named, or else the first that has enough channels.

        A large head works with a single nozzle only if it is given a single channel.
        """
        named = [head for head in self._equipment.heads if given.head in (None, head.name)]
        single = len(given.channels or ()) == 1
        fitting = (head for head in named if not head.overhangs or (head.size == 1) == single)
        heads = [head for head in fitting if head.takes(rack)] or named[:1]
        needed = max(given.channels or [len(self._names(given)) if given.wells else 1])
        return next((head for head in heads if head.columns == 1 and head.size >= needed), heads[0])

    def _fresh(self, name: str, channels: list[int]) -> Stop:
        supply = self._supply(name)
        if block := supply.take_fresh_block(self._head, supply.types[0], channels):
            return block
        what = f"there is no block of {len(channels)} fresh tips"
        raise supply.shortage(self._head, supply.types[0], what, self._path)

    def _supply(self, name: str) -> Supply:
        if name not in self._supplies:
            self._supplies[name] = Supply(self._ledger, self._places, racks_for(self._ledger, name))
        return self._supplies[name]

    def _drop(self, given: Instruction) -> None:
        head, channels = self._head, self._with_tips(given)
        spots = {channel: self._mounted.pop(channel) for channel in channels}
        if given.stroke == "discard":
            self._writer.discard_tips(head, channels)
            return
        for channel in channels:
            if held_ul := self._writer.channels[head][channel].held_ul:
                message = f"channel {channel + 1} still holds {spelled(held_ul)} uL"
                raise Unmet("tip_empty", message, path=self._path)
        self._writer.return_tips(head, spots, self._path)
        self._gone.difference_update(spots.values())

    def _pipette(self, given: Instruction) -> None:
        channels, writer = self._with_tips(given), self._writer
        kinds = {spot.labware.type.type_id: spot.labware.type for spot in self._tips(channels)}
        if len(kinds) > 1:
            raise invalid(*self._path, "channels", message="they have different types of tip")
        pipette = self._pipette_for(kinds.popitem()[1], self._technique(given, channels))
        if given.stroke == "discard_liquid":
            writer.discard_liquid(pipette, channels)
            return
        wells, volumes = self._wells(given, channels), self._volumes(given, channels, pipette)
        self._portions += len(channels) * (given.cycles or 1)
        if self._portions > 2 * MAX_PARTS:
            raise invalid("strokes", message=f"one run has at most {MAX_PARTS} tipfuls")
        offsets, blamed = self._offsets(given, channels), (self._path, self._path[1], True)
        cycles: list[dict[int, int]] = [{} for _ in range(given.cycles or 1)]
        for moves in cycles if given.stroke != "aspirate" else ():
            moves |= {channel: self._moves + at for at, channel in enumerate(channels)}
            self._moves += len(channels)
        for stop in stops(self._head, wells):
            for moves in cycles:
                portions = [
                    Portion(c, stop[c], volumes[c], *blamed, moves.get(c), offsets.get(c))
                    for c in stop
                ]
                if given.stroke != "dispense":
                    writer.aspirate(pipette, portions)
                if given.stroke != "aspirate":
                    writer.dispense(pipette, portions)

    def _offsets(self, given: Instruction, channels: list[int]) -> dict[int, tuple[float, float]]:
        if given.offsets is None:
            return {}
        if not self._head.independent:
            raise invalid(*self._path, "offsets", message=f"{self._head.name} takes none")
        if len(given.offsets) != len(channels):
            message = f"give one for each of the {len(channels)} channels"
            raise invalid(*self._path, "offsets", message=message)
        return {c: (x_mm, y_mm) for c, (x_mm, y_mm) in zip(channels, given.offsets, strict=True)}

    def _technique(self, given: Instruction, channels: list[int]) -> Technique:
        """Liquid is given out with the class that it was drawn with, unless another is named."""
        technique, holding = given.technique, self._writer.channels[self._head]
        drawn_as = {self._classes[c] for c in channels if holding[c].held_ul}
        if technique.liquid_class is None and given.stroke != "aspirate" and drawn_as:
            if len(drawn_as) > 1:
                raise technique.invalid("liquid_class", "these channels drew with different ones")
            technique = replace(technique, liquid_class=drawn_as.pop())
        if given.stroke in ("aspirate", "mix"):
            self._classes |= dict.fromkeys(channels, technique.liquid_class)
        return technique

    def _pipette_for(self, rack: LabwareType, technique: Technique) -> Pipette:
        """Strokes with no options share one, and so share the heights that are worked out."""
        plain = replace(technique, path=()) == Technique(path=())
        key = (self._head, rack.type_id, Technique() if plain else technique)
        if key not in self._pipettes:
            self._pipettes[key] = Pipette(self._equipment, self._head, rack, key[2])
        return self._pipettes[key]

    def _tips(self, channels: list[int]) -> list[Place]:
        return [self._mounted[channel] for channel in channels]

    def _with_tips(self, given: Instruction) -> list[int]:
        if not self._mounted:
            raise Unmet("tip_mounted", "no tips have been picked up", path=self._path)
        channels = self._channels(given, sorted(self._mounted))
        if bare := [channel + 1 for channel in channels if channel not in self._mounted]:
            raise Unmet("tip_mounted", f"channel {bare[0]} has no tip", path=self._path)
        if not self._head.independent and len(channels) < len(self._mounted):
            message = f"the channels of {self._head.name} all work together"
            raise invalid(*self._path, "channels", message=message)
        return channels

    def _channels(self, given: Instruction, usual: Sequence[int]) -> list[int]:
        channels = [each - 1 for each in given.channels] if given.channels else list(usual)
        if (
            channels != sorted(set(channels))
            or not 0 <= channels[0] <= channels[-1] < self._head.size
        ):
            message = f"list channels from 1 to {self._head.size}, each once and in that order"
            raise invalid(*self._path, "channels" if given.channels else "wells", message=message)
        return channels

    def _names(self, given: Instruction) -> list[str]:
        try:
            return wells_in(str(given.wells))
        except BadRange as error:
            raise invalid(*self._path, "wells", message=str(error)) from None

    def _wells(self, given: Instruction, channels: list[int]) -> Stop:
        """The well of each channel. For a rigid head, that of the first stands for them all."""
        head, names, path = self._head, self._names(given), (*self._path, "wells")
        if len(names) not in (1, len(channels)):
            message = f"give one well, or one for each of the {len(channels)} channels"
            raise invalid(*path, message=message)
        found = [self._places.find(str(given.labware), name, *path) for name in names]
        first, kind = found[0], found[0].labware.type
        if kind.holds_tips and given.stroke != "pick_up":
            raise Unmet("container_type", f"{first.labware.address} holds tips", path=self._path)
        if head.independent or len(channels) == 1:
            return dict(zip(channels, found * (len(channels) // len(found)), strict=True))
        under = [first] * len(channels)
        if not spans(head, kind):
            if (steps := spacing(head, kind)) is None:
                raise invalid(*path, message=f"{head.name} does not fit {first.labware.name}")
            rows = (first.row + channel % head.rows * steps[0] for channel in channels)
            columns = (first.column + channel // head.rows * steps[1] for channel in channels)
            wells = (f"{row_name(r)}{c + 1}" for r, c in zip(rows, columns, strict=True))
            under = [self._places.find(str(given.labware), well, *path) for well in wells]
        if found[1:] and found != under:
            raise invalid(*path, message=f"they are not the wells under {head.name}")
        return dict(zip(channels, under, strict=True))

    def _volumes(
        self, given: Instruction, channels: list[int], pipette: Pipette
    ) -> dict[int, Decimal]:
        path, stated = (*self._path, "volume"), given.volume or 0
        volumes = [stated] * len(channels) if isinstance(stated, int | float) else stated
        if len(volumes) != len(channels) or (len(set(volumes)) > 1 and not self._head.independent):
            each = f", or one for each of the {len(channels)} channels" * self._head.independent
            raise invalid(*path, message=f"give one number{each}")
        if exact(min(volumes)) < (min_ul := pipette.calibration.min_ul):
            raise invalid(*path, message=f"these tips carry at least {spelled(min_ul)} uL")
        return dict(zip(channels, map(exact, volumes), strict=True))
