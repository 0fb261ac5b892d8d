"""A pipette that does nothing, for measuring the ledger."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import (
    DiscardTip,
    Driver,
    LabwareType,
    Limit,
    MoveTip,
    Placement,
    Run,
    Step,
    Transfer,
    Unit,
    capability,
    exact,
)

CHANNEL = "head/1"


class Move(BaseModel):
    source: str
    target: str
    volume: Annotated[float, Unit("uL"), Limit(above=0, max=100, source="the benchmark")]


class Pooler(Driver):
    """Moves liquid through one channel."""

    model_id = "pooler"
    device_class = "liquid_handler"
    risk = "R1"
    labware_types = (
        LabwareType(type_id="plate", kind="plate", rows=16, columns=24, capacity_ul=100),
        LabwareType(type_id="tube", kind="tube", capacity_ul=50_000),
        LabwareType(type_id="tips", kind="tip_rack", rows=8, columns=12, capacity_ul=100),
        LabwareType(type_id="head", kind="head", capacity_ul=100),
    )
    labware = {"head": Placement(type="head"), "tips": Placement(type="tips")}  # noqa: RUF012

    def _plan(self, moves, containers):
        tips = containers.wells(containers.find("tips").labware)
        spot = next(name for name, well in tips.items() if well.tip)
        yield Step("pick up", effects=[MoveTip(f"tips/{spot}", CHANNEL)])
        for move in moves:
            ends = ((move.source, CHANNEL), (CHANNEL, move.target))
            yield Step("move", 1, effects=[Transfer(*each, exact(move.volume)) for each in ends])
        yield Step("discard", effects=[DiscardTip(CHANNEL)])

    @capability(prepare=_plan, sees_deck=True, completion="Every step ran.")
    def transfer(self, run: Run, moves: list[Move]) -> None:
        """Pipette liquid from well to well."""
        for step in run.steps:
            with run.step(step):
                pass
        run.evidence("mock_trace")
