"""The Magnetic Module of an OT-2.

The ledger holds beads back only at a site that has a magnet. So the module has two sites, and
raising its magnets moves its plate to the second.
"""

from typing import Annotated, Any

from benchgate.drivers.handling.inputs import generated, omissible
from benchgate.drivers.opentrons.handler.base import DeckDriver
from benchgate.drivers.opentrons.handler.catalogue import catalogue
from benchgate.drivers.opentrons.handler.loading import module_id
from benchgate.drivers.opentrons.handler.slots import Slots
from benchgate.drivers.opentrons.protocols.sites import ENGAGED
from benchgate.sdk import (
    Containers,
    Invalid,
    Limit,
    MoveLabware,
    Quantity,
    Run,
    Step,
    Unit,
    Unknown,
    Unmet,
)

_SWITCH_S = 5.0
_HIGHEST_MM = {"magneticModuleV1": 20, "magneticModuleV2": 22.5}


def capabilities(slots: Slots, deadline_s: float) -> dict[str, Any]:
    if not (found := slots.of_kind("magnets")):
        return {}
    limit = Limit(min=0, max=_HIGHEST_MM[slots.module_models[found[0]]], source="Opentrons")
    raised = Annotated[float, Unit("mm"), limit, Quantity("magnet_height")]
    height = omissible(raised, description="Above the plate's base")
    shared: dict[str, Any] = {"does": ["move_labware"], "sees_deck": True, "deadline_s": deadline_s}
    shared["completion"] = "The module reports that its magnets are there."

    def up(driver: DeckDriver, containers: Containers, height_mm: float | None) -> list[Step]:
        return plan(driver, containers, engaged=True, height_mm=height_mm)

    def down(driver: DeckDriver, containers: Containers) -> list[Step]:
        return plan(driver, containers, engaged=False)

    return {
        "engage_magnet": generated(
            _engage, {"height_mm": height}, {"height_mm": None}, prepare=up, **shared
        ),
        "disengage_magnet": generated(_disengage, {}, prepare=down, **shared),
    }


def plan(
    driver: DeckDriver, containers: Containers, *, engaged: bool, height_mm: float | None = None
) -> list[Step]:
    (slot,) = driver.slots.of_kind("magnets")
    standing, site = driver.deck(containers).by_slot.get(slot), slot + ENGAGED * engaged
    if engaged and not standing:
        raise Unmet("container_exists", f"there is no plate on the Magnetic Module in {slot}")
    if standing and engaged and height_mm is None:
        type_id = standing.labware.type.type_id
        if not (height_mm := catalogue().labware[type_id].magnet_mm):
            raise Invalid("height_mm", message=f"Opentrons gives none for a {type_id}")
    effects = []
    if standing and standing.labware.position.site != site:
        effects.append(MoveLabware(standing.labware.labware_id, driver.device_id, site))
    data = {"slot": slot, "site": site, "height_mm": height_mm}
    return [Step("engage" if engaged else "disengage", _SWITCH_S, data, effects=effects)]


async def switch(driver: DeckDriver, run: Run) -> None:
    (step,) = run.steps
    slot, engaged = step.data["slot"], step.name == "engage"
    params = {"moduleId": module_id(slot)} | ({"height": step.data["height_mm"]} if engaged else {})
    async with driver.working(run) as work:
        await work.step(step, [(f"magneticModule/{step.name}", params)])
        if (await driver.read(slot)).engaged != engaged and (step.data["height_mm"] or not engaged):
            raise Unknown(f"The magnets were told to {step.name}, and do not read so.")
        await driver.take_time(run, step.duration_s)


async def _engage(driver: DeckDriver, run: Run, height_mm: float | None) -> None:
    """Raise the magnets under the plate on the Magnetic Module, by default to the height for its
    type. Its beads then stay behind when liquid is drawn. They need minutes to settle."""
    await switch(driver, run)


async def _disengage(driver: DeckDriver, run: Run) -> None:
    """Lower the magnets of the Magnetic Module."""
    await switch(driver, run)
