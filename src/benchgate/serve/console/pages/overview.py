"""The first page, with what needs a person, and the pages of an approval and of the fleet."""

import asyncio

from benchgate.model.device import DeviceSummary
from benchgate.serve.console.labware import drawn, previews
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.remedies import button_for
from benchgate.serve.console.situation import Situation, is_remote
from benchgate.serve.console.wording import units_of

LATEST_RUNS = 6
MAX_PLANS = 100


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
    heads = {
        need.need_id: await drawn(context, need.remedy.target)
        for need in lab.needs.needs
        if need.kind == "tips" and not need.bench and need.remedy and need.remedy.target
    }
    latest = await context.call("list_executions", limit=LATEST_RUNS)
    unended, running = await context.call("search_plans", unended=True, limit=MAX_PLANS), []
    for plan in unended.plans:
        await asyncio.sleep(0)  # Each may have thousands of steps under way.
        account = await context.call("get_plan", plan_id=plan.plan_id, limit=0)
        running += [account] if account.status in ("running", "cancel_requested") else []
    return View(
        "overview.html",
        active=active,
        units=units,
        heads=heads,
        button_for=button_for,
        runs=latest.runs,
        running=running,
        unlisted=unended.total - len(unended.plans),
    )


async def approval(context: PageContext, lab: Situation) -> View:
    asked = await context.call("get_approval", approval_id=context.subject)
    waits = asked.status in ("pending", "approved")
    capability = await lab.capability(context, asked.device_id, asked.capability_id)
    return View(
        "approval.html",
        asked=asked,
        capability=capability,
        units=units_of(capability.input_schema) if capability else {},
        plates=await previews(context, asked.effects) if waits else [],
        waits=waits,
    )


async def benches(context: PageContext, lab: Situation) -> View:
    devices: dict[str, list[DeviceSummary]] = {}
    for device in await context.across_benches().call("list_devices"):
        if is_remote(device.device_id):
            devices.setdefault(device.device_id.partition(":")[0], []).append(device)
    return View("benches.html", fleet=lab.fleet, devices=devices)


async def blank(context: PageContext, lab: Situation) -> View:
    """The frame alone. A page that was not found refreshes itself from this."""
    return View("page.html")


async def nowhere(context: PageContext, lab: Situation) -> View:
    return View("missing.html", why="The console has no page at this address.")
