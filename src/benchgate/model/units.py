"""Comparing and converting units, so that what is stated in one can apply to another."""

import re
from fractions import Fraction
from typing import NamedTuple

_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "": 0, "k": 3, "M": 6, "G": 9}
_PREFIXED = re.compile(r"([fpnumckMG]?)(L|s|g|m|M|mol|V|A|W|Hz|Pa|bar|N|Ohm)")
_SPELLINGS = {"l": "L", "sec": "s", "hr": "h", "°C": "degC", "°F": "degF", "RPM": "rpm"}


class Measure(NamedTuple):
    """A value in this unit is `value * size + zero` in the unit `base`."""

    base: str
    size: Fraction = Fraction(1)
    zero: Fraction = Fraction(0)

    def to(self, other: "Measure", value: float) -> int | float:
        """The value in another unit of the same base."""
        exact = (Fraction(str(value)) * self.size + self.zero - other.zero) / other.size
        return int(exact) if exact.denominator == 1 else float(exact)


_IRREGULAR = {
    "min": Measure("s", Fraction(60)),
    "h": Measure("s", Fraction(3600)),
    "K": Measure("degC", zero=Fraction("-273.15")),
    "degF": Measure("degC", Fraction(5, 9), Fraction(-160, 9)),
}


def measure_of(unit: str) -> Measure:
    """A unit that is not known here is its own base, and so compares only with itself."""
    if "/" in unit:
        top, bottom = map(measure_of, unit.rsplit("/", 1))
        return Measure(f"{top.base}/{bottom.base}", top.size / bottom.size)
    unit = re.sub(r"^[\u00b5\u03bc]", "u", unit.strip())
    unit = _SPELLINGS.get(unit) or re.sub(r"^([pnumc])l$", r"\1L", unit)
    if found := _PREFIXED.fullmatch(unit):
        return Measure(found[2], Fraction(10) ** _PREFIXES[found[1]])
    return _IRREGULAR.get(unit, Measure(unit))


def concentration_ratio(unit: str, other: str, g_per_mol: float | None = None) -> float | None:
    """How many of `other` one `unit` is, or None if that cannot be known."""
    given, wanted = (_per_litre(measure_of(each)) for each in (unit, other))
    if given.base == wanted.base:
        return float(given.size / wanted.size)
    if g_per_mol and {given.base, wanted.base} == {"g/L", "mol/L"}:
        return float(given.size / wanted.size) * g_per_mol ** (1 if wanted.base == "g/L" else -1)
    return None


def _per_litre(measure: Measure) -> Measure:
    return measure._replace(base="mol/L") if measure.base == "M" else measure
