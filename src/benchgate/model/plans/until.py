"""The condition on a reading that ends a repeat before its last round."""

from collections.abc import Iterable
from statistics import fmean
from typing import Annotated, Literal

from msgspec import Meta

from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.unmet import Unmet

_OF = {"mean": fmean, "min": min, "max": max}


class Until(Record, frozen=True, kw_only=True, omit_defaults=True):
    """It is about the values of some `wells` of a plate, or else about one `field` of a result."""

    reading: Annotated[str, Meta(min_length=1, max_length=64)] | None = None
    wells: Annotated[str, Meta(min_length=1, max_length=10_000)] | None = None
    of: Literal["mean", "min", "max"] = "mean"
    field: Name | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def words(self) -> str:
        subject = self.field or f"the {self.of} of {self.wells or 'the filled wells'}"
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        return f"{subject} is " + " and ".join(f"{w} {x:g}" for w, x in bounds if x is not None)

    def fault(self) -> str | None:
        if self.at_least is None and self.at_most is None:
            return "it needs at_least or at_most"
        if None not in (self.at_least, self.at_most) and not self.holds_for(self.at_most or 0):
            return "at_least is more than at_most"
        return "give wells or field, not both" if self.wells and self.field else None

    def value_in(self, result: JsonObject, wells: Iterable[str]) -> float:
        """Raises `Unmet` if a number is missing, since it might have decided the matter."""
        given = result if self.field else result["values"]
        values = {name: given.get(name) for name in ([self.field] if self.field else wells)}
        missing = [name for name, value in values.items() if type(value) not in (int, float)]
        if missing or not values:
            names = ", ".join(missing[:12]) or "any filled well"
            raise Unmet("reading_complete", f"the reading has no number for {names}")
        return float(_OF[self.of](values.values()))  # type: ignore[operator]

    def holds_for(self, value: float) -> bool:
        above = self.at_least is None or value >= self.at_least
        return above and (self.at_most is None or value <= self.at_most)
