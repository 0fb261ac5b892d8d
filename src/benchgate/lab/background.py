"""Work that goes on whether or not its caller stays to hear the end of it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from benchgate.model.refusal import Refusal

log = logging.getLogger(__name__)

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        while self._tasks:
            await ended(*self._tasks)
            await asyncio.sleep(0)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, Refusal):
            log.error("Background work failed", exc_info=error)


async def ended(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks until they have ended. A library can swallow a cancellation."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=1)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # It was ending anyway, so that is nobody's fault.


async def happens(event: asyncio.Event, within_s: float) -> bool:
    """Wait for an event, and say whether it came in time."""
    if not event.is_set() and within_s > 0:
        try:
            async with asyncio.timeout(within_s):
                await event.wait()
        except TimeoutError:
            pass
    return event.is_set()
