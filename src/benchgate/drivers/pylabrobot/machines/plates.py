"""PyLabRobot's geometry for a plate in the ledger."""

import inspect
import math
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.well_shapes import plate_of
from benchgate.sdk import Labware, Unmet


def plate_for(labware: Labware) -> Any:
    """A new plate, from PyLabRobot's definition of its type, or from its wells. Raises `Unmet`."""
    kind = labware.type
    define = getattr(plr("resources"), kind.type_id, None)
    # Any other function there is left uncalled: some download their definition.
    if inspect.isfunction(define) and "Plate" in str(inspect.signature(define).return_annotation):
        plate = define(labware.labware_id)
        grid = (getattr(plate, "num_items_y", 0), getattr(plate, "num_items_x", 0))
        if grid == (kind.rows, kind.columns):
            return plate
    if kind.kind == "plate" and kind.well:
        return plate_of(kind, kind.well, labware.labware_id)
    raise Unmet(
        "container_type",
        f"the geometry of {labware.address} is not known: PyLabRobot defines no plate "
        f"{kind.type_id} with {kind.rows} rows and {kind.columns} columns. An operator must name "
        "its type after a definition in pylabrobot.resources, or describe its wells",
        value=kind.type_id,
    )


def well_area_mm2(plate: Any) -> float:
    """The cross-section of a well, taken as straight-walled."""
    well = plate.get_item(0)
    square = float(well.get_size_x() * well.get_size_y())
    return square * math.pi / 4 if well.cross_section_type.value == "circle" else square
