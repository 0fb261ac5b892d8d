"""What a running plan needs others to keep clear of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from benchgate.model.data import Record
from benchgate.model.plans.scheduling import Task
from benchgate.model.schedules.deadlines import Deadline, deadlines
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.placement import Placement


class Booking(Record, frozen=True):
    """A coming use of a device or a site, which breaks a window if it starts after `latest_s`."""

    resource: str
    start_s: float
    latest_s: float
    end_s: float
    """If it starts at `start_s`."""
    step_id: str

    @property
    def slack_s(self) -> float:
        return max(self.latest_s - self.start_s, 0)


class Bookings:
    """Near ones come from a forecast. Far ones are the schedule's, moved as their series has."""

    def __init__(self, network: Network, starts_s: Mapping[str, float]) -> None:
        self._network, self._starts_s = network, starts_s
        self._ends_s = {i: starts_s[i] + each for i, each in network.durations_s.items()}
        self._makespan_s = max(self._ends_s.values(), default=0)
        self._series = network.series(starts_s)
        self._far: dict[str, dict[str, Deadline]] = {}
        """The unfinished tasks that have deadlines, by series and in order."""
        self._filed: dict[str, str] = {}
        self._bits: dict[str, int] = {}
        self._behind: dict[str, int] = {}
        """The open-ended tasks that each task waits for, as a sum of their bits."""
        self._unfinished_bits = 0
        if network.has_windows:
            self._file(list(network.tasks.values()))

    def finish(self, task_id: str) -> None:
        self._unfinished_bits &= ~self._bits.get(task_id, 0)
        if series := self._filed.pop(task_id, None):
            del self._far[series][task_id]
            if not self._far[series]:
                del self._far[series]

    def until(self, until_s: float, placed: Placement) -> Iterator[Booking]:
        order = placed.by_start()
        near = deadlines(order, placed.starts_s, placed.ends_s, placed.given.ended_s)
        series_late_s, late_s = {}, 0.0
        for task in order:
            start_s, end_s = placed.starts_s[task.id], placed.ends_s[task.id]
            series_late_s[self._series[task.id]] = late_s = end_s - self._ends_s[task.id]
            if task.id in near and start_s <= until_s and task.id not in placed.given.running:
                yield from self._of(task, start_s, near[task.id].latest_s, placed.ends_s)
        for series in self._far:  # One that has no task near is as late as the last that is.
            if self._starts_s[series] + late_s > until_s:
                break
            series_late_s.setdefault(series, late_s)
        for series, moved_s in series_late_s.items():
            for task_id, (latest_s, window, _) in self._far.get(series, {}).items():
                start_s = self._starts_s[task_id] + moved_s
                if start_s > until_s or self._behind[window.id] & self._unfinished_bits:
                    break
                if task_id not in placed.starts_s and latest_s + moved_s >= placed.given.now_s:
                    yield from self._of(
                        self._network.tasks[task_id], start_s, latest_s + moved_s, {}
                    )

    def _of(
        self, task: Task, start_s: float, latest_s: float, ends_s: Mapping[str, float]
    ) -> Iterator[Booking]:
        end_s = ends_s.get(task.id, start_s + task.duration_s)
        step_id = task.reserved_for or task.id
        for device in task.devices:
            yield Booking(device, start_s, latest_s, end_s, step_id)
        for stay in self._network.arrivals.get(task.id, ()):
            planned_s = self._ends_s[stay.leaves] if stay.leaves else self._makespan_s
            end_s = ends_s.get(stay.leaves or "", start_s + planned_s - self._starts_s[task.id])
            yield Booking(stay.site, start_s, latest_s, end_s, step_id)

    def _file(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._behind[task.id] = 0
            for earlier in task.after:
                self._behind[task.id] |= self._behind[earlier] | self._bits.get(earlier, 0)
            if task.open_ended:
                self._bits[task.id] = 1 << len(self._bits)
        self._unfinished_bits = (1 << len(self._bits)) - 1
        far: defaultdict[str, dict[str, Deadline]] = defaultdict(dict)
        found = deadlines(tasks, self._starts_s, self._ends_s, {})
        for task in tasks:
            if task.devices and (deadline := found.get(task.id)):
                series = self._filed[task.id] = self._series[deadline.window.id]
                far[series][task.id] = deadline
        self._far = {task.id: far[task.id] for task in tasks if task.id in far}
