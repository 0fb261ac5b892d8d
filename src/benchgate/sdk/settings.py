"""Reading a device's `settings` into a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from benchgate.sdk.signals import Invalid


@contextmanager
def invalid_under(name: str) -> Iterator[None]:
    """Turn pydantic's errors into a group of `Invalid`, with paths that start at a name."""
    try:
        yield
    except ValidationError as error:
        found = [
            Invalid(name, *each["loc"], message=each["msg"].removeprefix("Value error, "))
            for each in error.errors()
        ]
        raise ExceptionGroup(name, found) from None


class Table(BaseModel):
    """A table of `lab.toml`, which refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """A device's `settings`. Raises `Invalid`, alone or in a group, with each key at fault."""
        with invalid_under("settings"):
            return cls.model_validate(dict(table))
