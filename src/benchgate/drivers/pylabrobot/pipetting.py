"""Planning the pipetting operations. Nothing here touches PyLabRobot or the instrument."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Protocol

from benchgate.drivers.pylabrobot.itinerary import Itinerary
from benchgate.drivers.pylabrobot.packing import Part, Reuse, count_parts, pack, split
from benchgate.drivers.pylabrobot.places import Place, Places
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.tips import Supply, head_of, require_free_head
from benchgate.sdk import Containers, Invalid, Labware, Spot, Step, Unmet, exact, spelled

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
        self._itinerary = Itinerary(self._head, technique)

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
        return self._one_trip(tip_rack, sources, targets, volume, loads=1)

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
        return self._one_trip(tip_rack, places, places, volume, loads=cycles)

    def transfer_many(
        self, moves: Sequence[Move], tips: str | None, reuse_tips: Reuse
    ) -> list[Step]:
        whole = self._resolved(moves)
        racks = self._racks(tips, max(move.volume_ul for move in whole))
        most_ul = self._technique.most_ul(racks[0].type)
        parts = self._tipfuls(whole, most_ul)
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
            self._itinerary.trip(picked[-1], trip.loads, divisible=reuse_tips != "never")
        return self._itinerary.steps

    def clear_head(self) -> list[Step]:
        """The ledger refuses the step if a channel is uncertain."""
        channels = self._containers.wells(self._head).values()
        if not (mounted := [i for i, well in enumerate(channels) if well.tip or well.doubt]):
            raise Unmet("tip_mounted", f"{self._head.address} has no tips to discard")
        self._itinerary.discard(mounted, cancellable=True)
        return self._itinerary.steps

    def _one_trip(
        self,
        tip_rack: str,
        sources: Sequence[Place],
        targets: Sequence[Place],
        volume: float | Sequence[float],
        loads: int,
    ) -> list[Step]:
        volumes = volume if isinstance(volume, Sequence) else [volume] * len(sources)
        if len(volumes) != len(sources):
            message = f"give one number, or one for each of the {len(sources)} wells"
            raise Invalid("volume", message=message)
        rack = self._containers.find(tip_rack).labware
        if exact(max(volumes)) > (most_ul := self._technique.most_ul(rack.type)):
            raise Unmet(
                "room_available",
                f"a tip of {rack.name} carries at most {spelled(most_ul)} uL. Use larger tips, or "
                "transfer_many, which splits a volume",
                path=("volume",),
                value=max(volumes),
                bound=float(most_ul),
                unit="uL",
            )
        require_free_head(self._containers)
        tips = Supply(self._containers, [rack]).take_column(len(sources))
        load = dict(enumerate(map(Part, sources, targets, map(exact, volumes))))
        self._itinerary.trip(tips, [load] * loads)
        return self._itinerary.steps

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

    def _tipfuls(self, moves: list[Part], most_ul: Decimal) -> list[Part]:
        if (count := sum(count_parts(move.volume_ul, most_ul) for move in moves)) > MAX_PARTS:
            message = f"these take {count} tipfuls, and one run has at most {MAX_PARTS}"
            raise Invalid("moves", message=message)
        parts = [part for move in moves for part in split(move, most_ul)]
        least_ul = self._technique.least_ul
        if tiny := next((part for part in parts if part.volume_ul < least_ul), None):
            message = (
                f"it cannot be split into tipfuls of {spelled(least_ul)} to {spelled(most_ul)} uL"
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
