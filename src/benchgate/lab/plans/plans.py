"""All of the lab's plans: accepting them, finding them, and taking them up after a restart."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.api.operation import MAX_COUNTED
from benchgate.api.plans import PlanAccount, PlanForecast, PlanPage
from benchgate.api.timeline import PlanTimeline
from benchgate.journal.kinds import Change
from benchgate.journal.past import Past
from benchgate.journal.plans import StoredPlan, StoredPlans, plan_added, plan_schedule_changed
from benchgate.journal.reader import Reader
from benchgate.lab.access.approvals import ApprovalRequest, Approvals, fingerprint_of, not_approved
from benchgate.lab.admission import Admission
from benchgate.lab.admission.windows import Windows
from benchgate.lab.computing import free_off_loop, off_loop_if
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ids import new_uuid
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.methods.handlers import Methods
from benchgate.lab.plans.device_queue import DeviceQueue
from benchgate.lab.plans.loading import loading_list
from benchgate.lab.plans.method_calls import with_methods
from benchgate.lab.plans.progress import progress
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.rehearsal import FEW_WELLS, Rehearsal
from benchgate.lab.plans.results import finding_out, results_of
from benchgate.lab.plans.runner import PlanRunner, PlanServices
from benchgate.lab.plans.scheduler import Scheduler
from benchgate.lab.plans.scheduling import Scheduling
from benchgate.lab.plans.timeline import FEW_STEPS, Placement
from benchgate.lab.plans.views import account_of, progress_words
from benchgate.lab.protocols import ProtocolHandlers
from benchgate.lab.readings.handlers import Readings
from benchgate.lab.runs.keys import PLANS, Keys
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.lab.tasks import wait_for_event, watching
from benchgate.model.audit import Subject
from benchgate.model.blockers import Blocked
from benchgate.model.data import brief, digest
from benchgate.model.ledger.views import Forecast
from benchgate.model.plans.definition import Plan
from benchgate.model.plans.outline import Outline, outline_of
from benchgate.model.plans.state import Grant, PlanState, Schedule, StepState, key_for, methods_of
from benchgate.model.prose import timing_words
from benchgate.model.refusal import Refusal, preview_changed, unknown_plan
from benchgate.model.roles import SERVER, Caller
from benchgate.platform import now


class PlanSubmission(NamedTuple):
    """What tells a plan that is sent again from one that is new."""

    key: str | None
    content: str
    """The digest of the request."""
    guard: Callable[[int], Awaitable[list[Change]]] | None = None
    """Given the number that the plan will have, it refuses it or gives what to store with it."""
    preview_id: str | None = None


class Plans:
    def __init__(
        self,
        services: Services,
        registry: DeviceRegistry,
        runs: Runs,
        admission: Admission,
        approvals: Approvals,
        keys: Keys,
        estop: EmergencyStop,
        ledger: Ledger,
        readings: Readings,
        methods: Methods,
        protocols: ProtocolHandlers,
        windows: Windows,
    ) -> None:
        self.live: dict[str, PlanRunner] = {}
        self.on_end: list[Callable[[PlanState], None]] = []
        self._clock = clock = windows.clock
        queue = DeviceQueue(admission, runs, windows, self._others_moving)
        scheduling = Scheduling(Scheduler(), windows, runs)
        self.shared = PlanServices(
            services, registry, runs, admission, queue, ledger, readings, clock, scheduling
        )
        self._methods = methods
        self._protocols = protocols
        self._journal = services.journal
        self._registry = registry
        self._approvals = approvals
        self._keys = keys
        self._last_number = self._journal.read_blocking(lambda r: StoredPlans(r).last_number())
        admission.reviews.on_withdrawal.append(self._pause_unreviewed)
        self._last_ended: PlanRecord | None = None
        """The plan that last ended or was last read. It is often asked for again."""
        self._accepting = asyncio.Lock()
        estop.add_listener(self._stopped)

    @property
    def active(self) -> bool:
        """Whether any plan would be paused by the server's ending."""
        return any(each.record.state.status != "paused" for each in self.live.values())

    async def recover(self) -> None:
        """Pause the plans that the last server left going. Their runs have been recovered."""

        def read(reader: Reader) -> list[PlanRecord]:
            plans = StoredPlans(reader)
            records = [
                self._record(stored, plans.schedule(stored.number, stored.outline))
                for stored in map(plans.plan, plans.unended())
            ]
            for record in records:
                record.windows_alerted = plans.windows_alerted(record.plan_id)
            return records

        runs = self.shared.runs
        for record in await self._journal.read(read):
            ended = []
            for step in record.outline.steps.values():
                state, device_id = record.steps[step.id], step.written.device_id
                if device_id and state.status in ("pending", "refused"):
                    key = key_for(record.plan_id, step, state.attempt)
                    if run := await runs.of_plan(device_id, key):
                        # It has begun, so its window must not be taken for one that is missed.
                        record.set_step(step.id, replace(state, status="running"))
                        ended.append((step, run, await runs.steps_of(run)))
            runner = self._add_runner(record)
            runner.timers.watches_windows = False
            runner.pause("restart", "The server ended while the plan was under way.", SERVER)
            for each in ended:
                runner.run_ended(*each)

    def watch_windows(self) -> None:
        """Those of recovered plans. Until now, a step in doubt after a restore would seem late."""
        for runner in list(self.live.values()):
            runner.timers.watches_windows = True
            runner.go_on()

    def pause_all(self, actor: str) -> None:
        for runner in list(self.live.values()):
            message = "The server was shut down while the plan was under way."
            runner.pause("restart", message, actor)

    async def close(self) -> None:
        for runner in self.live.values():
            runner.timers.stop()
        await self.shared.scheduling.scheduler.close()

    async def find(self, plan_id: str) -> PlanRecord:
        """Raises `Refusal`."""
        if runner := self.live.get(plan_id):
            return runner.record
        if self._last_ended and self._last_ended.plan_id == plan_id:
            return self._last_ended

        def read(reader: Reader) -> PlanRecord | None:
            stored = StoredPlans(reader)
            number = stored.number_of(plan_id)
            return None if number is None else self._record(stored.plan(number))

        if (record := await self._journal.read(read)) is None:
            raise unknown_plan(plan_id)
        if runner := self.live.get(plan_id):  # Its row can be read a moment before it is live.
            return runner.record
        if record.state.finished_at:
            self._keep_last(record)
        return record

    async def account(
        self, record: PlanRecord, wait_s: float = 0, start: int = 0, limit: int = 20
    ) -> PlanAccount:
        def as_it_stands(limit: int) -> PlanAccount:
            runner = self.live.get(record.plan_id)
            runs, speed = self.shared.runs, self._clock.speed
            return account_of(record, runner, self._registry, runs, speed, start, limit)

        if watch := watching.get():
            watch.describe = lambda: progress_words(as_it_stands(0))
        await wait_for_event(record.resting, wait_s)
        account = as_it_stands(limit)
        if not (account.finished_at and limit) or start:
            return account
        runs = await off_loop_if(record.outline.large, finding_out, record, self._registry)
        results, more = await self._journal.read(results_of, record.plan_id, runs)
        return replace(account, results=results, more_results=more)

    async def timeline(self, record: PlanRecord) -> PlanTimeline:
        runner = self.live.get(record.plan_id)
        _, left_s = progress(record, runner.pacing, runner.runs) if runner else (1, 0)
        placement = Placement(record, left_s, self._clock.speed, runner.held_up() if runner else {})
        earlier = await self.shared.runs.spans(placement.earlier_run_ids())
        timeline = await off_loop_if(len(record.steps) > FEW_STEPS, placement.timeline, earlier)
        if record.state.status not in ("cancel_requested", "cancelled"):
            return timeline
        asked = await self._journal.read(
            lambda reader: Past(reader).plan_event(record.plan_id, "plan.cancel_requested")
        )
        return replace(timeline, cancelled_by=asked.actor if asked else None)

    async def page(
        self, limit: int, cursor: str | None, text: str = "", *, unended: bool = False
    ) -> PlanPage:
        before = int(cursor or self._last_number + 1)
        query = partial(
            StoredPlans.states_before, number=before, limit=limit + 1, text=text, unended=unended
        )

        def read(reader: Reader) -> tuple[list[tuple[int, PlanState]], int | None]:
            stored = StoredPlans(reader)
            found = [(number, stored.with_caveat(number, state)) for number, state in query(stored)]
            if cursor or found[limit:]:
                return found, stored.count(text, MAX_COUNTED["plan"], unended=unended)
            return found, len(found)

        found, total = await self._journal.read(read)
        states = [
            live.record.tallied() if (live := self.live.get(state.plan_id)) else state
            for _, state in found[:limit]
        ]
        return PlanPage(states, str(found[limit - 1][0]) if len(found) > limit else None, total)

    async def check(self, plan: Plan, caller: Caller, limit: int = 0) -> PlanForecast:
        rehearsal = await self._rehearsed(plan, caller)
        loading = await loading_list(rehearsal, self.shared.admission, caller.name)
        forecast = await rehearsal.forecast(limit)
        timing = timing_words(forecast.simulated_devices, self._clock.speed)
        preview_id = await rehearsal.preview_id() if forecast.ok else None
        return replace(forecast, loading=loading, timing=timing, preview_id=preview_id)

    async def submit(
        self, plan: Plan, caller: Caller, submission: PlanSubmission, wait_s: float
    ) -> PlanAccount:
        loop, start = asyncio.get_running_loop(), self.shared.services.background.start
        until_s = loop.time() + wait_s
        # Shielded: a caller who leaves must not strand a plan that has been written.
        record = await self._approvals.once_approved(
            lambda: asyncio.shield(start(self._accept(plan, caller, submission))), until_s
        )
        return await self.account(record, until_s - loop.time())

    async def existing(self, submission: PlanSubmission) -> PlanRecord | None:
        """The plan that has the key. Raises `Refusal` if it is for other work."""
        if not submission.key:
            return None
        async with self._accepting:  # A plan's row can be read a moment before it is live.
            return await self._with_key(submission)

    async def grant(
        self, rehearsal: Rehearsal, caller: Caller, plan_id: str | None = None
    ) -> tuple[ApprovalRequest, Grant]:
        """The approval of a rehearsed plan, for the caller to spend at once. Raises `Refusal`."""
        outline, revisions = rehearsal.outline, rehearsal.schedule.revisions
        gated = dict.fromkeys(
            (str(step.written.device_id), str(step.written.capability_id))
            for step in rehearsal.needing_approval
        )
        content = await off_loop_if(outline.large, outline.plan.as_json)
        content |= {"plan_id": plan_id} if plan_id else {}
        arguments = await off_loop_if(outline.large, fingerprint_of, content)
        effects, device = await rehearsal.final(), self._registry.get
        subject = Subject(
            device_id=", ".join(dict.fromkeys(name for name, _ in gated)),
            capability_id="plan",
            arguments=content,
            effective_arguments=content,
            descriptor_revision=digest(revisions),
            risk=max(device(name).catalogue.capability(each).action.risk for name, each in gated),
            physical_execution=any(device(name).config.hardware for name in revisions),
            effects=effects,
        )

        # What remains of a paused plan is rehearsed again only by its resume.
        predict = None if plan_id else partial(self._predict, outline, caller)
        request = self._approvals.find(caller, subject, arguments)
        request = request or self._approvals.request(caller, subject, arguments, revisions, predict)
        if (approval := request.approval).status != "approved":
            raise Blocked(not_approved(request))
        return request, Grant(approval.approval_id, str(approval.decided_by), revisions)

    async def _predict(self, outline: Outline, caller: Caller) -> list[Forecast]:
        first = Rehearsal(self.shared.admission, outline, caller.name)
        rehearsal = await self.shared.scheduling.rehearse(first)
        if refusal := rehearsal.refusal():
            raise refusal
        return await rehearsal.final()

    async def _accept(self, plan: Plan, caller: Caller, submission: PlanSubmission) -> PlanRecord:
        if existing := await self.existing(submission):
            return existing
        stops = {name: device.stops for name, device in self._registry.devices.items()}
        record, timed = None, self.shared.scheduling.windows.plans
        while record is None:
            known = set(timed)
            rehearsal = await self._rehearsed(plan, caller)
            async with self._accepting:
                if existing := await self._with_key(submission):
                    return existing
                if timed.keys() <= known:  # Otherwise it has not been scheduled around them all.
                    record = await self._store(rehearsal, caller, submission)
        record.course = rehearsal.course
        record.lateness.plan_started()
        runner = self._add_runner(record)
        if self.shared.admission.closing:
            self.pause_all(SERVER)
        for name in (*record.schedule.revisions, *record.schedule.reached):
            if (device := self._registry.devices.get(name)) and device.stops > stops.get(name, 0):
                message = f"The e-stop of {name} was engaged while the plan was being accepted."
                runner.pause("estop", message, SERVER)
        runner.go_on()
        return record

    async def _store(
        self, rehearsal: Rehearsal, caller: Caller, submission: PlanSubmission
    ) -> PlanRecord:
        outline, schedule, number = rehearsal.outline, rehearsal.schedule, self._last_number + 1
        if submission.preview_id and submission.preview_id != await rehearsal.preview_id():
            raise preview_changed()
        # Work that was done before has used its liquid, so the guard's refusal is the clearer one.
        alongside = await submission.guard(number) if submission.guard else []
        if refusal := rehearsal.refusal():
            raise refusal
        approval, grant = None, None
        if rehearsal.needing_approval:
            approval, grant = await self.grant(rehearsal, caller)
        state = PlanState(
            plan_id=new_uuid(),
            name=outline.plan.name,
            submitted_by=caller.name,
            submitted_at=now(),
            grant=grant,
            simulated_devices=rehearsal.simulated_devices,
            step_count=len(outline.steps),
            skipped_step_count=0,
            skipped_move_count=0,
            estimated_s=rehearsal.estimated_s,
            methods=methods_of(outline.plan),
        )

        def prepared() -> tuple[PlanRecord, list[Change]]:
            stored = StoredPlan(number, outline, state, dict.fromkeys(outline.steps, StepState()))
            return self._record(stored, schedule), [
                plan_added(number, outline.plan, state, submission.key, submission.content),
                plan_schedule_changed(number, outline, schedule),
            ]

        with self._approvals.spending(approval, state.plan_id):
            large = outline.large or any(
                len(net) > FEW_WELLS for net in schedule.net_effects.values()
            )
            record, rows = await off_loop_if(large, prepared)
            await self._with_key(submission)  # The key may have been voided meanwhile.
            self._last_number = number
            approved_by = grant and grant.approved_by
            told = {"methods": state.methods} if state.methods else {}
            accepted = record.event("plan.accepted", caller.name, approved_by=approved_by, **told)
            synced = self._journal.commit(*rows, *alongside, accepted)
            self._keys.writing(PLANS, submission.key, synced)
            await synced
        return record

    async def _with_key(self, submission: PlanSubmission) -> PlanRecord | None:
        key = submission.key
        if not key or not (found := await self._keys.plan_with(key)):
            return None
        plan_id, content = found
        if content == submission.content:
            return await self.find(plan_id)
        message = f"The key {key!r} belongs to plan {plan_id}, which differs."
        advice = "For new work, use a new key."
        raise Refusal("idempotency_conflict", f"{message} {advice}", plan_id=plan_id)

    def _pause_unreviewed(self, actor: str) -> None:
        for runner in list(self.live.values()):
            runner.pause_if_unreviewed(actor)

    async def _rehearsed(self, plan: Plan, caller: Caller) -> Rehearsal:
        large = plan.large
        full = await with_methods(plan, self._methods, self._protocols, caller, large=large)
        outline = await off_loop_if(large, outline_of, full)
        first = Rehearsal(self.shared.admission, outline, caller.name)
        rehearsal = await self.shared.scheduling.rehearse(first)
        if self.active:
            rehearsal.add_unchecked(
                "Other plans are under way. What they have yet to use or move is not counted."
            )
        return rehearsal

    def _record(self, stored: StoredPlan, schedule: Schedule[str] | None = None) -> PlanRecord:
        return PlanRecord(stored, self._journal, self._clock, schedule)

    def _add_runner(self, record: PlanRecord) -> PlanRunner:
        runner = PlanRunner(record, self.shared, partial(self._ended, record))
        self.live[record.plan_id] = runner
        return runner

    def _ended(self, record: PlanRecord) -> None:
        del self.live[record.plan_id]
        for tell in self.on_end:
            tell(record.state)
        self._keep_last(record)

    def _keep_last(self, record: PlanRecord) -> None:
        if (last := self._last_ended) and last.outline.large:
            self.shared.services.background.start(free_off_loop([last.outline, last.steps]))
        self._last_ended = record

    def _stopped(self, device_ids: Iterable[str], actor: str) -> None:
        """Pause the plans that use a device whose e-stop has been engaged, or reach into it."""
        stopped = set(device_ids)
        for runner in list(self.live.values()):
            # Even one whose steps there are done: the stop may have ended the heating of a wait.
            record = runner.record
            if used := stopped.intersection((*record.outline.device_ids, *record.schedule.reached)):
                runner.outputs.stopped(used)
                names = brief(", ".join(sorted(used)))
                runner.pause("estop", f"{actor} engaged the e-stop of {names}.", actor)

    def _others_moving(self, plan_id: str) -> bool:
        return any(each.moving for other, each in self.live.items() if other != plan_id)
