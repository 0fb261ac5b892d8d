"""Finding a good schedule without a solver, and making the most of one that a solver found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import inf

from benchgate.model.plans.scheduling import Problem, Task
from benchgate.model.schedules.network import EPSILON_S, Network
from benchgate.model.schedules.placement import Conditions, Placement
from benchgate.model.schedules.timeline import timelines_of

NEAR_ENOUGH = 1.03
"""A makespan within this factor of a lower bound needs no solver."""
NOT_WORTH_SAVING_S = 5
SLACK_MAY_COST = 1.01
ROOMY = (0.5, 1)
"""The shares of their windows that tasks should use, since the durations are only estimates."""


class Search:
    """Making one does the quick search, in time that is about linear in the size of the plan."""

    def __init__(self, problem: Problem) -> None:
        self.network = Network(problem.tasks, problem.stays)
        self._given = Conditions(self.network.durations_s, timelines_of(problem.busy))
        self._listed = list(self.network.tasks.values())
        self.best = self._placed(self._listed)
        """The shortest that keeps every window, or else one that shows a miss."""
        for order in self._other_orders():
            if self.settled:
                break
            other = self._placed(order)
            if other.keeps_windows and other.makespan_s < self.makespan_s - EPSILON_S:
                self.best = other

    @property
    def makespan_s(self) -> float:
        return self.best.makespan_s if self.best.keeps_windows else inf

    @property
    def settled(self) -> bool:
        """Whether a solver could add nothing that is worth having."""
        if not self.best.keeps_windows:
            return self.impossible is not None
        enough_s = max(self.bound_s * NEAR_ENOUGH, self.bound_s + NOT_WORTH_SAVING_S)
        return self.makespan_s <= enough_s

    @property
    def impossible(self) -> Placement | None:
        """One that misses a window although the plan's tasks never wait for each other's turns."""
        return (
            self._unhindered if self._unhindered.missed and not self._unhindered.guessed else None
        )

    @cached_property
    def bound_s(self) -> float:
        """No schedule is shorter."""
        unhindered = self._unhindered
        if unhindered.guessed or unhindered.missed:
            unwindowed = self._given._replace(exclusive=False, shares=(inf,))
            unhindered = self._placed(self._listed, unwindowed)
        if not unhindered.keeps_windows:
            return 0
        if unhindered is self.best:
            return unhindered.makespan_s
        return max(unhindered.makespan_s, *_loads_s(self.network, unhindered.starts_s), 0)

    def follow(self, starts_s: Mapping[str, float]) -> Placement:
        """Tasks in the order of another schedule, each as early as it can be."""
        given = self._given._replace(guide_s=starts_s)
        return self._placed(self.network.by_start(starts_s), given)

    def polished(self, best: Placement) -> Placement:
        """With waits ended sooner, and then with room in its windows, if those cost little."""
        if best.contended and (late_s := self._after_waits_s(best)):
            starts_s = best.starts_s | {i: best.starts_s[i] - s for i, s in late_s.items()}
            sooner = self.follow(starts_s)
            as_good = sooner.keeps_windows and sooner.makespan_s <= best.makespan_s + EPSILON_S
            if as_good and sum(self._after_waits_s(sooner).values()) < sum(late_s.values()):
                best = sooner
        if self.network.has_windows and (best.contended or self._given.busy):
            given = self._given._replace(guide_s=best.starts_s, shares=ROOMY, max_holds=20)
            roomy = self._placed(self.network.by_start(best.starts_s), given)
            if roomy.keeps_windows and roomy.makespan_s <= best.makespan_s * SLACK_MAY_COST:
                best = roomy
        return best

    @cached_property
    def _unhindered(self) -> Placement:
        if not self.best.contended:
            return self.best
        return self._placed(self._listed, self._given._replace(exclusive=False))

    def _other_orders(self) -> Iterator[list[Task]]:
        network = self.network
        yield network.ordered(lambda _, listed: -listed)  # One branch after another.
        yield network.ordered(lambda task, _: -network.tails_s[task.id])
        yield network.ordered(lambda task, listed: listed if task.within_s is None else -listed)

    def _placed(self, order: Sequence[Task], given: Conditions | None = None) -> Placement:
        effort = 10_000 + 8 * len(order)
        return Placement(self.network, order, given or self._given, effort, strict=True)

    def _after_waits_s(self, placed: Placement) -> dict[str, float]:
        """How much longer than asked each wait lasts, by the task that ends it."""
        late_s, tasks = {}, self.network.tasks
        for task in tasks.values():
            last = max(task.after, key=placed.end_s, default=None)
            if last and tasks[last].eager and tasks[last].duration_s:
                late_s[task.id] = placed.starts_s[task.id] - placed.end_s(last)
        return {task_id: each for task_id, each in late_s.items() if each > EPSILON_S}


def _loads_s(network: Network, earliest_s: Mapping[str, float]) -> Iterator[float]:
    """Bounds on the makespan: the uses of one device or site come one after another."""
    uses: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)
    tails_s, durations_s = network.tails_s, network.durations_s
    for task in network.tasks.values():
        for device in task.devices:
            uses[device].append(
                (earliest_s[task.id], task.duration_s, tails_s[task.id] - task.duration_s)
            )
        for stay in network.departures.get(task.id, ()):
            arrives = str(stay.arrives)
            length_s = task.duration_s + (durations_s[arrives] if arrives != task.id else 0)
            uses[stay.site].append(
                (earliest_s[arrives], length_s, tails_s[task.id] - task.duration_s)
            )
    for on_one in uses.values():
        for facing in (on_one, [use[::-1] for use in on_one]):
            load_s, least_after_s = 0.0, inf
            for before_s, length_s, after_s in sorted(facing, reverse=True):
                load_s, least_after_s = load_s + length_s, min(least_after_s, after_s)
                yield before_s + load_s + least_after_s
