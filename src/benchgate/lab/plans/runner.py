"""Running one plan: starting each step once those before it have finished, until it must stop."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from benchgate.journal.writer import StorageFailed
from benchgate.lab.admission import PlanContext
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.turns import Turns
from benchgate.lab.runs.run import Run
from benchgate.lab.services import Services
from benchgate.model.plans.remainder import arguments_of
from benchgate.model.plans.state import FINISHED, Pause, PauseReason, PlanStatus, key_for
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, ExecutionRequest
from benchgate.platform import now

_UNWRITTEN = Error("storage_failed", "The journal cannot be written, so nothing was sent.")


class PlanRunner:
    """A pause starts nothing more. Runs in flight finish, and waits keep counting."""

    def __init__(
        self, record: PlanRecord, services: Services, turns: Turns, on_end: Callable[[], object]
    ) -> None:
        self.record = record
        self.runs: dict[int, Run] = {}
        self.operator_turn = asyncio.Lock()
        self.pauses = 0
        """Counts the reasons to pause, so that a resume can tell that another came meanwhile."""
        self._services = services
        self._turns = turns
        self._queued: dict[int, asyncio.Task[None]] = {}
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._missing: dict[int, int] = {}
        self._followers: defaultdict[int, list[int]] = defaultdict(list)
        self._on_end = on_end
        self._paused_by = SERVER
        self._ending = self._aborted = False

    @property
    def moving(self) -> bool:
        """Whether it will change anything unasked, or is about to be asked to by its own steps."""
        queued = len(self._queued) > self._turns.blocked.get(self.record.plan_id, 0)
        going = self.record.state.status in ("running", "waiting") and not self.record.state.pause
        return going and bool(self.runs or queued or self.record.open_steps)

    @property
    def over(self) -> bool:
        """Whether it has ended or is bound to. From then on only the conductor may write to it."""
        return self._ending or self.record.state.status == "cancel_requested"

    @property
    def ready(self) -> list[int]:
        """The steps that have not begun, and wait for no other."""
        steps = self.record.steps
        return [
            i for i, count in self._missing.items() if not count and steps[i].status == "pending"
        ]

    def follow_schedule(self) -> None:
        """Take up the order of the latest rehearsal, and start what is ready unless paused."""
        if self.over:
            return
        steps = self.record.steps
        self.stop_timers()
        self._followers.clear()
        self._missing = {}
        for index, earlier in self.record.schedule.after.items():
            if steps[index].status not in FINISHED:
                unfinished = [j for j in earlier if steps[j].status not in FINISHED]
                self._missing[index] = len(unfinished)
                for j in unfinished:
                    self._followers[j].append(index)
        for index in self.record.open_steps:
            if self.record.plan.steps[index].wait_s is not None:
                self._time(index)
        self._launch(self.ready)

    def pause(
        self, reason: PauseReason, message: str, actor: str, index: int | None = None
    ) -> None:
        record = self.record
        self.pauses += 1
        if not (record.state.pause or self.over):
            step_id = None if index is None else record.outline.ids[index]
            record.keep(
                replace(record.state, pause=Pause(reason, message, now(), step_id)), None, actor
            )
            self._paused_by = actor
        self._dequeue()

    def cancel(self, actor: str) -> None:
        """Start nothing more, and end once the runs in flight have."""
        record = self.record
        if not self.over:
            self._aborted = record.state.status == "paused"
            record.keep(
                replace(record.state, status="cancel_requested"), "plan.cancel_requested", actor
            )
        self._dequeue()

    def finished(self, index: int) -> None:
        """Go on from a step that has just been shown as finished."""
        self._missing.pop(index, None)
        if timer := self._timers.pop(index, None):
            timer.cancel()
        followers = [j for j in self._followers.pop(index, ()) if j in self._missing]
        for follower in followers:
            self._missing[follower] -= 1
        self._launch([j for j in followers if not self._missing[j]])

    def note_run(self, index: int, run: ExecutionRecord) -> None:
        """Enter the end of a step's run."""
        self.record.keep_step(
            index,
            status=run.status,
            run_id=run.run_id,
            error=run.error,
            started_at=run.submitted_at,
            finished_at=run.finished_at,
        )
        step_id = self.record.outline.ids[index]
        if run.status != "succeeded":
            why = f" {run.error.message}" if run.error else ""
            reasons: dict[str, PauseReason] = {"failed": "failed", "cancelled": "cancelled"}
            self.pause(
                reasons.get(run.status, "unknown"),
                f"Step {step_id} ended {run.status}.{why}",
                SERVER,
                index,
            )
            return
        if not run.device_released and self.record.finished_count < len(self.record.steps):
            self.pause(
                "held",
                f"Step {step_id} succeeded, but still holds {run.request.device_id}.",
                SERVER,
                index,
            )
        self.finished(index)

    def stop_timers(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()

    def _dequeue(self) -> None:
        for task in self._queued.values():
            task.cancel()
        self._queued.clear()
        self._take_stock()

    def _launch(self, indexes: list[int]) -> None:
        record = self.record
        for index in () if self.over or record.state.pause else indexes:
            step = record.plan.steps[index]
            if record.steps[index].status != "pending":
                continue
            if step.device_id:
                self._queued[index] = self._services.background.start(self._run(index))
                continue
            record.keep_step(
                index, status="waiting" if step.manual else "running", started_at=now()
            )
            if step.manual:
                asked = record.event(
                    "plan.manual_step",
                    SERVER,
                    step_id=record.outline.ids[index],
                    manual=step.manual,
                )
                self._services.journal.write_soon(asked)
            else:
                record.started_s[index] = asyncio.get_running_loop().time()
                self._time(index)
        self._take_stock()

    def _time(self, index: int) -> None:
        def elapsed() -> None:
            # A timer may fire a hair early, and a wait is never shorter than was asked.
            if (self.record.plan.steps[index].wait_s or 0) > self.record.elapsed_s(index):
                del self._timers[index]
                self._time(index)
            elif self.record.steps[index].status == "running":
                self.record.keep_step(index, status="succeeded", finished_at=now())
                self.finished(index)

        loop = asyncio.get_running_loop()
        self.record.started_s[index] = loop.time() - self.record.elapsed_s(index)
        if index not in self._timers:
            left_s = (self.record.plan.steps[index].wait_s or 0) - self.record.elapsed_s(index)
            self._timers[index] = loop.call_later(max(left_s, 0.001), elapsed)

    async def _run(self, index: int) -> None:
        record = self.record
        step, state = record.plan.steps[index], record.steps[index]
        device_id = str(step.device_id)
        request = ExecutionRequest(
            device_id,
            str(step.capability_id),
            arguments_of(step, state),
            key_for(record.plan_id, index, state.attempt),
            # What was rehearsed as a simulation, or under other limits, does not just carry on.
            record.schedule.revisions[device_id],
        )
        metadata = PlanContext(record.plan_id, record.state.submitted_by, record.state.grant)
        try:
            async with self._turns.running(request, metadata) as (run, synced):
                del self._queued[index]
                self.runs[index] = run
                record.show_step(
                    index,
                    replace(
                        state,
                        status="running",
                        run_id=run.run_id,
                        started_at=run.record.submitted_at,
                    ),
                )
                record.started_s[index] = asyncio.get_running_loop().time()
                await run.ended.wait()
                del self.runs[index]
                synced.result()
                self.note_run(index, run.record)
        except StorageFailed:
            self._refused(index, _UNWRITTEN)
        except Refusal as refusal:
            del self._queued[index]
            self._refused(index, refusal.error)

    def _refused(self, index: int, error: Error) -> None:
        self.record.keep_step(index, status="refused", run_id=None, error=error)
        message = f"Step {self.record.outline.ids[index]} was refused. {error.message}"
        self.pause("refused", message, SERVER, index)

    def _take_stock(self) -> None:
        """Move to the status that the steps now call for."""
        record, state = self.record, self.record.state
        if self._ending:
            return
        # A wait that runs out during a pause ends nothing: its heater may have been stopped.
        complete = record.finished_count == len(record.steps) and state.status != "paused"
        status: PlanStatus = "running"
        if self.runs:
            pass
        elif complete or state.status == "cancel_requested":
            self._ending = True
            self.stop_timers()
            self._services.background.start(self._end())
        elif state.pause:
            status = "paused"
        elif not self._queued and not self._timers:
            status = "waiting"
        if status == "paused" and state.status != "paused":
            record.keep(
                replace(state, status=status), "plan.paused", self._paused_by, pause=state.pause
            )
        elif status != state.status and state.status != "cancel_requested":
            record.keep(replace(state, status=status), None, SERVER)

    async def _end(self) -> None:
        record = self.record
        aborted = record.finished_count < len(record.steps) or self._aborted
        for index in [
            i for i in record.open_steps if record.steps[i].status in ("running", "waiting")
        ]:
            record.keep_step(index, status="cancelled", finished_at=now())
        state = replace(
            record.state,
            status="cancelled" if aborted else "succeeded",
            pause=None,
            finished_at=now(),
        )
        while True:
            try:
                await self._services.journal.commit(
                    *record.saving(state, f"plan.{state.status}", SERVER)
                )
            except StorageFailed:  # No final status is shown before it is synced.
                await asyncio.sleep(0.5)
            else:
                record.show(state)
                self._on_end()
                return
