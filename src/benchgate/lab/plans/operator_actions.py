"""What an operator may do to a plan: confirm a manual step, and resume it after a pause."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import asdict, replace

from benchgate.api.plans import CheckResume, ConfirmStep, ResumePlan
from benchgate.journal.kinds import Change
from benchgate.lab.access.approvals import Approvals
from benchgate.lab.computing import off_loop_if
from benchgate.lab.ledger.ledger import Edit, Ledger
from benchgate.lab.plans.ledger_steps import enter_manual
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.plans.resumption import Resumption
from benchgate.lab.plans.runner import STEPS_PER_TURN, PlanRunner
from benchgate.model.blockers import Remedy
from benchgate.model.data import brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.plans.manual import changes_in_brief
from benchgate.model.plans.preview import ResumePreview
from benchgate.model.plans.schedule import Frontier
from benchgate.model.plans.state import FINISHED
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal, not_found
from benchgate.model.roles import Caller
from benchgate.platform import now


class OperatorActions:
    """Each action is all or nothing, and may raise `Refusal` or `StorageFailed`."""

    def __init__(
        self,
        ledger: Ledger,
        approvals: Approvals,
        plans: Plans,
    ) -> None:
        self._ledger = ledger
        self._approvals = approvals
        self._plans = plans

    async def confirm(self, record: PlanRecord, given: ConfirmStep, actor: str) -> None:
        runner, author = self._live(record, "confirm_refused"), record.state.submitted_by
        async with runner.operator_lock:
            step = record.outline.steps[_waiting(record, given.step_id)]
            state = replace(
                record.steps[step.id], status="succeeded", finished_at=now(), decided_by=actor
            )
            told = {"written_by": author, "changes": changes_in_brief(step.written, author)}

            def changes(_: Draft) -> Iterator[Change]:
                self._live(record, "confirm_refused")
                yield record.step_change(step.id, state)
                yield record.event(
                    "plan.step_confirmed", actor, step_id=step.id, note=given.note, **told
                )

            note = _ledger_note(record, [step.id], given.note or str(step.written.manual))
            enter = partial(enter_manual, step=step.written, setup=self._ledger.setup)
            await self._commit(
                record, enter if step.written.has_changes else None, changes, actor, note
            )
            # Written again, since a cancellation during the commit has written the step too.
            record.save_overruns(record.save_step(step.id, **asdict(state)))
            runner.step_finished(step.id)

    async def preview(self, record: PlanRecord, given: CheckResume, actor: str) -> ResumePreview:
        runner = self._live(record, "resume_refused")
        if given.choice == "abort":
            message = "An abort only ends the plan, so there is nothing to preview."
            raise Refusal("resume_refused", message, reason="choice_needed")
        return await Resumption(runner, self._plans.shared, given).work_out(actor, given.limit)

    async def resume(self, record: PlanRecord, given: ResumePlan, caller: Caller) -> None:
        runner, actor = self._live(record, "resume_refused"), caller.name
        if given.choice == "abort":
            runner.cancel(actor)
            return
        async with runner.operator_lock:
            pauses, resumption = runner.pauses, Resumption(runner, self._plans.shared, given)
            preview = await resumption.work_out(actor, MAX_VIOLATIONS)
            if resumption.refusal:
                raise resumption.refusal
            _require_acceptance(preview, given)
            rehearsal, large = resumption.rehearsal, record.outline.large
            rows = await off_loop_if(large, list, resumption.changes())
            frontier = await off_loop_if(large, Frontier, rehearsal.schedule.after)
            approval, grant = None, record.state.grant
            covered = grant and rehearsal.schedule.revisions.items() <= grant.revisions.items()
            if rehearsal.needing_approval and not covered:
                approval, grant = await self._plans.grant(rehearsal, caller, record.plan_id)
            chosen = [decision.step.id for decision in resumption.decisions]
            event = record.event(
                "plan.resumed" if resumption.goes_on else "plan.step_decided",
                actor,
                choice=given.choice,
                step_ids=chosen,
                note=given.note,
                left_out_count=preview.left_out_count,
                accepted=preview.to_accept,
                approved_by=grant and grant.approved_by,
            )

            def changes(_: Draft) -> list[Change]:
                if runner.pauses != pauses or runner.over:
                    message = "The plan was stopped again meanwhile."
                    raise Refusal("resume_refused", message, reason="stopped_again")
                return [*rows, event]

            with self._approvals.spending(approval, record.plan_id):
                note = _ledger_note(record, chosen, given.note or "Done by hand.")
                enter = partial(resumption.enter_by_hand, setup=self._ledger.setup)
                await self._commit(
                    record, enter if preview.entry_count else None, changes, actor, note
                )
            await _set_steps(record, resumption)
            if runner.over:  # A cancellation or a stop that came during the commit stands.
                return
            state = record.state
            if resumption.goes_on:
                for step_id in rehearsal.schedule.after:  # A wait may have ended meanwhile.
                    if record.steps[step_id].status in FINISHED:
                        frontier.finish(step_id)
                        if timetable := rehearsal.course.timetable:
                            timetable.finished(step_id, 0)
                record.schedule, record.frontier = rehearsal.schedule, frontier
                record.course = rehearsal.course
                lost = resumption.lost_settings
                state = replace(
                    state,
                    grant=grant,
                    left_on=tuple(output for output in state.left_on if output not in lost),
                    lost_settings=tuple(dict.fromkeys((*state.lost_settings, *lost))),
                )
                if runner.pauses == pauses:
                    state = replace(state, status="running", pause=None)
                    runner.outputs.resumed()
            record.save_state(state)
            runner.go_on()

    async def _commit(
        self,
        record: PlanRecord,
        enter: Callable[[Draft], None] | None,
        changes: Edit,
        actor: str,
        note: str,
    ) -> None:
        """Commit what a person has done to the ledger, together with the plan's own changes."""
        if enter is None:
            await self._ledger.amend(changes, actor, note)
            return

        def edit(draft: Draft) -> Iterable[Change]:
            enter(draft)
            return ()

        await self._ledger.amend_off_loop(
            edit, actor, note, plan_id=record.plan_id, finally_on_loop=changes
        )

    def _live(self, record: PlanRecord, code: str) -> PlanRunner:
        if (runner := self._plans.live.get(record.plan_id)) is None or runner.over:
            raise Refusal(code, f"The plan is already {record.state.status}.", reason="ended")
        return runner


async def _set_steps(record: PlanRecord, resumption: Resumption) -> None:
    for count, (step_id, state) in enumerate(resumption.changed.items(), 1):
        overruns = record.set_step(step_id, state)
        if state.status in FINISHED:
            record.frontier.finish(step_id)
        if record.state.status == "paused":
            record.save_overruns(overruns)
        if count % (10 * STEPS_PER_TURN) == 0:
            await asyncio.sleep(0)


def _require_acceptance(preview: ResumePreview, given: ResumePlan) -> None:
    """An acceptance is good for exactly the preview that it names."""
    if given.accept == preview.preview_id or not (given.accept or preview.to_accept):
        return
    said = ["The lab has changed since that preview."] if given.accept else []
    said += [*preview.to_accept, "Put that right, or read details.preview and accept it."]
    named = {"choice": given.choice, "step_id": given.step_id, "accept": preview.preview_id}
    raise Refusal(
        "resume_refused",
        " ".join(said),
        reason="preview_changed" if given.accept else "acceptance_needed",
        preview=preview,
        remedy=Remedy("resume_plan", given.plan_id, {k: v for k, v in named.items() if v}),
    )


def _ledger_note(record: PlanRecord, step_ids: list[str], note: str) -> str:
    """The history's actor is the operator, so its note names the author."""
    author, steps = record.state.submitted_by, brief(", ".join(step_ids))
    return f"From plan {record.plan_id}, step {steps}, written by {author}. {note}"


def _waiting(record: PlanRecord, step_id: str | None) -> str:
    """The manual step that is named, or else the only one that is waiting."""
    if step_id in record.open_steps and record.steps[step_id].status == "waiting":
        return step_id
    waiting = record.first_open(MAX_VIOLATIONS, "waiting")
    if not waiting:
        message = "No step of the plan is waiting for an operator."
        raise Refusal("confirm_refused", message, waiting=[])
    if step_id is not None:
        raise not_found("confirm_refused", "waiting step", step_id, waiting)
    if len(waiting) > 1:
        count = record.counts["waiting"]
        message = f"Name one of the {count} steps that are waiting: {brief(', '.join(waiting))}."
        raise Refusal("confirm_refused", message, waiting=waiting)
    return waiting[0]
