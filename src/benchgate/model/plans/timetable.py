"""Following a schedule while steps run early or late.

The schedule gives only an order of precedence. Whenever something has happened, the next tasks
are placed afresh from the times at which the others really started and ended, and a task may start
when that forecast says so.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import NamedTuple

from benchgate.model.plans.scheduling import Busy, Stay, Task
from benchgate.model.schedules.bookings import Booking, Bookings
from benchgate.model.schedules.horizon import Horizon
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.placement import Conditions, Placement
from benchgate.model.schedules.repair import repaired
from benchgate.model.schedules.timeline import timelines_of

__all__ = ["Booking", "Timetable"]

CAUTION = 1.2
"""A device may take this much longer than its estimate."""
SHARES = (0.25, 0.6, 1)
MAX_HOLDS = 6
SOON_S = 0.001
"""A task that is due so soon may start at once."""
MIN_USE_S = 0.002
"""A task of no duration would seem to lose nothing if a long one took its device first."""
FRESH_S = 0.25
"""A forecast is made again when what it foresaw is overdue by this much."""


class Forecast(NamedTuple):
    placed: Placement
    good_until_s: float


class Timetable:
    """Time 0 is that of the schedule, at which a window with no `since` opens.

    `tasks` are in the schedule's order, and their `after` includes the order of stays. The devices
    in `simulated` are expected to go on beating their estimates as they have so far. Making one
    takes time in proportion to the plan's length, but using it does not.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        stays: Sequence[Stay],
        starts_s: Mapping[str, float],
        simulated: Collection[str] = (),
    ) -> None:
        self._network = network = Network(tasks, stays)
        self._starts_s = starts_s
        self._tails_s = network.tails_s
        self._makespan_s = max(
            (starts_s[i] + each for i, each in network.durations_s.items()), default=0
        )
        self._horizon = Horizon(network)
        self._bookings = Bookings(network, starts_s)
        self._devices = {device for task in tasks for device in task.devices}
        self._resources = self._devices | {stay.site for stay in stays}
        self._running: dict[str, float] = {}
        self._ended_s: dict[str, float] = {}
        self._users: dict[str, str] = {}
        """The task that has each device, from when it is released."""
        self._spent_s = dict.fromkeys(simulated, (0.0, 0.0))
        """The time that each has taken, and the time that it was expected to."""
        self._busy: list[Busy] = []
        self._forecasts: dict[bool, Forecast] = {}

    def started(self, task_id: str, at_s: float) -> None:
        task = self._network.tasks.get(task_id)
        if task and task_id not in self._running and task_id not in self._ended_s:
            self._running[task_id] = at_s
            self._users |= dict.fromkeys(task.devices, task_id)
            self._horizon.reach(task_id, always=bool(task.devices))
            self._forecasts.clear()

    def finished(self, task_id: str, at_s: float) -> None:
        """Also for a task that never started. It ignores one that it does not know."""
        task = self._network.tasks.get(task_id)
        if task is None or task_id in self._ended_s:
            return
        self._ended_s[task_id] = at_s
        started_s = self._running.pop(task_id, None)
        if started_s is not None and task.devices and task.devices[0] in self._spent_s:
            taken_s, expected_s = self._spent_s[task.devices[0]]
            self._spent_s[task.devices[0]] = (
                taken_s + at_s - started_s,
                expected_s + task.duration_s,
            )
        self._free(task)
        self._horizon.finish(task_id)
        self._bookings.finish(task_id)
        self._forecasts.clear()

    def release_s(self, task_id: str, now_s: float, busy: Sequence[Busy]) -> float:
        """When a task whose `after` have finished may start, or `inf` while its device is taken.

        An answer of `now_s` gives the task its devices, until it finishes or is asked about again.
        Of two plans, only one may be given the other's bookings, or each could wait for the other.
        """
        task = self._network.tasks[task_id]
        if any(self._users.get(device, task_id) != task_id for device in task.devices):
            return inf
        self._learn(
            [each for each in busy if each.resource in self._resources and each.end_s > now_s]
        )
        due_s = now_s if task_id in self._running else self._due_s(task, now_s)
        if due_s <= now_s + SOON_S:
            self._users |= dict.fromkeys(task.devices, task_id)
            return now_s
        self._free(task)
        return due_s

    def bookings(self, now_s: float, until_s: float = inf) -> list[Booking]:
        """Those that start by `until_s`. The time that it takes grows with their number."""
        if not self._network.has_windows:
            return []
        placed = self._forecast(now_s, cautious=False)
        return list(self._bookings.until(until_s, placed))

    def remaining_s(self, now_s: float) -> float:
        placed, durations_s = self._forecast(now_s, cautious=False), self._network.durations_s
        ends_s = [end_s + self._tails_s[i] - durations_s[i] for i, end_s in placed.ends_s.items()]
        if placed.order and not self._horizon.complete:
            last = max(placed.starts_s, key=self._network.places.__getitem__)
            ends_s.append(
                self._makespan_s + placed.ends_s[last] - durations_s[last] - self._starts_s[last]
            )
        return max(max(ends_s, default=0) - now_s, 0)

    def _free(self, task: Task) -> None:
        for device in task.devices:
            if self._users.get(device) == task.id:
                del self._users[device]

    def _learn(self, busy: list[Busy]) -> None:
        if busy != self._busy:
            self._busy = busy
            self._forecasts.clear()

    def _due_s(self, task: Task, now_s: float) -> float:
        if self._horizon.branches == 1 and not (self._network.has_windows or self._busy):
            return now_s
        self._horizon.fill()
        if task.id not in self._horizon.tasks:
            self._horizon.reach(task.id)
            if task.id not in self._horizon.tasks:
                return inf  # The horizon is full of tasks that do not need this one.
            self._forecasts.clear()
        placed = self._forecast(now_s, cautious=self._network.has_windows)
        # Where nothing is under way or in the way, to wait would only move everything later.
        idle = not (self._running or self._busy)
        needless_s = min(placed.starts_s.values()) - placed.given.now_s if idle else 0
        return placed.starts_s[task.id] - needless_s

    def _forecast(self, now_s: float, *, cautious: bool) -> Placement:
        known = self._forecasts.get(cautious)
        if known and known.placed.given.now_s <= now_s <= known.good_until_s:
            return known.placed
        self._horizon.fill()
        near = self._horizon.tasks
        running = {i for i in near if i in self._running}
        order = sorted(near.values(), key=lambda task: task.id not in running)
        given = Conditions(
            self._durations_s(order, now_s, CAUTION if cautious else 1),
            timelines_of(self._busy),
            SHARES,
            MAX_HOLDS,
            self._starts_s,
            now_s,
            self._ended_s,
            running,
        )
        placed = repaired(self._network, order, given)
        if cautious and placed.missed:
            plain = self._forecast(now_s, cautious=False)
            placed = plain if len(plain.missed) < len(placed.missed) else placed
        if cautious or not self._network.has_windows:
            self._horizon.reorder(sorted(placed.order, key=lambda task: placed.starts_s[task.id]))
        next_s = min(
            (placed.ends_s[i] if i in running else placed.starts_s[i] for i in near), default=inf
        )
        self._forecasts[cautious] = Forecast(placed, next_s + FRESH_S)
        return placed

    def _durations_s(self, tasks: list[Task], now_s: float, caution: float) -> dict[str, float]:
        paces: defaultdict[str, float] = defaultdict(lambda: caution)
        for device, (taken_s, expected_s) in self._spent_s.items():
            if taken_s < expected_s / 2:
                paces[device] *= taken_s / expected_s
        durations_s = {}
        for task in tasks:
            duration_s = task.duration_s * (paces[task.devices[0]] if task.devices else 1)
            if task.id in self._running:
                # What is overdue is expected to take as long again as it is late.
                duration_s = abs(self._running[task.id] + duration_s - now_s)
            durations_s[task.id] = max(duration_s, MIN_USE_S) if task.devices else duration_s
        return durations_s
