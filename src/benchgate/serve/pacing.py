"""Spreading requests over the loop's turns, so that a stop never waits for many of them."""

import asyncio
from collections import deque
from functools import lru_cache
from itertools import islice
from time import perf_counter

TURN_S = 0.002
"""Requests may begin for this long, and the next ones only after the loop has looked for input."""
REQUESTS_PER_TURN = 16
"""With fewer, a flood's turns can be too short for the thread that stores the latch to get in."""


class Pacer:
    """Requests begin in the order in which they ask. While there is time, none has to wait."""

    def __init__(self) -> None:
        self.waiting: deque[asyncio.Event] = deque()
        self.decoding = asyncio.Lock()
        """Large requests are decoded one by one, so that work on the first need not await all."""
        self.latest_stop = (0, 0)
        """When it arrived, and its place in its batch."""
        self._until_s = 0.0
        self._loop_has_turned = True
        self._watching = False

    def is_clear(self) -> bool:
        """Whether a request may begin at once."""
        return not self.waiting and self._has_time()

    async def wait(self) -> None:
        if self.is_clear():
            return
        self.waiting.append(called := asyncio.Event())
        self._watch()
        try:
            while await called.wait() and not (self.waiting[0] is called and self._has_time()):
                called.clear()
        finally:
            self.waiting.remove(called)

    def _has_time(self) -> bool:
        if perf_counter() < self._until_s:
            return True
        if not self._loop_has_turned:
            return False
        self._until_s, self._loop_has_turned = perf_counter() + TURN_S, False
        self._watch()
        return True

    def _watch(self) -> None:
        if not self._watching:
            self._watching = True
            asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._loop_has_turned, self._watching = True, False
        if self.waiting:
            for called in islice(self.waiting, REQUESTS_PER_TURN):
                called.set()
            self._watch()


def current_pacer() -> Pacer:
    """All interfaces on a loop share one. The test kit has a loop for each of its labs."""
    return _pacer_of(asyncio.get_running_loop())


@lru_cache(64)
def _pacer_of(loop: asyncio.AbstractEventLoop) -> Pacer:
    return Pacer()
