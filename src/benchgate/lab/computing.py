"""Long computations, on a thread beside the server's loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from benchgate.model.chunks import is_big, release, this_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

STOP_PAUSE_S = 0.003
"""How long the computing thread pauses for a stop."""


class _Computing(ThreadPoolExecutor):
    """One thread, since each further one would be another rival for the interpreter lock.

    The loop loses that lock many times on its way through a stop, and each time would wait for a
    whole chunk of this thread's work. So no chunk is begun for a moment after `make_way`.
    """

    def __init__(self) -> None:
        super().__init__(1, "computing", initializer=self._begin)
        self._until_s = 0.0

    def make_way(self) -> None:
        self._until_s = time.monotonic() + STOP_PAUSE_S

    def _begin(self) -> None:
        vars(this_thread)["before_chunk"] = self._give_way

    def _give_way(self) -> None:
        if (left_s := self._until_s - time.monotonic()) > 0:
            time.sleep(left_s)


_computing = _Computing()
make_way_for_stop = _computing.make_way


async def off_loop(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Do a long computation while the loop goes on answering.

    The loop takes the interpreter lock back between any two bytecodes, but not during a call into
    C, so `work` must make no long one. It must read nothing that the loop may change meanwhile.
    """
    return await asyncio.get_running_loop().run_in_executor(_computing, work, *arguments)


async def off_loop_if(large: bool, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Small work is done at once, since on the thread it might queue behind large work."""
    return await off_loop(work, *arguments) if large else work(*arguments)


async def free_off_loop(values: list[object]) -> None:
    """Keep large values until a request has dropped them, so that the loop does not free them."""
    await asyncio.sleep(1)
    await off_loop(release, values)


async def sized_by(value: object, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Do work that grows with a value: at once if that is small, and otherwise `off_loop`."""
    return await off_loop_if(is_big(value), work, *arguments)
