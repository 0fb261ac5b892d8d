"""Starting work on the server's loop, and waiting for it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from benchgate.model.refusal import Refusal

log = logging.getLogger(__name__)

T = TypeVar("T")
Tasks = set[asyncio.Task[Any]]

READING_S = 0.05
"""How long a `Deadline` lets the loop read."""


class Background:
    """Work that goes on whether or not its caller waits for it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[asyncio.Task[Any], Tasks | None] = {}

    def start(self, work: Coroutine[Any, Any, T], group: Tasks | None = None) -> asyncio.Task[T]:
        """The task is kept in `group` until it has ended."""
        task = self._loop.create_task(work)
        self._tasks[task] = group
        if group is not None:
            group.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        while self._tasks:
            await cancel_and_wait(*self._tasks)
            await asyncio.sleep(0)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        if group := self._tasks.pop(task):
            group.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, Refusal):
            log.error("Background work failed", exc_info=error)


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks until they have ended. A library can swallow a cancellation."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=1)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # It was ending anyway, so that is nobody's fault.


async def wait_for_event(event: asyncio.Event, within_s: float) -> bool:
    """Wait for an event, and say whether it came in time."""
    if not event.is_set() and within_s > 0:
        try:
            async with asyncio.timeout(within_s):
                await event.wait()
        except TimeoutError:
            pass
    return event.is_set()


class Watch:
    """A caller's way to ask how the work that it is waiting for stands."""

    def __init__(self) -> None:
        self.describe: Callable[[], str] = lambda: "It is being checked, or waits for approval."


watching: ContextVar[Watch | None] = ContextVar("watching", default=None)


class Deadline:
    """A timer for something that a worker owes us.

    A loop that has been held up runs its timers before it reads what has arrived meanwhile. So
    this one lets the loop read before it fires, or our own stall would count against the worker.
    """

    def __init__(self, delay_s: float, on_missed: Callable[[], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(delay_s, self._read_first, on_missed)

    def cancel(self) -> None:
        """It lets go of `on_missed`, so that its owner is freed without the collector."""
        self._timer.cancel()

    def _read_first(self, on_missed: Callable[[], object]) -> None:
        self._timer = self._loop.call_later(READING_S, on_missed)
