"""Reading a device's `settings` into a model."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from benchgate.sdk.signals import Invalid


class Table(BaseModel):
    """A table of `lab.toml`, which refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """A device's `settings`. Raises `Invalid`, alone or in a group, with each key at fault."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            found = [
                Invalid("settings", *each["loc"], message=each["msg"].removeprefix("Value error, "))
                for each in error.errors()
            ]
            raise ExceptionGroup("settings", found) from None
