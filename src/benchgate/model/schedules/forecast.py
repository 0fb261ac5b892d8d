"""When the next tasks of a running plan should start, given what has really happened."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from math import inf
from typing import NamedTuple

from benchgate.model.plans.scheduling import Busy, Task
from benchgate.model.schedules.horizon import Horizon
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.placement import Conditions, Placement
from benchgate.model.schedules.repair import repaired
from benchgate.model.schedules.timeline import timelines_of

CAUTIONS = (0.2, 0.1, 0)
"""By how much a device may be off its estimates. The first that costs no window is allowed for."""
DECISIONS_BEFORE_RETRYING = 8
SHARES = (0.25, 0.6, 1)
MAX_HOLDS = 6
MAX_HOLDS_WITHOUT_ROOM = 50
EFFORT = 12
CAUTIOUS_EFFORT = 4
"""How many times a forecast may place each task again."""
MIN_USE_S = 0.002
"""A task of no duration would seem to lose nothing if a long one took its device first."""
FRESH_S = 0.25
"""A forecast is made again when what it foresaw is overdue by this much."""


class Forecast(NamedTuple):
    placed: Placement
    good_until_s: float


class Forecaster:
    """It keeps its forecasts until something happens, or fails to."""

    def __init__(
        self, network: Network, starts_s: Mapping[str, float], simulated: Collection[str]
    ) -> None:
        self.horizon = Horizon(network)
        self.running: dict[str, float] = {}
        self.ended_s: dict[str, float] = {}
        self.busy: list[Busy] = []
        self._network, self._starts_s = network, starts_s
        self.spent_s = dict.fromkeys(simulated, (0.0, 0.0))
        """The time that each has taken, and the time that it was expected to."""
        self._last_windows = {
            first: task_id
            for task_id, first in network.series(starts_s).items()
            if network.tasks[task_id].within_s is not None and first != task_id
        }
        self._level = self._decisions_at_level = 0
        self._forecasts: dict[float, Forecast] = {}
        self._decided: Placement | None = None

    def start(self, task: Task, at_s: float) -> None:
        self.running[task.id] = at_s
        self.horizon.reach(task.id, always=bool(task.devices))
        self.forget()

    def finish(self, task: Task, at_s: float) -> None:
        self.ended_s[task.id] = at_s
        started_s = self.running.pop(task.id, None)
        if started_s is not None and task.devices and task.devices[0] in self.spent_s:
            taken_s, expected_s = self.spent_s[device := task.devices[0]]
            self.spent_s[device] = taken_s + at_s - started_s, expected_s + task.duration_s
        self.horizon.finish(task.id)
        self.forget()

    def avoid(self, busy: list[Busy]) -> None:
        if busy != self.busy:
            self.busy = busy
            self.forget()

    def forget(self) -> None:
        self._forecasts.clear()

    def likely(self, now_s: float) -> Placement:
        return self._forecast(now_s, 0)

    def cautious(self, now_s: float) -> Placement:
        """The one to act on. Later forecasts begin from its order."""
        if not self._network.has_windows:
            return self.likely(now_s)
        if not self._forecasts:
            self._decisions_at_level += 1
            if self._level and self._decisions_at_level > DECISIONS_BEFORE_RETRYING:
                self._level, self._decisions_at_level = self._level - 1, 0
        placed = self._forecast(now_s, CAUTIONS[self._level])
        while placed.missed and len(placed.missed) > len(self.likely(now_s).missed):
            self._level, self._decisions_at_level = self._level + 1, 0
            placed = self._forecast(now_s, CAUTIONS[self._level])
        if placed is not self._decided:
            self._decided = placed
            # Tasks that fit will be found to fit again, if they are placed in order of start.
            self.horizon.reorder(placed.order if placed.missed else placed.by_start())
        return placed

    def _forecast(self, now_s: float, caution: float) -> Placement:
        known = self._forecasts.get(caution)
        if known and known.placed.given.now_s <= now_s <= known.good_until_s:
            return known.placed
        self.horizon.fill()
        near = self.horizon.tasks
        running = {each for each in near if each in self.running}
        order = sorted(near.values(), key=lambda task: task.id not in running)
        lasts = ((each, self._last_windows[each]) for each in near if each in self._last_windows)
        durations_s = self._durations_s(order, now_s, 1 + caution)
        given = Conditions(
            durations_s=durations_s,
            busy=timelines_of(self.busy),
            shares=SHARES,
            max_holds=MAX_HOLDS,
            guide_s=self._starts_s,
            now_s=now_s,
            ended_s=self.ended_s,
            running=running,
            early_s=_early_s(order, durations_s, caution) if caution else {},
            # Only the schedule knows whether a series fits that goes on beyond the horizon.
            in_turn={each for each, last in lasts if last not in near and each not in running},
        )
        effort = (CAUTIOUS_EFFORT if caution else EFFORT) * len(order)
        placed = repaired(self._network, order, given, effort)
        if placed.missed and not caution:  # In a crowded plan, to seek room can cost a window.
            given = given._replace(shares=(1,), max_holds=MAX_HOLDS_WITHOUT_ROOM)
            tight = repaired(self._network, order, given, effort)
            placed = min(placed, tight, key=lambda each: len(each.missed))
        next_s = (placed.ends_s[i] if i in running else placed.starts_s[i] for i in near)
        self._forecasts[caution] = Forecast(placed, min(next_s, default=inf) + FRESH_S)
        return placed

    def _durations_s(self, tasks: list[Task], now_s: float, factor: float) -> dict[str, float]:
        factors: defaultdict[str, float] = defaultdict(lambda: factor)
        for device, (taken_s, expected_s) in self.spent_s.items():
            if taken_s < expected_s / 2:
                factors[device] *= taken_s / expected_s
        durations_s = {}
        for task in tasks:
            duration_s = task.duration_s * (factors[task.devices[0]] if task.devices else 1)
            if task.id in self.running:
                # What is overdue is expected to take as long again as it is late.
                duration_s = abs(self.running[task.id] + duration_s - now_s)
            durations_s[task.id] = max(duration_s, MIN_USE_S) if task.devices else duration_s
        return durations_s


def _early_s(
    order: list[Task], durations_s: Mapping[str, float], caution: float
) -> dict[str, float]:
    """How much sooner each window opens, if the device before it is quick instead of slow."""
    spread = 2 * caution / (1 + caution)
    ends_s: dict[str, float] = {}
    opens_s = {}
    for task in order:
        if task.within_s is not None:
            opens_s[task.id] = max((ends_s.get(each, 0) for each in task.since), default=0)
        if task.eager:
            ends_s[task.id] = max((ends_s.get(each, 0) for each in task.after), default=0)
        else:
            ends_s[task.id] = durations_s[task.id] * spread
    return opens_s
