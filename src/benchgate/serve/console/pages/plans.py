"""The history of plans, and one plan, with its recovery if it is paused."""

from benchgate.api.plans import PlanAccount
from benchgate.model.plans.state import TROUBLED
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.recovery import recovery_of
from benchgate.serve.console.situation import Situation

PAGE = 25
STEPS_PAGE = 50


async def history(context: PageContext, lab: Situation) -> View:
    query = context.asked("query") or ""
    page = await context.call(
        "search_plans", query=query, limit=PAGE, cursor=context.asked("cursor")
    )
    return View("plans.html", page=page, query=query)


async def plan(context: PageContext, lab: Situation) -> View:
    account: PlanAccount = await context.call(
        "get_plan", plan_id=context.subject, limit=STEPS_PAGE, cursor=context.asked("cursor")
    )
    runs = {
        step.id: await context.call("inspect_execution", run_id=step.run_id)
        for step in account.current
        if step.run_id
    }
    troubled, recovery = [step for step in account.current if step.status in TROUBLED], None
    if account.status == "paused":
        broken_off = [runs[step.id] for step in troubled if step.id in runs]
        used = (device.device_id for device in account.devices)
        recovery = await recovery_of(context, lab, broken_off, used)
    shown = [step.id for step in (*account.steps, *account.current)]
    written = (await context.call("list_plan_steps", plan_id=account.plan_id, step_ids=shown)).steps
    return View(
        "plan.html",
        plan=account,
        written=written,
        runs=runs,
        troubled=troubled,
        recovery=recovery,
    )
