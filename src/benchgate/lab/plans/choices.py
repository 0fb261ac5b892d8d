"""What an operator's choice means for a step in trouble. Finished work is never repeated."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.runs.registry import Runs
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Effect, MoveLabware, SetLid, Transfer
from benchgate.model.plans import remainder
from benchgate.model.plans.state import Choice, StepState
from benchgate.model.refusal import Refusal
from benchgate.model.run import Resolved, RunMetadata
from benchgate.model.steps import StepRecord
from benchgate.platform import now


class Decision(NamedTuple):
    state: StepState
    by_hand: Sequence[Effect] = ()
    """What the ledger must be told, since a person did it."""


class _Attempt(NamedTuple):
    steps: list[StepRecord]
    outcome: Resolved | None
    metadata: RunMetadata


_Progress = Literal["none", "some", "all", "unknown"]


def decide(
    record: PlanRecord,
    index: int,
    choice: Choice,
    actor: str,
    runs: Runs,
    ledger: Draft,
    *,
    reversible: bool,
) -> Decision:
    """Raises `Refusal` if the choice would repeat work, or the step's run is not resolved.

    What a `reversible` run did apart from the ledger, such as closing a tray, may be done again.
    """
    step, step_id = record.plan.steps[index], record.outline.ids[index]
    state = replace(record.steps[index], decided_by=actor)
    attempt = _attempt(state, step_id, runs)
    moves = remainder.moves_of(step)
    progress: _Progress = "none"
    if attempt and moves and remainder.accounted_for(step, state, attempt.metadata.moves):
        state = remainder.after_run(moves, state, attempt.steps, attempt.outcome)
    elif attempt:
        moves, progress = None, _progress(attempt, ledger, reversible)

    if choice == "skip":
        return Decision(replace(state, status="skipped", finished_at=now()))
    if choice == "done":
        effects: Sequence[Effect] = ()
        if progress == "none":
            effects = record.schedule.net_effects.get(index, ())
        if moves and not effects:
            effects = remainder.as_transfers(moves, state)
        if effects and state.error and state.error.code == "restored":
            raise Refusal(
                "resume_refused",
                f"Step {step_id} may have been done after the backup, and done would enter it on "
                "top of corrections that include it. Correct its containers, and choose skip.",
                reason="would_repeat",
                step_id=step_id,
            )
        return Decision(replace(state, status="done_by_hand", finished_at=now()), effects)

    if progress == "all" or state.moves == {}:
        return Decision(replace(state, status="succeeded", finished_at=now()))
    if progress == "some":
        raise Refusal(
            "resume_refused",
            f"Part of step {step_id} has been done, and running it again would repeat that. Finish "
            "it by hand, correct its containers and choose done; or choose skip.",
            reason="would_repeat",
            step_id=step_id,
        )
    again = StepState(
        attempt=state.attempt + 1,
        earlier_run_ids=(*state.earlier_run_ids, *filter(None, [state.run_id])),
        decided_by=actor,
        moves=state.moves,
        skipped_moves=state.skipped_moves,
    )
    return Decision(again)


def _attempt(state: StepState, step_id: str, runs: Runs) -> _Attempt | None:
    if state.run_id is None:
        return None
    run = runs.find(state.run_id)
    if not run.record.device_released:
        raise Refusal(
            "resume_refused",
            f"The run of step {step_id} still holds its device. Say what it did first: "
            f"`benchgate resolve {run.run_id}`.",
            reason="unresolved",
            run_id=run.run_id,
        )
    resolution = run.record.completion_evidence.details.get("resolution", {})
    return _Attempt(runs.steps_of(run), resolution.get("outcome"), run.metadata)


def _progress(attempt: _Attempt, ledger: Draft, reversible: bool) -> _Progress:
    """How much of a run's work has been done."""
    outcome = attempt.outcome
    begun = ("completed", "unknown") if outcome in ("completed", "partial") else ("completed",)
    done = [step for step in attempt.steps if step.status in begun]
    # The step with the number 0 is the call itself, and was not planned.
    if outcome == "completed" and sum(s.number > 0 for s in done) >= attempt.metadata.planned_steps:
        return "all"
    if any(_lasts(step, ledger) if step.effects else not reversible for step in done):
        return "some"
    if outcome == "partial" and not attempt.steps and not reversible:
        return "some"
    return "unknown" if outcome in ("partial", "undetermined") else "none"


def _lasts(step: StepRecord, ledger: Draft) -> bool:
    """Whether a step does part of the work. Fetching tips or filling them is not that."""

    def delivers(effect: Effect) -> bool:
        if isinstance(effect, Transfer):
            return ledger.find(effect.target).labware.type.kind != "head"
        return isinstance(effect, MoveLabware | SetLid)

    return any(map(delivers, step.effects))
