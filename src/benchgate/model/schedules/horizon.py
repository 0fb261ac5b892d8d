"""The part of a running plan that is near enough to be looked at."""

import heapq
from collections import deque
from collections.abc import Iterable

from benchgate.model.plans.scheduling import Task
from benchgate.model.schedules.network import Network

MIN_TASKS = 12
TASKS_PER_BRANCH = 15
MAX_TASKS = 132
MAX_TASKS_WITH_EARLY = 160
"""A branch that runs far ahead of the schedule is looked at too."""


class Horizon:
    """Unfinished tasks, each with all that it comes after. None is behind an open-ended task."""

    def __init__(self, network: Network) -> None:
        self.tasks: dict[str, Task] = {}
        """In the order in which they should have their devices, which is valid for `after`."""
        self._network = network
        self._ids = list(network.tasks)
        self._followers = network.followers
        self._unfinished = {task.id: len(task.after) for task in network.tasks.values()}
        self._unseen = dict(self._unfinished)
        """For each task that is still beyond, how many of its `after` keep it there."""
        self._next = [network.places[i] for i, count in self._unseen.items() if not count]
        self.branches = len(self._next)
        """How many unfinished tasks wait for no other."""

    @property
    def complete(self) -> bool:
        return not self._unseen

    def fill(self) -> bool:
        """Take in the next tasks of the schedule. Says whether there were any to take."""
        before = len(self.tasks)
        size = min(MIN_TASKS + TASKS_PER_BRANCH * self.branches, MAX_TASKS)
        while self._next and len(self.tasks) < size:
            task_id = self._ids[heapq.heappop(self._next)]
            if task_id in self._unseen:
                self._admit(task_id)
        return len(self.tasks) > before

    def reach(self, task_id: str, *, always: bool = False) -> bool:
        """Take in a task that is ready before its time, with what follows it, if there is room."""
        if task_id not in self._unseen or not (always or len(self.tasks) < MAX_TASKS_WITH_EARLY):
            return False
        waiting = deque([task_id])
        for _ in range(TASKS_PER_BRANCH):
            waiting += self._admit(waiting.popleft())
            if not waiting or len(self.tasks) >= MAX_TASKS_WITH_EARLY:
                break
        return True

    def finish(self, task_id: str) -> None:
        task = self.tasks.pop(task_id, None)
        beyond = self._unseen.pop(task_id, None) is not None
        self.branches -= not self._unfinished.pop(task_id)
        if beyond or (task and task.open_ended):
            self._uncover(task_id)
        for follower in self._followers[task_id]:
            if follower in self._unfinished:
                self._unfinished[follower] -= 1
                self.branches += not self._unfinished[follower]

    def ready(self) -> list[Task]:
        return [task for task in self.tasks.values() if not self._unfinished[task.id]]

    def put_last(self, task_ids: set[str]) -> None:
        last = set(task_ids)
        for task in self.tasks.values():
            if not last.isdisjoint(task.after):
                last.add(task.id)
        self.reorder(sorted(self.tasks.values(), key=lambda task: task.id in last))

    def reorder(self, tasks: Iterable[Task]) -> None:
        self.tasks = {task.id: task for task in tasks}

    def _admit(self, task_id: str) -> list[str]:
        del self._unseen[task_id]
        task = self.tasks[task_id] = self._network.tasks[task_id]
        return [] if task.open_ended else self._uncover(task_id)

    def _uncover(self, task_id: str) -> list[str]:
        uncovered = []
        for follower in self._followers[task_id]:
            if follower in self._unseen:
                self._unseen[follower] -= 1
                if not self._unseen[follower]:
                    heapq.heappush(self._next, self._network.places[follower])
                    uncovered.append(follower)
        return uncovered
