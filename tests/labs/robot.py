"""A one-channel robot with a gripper, which uses all that a driver can say about containers."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import (
    Container,
    DiscardTip,
    Driver,
    LabwareType,
    Limit,
    MoveLabware,
    MoveTip,
    Placement,
    Run,
    SetsLid,
    Site,
    Step,
    Transfer,
    Unit,
    Unmet,
    capability,
    exact,
)

STEPS = ["pick up", "aspirate", "dispense", "discard"]
CHANNEL = "head/1"
PLATE = Container("plate", kinds=("plate",))


class Move(BaseModel):
    source: str
    target: str
    volume: Annotated[float, Unit("uL"), Limit(above=0, max=200, source="robot manual")]


class Seen(BaseModel):
    hidden: dict[str, float]


class Robot(Driver):
    """It waits inside a step for as long as there is a file `stall-STEP`."""

    model_id = "robot"
    device_class = "liquid_handler"
    risk = "R1"
    cancellable = True
    labware_types = (
        LabwareType(type_id="plate6", kind="plate", rows=2, columns=3, capacity_ul=100),
        LabwareType(type_id="plate384", kind="plate", rows=16, columns=24, capacity_ul=100),
        LabwareType(type_id="tips", kind="tip_rack", rows=8, columns=12, capacity_ul=80),
        LabwareType(type_id="head", kind="head", rows=2, capacity_ul=80),
    )
    sites = (Site("t", ("tip_rack",)), Site("s1"), Site("s2"), Site("s3"))
    labware = {"head": Placement(type="head"), "tips": Placement(type="tips")}  # noqa: RUF012

    def stop(self):
        return True

    def act(self, step):
        """What the instrument really does."""

    def _perform(self, run):
        for step in run.steps:
            with run.step(step):
                self.act(step)
                run.progress(step=step.name)
                while Path(f"stall-{step.name}").exists():
                    time.sleep(0.005)
        run.evidence("mock_trace")
        run.release()

    def _plan_transfer(self, moves, containers):
        tips = containers.wells(containers.find("tips").labware)
        spots = (name for name, well in tips.items() if well.tip and not well.doubt)
        for index, move in enumerate(moves):
            if (spot := next(spots, None)) is None:
                raise Unmet("tip_available", "there is no tip left")
            effects = (
                MoveTip(f"tips/{spot}", CHANNEL),
                Transfer(move.source, CHANNEL, exact(move.volume)),
                Transfer(CHANNEL, move.target, exact(move.volume), index),
                DiscardTip(CHANNEL),
            )
            yield from (Step(name, effects=[e]) for name, e in zip(STEPS, effects, strict=True))

    @capability(prepare=_plan_transfer, sees_deck=True, completion="Every step ran.")
    def transfer(self, run: Run, moves: list[Move]) -> None:
        """Pipette liquid from well to well."""
        self._perform(run)

    def _plan_clearing(self, containers):
        if containers.well(CHANNEL).tip:
            yield Step("clear", effects=[DiscardTip(CHANNEL)])

    @capability(prepare=_plan_clearing, sees_deck=True, completion="The channel is bare.")
    def clear(self, run: Run) -> None:
        """Discard any tip."""
        self._perform(run)

    def _plan_carrying(self, plate, to, site):
        yield Step("carry", effects=[MoveLabware(plate, to, site)])

    @capability(
        prepare=_plan_carrying,
        containers=[Container("plate", anywhere=True)],
        completion="The gripper let go.",
    )
    def carry(self, run: Run, plate: str, to: str, site: str) -> None:
        """Carry a plate to a site of any device."""
        self._perform(run)

    @capability(containers=[PLATE], effects=[SetsLid("plate", "sealed")], completion="It is hot.")
    def seal(self, run: Run, plate: str) -> None:
        """Seal a plate."""
        run.evidence("mock_trace")

    @capability(
        containers=[Container("plate", site="s1")],
        constraints=["plate.fullest_well_volume <= plate.max_working_volume / 2"],
        completion="It shook.",
    )
    def shake(self, run: Run) -> None:
        """Shake the plate at s1."""
        run.evidence("mock_trace")

    @capability(kind="read", containers=[PLATE], fresh_for_s=5, needs_link=False)
    def look(self, run: Run, plate: str) -> Seen:
        """Give the concentrations that only a simulated instrument is told."""
        wells = run.containers.wells(run.containers["plate"].labware)
        shares = ((name, share) for name, well in wells.items() for share in well.samples.values())
        return Seen(hidden={name: float(s.hidden) for name, s in shares if s.hidden is not None})
