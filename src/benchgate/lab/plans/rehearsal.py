"""Passing every step of a plan through admission, in one order, on a copy of the ledger."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.api.plans import PlanForecast, ScheduledStep, StepProblem
from benchgate.lab.admission import Admission, Projection
from benchgate.lab.admission.policies import place_taken
from benchgate.lab.computing import off_loop, off_loop_if
from benchgate.lab.plans.ledger_steps import (
    StepReadings,
    enter_manual,
    refusing,
    remark_on,
    work_out_moves,
)
from benchgate.model.chunks import is_big, release
from benchgate.model.data import brief, digest
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.phases import assume
from benchgate.model.ledger.staging import Staged, apply_all
from benchgate.model.ledger.views import Forecast, forecast_of
from benchgate.model.ledger.waste import refuse_wasted_beads
from benchgate.model.plans import remainder
from benchgate.model.plans.choices import volumes_into
from benchgate.model.plans.course import Course, last_needed
from benchgate.model.plans.definition import SMALL_VALUES, PlanStep
from benchgate.model.plans.doses import Doses
from benchgate.model.plans.needs import Needs, net_effects
from benchgate.model.plans.outline import Outline, OutlineStep
from benchgate.model.plans.state import FINISHED, NetEffects, Schedule, StepState, methods_of
from benchgate.model.plans.timeline import Timeline, Use, labware_of, sites_of
from benchgate.model.plans.walk import Walk
from benchgate.model.protocols import METHOD_PREFIX
from benchgate.model.readings.expectation import expect_measurements
from benchgate.model.readings.quantify import Quantify
from benchgate.model.refusal import MAX_VIOLATIONS, Error, Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest

TURN_S = 0.001
"""In turns of one quick step each, a long plan would starve the threads that sync."""
FEW_WELLS = 100
"""So many effects or changed wells take about a millisecond to go over."""

_PENDING = StepState()


class Progress(NamedTuple):
    """How far a plan has come, for a rehearsal of the rest."""

    states: Mapping[str, StepState]
    waits_left_s: Mapping[str, float]
    windows_left_s: Mapping[str, float]
    """For each step whose window has opened. It is negative if the window has closed again."""
    schedule: Schedule[str]
    """That of the rehearsal before."""
    plate_read_by: Callable[[str], Awaitable[str | None]]
    """The plate of a step's reading, if that has been made."""


class Rehearsal:
    """It has a view of the ledger to itself, so its larger work can be done off the loop.

    `scheduling.rehearse` performs it, and gives it its `schedule` and its `course`.
    """

    def __init__(
        self,
        admission: Admission,
        outline: Outline,
        submitted_by: str,
        start: Projection | None = None,
    ) -> None:
        self.outline = outline
        start = start or admission.projection()
        self.projection = Projection(start.ledger.view(), start.setup)
        self.changed: dict[str, StepState] = {}
        """The steps that must leave out moves, or that use wells which have missed some."""
        self.short = remainder.ShortWells()
        self.needing_approval: list[OutlineStep] = []
        self.schedule: Schedule[str] = Schedule({}, {}, {}, {})
        self.course = Course()
        self.timeline = Timeline()
        self.readings = StepReadings(admission.registry)
        self.starts_s: Mapping[str, float] = {}
        """In the order of the schedule."""
        self.problem_count = 0
        self.left_out_steps = False
        self.blocked_by_labware = False
        self.warnings: list[str] = []
        self._admission = admission
        self._caller = Caller(submitted_by, "agent")  # As its steps will be, whoever sent it.
        self._progress: Progress | None = None
        self.problems: list[StepProblem] = []
        self._blockers: dict[str, Error] = {}
        self._unchecked: dict[str, None] = {}
        self._remarks: list[str] = []
        self._reserves: dict[str, str] = {}
        """The labware that a step was charged its worst case from, with that step's id."""
        self.needs = Needs()
        self._hardware: set[str] = set()
        self._reached: set[str] = set()
        self.plates_read: dict[str, str] = {}
        self._unsimulated: dict[str, list[str]] = {}
        """`Step.unsimulated`, for each step that has any."""
        self._turn_ends_s = 0.0

    @property
    def simulated_devices(self) -> tuple[str, ...]:
        return tuple(name for name in self.schedule.revisions if name not in self._hardware)

    @property
    def estimated_s(self) -> float:
        return max(self.schedule.tails_s.values(), default=0)

    def copy(self) -> "Rehearsal":
        """One that starts from the same ledger. Take it before this one is performed."""
        return Rehearsal(self._admission, self.outline, self._caller.name, self.projection)

    async def perform(
        self, progress: Progress | None = None, ranks: Mapping[str, int] | None = None
    ) -> None:
        """Rehearse the steps that have not finished, or all of a plan that has not begun."""
        self._progress, steps, timeline = progress, self.outline.steps, self.timeline
        walk = await off_loop_if(self.outline.large, Walk, self.outline, ranks)
        waits_left_s = progress.waits_left_s if progress else {}
        # A step that waits for a finished or skipped step waits for that step's predecessors.
        stands_for: dict[str, set[str]] = {}
        waited_s: dict[str, float] = {}

        def needed_by(step_id: str) -> set[str]:
            return {k for j in steps[step_id].after for k in stands_for.get(j, (j,))}

        while step := walk.next():
            await self._end_turn_if_due()
            needed, use = needed_by(step.id), Use()
            self.readings.note(step)
            if (await self._trimmed(step)).status in FINISHED:
                stands_for[step.id] = needed
            else:
                self.projection.waited_s = max((waited_s[j] for j in needed), default=0)
                try:
                    use = await self._rehearse(step)
                except Refusal as refusal:
                    if place_taken(refusal) and walk.put_off(step.id, refusal.message):
                        continue
                    self.blocked_by_labware |= place_taken(refusal)
                    self.add_problem(step, self._with_reserves(refusal.error))
                if wait_s := waits_left_s.get(step.id, step.written.wait_s):
                    use = Use(wait_s)
                waited_s[step.id] = self.projection.waited_s + (wait_s or 0)
                timeline.add(step.id, needed, use)
            for follower in walk.passed(step.id, cleared_site=bool(use.cleared)):
                await self._end_turn_if_due()
                walk.offer(follower, timeline.end_of(needed_by(follower)))
        self._check_reviews()
        reached = self._reached.union(progress.schedule.reached if progress else ())
        self.schedule = replace(self.schedule, reached=tuple(sorted(reached)))

    async def final(self) -> list[Forecast]:
        """The labware as the plan will leave it."""
        return await off_loop_if(self.changes_much, forecast_of, self.projection.ledger)

    async def forecast(self, limit: int = 0) -> PlanForecast:
        """Its `schedule` has the first `limit` steps."""
        return PlanForecast(
            ok=not self.problem_count,
            ready=not self.problem_count and not self._blockers,
            problems=self.problems,
            problem_count=self.problem_count,
            blockers=list(self._blockers.values()),
            approvals_needed=[step.id for step in self.needing_approval[:MAX_VIOLATIONS]],
            manual_steps=self.outline.manual_steps,
            tips=self.needs.tips(),
            tip_pickups=self.needs.tip_pickups,
            liquids=await off_loop_if(self.changes_much, self.needs.liquids),
            final=await self.final(),
            provisional=bool(self._reserves),
            estimated_s=self.estimated_s,
            schedule=await off_loop_if(self.outline.large, self._scheduled, limit),
            step_count=len(self.outline.steps),
            methods=methods_of(self.outline.plan),
            remarks=self._remarks[:MAX_VIOLATIONS],
            physical_execution=bool(self._hardware),
            simulated_devices=self.simulated_devices,
            unchecked=list(self._unchecked),
        )

    def labware_revisions(self) -> dict[str, int]:
        """Those of the labware that it uses, as that was at the start.

        Tips are left out: other work takes some, and it does not matter which are used.
        """
        start = Draft(self.projection.ledger.base)
        used = sorted({*self.needs.labware_ids, *self.projection.ledger.changed})
        return {
            each.labware_id: each.revision
            for each in filter(None, map(start.labware, used))
            if not each.type.holds_tips
        }

    async def preview_id(self) -> str:
        def identity() -> str:
            labware = self.labware_revisions()
            steps = self.outline.plan.as_json() | {"name": None}
            return digest([steps, labware, self.schedule.revisions, sorted(self._hardware)])[-16:]

        return await off_loop_if(self.outline.large, identity)

    def refusal(self) -> Refusal | None:
        """Why the plan cannot start or go on now, if it cannot."""
        if self.problems:
            first, more = self.problems[0], self.problem_count - 1
            message = f"Step {first.step_id}: {first.message}"
            others = (
                "1 more step has a problem" if more == 1 else f"{more} more steps have problems"
            )
            message += f" {others}: see details.problems." if more else ""
            details = first.details | {"step_id": first.step_id, "problems": self.problems}
            return Refusal(first.code, message, **details)
        if blockers := list(self._blockers.values()):
            first_error = blockers[0]
            details = first_error.details | {"blockers": blockers}
            return Refusal(first_error.code, first_error.message, **details)
        return None

    def add_unchecked(self, what: str) -> None:
        self._unchecked[what] = None

    def add_problem(self, step: OutlineStep, error: Error, *, left_out: bool = True) -> None:
        self.problem_count += 1
        self.left_out_steps |= left_out
        if len(self.problems) < MAX_VIOLATIONS:
            self.problems.append(StepProblem(step.id, error.code, error.message, error.details))
        if left_out and step.number < len(self.outline.steps):
            self.add_unchecked(
                "Steps after one with a problem were rehearsed as if it were left out."
            )

    @property
    def changes_much(self) -> bool:
        changed = self.projection.ledger.changed.values()
        return sum(each.type.rows * each.type.columns for each in changed) > FEW_WELLS

    def _check_reviews(self) -> None:
        """Of the protocols whose steps it has, on the hardware that it has yet to use."""
        for call in self.outline.plan.calls:
            if call.method.startswith(METHOD_PREFIX):
                device_id = call.arguments["device_id"]
                missing = self._admission.reviews.missing(device_id, call.sha256)
                if missing and device_id in self._hardware:
                    self._blockers[missing.message] = missing.error

    def _scheduled(self, limit: int) -> list[ScheduledStep]:
        found = []
        for step_id, start_s in islice(self.starts_s.items(), limit):
            step, end_s = self.outline.steps[step_id], start_s + self.course.durations_s[step_id]
            times_s, within_s = (round(start_s, 1), round(end_s, 1)), step.window and step.window[0]
            found.append(ScheduledStep(step_id, *times_s, step.written.device_id, within_s))
        return found

    async def _end_turn_if_due(self) -> None:
        if time.perf_counter() >= self._turn_ends_s:
            # A stop waits for one turn, however many plans are being rehearsed.
            async with self._admission.rehearsal_turn:
                await asyncio.sleep(0)
            self._turn_ends_s = time.perf_counter() + TURN_S

    def _state(self, step: OutlineStep) -> StepState:
        known = self._progress.states[step.id] if self._progress else _PENDING
        return self.changed.get(step.id, known)

    async def _trimmed(self, step: OutlineStep) -> StepState:
        """Moves are left out no sooner than this, since by now a name may mean a fresh plate."""
        # The rehearsal before has allowed for the steps that had finished by then.
        if self._progress and step.written.device_id and step.id in self._progress.schedule.after:
            net = self._progress.schedule.net(step.id)
            large = is_big((step.written, net), SMALL_VALUES) or step.written.has_many_moves
            await off_loop_if(large, self._trim, step, net)
        return self._state(step)

    def _trim(self, step: OutlineStep, net: NetEffects | None) -> None:
        state = self._state(step)
        step = step.with_moves(state.worked_out) if step.written.dosing else step
        moves = remainder.moves_of(step.written)
        ledger = Draft(self.projection.ledger, step.written.device_id)
        if state.status == "pending" and moves:
            if (left := self.short.trim(ledger, moves, state)) is not state:
                self.changed[step.id] = left if left.moves else replace(left, status="skipped")
        elif moves and state.skipped_moves and (state.error or state.status != "succeeded"):
            self.short.add_moves(ledger, moves, state)
        elif net and state.status == "skipped" and not state.restored:
            self.short.add(ledger, volumes_into(net.effects), usable=True)

    async def _rehearse(self, step: OutlineStep) -> Use:
        """Raises `Refusal`, and has then changed nothing."""
        written, setup = step.written, self.projection.setup
        if written.device_id:
            return await self._on_device(step, written.device_id)
        if assumption := written.assume:
            return await off_loop(self._enter_edit, written, lambda d: assume(d, assumption))
        if spec := written.quantify:
            self.add_unchecked("Whether a reading fits its standards is known once it is made.")
            plate = self.plates_read.get(reading := self.readings.used_by(step))
            if plate is None and self._progress:
                reading = last_needed(reading, self.readings.used, self._progress.states)
                plate = await self._progress.plate_read_by(reading)
            if plate is None:
                return Use()  # The reading has a problem of its own, or will not be made.
            expect = partial(self._expect, step.id, spec, plate, reading)
            return await off_loop(self._enter_edit, written, expect)
        if until := written.repeat and written.repeat.until:
            plate = self.plates_read.get(self.readings.used_by(step))
            if plate and until.wells:
                with refusing():
                    until.wells_in(Draft(self.projection.ledger), plate, ())
            self.add_unchecked("A repeat that may end early was rehearsed with all of its rounds.")
        if written.manual:
            self.add_unchecked("The time that manual steps take is not in the estimate.")
        if written.has_changes:  # A few words can load or set thousands of wells.
            enter = partial(enter_manual, step=written, setup=setup)
            return await off_loop(self._enter_edit, written, enter)
        return Use()

    def _expect(self, step_id: str, spec: Quantify, plate: str, reading: str, draft: Draft) -> None:
        sought = expect_measurements(draft, plate, spec)
        if unseen := [each for each in self._unsimulated.get(reading, ()) if each in sought]:
            reader = self.outline.steps[reading].written.device_id
            more = f" and {len(unseen) - 3:,} more" if unseen[3:] else ""
            self._remarks.append(
                f"Step {step_id}: {reader} is simulated, and cannot work out a signal for "
                f"{', '.join(unseen[:3])}{more}. They will read as blanks or give no value, and a "
                "step that needs their concentrations will pause the plan or leave them out. It "
                "knows only samples that have a concentration, and that its settings describe."
            )

    def _enter_edit(self, step: PlanStep, edit: Callable[[Draft], None]) -> Use:
        draft, shared = Draft(self.projection.ledger), []
        with refusing():
            edit(draft)
        for labware_id, labware in draft.changed.items():
            before = draft.original(labware_id)
            devices = (labware.position.device_id, before.position.device_id if before else None)
            shared += [labware_id, *filter(None, devices if step.manual else ())]
        use = Use(0, (), shared, (), *sites_of(draft))
        self._absorb(draft)
        return use

    async def _on_device(self, step: OutlineStep, device_id: str) -> Use:
        state, doses = self._state(step), None
        if step.written.dosing and state.moves is None:
            device = self._admission.registry.get(device_id)
            moves, doses = await work_out_moves(step, device, self.projection.ledger)
            step = step.with_moves(moves)
        written = step.written
        trimmed = bool(state.moves) and self.outline.large
        arguments = await off_loop_if(trimmed, remainder.arguments_of, written, state)
        request = ExecutionRequest(device_id, str(written.capability_id), arguments)
        admitted, found = await self._admission.rehearse(request, self._caller, self.projection)
        use = Use(found.expected_s, (device_id,))
        if unsimulated := [name for each in admitted.steps for name in each.unsimulated]:
            self._unsimulated[step.id] = unsimulated
        if staged := admitted.staged:
            large = len(staged.call_effects) + sum(map(len, staged.step_effects)) > FEW_WELLS
            moved = admitted.metadata.moves
            use = await off_loop_if(large, self._enter, step, staged, moved, use, doses)
        if admitted.device.config.hardware:
            self._hardware.add(device_id)
        self._blockers |= {blocker.message: blocker for blocker in found.blockers}
        for what in found.unchecked:
            self.add_unchecked(what)
        if admitted.served.needs_approval:
            self.needing_approval.append(step)
        self.schedule.revisions[device_id] = (
            admitted.device.catalogue.descriptor.descriptor_revision
        )
        return use

    def _enter(
        self,
        step: OutlineStep,
        staged: Staged,
        moves: Mapping[int, Decimal],
        use: Use,
        doses: Doses | None,
    ) -> Use:
        state = self._state(step)
        if not step.written.discard_beads:
            refuse_wasted_beads(staged)
        if doses:
            staged = self._with_worst_case(step, staged, doses)
        self.needs.add(staged)
        self._reached |= staged.other_devices
        if not (doses or remainder.accounted_for(step.written, state, moves)):
            net = net_effects(staged, self.projection.ledger)
            if net.effects:
                self.schedule.net_effects[step.id], self.schedule.addresses[step.id] = net
        if wells := self.short.used_by(staged):
            known = state.short_wells or ""
            wells = known if wells in known else "; ".join(filter(None, (known, wells)))
            self.changed[step.id] = replace(state, short_wells=wells)
        if self.readings.is_reading(step) and staged.labware_ids:
            self.plates_read[step.id] = staged.labware_ids[0]
        changed, drawn = labware_of(staged) if self.outline.branches else (set(), set())
        devices = (*use.devices, *sorted(staged.other_devices))
        use = Use(use.duration_s, devices, changed, drawn, *sites_of(staged.after))
        self._absorb(staged.after)
        return use

    def _with_worst_case(self, step: OutlineStep, staged: Staged, doses: Doses) -> Staged:
        reserved = apply_all(staged.after, doses.reserve, step="the worst case")
        if remark := remark_on(doses.remarks):
            self._remarks.append(f"Step {step.id}: {brief(remark, 1000)}")
        if doses.pending:
            sources = {move["source"] for move in doses.arguments["moves"]}
            self._reserves |= {staged.after.address(each): step.id for each in sorted(sources)}
            self.add_unchecked(
                f"The volumes of step {step.id} follow from a measurement that is still to come. "
                "Its tips, liquids and time are the worst case, and what its wells will hold is a "
                "stand-in. It is checked again before it starts."
            )
        return staged._replace(call_effects=(*staged.call_effects, *reserved))

    def _with_reserves(self, error: Error) -> Error:
        """A well may look empty only because of what an earlier step might take."""
        for address, step_id in self._reserves.items():
            if re.search(rf"{re.escape(address)}(?![\w-])", error.message):
                hint = (
                    f" Until its measurement is made, step {step_id} is taken to draw the most "
                    f"that it could from {address}. If that is why, bound its volumes or send "
                    "this step in a later plan."
                )
                return replace(error, message=error.message + hint)
        return error

    def _absorb(self, draft: Draft) -> None:
        self.projection.ledger.absorb(draft)
        draft.entries.clear()
        release(self.projection.ledger.entries)  # Nothing reads them, and there could be millions.
