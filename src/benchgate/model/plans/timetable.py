"""Following a schedule while steps run early or late."""

from collections.abc import Mapping, Sequence
from math import inf

from benchgate.model.data import Record
from benchgate.model.plans.scheduling import Busy, Stay, Task


class Booking(Record, frozen=True):
    """A coming use of a device or a site, which breaks a window if it starts after `latest_s`."""

    resource: str
    start_s: float
    latest_s: float
    end_s: float
    step_id: str


class Timetable:
    """`tasks` are in a solution's order, and their `after` includes the order of stays."""

    def __init__(
        self, tasks: Sequence[Task], stays: Sequence[Stay], starts_s: Mapping[str, float]
    ) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._starts_s = starts_s
        self._end_s = max((starts_s[task.id] + task.duration_s for task in tasks), default=0)
        self._queues: dict[str, dict[str, None]] = {}
        for task in tasks:
            for device in task.devices:
                self._queues.setdefault(device, {})[task.id] = None

    def started(self, task_id: str, at_s: float) -> None:
        pass

    def finished(self, task_id: str, at_s: float) -> None:
        if task := self._tasks.pop(task_id, None):
            for device in task.devices:
                del self._queues[device][task_id]

    def release_s(self, task_id: str, now_s: float, busy: Sequence[Busy]) -> float:
        """When a task whose `after` have finished may start: `inf` if another must go first."""
        heads = (next(iter(self._queues[device])) for device in self._tasks[task_id].devices)
        return now_s if all(head == task_id for head in heads) else inf

    def bookings(self, now_s: float, until_s: float = inf) -> list[Booking]:
        return []

    def remaining_s(self, now_s: float) -> float:
        return self._end_s - self._starts_s[next(iter(self._tasks))] if self._tasks else 0
