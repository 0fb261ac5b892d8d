"""When the server collects cyclic garbage.

A full pass of the collector visits every live object in one call, and Python starts one just when
a large request has made many. So full passes are put off until the lab is quiet.
"""

import asyncio
import gc
import sys
from collections.abc import Callable

from benchgate.serve.exchange import Exchange

LOOK_S = 1.0
GROWTH_WHEN_QUIET = 1.25
QUIET_LOOKS = 5
"""A quiet lab gets a pass once its heap has stayed so much larger than after the last pass."""
GROWTH_WHEN_BUSY = 2
BUSY_LOOKS = 60
"""A lab that is never quiet gets a pass only when its heap has stayed this much larger."""

_NEVER = 2**31 - 1


async def collect_garbage(has_runs: Callable[[], bool]) -> None:
    """Take charge of the collector, once start-up has ended."""
    gc.freeze()  # Start-up's objects are for life, so no pass needs to visit them.
    gc.set_threshold(10_000, 1, _NEVER)
    gc.enable()
    after_last_pass, quiet_looks, busy_looks = sys.getallocatedblocks(), 0, 0
    while True:
        await asyncio.sleep(LOOK_S)
        growth = sys.getallocatedblocks() / max(1, after_last_pass)
        quiet = not (has_runs() or Exchange.holding_large)
        quiet_looks = quiet_looks + 1 if quiet and growth > GROWTH_WHEN_QUIET else 0
        busy_looks = busy_looks + 1 if growth > GROWTH_WHEN_BUSY else 0
        if quiet_looks >= QUIET_LOOKS or busy_looks >= BUSY_LOOKS:
            gc.collect()
            after_last_pass = sys.getallocatedblocks()
