"""The steps that the server takes itself: an assumption, a quantification, and a repeat's `until`.

Each commits its own success together with what it changes, so a crash leaves all of it or none.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec.structs import replace

from benchgate.journal.kinds import Change
from benchgate.lab.computing import off_loop
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.plans.device_queue import RECHECK_S
from benchgate.lab.plans.ledger_steps import refusing
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.readings.handlers import Readings
from benchgate.lab.runs.registry import Runs
from benchgate.lab.tasks import wait_for_event
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.phases import Assumption, assume
from benchgate.model.plans.course import last_needed
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.state import StepState
from benchgate.model.plans.until import Until
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SERVER
from benchgate.platform import now


class ServerStep:
    def __init__(
        self, record: PlanRecord, step: OutlineStep, ledger: Ledger, readings: Readings, runs: Runs
    ) -> None:
        self._record, self._step = record, step
        self._ledger, self._readings, self._runs = ledger, readings, runs
        self._author = record.state.submitted_by
        self._started_at = now()
        self._states: dict[str, StepState] = {}

    async def take(self, may_go_on: Callable[[], bool]) -> dict[str, StepState]:
        """The states that it has committed, if any. Raises `Refusal` or `StorageFailed`."""
        while may_go_on():
            try:
                await self._try()
            except Refusal as refusal:  # It waits its turn for labware that a run is working on.
                other = self._runs.live.get(refusal.details.get("active_run_id", ""))
                if other is None or other.ended.is_set():
                    raise
                while may_go_on() and not await wait_for_event(other.ended, RECHECK_S):
                    pass
            else:
                return self._states
        return {}

    async def _try(self) -> None:
        record, written = self._record, self._step.written
        if written.assume:
            await self._assume(written.assume)
        elif written.quantify:
            if (run_id := self._run_of_reading()) is None:
                raise Refusal("precondition_unmet", "Its reading was not made.", path=["reading"])
            await self._readings.quantify_step(
                written.quantify, run_id, self._author, record.plan_id, self._succeeded
            )
        elif written.repeat and written.repeat.until:
            await self._check(written.repeat.until)

    def _succeeded(self, remark: str | None = None) -> list[Change]:
        step_id = self._step.id
        self._states[step_id] = replace(
            self._record.steps[step_id],
            status="succeeded",
            started_at=self._started_at,
            finished_at=now(),
            remark=remark,
        )
        return [self._record.step_change(step_id, self._states[step_id])]

    def _run_of_reading(self) -> str | None:
        readings, states = self._record.course.readings, self._record.steps
        state = states[last_needed(readings[self._step.id], readings, states)]
        return state.run_id if state.status == "succeeded" else None

    async def _assume(self, assumption: Assumption) -> None:
        def edit(draft: Draft) -> list[Change]:
            with refusing():
                assume(draft, assumption)
            return []

        plan_id = self._record.plan_id
        note = f"Assumed by step {self._step.id} of plan {plan_id}."
        await self._ledger.amend_off_loop(
            edit, self._author, note, plan_id=plan_id, finally_on_loop=lambda _: self._succeeded()
        )

    async def _check(self, until: Until) -> None:
        """A round whose reading an operator has left out does not end the repeat."""
        record, value = self._record, None
        if run_id := self._run_of_reading():
            result = (await self._runs.fetch(run_id)).record.result
            with refusing():
                value = await self._ledger.read(lambda view: until.value_in(result, Draft(view)))
        met = value is not None and until.holds_for(value)
        rows = await off_loop(list, self._not_needed(dict(record.steps))) if met else []
        remark = None
        if not (met or self._step.later_rounds):
            last = "its last reading was not made" if value is None else f"it ended at {value:g}"
            remark = f"the repeat ran out of rounds before {until.words}: {last}"
        told = record.event(
            "plan.until_checked", SERVER, step_id=self._step.id, value=value, met=met
        )
        await self._ledger.amend(lambda _: [*rows, *self._succeeded(remark), told], SERVER, None)

    def _not_needed(self, states: dict[str, StepState]) -> Iterator[Change]:
        """The later rounds, and the interval that is running before the next.

        A step that an operator has done by hand or skipped stays so.
        """
        steps, at, rounds = self._record.outline.steps, now(), self._step.later_rounds
        interval = self._step.id.removesuffix("until") + "interval"
        later = islice(steps.values(), rounds.start - 1, rounds.stop - 1)
        for step in (steps[interval], *later) if interval in steps else later:
            if states[step.id].status == "pending" or step.part == "interval":
                self._states[step.id] = replace(
                    states[step.id], status="not_needed", finished_at=at
                )
                yield self._record.step_change(step.id, self._states[step.id])
