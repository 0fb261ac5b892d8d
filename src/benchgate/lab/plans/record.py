"""One plan's state. Every change to it passes through here, and on to the journal."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.plans import StoredPlan, plan_changed, plan_step_changed
from benchgate.lab.plans.lateness import OVERRUN_S, Lateness
from benchgate.lab.runs.clock import LabClock
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run, resolution_of
from benchgate.model.plans.choices import Attempt
from benchgate.model.plans.course import Course
from benchgate.model.plans.schedule import Frontier
from benchgate.model.plans.state import (
    FINISHED,
    MAX_OVERRUNS,
    NEED_A_PERSON,
    Overrun,
    PlanState,
    Schedule,
    StepState,
    StepStatus,
    tallied,
)
from benchgate.model.roles import SERVER
from benchgate.model.steps import StepRecord


def attempt_of(run: Run, steps: list[StepRecord]) -> Attempt:
    resolution = resolution_of(run.record)
    return Attempt(steps, resolution.outcome if resolution else None, run.metadata)


async def stored_attempt(runs: Runs, run_id: str) -> Attempt:
    run = await runs.fetch(run_id)
    return attempt_of(run, await runs.steps_of(run))


def _subject(overrun: Overrun) -> tuple[str, float | None]:
    return overrun.step_id, overrun.within_s


class PlanRecord:
    """It can be made on any thread. A plan that has ended needs no schedule.

    A `set_` method changes what callers see. A `save_` method also writes it, without waiting.
    """

    def __init__(
        self,
        stored: StoredPlan,
        journal: Journal,
        clock: LabClock,
        schedule: Schedule[str] | None = None,
    ) -> None:
        self.number, self.outline, state, self.steps = stored
        self.plan_id = state.plan_id
        self.schedule: Schedule[str] = schedule or Schedule({}, {}, {}, {})
        self.course = Course()
        self.frontier = Frontier(self.schedule.after)
        self.counts: Counter[StepStatus] = Counter()
        self.open_steps: dict[str, int] = {}
        """The number of each step that is under way or in trouble."""
        self.used_devices: dict[str, str] = {}
        """For each device on which it has had a run, the step of the latest."""
        self.lateness = Lateness(self.outline.steps, self.steps, state.submitted_at, clock)
        self.windows_alerted: set[str] = set()
        self.resting = asyncio.Event()
        """Set while the plan has ended, or will not move without a person."""
        self._journal = journal
        self._skipped_moves = 0
        self._remarks: dict[str, str] = {}
        for step_id, step in self.steps.items():
            self._count(step_id, step, 1)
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
        return tallied(state or self.state, *counts, self._remarks)

    def first_open(self, limit: int, status: StepStatus | None = None) -> list[str]:
        """Some of the steps that are under way or in trouble, in the order of writing.

        If there are too many, those that need a person are kept.
        """
        numbers = self.open_steps
        found = [i for i in numbers if self.steps[i].status == status] if status else numbers
        kept = heapq.nsmallest(
            limit, found, key=lambda i: (self.steps[i].status not in NEED_A_PERSON, numbers[i])
        )
        return sorted(kept, key=numbers.__getitem__)

    def save_overruns(self, overruns: Iterable[Overrun]) -> None:
        """Record those that are more than the moment that a step takes to start."""
        if late := [each for each in overruns if each.overrun_s >= OVERRUN_S]:
            state = self.state
            known = {_subject(each): each for each in state.overruns}
            new = [each for each in late if _subject(each) not in known]  # Not so after a retry.
            known |= {_subject(each): each for each in late}
            missed = sum(each.within_s is not None for each in new)
            state = replace(
                state,
                overruns=tuple(known.values())[:MAX_OVERRUNS],
                overrun_count=state.overrun_count + len(new),
                missed_window_count=state.missed_window_count + missed,
            )
            self.save_state(state, "plan.overran", overruns=late)

    def set_state(self, state: PlanState) -> None:
        self.state = state
        if state.status in ("running", "cancel_requested"):
            self.resting.clear()
        else:
            self.resting.set()

    def set_step(self, step_id: str, step: StepState) -> list[Overrun]:
        """It returns the overruns that have hereby come to their end."""
        before, self.steps[step_id] = self.steps[step_id], step
        self._count(step_id, before, -1)
        self._count(step_id, step, 1)
        if step.worked_out is not before.worked_out:
            self.outline.steps[step_id] = self.outline.steps[step_id].with_moves(step.worked_out)
        return self.lateness.step_changed(step_id, before)

    def save_step(self, step_id: str, **fields: Any) -> list[Overrun]:
        """A crash may forget this, but not the step's run, which its key finds again."""
        overruns = self.set_step(step_id, replace(self.steps[step_id], **fields))
        self._journal.write_soon(self.step_change(step_id, self.steps[step_id]))
        return overruns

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
            self._remarks.pop(step_id, None)
        elif step.open:
            self.open_steps[step_id] = self.outline.steps[step_id].number
        if sign > 0 and step.remark and step.begun:
            self._remarks[step_id] = step.remark
        if step.run_id or step.earlier_run_ids:
            self.used_devices[str(self.outline.steps[step_id].written.device_id)] = step_id
