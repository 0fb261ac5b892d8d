"""Balances."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeFloat

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.machine import (
    ON_A_DOUBLE,
    SIZELESS,
    Machine,
    finite,
    simulation,
)
from benchgate.drivers.pylabrobot.machines.settings import Settings
from benchgate.drivers.pylabrobot.machines.simulated.mechanical import ScaleBackend
from benchgate.sdk import Backend, Failed, Run, Site, Unit, capability

WATER_G_PER_UL = 0.000998


class Weight(BaseModel):
    weight_g: Annotated[float, Unit("g")]
    container_id: str | None = Field(description="What the ledger has on the pan")
    simulated: bool = Field(description="True if the weight was computed, not measured")


class Scale(Machine):
    """A balance. It weighs whatever is on its site `pan`."""

    model_id = "scale"
    device_class = "balance"
    display_name = "Scale"
    risk = "R0"
    sites = (Site("pan"),)
    state = Weight

    def make_front_end(self) -> Any:
        return plr("scales").Scale(self.device_id, backend=self.instrument, **SIZELESS)

    @capability(kind="read", sees_deck=True, fresh_for_s=1)
    async def weigh(self, run: Run) -> Weight:
        """Read the weight once it is stable, less the tare."""
        self.sense(run)
        return await self._read(run)

    @capability(
        does=["set_zero"],
        sees_deck=True,
        completion="The weight has been read again, and is in the result.",
    )
    async def tare(self, run: Run) -> Weight:
        """Count what is now on the pan as nothing, so as to weigh what is added or taken out."""
        return await self._reset(run, "tare", self.front.tare)

    @capability(
        does=["set_zero"],
        sees_deck=True,
        completion="The weight has been read again, and is in the result.",
    )
    async def zero(self, run: Run) -> Weight:
        """Set the zero point, and forget the tare. It is meant for an empty pan."""
        return await self._reset(run, "zero", self.front.zero)

    def sense(self, run: Run) -> None:
        """Put the run's labware on a simulated pan."""

    async def _reset(self, run: Run, step: str, command: Any) -> Weight:
        self.sense(run)
        async with self.line, run.step(step):
            await command()
        weight = await self._read(run)
        self.finish(run, weight_g=weight.weight_g)
        return weight

    async def _read(self, run: Run) -> Weight:
        async with self.line:
            grams = finite(await self.front.read_weight())
        if grams is None:
            raise Failed("The scale gave no weight.", code="no_reading")
        on_pan = next((labware.labware_id for labware in run.containers.deck()), None)
        weight = Weight(weight_g=grams, container_id=on_pan, simulated=self.mode != "hardware")
        self.observe(weight, "measured")
        return weight


class Masses(Settings):
    empty_g: NonNegativeFloat = 50
    """What any piece of labware weighs without its liquid."""


class Simulated(Scale):
    backend = simulation("Weighs the ledger's volumes as water, with noise")
    settings_type = Masses

    def make_backend(self) -> ScaleBackend:
        return ScaleBackend(self.clock)

    def sense(self, run: Run) -> None:
        self.instrument.load_g = 0
        for labware in run.containers.deck():
            wells = run.containers.wells(labware).values()
            liquid_g = WATER_G_PER_UL * float(sum(well.volume_ul for well in wells))
            known = not labware.doubt and not any(well.doubt for well in wells)
            self.instrument.load_g += self.options.empty_g + liquid_g if known else math.nan


class MettlerToledo(Scale):
    backend = Backend(
        name="mettler-toledo-wxs205sdu",
        instrument="Mettler Toledo WXS205SDU",
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"port": "COM3"}},
        requires="pylabrobot[serial]",
    )
    backend_class = "scales:MettlerToledoWXS205SDUBackend"
