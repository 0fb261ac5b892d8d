"""PyLabRobot's labware definitions, as labware types.

Building all of them takes a third of a second, so their figures are kept in `definitions.json`.
Run this module to write that file again after an upgrade of PyLabRobot.
"""

import inspect
import math
import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.well_shapes import tip_shape, well_shape
from benchgate.sdk import LabwareKind, LabwareType, trough_dead_ul

TABLE = Path(__file__).with_name("definitions.json")

_MAX_CHANNELS = 16
_CHANNEL_MM = 9.0
_NAMED_VOLUME = re.compile(r"_(\d+(?:\.\d+)?)([um])l(?:_|$)", re.IGNORECASE)
_RATED_ABOVE_NAME = ("VWR_96_wellplate_2mL_Vb",)
"""Their definitions have the maker's figure, and their names round it down."""
_RESERVOIR = re.compile(r"trough|reservoir", re.IGNORECASE)


@cache
def library_types() -> dict[str, LabwareType]:
    """By the name of the PyLabRobot function that builds each."""
    types = msgspec.json.decode(TABLE.read_bytes(), type=list[LabwareType])
    return {each.type_id: each for each in types}


def kind_of(resource: Any) -> LabwareKind | None:
    """What kind of labware a resource is, if it is any."""
    resources = plr("resources")
    kinds: dict[type, LabwareKind] = {
        resources.Plate: "plate",
        resources.TipRack: "tip_rack",
        resources.Trough: "trough",
        resources.Tube: "tube",
    }
    return next((kind for base, kind in kinds.items() if isinstance(resource, base)), None)


def items_of(resource: Any) -> list[Any]:
    """Its wells or tip spots, down each column in turn. A trough or a tube is its own well."""
    return list(resource.get_all_items()) if hasattr(resource, "get_all_items") else [resource]


def type_of(resource: Any, type_id: str) -> LabwareType:
    """Raises `ValueError` for a resource that is not labware."""
    if (kind := kind_of(resource)) is None:
        raise ValueError(f"{resource.name} is not a plate, a tip rack, a trough or a tube")
    items, model = items_of(resource), resource.model or ""
    rows = getattr(resource, "num_items_y", 1)
    tip = items[0].make_tip() if kind == "tip_rack" else None
    capacity_ul = tip.nominal_volume if tip else _rating_ul(model, items[0].max_volume)
    well = well_shape(resource, items, capacity_ul)
    is_trough = kind == "trough" or (kind == "plate" and _RESERVOIR.search(model))
    return LabwareType(
        type_id=type_id,
        kind=kind,
        rows=rows,
        columns=len(items) // rows,
        capacity_ul=_rounded_down(capacity_ul) if math.isfinite(capacity_ul) else None,
        dead_ul=trough_dead_ul(well) if well and is_trough else 0,
        length_mm=round(resource.get_size_x(), 2),
        width_mm=round(resource.get_size_y(), 2),
        height_mm=round(resource.get_size_z(), 2),
        row_pitch_mm=round(abs(items[0].location.y - items[1].location.y), 2) if rows > 1 else None,
        well=well,
        tip=tip_shape(tip, model) if tip else None,
        channels_per_well=_channels_in(items[0]) if kind in ("plate", "trough") else 1,
    )


def type_among(types: dict[str, LabwareType], resource: Any) -> LabwareType:
    """A resource's type, which is added to `types` if it is new. Raises `ValueError`."""
    found = type_of(resource, resource.model or resource.name)
    if _as_saved(types.setdefault(found.type_id, found)) != _as_saved(found):
        found = type_of(resource, f"{found.type_id}:{resource.name}")  # It differs from its model.
    return types.setdefault(found.type_id, found)


def _as_saved(kind: LabwareType) -> LabwareType:
    """Without what comes from a well's formulas, which PyLabRobot does not read back from files."""
    return replace(kind, dead_ul=0, well=kind.well and replace(kind.well, levels=()))


def _rating_ul(model: str, max_volume_ul: float) -> float:
    """The volume in a model's name. PyLabRobot's own is often that of a box around the well."""
    if model in _RATED_ABOVE_NAME or not (named := _NAMED_VOLUME.search(model)):
        return max_volume_ul
    return min(float(named[1]) * (1000 if named[2].lower() == "m" else 1), max_volume_ul)


def buildable() -> Iterator[LabwareType]:
    """Each current definition that can stand on a Hamilton carrier, by building it."""
    for name, build in sorted(vars(plr("resources")).items()):
        # The Opentrons definitions download themselves, and Tecan's are for other carriers.
        if not inspect.isfunction(build) or {"opentrons", "tecan"} & {*build.__module__.split(".")}:
            continue
        if list(inspect.signature(build).parameters)[:1] != ["name"]:
            continue
        try:
            with warnings.catch_warnings(action="error"):
                resource = build(name)
        except (Warning, NotImplementedError, TypeError, ValueError):
            continue  # It is a deprecated alias, or unfinished.
        if _usable(resource):
            resource.model = name  # A few have none, or an earlier name.
            yield type_of(resource, name)


def _usable(resource: Any) -> bool:
    if kind_of(resource) == "tip_rack":
        size = items_of(resource)[0].make_tip().tip_size.name
        return size != "XL" and not isinstance(resource, plr("resources").NestedTipRack)
    if kind_of(resource) is None or getattr(resource, "plate_type", "skirted") != "skirted":
        return False
    try:
        return items_of(resource)[0].material_z_thickness is not None
    except NotImplementedError:  # Without it, PyLabRobot cannot find the bottom of a well.
        return False


def _channels_in(well: Any) -> int:
    offsets = plr("liquid_handling.channel_positioning").compute_channel_offsets
    does_not_fit = plr("liquid_handling.errors").ChannelsDoNotFitError
    most = min(int(well.get_size_y() // _CHANNEL_MM), _MAX_CHANNELS)
    for count in range(2, most + 1):
        try:
            offsets(well, count, "wide")
        except (ValueError, does_not_fit):
            return count - 1
    return max(most, 1)


def _rounded_down(volume_ul: float) -> float:
    return math.floor(volume_ul * 100 + 1e-6) / 100


if __name__ == "__main__":
    TABLE.write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, buildable())) + b"\n]\n")
