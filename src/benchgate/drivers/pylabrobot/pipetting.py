"""Planning the pipetting operations. Nothing here touches PyLabRobot or the instrument."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Protocol

from benchgate.drivers.pylabrobot.packing import (
    Batch,
    Part,
    Reuse,
    channel_groups,
    count_parts,
    pack,
    split,
)
from benchgate.drivers.pylabrobot.places import ChannelGroup, Place, Places
from benchgate.drivers.pylabrobot.technique import Stroke, Technique
from benchgate.drivers.pylabrobot.tips import Supply, head_of, require_free_head
from benchgate.sdk import (
    Containers,
    DiscardTip,
    Invalid,
    Labware,
    LabwareType,
    MoveTip,
    Spot,
    Step,
    Transfer,
    Unmet,
    exact,
    spelled,
    wells_of,
)

MAX_MOVES = 100_000
MAX_PARTS = 2 * MAX_MOVES
MAX_PROBLEMS = 100


class Move(Protocol):
    source: str
    source_well: str
    target: str
    target_well: str
    volume: float


class Pipetting:
    """Plans for one request. Each method raises `Invalid` or `Unmet`, or a group of them."""

    def __init__(self, containers: Containers, technique: Technique) -> None:
        self._containers = containers
        self._technique = technique
        self._places = Places(containers)
        self._head = head_of(containers)
        self._writer = _StepWriter(self._head, technique)

    def transfer(
        self,
        tip_rack: str,
        source: str,
        source_wells: Sequence[str],
        target: str,
        target_wells: Sequence[str],
        volume: float | Sequence[float],
    ) -> list[Step]:
        if len(target_wells) != len(source_wells):
            message = f"it needs one well for each of the {len(source_wells)} in source_wells"
            raise Invalid("target_wells", message=message)
        sources = self._places.column(source, source_wells, "source_wells")
        targets = self._places.column(target, target_wells, "target_wells")
        return self._one_trip(tip_rack, sources, targets, volume, batches=1)

    def mix(
        self,
        tip_rack: str,
        labware: str,
        wells: Sequence[str],
        volume: float | Sequence[float],
        cycles: int,
    ) -> list[Step]:
        if cycles > MAX_PARTS:
            raise Invalid("cycles", message=f"a run has at most {MAX_PARTS}", value=cycles)
        places = self._places.column(labware, wells, "wells")
        return self._one_trip(tip_rack, places, places, volume, batches=cycles)

    def transfer_many(
        self, moves: Sequence[Move], tips: str | None, reuse_tips: Reuse
    ) -> list[Step]:
        whole = self._resolved(moves)
        racks = self._racks(tips, max(move.volume_ul for move in whole))
        max_ul = self._technique.max_ul(racks[0].type)
        parts = self._tipfuls(whole, max_ul)
        require_free_head(self._containers)
        supply = Supply(self._containers, racks)
        picked: list[list[Spot]] = []

        def next_width(wanted: int) -> int:
            picked.append(supply.take_any(min(wanted, self._head.type.rows)))
            if not picked[-1]:
                needed = f"{len(parts)} tips" if reuse_tips == "never" else "more tips"
                raise supply.shortage(
                    f"with reuse_tips {reuse_tips!r} the moves need {needed}, and there are too few"
                )
            return len(picked[-1])

        for trip in pack(parts, reuse_tips, next_width):
            self._writer.trip(picked[-1], trip.batches, divisible=reuse_tips != "never")
        return self._writer.steps

    def clear_head(self) -> list[Step]:
        """The ledger refuses the step if a channel is uncertain."""
        channels = self._containers.wells(self._head).values()
        if not (mounted := [i for i, well in enumerate(channels) if well.tip or well.doubt]):
            raise Unmet("tip_mounted", f"{self._head.address} has no tips to discard")
        self._writer.discard(mounted, cancellable=True)
        return self._writer.steps

    def _one_trip(
        self,
        tip_rack: str,
        sources: Sequence[Place],
        targets: Sequence[Place],
        volume: float | Sequence[float],
        batches: int,
    ) -> list[Step]:
        volumes = volume if isinstance(volume, Sequence) else [volume] * len(sources)
        if len(volumes) != len(sources):
            message = f"give one number, or one for each of the {len(sources)} wells"
            raise Invalid("volume", message=message)
        rack = self._containers.find(tip_rack).labware
        if exact(max(volumes)) > (max_ul := self._technique.max_ul(rack.type)):
            raise Unmet(
                "room_available",
                f"a tip of {rack.name} carries at most {spelled(max_ul)} uL. Use larger tips, or "
                "transfer_many, which splits a volume",
                path=("volume",),
                value=max(volumes),
                bound=float(max_ul),
                unit="uL",
            )
        require_free_head(self._containers)
        tips = Supply(self._containers, [rack]).take_column(len(sources))
        batch = dict(enumerate(map(Part, sources, targets, map(exact, volumes))))
        self._writer.trip(tips, [batch] * batches)
        return self._writer.steps

    def _resolved(self, moves: Sequence[Move]) -> list[Part]:
        find, whole, problems = self._places.find, [], []
        for index, move in enumerate(moves):
            try:
                source = find(move.source, move.source_well, "moves", index, "source_well")
                target = find(move.target, move.target_well, "moves", index, "target_well")
                whole.append(Part(source, target, exact(move.volume), index))
            except Invalid as problem:
                problems.append(problem)
                if len(problems) == MAX_PROBLEMS:
                    break
        if problems:
            raise ExceptionGroup("some wells do not exist", problems)
        return whole

    def _tipfuls(self, moves: list[Part], max_ul: Decimal) -> list[Part]:
        if (count := sum(count_parts(move.volume_ul, max_ul) for move in moves)) > MAX_PARTS:
            message = f"these take {count} tipfuls, and one run has at most {MAX_PARTS}"
            raise Invalid("moves", message=message)
        parts = [part for move in moves for part in split(move, max_ul)]
        min_ul = self._technique.min_ul
        if tiny := next((part for part in parts if part.volume_ul < min_ul), None):
            message = (
                f"it cannot be split into tipfuls of {spelled(min_ul)} to {spelled(max_ul)} uL"
            )
            raise Invalid("moves", tiny.move or 0, "volume", message=message)
        return parts

    def _racks(self, tips: str | None, largest_ul: Decimal) -> list[Labware]:
        """The racks to use, all of one type: unless told, the smallest that needs no splitting."""
        racks = [
            each
            for each in self._containers.deck()
            if each.type.kind == "tip_rack" and not each.doubt and each.position.lid == "open"
        ]
        if not racks:
            raise Unmet("tip_available", "there is no tip rack. An operator must load one")
        if tips is not None:
            if named := [rack for rack in racks if tips in (rack.name, rack.type.type_id)]:
                return named
            choices = dict.fromkeys([*(r.name for r in racks), *(r.type.type_id for r in racks)])
            message = f"no loaded rack has the name or type {tips!r}. Choices: {', '.join(choices)}"
            raise Unmet("container_exists", message, path=("tips",), value=tips)

        def misfit(rack: Labware) -> tuple[bool, bool, Decimal]:
            spare_ul = exact(rack.type.capacity_ul or 0) - largest_ul
            return not Supply(self._containers, [rack]).available, spare_ul < 0, abs(spare_ul)

        best = min(racks, key=misfit).type
        return [rack for rack in racks if rack.type == best]


class _StepWriter:
    """Writes trips down as steps: each is one PyLabRobot call, with its effects on the ledger.

    A step's `data` has its `channels` (from 0), where each is `at`, and their `volumes`.
    """

    def __init__(self, head: Labware, technique: Technique) -> None:
        self.steps: list[Step] = []
        self._channels = [Spot(head, name).container_id for name in wells_of(head.type)]
        self._technique = technique

    def trip(
        self, tips: Sequence[Spot], batches: Sequence[Batch], *, divisible: bool = False
    ) -> None:
        """A cancellation ends the run before a trip, or between a `divisible` one's batches."""
        channels, at = range(len(tips)), [tip.container_id for tip in tips]
        picked = [MoveTip(spot, self._channels[channel]) for channel, spot in enumerate(at)]
        data = {"channels": list(channels), "at": at}
        self.steps.append(Step("pick_up_tips", self._technique.tip_change_s, data, effects=picked))
        rack = tips[0].labware.type
        for number, batch in enumerate(batches):
            sources = channel_groups({channel: part.source for channel, part in batch.items()})
            for index, group in enumerate(sources):
                self._stroke(
                    "aspirate", group, batch, rack, divisible and number > 0 and index == 0
                )
            for group in channel_groups({channel: part.target for channel, part in batch.items()}):
                self._stroke("dispense", group, batch, rack, cancellable=False)
        self.discard(channels)

    def discard(self, channels: Sequence[int], *, cancellable: bool = False) -> None:
        dropped = [DiscardTip(self._channels[channel]) for channel in channels]
        data = {"channels": list(channels)}
        self.steps.append(
            Step("discard_tips", self._technique.tip_change_s, data, cancellable, dropped)
        )

    def _stroke(
        self,
        stroke: Stroke,
        group: ChannelGroup,
        batch: Batch,
        rack: LabwareType,
        cancellable: bool,
    ) -> None:
        self._technique.check_stroke(stroke, next(iter(group.values())).labware)
        volumes = {channel: batch[channel].volume_ul for channel in group}
        mixed = {
            channel: volume
            for channel in group
            if (volume := self._technique.mixing_ul(stroke, volumes[channel]))
        }
        # Mixing changes nothing in the end. It is listed so that the ledger checks that it can be.
        mixing = self._drawn(group, mixed) + self._given(group, mixed, None)
        if stroke == "aspirate":
            effects = mixing + self._drawn(group, volumes)
        else:
            effects = self._given(group, volumes, batch) + mixing
        data = {
            "channels": list(group),
            "at": [place.container_id for place in group.values()],
            "volumes": [float(volume) for volume in volumes.values()],
        }
        seconds = self._technique.seconds(stroke, max(volumes.values()), rack)
        self.steps.append(Step(stroke, seconds, data, cancellable, effects))

    def _drawn(self, group: ChannelGroup, volumes: Mapping[int, Decimal]) -> list[Transfer]:
        return [Transfer(group[c].container_id, self._channels[c], v) for c, v in volumes.items()]

    def _given(
        self, group: ChannelGroup, volumes: Mapping[int, Decimal], batch: Batch | None
    ) -> list[Transfer]:
        return [
            Transfer(self._channels[c], group[c].container_id, v, batch[c].move if batch else None)
            for c, v in volumes.items()
        ]
