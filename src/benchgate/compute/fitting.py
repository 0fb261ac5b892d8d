"""Fitting a standard curve, with SciPy."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lstsq
from scipy.optimize import least_squares
from scipy.special import expit

from benchgate.model.readings.curves import Fitted, Line, Logistic, Points

Vector = NDArray[np.float64]

HILL_BOUNDS = (0.2, 8.0)
EC50_REACH = 7.0
"""How far beyond the standards the midpoint may be, as a natural logarithm."""
NOISE_FLOOR = 0.2
"""Noise is taken to grow with the signal, from this part of the largest one upwards."""


def compute(points: Points) -> Fitted:
    x, y = np.array(points.x), np.array(points.y)
    return Fitted(_line(x, y) if points.curve == "line" else _logistic(x, y))


def _line(x: Vector, y: Vector) -> Line:
    """Ordinary least squares, as a spreadsheet would do it."""
    (slope, intercept), *_ = lstsq(np.column_stack([x / x.max(), np.ones_like(x)]), y)
    return Line(float(slope / x.max()), float(intercept))


def _logistic(x: Vector, y: Vector) -> Logistic:
    """Weighted, so that the highest standards do not decide where the lowest ones fall.

    For a given midpoint and steepness the two plateaus follow from a linear fit, so only those
    two are searched for. That also converges if the standards come near neither plateau.
    """
    weights = 1 / np.hypot(y, NOISE_FLOOR * (np.abs(y).max() or 1))
    present = x > 0
    log_x = np.log(x[present])

    def plateaus_and_misses(shape: Vector) -> tuple[Vector, Vector]:
        part = np.zeros_like(x)
        part[present] = expit(shape[1] * (log_x - shape[0]))
        terms = np.column_stack([1 - part, part]) * weights[:, None]
        plateaus, *_ = lstsq(terms, y * weights)
        return plateaus, terms @ plateaus - y * weights

    low, high = log_x.min(), log_x.max()
    bounds = ((low - EC50_REACH, HILL_BOUNDS[0]), (high + EC50_REACH, HILL_BOUNDS[1]))
    fits = (
        least_squares(lambda shape: plateaus_and_misses(shape)[1], (start, 1), bounds=bounds)
        for start in (low, (low + high) / 2, high)
    )
    best = min(fits, key=lambda fit: float(fit.cost)).x
    zero, limit = plateaus_and_misses(best)[0]
    return Logistic(float(zero), float(limit), float(np.exp(best[0])), float(best[1]))
