"""Random problems, and a check of a schedule that shares no code with the scheduler."""

from itertools import combinations
from math import inf
from random import Random

from benchgate.model.plans.scheduling import Busy, Problem, Solution, Stay, Task

TOLERANCE_S = 0.01


def random_problem(seed: int, branches: int = 3, steps: int = 6, busy: bool = True) -> Problem:
    """Branches with waits, windows, visits to sites, steps of no duration, and a few joins."""
    random, tasks, stays = Random(seed), [], []

    def add(after, duration_s, devices):
        if tasks and random.random() < 0.12:
            after = tuple({*after, random.choice(tasks).id} - {""})
        after, within_s, since = tuple(sorted(after)), None, ()
        if random.random() < (0.35 if devices else 0.05):
            within_s = random.choice([5, 30, 120])
            since = after if random.random() < 0.7 else after[-1:]
        name = f"t{len(tasks)}"
        tasks.append(Task(name, duration_s, after, devices, within_s, since, not devices))
        return (name,)

    for _ in range(branches):
        last = ()
        for _ in range(random.randint(1, steps)):
            kind, device = random.random(), random.choice("abc")
            if kind < 0.25:
                last = add(last, random.choice([0, 40, 300]), ())
            elif kind < 0.5:
                move_s = random.choice([0, 10])
                arrives = add(last, move_s, ("arm", device))
                last = add(
                    add(arrives, random.choice([0, 25, 60]), (device,)), move_s, ("arm", device)
                )
                stays.append(Stay(f"{device}/tray", arrives[0], last[0]))
            else:
                last = add(last, random.choice([0, 7.3, 20, 90]), (device,))
    others = []
    for _ in range(random.choice([0, 0, 3]) if busy else 0):
        start_s = random.uniform(0, 300)
        resource = random.choice(["a", "b", "arm", "a/tray"])
        others.append(Busy(resource, start_s, start_s + random.uniform(1, 80), "another plan"))
    return Problem(tuple(tasks), tuple(stays), tuple(others))


def missed_windows(problem: Problem, starts_s, ends_s) -> list[str]:
    return [
        task.id
        for task in problem.tasks
        if task.within_s is not None
        and starts_s[task.id] - max((ends_s[each] for each in task.since), default=0)
        > task.within_s + TOLERANCE_S
    ]


def check_times(problem: Problem, starts_s, ends_s) -> None:
    """Everything but the windows."""
    spans = {}
    for task in problem.tasks:
        ready_s = max((ends_s[each] for each in task.after), default=0)
        assert starts_s[task.id] >= ready_s - TOLERANCE_S, task
        assert not task.eager or starts_s[task.id] <= ready_s + TOLERANCE_S, task
        for device in task.devices:
            spans.setdefault(device, []).append((starts_s[task.id], ends_s[task.id], task))
    for stay in problem.stays:
        span = (starts_s.get(stay.arrives, -inf), ends_s.get(stay.leaves, inf), stay)
        spans.setdefault(stay.site, []).append(span)
    for on_one in spans.values():
        for one, other in combinations(on_one, 2):
            assert min(one[1] - other[0], other[1] - one[0]) <= TOLERANCE_S, (one, other)
    for busy in problem.busy:
        for start_s, end_s, user in spans.get(busy.resource, ()):
            assert min(end_s - busy.start_s, busy.end_s - start_s) <= TOLERANCE_S, (user, busy)


def check(problem: Problem, solution: Solution) -> float:
    """Gives the makespan."""
    starts_s, tasks = solution.starts_s, {task.id: task for task in problem.tasks}
    ends_s = {each: starts_s[each] + tasks[each].duration_s for each in tasks}
    check_times(problem, starts_s, ends_s)
    assert not missed_windows(problem, starts_s, ends_s)
    assert sorted(solution.order) == sorted(tasks)
    done, free_s = set(), {}
    on_site = {stay.site: stay for stay in problem.stays if stay.arrives is None}
    last_s = 0
    for task in map(tasks.get, solution.order):
        assert done.issuperset(task.after), task
        assert (
            starts_s[task.id]
            >= max([last_s, *(free_s.get(d, 0) for d in task.devices)]) - TOLERANCE_S
        )
        for stay in problem.stays:
            if stay.arrives == task.id:
                assert on_site.setdefault(stay.site, stay) is stay, stay
            if stay.leaves == task.id:
                del on_site[stay.site]
        done.add(task.id)
        last_s = starts_s[task.id]
        free_s |= dict.fromkeys(task.devices, ends_s[task.id])
    return max(ends_s.values(), default=0)
