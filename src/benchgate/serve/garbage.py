"""When the server collects cyclic garbage, and gives freed memory back to the system.

A full pass of the collector visits every live object in one call, during which no stop can be
heard, and Python starts one just when a large request has made many. So a full pass is made only
while it would be short, or once the lab is quiet. With plans of thousands of steps one has taken
0.2 s, which `benchgate estop` gets around by the latch on disk.
"""

import asyncio
import gc
import sys
from collections.abc import Callable

from benchgate.model.chunks import this_thread
from benchgate.platform import return_free_memory
from benchgate.serve.exchange import Exchange

POLL_S = 1.0
YOUNG = 3000
"""How many new objects start a pass over the young ones."""
SMALL_HEAP = 100_000
"""A pass over so many blocks of memory, besides those of start-up, takes about 10 ms."""
GROWTH = 30_000
"""No pass is worth making until there are so many more blocks than after the last."""
QUIET_POLLS = 30
SETTLING_POLLS = 3
"""For so long after the last commit, the journal may still be deriving its tables."""
RUNAWAY_GROWTH = 10_000_000
RUNAWAY_POLLS = 600
"""A lab that is never quiet gets a long pass only if it would otherwise run out of memory."""

_NEVER = 2**31 - 1


async def collect_garbage(has_runs: Callable[[], bool], count_commits: Callable[[], int]) -> None:
    """Take charge of the collector, once start-up has ended."""
    gc.freeze()  # Start-up's objects are for life, so no pass needs to visit them.
    gc.set_threshold(YOUNG, 1, _NEVER)
    gc.callbacks.append(_before_pass)
    gc.enable()
    at_start = after_last_pass = sys.getallocatedblocks()
    commits = quiet_polls = runaway_polls = 0
    while True:
        await asyncio.sleep(POLL_S)
        blocks, commits_before, commits = sys.getallocatedblocks(), commits, count_commits()
        quiet = not (has_runs() or Exchange.holding_large or commits != commits_before)
        quiet_polls = quiet_polls + 1 if quiet else 0
        runaway_polls = runaway_polls + 1 if blocks - after_last_pass > RUNAWAY_GROWTH else 0
        short = blocks - at_start <= SMALL_HEAP and not Exchange.holding_large
        harmless = short or quiet_polls >= QUIET_POLLS
        if (harmless and blocks - after_last_pass > GROWTH) or runaway_polls >= RUNAWAY_POLLS:
            gc.collect()
            blocks = after_last_pass = sys.getallocatedblocks()
        after_last_pass = min(after_last_pass, blocks)
        if quiet_polls <= SETTLING_POLLS or quiet_polls == QUIET_POLLS:
            asyncio.get_running_loop().run_in_executor(None, return_free_memory)


def _before_pass(phase: str, _: object) -> None:
    if phase == "start":
        this_thread.before_chunk()
