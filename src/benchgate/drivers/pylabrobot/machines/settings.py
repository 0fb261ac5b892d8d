"""A machine's `settings` in `lab.toml`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchgate.sdk import Invalid

SIMULATED = "simulated"


class Table(BaseModel):
    """A table that refuses a key which it does not know."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Settings(Table):
    backend: str = SIMULATED
    connection: dict[str, Any] = {}
    """The arguments of PyLabRobot's class for the back end."""
    physical_stop: str | None = None
    notes: dict[str, str] = {}
    speed: float = Field(1, ge=1, le=1e6)
    """How many times faster than life a simulated instrument is."""

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """Raises `Invalid`, alone or in a group."""
        try:
            settings = cls.model_validate(table)
        except ValidationError as error:
            found = [Invalid("settings", *e["loc"], message=e["msg"]) for e in error.errors()]
            raise ExceptionGroup("settings", found) from None
        simulated = settings.backend == SIMULATED
        if (key := "connection" if simulated else "speed") in table:
            raise Invalid("settings", key, message=f"the back end {settings.backend} has none")
        return settings


class BoxSettings(Settings):
    box: dict[str, Any] = {}
    """The arguments of PyLabRobot's class for the control box that the instrument hangs on."""
