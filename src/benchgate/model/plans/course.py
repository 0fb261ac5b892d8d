"""What the runner needs from a rehearsal, beyond the stored `Schedule`.

None of it is stored, since a plan goes on after a restart only once it has been rehearsed again.
"""

from collections.abc import Collection, Mapping, Set
from typing import NamedTuple

from benchgate.model.plans.early_ends import brought_forward
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.schedule import Frontier
from benchgate.model.plans.state import StepState
from benchgate.model.plans.timeline import Timeline
from benchgate.model.plans.timetable import Timetable


class Course(NamedTuple):
    durations_s: Mapping[str, float] = {}
    readings: Mapping[str, str] = {}
    """For each step that uses a result, the step that gives it. For a reading, the one before."""
    stays_s: Mapping[str, Mapping[str, float]] = {}
    """See `Timeline.stays_s`."""
    timetable: Timetable | None = None
    """Set if it has windows to keep, or to keep clear of."""
    timeline: Timeline = Timeline()
    sequels: Mapping[str, tuple[str, ...]] = {}
    """For an `until`, the steps that must follow at once if it holds."""

    def without_rounds(
        self, left: Set[str], until_id: str, begun: Collection[str]
    ) -> list[tuple["Course", Frontier]]:
        """The ways to go on with the steps that an `until` has left. The last keeps their order.

        Each has a new timetable, since one that disagrees with its frontier could wait for ever.
        """
        timelines = [kept := self.timeline.only(i for i in self.timeline.uses if i in left)]
        if until_id in self.sequels:
            timelines.insert(0, kept.only(brought_forward(kept, self.sequels[until_id], begun)))
        ways = []
        for timeline in timelines:
            after = timeline.after(on_devices=self.timetable is None)
            timetable = self.timetable and self.timetable.reordered(after, timeline.stays)
            ways.append((self._replace(timetable=timetable, timeline=timeline), Frontier(after)))
        return ways


def last_needed(reading: str, readings: Mapping[str, str], states: Mapping[str, StepState]) -> str:
    """The reading that stands for one of a round that its repeat did not need."""
    while states[reading].status == "not_needed" and reading in readings:
        reading = readings[reading]
    return reading


def is_eager(step: OutlineStep) -> bool:
    """Whether it starts the moment that it may. To hold back a wait would only lengthen it."""
    return not (step.written.device_id or step.written.manual or step.part == "start")
