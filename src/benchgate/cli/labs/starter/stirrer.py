"""A driver to start from. It pretends to stir; put your instrument's commands in its place."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import Driver, Limit, Run, Unit, capability

Speed = Annotated[float, Unit("rpm"), Limit(min=50, max=1500, source="an example")]
Seconds = Annotated[float, Unit("s"), Limit(above=0, max=3600, source="an example")]


class Stirred(BaseModel):
    speed: Annotated[float, Unit("rpm")]


class Stirrer(Driver):
    """A magnetic stirrer."""

    model_id = "stirrer"
    device_class = "stirrer"
    risk = "R1"
    modes = ("mock",)
    cancellable = True

    def open(self) -> None:
        self.speed = 0.0

    @capability
    def stir(self, run: Run, speed: Speed, duration: Seconds = 1) -> Stirred:
        """Stir at a set speed for a set time, then stop."""
        with run.step("spin up"):
            self.speed = speed
        run.sleep(duration)
        with run.step("spin down"):
            self.speed = 0
        run.evidence("mock_trace")
        run.release()
        return Stirred(speed=speed)

    def stop(self) -> bool:
        self.speed = 0
        return True
