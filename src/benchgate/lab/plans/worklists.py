"""Turning a worklist into a plan for one liquid handler."""

import asyncio
import math
from collections.abc import Iterator
from typing import NamedTuple

from benchgate.api.results import PlanForecast
from benchgate.lab.device import Device
from benchgate.model.data import JsonObject, digest
from benchgate.model.ledger.books import Draft
from benchgate.model.ledger.labware import Labware
from benchgate.model.plans.definition import Plan, PlanStep
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.model.worklists.moves import Found, Moves, read_moves
from benchgate.model.worklists.worklist import RowProblem, Worklist

ACTION = "transfer_many"
MOST_IN_STEP = 384
"""A long worklist becomes several steps, so that no run's record is large."""


class Planned(NamedTuple):
    moves: Moves
    plan: Plan | None
    rows: list[list[int]]
    """For each step, the row of each of its moves."""
    fingerprint: str

    def problems(self, forecast: PlanForecast | None) -> list[RowProblem]:
        """The file's own problems and the rehearsal's, by row."""
        problems = list(self.moves.problems)
        for problem in forecast.problems if forecast else ():
            rows = self.rows[int(problem.step_id) - 1]
            for violation in problem.details.get("violations") or [
                {"path": [], "message": problem.message}
            ]:
                match violation["path"]:
                    case ["moves", int(index), *column]:
                        where = f"row {rows[index]}{''.join(f', {part}' for part in column)}"
                        problems.append(
                            RowProblem(
                                f"{where}: {violation['message']}",
                                rows[index],
                                *map(str, column[:1]),
                            )
                        )
                    case _:
                        span = f"rows {rows[0]} to {rows[-1]}: " if rows else ""
                        problems.append(RowProblem(span + violation["message"]))
        return sorted(problems, key=lambda problem: problem.row or 0)


def refusal_for(problems: list[RowProblem]) -> Refusal:
    return violated(
        "invalid_arguments",
        [Violation((), each.message.removesuffix("."), each.value) for each in problems],
    )


async def plan_for(worklist: Worklist, name: str, device: Device, books: Draft) -> Planned:
    """Raises `Refusal` if the device cannot run worklists."""
    capability_id = f"{device.catalogue.manifest.model_id}.{ACTION}"
    device.catalogue.offer(capability_id)
    deck = books.deck(device.device_id)
    racks = [labware for labware in deck if labware.type.kind == "tip_rack"]
    tips = sum(bool(w.tip and not w.doubt) for rack in racks for w in books.wells(rack).values())

    def build() -> Planned:
        try:
            moves = read_moves(worklist, deck)
        except Refusal as refusal:
            if refusal.code != "invalid_arguments":
                raise
            moves = Moves([], [], [RowProblem(refusal.message)], [])
        steps, rows = [], []
        for batch in _batches(moves.found, racks, tips):
            steps.append(
                _transfer(device.device_id, capability_id, batch) if batch else _refill(racks)
            )
            rows.append([found.row for found in batch])
        ids = {labware.name: labware.labware_id for labware in deck}
        work = [
            (ids[m.source], m.source_well, ids[m.target], m.target_well, m.volume_ul)
            for _, m, _ in moves.found
        ]
        return Planned(moves, Plan(name, steps) if steps else None, rows, digest(work))

    return await asyncio.to_thread(build)  # A long file must not keep the loop from a stop.


def _batches(found: list[Found], racks: list[Labware], tips: int) -> Iterator[list[Found]]:
    """The moves in batches that can share a step. An empty one is where the tips run out."""
    full = sum(rack.type.rows * rack.type.columns for rack in racks)
    smallest_ul = min((rack.type.capacity_ul or math.inf for rack in racks), default=math.inf)
    batch: list[Found] = []
    for each in found:
        needed = max(1, math.ceil(each.move.volume_ul / smallest_ul))
        refill = tips < needed <= full
        if batch and (refill or len(batch) == MOST_IN_STEP or each.height_mm != batch[0].height_mm):
            yield batch
            batch = []
        if refill:
            yield []
            tips = full
        batch.append(each)
        tips -= needed if needed <= full else 0
    if batch:
        yield batch


def _transfer(device_id: str, capability_id: str, batch: list[Found]) -> PlanStep:
    arguments: JsonObject = {
        "moves": [
            {
                "source": m.source,
                "source_well": m.source_well,
                "target": m.target,
                "target_well": m.target_well,
                "volume": m.volume_ul,
            }
            for _, m, _ in batch
        ]
    }
    if batch[0].height_mm is not None:
        arguments["options"] = {"source_height": batch[0].height_mm}
    return PlanStep(device_id=device_id, capability_id=capability_id, arguments=arguments)


def _refill(racks: list[Labware]) -> PlanStep:
    names = ", ".join(rack.name for rack in racks)
    refills = [{"container_id": rack.address, "tip": True} for rack in racks]
    return PlanStep(
        manual=f"Fill every tip rack of {racks[0].position.device_id}: {names}."[:2000], set=refills
    )
