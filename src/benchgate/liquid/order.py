"""Sorting moves into *waves*, within which they can be made in any order.

Two moves depend on each other if one fills a well that the other fills or draws from. Their order
is kept, so each well ends as it would if the moves were made one by one. The exception is a *pool*:
a well that many wells of one plate go into, one after another.
"""

from collections.abc import Sequence

from benchgate.liquid.moves import Part
from benchgate.liquid.places import Place

POOL_WELLS = 8


def waves(moves: Sequence[Part]) -> list[list[Part]]:
    """Each depends only on the waves before it, and keeps the order of the request."""
    pooled = _pooled(moves)
    numbers = _earliest(moves, pooled)
    if (count := max(numbers)) == 1:
        return [list(moves)]
    _line_up(moves, pooled, numbers)
    found: list[list[Part]] = [[] for _ in range(count)]
    for move, number in zip(moves, numbers, strict=True):
        found[number - 1].append(move)
    return [wave for wave in found if wave]


def _pooled(moves: Sequence[Part]) -> list[bool]:
    """Whether each move goes into a pool."""
    run: dict[Place, set[Place]] = {}
    plate: dict[Place, str] = {}
    runs = []
    for move in moves:
        labware_id = move.source.labware.labware_id
        plate.pop(move.source, None)
        if plate.get(move.target) != labware_id:
            plate[move.target], run[move.target] = labware_id, set()
        run[move.target].add(move.source)
        runs.append(run[move.target])
    return [len(wells) >= POOL_WELLS for wells in runs]


def _earliest(moves: Sequence[Part], pooled: Sequence[bool]) -> list[int]:
    """The first wave, from 1, that each move can be in."""
    filled: dict[Place, int] = {}
    touched: dict[Place, int] = {}
    pools: dict[Place, tuple[str, int]] = {}  # From which plate, and after which wave.
    numbers = []
    for move, in_pool in zip(moves, pooled, strict=True):
        source, target = move.source, move.target
        after = touched.get(target, 0)
        pools.pop(source, None)
        pool = pools.pop(target, None)
        if in_pool:
            labware_id = source.labware.labware_id
            pool = pools[target] = pool if pool and pool[0] == labware_id else (labware_id, after)
            after = pool[1]
        number = 1 + max(filled.get(source, 0), after)
        touched[source] = max(touched.get(source, 0), number)
        filled[target] = touched[target] = max(touched.get(target, 0), number)
        numbers.append(number)
    return numbers


def _line_up(moves: Sequence[Part], pooled: Sequence[bool], numbers: list[int]) -> None:
    """Put moves off, where they can be, to the last wave that goes between the same two columns.

    Otherwise the samples that need no diluent would go ahead of their columns, at a stop each.
    """
    last: dict[tuple[int, int], int] = {}
    for move, number in zip(moves, numbers, strict=True):
        if number > last.get(lines := (move.source.line, move.target.line), 0):
            last[lines] = number
    next_fill: dict[Place, int] = {}
    next_use: dict[Place, int] = {}
    never = max(numbers) + 1
    for index in range(len(moves) - 1, -1, -1):
        source, target, number = moves[index].source, moves[index].target, numbers[index]
        if not pooled[index] and (wanted := last[source.line, target.line]) > number:
            latest = min(next_fill.get(source, never), next_use.get(target, never)) - 1
            number = numbers[index] = max(number, min(wanted, latest))
        next_use[source] = min(next_use.get(source, never), number)
        next_use[target] = min(next_use.get(target, never), number)
        next_fill[target] = min(next_fill.get(target, never), number)
