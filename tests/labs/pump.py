"""Stand-in hardware that writes what it is told to `<device>.log`, which outlives any crash.

Files in the lab folder steer it: `stall` keeps a stroke going, `door-open` opens its interlock,
`coasting` makes it read as still moving after a stop, and `no-open` fails its opening.
"""

import os
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel

from benchgate.sdk import Driver, Limit, Run, Step, Unit, Unknown, capability, interlock

Volume = Annotated[float, Unit("uL"), Limit(min=1, max=1000, source="pump manual")]
Strokes = Annotated[int, Limit(min=1, max=100, source="pump manual")]
Trouble = Literal["none", "unknown", "raise", "exit", "print", "hog"]


class Dosed(BaseModel):
    volume: float


class Pump(Driver):
    """A pump whose stroke cannot be interrupted."""

    model_id = "pump"
    device_class = "pump"
    risk = "R1"
    cancellable = True

    def open(self):
        if Path("no-open").exists():
            raise OSError(f"no answer on {Path('ports/usb0').resolve()}")
        self._send("open")

    @capability(does=["dose"])
    def dose(self, run: Run, volume: Volume, label: str = "", trouble: Trouble = "none") -> Dosed:
        """Push one volume through the outlet."""
        self._stroke(f"dose {volume:g} {label}".strip())
        if trouble == "unknown":
            raise Unknown("The pump stopped answering.")
        if trouble == "raise":
            raise OSError(f"cannot read {Path.cwd()}")
        if trouble == "exit":
            os._exit(3)
        if trouble == "print":
            print("chatter from Python")
            os.write(1, b"chatter from C\n")
        if trouble == "hog":
            sum(range(10**12))  # One call into C, which never gives up the interpreter lock.
        return self._done(run, volume)

    def _plan(self, volume, strokes, label):
        return [Step(f"stroke {number}") for number in range(1, strokes + 1)]

    @capability(does=["series"], prepare=_plan)
    def series(self, run: Run, volume: Volume, strokes: Strokes, label: str = "") -> Dosed:
        """Push the same volume several times."""
        for step in run.steps:
            with run.step(step):
                self._stroke(f"{step.name} {label}".strip())
        return self._done(run, volume * strokes)

    def stop(self):
        self._send("stop")
        return not Path("coasting").exists()

    def close(self):
        self._send("close")

    def _stroke(self, line):
        self._send(line)
        time.sleep(self.settings.get("stroke_s", 0))
        while Path("stall").exists():
            time.sleep(0.005)

    def _done(self, run, volume):
        run.evidence("device_observation", verified=self.mode == "hardware")
        run.release()
        return Dosed(volume=volume)

    def _send(self, line):
        with Path(f"{self.device_id}.log").open("a") as log:
            log.write(line + "\n")


class GuardedPump(Pump):
    """A pump behind a door, at a risk where opening it may move it."""

    risk = "R2"
    physical_stop = "the red button on the front"
    opening_motion = "The plunger homes."

    @interlock
    def door_closed(self):
        """The door is closed."""
        return not Path("door-open").exists()
