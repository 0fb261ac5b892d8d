"""The types of a method's usual parameters. Text in `Annotated` is what a caller reads of one."""

import re
from string import ascii_uppercase
from typing import Annotated, NamedTuple

from pydantic import Field

from benchgate.model import ranges
from benchgate.model.ledger.grid import row_name
from benchgate.sdk import Invalid, Unit

_Name = Annotated[str, Field(min_length=1, max_length=256)]

Device = Annotated[_Name, "A device's id."]
Labware = Annotated[_Name, "Labware on the robot, by its name or barcode."]
Samples = Annotated[_Name, "A pattern for the samples' ids, such as dna-*, or several with commas."]
Wells = Annotated[str, Field(min_length=1, max_length=2000), "Wells, such as A1:H6,A12."]
Positive = Annotated[float, Field(gt=0, le=1e12)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Microlitres = Annotated[float, Unit("uL"), Field(gt=0, le=100_000)]
Seconds = Annotated[float, Unit("s"), Field(ge=0, le=86_400)]

MAX_WELLS = 1536


class Well(NamedTuple):
    """Both count from 0. As text it is its name."""

    row: int
    column: int

    def __str__(self) -> str:
        return f"{row_name(self.row)}{self.column + 1}"


def wells_in(text: str, *parameter: str | int) -> list[Well]:
    """Down each column and then across. Raises `Invalid`, for the parameter."""
    try:
        if ranges.count_wells(text) > MAX_WELLS:
            raise ValueError(f"it names more than {MAX_WELLS:,} wells")
        wells = list(map(_well, ranges.wells_in(text)))
        if len(set(wells)) < len(wells):
            raise ValueError(f"it names {max(wells, key=wells.count)} twice")
    except ValueError as error:
        raise Invalid(*parameter, message=str(error)) from None
    return wells


def _well(name: str) -> Well:
    if not (parts := re.fullmatch(r"(A?)([A-Z])0*([1-9][0-9]?)", name.strip().upper())):
        raise ValueError(f"{name[:20]!r} is not a well, such as A1")
    return Well(26 * len(parts[1]) + ascii_uppercase.index(parts[2]), int(parts[3]) - 1)
