"""What holds labware on a PyLabRobot deck: carriers' sites, magnets and other devices' sites."""

import inspect
import re
import warnings
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.settings import Carrier, Handoff
from benchgate.sdk import Footprint, Invalid, suggestion

PLATE_MM = (127.76, 85.48)
"""The footprint of a standard microplate."""

_MAGNETIC = re.compile(r"magnet|magnum", re.IGNORECASE)


def mount_carrier(deck: Any, name: str, carrier: Carrier) -> None:
    """Raises `Invalid`."""
    path = ("settings", "carriers", name)
    known = {
        model: build
        for model, build in vars(plr("resources")).items()
        if getattr(build, "__module__", "").endswith("_carriers")
    }
    if carrier.type not in known:
        message = f"PyLabRobot has no such carrier.{suggestion(carrier.type, known)}"
        raise Invalid(*path, "type", message=message.removesuffix("."), value=carrier.type)
    try:
        deck.assign_child_resource(known[carrier.type](name), rails=carrier.rails)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise Invalid(*path, message=str(error).removesuffix(".")) from None


def mount_magnet(holders: dict[str, Any], site: str, model: str) -> Any:
    """Stand a magnet on a site, unless the deck's file has it there. Raises `Invalid`."""
    path, resources = ("settings", "magnets", site), plr("resources")
    if (holder := holders.get(site)) is None:
        message = f"the deck has no such site.{suggestion(site, holders)}"
        raise Invalid(*path, message=message.removesuffix("."))
    if is_adapter(holder) and holder.model == model:
        return holder
    if not isinstance(holder, resources.PlateHolder):
        raise Invalid(*path, message="a magnet needs a site for plates, with nothing else on it")
    known = {
        name: build
        for name, build in vars(resources).items()
        if inspect.isfunction(build) and "PlateAdapter" in str(build.__annotations__.get("return"))
    }
    if model not in known:
        magnets = ", ".join(sorted(filter(_MAGNETIC.search, known), key=str.lower))
        raise Invalid(*path, message=f"PyLabRobot's magnets are: {magnets}", value=model)
    # Its own definitions use an argument that it has deprecated.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        magnet = known[model](f"{site}-magnet")
    holder.assign_child_resource(magnet)
    return magnet


def mount_handoff(deck: Any, device_id: str, handoff: Handoff) -> Any:
    corner = plr("resources").Coordinate(handoff.x_mm, handoff.y_mm, handoff.z_mm)
    return stand_on(deck, f"{device_id}/{handoff.site}", PLATE_MM, corner)


def stand_on(parent: Any, name: str, size_mm: tuple[float, float], corner: Any) -> Any:
    """A new holder, exactly there. The parent's own rules for its children do not apply."""
    resources = plr("resources")
    stand = resources.ResourceHolder(name, *size_mm, 0)
    resources.Resource.assign_child_resource(parent, stand, location=corner)
    return stand


def is_adapter(resource: Any) -> bool:
    return isinstance(resource, plr("resources").PlateAdapter)


def is_magnetic(resource: Any) -> bool:
    """Whether it is an adapter whose model says so."""
    return is_adapter(resource) and bool(_MAGNETIC.search(resource.model or ""))


def is_free_and_level(resource: Any) -> bool:
    """Whether it is a holder with nothing on it, which is not turned."""
    return (
        isinstance(resource, plr("resources").ResourceHolder | plr("resources").PlateAdapter)
        and not resource.children
        and not resource.get_absolute_rotation().z % 360
    )


def is_over(deck: Any, holder: Any) -> bool:
    """Whether a holder's middle is over the deck: on a STAR, from its first rail to its waste."""
    middle, left_mm, right_mm = holder.get_location_wrt(deck, "c", "c"), 0, deck.get_size_x()
    if rails := getattr(deck, "num_rails", None):
        left_mm, right_mm = deck.rails_to_location(1).x, deck.rails_to_location(rails - 1).x
    return bool(left_mm <= middle.x <= right_mm and 0 <= middle.y <= deck.get_size_y())


def overlap(deck: Any, first: Any, second: Any) -> bool:
    """Whether two holders share some of the deck, seen from above."""
    apart = first.get_location_wrt(deck, "c", "c") - second.get_location_wrt(deck, "c", "c")
    return bool(
        2 * abs(apart.x) < first.get_size_x() + second.get_size_x()
        and 2 * abs(apart.y) < first.get_size_y() + second.get_size_y()
    )


def footprint_of(holder: Any) -> Footprint:
    if is_adapter(holder):
        return Footprint(*PLATE_MM, holder.adapter_hole_dx)
    return Footprint(holder.get_size_x(), holder.get_size_y())


def seat_of(holder: Any, resource: Any) -> Any | None:
    """Where PyLabRobot puts a resource on a holder, from the holder's corner, if it can."""
    if not is_adapter(holder):
        return holder.get_default_child_location(resource)
    try:
        return holder.compute_plate_location(resource)
    except (AssertionError, IndexError, TypeError, ValueError):  # Its wells miss the holes.
        return None


def site_name(holder: Any) -> str:
    """A carrier's positions count from 1 at the front, as they are printed on it."""
    if is_adapter(holder) and isinstance(holder.parent, plr("resources").ResourceHolder):
        holder = holder.parent
    positions = getattr(holder.parent, "sites", {})
    number = next((index + 1 for index, each in positions.items() if each is holder), None)
    return str(holder.name) if number is None else f"{holder.parent.name}-{number}"
