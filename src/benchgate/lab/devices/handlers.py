"""The operations that find devices and capabilities, and say how they stand."""

from collections.abc import Awaitable, Callable
from typing import Any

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
from benchgate.api.fleet import Benches, OneBench, Settle
from benchgate.api.operation import Nothing, OneDevice
from benchgate.api.safety import EmergencyStop, NotedDevice, ResolveExecution, Stopped
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.model import prose
from benchgate.model.blockers import Blocked
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.refusal import not_found
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord


def account_of(lab: Any, device: Device) -> DeviceAccount:
    revision = device.seen_at(lab.runs.state_revision(device.device_id))
    return status.account_of(device, lab.budgets.balances(device.catalogue), revision)


class DiscoveryHandlers:
    def __init__(self, lab: Any) -> None:
        self._lab = lab

    async def list_devices(self, _: Caller, given: ListDevices) -> list[DeviceSummary]:
        return [
            status.summary_of(device)
            for device in self._lab.registry.devices.values()
            if given.device_class in (None, device.catalogue.descriptor.device_class)
        ]

    async def describe_device(self, _: Caller, given: OneDevice) -> DeviceDescriptor:
        return self._lab.registry.get(given.device_id).catalogue.descriptor

    async def search_capabilities(self, _: Caller, given: SearchCapabilities) -> CapabilityMatches:
        return self._lab.registry.index.search(given.query, given.limit)

    async def describe_capability(self, _: Caller, given: OneCapability) -> CapabilityAccount:
        device = self._lab.registry.get(given.device_id)
        if device.load_fault and (blocker := status.broken(device)):
            raise Blocked(blocker)
        served, descriptor = (
            device.catalogue.capability(given.capability_id),
            device.catalogue.descriptor,
        )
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

    async def get_device_state(self, _: Caller, given: OneDevice) -> DeviceState:
        device = self._lab.registry.get(given.device_id)
        if blocker := status.invalid_state(device):
            raise Blocked(blocker)
        device.start_watching()
        return status.state_of(device)

    async def inspect_device(self, _: Caller, given: OneDevice) -> DeviceAccount:
        device = self._lab.registry.get(given.device_id)
        device.start_watching()
        return account_of(self._lab, device)

    async def inspect_devices(self, _: Caller, given: Nothing) -> DeviceAccounts:
        devices = self._lab.registry.devices.values()
        return DeviceAccounts([account_of(self._lab, device) for device in devices])

    async def list_observations(self, _: Caller, given: OneDevice) -> Observations:
        connection = self._lab.registry.get(given.device_id).connection
        return Observations(list(connection.sensors.recent) if connection else [])

    async def emergency_stop(self, caller: Caller, given: EmergencyStop) -> Stopped:
        registry, name = self._lab.registry, given.device_id
        devices = list(registry.devices.values()) if name is None else [registry.get(name)]
        return await self._lab.estop.stop(devices, caller.name, given.reason)

    async def reset_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._lab.recovery.reset, caller, given)

    async def resolve_execution(self, caller: Caller, given: ResolveExecution) -> ExecutionRecord:
        return await self._lab.recovery.resolve(
            given.run_id, given.outcome, given.note, caller.name, given.corrections
        )

    async def enable_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._lab.recovery.enable, caller, given)

    async def disable_device(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._lab.recovery.disable, caller, given)

    async def restart_worker(self, caller: Caller, given: NotedDevice) -> DeviceAccount:
        return await self._recover(self._lab.recovery.restart, caller, given)

    async def _recover(
        self,
        action: Callable[[Device, str, str | None], Awaitable[None]],
        caller: Caller,
        given: NotedDevice,
    ) -> DeviceAccount:
        device = self._lab.registry.get(given.device_id)
        await action(device, caller.name, given.note)
        return account_of(self._lab, device)

    async def settle(self, caller: Caller, given: Settle) -> Any:
        self._lab.registry.get(given.device_id)
        return await self._lab.keys.settle(given, caller.name)

    async def list_benches(self, _: Caller, given: Nothing) -> Benches:
        return Benches(bench=None, joined=False, fault="lab.toml has no [fleet]", others=[])

    async def forget_bench(self, _: Caller, given: OneBench) -> Benches:
        raise not_found("unknown_device", "bench", given.bench, [])
