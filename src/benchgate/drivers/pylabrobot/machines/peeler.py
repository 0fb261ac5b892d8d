"""Peelers, which take a seal off."""

from typing import Any, Literal

from pydantic import BaseModel

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.machine import Machine, simulation
from benchgate.drivers.pylabrobot.machines.simulated.mechanical import PeelerBackend
from benchgate.drivers.quantities import Reachable
from benchgate.sdk import Backend, Container, Failed, Run, SetsLid, Site, Unknown, capability


class PeelerState(BaseModel):
    last_check: Literal["no_seal", "seal_detected", "plate_not_detected"] | None = None
    reachable_sites: Reachable = []


class Peeler(Machine):
    """A peeler, which takes the seal off the plate at its site `tray`."""

    model_id = "peeler"
    device_class = "peeler"
    display_name = "Peeler"
    risk = "R1"
    opening_motion = "Nothing moves."
    sites = (Site("tray", accepts=("plate",)),)
    state = PeelerState

    def make_front_end(self) -> Any:
        return plr("peeling.peeler").Peeler(self.instrument)

    async def open(self) -> None:
        """Between its cycles, which it finishes by itself, a peeler rests with its tray out."""
        await super().open()
        self.declare(PeelerState(reachable_sites=["tray"]))

    @capability(
        does=["change_lid"],
        containers=[Container("plate", site="tray", lid=("sealed",))],
        effects=[SetsLid("plate", "open")],
        deadline_s=180,
        completion="The peeler's sensor has found a plate with no seal.",
    )
    async def peel(self, run: Run) -> None:
        """Take the seal off the plate on the tray."""
        async with self.line, run.step("peel"):
            self.declare(PeelerState())
            # The back end raises for neither an error nor a time-out: it returns what it heard.
            replies = await self.front.peel()
            if not replies or not replies[-1].startswith("*ready"):
                raise Unknown("The peeler did not report the end of its cycle.")
            found = await self.instrument.seal_check()
            self.observe(PeelerState(last_check=found, reachable_sites=["tray"]))
            if found == "seal_detected":
                raise Failed("The seal is still on.", code="still_sealed", reply=replies[-1])
            if found != "no_seal":
                raise Unknown("The peeler finds no plate.", reply=replies[-1])
        self.finish(run, seal_check=found)


class Simulated(Peeler):
    backend = simulation("Peels, and checks for a seal")

    def make_backend(self) -> PeelerBackend:
        return PeelerBackend(self.clock)


class XPeel(Peeler):
    backend = Backend(
        name="xpeel",
        instrument="Azenta XPeel",
        tested_against="The real back end, with scripted replies on its serial line",
        settings={"connection": {"port": "COM3"}},
        requires="pylabrobot[serial]",
    )
    backend_class = "peeling:XPeelBackend"
