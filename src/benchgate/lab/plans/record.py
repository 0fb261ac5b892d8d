"""One plan's state, kept in step with the journal."""

import asyncio
from collections import Counter
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.plans import StoredPlan, plan_changed, plan_step_changed
from benchgate.journal.writer import Change
from benchgate.model.plans.definition import outline
from benchgate.model.plans.state import FINISHED, PlanState, StepState, StepStatus
from benchgate.platform import seconds_since


class PlanRecord:
    def __init__(self, stored: StoredPlan, journal: Journal) -> None:
        self.number, self.plan, self.state, self.steps, self.schedule = stored
        self.plan_id = self.state.plan_id
        self.outline = outline(self.plan)
        self.counts: Counter[StepStatus] = Counter(step.status for step in self.steps)
        self.open_steps = {i for i, step in enumerate(self.steps) if _is_open(step)}
        """The indexes of the steps that have begun and have not finished."""
        self.started_s: dict[int, float] = {}
        """When each running step or any wait began, on the monotonic clock."""
        self.resting = asyncio.Event()
        """Set while the plan has ended, or will not move without a person."""
        self._journal = journal
        self.show(self.state)

    @cached_property
    def uses_hardware(self) -> bool:
        """As its devices were when it was submitted. It cannot go on if one of them changes."""
        used = {step.device_id for step in self.plan.steps if step.device_id}
        return not used.issubset(self.state.simulated_devices)

    @property
    def finished_count(self) -> int:
        return sum(self.counts[status] for status in FINISHED)

    def elapsed_s(self, index: int) -> float:
        """Since a step began. Across a restart only the time of day can say."""
        if index in self.started_s:
            return asyncio.get_running_loop().time() - self.started_s[index]
        started_at = self.steps[index].started_at
        return max(seconds_since(started_at), 0) if started_at else 0

    def show(self, state: PlanState) -> None:
        self.state = state
        if state.status in ("running", "cancel_requested"):
            self.resting.clear()
        else:
            self.resting.set()

    def show_step(self, index: int, step: StepState) -> None:
        self.counts[self.steps[index].status] -= 1
        self.counts[step.status] += 1
        self.steps[index] = step
        if _is_open(step):
            self.open_steps.add(index)
        else:
            self.open_steps.discard(index)
            if self.plan.steps[index].wait_s is None:  # A wait that is over can still overrun.
                self.started_s.pop(index, None)

    def keep_step(self, index: int, **fields: Any) -> None:
        """Change a step. A crash may forget that, but not the run, which its key finds again."""
        self.show_step(index, replace(self.steps[index], **fields))
        self._journal.write_soon(plan_step_changed(self.number, index, self.steps[index]))

    def keep(self, state: PlanState, kind: str | None, actor: str, **data: Any) -> None:
        self.show(state)
        self._journal.write_soon(*self.saving(state, kind, actor, **data))

    def saving(self, state: PlanState, kind: str | None, actor: str, **data: Any) -> list[Change]:
        saved = [plan_changed(self.number, replace(state, finished_count=self.finished_count))]
        return [*saved, self.event(kind, actor, **data)] if kind else saved

    def event(self, kind: str, actor: str, **data: Any) -> Change:
        return changes.event(kind, actor, plan_id=self.plan_id, name=self.state.name, **data)


def _is_open(step: StepState) -> bool:
    return step.status != "pending" and step.status not in FINISHED
