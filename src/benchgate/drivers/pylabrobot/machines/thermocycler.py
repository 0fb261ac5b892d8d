"""Thermocyclers, which run a whole protocol by their own clock."""

from functools import partial
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.machine import (
    ON_A_DOUBLE,
    Machine,
    finite,
    holder,
    simulation,
)
from benchgate.drivers.pylabrobot.machines.simulated.thermal import CyclerBackend
from benchgate.drivers.quantities import (
    Celsius,
    LidCelsius,
    Outputs,
    Reachable,
    switched_on,
)
from benchgate.drivers.thermal import RAMP_ALLOWANCE_S, Hold, Stage, Stages, seconds_of
from benchgate.sdk import (
    Backend,
    Container,
    Containers,
    Incubate,
    Limit,
    Run,
    Site,
    Step,
    Unknown,
    capability,
)

WARM_UP_S = 900


class Temperatures(BaseModel):
    block_c: list[Celsius | None] = Field(description="One for each zone")
    lid_c: list[Celsius | None]


class CyclerState(Temperatures):
    outputs_on: Outputs
    reachable_sites: Reachable = []


def _plan(
    cycler: "Thermocycler", containers: Containers, stages: list[Stage], lid_temperature_c: float
) -> list[Step]:
    cycled = [Incubate(containers["plate"].container_id)]
    start = Step("start protocol", seconds_of(stages, RAMP_ALLOWANCE_S), effects=cycled)
    steps = [start, Step("switch off")]
    return [Step("close lid", 10), *steps, Step("open lid", 10)] if cycler.motorised else steps


class Thermocycler(Machine):
    """A thermocycler for PCR and incubations, on the sealed plate at its site `block`."""

    model_id = "thermocycler"
    device_class = "thermocycler"
    display_name = "Thermocycler"
    risk = "R2"
    cancellable = True
    opening_motion = "The block and the lid may start to heat."
    sites = (Site("block", accepts=("plate",)),)
    state = CyclerState
    limits = dict.fromkeys(
        ("temperature_c", "lid_temperature_c", "hold_s", "repeats"),
        Limit.operator_required("the back end does not give the thermocycler's range"),
    )
    motorised: ClassVar[bool] = True
    block: ClassVar[dict[str, int]] = {}
    """The arguments by which the back end is told which block is meant."""

    _heating = False
    _lid_open = False
    """Whether the lid is known to be open."""

    def make_front_end(self) -> Any:
        return holder("thermocycling:Thermocycler", self)

    async def open(self) -> None:
        await super().open()
        self._lid_open = await self.lid_reads_open()
        await self.refresh()

    async def stop(self) -> bool | None:
        at_rest = await self.halt(*self.switches())
        self._heating = False
        return at_rest

    async def poll(self) -> None:
        self.observe(self._state(await self._read()))

    @capability(kind="read", fresh_for_s=1)
    async def read_temperatures(self, run: Run) -> Temperatures:
        """Read the temperatures of the block and of the lid."""
        return await self._read()

    @capability(
        does=["heat"],
        containers=[Container("plate", site="block", lid=("sealed",))],
        constraints=["plate.fullest_well_volume > 0"],
        prepare=_plan,
        deadline_s=WARM_UP_S + 120,
        completion="The instrument has reported the protocol over, and no sooner than its holds "
        "add up to.",
    )
    async def run_protocol(self, run: Run, stages: Stages, lid_temperature_c: LidCelsius) -> None:
        """Run a PCR or any other temperature protocol, and then switch off and open the lid.

        Each stage goes through its steps `repeats` times. A hold starts when the block arrives.
        """
        steps = iter(run.steps)
        wells = run.containers.wells(run.containers["plate"].labware).values()
        fullest_ul = float(max(well.volume_ul for well in wells))
        protocol = self._protocol(stages)
        if self.motorised:
            async with self.line, run.step(next(steps)):
                self._lid_open = False
                self.declare(self._state(Temperatures(block_c=[], lid_c=[])))
                await self.front.close_lid()
        began = self.clock.now()
        async with self.line, run.step(start := next(steps)):
            self._heating = True
            await self.start(run, protocol, fullest_ul, lid_temperature_c)

        async def over() -> bool:
            async with self.line:
                return not await self.running(protocol)

        if not await self.clock.wait_until(run, "cycling", over, WARM_UP_S + 2 * start.duration_s):
            raise Unknown("The protocol is still running, long after it should have ended.")
        elapsed_s = self.clock.now() - began
        async with self.line, run.step(next(steps)):
            for switch in self.switches():
                await switch()
            self._heating = False
        if elapsed_s < seconds_of(stages):
            raise Unknown("The protocol ended too soon. It may have been stopped at the panel.")
        if self.motorised:
            await self._open_lid(run, next(steps))
        self.finish(run, running=False, elapsed_s=round(elapsed_s))

    @capability(does=(), completion="The command has been accepted.")
    async def open_lid(self, run: Run) -> None:
        """Open the lid, so that a gripper may reach the block. A finished protocol does so too."""
        await self._open_lid(run, "open lid")
        self.finish(run)

    def switches(self) -> list[Any]:
        """The commands that end a protocol and all heating."""
        heaters = (self.front.deactivate_block, self.front.deactivate_lid)
        return [partial(deactivate, **self.block) for deactivate in heaters]

    def zones(self) -> int:
        return 1

    async def lid_reads_open(self) -> bool:
        """False if the back end cannot tell."""
        return False

    async def start(self, run: Run, protocol: Any, volume_ul: float, lid_c: float) -> None:
        await self.front.run_protocol(protocol, volume_ul, cover_temp=lid_c)

    async def running(self, protocol: Any) -> bool:
        raise NotImplementedError

    async def _open_lid(self, run: Run, step: Step | str) -> None:
        async with self.line, run.step(step):
            await self.front.open_lid()
            self._lid_open = True
        await self.refresh()

    def _state(self, read: Temperatures) -> CyclerState:
        return CyclerState(
            **read.model_dump(),
            outputs_on=switched_on(block=self._heating, lid=self._heating),
            reachable_sites=["block"] if self._lid_open else [],
        )

    def _protocol(self, stages: list[Stage]) -> Any:
        standard = plr("thermocycling.standard")

        def step(hold: Hold) -> Any:
            return standard.Step([hold.temperature_c] * self.zones(), hold.hold_s)

        return standard.Protocol([standard.Stage([*map(step, s.steps)], s.repeats) for s in stages])

    async def _read(self) -> Temperatures:
        async with self.line:
            block = await self.front.get_block_current_temperature(**self.block)
            lid = await self.front.get_lid_current_temperature(**self.block)
        return Temperatures(block_c=[*map(finite, block)], lid_c=[*map(finite, lid)])


class Simulated(Thermocycler):
    backend = simulation("Heats its lid, and ramps its block from step to step")

    def make_backend(self) -> CyclerBackend:
        return CyclerBackend(self.clock)

    async def lid_reads_open(self) -> bool:
        return bool(self.instrument.lid_open)

    async def running(self, protocol: Any) -> bool:
        return bool(self.instrument.running())

    async def at_rest(self) -> bool:
        heaters = (self.instrument.block, self.instrument.lid)
        return not self.instrument.running() and all(each.target_c is None for each in heaters)


def _thermo_fisher(name: str, instrument: str, remarks: str = "") -> Backend:
    return Backend(
        name=name,
        instrument=f"Thermo Fisher {instrument}",
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"ip": "192.0.2.10"}},
        remarks=f"The back end takes 10 s to abort a run. {remarks}".strip(),
    )


class Atc(Thermocycler):
    backend = _thermo_fisher("atc", "Automated Thermal Cycler")
    backend_class = "thermocycling:ATCBackend"
    block: ClassVar[dict[str, int]] = {"block_id": 0}

    def switches(self) -> list[Any]:
        return [partial(self.instrument.abort_run, **self.block), *super().switches()]

    def zones(self) -> int:
        return int(self.instrument.num_temp_zones)

    async def start(self, run: Run, protocol: Any, volume_ul: float, lid_c: float) -> None:
        name = f"benchgate{''.join(filter(str.isalnum, run.run_id))[-12:]}"
        await self.front.run_protocol(
            protocol, volume_ul, cover_temp=lid_c, run_name=name, **self.block
        )

    async def running(self, protocol: Any) -> bool:
        if (await self.instrument.get_run_info(protocol, **self.block)).running:
            return True
        if (error := await self.instrument.get_error(**self.block)) != "0":
            raise Unknown(f"The protocol is over, and the block reports error {error}.")
        return False

    async def at_rest(self) -> bool | None:
        """A block that runs nothing confirms nothing, since its heaters cannot be read."""
        return False if await self.instrument.is_block_running(**self.block) else None


class Proflex(Atc):
    backend = _thermo_fisher("proflex", "ProFlex", "Its first block only. A person works the lid.")
    backend_class = "thermocycling:ProflexBackend"
    withheld = ("open_lid",)
    motorised = False
