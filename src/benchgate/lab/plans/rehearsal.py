"""Passing every step of a plan through admission, on a copy of the ledger.

Steps are taken in the order in which they would start. Two that share a device or labware will
run in that order too, even if their author left it open, so the plan ends as it was rehearsed.
"""

import asyncio
import heapq
import time
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter

from msgspec.structs import replace

from benchgate.api.plans import PlanForecast, StepProblem
from benchgate.lab.admission import Admission, Projection
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.manual import enter_manual
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Effect
from benchgate.model.ledger.views import forecast_of
from benchgate.model.plans.definition import Outline, Plan, PlanStep
from benchgate.model.plans.needs import Needs, net_effects
from benchgate.model.plans.remainder import accounted_for, arguments_of, around_doubt, moves_of
from benchgate.model.plans.state import FINISHED, Schedule, StepState
from benchgate.model.refusal import MAX_VIOLATIONS, Error, Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest

TURN_S = 0.001
"""In turns of one quick step each, a long plan would starve the threads that sync."""


class Rehearsal:
    def __init__(
        self,
        admission: Admission,
        registry: DeviceRegistry,
        plan: Plan,
        outline: Outline,
        states: Sequence[StepState],
        submitted_by: str,
    ) -> None:
        self.trimmed: dict[int, StepState] = {}
        """The steps that must leave out some moves."""
        self.problems: list[StepProblem] = []
        self.problem_count = 0
        self.blockers: dict[str, Error] = {}
        self.needing_approval: list[int] = []
        self.projection: Projection = admission.projection()
        self._admission = admission
        self._registry = registry
        self._plan = plan
        self._outline = outline
        self._states = states
        self._caller = Caller(submitted_by, "agent")  # As its steps will be, whoever sent it.
        self._spoiled: set[str] | None = None
        self._unchecked: dict[str, None] = {}
        self._needs = Needs()
        self._after: dict[int, list[int]] = {}
        self._durations_s: dict[int, float] = {}
        self._revisions: dict[str, str] = {}
        self._hardware: set[str] = set()
        self._net: dict[int, tuple[Effect, ...]] = {}

    def avoid_doubt(self, spoiled: set[str]) -> None:
        """Leave out the moves that depend on an uncertain or a `spoiled` well, and refuse none."""
        self._spoiled = spoiled

    @property
    def simulated_devices(self) -> tuple[str, ...]:
        return tuple(name for name in self._revisions if name not in self._hardware)

    async def perform(self, waits_left_s: dict[int, float]) -> None:
        """Rehearse the steps that have not finished. Some waits may already be under way."""
        order = TopologicalSorter(dict(enumerate(self._outline.after)))
        order.prepare()
        ready = sorted((0.0, index) for index in order.get_ready())
        stands_for: dict[int, set[int]] = {}  # After a skipped step is after what it came after.
        ends_s: dict[int, float] = {}
        waited_s: dict[int, float] = {}
        last_user: dict[str, int] = {}

        def needed_by(index: int) -> set[int]:
            return {k for j in self._outline.after[index] for k in stands_for.get(j, (j,))}

        turn_ends_s = 0.0
        while ready:
            if time.perf_counter() >= turn_ends_s:
                # A stop waits for one turn, however many plans are being rehearsed.
                async with self._admission.rehearsal_turn:
                    await asyncio.sleep(0)
                turn_ends_s = time.perf_counter() + TURN_S
            _, index = heapq.heappop(ready)
            needed = needed_by(index)
            if self._still_to_do(index):
                wait_s = waits_left_s.get(index, self._plan.steps[index].wait_s or 0)
                self.projection.waited_s = max((waited_s[j] for j in needed), default=0)
                waited_s[index] = self.projection.waited_s + wait_s
                duration_s, shared = await self._rehearse(index)
                after = needed | {last_user[each] for each in shared if each in last_user}
                last_user |= dict.fromkeys(shared, index)
                self._after[index], self._durations_s[index] = sorted(after), duration_s + wait_s
                ends_s[index] = max((ends_s[j] for j in after), default=0) + duration_s + wait_s
            else:
                stands_for[index] = needed
            order.done(index)
            for follower in order.get_ready():
                starts_s = max((ends_s[j] for j in needed_by(follower)), default=0)
                heapq.heappush(ready, (starts_s, follower))

    def schedule(self) -> Schedule:
        tails_s = dict(self._durations_s)
        for index in reversed(self._after):
            for earlier in self._after[index]:
                through_s = self._durations_s[earlier] + tails_s[index]
                tails_s[earlier] = max(tails_s[earlier], through_s)
        return Schedule(self._after, tails_s, self._revisions, self._net)

    def forecast(self) -> PlanForecast:
        ids = self._outline.ids
        return PlanForecast(
            ok=not self.problem_count,
            ready=not self.problem_count and not self.blockers,
            problems=self.problems,
            problem_count=self.problem_count,
            blockers=list(self.blockers.values()),
            approvals_needed=[ids[index] for index in self.needing_approval[:MAX_VIOLATIONS]],
            manual_steps=sum(step.manual is not None for step in self._plan.steps),
            tips=self._needs.tips(),
            tip_pickups=self._needs.tip_pickups,
            liquids=self._needs.liquids(),
            final=forecast_of(self.projection.ledger),
            estimated_s=max(self.schedule().tails_s.values(), default=0),
            simulated_devices=self.simulated_devices,
            unchecked=list(self._unchecked),
        )

    def refusal(self) -> Refusal | None:
        """Why the plan cannot start or go on now, if it cannot."""
        if self.problems:
            first, more = self.problems[0], self.problem_count - 1
            message = f"Step {first.step_id}: {first.message}"
            message += f" {more} more steps have problems: see details.problems." if more else ""
            details = first.details | {"step_id": first.step_id, "problems": self.problems}
            return Refusal(first.code, message, **details)
        if blockers := list(self.blockers.values()):
            blocker = blockers[0]
            return Refusal(blocker.code, blocker.message, **blocker.details, blockers=blockers)
        return None

    def note_unchecked(self, what: str) -> None:
        self._unchecked[what] = None

    def _still_to_do(self, index: int) -> bool:
        """Moves are trimmed no sooner than this, since by now a name may mean a fresh plate."""
        step, state = self._plan.steps[index], self._states[index]
        if state.status == "pending" and self._spoiled is not None and (moves := moves_of(step)):
            ledger = Draft(self.projection.ledger, step.device_id)
            if (left := around_doubt(ledger, moves, state, self._spoiled)) is not state:
                state = left if left.moves else replace(left, status="skipped")
                self.trimmed[index] = state
        return state.status not in FINISHED

    async def _rehearse(self, index: int) -> tuple[float, list[str]]:
        """How long a step takes, and what it shares with others. One that fails changes nothing."""
        step = self._plan.steps[index]
        try:
            if step.device_id:
                return await self._on_device(index, step.device_id)
            if step.manual:
                return 0, self._by_hand(step)
        except Refusal as refusal:
            self._note_problem(index, refusal.error)
        return 0, []

    def _note_problem(self, index: int, error: Error) -> None:
        self.problem_count += 1
        if len(self.problems) < MAX_VIOLATIONS:
            step_id = self._outline.ids[index]
            self.problems.append(StepProblem(step_id, error.code, error.message, error.details))
        if index + 1 < len(self._plan.steps):
            self.note_unchecked(
                "Steps after one with a problem were rehearsed as if it were left out."
            )

    def _by_hand(self, step: PlanStep) -> list[str]:
        draft = Draft(self.projection.ledger)
        enter_manual(draft, step, self.projection.setup)
        shared = list(_touched(draft))
        draft.entries.clear()  # Nothing reads them, and a long plan would make millions.
        self.projection.ledger.absorb(draft)
        self.note_unchecked("The time that manual steps take is not in the estimate.")
        return shared

    async def _on_device(self, index: int, device_id: str) -> tuple[float, list[str]]:
        step, state = self._plan.steps[index], self.trimmed.get(index, self._states[index])
        request = ExecutionRequest(device_id, str(step.capability_id), arguments_of(step, state))
        admitted, found = await self._admission.rehearse(request, self._caller, self.projection)
        if admitted.device.config.hardware:
            self._hardware.add(device_id)
        self.blockers |= {blocker.message: blocker for blocker in found.blockers}
        for what in found.unchecked:
            self.note_unchecked(what)
        if admitted.served.needs_approval:
            self.needing_approval.append(index)
        self._revisions[device_id] = admitted.device.catalogue.descriptor.descriptor_revision
        if (staged := admitted.staged) is None:
            return found.expected_s, [device_id]
        self._needs.add(staged)
        by_move = accounted_for(step, state, admitted.metadata.moves)
        if not by_move and (net := tuple(net_effects(staged, self.projection.ledger.base))):
            self._net[index] = net
        self.projection.ledger.absorb(staged.after)
        return found.expected_s, [device_id, *staged.labware_ids, *staged.other_devices]


def _touched(draft: Draft) -> Iterator[str]:
    for labware_id, labware in draft.changed.items():
        before = draft.base.labware(labware_id)
        yield labware_id
        yield from filter(None, (labware.position.device_id, before and before.position.device_id))
