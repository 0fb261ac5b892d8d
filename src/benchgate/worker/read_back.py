"""A write succeeds only once the instrument says that it has the values."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from benchgate.model.data import JsonPath, dotted


def disagreements(written: Any, read: Any, tolerance: float, path: JsonPath = ()) -> Iterator[str]:
    """How what was read back differs from what was written. An input of None was not written."""
    if isinstance(written, dict) and isinstance(read, dict):
        for name, value in written.items():
            if value is not None:
                yield from disagreements(value, read.get(name), tolerance, (*path, name))
    elif isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        for index, pair in enumerate(zip(written, read, strict=True)):
            yield from disagreements(pair[0], pair[1], tolerance, (*path, index))
    elif not _agree(written, read, tolerance):
        yield f"{dotted(path)} was set to {written!r} and reads back as {read!r}"


def _agree(written: Any, read: Any, tolerance: float) -> bool:
    if type(written) in (int, float) and type(read) in (int, float):
        return abs(Decimal(str(written)) - Decimal(str(read))) <= Decimal(str(tolerance))
    return type(written) is type(read) and written == read
