"""Scripts as a lab writes them, for the deck of `rig`."""

from textwrap import dedent, indent

HEAD = """\
import asyncio, random, time
from pylabrobot.liquid_handling import LiquidHandler
from pylabrobot.liquid_handling.backends import *
from pylabrobot.liquid_handling.standard import Mix
from pylabrobot.resources import *

deck = STARLetDeck()
racks, plates, troughs = TIP_CAR_480_A00("t"), PLT_CAR_L5AC_A00("p"), Trough_CAR_5R60_A00("r")
racks[0] = tips = hamilton_96_tiprack_300uL_filter("my_tips")
racks[1] = more = hamilton_96_tiprack_300uL_filter("more_tips")
plates[0] = src = cor_96_wellplate_360uL_Fb("src")
plates[1] = dst = cor_96_wellplate_360uL_Fb("dst")
troughs[0] = water = hamilton_1_trough_60mL_Vb("water")
for carrier, rails in ((racks, 1), (plates, 7), (troughs, 13)):
    deck.assign_child_resource(carrier, rails=rails)

async def main():
    star = STARBackend()
    lh = LiquidHandler(backend=star, deck=deck)
    await lh.setup()
"""
TAIL = """\
    await lh.stop()

if __name__ == "__main__":
    asyncio.run(main())
"""


def script(body):
    return HEAD + indent(dedent(body).strip("\n"), "    ") + "\n" + TAIL


def line(number):
    """How a line of the body is named."""
    return f"assay.py, line {HEAD.count(chr(10)) + number}"
