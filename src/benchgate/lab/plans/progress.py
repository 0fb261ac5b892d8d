"""How far a plan has come, by time."""

from collections.abc import Mapping

from benchgate.lab.plans.pacing import Pacing
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.runs.live import LiveRun
from benchgate.model.plans.state import ENDED

ALMOST = 0.99
"""What is left may be expected to take no time, as a manual step is, and is still not done."""


def progress(
    record: PlanRecord, pacing: Pacing | None, runs: Mapping[str, LiveRun]
) -> tuple[float, float]:
    """The fraction that is done, and the time that is left. `runs` has its live ones, by step."""
    state = record.state
    by_count = record.finished_count / len(record.steps)
    if state.status in ENDED:
        return by_count if state.fraction is None else state.fraction, 0
    left_s = pacing.remaining_s() if pacing else _longest_way_s(record, runs)
    if not state.estimated_s:
        return min(by_count, ALMOST), left_s
    return min(max(1 - left_s / state.estimated_s, 0), ALMOST), left_s


def _longest_way_s(record: PlanRecord, runs: Mapping[str, LiveRun]) -> float:
    """A step that is running late counts as about to end."""
    left_s, lateness, tails_s = 0.0, record.lateness, record.schedule.tails_s
    for step_id in record.frontier.steps:
        if (tail_s := tails_s[step_id]) <= left_s:
            continue
        if step_id in lateness.started_s:
            wait_s = record.outline.steps[step_id].written.wait_s
            duration_s = record.course.durations_s.get(step_id, wait_s or 0)
            # A resume has rehearsed only the part of a wait that was left.
            done_s = lateness.elapsed_s(step_id) - ((wait_s or duration_s) - duration_s)
            said = runs[step_id].record.progress.get("fraction") if step_id in runs else None
            done_s = said * duration_s if isinstance(said, int | float) else done_s
            tail_s -= min(max(done_s, 0), duration_s)
        left_s = max(left_s, tail_s)
    return left_s
