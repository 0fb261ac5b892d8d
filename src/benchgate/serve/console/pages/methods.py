"""The lab's methods: the form of one, its rehearsal with the loading list, and running it."""

from benchgate.api.methods import MethodAccount
from benchgate.api.plans import PlanForecast
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.serve.console.actions import among_the_arguments
from benchgate.serve.console.fields import fields_of
from benchgate.serve.console.forms import Form, typed
from benchgate.serve.console.labware import loaded, previews
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import url


async def page(context: PageContext, lab: Situation) -> View:
    return View("methods.html", methods=(await context.call("list_methods")).methods)


async def method(context: PageContext, lab: Situation) -> View:
    account = await _account(context)
    return View(
        "method.html",
        method=account,
        fields=fields_of(account.input_schema or {}, ("arguments",)),
        labware=await loaded(context),
    )


async def check(context: PageContext, form: Form) -> View:
    account = await _account(context)
    with among_the_arguments():
        forecast: PlanForecast = await context.call("check_plan", plan=_plan(account, form))
    plates = await previews(context, forecast.final if forecast.ok else [])
    return View("parts/rehearsal.html", method=account, forecast=forecast, plates=plates)


async def run(context: PageContext, form: Form) -> Done:
    account = await _account(context)
    if form.text("sha256") != account.sha256:
        message = f"{account.name} has been edited since it was rehearsed. Rehearse it again."
        raise Refusal("revision_conflict", message)
    plan = await context.call(
        "submit_plan", plan=_plan(account, form), idempotency_key=form.text("key")
    )
    return Done(go=url("/plans", plan.plan_id))


async def _account(context: PageContext) -> MethodAccount:
    account: MethodAccount = (await context.call("list_methods", name=context.subject)).methods[0]
    return account


def _plan(account: MethodAccount, form: Form) -> JsonObject:
    arguments = typed(form.fields.get("arguments"), account.input_schema) or {}
    return {"name": account.name, "steps": [{"method": account.name, "arguments": arguments}]}
