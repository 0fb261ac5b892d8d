"""One device: how it stands, what it has observed, and a form for each capability."""

from benchgate.model.device import DeviceDescriptor
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.serve.console.charts import plots
from benchgate.serve.console.fields import fields_of
from benchgate.serve.console.forms import name_of
from benchgate.serve.console.labware import loaded
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Device, Situation, is_remote
from benchgate.serve.console.wording import units_of

LATEST_RUNS = 6


async def device(context: PageContext, lab: Situation) -> View:
    context = context.across_benches()
    named = {"device_id": context.subject}
    descriptor: DeviceDescriptor = await context.call("describe_device", **named)
    account = await context.call("inspect_device", **named)
    shown = Device(descriptor.device_id, descriptor, account)
    offer, fields = None, []
    if descriptor.capabilities:
        capability_id = context.asked("capability") or descriptor.capabilities[0].capability_id
        offer = await context.call("describe_capability", **named, capability_id=capability_id)
        fields = fields_of(offer.capability.input_schema, ("arguments",))
    return View(
        "device.html",
        device=shown,
        descriptor=descriptor,
        remote=is_remote(shown.id),
        active=shown.run_id and await context.call("inspect_execution", run_id=shown.run_id),
        units=units_of(descriptor.state_schema),
        plots=plots((await context.call("list_observations", **named)).observations),
        offer=offer,
        fields=fields,
        # A write is decided on the state that the page shows.
        known={name_of(("arguments", EXPECTED_REVISION)): account.state_revision},
        labware=await loaded(context, context.subject),
        runs=(await context.call("list_executions", **named, limit=LATEST_RUNS)).runs,
    )
