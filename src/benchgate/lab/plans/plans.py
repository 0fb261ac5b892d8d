"""All of the lab's plans: accepting them, finding them, and taking them up after a restart."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from msgspec import to_builtins
from msgspec.structs import replace

from benchgate.api.plans import PlanAccount, PlanForecast, PlanPage
from benchgate.journal import changes
from benchgate.journal.plans import StoredPlan, StoredPlans, plan_added, plan_schedule_changed
from benchgate.lab.access.approvals import ApprovalRequest, Approvals, not_approved
from benchgate.lab.admission import Admission
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.rehearsal import Rehearsal
from benchgate.lab.plans.runner import PlanRunner
from benchgate.lab.plans.turns import Turns
from benchgate.lab.plans.views import account_of
from benchgate.lab.runs.keys import PLANS, Keys
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services, wait_for_event
from benchgate.model.audit import Subject
from benchgate.model.blockers import Blocked
from benchgate.model.data import brief, digest
from benchgate.model.plans.definition import Plan, outline
from benchgate.model.plans.state import Grant, PlanState, StepState, key_for
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SERVER, Caller
from benchgate.platform import now


class Identity(NamedTuple):
    """What tells a plan that is sent again from one that is new."""

    key: str | None
    content: str
    fingerprint: str | None = None
    """Of its work. Work that an earlier plan had is refused, unless it is wanted `again`."""
    again: bool = False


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
    ) -> None:
        self.live: dict[str, PlanRunner] = {}
        self._services = services
        self._registry = registry
        self._runs = runs
        self._admission = admission
        self._approvals = approvals
        self._stored = StoredPlans(services.journal)
        self._last_number = self._stored.last_number()
        self._turns = Turns(admission, runs, self._others_moving)
        self._accepting = asyncio.Lock()
        self._keys = keys
        estop.add_listener(self._stopped)

    @property
    def active(self) -> bool:
        """Whether any plan would be paused by the server's ending."""
        return any(each.record.state.status != "paused" for each in self.live.values())

    def recover(self) -> None:
        """Pause the plans that the last server left going. Their runs have been recovered."""
        for stored in self._stored.unended():
            runner = self._conduct(stored)
            runner.pause("restart", "The server ended while the plan was under way.", SERVER)
            for index, step in enumerate(stored.plan.steps):
                state = stored.steps[index]
                key = key_for(stored.state.plan_id, index, state.attempt)
                untold = step.device_id and state.status in ("pending", "refused")
                if untold and (run := self._runs.of_plan(str(step.device_id), key)):
                    runner.note_run(index, run)
            runner.follow_schedule()

    def pause_all(self, actor: str) -> None:
        for runner in list(self.live.values()):
            message = "The server was shut down while the plan was under way."
            runner.pause("restart", message, actor)

    def _stopped(self, device_ids: Iterable[str], actor: str) -> None:
        """Pause the plans that use a device whose e-stop has been engaged."""
        stopped = set(device_ids)
        for runner in list(self.live.values()):
            # Even one whose steps are done: the stop may have ended the heating of a wait.
            used = {step.device_id for step in runner.record.plan.steps if step.device_id}
            if names := brief(", ".join(sorted(stopped & used))):
                runner.pause("estop", f"{actor} engaged the e-stop of {names}.", actor)

    def close(self) -> None:
        for runner in self.live.values():
            runner.stop_timers()

    def find(self, plan_id: str) -> PlanRecord:
        """Raises `Refusal`."""
        if runner := self.live.get(plan_id):
            return runner.record
        if stored := self._stored.plan(plan_id):
            return PlanRecord(stored, self._services.journal)
        message = f"There is no plan {brief(plan_id)!r}. list_plans shows the plans that exist."
        raise Refusal("unknown_plan", message, plan_id=brief(plan_id))

    async def account(
        self, record: PlanRecord, wait_s: float = 0, start: int = 0, limit: int = 20
    ) -> PlanAccount:
        await wait_for_event(record.resting, wait_s)
        return account_of(record, self._registry, self._runs, start, limit)

    def page(
        self, limit: int, cursor: str | None, text: str = "", *, unended: bool = False
    ) -> PlanPage:
        before = int(cursor or self._last_number + 1)
        found = self._stored.states_before(before, limit + 1, text, unended=unended)
        states = [
            replace(live.record.state, finished_count=live.record.finished_count)
            if (live := self.live.get(state.plan_id))
            else state
            for _, state in found[:limit]
        ]
        return PlanPage(states, str(found[limit - 1][0]) if len(found) > limit else None)

    async def check(self, plan: Plan, caller: Caller) -> PlanForecast:
        return (await self._rehearsed(plan, caller)).forecast()

    async def submit(
        self, plan: Plan, caller: Caller, identity: Identity, wait_s: float
    ) -> PlanAccount:
        loop = asyncio.get_running_loop()
        until_s = loop.time() + wait_s
        accept = partial(self._accept, plan, caller, identity)
        # Shielded: a caller who leaves must not strand a plan that has been written.
        record = await self._approvals.once_approved(
            lambda: asyncio.shield(self._services.background.start(accept())), until_s
        )
        return await self.account(record, until_s - loop.time())

    def grant(
        self, plan: Plan, rehearsal: Rehearsal, caller: Caller, plan_id: str | None = None
    ) -> tuple[ApprovalRequest, Grant]:
        """The approval of a rehearsed plan, which is the caller's to spend. Raises `Refusal`."""
        gated = [plan.steps[index] for index in rehearsal.needing_approval]
        devices = {
            name: self._registry.get(name)
            for name in dict.fromkeys(str(step.device_id) for step in gated)
        }
        revisions = rehearsal.schedule().revisions
        content = to_builtins(plan) | ({"plan_id": plan_id} if plan_id else {})
        subject = Subject(
            device_id=", ".join(devices),
            capability_id="plan",
            arguments=content,
            effective_arguments=content,
            descriptor_revision=digest(revisions),
            risk=max(
                devices[str(s.device_id)].catalogue.capability(str(s.capability_id)).action.risk
                for s in gated
            ),
            physical_execution=any(self._registry.get(name).config.hardware for name in revisions),
            effects=rehearsal.forecast().final,
        )
        approvals = self._approvals
        approval_request = approvals.find(caller, subject) or approvals.request(caller, subject)
        if (approval := approval_request.approval).status != "approved":
            raise Blocked(not_approved(approval_request))
        return approval_request, Grant(approval.approval_id, str(approval.decided_by), revisions)

    async def _accept(self, plan: Plan, caller: Caller, identity: Identity) -> PlanRecord:
        if existing := await self.existing(identity):
            return existing
        stops = {name: device.stops for name, device in self._registry.devices.items()}
        rehearsal = await self._rehearsed(plan, caller)
        async with self._accepting:
            if existing := await self._with_key(identity):
                return existing
            if refusal := rehearsal.refusal():
                raise refusal
            approval_request, grant = None, None
            if rehearsal.needing_approval:
                approval_request, grant = self.grant(plan, rehearsal, caller)
            state = PlanState(
                plan_id=str(uuid4()),
                name=plan.name,
                submitted_by=caller.name,
                submitted_at=now(),
                grant=grant,
                simulated_devices=rehearsal.simulated_devices,
                step_count=len(plan.steps),
            )
            self._last_number += 1
            stored = StoredPlan(
                self._last_number,
                plan,
                state,
                [StepState()] * len(plan.steps),
                rehearsal.schedule(),
            )
            key, content, fingerprint, _ = identity
            with self._approvals.spending(approval_request):
                synced = self._services.journal.commit(
                    *plan_added(stored.number, plan, state, key, content, fingerprint),
                    plan_schedule_changed(stored.number, stored.schedule),
                    changes.event(
                        "plan.accepted", caller.name, plan_id=state.plan_id, name=plan.name
                    ),
                )
                self._keys.writing(PLANS, key, synced)
                await synced
        runner = self._conduct(stored)
        if self._admission.closing:
            self.pause_all(SERVER)
        for name in stored.schedule.revisions:
            if (device := self._registry.devices.get(name)) and device.stops > stops.get(name, 0):
                message = f"The e-stop of {name} was engaged while the plan was being accepted."
                runner.pause("estop", message, SERVER)
        runner.follow_schedule()
        return runner.record

    def earlier(self, fingerprint: str) -> str | None:
        """The id of the latest plan that was to do the same work."""
        return self._stored.latest_with_fingerprint(fingerprint)

    async def existing(self, identity: Identity) -> PlanRecord | None:
        """The plan that has the key. Raises `Refusal` if a new one would be a mistake."""
        async with self._accepting:  # A plan's row can be read a moment before it is live.
            return await self._with_key(identity)

    async def _with_key(self, identity: Identity) -> PlanRecord | None:
        key, content, fingerprint, again = identity
        if key and (found := await self._keys.plan_with(key)):
            plan_id, its_content = found
            if its_content == content:
                return self.find(plan_id)
            message = f"The key {key!r} belongs to plan {plan_id}, which differs."
            advice = "For new work, use a new key."
            raise Refusal("idempotency_conflict", f"{message} {advice}", plan_id=plan_id)
        if fingerprint and not again and (earlier := self.earlier(fingerprint)):
            raise self._already_run(earlier)
        return None

    def _already_run(self, plan_id: str) -> Refusal:
        status = self.find(plan_id).state.status
        message = f"This work was already submitted on this labware, as plan {plan_id} ({status})."
        if plan_id in self.live:
            message += f" To go on with that one: `benchgate resume {plan_id}`."
        message += " To do all of it a second time, say `again` (--again)."
        return Refusal("already_run", message, plan_id=plan_id, status=status)

    async def _rehearsed(self, plan: Plan, caller: Caller) -> Rehearsal:
        states = [StepState()] * len(plan.steps)
        rehearsal = Rehearsal(
            self._admission, self._registry, plan, outline(plan), states, caller.name
        )
        await rehearsal.perform({})
        if self.active:
            rehearsal.note_unchecked(
                "Other plans are under way. What they have yet to use or move is not counted."
            )
        return rehearsal

    def _conduct(self, stored: StoredPlan) -> PlanRunner:
        record, plan_id = PlanRecord(stored, self._services.journal), stored.state.plan_id
        self.live[plan_id] = PlanRunner(
            record, self._services, self._turns, partial(self.live.pop, plan_id)
        )
        return self.live[plan_id]

    def _others_moving(self, plan_id: str) -> bool:
        return any(each.moving for other, each in self.live.items() if other != plan_id)
