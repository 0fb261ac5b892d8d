"""The operations that find devices, say how they stand, and stop and recover them."""

from collections.abc import Awaitable, Callable

from benchgate.api.discovery import (
    BudgetBalance,
    CapabilityAccount,
    DeviceAccount,
    DeviceAccounts,
    ListDevices,
    Observations,
)
from benchgate.api.fleet import Benches, OneBench
from benchgate.api.operation import Nothing, OneDevice
from benchgate.api.safety import EmergencyStop as StopRequest
from benchgate.api.safety import NotedDevice, Stopped
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.recovery import Recovery
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.model import prose
from benchgate.model.blockers import Blocked
from benchgate.model.catalogue import Catalogue
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.refusal import not_found
from benchgate.model.roles import Caller


class DeviceHandlers:
    def __init__(
        self,
        registry: DeviceRegistry,
        estop: EmergencyStop,
        recovery: Recovery,
        balances_of: Callable[[Catalogue], list[BudgetBalance]],
    ) -> None:
        self._registry = registry
        self._estop = estop
        self._recovery = recovery
        self._balances_of = balances_of

    async def list_devices(self, _: Caller, given: ListDevices) -> list[DeviceSummary]:
        return [
            status.summary_of(device)
            for device in self._registry.devices.values()
            if given.device_class in (None, device.catalogue.descriptor.device_class)
        ]

    async def describe_device(self, _: Caller, given: OneDevice) -> DeviceDescriptor:
        return self._registry.get(given.device_id).catalogue.descriptor

    async def get_device_state(self, _: Caller, given: OneDevice) -> DeviceState:
        device = self._watched(given.device_id)
        if blocker := status.invalid_state(device):
            raise Blocked(blocker)
        return status.state_of(device)

    async def inspect_device(self, _: Caller, given: OneDevice) -> DeviceAccount:
        return self._account(self._watched(given.device_id))

    async def inspect_devices(self, _: Caller, given: Nothing) -> DeviceAccounts:
        return DeviceAccounts(list(map(self._account, self._registry.devices.values())))

    async def list_observations(self, _: Caller, given: OneDevice) -> Observations:
        connection = self._registry.get(given.device_id).connection
        return Observations(list(connection.sensors.recent) if connection else [])

    async def emergency_stop(self, caller: Caller, given: StopRequest) -> Stopped:
        registry, name = self._registry, given.device_id
        devices = list(registry.devices.values()) if name is None else [registry.get(name)]
        return await self._estop.stop(devices, caller.name, given.reason)

    async def reset_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._recovery.reset, caller, given)

    async def enable_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._recovery.enable, caller, given)

    async def disable_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._recovery.disable, caller, given)

    async def restart_worker(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._recovery.restart, caller, given)

    async def list_benches(self, _: Caller, given: Nothing) -> Benches:
        """This and `forget_bench` are the answers of a lab that is in no fleet."""
        return Benches(bench=None, joined=False, fault="lab.toml has no [fleet]", others=[])

    async def forget_bench(self, _: Caller, given: OneBench) -> Benches:
        raise not_found("unknown_device", "bench", given.bench, [])

    def _watched(self, device_id: str) -> Device:
        """Software starts on first use, and asking for the readings that it pushes is a use."""
        device = self._registry.get(device_id)
        manifest = device.catalogue.manifest
        pushes = manifest.interlocks or manifest.state_stale_s
        if pushes and device.link == "closed" and not device.lacking():
            device.use()
        return device

    def _account(self, device: Device) -> DeviceAccount:
        pipettes = any(each.kind == "head" for each in device.catalogue.manifest.labware_types)
        heads = self._recovery.heads_with_tips(device) if pipettes and not device.runs else []
        return status.account_of(device, self._balances_of(device.catalogue), heads)

    async def _recover(
        self,
        action: Callable[[Device, str, str | None], Awaitable[None]],
        caller: Caller,
        given: NotedDevice,
    ) -> DeviceAccount:
        device = self._registry.get(given.device_id)
        await action(device, caller.name, given.note)
        return self._account(device)


def capability_account(device: Device, capability_id: str) -> CapabilityAccount:
    if device.load_fault and (blocker := status.broken(device)):
        raise Blocked(blocker)
    served = device.catalogue.capability(capability_id)
    descriptor = device.catalogue.descriptor
    return CapabilityAccount(
        device_id=device.device_id,
        execution_mode=descriptor.execution_mode,
        descriptor_revision=descriptor.descriptor_revision,
        capability=served.capability,
        conditions=[
            *prose.preconditions(served),
            *served.action.constraints,
            *prose.fences(served),
        ],
    )
