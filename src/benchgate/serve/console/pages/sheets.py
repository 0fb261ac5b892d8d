"""Saying what wells hold with a sample sheet that is uploaded or pasted: preview, then import."""

import asyncio
from typing import NamedTuple

from benchgate.api.containers import Imported
from benchgate.model.data import JsonObject
from benchgate.model.ledger.sample_views import SampleView
from benchgate.model.ledger.views import WellGroup
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal, Violation, violated
from benchgate.model.sheets.entering import LabwareChange
from benchgate.model.sheets.pasted import Block, has_headings, head_of, with_wells
from benchgate.model.sheets.sheet import SampleSheet
from benchgate.model.sheets.wells import WellChange
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form
from benchgate.serve.console.labware import MAX_PREVIEWS, drawn
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.plates import Plate
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.uploads import text_of
from benchgate.serve.console.wording import url

ROLES = {
    "well": "Well",
    "sample": "Sample",
    "volume": "Volume",
    "concentration": "Concentration",
    "unit": "Unit of concentration",
    "volume unit": "Unit of volume",
    "labware": "Labware",
    "barcode": "Plate's barcode",
    "row": "Well's row",
    "column": "Well's column",
    "phase": "Phase",
}
_CHOICES = ("unit", "concentration_unit", "volume_ul", "well_order", "decimal_mark", "layout")
_ADVICE = {
    "columns": "Choose what each column is, above its cells.",
    "ignore": "A column can be left out, above its cells.",
    "map": "Choose the labware that it means.",
    "unit": "Choose the unit of volume.",
    "concentration_unit": "Fill in the unit of concentration.",
    "volume_ul": "Fill in the volume of such wells, or choose the column that has it.",
    "well_order": "Choose how numbered wells count.",
    "decimal_mark": "Choose the decimal mark.",
}


class Changed(NamedTuple):
    change: LabwareChange
    before: Plate | None = None
    after: Plate | None = None


async def page(context: PageContext, lab: Situation) -> View:
    named = context.asked("labware")
    view = await context.call("get_container", container_id=named) if named else None
    return View("sheet.html", view=view)


async def check(context: PageContext, form: Form, *, changed: bool = False) -> View:
    sheet, block = await _sheet(context, form)
    as_pasted = block.as_pasted if block else str
    checked: Imported | None = None
    problems: list[JsonObject] = []
    try:
        checked = await context.call("check_contents", **sheet)
    except Refusal as refusal:
        if not (problems := refusal.details.get("problems", [])):
            raise
    said = SampleSheet(
        **{key: sheet[key] for key in ("text", "columns", "measured")}, ignore=(*sheet["ignore"],)
    )
    unknown = [
        each["value"] for each in problems if each.get("parameter") == "map" and "value" in each
    ]
    names = dict.fromkeys(unknown, "") | sheet["map"]
    found = (await context.call("search_labware", limit=200)).labware if names else []
    return View(
        "parts/sheet_preview.html",
        form=form,
        checked=checked,
        changed=changed,
        problems=[_in_words(each | {"message": as_pasted(each["message"])}) for each in problems],
        is_cut=len(problems) >= MAX_VIOLATIONS,
        skipped=[as_pasted(each.message) for each in checked.skipped] if checked else [],
        is_list=bool(form.text("cells")) and not block,
        asked={each.get("parameter") for each in problems},
        head=await asyncio.to_thread(head_of, said),
        roles=ROLES,
        assigned=dict(_assigned(form)),
        names=names,
        loaded=[each for each in found if each.device_id],
        labware=[
            await _changed(context, each) if number < MAX_PREVIEWS else Changed(each)
            for number, each in enumerate(checked.changes if checked else [])
        ],
    )


async def enter(context: PageContext, form: Form) -> View | Done:
    await context.require("import_contents")
    return await or_new_preview(_import(context, form), check, context, form, "revision_conflict")


async def _import(context: PageContext, form: Form) -> Done:
    sheet, _ = await _sheet(context, form)
    done: Imported = await context.call(
        "import_contents",
        **sheet,
        preview_id=form.text("preview_id"),
        note=form.text("note").strip() or None,
    )
    if form.text("stay"):
        return Done("The sample sheet has been recorded.")
    is_one = len(done.changes) == 1
    return Done(go=url("/labware", done.changes[0].container_id) if is_one else "/deck")


async def _sheet(context: PageContext, form: Form) -> tuple[JsonObject, Block | None]:
    text, name = form.text("pasted"), "pasted cells"
    if bool(form.upload) == bool(text.strip()):
        fault = "give a file or cells, not both" if form.upload else "choose a file, or paste"
        raise violated("invalid_arguments", [Violation(("file",), fault)])
    if form.upload:
        text = await text_of(form.upload, form.text("sheet"), form.text("hidden_rows"))
        name = form.upload.name[:100]
    block = None
    if (heading := form.text("cells")) and not await asyncio.to_thread(has_headings, text):
        kind = (await context.call("get_container", container_id=form.text("container_id"))).type
        block = await asyncio.to_thread(
            with_wells, text, heading, form.text("corner"), kind.rows, kind.columns
        )
    columns: dict[str, str] = {}
    for heading, role in _assigned(form):
        if role != "ignore" and columns.setdefault(role, heading) != heading:
            fault = f"Both {columns[role]!r} and {heading!r} are chosen as the {role}. Choose one."
            raise Refusal("invalid_arguments", fault)
    choices = {key: form.text(key) for key in (*_CHOICES, "container_id")}
    sheet = arguments_for("check_contents", choices) | {
        "text": block.text if block else text,
        "name": name,
        "measured": bool(form.text("measured")),
        "columns": columns,
        "ignore": [heading for heading, role in _assigned(form) if role == "ignore"],
        "map": dict(_pairs(form, "map", "name", "labware")),
    }
    return sheet, block


def _assigned(form: Form) -> list[tuple[str, str]]:
    return _pairs(form, "columns", "heading", "role")


def _pairs(form: Form, field: str, key: str, value: str) -> list[tuple[str, str]]:
    return [(name, chosen) for name, chosen in form.pairs(field, key, value) if chosen]


def _in_words(problem: JsonObject) -> str:
    """The lab's advice names parameters, where this page has fields."""
    fault, *rest = problem["message"].removesuffix(".").split(". ")
    if advice := _ADVICE.get(problem.get("parameter", ""), ""):
        rest = [each for each in rest if "`" not in each and "HEADING" not in each]
        fault = fault.replace("`volume_ul`", "volume").partition(", so leave out")[0]
    return f"{'. '.join([fault[:1].upper() + fault[1:], *rest])}. {advice}".strip()


async def _changed(context: PageContext, change: LabwareChange) -> Changed:
    _, now = await drawn(context, change.container_id)
    groups = (_group(name, well, now.wells[name]) for name, well in change.wells.items())
    return Changed(change, now, Plate(now.kind, [*now.groups, *groups]))


def _group(name: str, change: WellChange, before: WellGroup) -> WellGroup:
    samples = before.samples if change.volume_ul else ()
    if change.samples is not None:
        samples = tuple(SampleView(each.sample_id, phase=each.phase) for each in change.samples)
    return WellGroup(wells=name, volume_ul=change.volume_ul, samples=samples)
