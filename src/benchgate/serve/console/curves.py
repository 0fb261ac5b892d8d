"""Charts with two axes, laid out for SVG: readings over time, and standard curves."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from benchgate.model.readings.curves import Logistic
from benchgate.model.readings.results import Quantification
from benchgate.serve.console.wording import figure

LEFT, RIGHT, TOP, BOTTOM = 46, 408, 10, 200
"""The plotting area, in a drawing that is 240 high and as wide as its labels need."""
DIGIT_WIDTH = 6
MAX_POINTS = 40_000
_CURVE_STEPS = 60
_TIME_UNITS = ((3600, "h"), (60, "min"), (1, "s"))

Series = list[tuple[float, float | None]]


class Axis:
    """It spans some values, from one round number to another."""

    def __init__(
        self, values: Collection[float], start: int, end: int, *, log: bool = False
    ) -> None:
        self._start, self._end, self._log = start, end, log
        low, high = (self._scaled(each) for each in (min(values), max(values)))
        span = max(high - low, abs(high) * 1e-3, 1e-12) if high > low else abs(high) or 1
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= span / 5)
        step = max(step, 1) if log else step
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        self._marks = [number * step for number in range(first, last + 1)]

    def _scaled(self, value: float) -> float:
        return math.log10(value) if self._log else value

    def at(self, value: float) -> float:
        part = (self._scaled(value) - self._marks[0]) / (self._marks[-1] - self._marks[0])
        return round(self._start + part * (self._end - self._start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = (10**mark if self._log else mark for mark in self._marks)
        return [(self.at(value), figure(value, 5)) for value in values]


class Point(NamedTuple):
    x: float
    y: float
    style: str
    words: str


class Chart(NamedTuple):
    x: Axis
    y: Axis
    x_label: str
    lines: dict[str, str]
    """SVG paths, by what each is of."""
    points: tuple[Point, ...] = ()
    every: int = 1
    """One in so many times is drawn."""

    @property
    def left(self) -> int:
        """The drawing's edge, with room for the y axis's title beside its longest label."""
        return min(0, LEFT - 20 - DIGIT_WIDTH * max(len(words) for _, words in self.y.ticks))

    @property
    def right(self) -> int:
        return RIGHT + 6 + DIGIT_WIDTH * len(self.x.ticks[-1][1]) // 2


def series_chart(wells: Mapping[str, Series]) -> Chart | None:
    """A line for each well, with a gap where the reader gave no value."""
    every = math.ceil(sum(map(len, wells.values())) / MAX_POINTS) or 1
    wells = {name: [*points[:-1:every], *points[-1:]] for name, points in wells.items()}
    times = {at for points in wells.values() for at, _ in points}
    values = [value for points in wells.values() for _, value in points if value is not None]
    if len(times) < 2 or not values:
        return None
    unit_s, unit = next((each for each in _TIME_UNITS if max(times) >= 3 * each[0]), (1, "s"))
    x, y = Axis([at / unit_s for at in times], LEFT, RIGHT), Axis(values, BOTTOM, TOP)
    xs = {at: x.at(at / unit_s) for at in times}

    def path(points: Series) -> Iterator[str]:
        is_down = False
        for at, value in points:
            if value is not None:
                yield f"L{xs[at]} {y.at(value)}" if is_down else f"M{xs[at]} {y.at(value)}h0"
            is_down = value is not None

    lines = {name: "".join(path(points)) for name, points in wells.items()}
    return Chart(x, y, f"time, {unit}", lines, every=every)


def standard_curve(result: Quantification, values: Mapping[str, float | None]) -> Chart | None:
    """The fit over its standards' range, and on it each unknown that has a result.

    A quantification by a factor has no standards, and so no chart.
    """
    fit, curve = result.fit, result.fit.curve
    levels = [(each, each.mean) for each in fit.standards if each.mean is not None and each.x > 0]
    if not levels:
        return None
    marked = [
        (
            level.x,
            mean,
            "flagged" if level.flag else "standard",
            f"{level.sample_id} in {level.wells}",
        )
        for level, mean in levels
    ]
    low, high = min(level.x for level, _ in levels), max(level.x for level, _ in levels)
    for sample_id, sample in result.samples.items():
        for name, well in sample.wells.items():
            if not well.flag and (value := values.get(name)) is not None:
                at = min(max(curve.x_at(value), low), high)  # The stored curve is rounded.
                marked.append((at, value, "found", f"{sample_id} in {name}"))
    log = isinstance(curve, Logistic)
    parts = (step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1))
    along = [low * (high / low) ** part for part in parts] if log else [low, high]
    per_ul = fit.bound_ul or 1  # What is bound is drawn as the concentration that it came from.
    x = Axis([low / per_ul if log else 0, high / per_ul], LEFT, RIGHT, log=log)
    y = Axis([*(each[1] for each in marked), *map(curve.y_at, (low, high))], BOTTOM, TOP)
    line = "M" + "L".join(f"{x.at(at / per_ul)} {y.at(curve.y_at(at))}" for at in along)
    points = tuple(
        Point(x.at(at / per_ul), y.at(value), style, f"{words}: reads {figure(value, 4)}")
        for at, value, style, words in reversed(marked)
    )
    unit = result.unit if fit.bound_ul else fit.x_unit
    return Chart(x, y, unit.replace("uL", "µL"), {"The fit": line}, points)
