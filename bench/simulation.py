"""Plans that follow their timetables on a simulated clock, with no server and no device."""

import heapq
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from math import inf

from msgspec.structs import replace

from benchgate.model.plans.schedule import Frontier
from benchgate.model.plans.scheduling import Busy, Problem, Solution, Task
from benchgate.model.plans.timetable import Booking, Timetable

MAX_IDLE_TURNS = 1000


def tasks_to_follow(problem: Problem, solution: Solution) -> list[Task]:
    """In the solution's order, and with the order of stays in their `after`."""
    tasks = {task.id: task for task in problem.tasks}
    places = {task_id: place for place, task_id in enumerate(solution.order)}
    stays = sorted(problem.stays, key=lambda stay: (stay.site, places.get(stay.arrives, -1)))
    for first, second in pairwise(stays):
        task = tasks[second.arrives] if first.site == second.site else None
        if task and first.leaves not in (task.id, *task.after):
            tasks[task.id] = replace(task, after=(*task.after, first.leaves))
    return [tasks[task_id] for task_id in solution.order]


def busy_with(booked: Booking) -> Busy:
    return Busy(booked.resource, booked.start_s, booked.end_s, booked.step_id, booked.slack_s)


class RunningPlan:
    def __init__(
        self, problem: Problem, solution: Solution, simulated: Collection[str] = ()
    ) -> None:
        tasks = tasks_to_follow(problem, solution)
        self.tasks = {task.id: task for task in tasks}
        self.timetable = Timetable(tasks, problem.stays, solution.starts_s, simulated)
        self.frontier = Frontier({task.id: task.after for task in tasks})
        self.starts_s: dict[str, float] = {}
        self.ends_s: dict[str, float] = {}

    def start_one(self, now_s: float, busy: Sequence[Busy]) -> tuple[Task | None, float]:
        """A task that has started now, or else when to ask again."""
        next_s = inf
        ready = (self.tasks[each] for each in self.frontier.steps if each not in self.starts_s)
        for task in sorted(ready, key=lambda task: not task.eager):
            at_s = now_s if task.eager else self.timetable.release_s(task.id, now_s, busy)
            if at_s <= now_s:
                self.starts_s[task.id] = now_s
                self.timetable.started(task.id, now_s)
                return task, now_s
            next_s = min(next_s, at_s)
        return None, next_s

    def finish(self, task_id: str, now_s: float) -> None:
        self.ends_s[task_id] = now_s
        self.timetable.finished(task_id, now_s)
        self.frontier.finish(task_id)


def run(plans: Sequence[RunningPlan], takes_s: Callable[[Task], float]) -> float:
    """Gives the time at which all have ended. Each plan gives way to the bookings of those before.

    A step that finds its device in another plan's use waits for it, as it would in a lab.
    """
    now_s, idle_turns = 0.0, 0
    ends: list[tuple[float, int, str]] = []
    users: dict[str, tuple[int, float]] = {}
    while any(plan.frontier.steps for plan in plans):
        next_s, busy = inf, []
        for number, plan in enumerate(plans):
            while (started := plan.start_one(now_s, busy))[0]:
                task = started[0]
                others = (users[d][1] for d in task.devices if d in users and users[d][0] != number)
                start_s = plan.starts_s[task.id] = max([now_s, *others])
                end_s = start_s + takes_s(task)
                users |= dict.fromkeys(task.devices, (number, end_s))
                heapq.heappush(ends, (end_s, number, task.id))
            next_s = min(next_s, started[1])
            if plan is not plans[-1]:
                booked = plan.timetable.bookings(now_s)
                busy = busy + [busy_with(each) for each in booked]
        if ends and ends[0][0] <= next_s:
            now_s, number, task_id = heapq.heappop(ends)
            plans[number].finish(task_id, now_s)
            idle_turns = 0
        elif next_s == inf or (idle_turns := idle_turns + 1) > MAX_IDLE_TURNS:
            raise RuntimeError(f"Nothing has started since before {now_s:.0f} s, and nothing will.")
        else:
            now_s = next_s
    return now_s
