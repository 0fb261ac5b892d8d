"""A plan's one timer, for the ends of its waits and the closing of its windows."""

import asyncio
import heapq
from collections.abc import Callable
from math import inf

from benchgate.journal.journal import Journal
from benchgate.lab.plans.lateness import OVERRUN_S
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.runs.clock import LabClock
from benchgate.model.data import brief
from benchgate.model.roles import SERVER


class Timers:
    def __init__(
        self, record: PlanRecord, journal: Journal, clock: LabClock, wake: Callable[[], None]
    ) -> None:
        self._record, self._journal, self._clock, self._wake = record, journal, clock, wake
        self.watches_windows = True
        self._loop = asyncio.get_running_loop()
        self._waits: list[tuple[float, str]] = []
        self._closings: list[tuple[float, str]] = []
        """Both are heaps of times on the lab's clock, with the ids of steps."""
        self._timer: asyncio.TimerHandle | None = None
        for step_id in record.open_steps:
            if record.outline.steps[step_id].written.wait_s is not None:
                self.begin_wait(step_id, record.lateness.elapsed_s(step_id))

    def begin_wait(self, step_id: str, elapsed_s: float = 0) -> None:
        record = self._record
        started_s = record.lateness.started_s[step_id] = self._clock.now() - elapsed_s
        wait_s = record.outline.steps[step_id].written.wait_s or 0
        heapq.heappush(self._waits, (started_s + wait_s, step_id))

    def next_ended_wait(self) -> str | None:
        """One whose time is up, or that has been ended in another way."""
        if self._waits:
            ends_s, step_id = self._waits[0]
            if ends_s <= self._clock.now() or self._record.steps[step_id].status != "running":
                return heapq.heappop(self._waits)[1]
        return None

    def watch_window(self) -> bool:
        """Take up one window that has opened or closed, and say whether there was one.

        A person is told once, as soon as one closes. By how much it was missed is recorded later.
        """
        record, lateness = self._record, self._record.lateness
        if lateness.opened and self.watches_windows:
            if (left_s := lateness.left_in_window_s(step_id := lateness.opened.pop())) is not None:
                heapq.heappush(self._closings, (self._clock.now() + left_s + OVERRUN_S, step_id))
            return True
        if not self._closings:
            return False
        closes_s, step_id = self._closings[0]
        step = record.outline.steps[step_id]
        watched = step_id not in record.windows_alerted
        if watched and step.window and lateness.left_in_window_s(step_id) is not None:
            if closes_s > self._clock.now():
                return False
            record.windows_alerted.add(step_id)
            told = {"summary": brief(step.written.summary), "within_s": step.window.within_s}
            self._journal.write_soon(
                record.event("plan.window_missed", SERVER, step_id=step_id, **told)
            )
        heapq.heappop(self._closings)
        return True

    def hold(self) -> None:
        """Cancel the timer. Until it is set again, time is our own overhead."""
        self._clock.mark(self)
        if self._timer:
            self._timer.cancel()

    def wake_soon(self) -> None:
        self._timer = self._loop.call_later(0, self._wake)

    def wake_by(self, at_s: float) -> None:
        """Set the timer for that time, or for a wait or a window that is due before it."""
        due_s = min([at_s, *(heap[0][0] for heap in (self._waits, self._closings) if heap)])
        if due_s == inf:
            self._clock.unmark(self)
        else:
            self._clock.mark(self, due_s - self._clock.now())
            self._timer = self._loop.call_later(self._clock.delay_until(due_s), self._wake)

    def stop(self) -> None:
        self.hold()
        self._clock.unmark(self)
