"""How high liquid stands in a well: keeping that in few points, and what a trough cannot give."""

import math
from collections.abc import Sequence
from itertools import pairwise

from benchgate.model.ledger.labware_type import Levels, WellShape

TOLERANCE_MM = 0.2
DEAD_DEPTH_MM = 2.0
"""In less than this, a row of tips cannot all stay under the surface of a trough."""


def few_levels(points: Sequence[tuple[float, float]], capacity_ul: float) -> Levels:
    """A few of some heights and volumes, which give each height to within `TOLERANCE_MM`.

    They end with the first that holds the capacity. If none does, the shape is not known.
    """
    rising = [(0.0, 0.0)]
    for height_mm, volume_ul in sorted((round(h, 2), round(v, 2)) for h, v in points):
        if height_mm > rising[-1][0] and rising[-1][1] < min(volume_ul, capacity_ul):
            rising.append((float(height_mm), float(volume_ul)))
    if len(rising) < 2 or rising[-1][1] < capacity_ul:
        return ()
    kept, start = [rising[0]], 0
    for end in range(2, len(rising)):
        if not _straight(rising[start : end + 1]):
            start = end - 1
            kept.append(rising[start])
    return (*kept, rising[-1])


def trough_dead_ul(well: WellShape) -> float:
    """What stands `DEAD_DEPTH_MM` deep, rounded up. An unknown shape counts as straight-walled."""
    volume_ul = DEAD_DEPTH_MM * well.length_mm * well.width_mm
    for (low_mm, low_ul), (high_mm, high_ul) in pairwise(well.levels):
        if low_mm < DEAD_DEPTH_MM <= high_mm:
            volume_ul = low_ul + (high_ul - low_ul) * (DEAD_DEPTH_MM - low_mm) / (high_mm - low_mm)
    return 100.0 * math.ceil(volume_ul / 100)


def _straight(points: Sequence[tuple[float, float]]) -> bool:
    (low_mm, low_ul), (high_mm, high_ul) = points[0], points[-1]
    mm_per_ul = (high_mm - low_mm) / (high_ul - low_ul)
    return all(abs(low_mm + (ul - low_ul) * mm_per_ul - mm) <= TOLERANCE_MM for mm, ul in points)
