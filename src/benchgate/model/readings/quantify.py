"""How a reading is to be turned into concentrations, as its caller says it."""

from typing import Annotated, Literal

from msgspec import Meta

from benchgate.model.data import Name, Record

Wells = Annotated[str, Meta(min_length=1, max_length=2000)]
Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]
UnitName = Annotated[str, Meta(min_length=1, max_length=32)]
Curve = Literal["line", "4pl"]


class Quantify(Record, frozen=True, kw_only=True, omit_defaults=True):
    samples: Name
    wells: Wells | None = None
    blanks: Wells | None = None
    standards: Wells | None = None
    fit: Curve = "line"
    factor: Positive | None = None
    unit: UnitName | None = None
    sources: Literal["unread", "all", "none"] = "unread"

    def __post_init__(self) -> None:
        if (self.standards is None) == (self.factor is None):
            raise ValueError("give either standards, or a factor with its unit")
        if self.factor and not self.unit:
            raise ValueError("a factor needs the unit of the concentration, such as ng/uL")
        if self.factor and self.fit != "line":
            raise ValueError(f"the fit {self.fit} needs standards, and takes no factor")
