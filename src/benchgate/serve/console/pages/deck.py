"""The decks, and loading more labware."""

from benchgate.api.containers import Decks
from benchgate.serve.console.labware import Drawn, drawn, loaded
from benchgate.serve.console.labware_types import type_choices
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Situation

DECK_PAGE = 60


async def deck(context: PageContext, lab: Situation) -> View:
    sites = (await context.call("list_decks")).sites
    page = await context.call("list_containers", limit=DECK_PAGE, cursor=context.asked("cursor"))
    whole = not (page.next_cursor or context.asked("cursor"))
    on: dict[str | None, list[Drawn]] = {name: [] for name in sites if sites[name] and whole}
    for each in page.labware:
        labware = await drawn(context, each.container_id)
        on.setdefault(labware.view.device_id, []).append(labware)
    decks = [(device, on[name]) for name, device in lab.devices.items() if name in on]
    decks.sort(key=lambda deck: -len(deck[1]))
    gone = await context.call(
        "search_labware", unloaded=True, limit=10, cursor=context.asked("gone")
    )
    count = None if whole else (await context.call("search_labware", limit=1)).count - gone.count
    return View(
        "deck.html",
        decks=decks,
        sites=sites,
        whole=whole,
        count=count,
        cursor=page.next_cursor,
        gone=gone,
    )


async def load(context: PageContext, lab: Situation) -> View:
    types = (await context.call("list_labware_types", device_id=context.subject)).types
    decks: Decks = await context.call("list_decks")
    sites, taken = decks.sites[context.subject], decks.taken[context.subject]
    fitting = (kind for kind in types if not sites or any(site.takes(kind) for site in sites))
    return View(
        "load.html",
        device=lab.devices[context.subject],
        types=type_choices(fitting, {each.type_id for each in await loaded(context)}),
        free=[site for site in sites if site.name not in taken],
    )
