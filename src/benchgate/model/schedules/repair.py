"""Changing the order of a running plan's next tasks, to keep as many windows as can be kept."""

from collections.abc import Iterator, Sequence

from benchgate.model.plans.scheduling import Task
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.placement import Conditions, Placement

MAX_REPAIRS = 3


def repaired(network: Network, order: Sequence[Task], given: Conditions, effort: int) -> Placement:
    """A task whose window is in danger goes first, if that leaves less in danger."""
    best = Placement(network, order, given, effort, strict=False)
    tried: set[str] = set()
    for _ in range(MAX_REPAIRS):
        task_id = next((each for each in _hindered(best) if each not in tried), None)
        if task_id is None:
            break
        tried.add(task_id)
        other = Placement(network, _put_first(best, task_id), given, effort, strict=False)
        best = min(best, other, key=_danger)
    return best


def _danger(placed: Placement) -> tuple[int, int, int]:
    used_s = (placed.starts_s[task.id] - placed.opens_s(task) for task in placed.missed)
    late_s = sum(used_s) - sum(task.within_s or 0 for task in placed.missed)
    return len(placed.missed), round(late_s), len(placed.tight)


def _hindered(placed: Placement) -> Iterator[str]:
    """The tasks in danger that wait for one which could give way."""
    given = placed.given
    for task in (*placed.missed, *placed.tight):
        for _, (by, resource) in placed.waits_of(task.id):
            movable = resource and isinstance(by, str) and by not in given.running
            # One that is only tight can wait for help until what is in its way is about to start.
            if movable and (task in placed.missed or placed.starts_s[str(by)] <= given.now_s):
                yield task.id
                break


def _put_first(placed: Placement, task_id: str) -> list[Task]:
    """The rest still take any gaps that it leaves."""
    first = {task_id, *placed.given.running}
    for task in reversed(placed.order):
        if task.id in first:
            first.update(task.after)
    return sorted(placed.order, key=lambda task: task.id not in first)
