"""A table of a device's `settings` in `lab.toml`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from benchgate.sdk import Invalid


class Table(BaseModel):
    """It refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """Raises a group of `Invalid`."""
        try:
            return cls.model_validate(dict(table))
        except ValidationError as error:
            found = [Invalid("settings", *e["loc"], message=e["msg"]) for e in error.errors()]
            raise ExceptionGroup("the settings cannot be served", found) from None
