"""The liquid handler: how few trips it takes, what the gateway adds, and how planning scales."""

import asyncio
import random
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from bench.lab import Lab, require_success
from bench.report import Comparison, Cost, Row, Times
from bench.timing import Round, medians, timed
from benchgate import Client
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.rotations import remember_rotations

TITLE = "The liquid handler"

WELLS = [f"{row}{column}" for column in range(1, 13) for row in "ABCDEFGH"]
COLUMN = WELLS[:8]
RACK, PLATE = "hamilton_96_tiprack_300uL_filter", "cor_96_wellplate_2mL_Vb"
LAB = f"""
[devices.star]
driver = "liquid-handler"
mode = "official_simulation"
settings.backend = "star"
settings.deck = "starlet"
settings.carriers.tips = {{ type = "TIP_CAR_480_A00", rails = 1 }}
settings.carriers.plates = {{ type = "PLT_CAR_L5AC_A00", rails = 7 }}
labware.tips = {{ type = "{RACK}" }}
labware.a = {{ type = "{PLATE}", volume_ul = 1000 }}
labware.b = {{ type = "{PLATE}", volume_ul = 1000 }}
"""
TRANSFERS_A_ROUND = 4


def measure(scratch: Path) -> Iterator[Row]:
    lab = Lab(scratch)
    lab.folder.lab_file.write_text(LAB, encoding="utf-8")
    try:
        with lab.client() as agent, asyncio.Runner() as runner:
            agent.list_devices()
            with lab.client(lab.server()["cli_token"]) as operator:
                yield _trips(agent, operator)
                ways = {
                    "ours": _through_gateway(agent, operator),
                    "direct": directly(runner, COLUMN),
                }
                transfer = medians(ways, 30)
                remember_rotations()  # As the driver does, which hides what the gateway adds.
                alike = medians(ways, 15)
                _refill(operator)
            plans = {moves: timed(_planning(agent, moves), 1) for moves in (1000, 10_000)}
            planning = medians(plans, 7)
    finally:
        lab.shut_down()
    rival = "the same calls on the simulator"
    yield Comparison(
        "An 8-channel transfer", transfer["ours"], rival, transfer["direct"], Cost(1.2)
    )
    columns = {"benchgate": alike["ours"], "Its figure": alike["direct"]}
    yield Times("The same, with rotation matrices cached on both sides", columns)
    yield Comparison("Planning 10,000 moves", planning[10_000], "1,000", planning[1000], Cost(12))


def scattered_moves(number: int) -> list[dict[str, Any]]:
    """Whole plates, copied back and forth in any order and to any wells."""
    chance, moves = random.Random(number), []
    while len(moves) < number:
        source, target = "ba" if len(moves) // len(WELLS) % 2 else "ab"
        moves += [
            {"source": source, "source_well": a, "target": target, "target_well": b, "volume": 1}
            for a, b in zip(chance.sample(WELLS, 96), chance.sample(WELLS, 96), strict=True)
        ]
    return moves[:number]


def _trips(agent: Client, operator: Client) -> Comparison:
    def pick_ups(moves: list[dict[str, Any]]) -> int:
        record = agent.run("star", "liquid_handler.transfer_many", {"moves": moves})
        require_success(record)
        return record["completion_evidence"]["details"]["command_counts"]["C0TP"]

    moves = scattered_moves(len(WELLS))
    packed = pick_ups(moves)
    _refill(operator)
    singly = sum(pick_ups([move]) for move in moves)
    what = "A plate copied in any order, to any wells"
    return Comparison(what, packed, "row by row", singly, Cost(12 / 96), "{:g} trips".format)


def _refill(operator: Client) -> None:
    operator.set_container(items=[{"container_id": "star/tips", "tip": True}], note="Refilled.")


def _through_gateway(agent: Client, operator: Client) -> Round:
    wells = {"source_wells": COLUMN, "target_wells": COLUMN}
    arguments = {"tip_rack": "tips", "source": "a", "target": "b", "volume": 1} | wells

    def transfer() -> None:
        require_success(agent.run("star", "liquid_handler.transfer", arguments))

    def one_round() -> list[float]:
        _refill(operator)
        return timed(transfer, TRANSFERS_A_ROUND)()

    return one_round


def directly(runner: asyncio.Runner, wells: list[str]) -> Round:
    """The same deck and the same tracking, with nothing of benchgate's in between."""
    resources = plr("resources")
    resources.set_tip_tracking(True)
    resources.set_volume_tracking(True)
    deck = resources.STARLetDeck()
    tips, plates = resources.TIP_CAR_480_A00("tip_carrier"), resources.PLT_CAR_L5AC_A00("plates")
    tips[0] = rack = getattr(resources, RACK)("tips")
    plates[0] = source = getattr(resources, PLATE)("a")
    plates[1] = target = getattr(resources, PLATE)("b")
    source.set_well_volumes([1000] * len(WELLS))
    deck.assign_child_resource(tips, rails=1)
    deck.assign_child_resource(plates, rails=7)
    simulator = plr("liquid_handling.backends.hamilton.STAR_chatterbox").STARChatterboxBackend()
    handler = plr("liquid_handling").LiquidHandler(simulator, deck)
    runner.run(handler.setup())

    async def transfer(column: int) -> None:
        await handler.pick_up_tips(rack[[f"{well[0]}{column}" for well in wells]])
        await handler.aspirate(source[wells], [1] * len(wells))
        await handler.dispense(target[wells], [1] * len(wells))
        await handler.discard_tips()

    def one_round() -> list[float]:
        rack.fill()
        columns = count(1)
        return timed(lambda: runner.run(transfer(next(columns))), TRANSFERS_A_ROUND)()

    return one_round


def _planning(agent: Client, number: int) -> Callable[[], object]:
    """A dry run, from the client's call to its answer."""
    request = {
        "device_id": "star",
        "capability_id": "liquid_handler.transfer_many",
        "arguments": {"moves": scattered_moves(number), "reuse_tips": "always"},
    }
    return lambda: agent.check_execution(request)
