"""Seeded pipetting work, and the robot's time for it: as planned, in two plain ways, and at best.

Every time is the estimate of a dry run, or is worked out from the same constants.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, combinations
from math import ceil, inf
from typing import Any

from bench.lab import WELLS
from bench.report import Comparison, Cost, Speed, minutes
from benchgate import Client
from benchgate.drivers.pylabrobot.star import TIP_CHANGE_S, TRAVEL_S

Move = dict[str, Any]

CHANNELS = 8
ASPIRATE_UL_S, DISPENSE_UL_S = 100, 120
"""Of Hamilton's class for water in these tips."""

_SITE_PITCH_MM = 96
_RACK, _PLATE = "hamilton_96_tiprack_300uL_filter", "cor_96_wellplate_360uL_Fb"
_DECK = f"""
driver = "liquid-handler"
mode = "official_simulation"
settings.backend = "star"
settings.deck = "starlet"
settings.carriers.tips = {{ type = "TIP_CAR_480_A00", rails = 1 }}
settings.carriers.plates = {{ type = "PLT_CAR_L5AC_A00", rails = 7 }}
settings.carriers.work = {{ type = "PLT_CAR_L5AC_A00", rails = 13 }}
settings.carriers.troughs = {{ type = "Trough_CAR_5R60_A00", rails = 19 }}
settings.carriers.tubes = {{ type = "hamilton_tube_carrier_32_a00_insert_eppendorf_1_5mL", rails = 20 }}
labware.out = {{ type = "{_PLATE}", site = "work-1" }}
labware.dense = {{ type = "biorad_384_wellplate_50uL_Vb", site = "work-2" }}
labware.buffer = {{ type = "hamilton_1_trough_60mL_Vb", volume_ul = 50_000 }}
labware.pool = {{ type = "eppendorf_tube_1500uL_Vb" }}
""" + "".join(  # noqa: E501
    f'labware.tips{n} = {{ type = "{_RACK}" }}\n'
    f'labware.p{n} = {{ type = "{_PLATE}", site = "plates-{n}", volume_ul = 200 }}\n'
    for n in range(1, 5)
)
ROBOT = f"[devices.robot]{_DECK}[devices.robot96]{_DECK}settings.head96 = true\n"


def _move(source: str, target: str, volume: float = 10) -> Move:
    (source, source_well), (target, target_well) = source.split("/"), target.split("/")
    wells = {"source_well": source_well, "target_well": target_well}
    return {"source": source, "target": target, "volume": volume} | wells


def _shuffled_copy(chance: random.Random) -> list[Move]:
    return [_move(f"p1/{well}", f"out/{well}") for well in chance.sample(WELLS, 96)]


def _cherry_picks(chance: random.Random) -> list[Move]:
    hits = sorted(chance.sample(range(4 * 96), 96))
    sources = (f"p{hit // 96 + 1}/{WELLS[hit % 96]}" for hit in hits)
    return [_move(source, f"out/{well}") for source, well in zip(sources, WELLS, strict=True)]


def _triplicates(_: random.Random) -> list[Move]:
    return [
        _move(f"p1/{well}", f"dense/{chr(65 + i % 8 * 2 + i // 8 % 2)}{i // 16 * 3 + copy}")
        for i, well in enumerate(WELLS)
        for copy in (1, 2, 3)
    ]


def _normalisation(chance: random.Random) -> list[Move]:
    moves = []
    for well in sorted(WELLS):
        sample_ul = min(chance.randint(10, 55), 50)
        moves += [_move("buffer/A1", f"out/{well}", 55 - sample_ul)] * (sample_ul < 50)
        moves.append(_move(f"p1/{well}", f"out/{well}", sample_ul))
    return moves


def _pooling(chance: random.Random) -> list[Move]:
    return [_move(f"p1/{well}", "pool/A1", chance.randint(5, 15)) for well in sorted(WELLS)]


def _dilution_series(_: random.Random) -> list[Move]:
    moves = []
    for row in "ABCDEFGH":
        moves += [_move("buffer/A1", f"out/{row}{column}", 100) for column in range(2, 13)]
        moves.append(_move(f"p1/{row}1", f"out/{row}1", 200))
        moves += [_move(f"out/{row}{c}", f"out/{row}{c + 1}", 100) for c in range(1, 12)]
    return moves


WORK: dict[str, Callable[[random.Random], list[Move]]] = {
    "A shuffled plate copy": _shuffled_copy,
    "96 cherry-picks from 4 plates": _cherry_picks,
    "Triplicates into 384 wells": _triplicates,
    "A normalisation": _normalisation,
    "Pooling a plate": _pooling,
    "Eight dilution series": _dilution_series,
}


def comparisons(agent: Client) -> Iterator[Comparison]:
    for what, work in WORK.items():
        moves = work(random.Random(1))
        steps = _planned(agent, "robot", moves)
        ours_s = round(sum(step["duration_s"] for step in steps))
        in_order = Speed(2) if work is _shuffled_copy else Speed(1)
        for rival, theirs_s, target in (
            ("row by row", sum(_in_file_order_s([move]) for move in moves), Speed(1)),
            ("eight at a time, in file order", _in_file_order_s(moves), in_order),
            ("a lower bound", _bound_s(moves), Cost(1.15)),
        ):
            yield Comparison(
                f"{what} ({len(moves)} tips)", ours_s, rival, round(theirs_s), target, minutes
            )
        if work is _triplicates:
            count = sum(step["name"] == "dispense" for step in steps)
            yield Comparison(
                what, count, "two for each column", 36, Cost(1), "{:g} dispenses".format
            )
    steps = _planned(agent, "robot96", [_move("p1/A1:H12", "out/A1:H12")])
    trips = sum(step["name"] == "pick_up_tips" for step in steps)
    what = "A plate copy on the 96 head"
    yield Comparison(what, trips, "8 channels", 12, Cost(1 / 12), "{:g} trips".format)


def _planned(agent: Client, device_id: str, moves: list[Move]) -> list[Any]:
    request = {"device_id": device_id, "capability_id": "liquid_handler.transfer_many"}
    return agent.check_execution(request | {"arguments": {"moves": moves}})["steps"]


def _place(move: Move, end: str) -> tuple[str, int, float]:
    """The carrier's labware, the column, and how far the row is from the back, in mm.

    The plates on one carrier share their columns, so one stop can have channels in several.
    """
    labware, well = move[end], move[f"{end}_well"]
    row_mm = (ord(well[0]) - 65) * (4.5 if labware == "dense" else 9)
    if labware[1:].isdigit():
        return "plates", int(well[1:]), row_mm - _SITE_PITCH_MM * int(labware[1:])
    return labware, int(well[1:]), row_mm


def _in_file_order_s(moves: list[Move]) -> float:
    """Channels share a stop where they can. A move waits for one that fills its source."""
    seconds = 0.0
    for start in range(0, len(moves), CHANNELS):
        loads: list[dict[int, Move]] = [{}]
        for channel, move in enumerate(moves[start : start + CHANNELS]):
            if any(_place(each, "target") == _place(move, "source") for each in loads[-1].values()):
                loads.append({})
            loads[-1][channel] = move
        seconds += 2 * TIP_CHANGE_S
        for load in loads:
            for end, flow_ul_s in (("source", ASPIRATE_UL_S), ("target", DISPENSE_UL_S)):
                largest = (max(load[c]["volume"] for c in stop) for stop in _stops(load, end))
                seconds += sum(TRAVEL_S + volume / flow_ul_s for volume in largest)
    return seconds


def _stops(load: dict[int, Move], end: str) -> list[list[int]]:
    def together(one: int, other: int) -> bool:
        a, b = _place(load[one], end), _place(load[other], end)
        return a[:2] == b[:2] and (a[0] == "buffer" or b[2] - a[2] >= 9 * (other - one))

    stops: list[list[int]] = []
    for channel in load:
        if (stop := next((s for s in stops if together(s[-1], channel)), None)) is None:
            stops.append(stop := [])
        stop.append(channel)
    return stops


def _bound_s(moves: list[Move]) -> float:
    """With a tip for each move: the larger of two bounds on trips and stops, and the flow."""
    volume_ul = sum(move["volume"] for move in moves) / CHANNELS
    flow_s = volume_ul / ASPIRATE_UL_S + volume_ul / DISPENSE_UL_S
    return flow_s + max(_by_ends_s(moves), _by_shares_s(moves))


def _by_ends_s(moves: list[Move]) -> float:
    """Full trips, and the fullest stops that each column allows, with each end on its own."""
    seconds = ceil(len(moves) / CHANNELS) * 2 * TIP_CHANGE_S
    for end in ("source", "target"):
        uses = Counter(_place(move, end) for move in moves)
        for column in {place[:2] for place in uses}:
            counts = [count for place, count in uses.items() if place[:2] == column]
            one_well = 0 if column[0] == "buffer" else max(counts)
            seconds += TRAVEL_S * max(ceil(sum(counts) / CHANNELS), one_well)
    return seconds


def _by_shares_s(moves: list[Move]) -> float:
    """Each move pays its share of the cheapest trip that it could be in.

    That trip stops once in each column that it uses. So the bound is loose where the order of the
    rows takes several stops in a column, or where moves compete for the same companions.
    """
    pairs = Counter((_place(m, "source")[:2], _place(m, "target")[:2]) for m in moves)
    columns = sorted({source for source, _ in pairs})
    share_s = dict.fromkeys(pairs, inf)
    for sources in (s for size in range(1, CHANNELS + 1) for s in combinations(columns, size)):
        served = [pair for pair in pairs if pair[0] in sources]
        into: Counter[tuple[str, int]] = Counter()
        for pair in served:
            into[pair[1]] += pairs[pair]
        fullest = into.most_common(CHANNELS)
        for pair in served:
            others = [count for target, count in fullest if target != pair[1]]
            for stops, count in enumerate(accumulate([into[pair[1]], *others]), len(sources) + 1):
                trip_s = 2 * TIP_CHANGE_S + stops * TRAVEL_S
                share_s[pair] = min(share_s[pair], trip_s / min(count, CHANNELS))
                if count >= CHANNELS:
                    break
    return sum(share_s[pair] * count for pair, count in pairs.items())
