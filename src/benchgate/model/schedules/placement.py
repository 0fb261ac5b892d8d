"""Giving tasks their times, one after another.

Each task takes the first gap in which its devices and sites are free. If that is too late for its
window, the task that opens the window is held back, and all from there on are placed again. Holds
only grow, and none is longer than it must be. So if any schedule starts the tasks in the given
order, this ends with one that starts each of them no later.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from benchgate.model.plans.scheduling import Busy, Task
from benchgate.model.schedules.network import EPSILON_S, Network
from benchgate.model.schedules.timeline import Cause, Timeline

LENT_SHARE = 0.75
"""So much of a window may be used to leave room in a later one."""
MAX_GAPS = 32
"""After so many gaps that are too short, a task goes behind the rest of its own plan's."""


class Conditions(NamedTuple):
    durations_s: Mapping[str, float]
    busy: Mapping[str, Timeline]
    shares: tuple[float, ...] = (1,)
    """How much of its window a task may use. The next share applies where one cannot be had."""
    max_holds: int = 200
    """A window that asks for more may be chasing another, and moves on to the next share."""
    guide_s: Mapping[str, float] | None = None
    """The starts of a good schedule. They say which to hold, of several that open one window."""
    now_s: float = 0
    ended_s: Mapping[str, float] = {}
    running: Collection[str] = ()
    """These stand first in the order, and their durations are what is left of them."""
    early_s: Mapping[str, float] = {}
    """How much sooner than it seems each of these windows may open. The last share ignores that."""
    in_turn: Collection[str] = ()
    """These overtake none of the tasks that stand before them in the network."""
    exclusive: bool = True
    """If not, the plan's own tasks never stand in each other's way. That gives a lower bound."""


class Hold(NamedTuple):
    until_s: float
    cause: Cause | None = None
    for_window: tuple[str, int] | None = None
    """The task whose window it keeps, and the number of the share."""


class Placement:
    """`effort` limits how many tasks it places again. With `strict`, it ends at the first miss."""

    def __init__(
        self, network: Network, order: Sequence[Task], given: Conditions, effort: int, strict: bool
    ) -> None:
        self.network, self.order, self.given, self.effort = network, order, given, effort
        self.starts_s: dict[str, float] = {}
        self.ends_s: dict[str, float] = {}
        self.causes: dict[str, Cause | None] = {}
        self.missed: list[Task] = []
        self.tight: list[Task] = []
        """The tasks that use more than the first share of their windows, missed or not."""
        self.contended = False
        """Whether one of the tasks ever stood in another's way."""
        self.guessed = False
        """Whether it chose among tasks to hold, or gave up, so that a miss proves nothing."""
        self._places = {task.id: place for place, task in enumerate(order)}
        windowed = (task.id for task in order if task.within_s is not None)
        self._windowed = set(windowed).difference(given.running) if given.busy else set()
        self._holds: dict[str, Hold] = {}
        self._asked: Counter[tuple[str, int]] = Counter()
        self._first_share: dict[str, int] = {}
        self._taken: defaultdict[str, Timeline] = defaultdict(Timeline)
        self._added: list[tuple[int, Timeline, int]] = []
        place = 0
        while place < len(order) and not (strict and (self.missed or self.effort < 0)):
            back = self._place(order[place], place)
            if back is None:
                place += 1
            else:
                self.effort -= place - back + 1
                self._undo(place := back)
        self.keeps_windows = place == len(order) and not self.missed
        self.guessed |= self.effort < 0

    @property
    def makespan_s(self) -> float:
        return max(self.ends_s.values(), default=0)

    def end_s(self, task_id: str) -> float:
        return self.ends_s[task_id] if task_id in self._places else self.given.ended_s[task_id]

    def opens_s(self, task: Task) -> float:
        return max(map(self.end_s, task.since)) if task.since else 0

    def by_start(self) -> list[Task]:
        return sorted(self.order, key=lambda task: self.starts_s[task.id])

    def first_gap_s(self, task: Task) -> float:
        """When one more task, which waits for none, would be in nobody's way."""
        return self._first_gap(task, self.given.now_s, None, task.duration_s)[0]

    def waits_of(self, task_id: str) -> Iterator[tuple[str, Cause]]:
        """A task with what it waits for, then that with what it waits for, and so on."""
        while cause := self.causes[task_id]:
            yield task_id, cause
            if not isinstance(cause.by, str) or self._places[cause.by] >= self._places[task_id]:
                return
            task_id = cause.by

    def _place(self, task: Task, place: int) -> int | None:
        """Gives the place to go back to, if an earlier task has to be held."""
        task_id, ends_s = task.id, self.ends_s
        start_s, last = self.given.now_s, None
        for earlier in task.after:
            if earlier in ends_s and ends_s[earlier] >= start_s:
                start_s, last = ends_s[earlier], earlier
        cause = Cause(last) if last else None
        hold = self._holds.get(task_id)
        if hold and hold.until_s > start_s:
            start_s, cause = hold.until_s, hold.cause
        if task_id in self.given.in_turn and (turn_s := self._turn_s(task_id, place)) > start_s:
            start_s, cause = turn_s, None
        length_s = self.given.durations_s[task_id]
        if task.devices or task_id in self.network.arrivals:
            start_s, cause = self._first_gap(task, start_s, cause, length_s)
        self.starts_s[task_id], ends_s[task_id] = start_s, start_s + length_s
        self.causes[task_id] = cause
        within_s = None if task_id in self.given.running else task.within_s
        if within_s is not None and (back := self._keep_window(task, within_s)) is not None:
            return back
        if self.given.exclusive:
            for device in task.devices:
                self._take(device, start_s, task_id, place)
        return self._end_stays(task_id, place) if task_id in self.network.departures else None

    def _turn_s(self, task_id: str, place: int) -> float:
        places = self.network.places
        before = (task.id for task in self.order[:place] if places[task.id] < places[task_id])
        return max(map(self.starts_s.__getitem__, before), default=0)

    def _first_gap(
        self, task: Task, start_s: float, cause: Cause | None, length_s: float
    ) -> tuple[float, Cause | None]:
        needs = [(device, length_s) for device in task.devices]
        for stay in self.network.arrivals.get(task.id, ()):
            needs.append((stay.site, length_s if stay.leaves else inf))
        gaps = 0
        while True:
            for resource, needed_s in needs:
                if clash := self._clash(resource, task.id, start_s, start_s + needed_s):
                    break
            else:
                return start_s, cause
            gaps += 1
            if gaps > MAX_GAPS and isinstance(clash[1], str):
                clash = self._taken[resource].last
            start_s, cause = clash[0], Cause(clash[1], resource)

    def _clash(
        self, resource: str, task_id: str, start_s: float, end_s: float
    ) -> tuple[float, str | Busy] | None:
        given = self.given
        if clash := self._taken[resource].clash(start_s, end_s):
            self.contended = True
        elif resource in given.busy and task_id not in given.running:
            # Work that is delayed moves what follows it, perhaps into a window of this plan's.
            may_delay = self._windowed <= {task_id}
            clash = given.busy[resource].clash(start_s, end_s, may_delay=may_delay)
        return clash

    def _take(self, resource: str, start_s: float, user: str, place: int) -> None:
        timeline = self._taken[resource]
        self._added.append((place, timeline, timeline.add(start_s, self.ends_s[user], user)))

    def _end_stays(self, task_id: str, place: int) -> int | None:
        """Only now is it known for how long the labware needs its site."""
        for stay in self.network.departures[task_id]:
            arrives = str(stay.arrives)
            if arrives not in self._places or arrives in self.given.running or self.effort < 0:
                continue
            start_s = self.starts_s[arrives]
            if clash := self._clash(stay.site, arrives, start_s, self.ends_s[task_id]):
                self._holds[arrives] = Hold(clash[0], Cause(clash[1], stay.site))
                return self._places[arrives]
            if self.given.exclusive:
                self._take(stay.site, start_s, task_id, place)
        return None

    def _keep_window(self, task: Task, within_s: float) -> int | None:
        shares = self.given.shares
        used_s = self.starts_s[task.id] - self.opens_s(task) - EPSILON_S
        certain_s = max(within_s - self.given.early_s.get(task.id, 0), 0)
        if used_s <= min(within_s * shares[0], certain_s):
            return None
        for number in range(self._first_share.get(task.id, 0), len(shares)):
            share = shares[number]
            allowed_s = within_s if share == 1 else min(within_s * share, certain_s)
            if used_s <= allowed_s or self.effort < 0:
                break
            if holds_s := self._holds_for(task, allowed_s, share):
                window = (task.id, number)
                self._asked[window] += 1
                if self._asked[window] > self.given.max_holds:
                    self.guessed = True
                    return self._start_again_without(window)
                self._holds |= {held: Hold(at_s, None, window) for held, at_s in holds_s.items()}
                return min(map(self._places.__getitem__, holds_s))
        if used_s > within_s:
            hold = self._holds.get(task.id)
            if hold and hold.for_window and task.id not in self._first_share and self.effort >= 0:
                return self._start_again_without(hold.for_window)  # The nearer window counts more.
            self._first_share[task.id] = len(shares)
            self.missed.append(task)
        self.tight.append(task)
        return None

    def _holds_for(self, task: Task, allowed_s: float, share: float) -> dict[str, float]:
        """Until when to hold which tasks, so that a window opens late enough, if any can be."""
        holds_s: dict[str, float] = {}
        enough = 0  # So many of the holds will do, if no earlier window can be moved.
        waits = (cause.by for _, cause in self.waits_of(task.id) if isinstance(cause.by, str))
        waits_for: str | None = task.id
        openers, opens_s = task.since, self.starts_s[task.id] - allowed_s
        while opener := self._opener(openers):
            self.effort -= 1
            while waits_for and self._places[waits_for] > self._places[opener.id]:
                waits_for = next(waits, None)
            if waits_for == opener.id:  # Holding it would hold the task itself for as long.
                break
            start_s = opens_s - self.given.durations_s[opener.id]
            if opener.eager:
                openers, opens_s = opener.after, start_s
                continue
            holds_s[opener.id] = start_s
            if opener.within_s is None or self._first_share.get(opener.id) == len(
                self.given.shares
            ):
                return holds_s
            opened_s = self.opens_s(opener)
            allowed_s = max(opener.within_s * share, self.starts_s[opener.id] - opened_s)
            if start_s <= opened_s + allowed_s + EPSILON_S:
                return holds_s
            if start_s <= opened_s + opener.within_s * LENT_SHARE:
                enough = len(holds_s)
            openers, opens_s = opener.since, start_s - allowed_s
        return dict(islice(holds_s.items(), enough))

    def _opener(self, task_ids: Sequence[str]) -> Task | None:
        """Of tasks whose last end opens a window, the one to hold."""
        given = self.given
        free = [each for each in task_ids if each in self._places and each not in given.running]
        if len(free) > 1:
            self.guessed = True
            starts_s = given.guide_s or self.starts_s
            free = [max(free, key=lambda each: starts_s[each] + given.durations_s[each])]
        return self.network.tasks[free[0]] if free else None

    def _start_again_without(self, window: tuple[str, int]) -> int:
        self._first_share[window[0]] = window[1] + 1
        self._holds.clear()
        self._asked.clear()
        return 0

    def _undo(self, place: int) -> None:
        while self._added and self._added[-1][0] >= place:
            _, timeline, at = self._added.pop()
            timeline.remove(at)
        for tasks in (self.missed, self.tight):
            while tasks and self._places[tasks[-1].id] >= place:
                tasks.pop()
