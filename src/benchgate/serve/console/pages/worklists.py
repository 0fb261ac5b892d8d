"""Uploading a worklist: its page, its preview, and running it."""

from benchgate.api.plans import WorklistCheck
from benchgate.lab.plans.worklists import ACTION
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Violation, violated
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form
from benchgate.serve.console.labware import loaded, previews
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.uploads import text_of
from benchgate.serve.console.wording import url

MAX_ROWS_SHOWN = 100
_CHOICES = ("device_id", "unit", "ignore", "well_order", "decimal_mark")


async def page(context: PageContext, lab: Situation) -> View:
    able = [
        device
        for device in lab.devices.values()
        if await lab.capability(context, device.id, f"{device.summary.model_id}.{ACTION}")
    ]
    labware = [each for device in able for each in await loaded(context, device.id)]
    return View("worklist.html", able=able, labware=labware)


async def check(context: PageContext, form: Form) -> View:
    worklist = await _worklist(form)
    checked: WorklistCheck = await context.call("check_worklist", **worklist, limit=MAX_ROWS_SHOWN)
    device = await context.call("describe_device", device_id=worklist["device_id"])
    plates = await previews(context, checked.forecast.final if checked.forecast else [])
    return View("parts/preview.html", checked=checked, device=device, plates=plates)


async def run(context: PageContext, form: Form) -> Done:
    plan = await context.call(
        "submit_worklist",
        **await _worklist(form),
        name=form.upload and form.upload.name[:200],
        again=bool(form.text("again")),
        idempotency_key=form.text("key"),
    )
    return Done(go=url("/plans", plan.plan_id))


async def _worklist(form: Form) -> JsonObject:
    if form.upload is None:
        raise violated("invalid_arguments", [Violation(("file",), "choose a file")])
    rows = (Form(row, None) for row in form.rows("map") if isinstance(row, dict))
    return arguments_for("check_worklist", {name: form.text(name) for name in _CHOICES}) | {
        "text": await text_of(form.upload, form.text("sheet")),
        "map": {row.text("name"): row.text("labware") for row in rows if row.text("name")},
    }
