"""Numbers laid out for drawing: observations over time, and a plate's readings."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from benchgate.api.discovery import ObservedNumbers
from benchgate.model.ledger.grid import row_name

WIDTH, HEIGHT = 300, 60
SHADES = 10
_PLATES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))


class Plot(NamedTuple):
    name: str
    path: str
    """In SVG. A value holds until the next, so nothing between two observations is made up."""
    low: float
    high: float
    latest: float
    began: str
    ended: str


def plots(observations: Sequence[ObservedNumbers]) -> list[Plot]:
    series: dict[str, list[tuple[str, float]]] = {
        name: [] for latest in observations[-1:] for name in latest.numbers
    }
    for observation in observations:
        for name in series.keys() & observation.numbers.keys():
            series[name].append((observation.observed_at, observation.numbers[name]))
    return [_plot(name, points) for name, points in series.items() if points[1:]]


def _plot(name: str, points: list[tuple[str, float]]) -> Plot:
    times = [datetime.fromisoformat(at).timestamp() for at, _ in points]
    values = [value for _, value in points]
    xs = [round(WIDTH * part) for part in _spread(times)]
    ys = [round(HEIGHT * (1 - part), 1) for part in _spread(values)]
    path = f"M{xs[0]} {ys[0]}" + "".join(f"H{x}V{y}" for x, y in zip(xs, ys, strict=True))
    return Plot(name, path, min(values), max(values), values[-1], points[0][0], points[-1][0])


class HeatMap(NamedTuple):
    rows: list[str]
    columns: range
    shades: dict[str, int]
    """From 0 for the lowest value. A well that has no value has none."""
    low: float
    high: float


def heat_map(values: dict[str, Any]) -> HeatMap | None:
    """On the smallest standard plate that has the wells, or None if none has."""
    numbers = {well: value for well, value in values.items() if type(value) in (int, float)}
    for height, width in _PLATES if numbers else ():
        rows, columns = list(map(row_name, range(height))), range(1, width + 1)
        if values.keys() <= {f"{row}{column}" for row in rows for column in columns}:
            found = list(numbers.values())
            shades = (round(part * (SHADES - 1)) for part in _spread(found))
            return HeatMap(
                rows, columns, dict(zip(numbers, shades, strict=True)), min(found), max(found)
            )
    return None


def _spread(values: Sequence[float]) -> list[float]:
    """Each from 0 for the lowest to 1 for the highest. Halved first, so that nothing overflows."""
    low, high = min(values) / 2, max(values) / 2
    return [(value / 2 - low) / (high - low) if high > low else 0.5 for value in values]
