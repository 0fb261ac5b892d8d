"""What a plate reader is asked for, and what it gives."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import not_
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from benchgate.sdk import Limit, Quantity, Unit

SAME_AREA = 0.002
"""Cross-sections that differ by less than this part are reported as one."""

Wavelength = Annotated[int, Unit("nm"), Field(ge=1)]
Absorbed = Annotated[Wavelength, Quantity("absorbance_wavelength")]
Reference = Annotated[
    # Its own ceiling spares it a limit in lab.toml. That on `wavelength_nm` binds it too.
    Annotated[Absorbed, Field(le=2000)] | None,
    Field(description="A second wavelength, whose absorbance is subtracted"),
]
Exciting = Annotated[Wavelength, Quantity("excitation_wavelength")]
Emitted = Annotated[Wavelength, Quantity("emission_wavelength")]
Height = Annotated[
    float,
    Unit("mm"),
    Quantity("focal_height"),
    Field(ge=0, description="The focus, above the tray"),
]
Area = Annotated[float, Unit("mm2")]


class Kinetic(BaseModel):
    """Read again and again, with the plate inside."""

    model_config = ConfigDict(extra="forbid")

    reads: Annotated[int, Limit(min=2, max=500, source="benchgate")]
    interval_s: Annotated[
        float,
        Unit("s"),
        Limit(above=0, max=3600, source="benchgate"),
        Field(description="From start to start, or as soon after as the reader can"),
    ]


class Measurement(BaseModel):
    container_id: str = Field(description="The plate that was read")
    values: dict[str, float | None] = Field(
        description="By well; of a kinetic read, the last. Null where the reader gave no value, "
        "as when out of range"
    )
    times_s: list[Annotated[float, Unit("s")]] = Field(
        default=[], exclude_if=not_, description="Kinetic: when each read began"
    )
    series: dict[str, list[float | None]] = Field(
        default={}, exclude_if=not_, description="Kinetic: by well, the value at each time"
    )
    simulated: bool = Field(description="True if the values were computed, not measured")
    well_area_mm2: Area | None = Field(
        description="The liquid's mean cross-section. Null if the wells' shape is not known"
    )
    other_areas_mm2: dict[str, Area] = Field(
        default={}, exclude_if=not_, description="For the wells whose volume gives them another"
    )
    through_lid: bool = Field(default=False, exclude_if=not_)
    temperature_c: Annotated[float | None, Unit("degC")]


class Absorbance(Measurement):
    unit: Literal["AU"] = "AU"
    wavelength_nm: Wavelength
    reference_nm: Wavelength | None = Field(default=None, exclude_if=not_)


class Fluorescence(Measurement):
    unit: Literal["RFU"] = "RFU"
    excitation_nm: Wavelength
    emission_nm: Wavelength


class Luminescence(Measurement):
    unit: Literal["RLU"] = "RLU"


class Point(NamedTuple):
    """One pass over the wells."""

    at_s: float
    values: dict[str, float | None]
    temperature_c: float | None


def time_course(points: Sequence[Point]) -> tuple[list[float], dict[str, list[float | None]]]:
    """When each pass began, from the first, and each well's values."""
    names = points[0].values if points else ()
    times_s = [round(each.at_s - points[0].at_s, 1) for each in points]
    return times_s, {name: [each.values[name] for each in points] for name in names}


def less_reference(value: float | None, *reference: float | None) -> float | None:
    for each in reference:
        value = None if value is None or each is None else round(value - each, 6)
    return value


def usual_and_other(areas_mm2: Mapping[str, float]) -> tuple[float, dict[str, float]]:
    """The commonest of some wells' areas, and the wells that have another."""
    rounded = {well: float(f"{area:.4g}") for well, area in areas_mm2.items()}
    ((usual, _),) = Counter(rounded.values()).most_common(1)
    return usual, {w: area for w, area in rounded.items() if abs(area / usual - 1) > SAME_AREA}
