"""Placing a plan's steps in time: the past from their record, the rest from their estimates."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from benchgate.api.timeline import EarlierRun, PlanTimeline, TimedStep
from benchgate.journal.search import RunSpan
from benchgate.lab.plans.record import PlanRecord
from benchgate.model.data import brief
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.state import FINISHED
from benchgate.platform import seconds_since

FEW_STEPS = 200
"""So many are placed in about a millisecond."""


class Placement:
    """Make it on the loop, where it copies what can change. `timeline` may be called anywhere.

    `left_s` is the time that the plan has left, on a clock that runs at `speed` times life.
    """

    def __init__(
        self, record: PlanRecord, left_s: float, speed: float, waiting_for: dict[str, str]
    ) -> None:
        self._plan, self._states = record.state, dict(record.steps)
        self._steps, self._schedule = record.outline.steps, record.schedule
        self._course, self._speed, self._waiting_for = record.course, speed, waiting_for
        self._left_s = left_s
        self._origin = datetime.fromisoformat(record.state.submitted_at)
        self._now_s = max(seconds_since(record.state.submitted_at), 0)
        self._spans_s: dict[str, tuple[float, float]] = {}

    def earlier_run_ids(self) -> list[str]:
        return [run_id for state in self._states.values() for run_id in state.earlier_run_ids]

    def timeline(self, earlier: Mapping[str, RunSpan]) -> PlanTimeline:
        """`earlier` has the spans of `earlier_run_ids`."""
        ended = self._plan.finished_at is not None
        self._place_the_past(ended=ended)
        if not ended:
            self._place_the_rest()
        steps = [self._timed(step, earlier) for step in self._steps.values()]
        manual = (s for s in steps if s.kind == "manual" and s.status in ("pending", "waiting"))
        return PlanTimeline(
            submitted_at=self._plan.submitted_at,
            now_s=None if ended else self._now_s,
            steps=steps,
            next_manual=None if ended else min(manual, key=lambda s: s.start_s or 0, default=None),
        )

    def _place_the_past(self, *, ended: bool) -> None:
        for step_id, state in self._states.items():
            if state.started_at and state.status != "pending":
                start_s = self._at_s(state.started_at)
                so_far_s = start_s if ended else self._now_s
                end_s = self._at_s(state.finished_at) if state.finished_at else so_far_s
                self._spans_s[step_id] = start_s, max(start_s, end_s)

    def _place_the_rest(self) -> None:
        now_s, spans_s, after = self._now_s, self._spans_s, self._schedule.after
        durations_s = self._course.durations_s or self._durations_from_tails()
        free_s: defaultdict[str | None, float] = defaultdict(float)
        left = [each for each in after if self._states[each].status not in FINISHED]
        for step_id in sorted(left, key=lambda each: self._states[each].status != "running"):
            written, status = self._steps[step_id].written, self._states[step_id].status
            length_s = (written.wait_s or durations_s.get(step_id, 0)) / self._speed
            if status in ("running", "waiting") and step_id in spans_s:
                start_s = spans_s[step_id][0]
            elif status in ("pending", "refused"):
                earlier_s = (spans_s[each][1] for each in after[step_id] if each in spans_s)
                start_s = max(now_s, free_s[written.device_id], *earlier_s)
                if self._course.timetable and written.wait_s is None:  # It may be held back.
                    early_s = self._left_s - self._schedule.tails_s[step_id]
                    start_s = max(start_s, now_s + early_s / self._speed)
            else:
                continue
            spans_s[step_id] = start_s, max(start_s + length_s, now_s)
            if written.device_id:
                free_s[written.device_id] = spans_s[step_id][1]

    def _durations_from_tails(self) -> dict[str, float]:
        """After a restart, only the stored schedule is known."""
        tails_s, rest_s = self._schedule.tails_s, defaultdict[str, float](float)
        for step_id, earlier in self._schedule.after.items():
            for each in earlier:
                rest_s[each] = max(rest_s[each], tails_s[step_id])
        return {each: max(tail_s - rest_s[each], 0) for each, tail_s in tails_s.items()}

    def _timed(self, step: OutlineStep, earlier: Mapping[str, RunSpan]) -> TimedStep:
        span_s, window_s = self._spans_s.get(step.id), None
        if step.window and span_s:
            ends_s = (self._spans_s[each][1] for each in step.window.since if each in self._spans_s)
            opens_s = max(ends_s, default=0)
            window_s = opens_s, opens_s + step.window.within_s / self._speed
        return TimedStep(
            id=step.id,
            kind=_kind(step.written),
            device_id=step.written.device_id,
            summary=brief(step.written.summary),
            status=self._states[step.id].status,
            start_s=span_s[0] if span_s else None,
            end_s=span_s[1] if span_s else None,
            window_s=window_s,
            waiting_for=self._waiting_for.get(step.id),
            earlier_runs=tuple(
                self._earlier(each, earlier[each]) for each in self._states[step.id].earlier_run_ids
            ),
        )

    def _earlier(self, run_id: str, run: RunSpan) -> EarlierRun:
        status = run.status if run.status in ("failed", "cancelled") else "unknown"
        times_s = map(self._at_s, (run.submitted_at, run.finished_at or run.submitted_at))
        return EarlierRun(run_id, status, *times_s)

    def _at_s(self, timestamp: str) -> float:
        return max((datetime.fromisoformat(timestamp) - self._origin).total_seconds(), 0)


def _kind(step: PlanStep) -> Literal["device", "manual", "wait", "books"]:
    if step.device_id:
        return "device"
    return "manual" if step.manual else "books" if step.wait_s is None else "wait"
