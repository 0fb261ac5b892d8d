"""Fetching labware to be drawn: as it is, and as some work would leave it."""

from collections.abc import Sequence
from typing import NamedTuple

from benchgate.api.containers import LabwarePage
from benchgate.model.ledger.views import ContainerView, Forecast, LabwareMap
from benchgate.serve.console.page import PageContext
from benchgate.serve.console.plates import Plate, share_liquids

MAX_LISTED = 200
MAX_PREVIEWS = 24


class Drawn(NamedTuple):
    view: ContainerView
    plate: Plate


class Preview(NamedTuple):
    forecast: Forecast
    plate: Plate | None
    """None if the labware is not loaded, or there is too much of it to draw or to list."""
    changed: Sequence[str] = ()
    """The wells that change."""


async def loaded(context: PageContext, device_id: str | None = None) -> list[LabwareMap]:
    """The first of it. A page is made on the lab's loop, and a stop must not wait for a store."""
    page: LabwarePage = await context.call("list_containers", device_id=device_id, limit=MAX_LISTED)
    return page.labware


async def drawn(context: PageContext, labware: str) -> Drawn:
    """`labware` is the id, the address or the barcode of a whole piece."""
    view = await context.call("get_container", container_id=labware)
    return Drawn(view, Plate.of(view))


async def previews(context: PageContext, forecasts: Sequence[Forecast]) -> list[Preview]:
    present = {each.container_id for each in await loaded(context)} if forecasts else set()
    found = [
        await _preview(context, forecast)
        if forecast.container_id in present and number < MAX_PREVIEWS
        else Preview(forecast, None)
        for number, forecast in enumerate(forecasts)
    ]
    share_liquids([(each.plate, each.changed) for each in found if each.plate])
    return found


async def _preview(context: PageContext, forecast: Forecast) -> Preview:
    if forecast.unlisted_wells:  # A drawing would show those wells as unchanged.
        return Preview(forecast, None)
    _, now = await drawn(context, forecast.container_id)
    changed = {name for group in forecast.contents for name in now.wells_in(group)}
    after = Plate(now.kind, [*now.groups, *forecast.contents])
    return Preview(forecast, after, [name for name in now.wells if name in changed])
