"""Running one plan: starting each step once those before it have finished, until it must stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.admission import Admission, PlanContext
from benchgate.lab.computing import off_loop_if
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.plans.device_queue import DeviceQueue
from benchgate.lab.plans.ledger_steps import remark_on, work_out_moves
from benchgate.lab.plans.order import StepOrder
from benchgate.lab.plans.outputs import PlanOutputs
from benchgate.lab.plans.pacing import Pacing
from benchgate.lab.plans.progress import progress
from benchgate.lab.plans.record import PlanRecord, attempt_of
from benchgate.lab.plans.scheduling import Scheduling
from benchgate.lab.plans.server_steps import ServerStep
from benchgate.lab.plans.timers import Timers
from benchgate.lab.readings.handlers import Readings
from benchgate.lab.runs.clock import LabClock
from benchgate.lab.runs.live import LiveRun
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run
from benchgate.lab.services import Services
from benchgate.model.ledger.draft import Draft
from benchgate.model.plans.choices import volumes_at_break
from benchgate.model.plans.course import is_eager
from benchgate.model.plans.manual import changes_in_brief
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.remainder import arguments_of
from benchgate.model.plans.schedule import next_status
from benchgate.model.plans.state import ENDED, FINISHED, Pause, PauseReason, key_for
from benchgate.model.protocols import METHOD_PREFIX
from benchgate.model.refusal import MAX_CHOICES, Error, Refusal
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRequest
from benchgate.model.steps import StepRecord
from benchgate.platform import now

log = logging.getLogger(__name__)

STEPS_PER_TURN = 40
"""Thousands of waits or manual steps can fall due at once, and a stop must not wait for all."""

_UNWRITTEN = Error("storage_failed", "The journal cannot be written, so nothing was sent.")
_OWN_FAULT = Error("internal_error", "benchgate itself failed, and has logged why.")

StepWork = Callable[[OutlineStep], Awaitable[None]]


class PlanServices(NamedTuple):
    """What the runners of all plans share."""

    services: Services
    registry: DeviceRegistry
    runs: Runs
    admission: Admission
    queue: DeviceQueue
    ledger: Ledger
    readings: Readings
    clock: LabClock
    scheduling: Scheduling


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
        self._clock = lab.clock
        self._order = StepOrder(record, lab.scheduling.windows, self._advance)
        self._queued: dict[str, asyncio.Task[None]] = {}
        """The steps that are waiting for their device, by the device's id."""
        self._taking: set[str] = set()
        """The steps that the server itself is taking."""
        self.timers = Timers(record, lab.services.journal, lab.clock, self._advance)
        self._on_end = on_end
        self._paused_by = SERVER
        self._ending = self._aborted = False

    @property
    def pacing(self) -> Pacing | None:
        return self._order.pacing

    @property
    def moving(self) -> bool:
        """Whether it will change anything unasked, or is about to be asked to by its own steps."""
        record = self.record
        queued = any(not self._lab.queue.stuck(record.plan_id, name) for name in self._queued)
        going = record.state.status in ("running", "waiting") and not record.state.pause
        return going and bool(
            queued or self._in_flight or self._order.starting or record.open_steps
        )

    @property
    def over(self) -> bool:
        """Whether it has ended or is bound to. From then on only the runner may change it."""
        return self._ending or self.record.state.status == "cancel_requested"

    def held_up(self) -> dict[str, str]:
        """For the first of the steps whose turn has come and that have not begun, the reason."""
        record, obstructed, found = self.record, self._lab.scheduling.windows.obstructed, {}
        held = {step_id for *_, step_id in self.pacing.held[:MAX_CHOICES]} if self.pacing else ()
        for step_id in () if self._halted else islice(record.frontier.steps, MAX_CHOICES):
            device_id = record.outline.steps[step_id].written.device_id or ""
            if record.steps[step_id].status != "pending":
                continue
            if step_id in held:
                found[step_id] = "its turn in the schedule, which keeps the windows"
            elif (place := (record.plan_id, device_id)) in obstructed:
                keeping = f"another plan, which needs {device_id} to keep a window"
                found[step_id] = keeping if obstructed[place] else "another plan to clear a site"
            elif device_id in self._queued:
                using = (run for run in self._lab.runs.live.values() if run.metadata.occupies)
                if any(run.device_id == device_id for run in using):
                    found[step_id] = f"{device_id}, which is busy with other work"
                else:
                    found[step_id] = f"its turn on {device_id} and its labware"
        return found

    def go_on(self) -> None:
        """Start the steps that wait for no other, unless the plan is paused."""
        self.pause_if_unreviewed(SERVER)  # It may have been withdrawn since the rehearsal.
        self._order.begin(halted=self._halted)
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

    def pause_if_unreviewed(self, actor: str) -> None:
        """For a protocol whose steps it has, on hardware that it has yet to use."""
        record, lab = self.record, self._lab
        for call in record.outline.plan.calls:
            if not call.method.startswith(METHOD_PREFIX):
                continue
            device = lab.registry.devices.get(device_id := call.arguments["device_id"])
            missing = lab.admission.reviews.missing(device_id, call.sha256)
            to_come = (
                step.written.device_id
                for step in record.outline.steps.values()
                if record.steps[step.id].status == "pending"
            )
            if missing and device and device.config.hardware and device_id in to_come:
                self.pause("requested", f"The review of {call.method} was withdrawn.", actor)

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
        self._order.finish(step_id)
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

    @property
    def _halted(self) -> bool:
        return self.over or self.record.state.pause is not None

    @property
    def _in_flight(self) -> bool:
        return bool(self.runs or self._taking)

    def _dequeue(self) -> None:
        self._order.stop_pacing()
        for task in self._queued.values():
            task.cancel()
        self._queued.clear()
        self._advance()

    def _advance(self) -> None:
        """End the waits that are over and start what may start, a few at a time."""
        record, timers, reordering = self.record, self.timers, self._order.reordering
        if self._ending:
            return
        timers.hold()
        for _ in range(STEPS_PER_TURN):
            if self._halted:
                self._order.to_start.clear()
            if self._order.to_start:
                self._offer(record.outline.steps[self._order.to_start.popleft()])
            elif wait := timers.next_ended_wait():
                if record.steps[wait].status == "running":
                    record.save_step(wait, status="succeeded", finished_at=now())
                    self._order.finish(wait)
            elif self.pacing and not reordering and (released := self.pacing.release()):
                self._start(record.outline.steps[released])
            elif not timers.watch_window():
                timers.wake_by(self.pacing.next_s if self.pacing and not reordering else inf)
                break
        else:
            timers.wake_soon()
        self._update_status()

    def _offer(self, step: OutlineStep) -> None:
        """A step that is not needed keeps its place in the order, since later ones rely on that."""
        status = self.record.steps[step.id].status
        if status == "not_needed":
            self._order.finish(step.id)
        elif status != "pending":
            if self.pacing and status not in FINISHED:
                self.pacing.started(step.id)
        elif self.pacing and not is_eager(step):
            self.pacing.hold(step.id)
        elif step.id not in self._taking:
            self._start(step)

    def _start(self, step: OutlineStep) -> None:
        record, written = self.record, step.written
        if self.pacing:
            self.pacing.started(step.id)
        if written.device_id:  # The schedule lets only one step of a device start at a time.
            self._queued[written.device_id] = self._begin(self._run, step)
        elif written.wait_s is not None:
            record.save_overruns(record.save_step(step.id, status="running", started_at=now()))
            self.timers.begin_wait(step.id)
        elif written.manual:
            record.save_overruns(record.save_step(step.id, status="waiting", started_at=now()))
            author = record.state.submitted_by
            asked = {"manual": written.manual, "changes": changes_in_brief(written, author)}
            self._lab.services.journal.write_soon(
                record.event(
                    "plan.manual_step", SERVER, step_id=step.id, written_by=author, **asked
                )
            )
        else:
            self._taking.add(step.id)
            self._begin(self._take, step)

    def _begin(self, work: StepWork, step: OutlineStep) -> asyncio.Task[None]:
        """Until it says otherwise, the task's time is our own overhead."""
        task = self._lab.services.background.start(self._guarded(work, step))
        if self._clock.speed != 1:
            self._clock.mark(task)
            task.add_done_callback(self._clock.unmark)
        return task

    async def _guarded(self, work: StepWork, step: OutlineStep) -> None:
        """Whatever goes wrong pauses the plan, which would otherwise wait for the step for ever."""
        try:
            await work(step)
        except StorageFailed:
            self._refused(step, _UNWRITTEN)
        except Refusal as refusal:
            self._refused(step, refusal.error)
        except Exception:
            log.exception("Step %s of plan %s failed", step.id, self.record.plan_id)
            if (status := self.record.steps[step.id].status) == "pending":
                self._refused(step, _OWN_FAULT)
                return
            self._taking.discard(step.id)
            self.runs.pop(step.id, None)
            if status == "running":
                self.record.save_step(step.id, status="unknown", error=_OWN_FAULT)
            self.pause("unknown", f"At step {step.id}, {_OWN_FAULT.message}", SERVER, step.id)

    async def _take(self, step: OutlineStep) -> None:
        record, lab = self.record, self._lab
        taking = ServerStep(record, step, lab.ledger, lab.readings, lab.runs)
        states = await taking.take(lambda: not self._halted)
        if not states:
            self._taking.discard(step.id)
            self._advance()
            return
        record.save_overruns(record.set_step(step.id, states.pop(step.id)))
        if states:
            await self._order.drop_rounds(states, step.id)
        self._taking.discard(step.id)
        self.step_finished(step.id)

    async def _request(self, step_id: str) -> ExecutionRequest:
        record = self.record
        step, state = record.outline.steps[step_id], record.steps[step_id]
        device_id = str(step.written.device_id)
        if step.written.dosing and state.moves is None:
            device, view = self._lab.registry.get(device_id), self._lab.ledger.view()
            try:
                moves, doses = await work_out_moves(step, device, view)
            except Refusal:
                record.save_step(step_id, worked_out=None, remark=None)
                raise
            # This is written ahead of the run's intent, so no run is found without its moves.
            record.save_step(step_id, worked_out=moves, remark=remark_on(doses.remarks))
            step = record.outline.steps[step_id]
        trimmed = bool(state.moves) and record.outline.large
        return ExecutionRequest(
            device_id,
            str(step.written.capability_id),
            await off_loop_if(trimmed, arguments_of, step.written, state),
            key_for(record.plan_id, step, state.attempt),
            # What was rehearsed as a simulation, or under other limits, does not just carry on.
            record.schedule.revisions[device_id],
        )

    async def _run(self, step: OutlineStep) -> None:
        record, device_id = self.record, str(step.written.device_id)
        context = PlanContext(
            record.plan_id,
            record.state.submitted_by,
            record.state.grant,
            step.id,
            record.course.stays_s.get(step.id, {}),
            bool(step.written.discard_beads),
        )
        request = partial(self._request, step.id)
        async with self._lab.queue.running(device_id, request, context) as (run, synced):
            del self._queued[device_id]
            self.runs[step.id] = run
            began = {"run_id": run.run_id, "started_at": run.record.submitted_at}
            running = replace(record.steps[step.id], status="running", **began)
            record.save_overruns(record.set_step(step.id, running))
            record.lateness.started_s[step.id] = self._clock.now()
            self.outputs.run_started(device_id)
            # Only the run itself is in the lab's time, and not the recording on either side.
            self._clock.mark(asyncio.current_task(), run.admitted.expected_s)
            await run.ended.wait()
            self._clock.mark(asyncio.current_task())
            del self.runs[step.id]
            synced.result()
            self.run_ended(step, run, run.all_steps)

    def _refused(self, step: OutlineStep, error: Error) -> None:
        self._queued.pop(str(step.written.device_id), None)
        self._taking.discard(step.id)
        self.record.save_step(step.id, status="refused", run_id=None, error=error)
        self.pause("refused", f"Step {step.id} was refused. {error.message}", SERVER, step.id)

    def _update_status(self) -> None:
        record, state = self.record, self.record.state
        status = next_status(
            state,
            in_flight=self._in_flight,
            busy=bool(self._queued or self._order.starting or record.counts["running"]),
            complete=record.finished_count == len(record.steps) and not self._aborted,
        )
        if status in ENDED:
            self._ending = True
            self.timers.stop()
            self._order.stop_pacing()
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
        record.save_overruns(record.lateness.overrunning())
        fraction = progress(record, None, {})[0]
        for count, step_id in enumerate(list(record.open_steps), 1):
            if record.steps[step_id].status in ("running", "waiting"):
                record.save_step(step_id, status="cancelled", finished_at=now())
            if count % STEPS_PER_TURN == 0:
                await asyncio.sleep(0)
        finished_at, left_on = now(), await self.outputs.at_end()
        state = replace(
            record.state,
            status="succeeded" if succeeded else "cancelled",
            pause=None,
            finished_at=finished_at,
            left_on=left_on,
            fraction=1 if succeeded else fraction,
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
