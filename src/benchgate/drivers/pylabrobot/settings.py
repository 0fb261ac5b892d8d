"""The settings of a liquid handler that `lab.toml` describes, with no code."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from benchgate.sdk import Table


class Carrier(Table):
    type: str
    """The name of its PyLabRobot definition."""
    rails: int


class Handoff(Table):
    """Where a plate stands on another device: its left, front, bottom corner on our deck's axes."""

    site: str
    x_mm: float
    y_mm: float
    z_mm: float


class DeckSettings(Table):
    backend: Literal["star", "chatterbox"]
    deck: str
    """`starlet`, `star`, or a file that PyLabRobot's `deck.save` wrote."""
    carriers: dict[str, Carrier] = Field(default_factory=dict)
    gripper: bool = False
    handoffs: dict[str, Handoff] = Field(default_factory=dict)
    physical_stop: str | None = None
    firmware_log: str | None = None
    pace: Annotated[float, Field(ge=0, le=100)] = 0
    """For the twin: 0 answers at once, and 1 takes as long as a robot is reckoned to."""
    timeout_s: Annotated[float, Field(gt=0)] = 60
    """A run's deadline, before twice the duration of its steps is added."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.handoffs and not self.gripper:
            raise ValueError("handoffs need gripper = true")
        return self
