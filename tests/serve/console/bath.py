"""A stand-in water bath that keeps reporting its temperature."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import Driver, Limit, Run, Unit, capability

Celsius = Annotated[float, Unit("degC")]


class Water(BaseModel):
    temperature: Celsius
    target: Celsius
    outputs_on: list[str]


class Bath(Driver):
    """A water bath."""

    model_id = "bath"
    device_class = "temperature_controller"
    display_name = "Water bath"
    risk = "R1"
    state = Water
    poll_period_s = 0.5

    def open(self):
        self._now = self._target = 21.0

    def poll(self):
        self._now += (self._target - self._now) * 0.03
        on = ["heater"] * (self._target > 21)
        self.observe(Water(temperature=round(self._now, 1), target=self._target, outputs_on=on))

    @capability(completion="The set point has been taken.")
    def heat(
        self, run: Run, target: Annotated[Celsius, Limit(min=21, max=80, source="manual")]
    ) -> None:
        """Set the temperature, and leave it heating."""
        self._target = target
        run.evidence("mock_trace")

    def stop(self):
        self._target = 21.0
        return True
