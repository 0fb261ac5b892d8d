"""The history of plans, and one plan, with its recovery if it is paused."""

from benchgate.api.plans import PlanAccount
from benchgate.api.timeline import PlanTimeline
from benchgate.lab.computing import off_loop_if
from benchgate.lab.plans.timeline import FEW_STEPS
from benchgate.model.chunked_json import to_builtins
from benchgate.model.chunks import is_big
from benchgate.model.plans.definition import SMALL_VALUES, PlanStep
from benchgate.model.plans.manual import change_lines
from benchgate.model.plans.state import FINISHED, NEED_A_PERSON, TROUBLED
from benchgate.present.plans import preview_sections
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.readings import readings_of
from benchgate.serve.console.recovery import recovery_of
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.timeline import chart_of
from benchgate.serve.console.wording import visible

PAGE = 25
STEPS_PAGE = 50
MAX_PREVIEWED = 1000


async def history(context: PageContext, lab: Situation) -> View:
    query = context.asked("query") or ""
    page = await context.call(
        "search_plans", query=query, limit=PAGE, cursor=context.asked("cursor")
    )
    return View("plans.html", page=page, query=query)


async def plan(context: PageContext, lab: Situation) -> View:
    timeline: PlanTimeline = await context.call("inspect_plan", plan_id=context.subject)
    cursor = context.asked("cursor") or str(_page_at_work(timeline))
    account: PlanAccount = await context.call(
        "get_plan", plan_id=context.subject, limit=STEPS_PAGE, cursor=cursor
    )
    found = account
    if account.finished_at and int(cursor):  # Results come with the first page.
        found = await context.call("get_plan", plan_id=context.subject, limit=1)
    runs = {
        step.id: await context.call("inspect_execution", run_id=step.run_id)
        for step in account.current
        if step.run_id
    }
    troubled, recovery = [step for step in account.current if step.status in TROUBLED], None
    if account.status == "paused":
        broken_off = [runs[step.id] for step in troubled if step.id in runs]
        used = (device.device_id for device in account.devices)
        earlier = {step.run_id: step.earlier_run_ids for step in troubled if step.run_id}
        recovery = await recovery_of(context, lab, broken_off, used, earlier)
    shown = [step.id for step in (*account.steps, *account.current)]
    written = (await context.call("list_plan_steps", plan_id=account.plan_id, step_ids=shown)).steps
    waiting = {step.id: written[step.id] for step in account.current if step.status == "waiting"}
    return View(
        "plan.html",
        changes=await off_loop_if(is_big(waiting, SMALL_VALUES), _changes, waiting),
        plan=account,
        found=found,
        timeline=timeline,
        chart=await off_loop_if(len(timeline.steps) > FEW_STEPS, chart_of, timeline),
        timed={step.id: step for step in timeline.steps[int(cursor) : int(cursor) + STEPS_PAGE]},
        held_up=[step for step in timeline.steps if step.waiting_for],
        counting=[s for s in timeline.steps if s.kind == "wait" and s.status == "running"],
        first=int(cursor),
        per_page=STEPS_PAGE,
        written=written,
        runs=runs,
        troubled=troubled,
        unlisted=sum(account.counts.get(status, 0) for status in NEED_A_PERSON)
        - sum(step.status in NEED_A_PERSON for step in account.current),
        recovery=recovery,
        readings=await readings_of(context, plan_id=account.plan_id),
    )


def _page_at_work(timeline: PlanTimeline) -> int:
    """The index of the first step on the page that has the present work."""
    left = [i for i, step in enumerate(timeline.steps) if step.status not in FINISHED]
    begun = (i for i in left if timeline.steps[i].status != "pending")
    index = 0 if timeline.now_s is None else next(begun, left[0] if left else 0)
    return index - index % STEPS_PAGE


async def resume(context: PageContext, form: Form) -> Done | View:
    """A plan resumes only as it was previewed. A preview is also the answer to a refusal."""
    await context.require("resume_plan")
    if not (accept := form.text("accept")):
        return await check_resume(context, form)
    form = form.group("previewed")
    return await or_new_preview(_resume(context, form, accept), check_resume, context, form)


async def _resume(context: PageContext, form: Form, accept: str) -> Done:
    arguments = arguments_for("resume_plan", _choice(form) | {"accept": accept})
    account = await context.call("resume_plan", **arguments)
    return Done(f"The plan is {account.status.replace('_', ' ')}.")


async def check_resume(context: PageContext, form: Form, *, changed: bool = False) -> View:
    asked = _choice(form)
    if step_id := form.text("skip"):
        asked |= {"choice": "skip", "step_id": step_id}
    arguments = arguments_for("check_resume", asked)
    preview = await context.call("check_resume", **arguments, limit=MAX_PREVIEWED)
    return View(
        "parts/resume.html",
        preview=preview,
        sections=list(preview_sections(to_builtins(preview))),
        changed=changed,
        asked=asked,
        blocking=preview.refusal and preview.refusal.details.get("step_id"),
    )


def _choice(form: Form) -> dict[str, str]:
    return {name: form.text(name) for name in ("plan_id", "choice", "step_id")}


def _changes(steps: dict[str, PlanStep]) -> dict[str, str]:
    return {name: visible("\n".join(change_lines(step))) for name, step in steps.items()}
