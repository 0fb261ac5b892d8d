"""The capability of a gripper, and choosing the site that a plate goes to."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from benchgate.drivers.handling.inputs import generated, omissible
from benchgate.sdk import Container, Containers, Labware, Step, Unmet


class Moved(BaseModel):
    address: str
    site: str


def gripping(deadline_s: float) -> dict[str, Any]:
    """What every capability of a gripper declares."""
    completion = "The back end has gripped the item and put it down."
    return {"risk": "R2", "sees_deck": True, "deadline_s": deadline_s, "completion": completion}


def move_plate(
    perform: Callable[..., Awaitable[Moved]], prepare: Callable[..., list[Step]], deadline_s: float
) -> Callable[..., Awaitable[Any]]:
    optional = omissible(str)
    return generated(
        perform,
        {"labware": str, "to_device": optional, "to_site": optional},
        {"to_device": None, "to_site": None},
        containers=[Container("labware", kinds=("plate",), anywhere=True)],
        does=["move_labware"],
        prepare=prepare,
        **gripping(deadline_s),
    )


def sites_for(containers: Containers, plate: Labware, *, magnets: bool = True) -> list[str]:
    sites = containers.decks()[str(containers.device_id)].sites.values()
    return [site.name for site in sites if site.takes(plate.type) and (magnets or not site.magnet)]


def free_site(containers: Containers, plate: Labware, sites: list[str]) -> str:
    here = str(containers.device_id)
    for site in sites:
        if not containers.holder(("site", here, site)):
            return site
    raise Unmet("site_free", f"{here} has no free site for a {plate.type.type_id}")
