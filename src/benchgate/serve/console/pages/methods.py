"""The lab's methods: the form of one, its rehearsal with the loading list, and running it."""

from collections.abc import Collection

from benchgate.api.methods import MethodAccount
from benchgate.api.plans import PlanForecast
from benchgate.model.data import JsonObject
from benchgate.serve.console.actions import among_the_arguments
from benchgate.serve.console.fields import fields_of
from benchgate.serve.console.forms import Form, typed
from benchgate.serve.console.labware import loaded, previews
from benchgate.serve.console.loading import loading_of, require_ticks, ticked_in, top_up
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import url


async def page(context: PageContext, lab: Situation) -> View:
    methods = (await context.call("list_methods")).methods
    return View("methods.html", methods=methods, protocols=await context.call("list_lab_protocols"))


async def method(context: PageContext, lab: Situation) -> View:
    account = await _account(context)
    return View(
        "method.html",
        method=account,
        fields=fields_of(account.input_schema or {}, ("arguments",)),
        labware=await loaded(context),
    )


async def check(
    context: PageContext, form: Form, *, changed: bool = False, ticked: Collection[str] = ()
) -> View:
    account = await _account(context)
    with among_the_arguments():
        forecast: PlanForecast = await context.call("check_plan", plan=_plan(account, form))
    return View(
        "parts/rehearsal.html",
        path=url("/methods", account.name),
        forecast=forecast,
        changed=changed,
        loading=await loading_of(context, forecast.loading or [], ticked),
        plates=await previews(context, forecast.final if forecast.ok else []),
    )


async def topped_up(context: PageContext, form: Form) -> View:
    await top_up(context, form)
    return await check(context, form, ticked=ticked_in(form))


async def run(context: PageContext, form: Form) -> Done | View:
    """If it is no longer what was rehearsed, the answer is a new rehearsal."""
    await context.require("submit_plan")
    if not form.text("preview_id"):
        return await check(context, form)
    require_ticks(form)
    return await or_new_preview(_submit(context, form), check, context, form)


async def _submit(context: PageContext, form: Form) -> Done:
    plan = await context.call(
        "submit_plan",
        plan=_plan(await _account(context), form),
        idempotency_key=form.text("key"),
        preview_id=form.text("preview_id"),
    )
    return Done(go=url("/plans", plan.plan_id))


async def _account(context: PageContext) -> MethodAccount:
    account: MethodAccount = (await context.call("list_methods", name=context.subject)).methods[0]
    return account


def _plan(account: MethodAccount, form: Form) -> JsonObject:
    arguments = typed(form.fields.get("arguments"), account.input_schema) or {}
    return {"name": account.name, "steps": [{"method": account.name, "arguments": arguments}]}
