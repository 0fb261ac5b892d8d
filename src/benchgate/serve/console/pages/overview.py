"""The first page: what needs a person, and then each device."""

from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import units_of

LATEST_RUNS = 6


async def overview(context: PageContext, lab: Situation) -> View:
    devices = lab.devices.values()
    active = {
        d.id: await context.call("inspect_execution", run_id=d.run_id) for d in devices if d.run_id
    }
    units = {
        d.id: units_of((await context.call("describe_device", device_id=d.id)).state_schema)
        for d in devices
        if d.account.state.observation
    }
    latest = await context.call("list_executions", limit=LATEST_RUNS)
    return View("overview.html", active=active, units=units, runs=latest.runs)


async def blank(context: PageContext, lab: Situation) -> View:
    """Only what is around every page, which is all that a page that is not there keeps live."""
    return View("page.html")


async def nowhere(context: PageContext, lab: Situation) -> View:
    return View("missing.html", why="The console has no page at this address.")
