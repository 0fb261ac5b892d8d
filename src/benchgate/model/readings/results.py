"""What a quantification found, and all that it rests on. It is stored as it is shown."""

from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from benchgate.model.data import Record, brief
from benchgate.model.readings.curves import Line, Logistic
from benchgate.model.readings.quantify import Quantify

Flag = Literal[
    "below_range",
    "above_range",
    "unreadable",
    "uncertain",
    "other_volume",
    "other_phase",
    "holds_standard",
]
DIGITS = 5
REMARKED = 8
REMARKED_CV_PERCENT = 20
CHANGED = "its liquid has changed since"
DIFFERS = "it keeps its own measurement, which is over 20% from this one: sources=all replaces it"
MAX_DIFFERENCE = 0.2


def shown(number: float) -> float:
    """With more digits than any reader gives."""
    return float(f"{number:.{DIGITS}g}")


class WellResult(Record, frozen=True, omit_defaults=True):
    concentration: float | None = None
    dilution: float | None = None
    bound_ul: float | None = None
    undiluted: float | None = None
    flag: Flag | None = None
    less_than: float | None = None
    """Below the range: the bound on its `concentration`, or on `undiluted` if it is bound."""

    @property
    def before_dilution(self) -> float | None:
        return self.undiluted or self.concentration


class SampleResult(Record, frozen=True, kw_only=True, omit_defaults=True):
    undiluted: float | None = None
    cv_percent: float | None = None
    wells: dict[str, WellResult]


class Blanks(Record, frozen=True, omit_defaults=True):
    wells: str
    samples: list[str]
    mean: float
    sd: float | None = None


class Level(Record, frozen=True, omit_defaults=True):
    """Standards that hold the same. `recovery_percent` is what the curve makes of them."""

    wells: str
    sample_id: str
    x: float
    mean: float | None = None
    recovery_percent: float | None = None
    flag: Flag | Literal["poor_recovery"] | None = None


class Fit(Record, frozen=True, omit_defaults=True):
    curve: Line | Logistic
    x_unit: str
    r_squared: float | None = None
    standards: list[Level] = field(default_factory=list)
    bound_ul: float | None = None
    """If `x` is an amount that is bound: the uL that the least diluted well's came from."""


class Quantification(Record, frozen=True, kw_only=True, omit_defaults=True):
    run_id: str
    container_id: str
    simulated: bool
    at: str
    by: str
    plan_id: str | None = None
    asked: Quantify
    assumptions: list[str] = field(default_factory=list)
    unit: str
    blanks: Blanks
    fit: Fit
    samples: dict[str, SampleResult]
    mixtures: dict[str, WellResult] = field(default_factory=dict)
    """The wells that hold several of the samples, which a reading cannot tell apart."""
    entered: dict[str, str] = field(default_factory=dict)
    """The wells that were given `measured`, be it a flag, by their labware's address."""
    not_entered: dict[str, dict[str, str]] = field(default_factory=dict)
    """The same for those that were not, by the reason."""

    def wells(self) -> dict[str, WellResult]:
        found = {name: each for s in self.samples.values() for name, each in s.wells.items()}
        return found | self.mixtures

    def remark(self) -> str | None:
        """What a plan's caveat says: where later steps will find no value, or a doubtful one."""
        said = (self._on_flags(), self._on_spread(), *self._on_wells_left())
        return " ".join(filter(None, said)) or None

    def _on_spread(self) -> str | None:
        spreads = ((i, each.cv_percent or 0) for i, each in self.samples.items())
        wide = ", ".join(f"{i} (CV {cv:.0f}%)" for i, cv in spreads if cv > REMARKED_CV_PERCENT)
        return f"Replicates disagree: {brief(wide, 300)}." if wide else None

    def _on_wells_left(self) -> Iterator[str]:
        for why, words in (
            (CHANGED, "Changed since, and so not measured"),
            (DIFFERS, "These sources keep their own measurements, but their aliquots disagree"),
        ):
            if wells := "; ".join(map(" ".join, self.not_entered.get(why, {}).items())):
                yield f"{words}: {brief(wells, 300)}."

    def _on_flags(self) -> str | None:
        wells = self.wells()
        flagged = [f"{name} {each.flag}" for name, each in wells.items() if each.flag]
        lacking = len(flagged)
        flagged += (f"standard {e.wells} {e.flag}" for e in self.fit.standards if e.flag)
        if not flagged:
            return None
        more = f", and {len(flagged) - REMARKED} more" if flagged[REMARKED:] else ""
        listed = ", ".join(flagged[:REMARKED]) + more
        return f"{lacking} of {len(wells)} wells gave no value. Flagged: {listed}."

    def narrowed(self, wells: Collection[str]) -> "Quantification":
        """With only the samples that are in some wells, and all of their replicates."""
        samples = {i: s for i, s in self.samples.items() if not s.wells.keys().isdisjoint(wells)}
        mixtures = {name: each for name, each in self.mixtures.items() if name in wells}
        return replace(self, samples=samples, mixtures=mixtures)
