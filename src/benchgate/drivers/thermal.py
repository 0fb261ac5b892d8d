"""The inputs and results of heating, shaking and thermocycling, on whichever make of machine."""

from typing import Annotated

from pydantic import BaseModel, Field

from benchgate.drivers.quantities import Celsius, Seconds, SetCelsius, WholeSeconds
from benchgate.sdk import Quantity, Unit

WITHIN_C = 0.5
"""How near counts as reached."""
WARM_C = 25
"""Above this, labware on a block counts as incubated, and its measurements lapse."""
RAMP_ALLOWANCE_S = 30
"""For each step of a thermocycler, in the expected duration. A run is given twice that."""

HeatingTime = Annotated[Seconds, Quantity("heating_time")]
Rpm = Annotated[int, Unit("rpm"), Field(ge=1), Quantity("shaking_speed")]
ShakingTime = Annotated[Seconds, Quantity("shaking_time")]
WarmSites = Annotated[list[str], Field(description=f"Those that are set above {WARM_C} degC")]


def is_warm(target_c: float | None) -> bool:
    return target_c is not None and target_c > WARM_C


class Block(BaseModel):
    temperature_c: Celsius | None
    target_c: Annotated[Celsius | None, Field(description="As last commanded. Null when off")]


class Held(BaseModel):
    lowest_c: Celsius
    highest_c: Celsius


class Hold(BaseModel):
    temperature_c: SetCelsius
    hold_s: Annotated[WholeSeconds, Quantity("heating_time", per="repeats")]


class Stage(BaseModel):
    steps: Annotated[list[Hold], Field(min_length=1, max_length=100)]
    repeats: Annotated[int, Unit("1"), Field(ge=1), Quantity("thermal_cycles")] = 1


Stages = Annotated[list[Stage], Field(min_length=1, max_length=100)]


def seconds_of(stages: list[Stage], for_each_step: float = 0) -> float:
    return sum(s.repeats * (step.hold_s + for_each_step) for s in stages for step in s.steps)
