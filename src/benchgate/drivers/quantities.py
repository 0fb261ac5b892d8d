"""The quantities that several machines take or give."""

from typing import Annotated

from pydantic import Field

from benchgate.sdk import Quantity, Unit

Celsius = Annotated[float, Unit("degC")]
_Tenths = Annotated[Celsius, Field(multiple_of=0.1)]
"""The back ends send tenths of a degree, and would round anything finer or raise."""
SetCelsius = Annotated[_Tenths, Quantity("temperature")]
LidCelsius = Annotated[_Tenths, Quantity("lid_temperature")]
Seconds = Annotated[float, Unit("s"), Field(gt=0)]
WholeSeconds = Annotated[int, Unit("s"), Field(ge=1)]
Wells = Annotated[
    Annotated[str, Field(min_length=1, max_length=10_000)] | None,
    Field(description="Ranges, such as A1:H6,A12. All, if left out"),
]
Outputs = Annotated[list[str], Field(description="What is on, as last commanded")]
Reachable = Annotated[list[str], Field(description="The sites that a gripper can get to now")]


def switched_on(**outputs: bool) -> list[str]:
    return [name for name, on in outputs.items() if on]
