"""Turning a worklist into a plan for one liquid handler."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import asdict, replace

from benchgate.api.plans import PlanForecast
from benchgate.lab.admission.planned_ahead import Answer, rehearsing_with
from benchgate.lab.admission.preparation import Preparation
from benchgate.lab.computing import off_loop
from benchgate.lab.devices.device import Device
from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger import edits
from benchgate.model.ledger.arithmetic import holds_beads_back
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import MoveTip, Transfer
from benchgate.model.ledger.labware import exact
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.definition import MAX_STEPS, Plan, PlanStep, by_hand
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRequest
from benchgate.model.tables.layout import RowProblem
from benchgate.model.worklists.moves import Moves, RowMove, read_moves
from benchgate.model.worklists.order import diluent_first
from benchgate.model.worklists.worklist import Worklist, WorklistMove
from benchgate.worker.messages import steps_in

ACTION = "transfer_many"
MAX_ROUNDS = 3
"""How often a check rehearses, each time without the rows that have failed so far."""
MAX_IN_STEP = 384
"""A long worklist becomes several steps, so that no run's record is large."""
_OF_VOLUMES = {"liquid_present", "room_available"}


class WorklistPlan(NamedTuple):
    plan: Plan
    rows: list[list[int]]
    """For each step, the row of each of its moves."""

    def problems(self, forecast: PlanForecast) -> Iterator[RowProblem]:
        for problem in forecast.problems:
            rows = self.rows[int(problem.step_id) - 1]
            whole = {"path": [], "message": problem.message}
            for violation in problem.details.get("violations") or [whole]:
                match violation["path"]:
                    case ["moves", int(index), *columns]:
                        column = str(columns[0]) if columns else None
                        where = ", ".join(filter(None, (f"row {rows[index]}", column)))
                        yield RowProblem(f"{where}: {violation['message']}", rows[index], column)
                    case _:
                        span = f"rows {rows[0]} to {rows[-1]}: " if rows else ""
                        yield RowProblem(span + violation["message"])


class WorklistPlanner:
    """A worklist on a device's deck. Raises `Refusal` if the device cannot run worklists."""

    moves: Moves

    def __init__(self, device: Device, ledger: Draft, worklist: Worklist) -> None:
        self.device_id = device.device_id
        self.deck = ledger.deck(device.device_id)
        self._capability_id = f"{device.catalogue.manifest.model_id}.{ACTION}"
        self._served = device.catalogue.capability(self._capability_id)
        self._device = device
        self._ledger = ledger
        self._worklist = worklist
        self._racks = [labware for labware in self.deck if labware.type.kind == "tip_rack"]
        self._answers: list[Answer] = []
        """What the driver planned for the latest batches."""
        self.made: list[object] = []
        """The values that are as large as the worklist."""

    async def read(self) -> None:
        await off_loop(self._read)
        self.made.append(self.moves)

    def _read(self) -> None:
        try:
            self.moves = read_moves(self._worklist, self.deck)
        except Refusal as refusal:
            if refusal.code != "invalid_arguments":
                raise
            self.moves = Moves([], [], [RowProblem(refusal.message)], [], {})

    async def planned(self, name: str, without: Collection[int | None] = ()) -> WorklistPlan | None:
        """The plan for all rows but those `without`, or None if that leaves no move."""
        found = await off_loop(diluent_first, (e for e in self.moves.found if e.row not in without))
        batches = await self._batches(found)
        self.made += [found, batches, planned := await off_loop(self._planned, name, batches)]
        return planned

    def _planned(self, name: str, batches: list[list[RowMove]]) -> WorklistPlan | None:
        steps, rows = [], list[list[int]]()
        for batch in batches:
            for step in self._steps(batch) if batch else [self._refill()]:
                steps.append(step)
                rows.append([each.row for each in batch] if step.capability_id else [])
        if len(steps) > MAX_STEPS:
            raise _too_many_steps()
        return WorklistPlan(Plan(name, steps), rows) if steps else None

    async def _batches(self, found: list[RowMove]) -> list[list[RowMove]]:
        """The moves in batches that can share a step. An empty one is where the tips run out.

        Only the driver's planner knows which tips a move takes, so it is asked for each batch.
        """
        ledger, start = Draft(self._ledger, self.device_id), 0
        batches: list[list[RowMove]] = []
        self._answers = []
        while start < len(found):
            if len(batches) >= MAX_STEPS:
                raise _too_many_steps()
            # Each move takes a tip at least, so a longer batch would be planned in vain.
            fresh = await off_loop(self._fresh_tips, ledger)
            most = min(MAX_IN_STEP, fresh.total() or MAX_IN_STEP)
            batch = whole = _alike(found[start : start + most])
            answer: Answer | int | None = None
            while batch and isinstance(answer := await self._prepared(batch, ledger), int):
                batch = batch[:answer]
            self._answers += [answer] if isinstance(answer, Answer) else []
            if not batch and batches and not batches[-1]:
                batch = whole  # A refill has not helped, which the rehearsal will say.
            batches += [batch] if batch else []
            if (start := start + len(batch)) == len(found):
                break
            steps = answer.steps if isinstance(answer, Answer) else None
            spent = steps is not None and await off_loop(self._enter, batch, steps, ledger)
            if spent or len(batch) < len(whole):
                batches.append([])
                await off_loop(self._enter_refill, ledger)
        return batches

    async def _prepared(self, batch: list[RowMove], ledger: Draft) -> Answer | int | None:
        """Its steps, or the index of the first move that has no tip, or None for another fault."""
        arguments = self._transfer(batch).arguments or {}
        request = ExecutionRequest(self.device_id, self._capability_id, arguments)
        work = Preparation(request, self._served)
        try:
            while waiting := work.check_arguments() or work.find_containers(ledger):
                await waiting
            connection = await self._device.loaded()
            steps = await connection.prepare(
                ACTION, work.arguments.encoded, work.shown, apart=False
            )
            shown = None if self._answers else work.shown
            return Answer(self._served, work.arguments.encoded, shown, steps)
        except Refusal as refusal:
            match refusal.details:
                case {"precondition": "tip_available", "path": ["moves", int(index)]}:
                    return index
            return None

    def _enter(self, batch: list[RowMove], steps: Raw, ledger: Draft) -> bool:
        """Gives whether it has used the last tip of a type, which later moves would do without."""
        used = set()
        for effect in (effect for step in steps_in(steps) for effect in step.effects):
            if isinstance(effect, MoveTip):
                used.add(ledger.find(effect.source).labware.type.type_id)
            if not isinstance(effect, Transfer):
                effect.record(ledger)
        id_of = cache(lambda name: ledger.labware_id_of(name) or name)
        for _, move, _ in batch:
            if (move.source, move.source_well) != (move.target, move.target_well):
                effect = _as_effect(move, id_of)
                magnet = holds_beads_back(ledger, ledger.find(effect.source))
                replace(effect, magnet=magnet).record(ledger)
        ledger.entries.clear()
        return bool(used.difference(self._fresh_tips(ledger)))

    def _fresh_tips(self, ledger: Draft) -> Counter[str]:
        """By the type of their rack."""
        return Counter(
            rack.type.type_id
            for rack in self._racks
            for spot in ledger.wells(rack).values()
            if spot.has_fresh_tip
        )

    def _enter_refill(self, ledger: Draft) -> None:
        for item in by_hand(self._refill()).set:
            with suppress(Unmet):  # The rehearsal will report it.
                edits.correct(ledger, item)
        ledger.stated = 0

    def _steps(self, batch: list[RowMove]) -> Iterator[PlanStep]:
        if seconds := batch[0].technique.wait_before_s:
            yield PlanStep(wait_s=seconds)
        yield self._transfer(batch)
        row, _, technique = batch[-1]
        if technique.wait_after_s:
            yield PlanStep(wait_s=technique.wait_after_s)
        if technique.confirm_after:
            yield PlanStep(manual=f"The worklist pauses after its row {row}. Confirm to go on.")

    def _transfer(self, batch: list[RowMove]) -> PlanStep:
        arguments: JsonObject = {"moves": [_as_argument(each.move) for each in batch]}
        technique, options = batch[0].technique, self._worklist.options or {}
        if technique.dilutes:  # Mixing that is asked for all rows is meant for their samples.
            options = {name: value for name, value in options.items() if "mix" not in name}
        if options := options | dict(technique.options):
            arguments["options"] = options
        return PlanStep(
            device_id=self.device_id, capability_id=self._capability_id, arguments=arguments
        )

    def _refill(self) -> PlanStep:
        names = brief(", ".join(rack.name for rack in self._racks), 1500)
        refills = [{"container_id": rack.address, "tip": True} for rack in self._racks]
        # Every tip then counts as new, and a parked one looks it.
        manual = f"Fill every tip rack of {self.device_id}: {names}. Replace any used tips in them."
        return PlanStep(manual=manual, set=refills)

    async def check(
        self, rehearse: Callable[[Plan], Awaitable[PlanForecast]]
    ) -> tuple[PlanForecast | None, list[RowProblem]]:
        """One stage of admission hides the next, so the rows that pass are rehearsed again."""
        forecast, problems = None, list(self.moves.problems)
        bad_rows: set[int | None] = set()
        for _ in range(MAX_ROUNDS):
            if (planned := await self.planned("worklist", bad_rows)) is None:
                break
            forecast = await self._rehearsed(planned, rehearse)
            found = await off_loop(list, planned.problems(forecast))
            unmet = {problem.details.get("precondition") for problem in forecast.problems}
            if unmet & _OF_VOLUMES or any(problem.row is None for problem in found):
                found = await off_loop(self._impossible, bad_rows) or found
            problems += found
            if not found or any(problem.row is None for problem in found):
                break
            bad_rows |= {problem.row for problem in found}
        return forecast, await off_loop(lambda: sorted(problems, key=lambda each: each.row or 0))

    async def _rehearsed(
        self, planned: WorklistPlan, rehearse: Callable[[Plan], Awaitable[PlanForecast]]
    ) -> PlanForecast:
        """The driver's answers hold only if every step passes, as each counts on those before."""
        if len(self._answers) == sum(map(bool, planned.rows)):
            with rehearsing_with(self._answers):
                if (forecast := await rehearse(planned.plan)).ok:
                    return forecast
        return await rehearse(planned.plan)

    def _impossible(self, without: Collection[int | None]) -> list[RowProblem]:
        """The rows that would overdraw or overfill. A driver names each well only once."""
        draft, problems = Draft(self._ledger, self.device_id), []
        for row, move, _ in self.moves.found:
            try:
                if row not in without:
                    _as_effect(move).apply(draft)
            except Unmet as unmet:
                problems.append(RowProblem(f"row {row}: {unmet}", row))
        return problems


def _too_many_steps() -> Refusal:
    message = f"The worklist would take more than {MAX_STEPS:,} steps. Split it."
    return Refusal("limit_exceeded", message, limit="plan_steps")


def _alike(found: list[RowMove]) -> list[RowMove]:
    """The first moves that are pipetted in one way, with no pause between them."""
    first = found[0].technique
    for count, (before, each) in enumerate(pairwise(move.technique for move in found), 1):
        differs = (each.options, each.dilutes) != (first.options, first.dilutes)
        if differs or before.pauses_after or each.wait_before_s:
            return found[:count]
    return found


def _as_effect(move: WorklistMove, named: Callable[[str], str] = str) -> Transfer:
    ends = f"{named(move.source)}/{move.source_well}", f"{named(move.target)}/{move.target_well}"
    return Transfer(*ends, exact(move.volume_ul))


def _as_argument(move: WorklistMove) -> JsonObject:
    argument = asdict(move)
    argument["volume"] = argument.pop("volume_ul")
    return argument
