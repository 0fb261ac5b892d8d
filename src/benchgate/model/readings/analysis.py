"""From a reading's values to each sample's concentration."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf, isfinite
from statistics import fmean, median_low, stdev
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from benchgate.model.data import brief
from benchgate.model.ledger.mixture import PREVIEW
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.assay import Assay, require_levels
from benchgate.model.readings.curves import Line, Logistic, Points, r_squared
from benchgate.model.readings.results import (
    Blanks,
    Fit,
    Flag,
    Level,
    SampleResult,
    WellResult,
    shown,
)

ABSORBANCE = "AU"
MIN_R_SQUARED = 0.98
RECOVERY_PERCENT = (80, 120)
"""The range ends at the last standards that the curve gives back so well."""
DETECTION_SDS = 3
"""With a factor, a sample must stand so far above the blanks."""
VOLUME_TOLERANCE = 0.05
_ROUNDING = 1e-9


class Depth(NamedTuple):
    """How deep some uL stand in a well."""

    mm: Callable[[float], float]
    shape_is_known: bool


class Findings(NamedTuple):
    blanks: Blanks
    fit: Fit
    samples: dict[str, SampleResult]
    mixtures: dict[str, WellResult]


class Analysis:
    """Raises `Unmet` if the reading cannot be quantified as asked."""

    def __init__(
        self, assay: Assay, values: Mapping[str, float | None], unit: str, depth: Depth | None
    ) -> None:
        self.assay, asked = assay, assay.asked
        self.assumptions: list[str] = []
        self._values = {name: value for name, value in values.items() if value is not None}
        self._volumes_ul = {
            name: float(assay.wells[name].volume_ul) for name in (*assay.standards, *assay.unknowns)
        }
        self._usual_ul = median_low(self._volumes_ul[w] for w in assay.standards or assay.unknowns)
        if asked.factor and unit != ABSORBANCE:
            message = f"a factor is for absorbance, and this reading is in {unit}. Give standards"
            raise Unmet("standards", message, path=("factor",))
        alike = not asked.factor and len(set(self._volumes_ul.values())) == 1
        by_path = unit == ABSORBANCE and not assay.bound and not alike
        self._paths_cm = self._paths(depth) if by_path else {}
        if asked.factor:
            self.assumptions.append(f"{asked.factor:g} {assay.unit} per AU per cm is the caller's.")
        if assay.bound:
            self.assumptions.append("What is bound follows from the yields that a plan assumed.")

        self._blanks = {w: self._values[w] for w in assay.blanks if w in self._values}
        if not self._blanks:
            raise Unmet("blanks", "the reader gave no value for any blank", path=("blanks",))
        self._blank = fmean(self._blanks.values())
        self._blank_sd = stdev(self._blanks.values()) if len(self._blanks) > 1 else None

    def points(self) -> Points:
        """What a curve is to be fitted to. Raises `Unmet`."""
        wells = [well for well in self.assay.standards if not self._fault(well)]
        x = [self._x_of(well) for well in wells]
        require_levels(self.assay.asked, x, "usable values were read at only")
        y = [*self._blanks.values(), *(self._values[well] for well in wells)]
        return Points(self.assay.asked.fit, [0.0] * len(self._blanks) + x, y)

    def by_factor(self, factor: float) -> Findings:
        line = Line(1 / factor, self._blank)
        least = max(DETECTION_SDS * (self._blank_sd or 0), _ROUNDING) * factor
        return self._findings(Fit(_rounded(line), self._x_unit), line, least, inf)

    def by_curve(self, curve: Line | Logistic) -> Findings:
        """Raises `Unmet` if the curve does not describe the standards."""
        levels, quality = self._levels(curve), r_squared(curve, self.points())
        good = [x for x, level in levels if not level.flag]
        poor = sum(level.flag == "poor_recovery" for _, level in levels)
        if quality < MIN_R_SQUARED or len(set(good)) < 2 or poor >= len(good):
            given_back = (
                f"{e.wells} {e.recovery_percent:g}%" for _, e in levels if e.recovery_percent
            )
            message = (
                f"the fit {self.assay.asked.fit} does not describe the standards: R^2 is "
                f"{quality:.3f} ({MIN_R_SQUARED} is needed), and it gives back "
                f"{brief(', '.join(given_back), 400) or 'none'}. Try the other fit, or name the "
                "standards' wells without a faulty one"
            )
            raise Unmet("fit", message, value=shown(quality), bound=MIN_R_SQUARED)
        standards = [level for _, level in levels]
        fit = Fit(_rounded(curve), self._x_unit, shown(quality), standards, self._bound_ul())
        return self._findings(fit, curve, min(good), max(good))

    @property
    def _x_unit(self) -> str:
        return self.assay.unit + (
            " x uL" if self.assay.bound else " x cm" if self._paths_cm else ""
        )

    def _bound_ul(self) -> float | None:
        assay = self.assay
        if not assay.bound:
            return None
        held = [(well, each.sample_id) for well, each in assay.standards.items() if each.amount]
        held += [(well, ids[0]) for well, ids in assay.unknowns.items() if not ids[1:]]
        return shown(max(float(share.fraction) for each in held if (share := assay.share(*each))))

    def _of_blanks(self) -> Blanks:
        wells, samples = self.assay.listed(self._blanks), self.assay.samples_in(self._blanks)
        sd = self._blank_sd and shown(self._blank_sd)
        return Blanks(wells, samples[:PREVIEW], shown(self._blank), sd)

    def _paths(self, depth: Depth | None) -> dict[str, float]:
        """How far the light goes through each well, if that is known."""
        if depth:
            if not depth.shape_is_known:
                self.assumptions.append("The wells' shape is not known, so they count as straight.")
            return {name: depth.mm(ul) / 10 for name, ul in self._volumes_ul.items() if ul}
        if self.assay.asked.factor:
            message = f"a factor needs the shape of the wells of {self.assay.labware.type.type_id}"
            raise Unmet("container_type", f"{message}, which is not known", path=("factor",))
        return {}

    def _x_of(self, standard: str) -> float:
        return self.assay.standards[standard].amount * self._paths_cm.get(standard, 1)

    def _fault(self, well: str) -> Flag | None:
        """Why a well's value says nothing, whatever the curve."""
        if self.assay.wells[well].doubt:
            return "uncertain"
        if well not in self._values:
            return "unreadable"
        # Only absorbance has a law by which to allow for the depth of the liquid.
        off = abs(self._volumes_ul[well] - self._usual_ul) > VOLUME_TOLERANCE * self._usual_ul
        return "other_volume" if off and not self._paths_cm else None

    def _levels(self, curve: Line | Logistic) -> list[tuple[float, Level]]:
        groups: defaultdict[tuple[float, str, Flag | None], list[str]] = defaultdict(list)
        for well, standard in self.assay.standards.items():
            if standard.amount:
                groups[shown(self._x_of(well)), standard.sample_id, self._fault(well)].append(well)
        levels = []
        for (label, sample_id, fault), wells in sorted(groups.items(), key=lambda e: e[0][:2]):
            x, listed = self._x_of(wells[0]), self.assay.listed(wells)
            if fault:
                levels.append((x, Level(listed, sample_id, label, flag=fault)))
                continue
            mean = fmean(self._values[well] for well in wells)
            percent = 100 * curve.x_at(mean) / x
            good = RECOVERY_PERCENT[0] <= percent <= RECOVERY_PERCENT[1]
            recovery = round(percent, 1) if isfinite(percent) else None
            flag: Literal["poor_recovery"] | None = None if good else "poor_recovery"
            levels.append((x, Level(listed, sample_id, label, shown(mean), recovery, flag)))
        return levels

    def _findings(self, fit: Fit, curve: Line | Logistic, low: float, high: float) -> Findings:
        def result(well: str) -> WellResult:
            if flag := self._fault(well) or ("holds_standard" if well in assay.spiked else None):
                return WellResult(flag=flag)
            shares = [assay.share(well, sample_id) for sample_id in assay.unknowns[well]]
            if not (fraction := sum(float(each.fraction) for each in shares if each)):
                return WellResult(flag="other_phase")
            if assay.bound and shares[1:]:
                return WellResult(flag="other_phase")
            x, path_cm = curve.x_at(self._values[well]), self._paths_cm.get(well, 1)
            if x < low * (1 - _ROUNDING):
                least = low / (fraction if assay.bound else path_cm)
                return WellResult(flag="below_range", less_than=shown(least))
            if x > high * (1 + _ROUNDING):
                return WellResult(flag="above_range")
            amount = x / path_cm
            if assay.bound:
                return WellResult(bound_ul=shown(fraction), undiluted=shown(amount / fraction))
            if fraction == 1 or shares[1:]:
                return WellResult(shown(amount))
            return WellResult(shown(amount), shown(1 / fraction), None, shown(amount / fraction))

        assay = self.assay
        by_sample: defaultdict[str, dict[str, WellResult]] = defaultdict(dict)
        mixtures: dict[str, WellResult] = {}
        for well, ids in assay.unknowns.items():
            (mixtures if ids[1:] else by_sample[ids[0]])[well] = result(well)
        samples = {sample_id: _of_replicates(wells) for sample_id, wells in by_sample.items()}
        return Findings(self._of_blanks(), fit, samples, mixtures)


def _rounded(curve: Line | Logistic) -> Line | Logistic:
    return type(curve)(*map(shown, astuple(curve)))


def _of_replicates(wells: dict[str, WellResult]) -> SampleResult:
    values = [value for each in wells.values() if (value := each.before_dilution)]
    if not values:
        return SampleResult(wells=wells)
    mean = fmean(values)
    cv_percent = round(100 * stdev(values) / mean, 2) if values[1:] else None
    return SampleResult(undiluted=shown(mean), cv_percent=cv_percent, wells=wells)
