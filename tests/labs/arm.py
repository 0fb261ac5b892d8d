"""A stand-in gripper, a drawer that it can reach into, and a pump that talks and listens."""

import time
from pathlib import Path

from pump import Pump
from pydantic import BaseModel

from benchgate.sdk import Container, MoveLabware, Run, Site, Step, capability


class Arm(Pump):
    """An arm whose every step lasts while the file `stall` exists."""

    def _carry(self, labware, to, site):
        return [Step("lift"), Step("reach in", effects=[MoveLabware(labware, to, site)])]

    @capability(prepare=_carry, containers=[Container("labware", anywhere=True)], completion="Ack.")
    def carry(self, run: Run, labware: str, to: str, site: str | None = None) -> None:
        """Carry labware to a device."""
        for step in run.steps:
            with run.step(step):
                self._stroke(step.name)
        self._done(run, 0)


class Reach(BaseModel):
    reachable_sites: list[str]


class Drawer(Pump):
    """Two sites, of which at most one is out at a time."""

    sites = (Site("upper"), Site("lower"))
    state = Reach

    def open(self):
        self.observe(Reach(reachable_sites=[]))

    @capability
    def present(self, run: Run, site: str) -> None:
        """Slide one site out."""
        self.observe(Reach(reachable_sites=[site]))
        self._done(run, 0)


class Chatter(BaseModel):
    text: str


class ChattyPump(Pump):
    """It publishes more than a pipe holds, while it works and as it stops."""

    state = Chatter

    @capability
    def chat(self, run: Run) -> None:
        """Talk until stopped."""
        self._send("chat")
        while not run.cancel_requested:
            self.observe(Chatter(text="x" * 100_000))
            if Path("count").exists():
                self._send("said")
            time.sleep(0.002)
        run.sleep(1)

    def stop(self):
        self.observe(Chatter(text="stopping"))
        return super().stop()


class LoggingPump(Pump):
    """It prints more than a pipe holds before it sends its stop."""

    def stop(self):
        for number in range(3000):
            print(f"{number}: {'x' * 100}")
        return super().stop()


class SlowlyStoppingPump(Pump):
    """Its stop lasts while the file `stall` exists."""

    def stop(self):
        self._stroke("stop")
        return True


class HomingPump(Pump):
    """It homes as it is opened, while the file `stall` exists."""

    opening_motion = "The plunger homes."

    def open(self):
        self._stroke("home")
