"""The operations that find devices and capabilities, and say how they stand."""

from benchgate.api.discovery import (
    CapabilityAccount,
    CapabilityMatches,
    DeviceAccount,
    DeviceAccounts,
    ListDevices,
    Observations,
    OneCapability,
    SearchCapabilities,
)
from benchgate.api.operation import Nothing, OneDevice
from benchgate.lab import standing
from benchgate.lab.device import Device
from benchgate.lab.lab import Lab
from benchgate.model import prose
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.roles import Caller


def account_of(lab: Lab, device: Device) -> DeviceAccount:
    revision = device.seen_at(lab.runs.state_revision(device.device_id))
    return standing.account_of(device, lab.budgets.balances(device.catalogue), revision)


class DiscoveryHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    async def list_devices(self, _: Caller, given: ListDevices) -> list[DeviceSummary]:
        return [
            standing.summary_of(device)
            for device in self._lab.roster.devices.values()
            if given.device_class in (None, device.catalogue.descriptor.device_class)
        ]

    async def describe_device(self, _: Caller, given: OneDevice) -> DeviceDescriptor:
        return self._lab.roster.get(given.device_id).catalogue.descriptor

    async def search_capabilities(self, _: Caller, given: SearchCapabilities) -> CapabilityMatches:
        return self._lab.roster.index.search(given.query, given.limit)

    async def describe_capability(self, _: Caller, given: OneCapability) -> CapabilityAccount:
        device = self._lab.roster.get(given.device_id)
        if device.load_fault and (refusal := standing.broken(device)):
            raise refusal
        offer, descriptor = device.catalogue.offer(given.capability_id), device.catalogue.descriptor
        return CapabilityAccount(
            device_id=device.device_id,
            execution_mode=descriptor.execution_mode,
            descriptor_revision=descriptor.descriptor_revision,
            capability=offer.capability,
            conditions=[
                *prose.preconditions(offer),
                *offer.action.constraints,
                *prose.fences(offer),
            ],
        )

    async def get_device_state(self, _: Caller, given: OneDevice) -> DeviceState:
        device = self._lab.roster.get(given.device_id)
        if refusal := standing.invalid_state(device):
            raise refusal
        device.start_watching()
        return standing.state_of(device)

    async def inspect_device(self, _: Caller, given: OneDevice) -> DeviceAccount:
        device = self._lab.roster.get(given.device_id)
        device.start_watching()
        return account_of(self._lab, device)

    async def inspect_devices(self, _: Caller, given: Nothing) -> DeviceAccounts:
        devices = self._lab.roster.devices.values()
        return DeviceAccounts([account_of(self._lab, device) for device in devices])

    async def list_observations(self, _: Caller, given: OneDevice) -> Observations:
        session = self._lab.roster.get(given.device_id).session
        return Observations(list(session.readings.recent) if session else [])
