"""Which steps of a running plan come next, as steps finish and as repeats end early."""

import asyncio
from collections import deque
from collections.abc import Callable

from benchgate.lab.admission.windows import Windows
from benchgate.lab.computing import off_loop
from benchgate.lab.plans.pacing import Pacing
from benchgate.lab.plans.record import PlanRecord
from benchgate.model.plans.state import StepState

DROPS_PER_TURN = 200


class StepOrder:
    """It starts nothing. `advance` asks the runner to take the steps whose turn has come."""

    def __init__(self, record: PlanRecord, windows: Windows, advance: Callable[[], None]) -> None:
        self.to_start: deque[str] = deque()
        """The steps that wait for no other, and that the runner has yet to take."""
        self.pacing: Pacing | None = None
        self._record = record
        self._windows = windows
        self._advance = advance
        self._reordering = asyncio.Lock()

    @property
    def starting(self) -> bool:
        return bool(self.to_start or (self.pacing and self.pacing.held))

    @property
    def reordering(self) -> bool:
        """The timetable must release nothing meanwhile, or a step might take a turn that moved."""
        return self._reordering.locked()

    def begin(self, *, halted: bool) -> None:
        """Take up the record's course, at a start or a resume."""
        record = self._record
        if record.course.timetable and not (self.pacing or halted):
            self.pacing = Pacing(record, record.course.timetable, self._windows, self._advance)
        self.to_start = deque(record.frontier.steps)

    def finish(self, step_id: str) -> None:
        self.to_start += self._record.frontier.finish(step_id)
        if self.pacing:
            self.pacing.finished(step_id)
        self._windows.changed()

    def stop_pacing(self) -> None:
        if pacing := self.pacing:
            self.pacing = None
            pacing.close()

    async def drop_rounds(self, states: dict[str, StepState], until_id: str) -> None:
        """Take out the steps that an `until` has made needless, given their committed states."""
        record, behind_others = self._record, False
        async with self._reordering:
            for count, (step_id, state) in enumerate(states.items(), 1):
                record.set_step(step_id, state)
                if step_id in record.frontier.steps:
                    self.finish(step_id)
                elif self.pacing:
                    self.pacing.finished(step_id)
                behind_others |= any(
                    each != until_id and each not in states and each in record.frontier.unfinished
                    for each in record.schedule.after[step_id]
                )
                if count % DROPS_PER_TURN == 0:
                    await asyncio.sleep(0)
            if behind_others or until_id in record.course.sequels:
                # What follows the repeat would wait for their turns at a site.
                await self._reorder(record.frontier.unfinished - states.keys(), until_id)

    async def _reorder(self, left: set[str], until_id: str) -> None:
        record, old = self._record, self._record.course
        begun = old.timetable.begun if old.timetable else set()
        ways = await off_loop(old.without_rounds, left, until_id, begun)
        timetables = [course.timetable for course, _ in ways if course.timetable]
        sequel = old.sequels.get(until_id, ())
        chosen = self.pacing.switch_to_best(timetables, sequel) if self.pacing else -1
        course, frontier = ways[chosen]
        for step_id in left - record.frontier.unfinished:
            frontier.finish(step_id)
        self.to_start = deque(each for each in self.to_start if each in frontier.steps)
        self.to_start += [each for each in frontier.steps if each not in record.frontier.steps]
        if self.pacing:
            self.pacing.held = [each for each in self.pacing.held if each[-1] in frontier.steps]
        record.course, record.frontier = course, frontier
