"""Running one plan: starting each step once those before it have finished, until it must stop."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.admission import Admission, PlanContext
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.device_queue import DeviceQueue
from benchgate.lab.plans.outputs import PlanOutputs
from benchgate.lab.plans.record import PlanRecord, attempt_of
from benchgate.lab.runs.live import LiveRun
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run
from benchgate.lab.services import Services, off_loop_if
from benchgate.model.ledger.draft import Draft
from benchgate.model.plans.choices import volumes_at_break
from benchgate.model.plans.definition import OutlineStep
from benchgate.model.plans.manual import changes_in_brief
from benchgate.model.plans.remainder import arguments_of
from benchgate.model.plans.schedule import next_status
from benchgate.model.plans.state import ENDED, Pause, PauseReason, key_for
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRequest
from benchgate.model.steps import StepRecord
from benchgate.platform import now

STEPS_PER_TURN = 40
"""Thousands of waits or manual steps can fall due at once, and a stop must not wait for all."""

_UNWRITTEN = Error("storage_failed", "The journal cannot be written, so nothing was sent.")


class PlanServices(NamedTuple):
    """What the runners of all plans share."""

    services: Services
    registry: DeviceRegistry
    runs: Runs
    admission: Admission
    queue: DeviceQueue


class PlanRunner:
    """A pause starts nothing more. Runs in flight finish, and waits keep counting."""

    def __init__(self, record: PlanRecord, lab: PlanServices, on_end: Callable[[], object]) -> None:
        self.record = record
        self.runs: dict[str, LiveRun] = {}
        self.outputs = PlanOutputs(record, lab.registry, lab.services.background)
        self.operator_lock = asyncio.Lock()
        self.pauses = 0
        """Counts the reasons to pause, so that a resume can tell that another came meanwhile."""
        self._lab = lab
        self._loop = asyncio.get_running_loop()
        self._to_start: deque[str] = deque()
        self._queued: dict[str, asyncio.Task[None]] = {}
        """The steps that are waiting for their device, by the device's id."""
        self._waits: list[tuple[float, str]] = []
        """A heap of the times at which waits end."""
        self._wakeup: asyncio.TimerHandle | None = None
        self._on_end = on_end
        self._paused_by = SERVER
        self._ending = self._aborted = False
        for step_id in record.open_steps:
            if record.outline.steps[step_id].written.wait_s is not None:
                self._time(record.outline.steps[step_id])

    @property
    def moving(self) -> bool:
        """Whether it will change anything unasked, or is about to be asked to by its own steps."""
        record = self.record
        queued = any(not self._lab.queue.stuck(record.plan_id, name) for name in self._queued)
        going = record.state.status in ("running", "waiting") and not record.state.pause
        return going and bool(self.runs or queued or self._to_start or record.open_steps)

    @property
    def over(self) -> bool:
        """Whether it has ended or is bound to. From then on only the runner may change it."""
        return self._ending or self.record.state.status == "cancel_requested"

    def go_on(self) -> None:
        """Start the steps that wait for no other, unless the plan is paused."""
        self._to_start = deque(self.record.frontier.steps)
        self._advance()

    def pause(
        self, reason: PauseReason, message: str, actor: str, step_id: str | None = None
    ) -> None:
        record = self.record
        self.pauses += 1
        if not (record.state.pause or self.over):
            record.save_state(replace(record.state, pause=Pause(reason, message, now(), step_id)))
            self._paused_by = actor
        self._dequeue()

    def cancel(self, actor: str) -> None:
        """Start nothing more, and end once the runs in flight have."""
        record = self.record
        if not self.over:
            self._aborted = record.state.status == "paused"
            state = replace(record.state, status="cancel_requested")
            record.save_state(state, "plan.cancel_requested", actor)
        self._dequeue()

    def step_finished(self, step_id: str) -> None:
        """Go on from a step whose state has just become a finished one."""
        self._lab.queue.step_finished()
        self._to_start += self.record.frontier.finish(step_id)
        self._advance()

    def run_ended(self, step: OutlineStep, ended: Run, run_steps: list[StepRecord]) -> None:
        record, run, volumes = self.record, ended.record, {}
        if run.status != "succeeded":
            ledger = Draft(self._lab.admission.projection().ledger, step.written.device_id)
            attempt = attempt_of(ended, run_steps)
            volumes = volumes_at_break(attempt, record.schedule.net(step.id), ledger)
        record.save_step(
            step.id,
            status=run.status,
            run_id=run.run_id,
            error=run.error,
            started_at=run.submitted_at,
            finished_at=run.finished_at,
            volumes_ul=volumes,
        )
        self.outputs.run_ended(run.request.device_id, succeeded=run.status == "succeeded")
        if run.status != "succeeded":
            why = f" {run.error.message}" if run.error else ""
            reasons: dict[str, PauseReason] = {"failed": "failed", "cancelled": "cancelled"}
            message = f"Step {step.id} ended {run.status}.{why}"
            self.pause(reasons.get(run.status, "unknown"), message, SERVER, step.id)
            return
        if not run.device_released and record.finished_count < len(record.steps):
            message = f"Step {step.id} succeeded, but still holds {run.request.device_id}."
            self.pause("held", message, SERVER, step.id)
        self.step_finished(step.id)

    def stop_timer(self) -> None:
        if self._wakeup:
            self._wakeup.cancel()

    def _dequeue(self) -> None:
        for task in self._queued.values():
            task.cancel()
        self._queued.clear()
        self._advance()

    def _advance(self) -> None:
        """End the waits that are over and start what may start, a few at a time."""
        record = self.record
        self.stop_timer()
        if self._ending:
            return
        for _ in range(STEPS_PER_TURN):
            if self.over or record.state.pause:
                self._to_start.clear()
            if self._to_start:
                self._start(record.outline.steps[self._to_start.popleft()])
            elif self._waits and self._wait_is_over(*self._waits[0]):
                step_id = heapq.heappop(self._waits)[1]
                if record.steps[step_id].status == "running":
                    record.save_step(step_id, status="succeeded", finished_at=now())
                    self._to_start += record.frontier.finish(step_id)
            else:
                break
        if self._to_start or self._waits:
            due = self._to_start or self._wait_is_over(*self._waits[0])
            # A timer may fire a hair early, and a wait is never shorter than was asked.
            delay_s = 0 if due else max(self._waits[0][0] - self._loop.time(), 0.001)
            self._wakeup = self._loop.call_later(delay_s, self._advance)
        self._update_status()

    def _wait_is_over(self, ends_s: float, step_id: str) -> bool:
        return ends_s <= self._loop.time() or self.record.steps[step_id].status != "running"

    def _start(self, step: OutlineStep) -> None:
        record, written = self.record, step.written
        if record.steps[step.id].status != "pending":
            return
        if written.device_id:  # The schedule lets only one step of a device be ready at a time.
            self._queued[written.device_id] = self._lab.services.background.start(self._run(step))
            return
        status = "waiting" if written.manual else "running"
        record.save_overruns(record.save_step(step.id, status=status, started_at=now()))
        if not written.manual:
            record.started_s[step.id] = self._loop.time()
            self._time(step)
            return
        author = record.state.submitted_by
        asked = {"manual": written.manual, "changes": changes_in_brief(written, author)}
        self._lab.services.journal.write_soon(
            record.event("plan.manual_step", SERVER, step_id=step.id, written_by=author, **asked)
        )

    def _time(self, step: OutlineStep) -> None:
        started_s = self._loop.time() - self.record.elapsed_s(step.id)
        started_s = self.record.started_s.setdefault(step.id, started_s)
        heapq.heappush(self._waits, (started_s + (step.written.wait_s or 0), step.id))

    async def _run(self, step: OutlineStep) -> None:
        record, state = self.record, self.record.steps[step.id]
        device_id = str(step.written.device_id)
        trimmed = bool(state.moves) and record.outline.large
        request = ExecutionRequest(
            device_id,
            str(step.written.capability_id),
            await off_loop_if(trimmed, arguments_of, step.written, state),
            key_for(record.plan_id, step, state.attempt),
            # What was rehearsed as a simulation, or under other limits, does not just carry on.
            record.schedule.revisions[device_id],
        )
        context = PlanContext(record.plan_id, record.state.submitted_by, record.state.grant)
        try:
            async with self._lab.queue.running(request, context) as (run, synced):
                del self._queued[device_id]
                self.runs[step.id] = run
                started_at = run.record.submitted_at
                running = replace(state, status="running", run_id=run.run_id, started_at=started_at)
                record.save_overruns(record.set_step(step.id, running))
                record.started_s[step.id] = self._loop.time()
                self.outputs.run_started(device_id)
                await run.ended.wait()
                del self.runs[step.id]
                synced.result()
                self.run_ended(step, run, run.all_steps)
        except StorageFailed:
            self._refused(step, _UNWRITTEN)
        except Refusal as refusal:
            self._refused(step, refusal.error)

    def _refused(self, step: OutlineStep, error: Error) -> None:
        self._queued.pop(str(step.written.device_id), None)
        self.record.save_step(step.id, status="refused", run_id=None, error=error)
        self.pause("refused", f"Step {step.id} was refused. {error.message}", SERVER, step.id)

    def _update_status(self) -> None:
        record, state = self.record, self.record.state
        status = next_status(
            state,
            in_flight=bool(self.runs),
            busy=bool(self._queued or self._to_start or record.counts["running"]),
            complete=record.finished_count == len(record.steps) and not self._aborted,
        )
        if status in ENDED:
            self._ending = True
            self.stop_timer()
            if state.status == "waiting":  # It needs nobody now, and its end is not yet synced.
                record.set_state(replace(state, status="running"))
            self._lab.services.background.start(self._end(succeeded=status == "succeeded"))
        elif status == "paused" != state.status:
            paused = replace(state, status=status)
            record.save_state(paused, "plan.paused", self._paused_by, pause=state.pause)
        elif status != state.status:
            record.save_state(replace(state, status=status))

    async def _end(self, *, succeeded: bool) -> None:
        record = self.record
        for count, step_id in enumerate(list(record.open_steps), 1):
            if record.steps[step_id].status in ("running", "waiting"):
                record.save_step(step_id, status="cancelled", finished_at=now())
            if count % STEPS_PER_TURN == 0:
                await asyncio.sleep(0)
        record.save_overruns()
        finished_at, left_on = now(), await self.outputs.at_end()
        state = replace(
            record.state,
            status="succeeded" if succeeded else "cancelled",
            pause=None,
            finished_at=finished_at,
            left_on=left_on,
        )
        while True:
            try:
                ended = record.state_changes(state, f"plan.{state.status}", SERVER)
                await self._lab.services.journal.commit(*ended)
            except StorageFailed:  # No final status is shown before it is synced.
                await asyncio.sleep(0.5)
            else:
                record.set_state(state)
                self._on_end()
                return
