"""What the runner needs from a rehearsal, beyond the stored `Schedule`.

None of it is stored, since a plan goes on after a restart only once it has been rehearsed again.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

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

    def frontier_of(self, step_ids: Set[str]) -> Frontier:
        """For the steps that are left once others have turned out not to be needed."""
        return Frontier(self.timeline.only(step_ids).after(on_devices=self.timetable is None))


def last_needed(reading: str, readings: Mapping[str, str], states: Mapping[str, StepState]) -> str:
    """The reading that stands for one of a round that its repeat did not need."""
    while states[reading].status == "not_needed" and reading in readings:
        reading = readings[reading]
    return reading


def is_eager(step: OutlineStep) -> bool:
    """Whether it starts the moment that it may. To hold back a wait would only lengthen it."""
    return not (step.written.device_id or step.written.manual or step.part == "start")
