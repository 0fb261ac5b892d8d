"""Working out a resume without making it: the choices, the rehearsal of the rest, the preview."""

from collections.abc import Callable, Iterator
from operator import methodcaller

from benchgate.api.plans import ResumeChoice
from benchgate.journal.containers import used_since
from benchgate.journal.kinds import Change
from benchgate.journal.plans import plan_schedule_changed
from benchgate.lab.computing import off_loop_if
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.plans.ledger_steps import enter_manual, refusing
from benchgate.lab.plans.record import stored_attempt
from benchgate.lab.plans.rehearsal import Progress, Rehearsal
from benchgate.lab.plans.runner import PlanRunner, PlanServices
from benchgate.model.blockers import Remedy, resolving
from benchgate.model.data import brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.phases import assume
from benchgate.model.ledger.unmet import each_of
from benchgate.model.manifest import Action
from benchgate.model.plans.choices import Attempt, Decision, volumes_into
from benchgate.model.plans.manual import change_lines
from benchgate.model.plans.preview import Findings, ResumePreview, preview_of
from benchgate.model.plans.state import FINISHED, TROUBLED, Output, StepState
from benchgate.model.refusal import Refusal, not_found
from benchgate.platform import now


class Resumption:
    """It changes nothing. `OperatorActions.resume` commits the very result that it previews."""

    def __init__(self, runner: PlanRunner, lab: PlanServices, given: ResumeChoice) -> None:
        self._record = record = runner.record
        if record.state.status != "paused":
            message = f"The plan is {record.state.status}, not paused."
            raise Refusal("resume_refused", message, reason="not_paused")
        self.decisions: list[Decision] = []
        self.changed: dict[str, StepState] = {}
        self.lost_settings: list[Output] = []
        self.refusal: Refusal | None = None
        self.goes_on = False
        self._runner = runner
        self._lab = lab
        self._given = given
        self.rehearsal = self._fresh_rehearsal()
        self._before = dict(record.steps)
        self._open = list(record.open_steps)
        self._entries: list[str] = []

    async def work_out(self, actor: str, limit: int) -> ResumePreview:
        """Raises `Refusal` for a choice that cannot be made. The rehearsal's is in `refusal`."""
        record = self._record
        troubled = {i for i in self._open if self._before[i].status in TROUBLED}
        chosen = await off_loop_if(record.outline.large, self._chosen, troubled)
        self.goes_on = troubled.issubset(chosen)
        run_ids = {i: run_id for i in chosen if (run_id := self._before[i].run_id)}
        attempts = {i: await self._attempt(i, run_id) for i, run_id in run_ids.items()}
        actions = {step_id: self._action(step_id) for step_id in attempts}
        if chosen:
            large = record.outline.large or self._given.choice == "done"
            await off_loop_if(large, self._decide, chosen, attempts, actions, actor)
        if self.goes_on:
            await self._rehearse(skips_ahead=self._given.choice == "skip" and not troubled)
        found = Findings(
            before=self._before,
            changed=self.changed,
            entries=self._entries,
            warnings=[
                *(warning for each in self.decisions for warning in each.warnings),
                *self.rehearsal.warnings,
            ],
            lost_settings=self.lost_settings,
            spreading=self.rehearsal.short.spreading,
            goes_on=self.goes_on,
            labware=await off_loop_if(record.outline.large, self.rehearsal.labware_revisions),
            paused_at=record.state.pause.at if record.state.pause else None,
            refusal=self.refusal.error if self.refusal else None,
        )
        arguments = (record.plan_id, record.outline, found, limit)
        return await off_loop_if(record.outline.large, preview_of, *arguments)

    def changes(self) -> Iterator[Change]:
        """What the journal must be told, apart from the ledger's entries and the event."""
        record = self._record
        yield from (record.step_change(step_id, step) for step_id, step in self.changed.items())
        if self.goes_on:
            yield plan_schedule_changed(record.number, record.outline, self.rehearsal.schedule)

    def enter_by_hand(
        self, ledger: Draft, setup: LabwareSetup, tell: Callable[[str], object] = lambda _: None
    ) -> None:
        """Enter what the operator has done, and `tell` each entry in words. Raises `Refusal`."""
        for decision in self.decisions:
            step, draft = decision.step, Draft(ledger)
            if step.written.has_changes and decision.state.status == "done_by_hand":
                for line in change_lines(step.written):
                    tell(f"Step {step.id}: {line}")
                enter_manual(draft, step.written, setup)
            if step.written.assume and decision.state.status == "done_by_hand":
                tell(f"Step {step.id}: {step.written.summary}")
                with refusing():
                    assume(draft, step.written.assume)
            for effect in decision.effects:
                tell(f"Step {step.id}: {effect.describe(ledger)}")
            each_of("effects", decision.effects, methodcaller("apply", draft))
            ledger.absorb(draft)

    def _decide(
        self,
        chosen: list[str],
        attempts: dict[str, Attempt],
        actions: dict[str, Action | None],
        actor: str,
    ) -> None:
        record, projection, at = self._record, self.rehearsal.projection, now()
        for step_id in chosen:
            decision = Decision(
                record.outline.steps[step_id],
                self._before[step_id],
                attempts.get(step_id),
                record.schedule.net(step_id),
                projection.ledger,
            )
            decision.make(self._given.choice or "retry", actor, at, actions.get(step_id))
            self.decisions.append(decision)
            self.changed[step_id] = decision.state
        self.enter_by_hand(projection.ledger, projection.setup, self._entries.append)

    async def _rehearse(self, *, skips_ahead: bool) -> None:
        """Of two later steps that are refused, each would otherwise bar skipping the other."""
        record, lateness = self._record, self._record.lateness
        now_s, started_s = self._lab.clock.now(), dict(lateness.started_s)

        def waits_left() -> dict[str, float]:
            waits = ((i, record.outline.steps[i].written.wait_s or 0) for i in started_s)
            return {i: max(started_s[i] + wait_s - now_s, 0) for i, wait_s in waits}

        progress = Progress(
            self._before | self.changed,
            await off_loop_if(record.outline.large, waits_left),
            lateness.windows_left_s(),
            record.schedule,
            self._plate_read_by,
        )
        rehearsal = await self._lab.scheduling.rehearse(self.rehearsal, progress)
        if (
            skips_ahead
            and rehearsal.problems
            and await self._all_refused_anyway(rehearsal, progress)
        ):
            self.rehearsal, self.goes_on = self._fresh_rehearsal(), False
            return
        self.rehearsal = rehearsal
        self.changed |= rehearsal.changed
        self.refusal = self._change_of_mode() or rehearsal.refusal()
        self.lost_settings = await self._runner.outputs.lost()

    async def _all_refused_anyway(self, rehearsal: Rehearsal, progress: Progress) -> bool:
        """Whether a skip has caused none of the problems that are left."""
        without = self._fresh_rehearsal()
        await without.perform(progress._replace(states=self._before))
        known = {problem.step_id for problem in without.problems}
        return known.issuperset((self._given.step_id, *(p.step_id for p in rehearsal.problems)))

    def _fresh_rehearsal(self) -> Rehearsal:
        record = self._record
        return Rehearsal(self._lab.admission, record.outline, record.state.submitted_by)

    async def _plate_read_by(self, step_id: str) -> str | None:
        state = self._before[step_id]
        if state.status != "succeeded" or not state.run_id:
            return None
        return next(iter((await self._lab.runs.fetch(state.run_id)).metadata.labware_ids), None)

    def _change_of_mode(self) -> Refusal | None:
        before, simulated = self._record.state.simulated_devices, self.rehearsal.simulated_devices
        for name in self.rehearsal.schedule.revisions:
            if (name in before) != (name in simulated):
                message = (
                    f"{name} has become {'simulated' if name in simulated else 'real'} since the "
                    "plan was submitted. Change it back, or abort the plan."
                )
                return Refusal("resume_refused", message, reason="mode_changed", device_id=name)
        return None

    def _chosen(self, troubled: set[str]) -> list[str]:
        """The step that is named, which may be any unfinished one, or else all in trouble."""
        choice, step_id = self._given.choice, self._given.step_id
        if step_id is None:
            chosen = sorted(troubled, key=lambda each: self._record.outline.steps[each].number)
            if chosen and choice is None:
                message = f"Choose retry, skip, done or abort for step {brief(', '.join(chosen))}."
                raise Refusal("resume_refused", message, reason="choice_needed")
            if not chosen and choice in ("skip", "done"):
                message = f"No step is in trouble. Name the step that {choice} is meant for."
                remedy = Remedy(
                    "resume_plan", self._record.plan_id, {"choice": choice}, ("step_id",)
                )
                raise Refusal("resume_refused", message, reason="step_needed", remedy=remedy)
            return chosen
        if step_id not in self._before or self._before[step_id].status in FINISHED:
            unfinished = [i for i, step in self._before.items() if step.status not in FINISHED]
            raise not_found("resume_refused", "unfinished step", step_id, unfinished)
        choices = ("retry", "skip", "done") if step_id in troubled else ("skip", "done")
        if choice not in choices:
            message = f"For step {step_id}, choose one of: {', '.join(choices)}."
            raise Refusal("resume_refused", message, reason="choice_needed")
        return [step_id]

    async def _attempt(self, step_id: str, run_id: str) -> Attempt:
        if self._lab.runs.is_unreleased(run_id):
            raise Refusal(
                "resume_refused",
                f"The run of step {step_id} still holds its device. Say what it did first.",
                reason="unresolved",
                run_id=run_id,
                remedy=resolving(run_id),
            )
        attempt, journal = await stored_attempt(self._lab.runs, run_id), self._lab.services.journal
        if wells := {*self._before[step_id].volumes_ul, *volumes_into(attempt.effects("unknown"))}:
            await journal.commit()  # So that the history has all that the projection has.
            return attempt._replace(used_since=await journal.read(used_since, run_id, wells))
        return attempt

    def _action(self, step_id: str) -> Action | None:
        step = self._record.outline.steps[step_id].written
        served = self._lab.registry.find_capability(step.device_id, step.capability_id)
        return served.action if served else None
