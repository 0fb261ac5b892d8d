"""The decks, one piece of labware with its wells, loading more, and where a sample went."""

from msgspec import to_builtins

from benchgate.model.ledger.labware_type import Site
from benchgate.model.readings import is_reading
from benchgate.serve.console.charts import heat_map
from benchgate.serve.console.labware import Drawn, drawn, loaded
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Situation

DECK_PAGE = 60
HISTORY_PAGE = 16
RUNS_SEARCHED = 25
"""How many of labware's latest runs are looked through for readings."""


async def deck(context: PageContext, lab: Situation) -> View:
    sites = await _sites(context)
    page = await context.call("list_containers", limit=DECK_PAGE, cursor=context.asked("cursor"))
    whole = not (page.next_cursor or context.asked("cursor"))
    on: dict[str | None, list[Drawn]] = {name: [] for name in sites if sites[name] and whole}
    for each in page.labware:
        labware = await drawn(context, each.container_id)
        on.setdefault(labware.view.device_id, []).append(labware)
    decks = [(device, on[name]) for name, device in lab.devices.items() if name in on]
    decks.sort(key=lambda deck: -len(deck[1]))
    gone = await context.call(
        "list_containers", unloaded=True, limit=10, cursor=context.asked("gone")
    )
    return View(
        "deck.html", decks=decks, sites=sites, whole=whole, cursor=page.next_cursor, gone=gone
    )


async def load(context: PageContext, lab: Situation) -> View:
    types = (await context.call("list_labware_types", device_id=context.subject)).types
    sites = (await _sites(context))[context.subject]
    taken = {each.site for each in await loaded(context, context.subject)}
    fitting = (kind for kind in types if not sites or any(site.takes(kind) for site in sites))
    return View(
        "load.html",
        device=lab.devices[context.subject],
        types=[kind for kind in fitting if kind.kind != "head"],
        free=[site for site in sites if site.name not in taken],
    )


async def labware(context: PageContext, lab: Situation) -> View:
    view, plate = await drawn(context, context.subject)
    well = None
    if name := context.asked("well"):
        well = await context.call("get_container", container_id=f"{view.labware_id}/{name}")
    trace = await context.call(
        "trace_sample",
        container_id=(well or view).container_id,
        limit=HISTORY_PAGE,
        cursor=context.asked("cursor"),
    )
    uses = await context.call("search_executions", query=view.labware_id, limit=RUNS_SEARCHED)
    readings = [run for run in uses.runs if is_reading(to_builtins(run))]
    fitting = {
        device_id: [site.name for site in sites if site.takes(view.type)]
        for device_id, sites in (await _sites(context)).items()
    }
    return View(
        "labware.html",
        view=view,
        plate=plate,
        well=well,
        trace=trace,
        readings=readings,
        heat=heat_map(readings[0].result["values"]) if readings else None,
        fitting=fitting,
    )


async def sample(context: PageContext, lab: Situation) -> View:
    name, cursor = context.asked("name") or "", context.asked("cursor")
    trace = await context.call("trace_sample", sample_id=name, limit=HISTORY_PAGE, cursor=cursor)
    return View("sample.html", name=name, trace=trace)


async def _sites(context: PageContext) -> dict[str, list[Site]]:
    sites: dict[str, list[Site]] = (await context.call("list_decks")).sites
    return sites
