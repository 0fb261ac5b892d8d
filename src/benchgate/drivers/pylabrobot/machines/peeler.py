"""Peelers, which take a seal off."""

from typing import Any, Literal

from pydantic import BaseModel

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.machine import Machine, simulation
from benchgate.drivers.pylabrobot.machines.simulated.mechanical import PeelerBackend
from benchgate.sdk import Backend, Container, Failed, Run, SetsLid, Site, Unknown, capability


class SealCheck(BaseModel):
    last_check: Literal["no_seal", "seal_detected", "plate_not_detected"]


class Peeler(Machine):
    """A peeler, which takes the seal off the plate at its site `tray`."""

    model_id = "peeler"
    device_class = "peeler"
    display_name = "Peeler"
    risk = "R1"
    opening_motion = "Nothing moves."
    sites = (Site("tray", accepts=("plate",)),)
    state = SealCheck

    def make_front_end(self) -> Any:
        return plr("peeling.peeler").Peeler(self.instrument)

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
            # The back end raises for neither an error nor a time-out: it returns what it heard.
            replies = await self.front.peel()
            if not replies or not replies[-1].startswith("*ready"):
                raise Unknown("The peeler did not report the end of its cycle.")
            found = await self.instrument.seal_check()
            self.observe(SealCheck(last_check=found))
            if found == "seal_detected":
                raise Failed("The seal is still on.", code="still_sealed", reply=replies[-1])
            if found != "no_seal":
                raise Unknown("The peeler finds no plate.", reply=replies[-1])
        self.attest(run, seal_check=found)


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
