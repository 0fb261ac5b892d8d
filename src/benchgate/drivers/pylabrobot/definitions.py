"""PyLabRobot's labware definitions, as labware types.

Building all of them takes a third of a second, so their figures are kept in `definitions.json`.
Run this module to write that file again after an upgrade of PyLabRobot.
"""

import inspect
import math
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.places import CHANNEL_PITCH_MM
from benchgate.sdk import LabwareKind, LabwareType

TABLE = Path(__file__).with_name("definitions.json")

_MAX_CHANNELS = 16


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
    items = items_of(resource)
    rows = getattr(resource, "num_items_y", 1)
    holds_tips = kind == "tip_rack"
    capacity_ul = items[0].make_tip().nominal_volume if holds_tips else items[0].max_volume
    return LabwareType(
        type_id=type_id,
        kind=kind,
        rows=rows,
        columns=len(items) // rows,
        capacity_ul=_rounded_down(capacity_ul) if math.isfinite(capacity_ul) else None,
        length_mm=round(resource.get_size_x(), 2),
        width_mm=round(resource.get_size_y(), 2),
        height_mm=round(resource.get_size_z(), 2),
        row_pitch_mm=round(abs(items[0].location.y - items[1].location.y), 2) if rows > 1 else None,
        channels_per_well=_channels_in(items[0]) if kind in ("plate", "trough") else 1,
    )


def type_among(types: dict[str, LabwareType], resource: Any) -> LabwareType:
    """A resource's type, which is added to `types` if it is new. Raises `ValueError`."""
    found = type_of(resource, resource.model or resource.name)
    if types.setdefault(found.type_id, found) != found:  # It has been altered from its model.
        found = type_of(resource, f"{found.type_id}:{resource.name}")
    return types.setdefault(found.type_id, found)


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
    most = min(int(well.get_size_y() // CHANNEL_PITCH_MM), _MAX_CHANNELS)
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
