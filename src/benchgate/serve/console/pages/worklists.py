"""Uploading a worklist: its page, its preview, and running it."""

from benchgate.lab.plans.worklists import ACTION
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware_type import TIP_KINDS
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.model.tables.layout import RowProblem
from benchgate.model.worklists.rules import RULES
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form
from benchgate.serve.console.labware import loaded, previews
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.questions import SINGLE, Answers
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.uploads import text_of
from benchgate.serve.console.wording import url

MAX_ROWS_SHOWN = 100
_CHOICES = ("device_id", "ignore", "layout")


async def page(context: PageContext, lab: Situation) -> View:
    able = [
        device
        for device in lab.devices.values()
        if await lab.capability(context, device.id, f"{device.summary.model_id}.{ACTION}")
    ]
    labware = [each for device in able for each in await loaded(context, device.id)]
    roles = list(dict.fromkeys(rule.role for rule in RULES))
    return View("worklist.html", able=able, labware=labware, roles=roles, single=SINGLE)


async def check(context: PageContext, form: Form, *, changed: bool = False) -> View:
    device = await context.call("describe_device", device_id=form.text("device_id"))
    deck = await loaded(context, device.device_id)
    names = [str(each.address).partition("/")[2] for each in deck if each.kind not in TIP_KINDS]
    answers, checked = Answers(form, names), None
    try:
        worklist = await _worklist(form, answers)
    except Refusal as refusal:
        # Which sheet and which rows are meant is asked before there is any text to check.
        if not (asked := [n for n in ("sheet", "hidden_rows") if f"`{n}`" in refusal.message]):
            raise
        problems = [RowProblem(refusal.message.removeprefix("file: "), parameter=asked[0])]
    else:
        checked = await context.call("check_worklist", **worklist, limit=MAX_ROWS_SHOWN)
        problems = checked.problems
    questions, others = answers.questions(problems)
    final = checked.forecast.final if checked and checked.forecast else []
    return View(
        "parts/preview.html",
        checked=checked,
        changed=changed,
        questions=questions,
        problems=others,
        device=device,
        plates=await previews(context, final),
    )


async def run(context: PageContext, form: Form) -> Done | View:
    """If it is no longer what was previewed, the answer is a new preview."""
    await context.require("submit_worklist")
    if not form.text("preview_id"):
        return await check(context, form)
    return await or_new_preview(_submit(context, form), check, context, form)


async def _submit(context: PageContext, form: Form) -> Done:
    plan = await context.call(
        "submit_worklist",
        **await _worklist(form, Answers(form, ())),
        name=form.upload and form.upload.name[:200],
        again=bool(form.text("again")),
        idempotency_key=form.text("key"),
        preview_id=form.text("preview_id"),
    )
    return Done(go=url("/plans", plan.plan_id))


async def _worklist(form: Form, answers: Answers) -> JsonObject:
    if form.upload is None:
        raise violated("invalid_arguments", [Violation(("file",), "choose a file")])
    said = {name: form.text(name) for name in (*_CHOICES, *SINGLE)} | answers.single()
    text = await text_of(form.upload, said.pop("sheet"), said.pop("hidden_rows"))
    worklist = arguments_for("check_worklist", said)
    return worklist | {
        "text": text,
        "map": _pairs(form, "map", "name", "labware") | answers.keyed("map"),
        "columns": _pairs(form, "columns", "role", "heading") | answers.keyed("columns"),
        "ignore": [*worklist.get("ignore", ()), *answers.keyed("ignore")],
    }


def _pairs(form: Form, field: str, key: str, value: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, answer in form.pairs(field, key, value):
        if name and pairs.setdefault(name, answer) != answer:
            fault = f"{name!r} is given twice, with different answers"
            raise violated("invalid_arguments", [Violation((field,), fault)])
    return pairs
