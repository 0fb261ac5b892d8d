"""Holding a plan's steps back until its timetable lets them start."""

import asyncio
from bisect import insort
from collections.abc import Callable, Collection, Sequence
from math import inf

from msgspec.structs import replace

from benchgate.lab.admission.windows import Windows
from benchgate.lab.plans.record import PlanRecord
from benchgate.model.plans.timetable import Booking, Timetable

MAX_ASKED_AT_ONCE = 10


class Pacing:
    """It lasts from a start or a resume until the plan is paused or ends.

    Meanwhile the plan's windows are protected. The timetable's times count from its beginning.
    """

    def __init__(
        self,
        record: PlanRecord,
        timetable: Timetable,
        windows: Windows,
        advance: Callable[[], None],
    ) -> None:
        self.name = record.state.name
        self.held: list[tuple[float, int, str]] = []
        """The steps that wait for no other, in the order of the schedule."""
        self.next_s = inf
        """On the lab's clock, when to ask for a `release` again."""
        self._record = record
        self._timetable = timetable
        self._windows = windows
        self._advance = advance
        self._origin_s = windows.clock.now()
        self._urgent: set[str] = set()
        self._looking: asyncio.Handle | None = None
        windows.plans[record.plan_id] = self

    def close(self) -> None:
        del self._windows.plans[self._record.plan_id]
        if self._looking:
            self._looking.cancel()
        self._windows.changed()

    def hold(self, step_id: str) -> None:
        tail_s, step = self._record.schedule.tails_s[step_id], self._record.outline.steps[step_id]
        insort(self.held, (-tail_s, step.number, step_id))

    def release(self) -> str | None:
        """A step that may start now. The caller says that it has `started`."""
        now_s, self.next_s = self._now_s(), inf
        shared = bool(self.held) and len(self._windows.plans) > 1
        near_s = self._timetable.foresight_s(now_s) if shared else 0
        others = self._windows.busy(self._record.plan_id, near_s) if shared else ()
        busy = [replace(e, start_s=e.start_s + now_s, end_s=e.end_s + now_s) for e in others]
        for index, (_, _, step_id) in enumerate(self.held[:MAX_ASKED_AT_ONCE]):
            if (at_s := self._timetable.release_s(step_id, now_s, busy)) <= now_s:
                del self.held[index]
                if shared and any(each.step_id == step_id for each in self.bookings(near_s)):
                    self._urgent.add(step_id)  # Once it has started, it is no longer booked.
                return step_id
            self.next_s = min(self.next_s, self._origin_s + at_s)
        return None

    def started(self, step_id: str) -> None:
        self._timetable.started(step_id, self._now_s())

    def finished(self, step_id: str) -> None:
        self._timetable.finished(step_id, self._now_s())

    def switch_to_best(self, timetables: Sequence[Timetable], urgent: Collection[str]) -> int:
        """Follow the first of those that keep the most windows, and give its index."""
        for each in timetables:
            each.take_over(self._timetable)
        misses = [each.misses(urgent, self._now_s()) for each in timetables]
        self._timetable = timetables[best := misses.index(min(misses))]
        return best

    def remaining_s(self) -> float:
        return self._timetable.remaining_s(self._now_s())

    def bookings(self, until_s: float) -> list[Booking]:
        now_s = self._now_s()
        return [
            Booking(e.resource, e.start_s - now_s, e.latest_s - now_s, e.end_s - now_s, e.step_id)
            for e in self._timetable.bookings(now_s, now_s + until_s)
        ]

    def is_urgent(self, step_id: str) -> bool:
        return step_id in self._urgent or self._record.outline.steps[step_id].window is not None

    def look_again(self) -> None:
        if self.held and not self._looking:
            self._looking = asyncio.get_running_loop().call_soon(self._look)

    def _look(self) -> None:
        self._looking = None
        self._advance()

    def _now_s(self) -> float:
        return self._windows.clock.now() - self._origin_s
