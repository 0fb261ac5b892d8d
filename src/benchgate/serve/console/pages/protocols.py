"""One of the lab's existing protocols: checking it, loading the deck for it, and running it."""

from collections.abc import Collection, Mapping

from msgspec import to_builtins

from benchgate.api.plans import PlanForecast
from benchgate.api.protocols import LabProtocols, ProtocolCheck
from benchgate.model.data import JsonObject
from benchgate.model.ledger.statements import Load
from benchgate.model.plans.loading import ToLoad, WellsToFill
from benchgate.model.protocols import calling_step
from benchgate.model.refusal import Violation, not_found, violated
from benchgate.serve.console.forms import Form
from benchgate.serve.console.labware import loaded
from benchgate.serve.console.loading import loading_of, require_ticks, ticked_in, top_up
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import url

MAX_MOVES_SHOWN = 200


async def page(context: PageContext, lab: Situation) -> View:
    found: LabProtocols = await context.call("list_lab_protocols")
    if (name := context.asked("name") or "") not in found.names:
        raise not_found("unknown_protocol", "protocol", name, found.names)
    able = [lab.devices[each] for each in found.device_ids if each in lab.devices]
    return View("protocol.html", name=name, able=able, labware=await loaded(context))


async def check(
    context: PageContext, form: Form, *, changed: bool = False, ticked: Collection[str] = ()
) -> View:
    checked, forecast = await _checked(context, form), None
    if checked.ok and checked.plan_steps and not checked.loading:
        forecast = await context.call("check_plan", plan=_plan(form, checked.sha256))
    device_id = form.text("device_id")
    return View(
        "parts/protocol.html",
        checked=checked,
        forecast=forecast,
        changed=changed,
        given=_parameters(form),
        moves=checked.moves[:MAX_MOVES_SHOWN],
        loading=await loading_of(
            context, await _needs(context, device_id, checked, forecast), ticked
        ),
        tip_spots={f"{device_id}/{each.name}": each.tip_spots for each in checked.labware},
    )


async def load(context: PageContext, form: Form) -> Done | View:
    checked = await _checked(context, form)
    if not checked.loading:
        return await check(context, form, changed=True)
    require_ticks(form)
    return await or_new_preview(_load(context, form, checked), check, context, form)


async def _load(context: PageContext, form: Form, checked: ProtocolCheck) -> View:
    await context.call(
        "load_for_protocol",
        loading=to_builtins(checked.loading),
        labware_types=to_builtins(checked.labware_types),
        note=f"The loading list of {form.text('name')}, whose volumes are the least it needs.",
        preview_id=form.text("preview_id"),
    )
    return await check(context, form, ticked=ticked_in(form))


async def topped_up(context: PageContext, form: Form) -> View:
    await top_up(context, form)
    return await check(context, form, ticked=ticked_in(form))


async def run(context: PageContext, form: Form) -> Done | View:
    """If it is no longer what was checked, the answer is a new check."""
    await context.require("check_protocol")
    if not form.text("preview_id"):
        return await check(context, form)
    require_ticks(form)
    if form.text("on_hardware"):
        if not form.text("reviewed"):
            raise violated("invalid_arguments", [Violation(("reviewed",), "review it first")])
        reviewed = {name: form.text(name) for name in ("device_id", "sha256")}
        await context.call("review_protocol", **reviewed)
    start = _run_whole if form.text("capability_id") else _run_as_plan
    codes = ("protocol_changed", "precondition_unmet")
    return await or_new_preview(start(context, form), check, context, form, *codes)


async def _run_whole(context: PageContext, form: Form) -> Done:
    named = {"protocol": form.text("name"), "sha256": form.text("sha256")}
    request = {
        "device_id": form.text("device_id"),
        "capability_id": form.text("capability_id"),
        "arguments": named | {"parameters": _parameters(form)},
        "idempotency_key": form.text("key"),
    }
    run = await context.call(
        "submit_execution", request=request, preview_id=form.text("preview_id")
    )
    return Done(go=url("/runs", run.run_id))


async def _run_as_plan(context: PageContext, form: Form) -> Done:
    plan = await context.call(
        "submit_plan",
        plan=_plan(form, form.text("sha256")),
        idempotency_key=form.text("key"),
        preview_id=form.text("preview_id"),
    )
    return Done(go=url("/plans", plan.plan_id))


async def _checked(context: PageContext, form: Form) -> ProtocolCheck:
    checked: ProtocolCheck = await context.call(
        "check_protocol",
        device_id=form.text("device_id"),
        protocol=form.text("name"),
        parameters=_parameters(form),
    )
    return checked


def _parameters(form: Form) -> dict[str, str]:
    """As text, since the driver knows their types. A default that was only shown is not given."""
    given, defaults = form.group("parameters").texts(), form.group("defaults").texts()
    return {name: text for name, text in given.items() if text != defaults.get(name)}


def _plan(form: Form, sha256: str) -> JsonObject:
    step = calling_step(form.text("name"), form.text("device_id"), sha256)
    return {"name": form.text("name")[:200], "steps": [step]}


async def _needs(
    context: PageContext, device_id: str, checked: ProtocolCheck, forecast: PlanForecast | None
) -> list[ToLoad]:
    """What the ledger lacks, or else what it has and the protocol uses."""
    if checked.loading:
        tips = {each.name: each.tips for each in checked.labware}
        return [_lacking(each, tips.get(each.name, 0)) for each in checked.loading]
    if forecast or not checked.ok:
        return (forecast.loading if forecast else None) or []
    if not checked.labware:  # A driver need not list it.
        used = {
            f"{device_id}/{end}" for move in checked.moves for end in (move.source, move.target)
        }
        there = (each for each in await loaded(context, device_id) if each.address in used)
        return [ToLoad(address=str(e.address), site=e.site, type=e.type_id) for e in there]
    return [
        ToLoad(
            address=f"{device_id}/{each.name}",
            site=each.site,
            type=each.type,
            contents=_to_fill(each.volumes_ul),
            tips=each.tips,
        )
        for each in checked.labware
    ]


def _lacking(item: Load, tips: int) -> ToLoad:
    contents = _to_fill({wells: held.volume_ul for wells, held in item.wells.items()})
    empty = ", ".join(wells for wells, held in item.wells.items() if held.tip is False)
    kind = f"{item.type}, with no tip in {empty}" if empty else item.type
    address = f"{item.device_id}/{item.name}"
    return ToLoad(address=address, site=item.site, type=kind, contents=contents, tips=tips)


def _to_fill(volumes_ul: Mapping[str, float | None]) -> tuple[WellsToFill, ...]:
    return tuple(
        WellsToFill(wells=wells, volume_ul=volume_ul, short_ul=0, samples=[])
        for wells, volume_ul in volumes_ul.items()
        if volume_ul
    )
