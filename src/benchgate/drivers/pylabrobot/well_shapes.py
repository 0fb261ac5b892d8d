"""The shapes of wells and tips: read from PyLabRobot's resources, and made into a plate."""

import math
import re
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.sdk import LabwareType, TipShape, WellShape, few_levels

USUAL_THICKNESS_MM = 1.0
"""The median bottom of PyLabRobot's plates."""

_OFF_GRID_MM = 0.05
_SAMPLED_HEIGHTS = 80
_NOT_FLAT = re.compile(r"_[UVR]b(_|$)", re.IGNORECASE)
# PyLabRobot has no diameters of tips. These are estimates, by Hamilton's sizes of collar.
_TIP_DIAMETERS_MM = {
    "LOW_VOLUME": (0.8, 5.0),
    "STANDARD_VOLUME": (1.0, 6.2),
    "HIGH_VOLUME": (1.2, 7.5),
}
_WIDE_POINTS_MM = {"ultrawide": 4.0, "wide": 2.0}


def well_shape(resource: Any, items: list[Any], capacity_ul: float) -> WellShape | None:
    """None if the wells are not alike and on a grid, or if their bottom is not known."""
    first, rows = items[0], getattr(resource, "num_items_y", 1)
    corner = plr("resources").Coordinate.zero() if first is resource else first.location
    length_mm, width_mm = first.get_size_x(), first.get_size_y()
    x_mm, y_mm = corner.x + length_mm / 2, corner.y + width_mm / 2
    pitch_mm = round(items[rows].location.x - corner.x, 2) if items[rows:] else None
    is_rack = isinstance(resource, plr("resources").TipRack)
    try:
        floor_mm = 0 if is_rack else corner.z + first.material_z_thickness
    except NotImplementedError:
        return None
    if min(x_mm, y_mm, floor_mm, pitch_mm or 0) < 0 or not _on_a_grid(items, rows):
        return None
    # Some definitions count the bottom as part of a well's height, and some do not.
    top_mm = max(resource.get_size_z(), corner.z + first.get_size_z())
    section = getattr(getattr(first, "cross_section_type", None), "value", None)
    is_round = section == "circle" or isinstance(first, plr("resources").Tube)
    return WellShape(
        x_mm=round(x_mm, 3),
        y_mm=round(y_mm, 3),
        column_pitch_mm=pitch_mm,
        floor_mm=round(floor_mm, 3),
        depth_mm=round(top_mm - floor_mm, 3),
        length_mm=round(length_mm, 3),
        width_mm=round(width_mm, 3),
        round=is_round and length_mm == width_mm,
        levels=() if is_rack else few_levels(_volumes(first, resource.model or ""), capacity_ul),
    )


def tip_shape(tip: Any, model: str) -> TipShape | None:
    """None for a tip that is not of one of Hamilton's usual sizes."""
    if (size := getattr(getattr(tip, "tip_size", None), "name", None)) not in _TIP_DIAMETERS_MM:
        return None
    point_mm, collar_mm = _TIP_DIAMETERS_MM[size]
    return TipShape(
        length_mm=round(tip.total_tip_length - tip.fitting_depth, 2),
        point_diameter_mm=_WIDE_POINTS_MM.get(model.rpartition("_")[2], point_mm),
        collar_diameter_mm=collar_mm,
    )


def plate_of(kind: LabwareType, well: WellShape, name: str) -> Any:
    """A new plate, for a type that PyLabRobot has no definition of."""
    resources = plr("resources")
    stated_mm = USUAL_THICKNESS_MM if well.thickness_mm is None else well.thickness_mm
    thickness_mm, row_pitch_mm = min(stated_mm, well.floor_mm), kind.row_pitch_mm or 0
    wells = resources.create_ordered_items_2d(
        resources.Well,
        num_items_x=kind.columns,
        num_items_y=kind.rows,
        dx=well.x_mm - well.length_mm / 2,
        dy=well.y_mm - (kind.rows - 1) * row_pitch_mm - well.width_mm / 2,
        dz=well.floor_mm - thickness_mm,
        item_dx=well.column_pitch_mm or 0,
        item_dy=row_pitch_mm,
        size_x=well.length_mm,
        size_y=well.width_mm,
        size_z=well.depth_mm + thickness_mm,
        material_z_thickness=thickness_mm,
        max_volume=kind.capacity_ul or math.inf,
        cross_section_type="circle" if well.round else "rectangle",
        height_volume_data=dict(well.levels) or None,
    )
    size = (kind.length_mm, kind.width_mm, kind.height_mm)
    return resources.Plate(name, *size, ordered_items=wells, model=kind.type_id)


def _on_a_grid(items: list[Any], rows: int) -> bool:
    if len(items) == 1:
        return True
    first, last = items[0].location, items[-1].location
    across_mm = (last.x - first.x) / max(len(items) // rows - 1, 1)
    down_mm = (last.y - first.y) / max(rows - 1, 1)
    places = (
        (first.x + index // rows * across_mm, first.y + index % rows * down_mm, first.z)
        for index in range(len(items))
    )
    return len({(item.get_size_x(), item.get_size_y()) for item in items}) == 1 and all(
        math.dist(item.location.vector(), place) <= _OFF_GRID_MM
        for item, place in zip(items, places, strict=True)
    )


def _volumes(well: Any, model: str) -> list[tuple[float, float]]:
    """Heights and volumes that were measured, or that come from a formula for the real shape."""
    if well.height_volume_data:
        return list(well.height_volume_data.items())
    heights = (well.get_size_z() * (n + 1) / _SAMPLED_HEIGHTS for n in range(_SAMPLED_HEIGHTS))
    try:
        points = [(height, float(well.compute_volume_from_height(height))) for height in heights]
    except (NotImplementedError, ValueError):
        return []
    straight = math.isclose(points[0][1] * _SAMPLED_HEIGHTS, points[-1][1], rel_tol=0.01)
    bottom = getattr(getattr(well, "bottom_type", None), "name", None)
    flat = bottom == "FLAT" and not _NOT_FLAT.search(model)
    return points if flat or not straight else []  # Several formulas ignore a V or U bottom.
