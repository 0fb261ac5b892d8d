"""Heat sealers."""

import asyncio
from typing import Annotated, Any

from pydantic import BaseModel

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.clock import finishes
from benchgate.drivers.pylabrobot.machines.machine import (
    ON_A_DOUBLE,
    Machine,
    checked_in,
    finite,
    simulation,
    stoppable,
)
from benchgate.drivers.pylabrobot.machines.simulated.thermal import SealerBackend
from benchgate.drivers.quantities import (
    Celsius,
    Outputs,
    Reachable,
    WholeSeconds,
    switched_on,
)
from benchgate.sdk import (
    Backend,
    Container,
    Containers,
    Interrupted,
    Limit,
    Run,
    SetLid,
    Site,
    Step,
    Unit,
    capability,
)


class Heater(BaseModel):
    temperature_c: Celsius | None
    outputs_on: Outputs
    reachable_sites: Reachable = []


def _plan(_: Any, containers: Containers, temperature_c: int, duration_s: int) -> list[Step]:
    sealed = SetLid(containers["plate"].container_id, "sealed")
    return [
        Step("heat", 120),
        Step("seal", duration_s + 8, effects=[sealed]),
        Step("switch off", cancellable=False),
    ]


class Sealer(Machine):
    """A heat sealer, which puts a film on the plate at its site `tray`."""

    model_id = "sealer"
    device_class = "sealer"
    display_name = "Sealer"
    risk = "R2"
    cancellable = True
    opening_motion = "The sealer resets, which may move its shuttle and start its heater."
    sites = (Site("tray", accepts=("plate",)),)
    state = Heater
    limits = dict.fromkeys(
        ("temperature_c", "duration_s"),
        Limit.operator_required("it depends on the film and the plate"),
    )

    _heating = False

    def make_front_end(self) -> Any:
        return plr("sealing").Sealer(self.instrument)

    async def open(self) -> None:
        await super().open()
        await self.refresh()

    async def stop(self) -> bool | None:
        """It cuts the heater. Nothing aborts a cycle, so one that is under way finishes."""
        return await self.halt(self._switch_off)

    async def poll(self) -> None:
        async with self.line:
            reading = await self.temperature()
            sites = ["tray"] if await self.tray_is_out() else []
        on = switched_on(heater=self._heating)
        self.observe(Heater(temperature_c=reading, outputs_on=on, reachable_sites=sites))

    @capability(
        does=["heat", "change_lid"],
        containers=[Container("plate", site="tray", lid=("open",))],
        prepare=_plan,
        deadline_s=420,
        completion="The sealer has reported its cycle over. The film itself is not sensed.",
    )
    async def seal(
        self, run: Run, temperature_c: Annotated[int, Unit("degC")], duration_s: WholeSeconds
    ) -> None:
        """Heat up, seal the plate on the tray, and switch the heater off again."""
        heat, seal, switch_off = run.steps
        async with self.line, run.step(heat):
            self._heating = True
            await self.instrument.set_heater(on=True)
            # All that this call does, once it has sent the target, is to wait for minutes.
            heating = asyncio.create_task(self.front.set_temperature(temperature_c))
            if not await finishes(heating, run) or run.cancel_requested:
                heating.cancel()
                await asyncio.gather(heating, return_exceptions=True)
                raise Interrupted("the run was asked to end")
            await heating
        async with self.line, run.step(seal):
            self.declare(Heater(temperature_c=None, outputs_on=["heater"]))
            with stoppable(run):
                await self.front.seal(temperature_c, duration_s)
            sealed_at_c = await self.temperature()
        async with self.line, run.step(switch_off):
            await self._switch_off()
        await self.refresh()
        self.finish(run, temperature_c=sealed_at_c)

    async def _switch_off(self) -> None:
        await self.instrument.set_heater(on=False)
        self._heating = False

    async def temperature(self) -> float | None:
        return finite(await self.front.get_temperature())

    async def tray_is_out(self) -> bool:
        """A back end that cannot tell keeps grippers away."""
        return False


class Simulated(Sealer):
    backend = simulation("Heats up before it seals, and cools afterwards")

    def make_backend(self) -> SealerBackend:
        return SealerBackend(self.clock)

    async def tray_is_out(self) -> bool:
        return not self.instrument.sealing

    async def at_rest(self) -> bool:
        return not (self.instrument.heater_on or self.instrument.sealing)


class A4s(Sealer):
    """It sends its status unasked, so what waits in the buffer is old and must be dropped."""

    backend = Backend(
        name="a4s",
        instrument="Azenta a4S",
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"port": "COM3"}},
        requires="pylabrobot[serial]",
        remarks="The stop cuts the heater, and a cycle under way finishes. The back end gives a "
        "cycle `connection.timeout`, 20 s unless set.",
    )
    backend_class = "sealing:A4SBackend"
    limits = Sealer.limits | {
        "temperature_c": checked_in("A4SBackend.set_temperature", min=50, max=200)
    }

    async def temperature(self) -> float | None:
        await self.instrument.io.reset_input_buffer()
        return await super().temperature()

    async def tray_is_out(self) -> bool:
        await self.instrument.io.reset_input_buffer()
        return bool((await self.instrument.get_status()).sensor_status.shuttle_open_sensor)

    async def at_rest(self) -> bool:
        await self.instrument.io.reset_input_buffer()
        status = await self.instrument.get_status()
        idle = status.system_status.name in ("idle", "finish")
        return bool(idle and status.heater_block_status.name == "heater_off")
