"""The gripper's capabilities: moving plates, also to and from other devices, and their lids."""

from typing import Any, Literal

from pydantic import BaseModel

from benchgate.drivers.handling.carrying import Moved, free_site, gripping, move_plate, sites_for
from benchgate.drivers.handling.inputs import generated, omissible
from benchgate.drivers.pylabrobot.gripper_reach import check_carry, grip_mm
from benchgate.drivers.pylabrobot.handler import LayoutHandler
from benchgate.drivers.pylabrobot.holders import is_adapter
from benchgate.drivers.pylabrobot.star import GRIP_S
from benchgate.sdk import (
    Container,
    Containers,
    Invalid,
    Labware,
    MoveLabware,
    Run,
    SetLid,
    Step,
    Unmet,
    liquid,
)


class LidMoved(BaseModel):
    lid: Literal["open", "closed"]
    site: str
    """Where the lid was put, or fetched from."""


def capabilities(deadline_s: float) -> dict[str, Any]:
    return {
        "move_plate": move_plate(_move_plate, plan_plate, deadline_s),
        "move_lid": generated(
            _move_lid,
            {"labware": str, "lid": Literal["open", "closed"], "to_site": omissible(str)},
            {"to_site": None},
            containers=[Container("labware", kinds=("plate",), lid=("open", "closed"))],
            does=["move_labware", "change_lid"],
            prepare=plan_lid,
            **gripping(deadline_s),
        ),
    }


async def _move_plate(driver: LayoutHandler, run: Run, **_: Any) -> Moved:
    """Carry a plate with the gripper: to a site of this deck, or to another device in its reach.

    To fetch one back, name it DEVICE/LABWARE. Without `to_site` it goes to the first free site.
    """
    plate = run.containers["labware"].labware
    device_id, site = run.steps[0].data

    async def act(_: Step) -> None:
        resource = driver.deck.plate(plate.labware_id)
        to, below_top_mm = driver.deck.holder(device_id, site), grip_mm(plate.type)
        await driver.robot.handler.move_plate(resource, to, pickup_distance_from_top=below_top_mm)

    await driver.robot.perform(run, act)
    return Moved(address=f"{device_id}/{plate.name}", site=site)


async def _move_lid(
    driver: LayoutHandler, run: Run, lid: Literal["open", "closed"], **_: Any
) -> LidMoved:
    """Open a plate by lifting its lid to a free site, or close it by putting that lid back."""
    labware_id, site = run.containers["labware"].labware.labware_id, run.steps[0].data

    async def act(_: Step) -> None:
        deck = driver.deck
        onto = deck.holder(driver.device_id, site) if lid == "open" else deck.plate(labware_id)
        await driver.robot.handler.move_lid(deck.lid(labware_id), onto)

    await driver.robot.perform(run, act)
    return LidMoved(lid=lid, site=site)


def plan_plate(
    driver: LayoutHandler,
    containers: Containers,
    labware: str,
    to_device: str | None,
    to_site: str | None,
) -> list[Step]:
    plate, here = containers.find(labware).labware, driver.device_id
    reach = dict(driver.layout.handoffs.keys())
    device_id = to_device or here
    if device_id != here and device_id not in reach:
        message = f"the gripper reaches only: {', '.join([here, *reach])}"
        raise Invalid("to_device", message=message, value=to_device)
    if device_id != here and to_site not in (None, reach[device_id]):
        message = f"on {device_id} the gripper reaches only {reach[device_id]}"
        raise Invalid("to_site", message=message, value=to_site)
    start = (plate.position.device_id, plate.position.site)
    if start[0] != here and start not in driver.layout.handoffs:
        message = f"{plate.address} is out of the gripper's reach. An operator must move it"
        raise Unmet("at_device", message, path=("labware",))
    driver.check_labware(containers, {plate.labware_id})
    liquid.require_free_heads(containers)
    if device_id == here:
        site = to_site or free_site(containers, plate, sites_for(containers, plate, magnets=False))
    else:
        site = reach[device_id]
    if start == (device_id, site):
        raise Unmet("site_free", f"{plate.address} is already at {site}")
    # The ledger refuses a site that the deck lacks, or that does not take the plate.
    if device_id != here or site in sites_for(containers, plate):
        check_carry(driver.layout, containers, plate, driver.layout.holder(device_id, site))
    effect = MoveLabware(plate.labware_id, device_id, site)
    return [Step("move_plate", 2 * GRIP_S, (device_id, site), effects=[effect])]


def plan_lid(
    driver: LayoutHandler,
    containers: Containers,
    labware: str,
    lid: Literal["open", "closed"],
    to_site: str | None,
) -> list[Step]:
    plate, here = containers.find(labware).labware, driver.device_id
    if to_site and lid == "closed":
        raise Invalid("to_site", message="it is only for opening", value=to_site)
    if to_site and to_site not in (sites := _lid_sites(driver, containers, plate)):
        raise Invalid("to_site", message=f"the lid fits on: {', '.join(sites)}", value=to_site)
    driver.check_labware(containers, {plate.labware_id})
    if plate.position.lid == lid:
        raise Unmet("lid", f"{plate.address} is already {lid}", value=lid)
    if driver.layout.lid_of(plate.type.type_id) is None:
        message = f"PyLabRobot has no lid for a {plate.type.type_id}. An operator must handle it"
        raise Unmet("container_type", message)
    liquid.require_free_heads(containers)
    if lid == "open":
        site = to_site or free_site(containers, plate, _lid_sites(driver, containers, plate))
    elif plate.position.lid_at and plate.position.lid_at[0] == here:
        site = plate.position.lid_at[1]
    else:
        raise Unmet(
            "lid",
            f"the lid of {plate.address} is not on this deck. An operator must put it on, and say "
            "so with set_container",
        )
    effect = SetLid(plate.labware_id, lid, (here, site) if lid == "open" else None)
    return [Step("move_lid", 2 * GRIP_S, site, effects=[effect])]


def _lid_sites(driver: LayoutHandler, containers: Containers, plate: Labware) -> list[str]:
    sites = sites_for(containers, plate, magnets=False)
    return [site for site in sites if not is_adapter(driver.layout.holders[site])]
