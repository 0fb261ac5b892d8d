"""Reading a request into single moves, and checking their volumes as if they were made in turn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Protocol

from benchgate.liquid.equipment import invalid
from benchgate.liquid.places import Place, Places
from benchgate.model.data import JsonPath
from benchgate.model.ledger.labware import ZERO, exact
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.ranges import MAX_MOVES, BadRange, single_moves
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal, Violation, violated


class Move(Protocol):
    """As a caller writes it. The wells may be ranges, and the volume a list."""

    @property
    def source(self) -> str: ...
    @property
    def source_well(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def target_well(self) -> str: ...
    @property
    def volume(self) -> float | Sequence[float]: ...


@dataclass(eq=False, slots=True)
class Part:
    """A single move, or as much of one as a tip carries at once."""

    source: Place
    target: Place
    volume_ul: Decimal
    index: int
    """Of its single move, counting through the ranges."""
    path: JsonPath
    """Where the request has it."""

    def of(self, volume_ul: Decimal) -> "Part":
        return Part(self.source, self.target, volume_ul, self.index, self.path)


def resolved(moves: Iterable[tuple[JsonPath, Move]], places: Places) -> list[Part]:
    """Raises `Refusal`, with the first fault of each written move."""
    parts: list[Part] = []
    problems: list[Violation] = []
    find, volume_of = places.find, cache(exact)
    for path, move in moves:
        try:
            for one, other, volume in single_moves(move.source_well, move.target_well, move.volume):
                source = find(move.source, one, *path, "source_well")
                target = find(move.target, other, *path, "target_well")
                parts.append(Part(source, target, volume_of(volume), len(parts), path))
        except BadRange as error:
            problems.append(Violation((*path, error.field), str(error)))
        except Refusal as refusal:
            found = refusal.details["violations"][0]
            problems.append(Violation(found["path"], found["message"], found.get("value")))
        if len(problems) == MAX_VIOLATIONS:
            break
        if len(parts) > MAX_MOVES:
            message = f"they stand for more than {MAX_MOVES:,} single moves"
            raise invalid(*path[:1], message=message)
    if problems:
        raise violated("invalid_arguments", problems)
    return parts


def check_volumes(
    moves: Sequence[Part], *, to_waste: bool
) -> tuple[dict[Place, Decimal], list[Unmet]]:
    """The least that each well holds when a tip leaves it, and the wells that run dry or over.

    Each of those is named once, with the first move at fault and all that the moves ask of it.
    """
    change: defaultdict[Place, Decimal] = defaultdict(Decimal)
    lowest: dict[Place, Decimal] = {}
    highest: dict[Place, Decimal] = {}
    at_fault: dict[tuple[Place, bool], JsonPath] = {}
    for move in moves:
        source, target = move.source, move.target
        change[source] = left = change[source] - move.volume_ul
        lowest[source] = min(left, lowest.get(source, left))
        if -left > source.available_ul:
            at_fault.setdefault((source, True), move.path)
        if not to_waste:
            change[target] = gained = change[target] + move.volume_ul
            lowest[target] = min(gained, lowest.get(target, gained))
            if gained > target.room_ul:
                at_fault.setdefault((target, False), move.path)
                highest[target] = max(gained, highest.get(target, ZERO))
    problems = [
        place.shortage(-lowest[place], path) if dry else place.excess(highest[place], path)
        for (place, dry), path in list(at_fault.items())[: MAX_VIOLATIONS + 1]
    ]
    return {place: place.least_ul + least for place, least in lowest.items()}, problems
