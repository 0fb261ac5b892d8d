"""Standard curves: what is asked of the fitting process, and how its answer is used.

`x` is how much of a substance the reader sees in a well, and `y` the value that it gives.
"""

from math import exp, inf, log

from benchgate.model.data import Record
from benchgate.model.readings.quantify import Curve

_MAX_EXPONENT = 600


class Points(Record, frozen=True):
    """One for each well. The blanks are among them, with an `x` of 0."""

    curve: Curve
    x: list[float]
    y: list[float]


class Line(Record, frozen=True, tag="line", tag_field="kind"):
    slope: float
    intercept: float = 0

    def y_at(self, x: float) -> float:
        return self.intercept + self.slope * x

    def x_at(self, y: float) -> float:
        return (y - self.intercept) / self.slope if self.slope else inf


class Logistic(Record, frozen=True, tag="4pl", tag_field="kind"):
    """y = limit + (zero - limit) / (1 + (x / ec50) ** hill). It may rise or fall."""

    zero: float
    limit: float
    ec50: float
    hill: float

    def y_at(self, x: float) -> float:
        odds = _exp(self.hill * log(x / self.ec50)) if x else 0
        return self.limit + (self.zero - self.limit) / (1 + odds)

    def x_at(self, y: float) -> float:
        """0 or infinity for a signal that the curve never reaches."""
        part = (y - self.zero) / (self.limit - self.zero) if self.limit != self.zero else 1
        if not 0 < part < 1:
            return 0 if part <= 0 else inf
        return self.ec50 * _exp(log(part / (1 - part)) / self.hill)


class Fitted(Record, frozen=True):
    curve: Line | Logistic


def r_squared(curve: Line | Logistic, points: Points) -> float:
    mean = sum(points.y) / len(points.y)
    spread = sum((y - mean) ** 2 for y in points.y)
    missed = sum((y - curve.y_at(x)) ** 2 for x, y in zip(points.x, points.y, strict=True))
    return 1 - missed / spread if spread else 0


def _exp(exponent: float) -> float:
    return exp(min(exponent, _MAX_EXPONENT))
