"""Following a schedule while steps run early or late.

The schedule says only which task has precedence. Whenever something has happened, the next tasks
are placed afresh from the times at which the others really started and ended, and a task may start
when that forecast says so.
"""

from collections.abc import Collection, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from benchgate.model.plans.early_ends import with_reserves
from benchgate.model.plans.scheduling import Busy, Stay, Task
from benchgate.model.schedules.bookings import Booking, Bookings
from benchgate.model.schedules.forecast import Forecaster
from benchgate.model.schedules.network import Network

__all__ = ["Booking", "Timetable"]

SOON_S = 0.001
"""A task that is due so soon may start at once."""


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
        self._forecaster = Forecaster(network, starts_s, simulated)
        self._bookings = Bookings(network, starts_s)
        self._resources = {device for task in tasks for device in task.devices}
        self._resources |= {stay.site for stay in stays}
        ends_s = {each: starts_s[each] + length_s for each, length_s in network.durations_s.items()}
        makespan_s = max(ends_s.values(), default=0)
        self._scheduled_after_s = {each: makespan_s - end_s for each, end_s in ends_s.items()}
        self._tails_s = network.tails_s
        self._starts_s = starts_s
        self._reserves = {task.since[0]: task.id for task in tasks if task.reserved_for}
        self._users: dict[str, str] = {}
        """The task that has each device, from when it is released."""
        self._asked: set[str] = set()
        self._promised_s = inf
        """The earliest time that it has given since anything last happened."""

    def started(self, task_id: str, at_s: float) -> None:
        task, forecaster = self._network.tasks.get(task_id), self._forecaster
        if task and task_id not in forecaster.running and task_id not in forecaster.ended_s:
            forecaster.start(task, at_s)
            self._users |= dict.fromkeys(task.devices, task_id)
            self._promised_s = inf

    def finished(self, task_id: str, at_s: float) -> None:
        """Also for a task that never started. It ignores one that it does not know."""
        task = self._network.tasks.get(task_id)
        if task and task_id not in self._forecaster.ended_s:
            self._forecaster.finish(task, at_s)
            self._bookings.finish(task_id)
            self._free(task)
            self._promised_s = inf
            if task_id in self._reserves:
                self.finished(self._reserves[task_id], at_s)

    @property
    def begun(self) -> set[str]:
        return set(self._forecaster.running)

    def reordered(self, after: Mapping[str, list[str]], stays: Sequence[Stay]) -> "Timetable":
        """One for the tasks that are left, in another order. Any thread may call this."""
        known = self._network.tasks
        tasks = [
            replace(known[i], after=tuple(dict.fromkeys((*before, *known[i].since))))
            for i, before in after.items()
        ]
        ended = {each: Task(each) for task in tasks for each in task.since if each not in after}
        reserved = [
            replace(known[i], after=tuple(each for each in known[i].after if each in after))
            for until_id, i in self._reserves.items()
            if until_id in after
        ]
        stays = [*stays, *(s for e in reserved for s in self._network.arrivals.get(e.id, ()))]
        in_order = [*ended.values(), *with_reserves(tasks, reserved)]
        return Timetable(in_order, stays, {task.id: self._starts_s[task.id] for task in in_order})

    def take_over(self, other: "Timetable") -> None:
        """Learn what has happened from the one that it was `reordered` from."""
        for task_id, at_s in other._forecaster.ended_s.items():
            self.finished(task_id, at_s)
        for task_id, at_s in other._forecaster.running.items():
            self.started(task_id, at_s)
        self._forecaster.spent_s = other._forecaster.spent_s

    def misses(self, urgent: Collection[str], now_s: float) -> int:
        """How many windows it expects to miss. Urgent tasks that are not even near count as one."""
        placed, ended_s = self._forecaster.likely(now_s), self._forecaster.ended_s
        return len(placed.missed) + any(not (i in placed.starts_s or i in ended_s) for i in urgent)

    def release_s(self, task_id: str, now_s: float, busy: Sequence[Busy]) -> float:
        """When a task whose `after` have finished may start, or `inf` while its device is taken.

        An answer of `now_s` gives the task its devices, until it finishes or is asked about again.
        Of two plans, only one may be given the other's bookings, or each could wait for the other.
        """
        task = self._network.tasks[task_id]
        self._asked.add(task_id)
        if any(self._users.get(device, task_id) != task_id for device in task.devices):
            return inf
        self._forecaster.avoid(
            [b for b in busy if b.resource in self._resources and b.end_s > now_s]
        )
        if now_s >= self._promised_s:
            self._pass_over_unasked()
        due_s = self._due_s(task, now_s)
        if due_s <= now_s + SOON_S:
            self._users |= dict.fromkeys(task.devices, task_id)
            return now_s
        self._free(task)
        self._promised_s = min(self._promised_s, due_s)
        return due_s

    def foresight_s(self, now_s: float) -> float:
        """For how long from now other work is worth giving to `release_s`.

        That is twice as far as it looks, since it may have to put its tasks off.
        """
        return 2 * max(self._forecaster.likely(now_s).makespan_s - now_s, 0)

    def bookings(self, now_s: float, until_s: float = inf) -> list[Booking]:
        """Those that start by `until_s`. The time that it takes grows with their number."""
        if not self._network.has_windows:
            return []
        return list(self._bookings.until(until_s, self._forecaster.likely(now_s)))

    def remaining_s(self, now_s: float) -> float:
        near_s, durations_s = self._forecaster.likely(now_s).ends_s, self._network.durations_s
        ends_s = [end_s + self._tails_s[each] - durations_s[each] for each, end_s in near_s.items()]
        if near_s and not self._forecaster.horizon.complete:
            last = max(near_s, key=self._network.places.__getitem__)
            ends_s.append(near_s[last] + self._scheduled_after_s[last])
        return max(max(ends_s, default=0) - now_s, 0)

    def _free(self, task: Task) -> None:
        for device in task.devices:
            if self._users.get(device) == task.id:
                del self._users[device]

    def _pass_over_unasked(self) -> None:
        """A runner may ask about only some of many tasks. They must not wait for the others."""
        self._promised_s, forecaster = inf, self._forecaster
        ready = (task for task in forecaster.horizon.ready() if task.id not in forecaster.running)
        if unasked := {task.id for task in ready if not (task.eager or task.id in self._asked)}:
            forecaster.horizon.put_last(unasked)
            forecaster.forget()

    def _due_s(self, task: Task, now_s: float) -> float:
        forecaster, horizon = self._forecaster, self._forecaster.horizon
        alone = horizon.branches == 1 and not (self._network.has_windows or forecaster.busy)
        if alone or task.id in forecaster.running:
            return now_s
        if horizon.fill() | horizon.reach(task.id):
            forecaster.forget()
        placed = forecaster.cautious(now_s)
        if task.id not in placed.starts_s:
            return placed.first_gap_s(task)
        # Where nothing is under way or in the way, to wait would only move everything later.
        idle = not (forecaster.running or forecaster.busy)
        needless_s = min(placed.starts_s.values()) - placed.given.now_s if idle else 0
        return placed.starts_s[task.id] - needless_s
