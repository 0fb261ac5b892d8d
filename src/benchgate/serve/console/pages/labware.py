"""One piece of labware with its wells, and correcting or moving it."""

from starlette.responses import RedirectResponse, Response

from benchgate.api.containers import Decks
from benchgate.model.data import JsonObject
from benchgate.model.ledger.views import ContainerView
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form
from benchgate.serve.console.labware import drawn
from benchgate.serve.console.page import Done, LargeView, PageContext, View
from benchgate.serve.console.readings import readings_of
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import url

HISTORY_PAGE = 16
MAX_HISTORY_PAGE = 1000
SAMPLES_SHOWN = 200
_CHANGED = (
    "Nothing was recorded: this labware has changed since you opened the dialog. Close it, look "
    "again, and reopen it. What you typed is kept."
)


async def labware(context: PageContext, lab: Situation) -> View | Response:
    view, plate = await drawn(context, context.subject)
    if context.subject != view.labware_id:
        # A barcode can pass to other labware, and a refresh would turn an open dialog on that.
        return RedirectResponse(url("/labware", view.labware_id, well=context.asked("well")), 303)
    well = None
    if (name := context.asked("well")) and not view.type.single:
        well = await context.call("get_container", container_id=f"{view.labware_id}/{name}")
    entries = min(context.number("entries") or HISTORY_PAGE, MAX_HISTORY_PAGE)
    trace = await context.call(
        "trace_sample",
        container_id=(well or view).container_id,
        limit=entries,
        cursor=context.asked("cursor"),
    )
    return LargeView(
        "labware.html",
        view=view,
        plate=plate,
        well=well,
        trace=trace,
        more_entries=entries * 8 if entries < MAX_HISTORY_PAGE else None,
        listed=slice(skip := context.number("samples"), skip + SAMPLES_SHOWN),
        readings=await readings_of(context, container_id=view.labware_id),
        places=_places(view, await context.call("list_decks"), lab),
    )


def _places(view: ContainerView, decks: Decks, lab: Situation) -> dict[str, list[str]]:
    """Where it can stand, by device. A device that has no sites has one blank name."""
    places: dict[str, list[str]] = {}
    for device in lab.devices.values():
        is_here, sites = device.id == view.device_id, decks.sites.get(device.id, [])
        taken = set(decks.taken.get(device.id, ())) - {view.site if is_here else None}
        free = [site.name for site in sites if site.takes(view.type) and site.name not in taken]
        if not sites and (is_here or device.id in decks.use_labware):
            free = [""]
        if free and device.hardware == view.physical:
            places[device.id] = free
    return places


async def correct(context: PageContext, form: Form) -> Done:
    """It is about the revision that the page showed, and only about the wells that are named."""
    await context.require("set_container")
    fields = _item_of(context, form)
    view: ContainerView = await context.call("get_container", container_id=context.subject)
    if fields.get("expected_revision") is None:
        raise Refusal("invalid_arguments", _CHANGED)
    said = fields.keys() - {"container_id", "expected_revision", "in_wells"}
    if not said:
        raise Refusal("invalid_arguments", "Fill in what has changed.")
    if said - {"lid", "barcode"} and not (view.type.single or fields.get("in_wells")):
        fault = "say which wells, such as A1 or A1:H6"
        raise violated("invalid_arguments", [Violation(("items", 0, "in_wells"), fault)])
    try:
        await context.call(
            "set_container", items=[fields | {"keep_known": True}], note=form.text("note")
        )
    except Refusal as refusal:
        if refusal.code == "revision_conflict" or refusal.details.get("precondition") == "revision":
            raise Refusal("revision_conflict", _CHANGED) from None
        raise
    return Done("Recorded.")


async def move(context: PageContext, form: Form) -> Done:
    device_id, _, site = form.text("place").partition("/")
    item = {"container_id": context.subject, "device_id": device_id, "site": site or None}
    await context.call("move_labware", items=[item | {"name": form.text("name").strip() or None}])
    return Done("Moved.")


def _item_of(context: PageContext, form: Form) -> JsonObject:
    items = arguments_for("set_container", {"items": form.fields.get("items", {})}).get("items")
    item = items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}
    return item | {"container_id": context.subject}
