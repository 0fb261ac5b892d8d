"""Microplate centrifuges with two buckets."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.clock import finishes
from benchgate.drivers.pylabrobot.machines.machine import (
    SIZELESS,
    STOP_PATIENCE_S,
    Machine,
    checked_in,
    simulation,
    stoppable,
)
from benchgate.drivers.pylabrobot.machines.simulated.mechanical import CentrifugeBackend
from benchgate.drivers.quantities import Outputs, Reachable, WholeSeconds
from benchgate.sdk import (
    Backend,
    Container,
    Limit,
    Run,
    Site,
    Step,
    Unit,
    Unknown,
    capability,
)

MAX_RUN_DOWN_S = 240

Bucket = Literal["bucket1", "bucket2"]
Force = Annotated[int, Unit("x g"), Field(ge=1)]
Imbalance = Annotated[
    float, Unit("uL"), Field(ge=0, description="How far the plates' total volumes may differ")
]


class Rotor(BaseModel):
    spinning: bool
    outputs_on: Outputs = []
    presented: Bucket | None = Field(default=None, description="The one at the door, if known")
    reachable_sites: Reachable = []


def _plan(_: Any, force_g: int, duration_s: int, imbalance_ul: float) -> list[Step]:
    return [Step("spin", duration_s)]


class Centrifuge(Machine):
    """A microplate centrifuge. Its sites `bucket1` and `bucket2` must balance each other."""

    model_id = "centrifuge"
    device_class = "centrifuge"
    display_name = "Centrifuge"
    risk = "R2"
    cancellable = True
    opening_motion = "The door and the rotor home."
    sites = (Site("bucket1", accepts=("plate",)), Site("bucket2", accepts=("plate",)))
    state = Rotor
    limits = dict.fromkeys(
        ("force_g", "duration_s", "imbalance_ul"),
        Limit.operator_required("it depends on the rotor and the plates"),
    )

    _aborted = False

    def make_front_end(self) -> Any:
        return plr("centrifuge").Centrifuge(self.instrument, self.device_id, **SIZELESS)

    async def open(self) -> None:
        await super().open()
        self.declare(Rotor(spinning=False))

    async def stop(self) -> bool | None:
        # Never on the line, which a spin holds until the rotor is down.
        await self._abort()
        return await self.at_rest()

    @capability(
        does=["spin"],
        containers=[Container("first", site="bucket1"), Container("second", site="bucket2")],
        constraints=[
            "first.type_id == second.type_id",
            "first.lid == second.lid",
            "abs(first.total_volume - second.total_volume) <= imbalance_ul",
        ],
        prepare=_plan,
        deadline_s=600,
        completion="The centrifuge has reported the spin over, and its rotor reads as still.",
    )
    async def spin(
        self, run: Run, force_g: Force, duration_s: WholeSeconds, imbalance_ul: Imbalance = 0
    ) -> None:
        """Spin down the plates in the two buckets. `duration_s` is the time at full force.

        Balance is judged from the volumes in the ledger, and is not measured.
        """
        await self._clear_own_abort(run)
        async with self.line, run.step(run.steps[0]):
            self.declare(Rotor(spinning=True, outputs_on=["rotor"]))
            spin = asyncio.create_task(self.front.spin(g=force_g, duration=duration_s))
            if not await finishes(spin, run):
                await self._abort()
            try:
                with stoppable(run):
                    await spin
            finally:
                await self._run_down()
        self.finish(run, spinning=False)

    @capability(
        does=["present"], deadline_s=180, completion="The centrifuge has reported the move done."
    )
    async def present(self, run: Run, bucket: Bucket) -> None:
        """Open the door and turn a bucket to it, so that a plate can be put in or taken out."""
        await self._clear_own_abort(run)
        async with self.line, run.step("present"):
            self.declare(Rotor(spinning=False))
            with stoppable(run):
                await getattr(self.front, f"go_to_{bucket}")()
        self.declare(Rotor(spinning=False, presented=bucket, reachable_sites=[bucket]))
        self.finish(run)

    async def send_abort(self) -> None:
        await self.instrument.abort()

    async def _abort(self) -> None:
        self._aborted = True
        await self.send_abort()

    async def _clear_own_abort(self, run: Run) -> None:
        """An abort latches in the instrument. One made at its panel is not ours to clear."""
        if self._aborted:
            async with self.line, run.step("clear abort"):
                self._aborted = False
                await self.instrument.clear_button_abort()

    async def _run_down(self) -> None:
        give_up = self.clock.now() + MAX_RUN_DOWN_S
        while not await self.at_rest():
            if self.clock.now() > give_up:
                raise Unknown("The rotor does not read as still.")
            await self.clock.spend(1)
        self.declare(Rotor(spinning=False))


class Simulated(Centrifuge):
    backend = simulation("Runs up, spins and runs down, also when it is aborted")

    def make_backend(self) -> CentrifugeBackend:
        return CentrifugeBackend(self.clock)

    async def at_rest(self) -> bool:
        return not self.instrument.spinning


class MicroSpin(Centrifuge):
    backend = Backend(
        name="microspin",
        instrument="HighRes MicroSpin",
        tested_against="PyLabRobot's MicroSpin mock server over TCP, with the conformance check",
        settings={"connection": {"host": "192.0.2.10"}},
        remarks="The stop has a connection of its own. If none is answered, it does not open.",
    )
    backend_class = "centrifuge:MicroSpinBackend"
    limits = Centrifuge.limits | {
        "force_g": checked_in(
            "MicroSpinBackend.LOW_G_WARNING_THRESHOLD, MAX_G_FORCE", min=30, max=3000
        )
    }

    async def open(self) -> None:
        # The back end's `abort` waits for the lock that its `spin` holds, so it needs a second.
        self._brake = self.make_backend()
        await super().open()
        await self._brake.setup()
        await self._brake.request_version()
        await self.instrument.clear_button_abort()
        await self.instrument.home()

    async def close(self) -> None:
        await self._brake.stop()
        await super().close()

    async def send_abort(self) -> None:
        await self._brake.abort()

    async def at_rest(self) -> bool:
        """The firmware answers `status` only once the rotor is still."""
        try:
            await self._brake.request_status(timeout=STOP_PATIENCE_S)
        except TimeoutError:
            return False
        return True
