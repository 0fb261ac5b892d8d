"""One plan's state. Every change to it passes through here, and on to the journal."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.plans import StoredPlan, plan_changed, plan_step_changed
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run, resolution_of
from benchgate.model.plans.choices import Attempt
from benchgate.model.plans.schedule import Frontier
from benchgate.model.plans.state import (
    FINISHED,
    MAX_OVERRUNS,
    Overrun,
    PlanState,
    Schedule,
    StepState,
    StepStatus,
    tallied,
)
from benchgate.model.roles import SERVER
from benchgate.model.steps import StepRecord
from benchgate.platform import seconds_since

OVERRUN_S = 0.5
"""A step takes a moment to start. A longer delay after a wait is recorded."""


def attempt_of(run: Run, steps: list[StepRecord]) -> Attempt:
    resolution = resolution_of(run.record)
    return Attempt(steps, resolution.outcome if resolution else None, run.metadata)


async def stored_attempt(runs: Runs, run_id: str) -> Attempt:
    run = await runs.fetch(run_id)
    return attempt_of(run, await runs.steps_of(run))


class PlanRecord:
    """It can be made on any thread. A plan that has ended needs no schedule.

    A `set_` method changes what callers see. A `save_` method also writes it, without waiting.
    """

    def __init__(
        self, stored: StoredPlan, journal: Journal, schedule: Schedule[str] | None = None
    ) -> None:
        self.number, self.outline, state, self.steps = stored
        self.plan_id = state.plan_id
        self.schedule: Schedule[str] = schedule or Schedule({}, {}, {}, {})
        self.frontier = Frontier(self.schedule.after)
        self.counts: Counter[StepStatus] = Counter()
        self.open_steps: dict[str, int] = {}
        """The number of each step that is under way or in trouble."""
        self.used_devices: dict[str, str] = {}
        """For each device on which it has had a run, the step of the latest."""
        self.started_s: dict[str, float] = {}
        """When each running step or any wait began, on the monotonic clock."""
        self.resting = asyncio.Event()
        """Set while the plan has ended, or will not move without a person."""
        self._journal = journal
        self._skipped_moves = 0
        self._not_begun: Counter[str] = Counter()
        """For each wait, how many of the steps that come after it have not begun."""
        self._lapsed: dict[str, None] = {}
        for step_id, step in self.steps.items():
            self._count(step_id, step, 1)
            self._count_follower(step_id, int(not step.begun))
        for step_id, step in self.steps.items():
            self._check_lapsed(step_id)
            if step.status in FINISHED:
                self.frontier.finish(step_id)
        self.set_state(state)

    @property
    def uses_hardware(self) -> bool:
        """As its devices were when it was submitted. It cannot go on if one of them changes."""
        return not set(self.outline.device_ids).issubset(self.state.simulated_devices)

    @property
    def finished_count(self) -> int:
        return sum(self.counts[status] for status in FINISHED)

    def tallied(self, state: PlanState | None = None) -> PlanState:
        """A state, or else the present one, with the counts of the steps as they now are."""
        counts = (self.finished_count, self.counts["skipped"], self._skipped_moves)
        return tallied(state or self.state, *counts)

    def first_open(self, limit: int, status: StepStatus | None = None) -> list[str]:
        """The first of the steps that are under way or in trouble, in the order of writing."""
        numbers = self.open_steps
        found = [i for i in numbers if self.steps[i].status == status] if status else numbers
        return heapq.nsmallest(limit, found, key=numbers.__getitem__)

    def elapsed_s(self, step_id: str) -> float:
        """The time since a step began. Across a restart only the time of day can tell that."""
        if step_id in self.started_s:
            return asyncio.get_running_loop().time() - self.started_s[step_id]
        started_at = self.steps[step_id].started_at
        return max(seconds_since(started_at), 0) if started_at else 0

    def overrunning(self) -> Iterator[Overrun]:
        """The waits that are over, while a step that should follow them has not begun."""
        return map(self._overrun, self._lapsed)

    def save_overruns(self, wait_ids: Iterable[str] | None = None) -> None:
        """Record by how much some waits have overrun, or else all that are overrunning."""
        lapsed = self._lapsed if wait_ids is None else wait_ids
        if late := [each for each in map(self._overrun, lapsed) if each.overrun_s >= OVERRUN_S]:
            overruns = (*self.state.overruns, *late)[:MAX_OVERRUNS]
            count = self.state.overrun_count + len(late)
            state = replace(self.state, overruns=overruns, overrun_count=count)
            self.save_state(state, "plan.overran", overruns=late)

    def set_state(self, state: PlanState) -> None:
        self.state = state
        if state.status in ("running", "cancel_requested"):
            self.resting.clear()
        else:
            self.resting.set()

    def set_step(self, step_id: str, step: StepState) -> list[str]:
        """It returns the waits that were over, and whose last follower has hereby begun."""
        before, self.steps[step_id] = self.steps[step_id], step
        self._count(step_id, before, -1)
        self._count(step_id, step, 1)
        if self.outline.steps[step_id].written.wait_s is not None:
            self._check_lapsed(step_id)
        elif step.status != "running":
            self.started_s.pop(step_id, None)
        waits = self._count_follower(step_id, before.begun - step.begun)
        return [wait for wait in waits if wait in self._lapsed and not self._check_lapsed(wait)]

    def save_step(self, step_id: str, **fields: Any) -> list[str]:
        """A crash may forget this, but not the step's run, which its key finds again."""
        followed = self.set_step(step_id, replace(self.steps[step_id], **fields))
        self._journal.write_soon(self.step_change(step_id, self.steps[step_id]))
        return followed

    def save_state(
        self, state: PlanState, kind: str | None = None, actor: str = SERVER, **data: Any
    ) -> None:
        self.set_state(state)
        self._journal.write_soon(*self.state_changes(state, kind, actor, **data))

    def step_change(self, step_id: str, step: StepState) -> Change:
        return plan_step_changed(self.number, self.outline.steps[step_id], step)

    def state_changes(
        self, state: PlanState, kind: str | None, actor: str, **data: Any
    ) -> list[Change]:
        state = self.tallied(state)
        data |= {"caveat": state.caveat} if state.caveat else {}
        saved = [plan_changed(self.number, state)]
        return [*saved, self.event(kind, actor, **data)] if kind else saved

    def event(self, kind: str, actor: str, **data: Any) -> Change:
        return changes.event(kind, actor, plan_id=self.plan_id, name=self.state.name, **data)

    def _count(self, step_id: str, step: StepState, sign: int) -> None:
        self.counts[step.status] += sign
        self._skipped_moves += sign * len(step.skipped_moves)
        if sign < 0:
            self.open_steps.pop(step_id, None)
        elif step.open:
            self.open_steps[step_id] = self.outline.steps[step_id].number
        if step.run_id or step.earlier_run_ids:
            self.used_devices[str(self.outline.steps[step_id].written.device_id)] = step_id

    def _count_follower(self, step_id: str, change: int) -> list[str]:
        steps = self.outline.steps
        after = steps[step_id].after if change else ()
        waits = [each for each in after if steps[each].written.wait_s is not None]
        for wait in waits:
            self._not_begun[wait] += change
        return waits

    def _check_lapsed(self, wait: str) -> bool:
        if lapsed := self._not_begun[wait] > 0 and self.steps[wait].status == "succeeded":
            self._lapsed[wait] = None
        else:
            self._lapsed.pop(wait, None)
        return lapsed

    def _overrun(self, wait: str) -> Overrun:
        wait_s = self.outline.steps[wait].written.wait_s or 0
        return Overrun(wait, round(max(self.elapsed_s(wait) - wait_s, 0), 1))
