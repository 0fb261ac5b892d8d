"""The state of the lab. Every page begins with this."""

from typing import NamedTuple, Self

from benchgate.api.discovery import DeviceAccount
from benchgate.api.fleet import Benches
from benchgate.api.needs import Needs
from benchgate.model.data import digest
from benchgate.model.device import DeviceIdentity
from benchgate.model.manifest import Capability
from benchgate.serve.console.page import PageContext
from benchgate.serve.console.remedies import without_device_command

ALARMS = ("unconfirmed_stop", "unanswered_stop")
"""The needs that every page shows."""


def is_remote(device_id: str) -> bool:
    return ":" in device_id


class Device(NamedTuple):
    id: str
    summary: DeviceIdentity
    account: DeviceAccount

    @property
    def hardware(self) -> bool:
        return self.summary.physical_execution

    @property
    def run_id(self) -> str | None:
        return self.account.state.active_run_id

    @property
    def may_be_moving(self) -> bool:
        return self.account.stop is not None and not self.account.stop.confirmed

    @property
    def why_unavailable(self) -> str:
        message = self.account.state.availability_message or ""
        return message if is_remote(self.id) else without_device_command(message, self.id)

    @property
    def status(self) -> str:
        """The one word that matters most about it."""
        state = self.account.state
        if state.state == "needs_attention":
            return "held"
        if self.account.latch:
            return "latched"
        if state.state == "unavailable" and not self.account.enabled:
            return "off"
        return state.state


class Situation:
    def __init__(self, devices: list[Device], fleet: Benches, needs: Needs) -> None:
        self.devices = {device.id: device for device in devices}
        self.latched = [device for device in devices if device.account.latch]
        self.fleet = fleet
        self.needs = needs
        self.alarms = [need for need in needs.needs if need.kind in ALARMS]

    @classmethod
    async def seen_by(cls, context: PageContext) -> Self:
        summaries = await context.call("list_devices")
        accounts = (await context.call("inspect_devices")).devices
        devices = [Device(s.device_id, s, a) for s, a in zip(summaries, accounts, strict=True)]
        fleet = context.across_benches()  # Neither call waits for another bench.
        return cls(devices, await fleet.call("list_benches"), await fleet.call("list_needs"))

    async def capability(
        self, context: PageContext, device_id: str, capability_id: str
    ) -> Capability | None:
        """None if the lab no longer has it."""
        if device_id not in self.devices and not is_remote(device_id):
            return None
        offered = (await context.call("describe_device", device_id=device_id)).capabilities
        return next((each for each in offered if each.capability_id == capability_id), None)

    @property
    def standing(self) -> str:
        """It changes when a device is stopped, held, off or faulty, and when it no longer is."""
        unusable = {
            d.id: d.status for d in self.devices.values() if d.status not in ("idle", "busy")
        }
        return digest(unusable)[-12:]

    @property
    def has_hardware(self) -> bool:
        return any(device.hardware for device in self.devices.values())
