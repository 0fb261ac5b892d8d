"""A plan's tasks and stays, in the form in which they are scheduled."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from benchgate.model.plans.scheduling import Solution, Stay, Task

EPSILON_S = 1e-6
"""Times that differ by less are the same."""
MIN_ARRIVAL_S = 0.001
"""Stays of no length at one instant would have no order, and two plates could swap places."""


class Network:
    """It states as `after` what the stays imply, and has only the stays that begin in the plan."""

    def __init__(self, tasks: Sequence[Task], stays: Iterable[Stay]) -> None:
        self.tasks = {task.id: task for task in tasks}
        self.places = {task_id: place for place, task_id in enumerate(self.tasks)}
        self.arrivals: dict[str, list[Stay]] = {}
        self.departures: dict[str, list[Stay]] = {}
        implied: defaultdict[str, list[str]] = defaultdict(list)
        for on_site in self._by_site(stays):
            for earlier, later in _implied_order(on_site):
                if earlier and later and self.places[earlier] < self.places[later]:
                    implied[later].append(earlier)
            for stay in on_site:
                if stay.arrives:
                    self.arrivals.setdefault(stay.arrives, []).append(stay)
                    if stay.leaves:
                        self.departures.setdefault(stay.leaves, []).append(stay)
        for task_id, before in implied.items():
            task = self.tasks[task_id]
            self.tasks[task_id] = replace(task, after=tuple(dict.fromkeys((*task.after, *before))))
        for task in tasks:
            arrives = task.id in self.arrivals
            if arrives or (task.eager and task.devices):  # It has to wait for its turn.
                duration_s = max(task.duration_s, MIN_ARRIVAL_S if arrives else 0)
                self.tasks[task.id] = replace(
                    self.tasks[task.id], duration_s=duration_s, eager=False
                )
        self.durations_s = {task.id: task.duration_s for task in self.tasks.values()}
        self.has_windows = any(task.within_s is not None for task in tasks)

    @cached_property
    def followers(self) -> dict[str, list[str]]:
        followers: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task in self.tasks.values():
            for earlier in task.after:
                followers[earlier].append(task.id)
        return followers

    @cached_property
    def tails_s(self) -> dict[str, float]:
        """The least time from the start of each task to the end of the plan."""
        tails_s = dict(self.durations_s)
        for task in reversed(self.tasks.values()):
            for earlier in task.after:
                through_s = self.durations_s[earlier] + tails_s[task.id]
                tails_s[earlier] = max(tails_s[earlier], through_s)
        return tails_s

    def series(self, starts_s: Mapping[str, float]) -> dict[str, str]:
        """For each task of a schedule, the first of its series.

        In a series each task must start with the end of the one before, or within a window of it.
        So once the first has started, none can be put off for long.
        """
        firsts: dict[str, str] = {}
        for task in self.tasks.values():
            openers = task.after if task.eager else task.since
            opener = max(openers, key=lambda i: starts_s[i] + self.durations_s[i], default=None)
            firsts[task.id] = firsts[opener] if opener else task.id
        return firsts

    def ordered(self, rank: Callable[[Task, int], float]) -> list[Task]:
        """Each next task is the one of lowest rank among those whose `after` are all listed.

        `rank` is also told how many tasks were listed when this one became free.
        """
        tasks, order = list(self.tasks.values()), list[Task]()
        missing = {task.id: len(task.after) for task in tasks}
        free = sorted((rank(task, 0), self.places[task.id]) for task in tasks if not task.after)
        while free:
            order.append(tasks[heapq.heappop(free)[1]])
            for follower in self.followers[order[-1].id]:
                missing[follower] -= 1
                if not missing[follower]:
                    place = self.places[follower]
                    heapq.heappush(free, (rank(tasks[place], len(order)), place))
        return order

    def by_start(self, starts_s: Mapping[str, float]) -> list[Task]:
        """A task of no duration stands before a longer one that starts at the same time."""
        return self.ordered(
            lambda task, _: starts_s[task.id] + min(task.duration_s, MIN_ARRIVAL_S) / 2
        )

    def solution(self, starts_s: Mapping[str, float]) -> Solution:
        order = [task.id for task in self.by_start(starts_s)]
        return Solution({task_id: starts_s[task_id] for task_id in order}, order)

    def _by_site(self, stays: Iterable[Stay]) -> Iterable[list[Stay]]:
        """Each site's stays in order. Two are one if a single task ends one and begins the next."""
        known = [
            Stay(stay.site, *(i if i in self.tasks else None for i in (stay.arrives, stay.leaves)))
            for stay in stays
        ]
        known.sort(key=lambda stay: self.places[stay.arrives] if stay.arrives else -1)
        sites: defaultdict[str, list[Stay]] = defaultdict(list)
        for stay in known:
            on_site = sites[stay.site]
            if on_site and stay.arrives and on_site[-1].leaves == stay.arrives:
                on_site[-1] = replace(on_site[-1], leaves=stay.leaves)
            elif stay.arrives or stay.leaves:
                on_site.append(stay)
        return sites.values()


def _implied_order(on_site: list[Stay]) -> Iterable[tuple[str | None, str | None]]:
    """What is there already leaves before any other comes, and what remains comes last."""
    for stay in on_site:
        yield stay.arrives, stay.leaves
        if not on_site[0].arrives:
            yield on_site[0].leaves, stay.arrives
        if not on_site[-1].leaves:
            yield stay.leaves, on_site[-1].arrives
