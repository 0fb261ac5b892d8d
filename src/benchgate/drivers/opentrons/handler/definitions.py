"""An Opentrons definition for a type of labware that is not in Opentrons' library."""

import re
from typing import Any

from benchgate.sdk import LabwareType, WellShape, wells_of

NAMESPACE = "custom_beta"
"""That of the Labware Creator's files, and so of the offsets that a lab has measured for them."""
_OVERLAP_MM = 8


def load_name(kind: LabwareType) -> str:
    return re.sub(r"[^a-z0-9._]", "_", kind.type_id.lower())


def definition_of(kind: LabwareType, shape: WellShape, namespace: str, version: int) -> Any:
    """It has the figures that the planner has worked with, and no others."""
    opening: dict[str, Any] = {"shape": "circular", "diameter": shape.length_mm}
    if not shape.round:
        opening = {"shape": "rectangular", "xDimension": shape.length_mm}
        opening["yDimension"] = shape.width_mm
    wells = {
        name: {
            "x": shape.x_mm + column * (shape.column_pitch_mm or 0),
            "y": shape.y_mm - row * (kind.row_pitch_mm or 0),
            "z": shape.floor_mm,
            "depth": shape.depth_mm,
            "totalLiquidVolume": kind.capacity_ul or 0,
            **opening,
        }
        for name, (row, column) in wells_of(kind).items()
    }
    names, tips = list(wells), {}
    if kind.tip:
        tips = {"tipLength": kind.tip.length_mm + _OVERLAP_MM, "tipOverlap": _OVERLAP_MM}
    return {
        "schemaVersion": 2,
        "version": version,
        "namespace": namespace,
        "metadata": {
            "displayName": kind.name or kind.type_id,
            "displayCategory": "tipRack" if tips else "wellPlate",
            "displayVolumeUnits": "µL",
        },
        "brand": {"brand": "generic"},
        "parameters": {
            "format": "irregular",
            "loadName": load_name(kind),
            "isTiprack": bool(tips),
            "isMagneticModuleCompatible": False,
            **tips,
        },
        "cornerOffsetFromSlot": {"x": 0, "y": 0, "z": 0},
        "dimensions": {
            "xDimension": kind.length_mm,
            "yDimension": kind.width_mm,
            "zDimension": max(kind.height_mm or 0, shape.floor_mm + shape.depth_mm),
        },
        "ordering": [names[at : at + kind.rows] for at in range(0, len(names), kind.rows)],
        "wells": wells,
        "groups": [{"wells": names, "metadata": {}}],
    }
