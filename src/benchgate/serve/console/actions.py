"""What the pages' forms do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from benchgate.api.operations import OPERATIONS
from benchgate.api.schemas import schema_of
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.platform import now
from benchgate.serve.console.forms import Form, typed
from benchgate.serve.console.labware import previews
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.previewed import or_new_preview
from benchgate.serve.console.situation import is_remote
from benchgate.serve.console.wording import counted, url

OUTCOMES: dict[str, Callable[[Any], Done]] = {
    "approve": lambda _: Done("Approved."),
    "deny": lambda _: Done("Denied."),
    "cancel_execution": lambda _: Done("The run has been asked to end."),
    "resolve_execution": lambda _: Done("Recorded."),
    "reset_device": lambda _: Done("Reset."),
    "enable_device": lambda _: Done("Enabled."),
    "disable_device": lambda _: Done("Disabled."),
    "restart_worker": lambda _: Done("The driver has been loaded afresh."),
    "load_labware": lambda done: Done(go=url("/labware", done.labware[-1].container_id)),
    "unload_labware": lambda _: Done("Unloaded."),
    "set_container": lambda _: Done("Recorded."),
    "confirm_step": lambda _: Done("Confirmed."),
    "confirm_run": lambda _: Done("Confirmed."),
    "pause_plan": lambda _: Done("No further step will start."),
    "cancel_plan": lambda _: Done("The plan has been asked to end."),
}
"""The operations whose forms are simply their parameters, and what follows each."""


@cache
def _parameters(name: str) -> JsonObject:
    return schema_of(OPERATIONS[name].params)


def arguments_for(name: str, fields: JsonObject) -> JsonObject:
    return dict(typed(fields, _parameters(name)))


async def carry_out(name: str, context: PageContext, form: Form) -> Done:
    if name == "cancel_execution":
        context = context.across_benches()
    unused = ("key", "prediction") if name == "deny" else ("key",)  # It shares approve's form.
    fields = {field: given for field, given in form.fields.items() if field not in unused}
    return OUTCOMES[name](await context.call(name, **arguments_for(name, fields)))


async def stop(context: PageContext) -> View:
    stopped = await context.across_benches().call(
        "emergency_stop", reason="Pressed in the console."
    )
    real = set()
    with suppress(Refusal):  # The stop has happened, and must not read as refused.
        real = {d.device_id for d in await context.call("list_devices") if d.physical_execution}
    return View(
        "parts/stopped.html",
        stops=stopped.devices,
        silent=stopped.unanswered_benches,
        real=real,
        at=now(),
    )


async def reset(context: PageContext, form: Form) -> Done:
    """Each device that is ticked. One that is refused does not keep the others latched."""
    ticked, note, problems = form.ticked("devices"), form.text("note").strip() or None, []
    for device_id in ticked:
        try:
            await context.call("reset_device", device_id=device_id, note=note)
        except Refusal as refusal:
            if refusal.code == "forbidden":
                raise
            problems.append(Violation(("devices", device_id), refusal.message))
    if problems:
        raise violated("reset_refused", problems)
    return Done(f"Reset {counted(len(ticked), 'device')}.")


async def refill(context: PageContext, form: Form) -> Done:
    items = [{"container_id": rack, "tip": True} for rack in form.ticked("racks")]
    await context.call("set_container", items=items, note="The tips were refilled.")
    return Done(f"Refilled {counted(len(items), 'rack')}.")


async def check(context: PageContext, form: Form, *, changed: bool = False) -> View:
    context = context.across_benches()
    with among_the_arguments():
        prediction = await context.call("check_execution", request=await _request(context, form))
    plates = await previews(context, prediction.effects)
    return View(
        "parts/prediction.html",
        prediction=prediction,
        plates=plates,
        changed=changed,
        remote=is_remote(context.subject),
    )


async def run(context: PageContext, form: Form) -> Done | View:
    """If it is no longer what the form's dry run showed, the answer is a new dry run."""
    return await or_new_preview(_submit(context.across_benches(), form), check, context, form)


async def _submit(context: PageContext, form: Form) -> Done:
    with among_the_arguments():
        request = await _request(context, form) | {"idempotency_key": form.text("key")}
        record = await context.call(
            "submit_execution", request=request, preview_id=form.text("preview_id") or None
        )
    return Done(go=url("/runs", record.run_id))


async def _request(context: PageContext, form: Form) -> JsonObject:
    named = {"device_id": context.subject, "capability_id": form.text("capability_id")}
    schema = (await context.call("describe_capability", **named)).capability.input_schema
    return named | {
        "arguments": typed(form.fields.get("arguments"), schema) or {},
        "expected_descriptor_revision": form.text("revision"),
    }


@contextmanager
def among_the_arguments() -> Iterator[None]:
    """A violation's path starts within the arguments, and a field's name above them."""
    try:
        yield
    except Refusal as refusal:
        for violation in refusal.details.get("violations", ()):
            violation["path"] = ["arguments", *violation["path"]]
        raise
