"""One STAR deck, as a lab and on PyLabRobot alone, and work for it."""

import asyncio
import random
from itertools import count
from typing import Any

from bench.lab import HEADINGS, WELLS
from bench.timing import Round, timed
from benchgate.drivers.pylabrobot.library import plr

RACK, PLATE = "hamilton_96_tiprack_300uL_filter", "cor_96_wellplate_2mL_Vb"
DECK = f"""
settings.deck = "starlet"
settings.carriers.tips = {{ type = "TIP_CAR_480_A00", rails = 1 }}
settings.carriers.plates = {{ type = "PLT_CAR_L5AC_A00", rails = 7 }}
labware.tips = {{ type = "{RACK}" }}
"""
LAB = f"""
[devices.star]
driver = "liquid-handler"
mode = "official_simulation"
settings.backend = "star"
{DECK}
labware.a = {{ type = "{PLATE}", volume_ul = 1000 }}
labware.b = {{ type = "{PLATE}", volume_ul = 1000 }}
"""
TRANSFERS_A_ROUND = 4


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


def scattered_rows(number: int) -> str:
    """The same moves, as a worklist."""
    rows = (",".join(map(str, move.values())) for move in scattered_moves(number))
    return "\n".join((HEADINGS, *rows))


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
