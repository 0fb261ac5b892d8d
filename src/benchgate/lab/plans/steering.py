"""What an operator may do to a plan: confirm a manual step, and resume it after a pause."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.writer import Change
from benchgate.lab.admission import Admission
from benchgate.lab.approvals import Approvals
from benchgate.lab.plans.choices import Decision, decide
from benchgate.lab.plans.conductor import Conductor
from benchgate.lab.plans.manual import enter_manual
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.rehearsal import Rehearsal
from benchgate.lab.roster import Roster
from benchgate.lab.runs import Runs
from benchgate.lab.services import Services
from benchgate.model.ledger.arithmetic import apply
from benchgate.model.ledger.books import Draft
from benchgate.model.ledger.unmet import each_of
from benchgate.model.plans import remainder
from benchgate.model.plans.state import FINISHED, TROUBLED, Choice, StepState
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.roles import Caller
from benchgate.platform import now


class Steering:
    """Each action is all or nothing, and may raise `Refusal` or `StorageFailed`."""

    def __init__(
        self,
        services: Services,
        roster: Roster,
        runs: Runs,
        admission: Admission,
        approvals: Approvals,
        plans: Plans,
    ) -> None:
        self._ledger = services.ledger
        self._roster = roster
        self._runs = runs
        self._admission = admission
        self._approvals = approvals
        self._plans = plans

    async def confirm(
        self, plan_id: str, step_id: str | None, actor: str, note: str | None
    ) -> None:
        conductor = self._live(plan_id, "confirm_refused")
        record = conductor.record
        async with conductor.operator_turn:
            waiting = {
                record.outline.ids[i]: i
                for i in sorted(record.open_steps)
                if record.steps[i].status == "waiting"
            }
            if not waiting or (step_id is None and len(waiting) > 1):
                message = (
                    f"Name one of the steps that are waiting: {', '.join(waiting)}."
                    if waiting
                    else "No step of the plan is waiting for an operator."
                )
                raise Refusal("confirm_refused", message, waiting=list(waiting))
            if step_id is not None and step_id not in waiting:
                raise not_found("confirm_refused", "waiting step", step_id, waiting)
            index = waiting[step_id or next(iter(waiting))]
            state = replace(
                record.steps[index], status="succeeded", finished_at=now(), decided_by=actor
            )

            def edit(draft: Draft) -> Iterator[Change]:
                enter_manual(draft, record.plan.steps[index], self._roster.furnishing)
                yield changes.plan_step_changed(record.number, index, state)
                yield record.event(
                    "plan.step_confirmed", actor, step_id=record.outline.ids[index], note=note
                )

            await self._ledger.amend(edit, actor, note or record.plan.steps[index].manual)
            record.keep_step(
                index, **{name: getattr(state, name) for name in state.__struct_fields__}
            )
            conductor.finished(index)

    async def resume(
        self,
        plan_id: str,
        choice: Choice | None,
        step_id: str | None,
        caller: Caller,
        note: str | None,
    ) -> None:
        conductor = self._live(plan_id, "resume_refused")
        record, actor = conductor.record, caller.name
        if choice == "abort":
            conductor.cancel(actor)
            return
        async with conductor.operator_turn:
            if record.state.status != "paused":
                raise Refusal(
                    "resume_refused",
                    f"The plan is {record.state.status}, not paused.",
                    reason="not_paused",
                )
            pauses, books = conductor.pauses, Draft(self._ledger)
            decisions = {
                i: decide(record, i, choice or "retry", actor, self._runs, books)
                for i in _chosen(record, choice, step_id)
            }
            states = {index: decision.state for index, decision in decisions.items()}
            still_troubled = any(
                record.steps[i].status in TROUBLED for i in record.open_steps - states.keys()
            )
            state, rehearsal, petition = record.state, None, None
            if not still_troubled:
                rehearsal = await self._rehearse(record, decisions, states)
                grant, outlook = state.grant, rehearsal.outlook()
                if rehearsal.needing_approval and not (
                    grant and outlook.revisions.items() <= grant.revisions.items()
                ):
                    petition, grant = self._plans.grant(record.plan, rehearsal, caller, plan_id)
                state = replace(state, status="running", pause=None, grant=grant)

            def edit(draft: Draft) -> Iterator[Change]:
                if conductor.pauses != pauses or record.state.status != "paused":
                    raise Refusal(
                        "resume_refused",
                        "The plan was stopped again meanwhile.",
                        reason="stopped_again",
                    )
                _enter_by_hand(draft, record, decisions, self._roster)
                yield from (
                    changes.plan_step_changed(record.number, *item) for item in states.items()
                )
                if rehearsal:
                    yield changes.plan_outlook_changed(record.number, outlook)
                chosen = [record.outline.ids[index] for index in decisions]
                yield record.event(
                    "plan.resumed" if rehearsal else "plan.step_decided",
                    actor,
                    choice=choice,
                    step_ids=chosen,
                    note=note,
                )

            await self._ledger.amend(edit, actor, note or "Done by hand.")
            if petition:
                self._approvals.spend(petition)
            for index, step in states.items():
                record.show_step(index, step)
            if rehearsal:
                record.outlook = outlook
                # A stop or a cancellation that came during the commit stands.
                stands = conductor.pauses != pauses or record.state.status != "paused"
                record.keep(
                    replace(record.state, grant=state.grant) if stands else state, None, actor
                )
                conductor.follow_outlook()

    async def _rehearse(
        self, record: PlanRecord, decisions: dict[int, Decision], states: dict[int, StepState]
    ) -> Rehearsal:
        """Rehearse the rest. `states` gains the steps whose moves must avoid an uncertain well."""
        steps = [states.get(index, state) for index, state in enumerate(record.steps)]
        rehearsal = Rehearsal(self._admission, self._roster, record.plan, record.outline, steps)
        books = rehearsal.projection.books
        _enter_by_hand(books, record, decisions, self._roster)
        spoiled: set[str] = set()
        for index, (step, state) in enumerate(zip(record.plan.steps, steps, strict=True)):
            pending = state.status == "pending"
            if (pending or state.skipped_moves) and (moves := remainder.moves_of(step)):
                owing = state if pending else replace(state, moves={})
                trimmed = remainder.around_doubt(
                    Draft(books, step.device_id), moves, owing, spoiled
                )
                if pending and trimmed is not state:
                    status = "skipped" if trimmed.moves == {} else "pending"
                    steps[index] = states[index] = replace(trimmed, status=status)
        waits_left_s = {
            index: max(wait_s - record.elapsed_s(index), 0)
            for index in record.open_steps
            if (wait_s := record.plan.steps[index].wait_s) is not None
        }
        await rehearsal.perform(Caller(record.state.submitted_by, "agent"), waits_left_s)
        if refusal := rehearsal.refusal():
            raise refusal
        return rehearsal

    def _live(self, plan_id: str, code: str) -> Conductor:
        status = self._plans.find(plan_id).state.status
        if plan_id not in self._plans.live or status == "cancel_requested":
            raise Refusal(code, f"The plan is already {status}.", reason="ended")
        return self._plans.live[plan_id]


def _chosen(record: PlanRecord, choice: Choice | None, step_id: str | None) -> list[int]:
    """The step that is named, which may be any that has not finished, or else all in trouble."""
    if step_id is None:
        troubled = sorted(i for i in record.open_steps if record.steps[i].status in TROUBLED)
        if troubled and choice is None:
            names = ", ".join(record.outline.ids[index] for index in troubled)
            message = f"Choose retry, skip, done or abort for step {names}."
            raise Refusal("resume_refused", message, reason="choice_needed")
        return troubled
    unfinished = {
        name: i
        for i, name in enumerate(record.outline.ids)
        if record.steps[i].status not in FINISHED
    }
    if step_id not in unfinished:
        raise not_found("resume_refused", "unfinished step", step_id, unfinished)
    if choice not in ("skip", "done") and record.steps[unfinished[step_id]].status not in TROUBLED:
        raise Refusal(
            "resume_refused",
            f"Step {step_id} is in no trouble; choose skip or done.",
            reason="choice_needed",
        )
    return [unfinished[step_id]]


def _enter_by_hand(
    books: Draft, record: PlanRecord, decisions: dict[int, Decision], roster: Roster
) -> None:
    for index, decision in decisions.items():
        step = record.plan.steps[index]
        draft = Draft(books, step.device_id)
        if step.manual and decision.state.status == "done_by_hand":
            enter_manual(draft, step, roster.furnishing)
        each_of("effects", decision.by_hand, partial(apply, draft))
        books.absorb(draft)
