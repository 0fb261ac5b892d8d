"""An instrument's time, which for a simulated one may run fast."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from benchgate.sdk import Run

LOOK_EVERY_S = 1.0
SHORTEST_WAIT_S = 0.02
"""In real time, so that a fast simulation does not spin."""


class Clock:
    def __init__(self, speed: float) -> None:
        self.speed = speed

    def now(self) -> float:
        return time.monotonic() * self.speed

    async def spend(self, seconds: float) -> None:
        """Take as long as a motion does. Nothing cuts it short."""
        await asyncio.sleep(seconds / self.speed)

    async def wait(
        self,
        run: Run,
        stage: str,
        seconds: float,
        until: Callable[[], Awaitable[bool]] | None = None,
    ) -> bool:
        """Wait for `seconds`, or `until` something is so, and say whether it came to be.

        Raises `Interrupted` as soon as the run is asked to end.
        """
        began, period_s = self.now(), max(LOOK_EVERY_S, SHORTEST_WAIT_S * self.speed)
        while True:
            left_s = max(0, began + seconds - self.now())
            run.progress(None if until else 1 - left_s / seconds, stage=stage)
            await run.asleep(min(left_s, period_s) / self.speed)
            # The time is noted first, so that the last look is after the end, however slow we are.
            over = self.now() >= began + seconds
            if until and await until():
                return True
            if over:
                return False


async def finishes(work: asyncio.Task[object], run: Run) -> bool:
    """Wait for a call that blocks, but only until the run is asked to end."""
    while not (work.done() or run.cancel_requested):
        await asyncio.wait([work], timeout=SHORTEST_WAIT_S)
    return work.done()
