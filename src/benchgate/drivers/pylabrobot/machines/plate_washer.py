"""A simulated plate washer. PyLabRobot has no front end for washers."""

from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeFloat

from benchgate.drivers.pylabrobot.machines.machine import Machine
from benchgate.drivers.pylabrobot.machines.settings import SIMULATED, Settings
from benchgate.drivers.pylabrobot.machines.simulated.mechanical import WasherBackend
from benchgate.drivers.quantities import Wells
from benchgate.sdk import (
    Backend,
    Container,
    Containers,
    DiscardLiquid,
    LabwareType,
    Limit,
    Run,
    Site,
    Step,
    Transfer,
    Unit,
    capability,
    exact,
    wells_of,
)

ASPIRATE_S, TRAVEL_S, FLOW_UL_PER_S = 1, 0.5, 600
"""For each column, since the manifold works on one at a time."""

BOTTLE = LabwareType(
    type_id="wash_bottle_4L", kind="tube", capacity_ul=4_000_000, dead_ul=50_000, shape="bottle"
)

_own = partial(Limit, source="the simulated washer")
Cycles = Annotated[int, _own(min=1, max=10)]
Microlitres = Annotated[
    float, Unit("uL"), _own(min=25, max=3000), Field(description="For each well, in each cycle")
]
Soak = Annotated[float, Unit("s"), _own(min=0, max=3600), Field(description="After each filling")]


class Manifold(Settings):
    residual_ul: NonNegativeFloat = 2
    """What its needles leave in a well."""


class Washed(BaseModel):
    container_id: str = Field(description="The plate that was washed")
    buffer_ul: Annotated[float, Unit("uL"), Field(description="How much buffer it used")]
    residual_ul: Annotated[float, Unit("uL"), Field(description="What is left in each well")]


def _plan(
    washer: "PlateWasher",
    containers: Containers,
    cycles: int,
    volume_ul: float,
    soak_s: float,
    wells: str | None,
) -> list[Step]:
    plate, buffer = containers["plate"].labware, containers["buffer"].container_id
    names = containers.chosen(plate, wells)
    columns = len({wells_of(plate.type)[name][1] for name in names})
    targets = [f"{plate.labware_id}/{name}" for name in names]
    held = {target: containers.certain(target).volume_ul for target in targets}
    volume, residual = exact(volume_ul), washer.residual(containers)

    def aspirate(name: str) -> Step:
        drawn = [DiscardLiquid(well, ul - residual) for well, ul in held.items() if ul > residual]
        held.update({well: min(ul, residual) for well, ul in held.items()})
        return Step(name, columns * ASPIRATE_S, effects=drawn)

    def fill(name: str) -> Step:
        held.update({well: ul + volume for well, ul in held.items()})
        added = [Transfer(buffer, well, volume, contact=False) for well in targets]
        return Step(name, columns * (TRAVEL_S + volume_ul / FLOW_UL_PER_S), effects=added)

    steps = [aspirate("empty")]
    for cycle in range(1, cycles + 1):
        steps.append(fill(f"fill {cycle}"))
        if soak_s:
            steps.append(Step(f"soak {cycle}", soak_s))
        steps.append(aspirate(f"empty {cycle}"))
    return steps


class PlateWasher(Machine):
    """A washer for the plate at its site `tray`. It draws on the bottle at its site `buffer`."""

    model_id = "plate_washer"
    device_class = "plate_washer"
    display_name = "Plate washer"
    provider = "benchgate"
    modes = ("mock",)
    risk = "R2"
    cancellable = True
    opening_motion = "Nothing moves."
    sites = (Site("tray", accepts=("plate",)), Site("buffer", accepts=("tube", "trough")))
    labware_types = (*Machine.labware_types, BOTTLE)
    settings_type = Manifold
    backend = Backend(
        name=SIMULATED,
        mode="mock",
        instrument="Empties and fills a plate, a column at a time",
        tested_against="Itself, with the conformance check",
    )

    def make_backend(self) -> WasherBackend:
        return WasherBackend(self.clock)

    def make_front_end(self) -> Any:
        return self.instrument

    async def stop(self) -> bool | None:
        return await self.halt()

    async def at_rest(self) -> bool:
        return not self.instrument.pumping

    def residual(self, containers: Containers) -> Decimal:
        return max(exact(self.options.residual_ul), containers["plate"].labware.dead_ul)

    @capability(
        does=["move_liquid", "wash"],
        containers=[
            Container("plate", site="tray", kinds=("plate",), lid=("open",)),
            Container("buffer", site="buffer", lid=("open",)),
        ],
        prepare=_plan,
        completion="Each filling and emptying has run for its time. No volume is measured.",
    )
    async def wash(
        self,
        run: Run,
        cycles: Cycles = 3,
        volume_ul: Microlitres = 300,
        soak_s: Soak = 0,
        wells: Wells = None,
    ) -> Washed:
        """Empty the wells of the plate on the tray, and rinse them with buffer, `cycles` times.

        They end empty but for a residue. What is bound to their surface stays. What is dissolved
        goes to waste, and so do beads, since the washer has no magnet.
        """
        for number, step in enumerate(run.steps):
            if step.name.startswith("soak"):
                await self.clock.wait(run, step.name, step.duration_s)
                async with run.step(step):  # Entered afterwards: a soak cut short leaves no doubt.
                    continue
            run.progress(number / len(run.steps), stage=step.name)
            async with run.step(step):
                await self.instrument.pump(step.duration_s)
        self.finish(run)
        effects = (effect for step in run.steps for effect in step.effects)
        return Washed(
            container_id=run.containers["plate"].container_id,
            buffer_ul=float(sum(e.volume_ul for e in effects if isinstance(e, Transfer))),
            residual_ul=float(self.residual(run.containers)),
        )
