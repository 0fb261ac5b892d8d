"""The other benches of the fleet, and their devices."""

from benchgate.model.device import DeviceSummary
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Situation, is_remote


async def benches(context: PageContext, lab: Situation) -> View:
    devices: dict[str, list[DeviceSummary]] = {}
    for device in await context.across_benches().call("list_devices"):
        if is_remote(device.device_id):
            devices.setdefault(device.device_id.partition(":")[0], []).append(device)
    return View("benches.html", fleet=lab.fleet, devices=devices)
