"""The concentration that a well is known to have: the measured one, or else the booked one."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from benchgate.model.data import brief
from benchgate.model.ledger.labware import Well
from benchgate.model.ledger.mixture import Share, Shares
from benchgate.model.ledger.patterns import matcher
from benchgate.model.units import concentration_ratio


class Stock(NamedTuple):
    concentration: float | None
    pending: bool = False
    """Whether it is a rehearsal's placeholder for a measurement."""
    fault: str = ""
    """Why it has none."""
    unmeasured: bool = False
    """Whether a measurement is all that it lacks."""
    below_range: bool = False
    """Whether `concentration` is only an upper bound."""


class Stocks:
    """Reads wells in one unit: `unit`, or else that of the first. `solvents` are not samples."""

    def __init__(
        self,
        samples: str | None,
        solvents: Collection[str],
        unit: str | None,
        g_per_mol: float | None,
    ) -> None:
        self.unit, self._stated_unit = unit, unit is not None
        self._matches = matcher(samples) if samples else None
        self._pattern = samples
        self._solvents, self._g_per_mol = solvents, g_per_mol

    def has_sample(self, well: Well) -> bool:
        """A liquid with no name counts, unless samples are named, so that it is not passed over."""
        unnamed = well.volume_ul and not (well.samples or self._matches)
        return bool(unnamed or self._candidates(well))

    def of(self, well: Well) -> Stock:
        """Several samples that match the pattern add up, as in a pool."""
        shares = self._candidates(well)
        if well.doubt:
            return Stock(None, fault="is uncertain")
        if not shares:
            matching = f" that matches {brief(self._pattern)!r}" if self._pattern else ""
            return Stock(None, fault=f"has no sample{matching}" if well.volume_ul else "is empty")
        if not self._matches and len(shares) > 1:
            measured = {i: share for i, share in shares.items() if share.measured}
            if any(map(_known, shares.values())) and not _stands_alone(measured, shares):
                return Stock(None, fault="has several samples, so say which with `samples`")
            shares = measured or shares
        readings = [share.measured for share in shares.values() if share.measured]
        flags = {each.flag for each in readings if each.flag}
        if flagged := flags - {"below_range"}:
            return Stock(None, fault=f"was flagged {min(flagged)} when read", unmeasured=True)
        pools = Counter((e.run_id, e.read_in, e.total_of) for e in readings if e.total_of)
        if any(count != total_of for (_, _, total_of), count in pools.items()):
            fault = "was measured only as a pool with other samples"
            return Stock(None, fault=fault, unmeasured=True)
        total, pending = 0.0, False
        for share in shares.values():
            if share.outdated and not share.measured:
                fault = "may have changed since its concentration was known, so measure it again"
                return Stock(None, fault=fault, unmeasured=True)
            if not (known := _known(share)):
                fault = "has no measured or booked concentration"
                return Stock(None, fault=fault, unmeasured=True)
            value, unit = known
            self.unit = self.unit or unit
            ratio = concentration_ratio(unit, self.unit, self._g_per_mol)
            if ratio is None or (ratio != 1 and not self._stated_unit):
                lacks = "g_per_mol or length_bp" if self._stated_unit else "the step's `unit`"
                if self._stated_unit and concentration_ratio(unit, self.unit, 1) is None:
                    return Stock(None, fault=f"is in {brief(unit)}, which is no {self.unit}")
                return Stock(None, fault=f"is in {brief(unit)}, and {self.unit} needs {lacks}")
            total += value * ratio
            pending |= bool(share.measured and share.measured.pending)
        return Stock(total, pending, below_range=bool(flags))

    def _candidates(self, well: Well) -> dict[str, Share]:
        wanted = self._matches or (lambda sample_id: sample_id not in self._solvents)
        return {i: share for i, share in well.samples.items() if wanted(i)}


def _stands_alone(measured: Shares, shares: Shares) -> bool:
    """Whether one sample or pool is measured, and nothing beside it is in a unit of its kind."""
    first = next((share.measured for share in measured.values()), None)
    if not first or len(measured) > (first.total_of or 1):
        return False
    units = {share.unit for i, share in shares.items() if share.unit and i not in measured}
    return all(concentration_ratio(unit, first.unit) is None for unit in units)


def _known(share: Share) -> tuple[float, str] | None:
    """A pool's total is spread evenly over its samples, which is right only for their sum."""
    if measured := share.measured:
        return float(measured.concentration) / (measured.total_of or 1), measured.unit
    if share.concentration is not None and share.unit:
        return float(share.concentration), share.unit
    return None
