"""A machine's `settings` in `lab.toml`."""

from typing import Any, Self

from pydantic import Field, model_validator

from benchgate.sdk import Table

SIMULATED = "simulated"


class Settings(Table):
    backend: str = SIMULATED
    connection: dict[str, Any] = Field(default_factory=dict)
    """The arguments of PyLabRobot's class for the back end."""
    physical_stop: str | None = None
    notes: dict[str, str] = Field(default_factory=dict)
    speed: float | None = Field(default=None, ge=1, le=1e6)
    """How many times faster than life a simulated instrument is, if not as fast as the lab."""

    @model_validator(mode="after")
    def _fits_its_backend(self) -> Self:
        key = "connection" if self.backend == SIMULATED else "speed"
        if key in self.model_fields_set:
            raise ValueError(f"the back end {self.backend} takes no `{key}`")
        return self


class BoxSettings(Settings):
    box: dict[str, Any] = Field(default_factory=dict)
    """The arguments of PyLabRobot's class for the control box that the instrument hangs on."""
