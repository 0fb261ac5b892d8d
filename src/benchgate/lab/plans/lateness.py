"""When a plan's steps began and ended, and which of its waits and windows have overrun."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from benchgate.lab.runs.clock import LabClock
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.state import FINISHED, Overrun, StepState

OVERRUN_S = 0.5
"""A step takes a moment to start. A longer delay after a wait or a window is recorded."""


class Lateness:
    """It can be made on any thread. Times are on the lab's clock.

    A wait overruns from its end until all the steps after it have begun, but for those that have a
    window: those may take that long. A manual step keeps its window by being confirmed in time.
    What a retry makes is as late as the retry, so that opens the step's window again.
    """

    def __init__(
        self,
        steps: Mapping[str, OutlineStep],
        states: Mapping[str, StepState],
        submitted_at: str,
        clock: LabClock,
    ) -> None:
        self.started_s: dict[str, float] = {}
        """When each running step or any wait began."""
        self.opened: list[str] = []
        """The steps whose windows have opened, for the runner to take and watch."""
        self._steps, self._states, self._clock = steps, states, clock
        self._submitted_at = submitted_at
        self._not_begun: Counter[str] = Counter()
        """For each wait, how many of the steps that come after it have not begun."""
        self._lapsed: dict[str, None] = {}
        self._opens: defaultdict[str, list[str]] = defaultdict(list)
        """For each unfinished step, those whose windows open no sooner than its end."""
        self._unfinished: Counter[str] = Counter()
        self._open: dict[str, float | None] = {}
        """When each open window opened, once that has been worked out."""
        for step in steps.values():
            self._count_follower(step, int(not states[step.id].begun))
            if step.window and states[step.id].status not in FINISHED:
                for earlier in step.window.since:
                    if states[earlier].status not in FINISHED:
                        self._opens[earlier].append(step.id)
                        self._unfinished[step.id] += 1
                self._open_if_due(step.id)
        for step_id in list(self._not_begun):
            self._check_lapsed(step_id)

    def elapsed_s(self, step_id: str) -> float:
        """The time since a step began."""
        if step_id in self.started_s:
            return self._clock.now() - self.started_s[step_id]
        started_at = self._states[step_id].started_at
        return self._clock.since(started_at) if started_at else 0

    def left_in_window_s(self, step_id: str) -> float | None:
        """Negative once it has closed. None before it opens, and once the step has begun."""
        if step_id not in self._open or not (window := self._steps[step_id].window):
            return None
        if (opened_s := self._open[step_id]) is None:
            ago_s = min(map(self._since_end_s, window.since), default=None)
            ago_s = self._clock.since(self._submitted_at) if ago_s is None else ago_s
            opened_s = self._open[step_id] = self._clock.now() - ago_s
        return opened_s + window.within_s - self._clock.now()

    def windows_left_s(self) -> dict[str, float]:
        return {each: self.left_in_window_s(each) or 0 for each in list(self._open)}

    def plan_started(self) -> None:
        """The windows that open with the plan do so now, and not while it was being written."""
        self._open = dict.fromkeys(self._open, self._clock.now())

    def overrunning(self) -> Iterator[Overrun]:
        """The waits that are over and the windows that have closed, while a step has not begun."""
        yield from map(self._of_wait, self._lapsed)
        yield from (late for late in map(self._of_window, list(self._open)) if late.overrun_s)

    def step_changed(self, step_id: str, before: StepState) -> list[Overrun]:
        """Gives the overruns that have hereby come to their end."""
        step, state, ended = self._steps[step_id], self._states[step_id], []
        seen_to_end = step_id in self.started_s or state.run_id is None
        if step.written.wait_s is not None:
            self._check_lapsed(step_id)
        elif state.status != "running":
            self.started_s.pop(step_id, None)
        for wait in self._count_follower(step, before.begun - state.begun):
            if wait in self._lapsed and not self._check_lapsed(wait):
                ended.append(self._of_wait(wait))
        if step_id in self._open and _kept(state):
            ended.append(self._of_window(step_id))
            del self._open[step_id]
        elif step.window and _kept(before):
            self._open_if_due(step_id)
        for later in self._opens.pop(step_id, ()) if state.status in FINISHED else ():
            self._unfinished[later] -= 1
            if self._open_if_due(later) and step.written.wait_s is None and seen_to_end:
                self._open[later] = self._clock.now()
        return ended

    def _open_if_due(self, step_id: str) -> bool:
        if due := not (self._unfinished[step_id] or _kept(self._states[step_id])):
            self._open[step_id] = None
            self.opened.append(step_id)
        return due

    def _since_end_s(self, step_id: str) -> float:
        """A wait ends when its time is up, even if no server is there to see that."""
        state, wait_s = self._states[step_id], self._steps[step_id].written.wait_s
        if wait_s is not None and state.status == "succeeded":
            return self.elapsed_s(step_id) - wait_s
        return self._clock.since(state.finished_at) if state.finished_at else 0

    def _count_follower(self, step: OutlineStep, change: int) -> list[str]:
        steps = self._steps
        after = step.after if change and not (step.window or step.part == "interval") else ()
        waits = [each for each in after if steps[each].written.wait_s is not None]
        for wait in waits:
            self._not_begun[wait] += change
        return waits

    def _check_lapsed(self, wait: str) -> bool:
        if lapsed := self._not_begun[wait] > 0 and self._states[wait].status == "succeeded":
            self._lapsed[wait] = None
        else:
            self._lapsed.pop(wait, None)
        return lapsed

    def _of_wait(self, wait: str) -> Overrun:
        wait_s = self._steps[wait].written.wait_s or 0
        return Overrun(wait, round(max(self.elapsed_s(wait) - wait_s, 0), 1))

    def _of_window(self, step_id: str) -> Overrun:
        window, left_s = self._steps[step_id].window, self.left_in_window_s(step_id) or 0
        return Overrun(step_id, round(max(-left_s, 0), 1), window and window.within_s)


def _kept(state: StepState) -> bool:
    return state.status not in ("pending", "refused", "waiting")
