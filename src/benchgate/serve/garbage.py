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
"""A pass is due once the heap is this many times its size after the last one."""
GROWTH_WHEN_BUSY = 2
BUSY_LOOKS = 60
"""A lab that is never quiet gets a pass when its heap has stayed that large for so many looks."""

_NEVER = 2**31 - 1


async def collect_garbage(has_runs: Callable[[], bool]) -> None:
    """Take charge of the collector, once start-up has ended."""
    gc.freeze()  # Start-up's objects are for life, so no pass needs to visit them.
    gc.set_threshold(10_000, 1, _NEVER)
    gc.enable()
    after_last_pass, overdue_looks = sys.getallocatedblocks(), 0
    while True:
        await asyncio.sleep(LOOK_S)
        growth = sys.getallocatedblocks() / max(1, after_last_pass)
        overdue_looks = overdue_looks + 1 if growth > GROWTH_WHEN_BUSY else 0
        quiet = not (has_runs() or Exchange.holding_large)
        if overdue_looks > BUSY_LOOKS or (quiet and growth > GROWTH_WHEN_QUIET):
            gc.collect()
            after_last_pass, overdue_looks = sys.getallocatedblocks(), 0
