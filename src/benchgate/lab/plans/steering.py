"""What an operator may do to a plan: confirm a manual step, and resume it after a pause."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import asdict, replace

from benchgate.journal.plans import plan_schedule_changed, plan_step_changed
from benchgate.journal.writer import Change
from benchgate.lab.access.approvals import Approvals
from benchgate.lab.admission import Admission
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.plans.choices import Decision, decide
from benchgate.lab.plans.manual import enter_manual
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.rehearsal import Rehearsal
from benchgate.lab.plans.runner import PlanRunner
from benchgate.lab.runs.registry import Runs
from benchgate.model.ledger.arithmetic import apply
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.unmet import each_of
from benchgate.model.plans import remainder
from benchgate.model.plans.state import FINISHED, TROUBLED, Choice
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.roles import Caller
from benchgate.platform import now


class Steering:
    """Each action is all or nothing, and may raise `Refusal` or `StorageFailed`."""

    def __init__(
        self,
        ledger: Ledger,
        registry: DeviceRegistry,
        runs: Runs,
        admission: Admission,
        approvals: Approvals,
        plans: Plans,
    ) -> None:
        self._ledger = ledger
        self._registry = registry
        self._runs = runs
        self._admission = admission
        self._approvals = approvals
        self._plans = plans

    async def confirm(
        self, plan_id: str, step_id: str | None, actor: str, note: str | None
    ) -> None:
        runner = self._live(plan_id, "confirm_refused")
        record = runner.record
        async with runner.operator_turn:
            index = _waiting(record, step_id)
            state = replace(
                record.steps[index], status="succeeded", finished_at=now(), decided_by=actor
            )

            def edit(draft: Draft) -> Iterator[Change]:
                self._live(plan_id, "confirm_refused")
                enter_manual(draft, record.plan.steps[index], self._ledger.setup)
                yield plan_step_changed(record.number, index, state)
                yield record.event(
                    "plan.step_confirmed", actor, step_id=record.outline.ids[index], note=note
                )

            await self._ledger.amend(edit, actor, note or record.plan.steps[index].manual)
            # Written again, since a cancellation during the commit has written the step too.
            record.keep_step(index, **asdict(state))
            runner.finished(index)

    async def resume(
        self,
        plan_id: str,
        choice: Choice | None,
        step_id: str | None,
        caller: Caller,
        note: str | None,
    ) -> None:
        runner = self._live(plan_id, "resume_refused")
        record, actor = runner.record, caller.name
        if choice == "abort":
            runner.cancel(actor)
            return
        async with runner.operator_turn:
            if record.state.status != "paused":
                message = f"The plan is {record.state.status}, not paused."
                raise Refusal("resume_refused", message, reason="not_paused")
            pauses = runner.pauses
            decisions = {
                index: self._decide(record, index, choice or "retry", actor)
                for index in _chosen(record, choice, step_id)
            }
            states = {index: decision.state for index, decision in decisions.items()}
            others = record.open_steps - states.keys()
            schedule, approval_request, grant = None, None, record.state.grant
            if not any(record.steps[index].status in TROUBLED for index in others):
                rehearsal = await self._rehearse(record, decisions)
                schedule = rehearsal.schedule()
                states |= rehearsal.trimmed
                covered = grant and schedule.revisions.items() <= grant.revisions.items()
                if rehearsal.needing_approval and not covered:
                    approval_request, grant = self._plans.grant(
                        record.plan, rehearsal, caller, plan_id
                    )

            def edit(draft: Draft) -> Iterator[Change]:
                if runner.pauses != pauses or runner.over:
                    message = "The plan was stopped again meanwhile."
                    raise Refusal("resume_refused", message, reason="stopped_again")
                _enter_by_hand(draft, record, decisions, self._ledger.setup)
                for index, state in states.items():
                    yield plan_step_changed(record.number, index, state)
                if schedule:
                    yield plan_schedule_changed(record.number, schedule)
                chosen = [record.outline.ids[index] for index in decisions]
                kind = "plan.resumed" if schedule else "plan.step_decided"
                yield record.event(kind, actor, choice=choice, step_ids=chosen, note=note)

            with self._approvals.spending(approval_request):
                await self._ledger.amend(edit, actor, note or "Done by hand.")
            for index, state in states.items():
                record.show_step(index, state)
            # A cancellation or a stop that came during the commit stands.
            if schedule and not runner.over:
                record.schedule, going = schedule, replace(record.state, grant=grant)
                if runner.pauses == pauses:
                    going = replace(going, status="running", pause=None)
                record.keep(going, None, actor)
                runner.follow_schedule()

    async def _rehearse(self, record: PlanRecord, decisions: dict[int, Decision]) -> Rehearsal:
        """Rehearse the rest, as the decisions leave it."""
        steps = [decisions[i].state if i in decisions else s for i, s in enumerate(record.steps)]
        rehearsal = Rehearsal(
            self._admission,
            self._registry,
            record.plan,
            record.outline,
            steps,
            record.state.submitted_by,
        )
        ledger = rehearsal.projection.ledger
        _enter_by_hand(ledger, record, decisions, self._ledger.setup)
        spoiled: set[str] = set()
        for index in record.schedule.after:  # The last rehearsal has allowed for all the others.
            step, state = record.plan.steps[index], steps[index]
            if state.error and state.skipped_moves and (moves := remainder.moves_of(step)):
                ended = replace(state, moves={})
                remainder.around_doubt(Draft(ledger, step.device_id), moves, ended, spoiled)
        rehearsal.avoid_doubt(spoiled)
        waits_left_s = {
            index: max(wait_s - record.elapsed_s(index), 0)
            for index in record.open_steps
            if (wait_s := record.plan.steps[index].wait_s) is not None
        }
        await rehearsal.perform(waits_left_s)
        _refuse_change_of_mode(record, rehearsal)
        if refusal := rehearsal.refusal():
            raise refusal
        return rehearsal

    def _decide(self, record: PlanRecord, index: int, choice: Choice, actor: str) -> Decision:
        step, ledger = record.plan.steps[index], Draft(self._ledger)
        device = self._registry.devices.get(step.device_id or "")
        served = device.catalogue.capabilities.get(str(step.capability_id)) if device else None
        reversible = served is not None and served.action.risk <= "R1"
        return decide(record, index, choice, actor, self._runs, ledger, reversible=reversible)

    def _live(self, plan_id: str, code: str) -> PlanRunner:
        status = self._plans.find(plan_id).state.status
        if (runner := self._plans.live.get(plan_id)) is None or runner.over:
            raise Refusal(code, f"The plan is already {status}.", reason="ended")
        return runner


def _refuse_change_of_mode(record: PlanRecord, rehearsal: Rehearsal) -> None:
    before, simulated = record.state.simulated_devices, rehearsal.simulated_devices
    for name in rehearsal.schedule().revisions:
        if (name in before) != (name in simulated):
            message = (
                f"{name} has become {'simulated' if name in simulated else 'real'} since the plan "
                "was submitted. Change it back, or abort the plan."
            )
            raise Refusal("resume_refused", message, reason="mode_changed", device_id=name)


def _waiting(record: PlanRecord, step_id: str | None) -> int:
    """The manual step that is named, or else the only one that is waiting."""
    indexes = (i for i in sorted(record.open_steps) if record.steps[i].status == "waiting")
    waiting = {record.outline.ids[index]: index for index in indexes}
    if not waiting:
        message = "No step of the plan is waiting for an operator."
        raise Refusal("confirm_refused", message, waiting=[])
    if step_id is None and len(waiting) > 1:
        message = f"Name one of the steps that are waiting: {', '.join(waiting)}."
        raise Refusal("confirm_refused", message, waiting=list(waiting))
    if step_id is not None and step_id not in waiting:
        raise not_found("confirm_refused", "waiting step", step_id, waiting)
    return waiting[step_id or next(iter(waiting))]


def _chosen(record: PlanRecord, choice: Choice | None, step_id: str | None) -> list[int]:
    """The step that is named, which may be any that has not finished, or else all in trouble."""
    if step_id is None:
        troubled = sorted(i for i in record.open_steps if record.steps[i].status in TROUBLED)
        if troubled and choice is None:
            names = ", ".join(record.outline.ids[index] for index in troubled)
            message = f"Choose retry, skip, done or abort for step {names}."
            raise Refusal("resume_refused", message, reason="choice_needed")
        if not troubled and choice in ("skip", "done"):
            message = f"No step is in trouble. Name the step that {choice} is meant for (--step)."
            raise Refusal("resume_refused", message, reason="step_needed")
        return troubled
    unfinished = {
        name: i
        for i, name in enumerate(record.outline.ids)
        if record.steps[i].status not in FINISHED
    }
    if step_id not in unfinished:
        raise not_found("resume_refused", "unfinished step", step_id, unfinished)
    in_trouble = record.steps[unfinished[step_id]].status in TROUBLED
    choices = ("retry", "skip", "done") if in_trouble else ("skip", "done")
    if choice not in choices:
        message = f"For step {step_id}, choose one of: {', '.join(choices)}."
        raise Refusal("resume_refused", message, reason="choice_needed")
    return [unfinished[step_id]]


def _enter_by_hand(
    ledger: Draft, record: PlanRecord, decisions: dict[int, Decision], setup: LabwareSetup
) -> None:
    for index, decision in decisions.items():
        step = record.plan.steps[index]
        draft = Draft(ledger, step.device_id)
        if step.manual and decision.state.status == "done_by_hand":
            enter_manual(draft, step, setup)
        each_of("effects", decision.by_hand, partial(apply, draft))
        ledger.absorb(draft)
