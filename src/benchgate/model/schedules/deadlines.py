"""Which tasks cannot be delayed without breaking a window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchgate.model.plans.scheduling import Task
from benchgate.model.schedules.network import EPSILON_S


class Deadline(NamedTuple):
    latest_s: float
    """When the task must have started."""
    window: Task
    """The task whose window that keeps."""
    moves_until_s: float
    """A task that has ended by then may be what the window itself waits for."""


def deadlines(
    order: Sequence[Task],
    starts_s: Mapping[str, float],
    ends_s: Mapping[str, float],
    ended_s: Mapping[str, float],
) -> dict[str, Deadline]:
    """Of the tasks of a schedule, in order of start. A window that it misses gives none.

    A task has a deadline for its own window, or for that of one which waits for it. To delay what
    opens a window breaks nothing, since the window moves too.
    """
    found: dict[str, Deadline] = {}
    next_users: dict[str, Deadline] = {}

    def offer(task_id: str, deadline: Deadline) -> None:
        if task_id not in found or deadline.latest_s < found[task_id].latest_s:
            found[task_id] = deadline

    def pass_back(deadline: Deadline, task_id: str) -> None:
        opens_it = task_id in deadline.window.since or ends_s[task_id] <= deadline.moves_until_s
        latest_s = deadline.latest_s - (ends_s[task_id] - starts_s[task_id])
        if not opens_it and latest_s >= starts_s[task_id] - EPSILON_S:
            offer(task_id, Deadline(latest_s, *deadline[1:]))

    for task in reversed(order):
        if task.within_s is not None:
            opens_s = max((ends_s[i] if i in ends_s else ended_s[i] for i in task.since), default=0)
            if starts_s[task.id] <= opens_s + task.within_s + EPSILON_S:
                moves_s = max((starts_s[i] for i in task.since if i in ends_s), default=-1)
                offer(task.id, Deadline(opens_s + task.within_s, task, moves_s + EPSILON_S))
        if task.id in found:
            for device in task.devices:
                if device in next_users:
                    pass_back(next_users[device], task.id)
            next_users |= dict.fromkeys(task.devices, found[task.id])
            for earlier in task.after:
                if earlier in ends_s:
                    pass_back(found[task.id], earlier)
    return found
