"""The decks, one piece of labware with its wells, loading more, and where a sample went."""

from msgspec import to_builtins

from benchgate.model.ledger.labware import Site
from benchgate.model.readings import is_reading
from benchgate.serve.console.charts import heat_map
from benchgate.serve.console.labware import Drawn, drawn, loaded
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.visit import View, Visit

DECK_PAGE = 60
HISTORY_PAGE = 16
RUNS_SEARCHED = 25
"""How many of labware's latest runs are looked through for readings."""


async def deck(visit: Visit, lab: Situation) -> View:
    sites = await _sites(visit)
    page = await visit.call("list_containers", limit=DECK_PAGE, cursor=visit.asked("cursor"))
    whole = not (page.next_cursor or visit.asked("cursor"))
    on: dict[str | None, list[Drawn]] = {name: [] for name in sites if sites[name] and whole}
    for each in page.labware:
        labware = await drawn(visit, each.container_id)
        on.setdefault(labware.view.device_id, []).append(labware)
    decks = [(device, on[name]) for name, device in lab.devices.items() if name in on]
    decks.sort(key=lambda deck: -len(deck[1]))
    gone = await visit.call("list_containers", unloaded=True, limit=10, cursor=visit.asked("gone"))
    return View(
        "deck.html", decks=decks, sites=sites, whole=whole, cursor=page.next_cursor, gone=gone
    )


async def load(visit: Visit, lab: Situation) -> View:
    types = (await visit.call("list_labware_types", device_id=visit.subject)).types
    sites = (await _sites(visit))[visit.subject]
    taken = {each.site for each in await loaded(visit, visit.subject)}
    fitting = (kind for kind in types if not sites or any(site.takes(kind) for site in sites))
    return View(
        "load.html",
        device=lab.devices[visit.subject],
        types=[kind for kind in fitting if kind.kind != "head"],
        free=[site for site in sites if site.name not in taken],
    )


async def labware(visit: Visit, lab: Situation) -> View:
    view, plate = await drawn(visit, visit.subject)
    well = None
    if name := visit.asked("well"):
        well = await visit.call("get_container", container_id=f"{view.labware_id}/{name}")
    trace = await visit.call(
        "trace_sample",
        container_id=(well or view).container_id,
        limit=HISTORY_PAGE,
        cursor=visit.asked("cursor"),
    )
    uses = await visit.call("search_executions", query=view.labware_id, limit=RUNS_SEARCHED)
    readings = [run for run in uses.runs if is_reading(to_builtins(run))]
    fitting = {
        device_id: [site.name for site in sites if site.takes(view.type)]
        for device_id, sites in (await _sites(visit)).items()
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


async def sample(visit: Visit, lab: Situation) -> View:
    name, cursor = visit.asked("name") or "", visit.asked("cursor")
    trace = await visit.call("trace_sample", sample_id=name, limit=HISTORY_PAGE, cursor=cursor)
    return View("sample.html", name=name, trace=trace)


async def _sites(visit: Visit) -> dict[str, list[Site]]:
    sites: dict[str, list[Site]] = (await visit.call("list_decks")).sites
    return sites
