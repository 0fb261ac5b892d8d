"""A heater that only waits, and its twin that always fails."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import (
    Backend,
    Cancelled,
    Driver,
    Failed,
    Interrupted,
    Limit,
    Run,
    Unit,
    capability,
)

SLICES = 10

Celsius = Annotated[float, Unit("degC"), Limit(min=4, max=95, source="SCP's demo heater")]
Seconds = Annotated[float, Unit("s"), Limit(above=0, max=10, source="SCP's demo heater")]


class Held(BaseModel):
    requested_target_celsius: Annotated[float, Unit("degC")]
    elapsed_demo_seconds: Annotated[float, Unit("s")]
    measured_temperature: None


class Heater(Driver):
    """A mock heater. It waits for as long as it is asked to, and heats and measures nothing."""

    model_id = "demo_heater"
    device_class = "temperature_controller"
    display_name = "Mock heater"
    backend_id = "scp_lab.mock_heater.v1"
    risk = "R0"
    modes = ("mock",)
    cancellable = True

    @classmethod
    def backends(cls) -> list[Backend]:
        return [
            Backend(
                name="mock",
                mode="mock",
                instrument="A timer that heats nothing",
                tested_against="Itself, with the conformance check",
            )
        ]

    @capability(does=["heat"], completion="The mock timer has run for the whole duration.")
    def hold(self, run: Run, target_celsius: Celsius, duration_s: Seconds = 1) -> Held:
        """Pretend to hold a temperature for a time. Nothing is heated or measured."""
        try:
            for done in range(1, SLICES + 1):
                run.sleep(duration_s / SLICES / (self.lab_speed or 1))
                run.progress(done / SLICES, stage="mock_hold")
        except Interrupted:
            run.evidence("mock_trace", event="mock timer stopped")
            raise Cancelled from None
        run.evidence("mock_trace")
        return Held(
            requested_target_celsius=target_celsius,
            elapsed_demo_seconds=duration_s,
            measured_temperature=None,
        )


class FaultyHeater(Heater):
    """A mock heater that waits the whole time and then fails, for practice at handling that."""

    display_name = "Mock heater (injected failure)"

    @capability(does=["heat"], completion="Never: this device always fails.")
    def hold(self, run: Run, target_celsius: Celsius, duration_s: Seconds = 1) -> Held:
        """Pretend to hold a temperature for a time, and then fail on purpose."""
        super().hold(run, target_celsius, duration_s)
        raise Failed("This mock heater always fails.", code="demo_heater_fault")
