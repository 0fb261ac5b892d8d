"""Passing every step of a plan through admission, on a copy of the ledger.

Steps are taken in the order in which they would start. Two that share a device or labware will
run in that order too, even if their author left it open, so the plan ends as it was rehearsed.
"""

import asyncio
import heapq
import time
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.api.plans import PlanForecast, StepProblem
from benchgate.lab.admission import Admission
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.services import off_loop, off_loop_if
from benchgate.model.chunks import is_big, release
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.unmet import each_of
from benchgate.model.ledger.views import Forecast, forecast_of
from benchgate.model.plans import remainder
from benchgate.model.plans.choices import volumes_into
from benchgate.model.plans.definition import SMALL_VALUES, Outline, OutlineStep, PlanStep, by_hand
from benchgate.model.plans.needs import Needs, net_effects
from benchgate.model.plans.schedule import Frontier, tails_of
from benchgate.model.plans.state import FINISHED, NetEffects, Schedule, StepState
from benchgate.model.refusal import MAX_VIOLATIONS, Error, Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest

TURN_S = 0.001
"""In turns of one quick step each, a long plan would starve the threads that sync."""
FEW_WELLS = 100
"""So many effects or changed wells take about a millisecond to go over."""

_PENDING = StepState()


def enter_manual(draft: Draft, step: PlanStep, setup: LabwareSetup) -> None:
    """Enter a manual step's changes, in a rehearsal and on confirmation alike. Raises `Refusal`."""
    changes = by_hand(step)
    each_of("unload", changes.unload, lambda item: edits.unload(draft, item.container_id))
    each_of("move", changes.move, partial(edits.relocate, draft))
    each_of("load", changes.load, partial(setup.load, draft))
    each_of("set", changes.set, partial(edits.correct, draft))


class Progress(NamedTuple):
    """How far a plan has come, for a rehearsal of the rest."""

    states: Mapping[str, StepState]
    waits_left_s: Mapping[str, float]
    schedule: Schedule[str]
    """That of the rehearsal before."""


class Rehearsal:
    """It has a view of the ledger to itself, so its larger work can be done off the loop."""

    def __init__(self, admission: Admission, outline: Outline, submitted_by: str) -> None:
        self.outline = outline
        self.projection = admission.projection()
        self.projection.ledger = self.projection.ledger.view()
        self.changed: dict[str, StepState] = {}
        """The steps that must leave out moves, or that use wells which have missed some."""
        self.short = remainder.ShortWells()
        self.needing_approval: list[OutlineStep] = []
        self.schedule: Schedule[str] = Schedule({}, {}, {}, {})
        self._admission = admission
        self._caller = Caller(submitted_by, "agent")  # As its steps will be, whoever sent it.
        self._progress: Progress | None = None
        self._problems: list[StepProblem] = []
        self._problem_count = 0
        self._blockers: dict[str, Error] = {}
        self._unchecked: dict[str, None] = {}
        self._needs = Needs()
        self._hardware: set[str] = set()
        self._reached: set[str] = set()

    @property
    def simulated_devices(self) -> tuple[str, ...]:
        return tuple(name for name in self.schedule.revisions if name not in self._hardware)

    async def perform(self, progress: Progress | None = None) -> None:
        """Rehearse the steps that have not finished, or all of a plan that has not begun."""
        self._progress, steps, large = progress, self.outline.steps, self.outline.large
        order = await off_loop_if(large, lambda: Frontier({i: s.after for i, s in steps.items()}))
        ready = [(0.0, steps[step_id].number, step_id) for step_id in order.steps]
        waits_left_s = progress.waits_left_s if progress else {}
        # A step that waits for a finished or skipped step waits for that step's predecessors.
        stands_for: dict[str, set[str]] = {}
        durations_s: dict[str, float] = {}
        ends_s: dict[str, float] = {}
        waited_s: dict[str, float] = {}
        last_user: dict[str, str] = {}
        turn_ends_s = 0.0

        def needed_by(step_id: str) -> set[str]:
            return {k for j in steps[step_id].after for k in stands_for.get(j, (j,))}

        async def end_turn_if_due() -> None:
            nonlocal turn_ends_s
            if time.perf_counter() >= turn_ends_s:
                # A stop waits for one turn, however many plans are being rehearsed.
                async with self._admission.rehearsal_turn:
                    await asyncio.sleep(0)
                turn_ends_s = time.perf_counter() + TURN_S

        while ready:
            await end_turn_if_due()
            step = steps[heapq.heappop(ready)[-1]]
            needed = needed_by(step.id)
            if (await self._trimmed(step)).status in FINISHED:
                stands_for[step.id] = needed
            else:
                wait_s = waits_left_s.get(step.id, step.written.wait_s or 0)
                self.projection.waited_s = max((waited_s[j] for j in needed), default=0)
                waited_s[step.id] = self.projection.waited_s + wait_s
                duration_s, shared = await self._rehearse(step)
                after = needed | {last_user[each] for each in shared if each in last_user}
                last_user |= dict.fromkeys(shared, step.id)
                self.schedule.after[step.id], durations_s[step.id] = [*after], duration_s + wait_s
                ends_s[step.id] = max((ends_s[j] for j in after), default=0) + duration_s + wait_s
            for follower in order.finish(step.id):
                await end_turn_if_due()
                starts_s = max((ends_s[j] for j in needed_by(follower)), default=0)
                heapq.heappush(ready, (starts_s, steps[follower].number, follower))
        tails_s = await off_loop_if(large, tails_of, self.schedule.after, durations_s)
        reached = self._reached.union(progress.schedule.reached if progress else ())
        self.schedule = replace(self.schedule, tails_s=tails_s, reached=tuple(sorted(reached)))

    async def final(self) -> list[Forecast]:
        """The labware as the plan will leave it."""
        return await off_loop_if(self._changes_much, forecast_of, self.projection.ledger)

    async def forecast(self) -> PlanForecast:
        return PlanForecast(
            ok=not self._problem_count,
            ready=not self._problem_count and not self._blockers,
            problems=self._problems,
            problem_count=self._problem_count,
            blockers=list(self._blockers.values()),
            approvals_needed=[step.id for step in self.needing_approval[:MAX_VIOLATIONS]],
            manual_steps=self.outline.manual_steps,
            tips=self._needs.tips(),
            tip_pickups=self._needs.tip_pickups,
            liquids=await off_loop_if(self._changes_much, self._needs.liquids),
            final=await self.final(),
            estimated_s=max(self.schedule.tails_s.values(), default=0),
            simulated_devices=self.simulated_devices,
            unchecked=list(self._unchecked),
        )

    def refusal(self) -> Refusal | None:
        """Why the plan cannot start or go on now, if it cannot."""
        if self._problems:
            first, more = self._problems[0], self._problem_count - 1
            message = f"Step {first.step_id}: {first.message}"
            message += f" {more} more steps have problems: see details.problems." if more else ""
            details = first.details | {"step_id": first.step_id, "problems": self._problems}
            return Refusal(first.code, message, **details)
        if blockers := list(self._blockers.values()):
            first_error = blockers[0]
            details = first_error.details | {"blockers": blockers}
            return Refusal(first_error.code, first_error.message, **details)
        return None

    def add_unchecked(self, what: str) -> None:
        self._unchecked[what] = None

    @property
    def _changes_much(self) -> bool:
        changed = self.projection.ledger.changed.values()
        return sum(each.type.rows * each.type.columns for each in changed) > FEW_WELLS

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
        state, moves = self._state(step), remainder.moves_of(step.written)
        ledger = Draft(self.projection.ledger, step.written.device_id)
        if state.status == "pending" and moves:
            if (left := self.short.trim(ledger, moves, state)) is not state:
                self.changed[step.id] = left if left.moves else replace(left, status="skipped")
        elif moves and state.skipped_moves and (state.error or state.status != "succeeded"):
            self.short.add_moves(ledger, moves, state)
        elif net and state.status == "skipped" and not state.restored:
            self.short.add(ledger, volumes_into(net.effects), usable=True)

    async def _rehearse(self, step: OutlineStep) -> tuple[float, list[str]]:
        """How long a step takes, and what it shares with others. One that fails changes nothing."""
        written = step.written
        try:
            if written.device_id:
                return await self._on_device(step, written.device_id)
            if written.manual:
                self.add_unchecked("The time that manual steps take is not in the estimate.")
            if written.has_changes:  # A few words can load or set thousands of wells.
                return 0, await off_loop(self._by_hand, written)
        except Refusal as refusal:
            self._add_problem(step, refusal.error)
        return 0, []

    def _add_problem(self, step: OutlineStep, error: Error) -> None:
        self._problem_count += 1
        if len(self._problems) < MAX_VIOLATIONS:
            self._problems.append(StepProblem(step.id, error.code, error.message, error.details))
        if step.number < len(self.outline.steps):
            self.add_unchecked(
                "Steps after one with a problem were rehearsed as if it were left out."
            )

    def _by_hand(self, step: PlanStep) -> list[str]:
        draft, shared = Draft(self.projection.ledger), []
        enter_manual(draft, step, self.projection.setup)
        for labware_id, labware in draft.changed.items():
            before = draft.original(labware_id)
            devices = (labware.position.device_id, before.position.device_id if before else None)
            shared += [labware_id, *filter(None, devices)]
        self._absorb(draft)
        return shared

    async def _on_device(self, step: OutlineStep, device_id: str) -> tuple[float, list[str]]:
        written, state = step.written, self._state(step)
        trimmed = bool(state.moves) and self.outline.large
        arguments = await off_loop_if(trimmed, remainder.arguments_of, written, state)
        request = ExecutionRequest(device_id, str(written.capability_id), arguments)
        admitted, found = await self._admission.rehearse(request, self._caller, self.projection)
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
        if (staged := admitted.staged) is None:
            return found.expected_s, [device_id]
        self._reached |= staged.other_devices
        large = len(staged.call_effects) + sum(map(len, staged.step_effects)) > FEW_WELLS
        await off_loop_if(large, self._enter, step, staged, admitted.metadata.moves)
        return found.expected_s, [device_id, *staged.labware_ids, *staged.other_devices]

    def _enter(self, step: OutlineStep, staged: Staged, moves: Mapping[int, Decimal]) -> None:
        state = self._state(step)
        self._needs.add(staged)
        if not remainder.accounted_for(step.written, state, moves):
            net = net_effects(staged, self.projection.ledger)
            if net.effects:
                self.schedule.net_effects[step.id], self.schedule.addresses[step.id] = net
        if wells := self.short.used_by(staged):
            known = state.short_wells or ""
            wells = known if wells in known else "; ".join(filter(None, (known, wells)))
            self.changed[step.id] = replace(state, short_wells=wells)
        self._absorb(staged.after)

    def _absorb(self, draft: Draft) -> None:
        self.projection.ledger.absorb(draft)
        draft.entries.clear()
        release(self.projection.ledger.entries)  # Nothing reads them, and there could be millions.
