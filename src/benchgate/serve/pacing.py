"""Spreading requests over the loop's turns, so that a stop never waits for many of them."""

import asyncio
from collections import deque
from itertools import islice
from time import perf_counter

TURN_S = 0.002
"""Once a turn of the loop has spent this long on requests, the others wait for the next turn."""
REQUESTS_PER_TURN = 16
"""With fewer, a flood's turns can be too short for the thread that stores the latch to get in."""


class Pacer:
    """Requests begin in the order in which they ask. While there is time, none has to wait."""

    def __init__(self) -> None:
        self.waiting: deque[asyncio.Event] = deque()
        self._turn_began_s: float | None = None
        self._watching = False

    async def wait(self) -> None:
        if not self.waiting and self._has_time():
            return
        self.waiting.append(called := asyncio.Event())
        try:
            while await called.wait() and not (self.waiting[0] is called and self._has_time()):
                called.clear()
        finally:
            self.waiting.remove(called)

    def _has_time(self) -> bool:
        if self._turn_began_s is not None:
            return perf_counter() - self._turn_began_s < TURN_S
        self._turn_began_s = perf_counter()
        if not self._watching:
            self._watching = True
            asyncio.get_running_loop().call_soon(self._next_turn)
        return True

    def _next_turn(self) -> None:
        self._turn_began_s, self._watching = None, bool(self.waiting)
        if self.waiting:
            for called in islice(self.waiting, REQUESTS_PER_TURN):
                called.set()
            asyncio.get_running_loop().call_soon(self._next_turn)


pacer = Pacer()
"""The server has one loop, which all interfaces share."""
