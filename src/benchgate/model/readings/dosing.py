"""How much to take of each well for some amount of its sample, under a step's rules."""

from collections import defaultdict
from collections.abc import Collection
from decimal import ROUND_FLOOR, Decimal
from math import inf
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from benchgate.model.data import JsonObject, Name, Record, brief
from benchgate.model.ledger.checks import available_in
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress, no_such_well, well_named
from benchgate.model.ledger.labware import Spot, exact, spelled
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.ranges import BadRange, wells_in
from benchgate.model.readings.quantify import Positive, Wells
from benchgate.model.readings.stocks import Stocks

STEP_UL = Decimal("0.1")
"""What a pipette can tell apart."""
G_PER_MOL_PER_BP = 660
"""Of double-stranded DNA."""

Volume = Annotated[float, Meta(ge=0.1, le=1e6)]


class Dosing(Record, frozen=True, kw_only=True, omit_defaults=True):
    device_id: Name
    source: Name
    wells: Wells | None = None
    samples: Name | None = None
    target: Name
    unmeasured: Literal["pause", "skip"] = "pause"
    min_ul: Volume = 1
    g_per_mol: Positive | None = None
    length_bp: Positive | None = None
    options: Annotated[JsonObject, Meta(max_length=100)] | None = None

    def __post_init__(self) -> None:
        if self.g_per_mol and self.length_bp:
            raise ValueError("give g_per_mol or length_bp, but not both")


class Dose(NamedTuple):
    volume_ul: Decimal
    """If it is pending, the most that may be taken."""
    part: float = 1
    """Of the amount that was asked for."""
    pending: bool = False


class Sources:
    """A step's wells. `too_dilute` is `pause`, `skip`, or any word for taking what may be taken."""

    def __init__(
        self,
        ledger: Draft,
        spec: Dosing,
        unit: str | None,
        too_dilute: str,
        solvents: Collection[str],
    ) -> None:
        self._ledger, self._spec, self._too_dilute = ledger, spec, too_dilute
        g_per_mol = spec.g_per_mol or (spec.length_bp or 0) * G_PER_MOL_PER_BP
        self._stocks = Stocks(spec.samples, solvents, unit, g_per_mol)
        self._source = ledger.find(spec.source)
        self._faults: defaultdict[str, list[str]] = defaultdict(list)
        self._rule_would_help = False
        self.min_ul = exact(spec.min_ul)
        self.remarks: dict[str, str] = {}

    def spots(self) -> list[Spot]:
        """Those that the step names, or else all that have a sample."""
        labware, spec = self._source.labware, self._spec
        if spec.wells or self._source.well:
            return spots_in(self._source, spec.wells, "wells")
        wells = self._ledger.wells(labware).items()
        if found := [Spot(labware, name) for name, well in wells if self._stocks.has_sample(well)]:
            return found
        matching = f" that matches {spec.samples!r}" if spec.samples else ""
        raise Unmet("samples", f"{labware.address} has no sample{matching}", path=("source",))

    def dose(self, spot: Spot, amount: float, max_ul: Decimal | None) -> Dose | None:
        """`amount` is in the unit times uL. None is for a well that is left out, or at fault."""
        name, well = str(spot.well), self._ledger.well(spot)
        stock, least = self._stocks.of(well), f"min_ul, {spelled(self.min_ul)} uL"
        available_ul = rounded_down(available_in(spot, well))
        most_ul = min(available_ul, max_ul or available_ul)
        if stock.concentration is None:
            rule = self._spec.unmeasured if stock.unmeasured else None
            self._leave_out(name, stock.fault, rule)
            return None
        if most_ul < self.min_ul:
            self._leave_out(name, f"can give less than {least}", self._too_dilute)
            return None
        if stock.pending:
            return Dose(most_ul, pending=True)
        needed_ul = amount / stock.concentration if stock.concentration else inf
        if stock.below_range:
            return self._below_range(name, most_ul, may_suffice=needed_ul < most_ul)
        if self.min_ul <= (volume_ul := Decimal(f"{needed_ul:.1f}")) <= most_ul:
            return Dose(volume_ul)
        if volume_ul < self.min_ul:
            self._leave_out(name, f"is too concentrated: it needs less than {least}", None)
            return None
        why = "is too dilute" if most_ul == max_ul else "is too dilute for the little that it holds"
        figures = f" ({stock.concentration:.4g} {self._stocks.unit}: {needed_ul:.4g} uL is needed)"
        if self._too_dilute in ("pause", "skip"):
            self._leave_out(name, why, self._too_dilute, figures)
            return None
        self.remarks[name] = f"{spelled(most_ul)} uL was taken, as it {why}{figures}"
        return Dose(most_ul, float(most_ul) / needed_ul)

    def check(self, *, any_dose: bool) -> None:
        """Raises `Unmet`, with every well that is at fault."""
        labware = self._source.labware
        found = [f"{compress(labware.type, wells)} {why}" for why, wells in self._faults.items()]
        if found:
            rules = "The step's `too_dilute` and `unmeasured` can state what to do with such wells"
            advice = f". {rules}" if self._rule_would_help else ""
            raise Unmet("concentration", f"in {labware.address}, {'; '.join(found)}{advice}")
        if not any_dose:
            raise Unmet("concentration", f"every well of {labware.address} would be left out")

    def _below_range(self, well: str, most_ul: Decimal, *, may_suffice: bool) -> Dose | None:
        """All that may be taken is taken only if that cannot be too much."""
        why = "is too dilute: it read below the range"
        if self._too_dilute in ("pause", "skip"):
            self._leave_out(well, why, self._too_dilute)
        elif may_suffice:
            why = "read below the range, but may hold more than is asked for"
            self._leave_out(well, why, self._spec.unmeasured)
        else:
            self.remarks[well] = f"{spelled(most_ul)} uL was taken, as it {why}"
            return Dose(most_ul, part=0)
        return None

    def _leave_out(self, well: str, why: str, rule: str | None, figures: str = "") -> None:
        """With no `rule`, none of the step's choices covers the fault."""
        if rule == "skip":
            self.remarks[well] = f"left out, as it {why}{figures}"
        else:
            self._faults[why].append(well)
            self._rule_would_help |= rule is not None


def spots_in(container: Spot, wells: str | None, field: str) -> list[Spot]:
    """Some wells in the order in which they are written, or else the one that a container is."""
    labware = container.labware

    def unmet(why: str) -> Unmet:
        return Unmet("container_exists", f"{container.address} {why}", path=(field,))

    try:
        written = wells_in(wells) if wells else [container.well] if container.well else []
    except BadRange as error:
        raise unmet(f"is asked for {brief(str(wells), 40)!r}, but {error}") from None
    names: dict[str, None] = {}
    for each in written:
        if (name := well_named(labware.type, each)) is None:
            raise unmet(no_such_well(labware.type, each))
        if container.well not in (None, name):
            raise unmet(f"is one well, and not {name}")
        if name in names:
            raise unmet(f"has its well {name} named twice")
        names[name] = None
    if not names:
        raise unmet("has several wells: name one")
    return [Spot(labware, name) for name in names]


def rounded_down(volume_ul: Decimal) -> Decimal:
    return volume_ul.quantize(STEP_UL, ROUND_FLOOR)
