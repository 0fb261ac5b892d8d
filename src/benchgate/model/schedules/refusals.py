"""Saying which window cannot be kept, and what stands in its way."""

from benchgate.model.plans.scheduling import Busy, Task
from benchgate.model.refusal import Refusal
from benchgate.model.schedules.placement import Placement

MAX_NAMED = 4


def unkeepable(placed: Placement, *, proven: bool) -> Refusal:
    """`placed` has failed to keep the windows. `proven` says that any other would fail too."""
    if not placed.missed:
        windowed = (task for task in placed.order if task.within_s is not None)
        task = next(windowed, placed.order[0])
        message = (
            "No schedule that keeps every window was found in the time allowed, though there may "
            "be one. Widen the windows, or split the plan."
        )
        return Refusal("window_unkeepable", message, step_id=task.id)
    task = placed.missed[0]
    window = f"Step {task.id} must start within {_time(task.within_s or 0)} of "
    window += f"the end of {_steps(list(task.since))}" if task.since else "the start of the plan"
    obstacle, remedy = _obstacle(placed, task)
    verdict = "No order of the steps keeps every window."
    if not proven:
        verdict = (
            "No order that keeps every window was found in the time allowed. There may be one."
        )
    message = f"{window}, but {obstacle}. {verdict} Widen the window, or {remedy}."
    return Refusal("window_unkeepable", message, step_id=task.id)


def _obstacle(placed: Placement, task: Task) -> tuple[str, str]:
    before: list[str] = []
    late = _time(placed.starts_s[task.id] - placed.opens_s(task))
    for waiting, (by, resource) in placed.waits_of(task.id):
        needs = f"it needs {resource}"
        if waiting != task.id:
            needs = f"it comes after step {waiting}, which needs {resource}"
        if isinstance(by, Busy):
            until = f"until {_time(by.end_s)} from now"
            return f"{needs}, and that is taken by {by.by} {until}", "try again after that"
        if resource:
            taken = f"{needs}, and step {by} has that until {late} after the window opens"
            return taken, "do less at once"
        if by in task.since:
            break
        before.insert(0, by)
    if not before:
        return f"the windows of other steps keep it back for {late}", "widen those"
    first = f"{_steps(before)} must finish first, so it would start after {late}"
    return first, "shorten what comes before it"


def _steps(task_ids: list[str]) -> str:
    if len(task_ids) == 1:
        return f"step {task_ids[0]}"
    if len(task_ids) > MAX_NAMED:
        return f"{len(task_ids):,} steps ({task_ids[0]} to {task_ids[-1]})"
    return f"steps {', '.join(task_ids[:-1])} and {task_ids[-1]}"


def _time(seconds: float) -> str:
    if seconds < 600:
        return f"{round(seconds, 3 if seconds < 1 else 1):g} s"
    return f"{round(seconds / 60, 1):g} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
