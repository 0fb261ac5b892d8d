"""Turning a worklist into a plan for one liquid handler."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from benchgate.api.plans import PlanForecast
from benchgate.lab.devices.device import Device
from benchgate.lab.services import off_loop
from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Transfer
from benchgate.model.ledger.labware import Labware, exact
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.definition import MAX_STEPS, Plan, PlanStep
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal, Violation, violated
from benchgate.model.worklists.moves import Moves, RowMove, read_moves
from benchgate.model.worklists.worklist import RowProblem, Worklist, WorklistMove

ACTION = "transfer_many"
MAX_ROUNDS = 3
"""How often a check rehearses, each time without the rows that have failed so far."""
MAX_IN_STEP = 384
"""A long worklist becomes several steps, so that no run's record is large."""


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
        device.catalogue.capability(self._capability_id)
        self._ledger = ledger
        self._worklist = worklist
        self._racks = [labware for labware in self.deck if labware.type.kind == "tip_rack"]
        self._tips = 0
        self.made: list[object] = []
        """The values that are as large as the worklist."""

    async def read(self) -> None:
        await off_loop(self._read)
        self.made.append(self.moves)

    def _read(self) -> None:
        spots = (well for rack in self._racks for well in self._ledger.wells(rack).values())
        self._tips = sum(bool(spot.tip and not spot.doubt) for spot in spots)
        try:
            self.moves = read_moves(self._worklist, self.deck)
        except Refusal as refusal:
            if refusal.code != "invalid_arguments":
                raise
            self.moves = Moves([], [], [RowProblem(refusal.message)], [])

    async def planned(self, name: str, without: Collection[int | None] = ()) -> WorklistPlan | None:
        """The plan for all rows but those `without`, or None if that leaves no move."""
        self.made.append(planned := await off_loop(self._planned, name, without))
        return planned

    def _planned(self, name: str, without: Collection[int | None]) -> WorklistPlan | None:
        found = [each for each in self.moves.found if each.row not in without]
        batches = list(_batches(found, self._racks, self._tips))
        if len(batches) > MAX_STEPS:
            message = f"The worklist would take more than {MAX_STEPS:,} steps. Split it."
            raise Refusal("limit_exceeded", message, limit="plan_steps")
        steps = [self._transfer(batch) if batch else self._refill() for batch in batches]
        rows = [[each.row for each in batch] for batch in batches]
        return WorklistPlan(Plan(name, steps), rows) if steps else None

    def _transfer(self, batch: list[RowMove]) -> PlanStep:
        arguments: JsonObject = {"moves": [_as_argument(each.move) for each in batch]}
        if batch[0].height_mm is not None:
            arguments["options"] = {"source_height": batch[0].height_mm}
        return PlanStep(
            device_id=self.device_id, capability_id=self._capability_id, arguments=arguments
        )

    def _refill(self) -> PlanStep:
        names = brief(", ".join(rack.name for rack in self._racks), 1500)
        refills = [{"container_id": rack.address, "tip": True} for rack in self._racks]
        return PlanStep(manual=f"Fill every tip rack of {self.device_id}: {names}.", set=refills)

    async def check(
        self, rehearse: Callable[[Plan], Awaitable[PlanForecast]]
    ) -> tuple[PlanForecast | None, list[RowProblem]]:
        """One stage of admission hides the next, so the rows that pass are rehearsed again."""
        forecast, problems = None, list(self.moves.problems)
        bad_rows: set[int | None] = set()
        for _ in range(MAX_ROUNDS):
            if (planned := await self.planned("worklist", bad_rows)) is None:
                break
            forecast = await rehearse(planned.plan)
            found = await off_loop(list, planned.problems(forecast))
            if any(problem.row is None for problem in found):
                found = await off_loop(self._impossible, bad_rows) or found
            problems += found
            if not found or any(problem.row is None for problem in found):
                break
            bad_rows |= {problem.row for problem in found}
        return forecast, await off_loop(lambda: sorted(problems, key=lambda each: each.row or 0))

    def _impossible(self, without: Collection[int | None]) -> list[RowProblem]:
        """The rows that would overdraw or overfill. A driver's steps no longer show rows."""
        draft, problems = Draft(self._ledger, self.device_id), []
        for row, move, _ in self.moves.found:
            ends = f"{move.source}/{move.source_well}", f"{move.target}/{move.target_well}"
            try:
                if row not in without:
                    Transfer(*ends, exact(move.volume_ul)).apply(draft)
            except Unmet as unmet:
                problems.append(RowProblem(f"row {row}: {unmet}", row))
        return problems


def refusal_for(code: str, problems: list[RowProblem]) -> Refusal:
    shown = problems[: MAX_VIOLATIONS + 1]
    return violated(code, [Violation((), p.message.removesuffix("."), p.value) for p in shown])


def _batches(found: list[RowMove], racks: list[Labware], tips: int) -> Iterator[list[RowMove]]:
    """The moves in batches that can share a step. An empty one is where the tips run out."""
    full = sum(rack.type.rows * rack.type.columns for rack in racks)
    smallest_ul = min((rack.type.capacity_ul or math.inf for rack in racks), default=math.inf)
    batch: list[RowMove] = []
    for each in found:
        needed = max(1, math.ceil(each.move.volume_ul / smallest_ul))
        refill = tips < needed <= full
        if batch and (refill or len(batch) == MAX_IN_STEP or each.height_mm != batch[0].height_mm):
            yield batch
            batch = []
        if refill:
            yield []
            tips = full
        batch.append(each)
        tips -= needed if needed <= full else 0
    if batch:
        yield batch


def _as_argument(move: WorklistMove) -> JsonObject:
    argument = asdict(move)
    argument["volume"] = argument.pop("volume_ul")
    return argument
