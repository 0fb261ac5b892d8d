"""Changing the order of a running plan's next tasks, to keep as many windows as can be kept."""

from collections.abc import Sequence

from benchgate.model.plans.scheduling import Busy, Task
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.placement import Conditions, Placement

MAX_REPAIRS = 3


def repaired(network: Network, order: Sequence[Task], given: Conditions, effort: int) -> Placement:
    """A task whose window is in danger goes first, if that leaves fewer in danger."""
    best = Placement(network, order, given, effort, strict=False)
    tried: set[tuple[str, bool]] = set()
    while len(tried) < MAX_REPAIRS and (repair := _next_repair(best, tried)):
        tried.add(repair)
        task_id, against_others = repair
        order, given = best.order, best.given
        if against_others:
            waiting = (each for each, _ in best.waits_of(task_id))
            given = given._replace(urgent={*given.urgent, *waiting})
        else:
            order = _put_first(best, task_id)
        other = Placement(network, order, given, effort, strict=False)
        if _danger(other) < _danger(best) and (not against_others or _saves(other, best)):
            best = other
    return best


def _danger(placed: Placement) -> tuple[int, int, int]:
    used_s = (placed.starts_s[task.id] - placed.opens_s(task) for task in placed.missed)
    late_s = sum(used_s) - sum(task.within_s or 0 for task in placed.missed)
    return len(placed.missed), round(late_s), len(placed.tight)


def _saves(other: Placement, best: Placement) -> bool:
    return len(other.missed) < len(best.missed)


def _next_repair(placed: Placement, tried: set[tuple[str, bool]]) -> tuple[str, bool] | None:
    """A task to help, and whether against other work.

    A window that would be missed does not give way to another plan's. Otherwise both might wait,
    and both be missed.
    """
    given = placed.given
    for task in (*placed.missed, *placed.tight):
        for _, (by, resource) in placed.waits_of(task.id):
            if isinstance(by, Busy):
                helps = task in placed.missed
            else:  # One that is only tight can wait until what is in its way is about to start.
                pressing = task in placed.missed or placed.starts_s[by] <= given.now_s
                helps = bool(resource) and pressing and by not in given.running
            if helps and (repair := (task.id, isinstance(by, Busy))) not in tried:
                return repair
    return None


def _put_first(placed: Placement, task_id: str) -> list[Task]:
    """The rest still take any gaps that it leaves."""
    first = {task_id, *placed.given.running}
    for task in reversed(placed.order):
        if task.id in first:
            first.update(task.after)
    return sorted(placed.order, key=lambda task: task.id not in first)
