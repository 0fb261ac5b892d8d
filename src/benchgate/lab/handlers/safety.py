"""The operations that stop, recover and approve."""

from collections.abc import Awaitable, Callable

from benchgate.api.discovery import DeviceAccount
from benchgate.api.operation import Nothing
from benchgate.api.safety import (
    Approvals,
    Decision,
    EmergencyStop,
    NotedDevice,
    ResolveExecution,
    Stopped,
)
from benchgate.lab.device import Device
from benchgate.lab.handlers.discovery import account_of
from benchgate.lab.lab import Lab
from benchgate.model.audit import Approval
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord


class SafetyHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    async def emergency_stop(self, caller: Caller, given: EmergencyStop) -> Stopped:
        roster, name = self._lab.roster, given.device_id
        devices = list(roster.devices.values()) if name is None else [roster.get(name)]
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

    async def list_approvals(self, _: Caller, given: Nothing) -> Approvals:
        return Approvals(self._lab.approvals.listed())

    async def approve(self, caller: Caller, given: Decision) -> Approval:
        return await self._lab.approvals.decide(given.approval_id, "approved", caller, given.note)

    async def deny(self, caller: Caller, given: Decision) -> Approval:
        return await self._lab.approvals.decide(given.approval_id, "denied", caller, given.note)

    async def _recover(
        self,
        action: Callable[[Device, str, str | None], Awaitable[None]],
        caller: Caller,
        given: NotedDevice,
    ) -> DeviceAccount:
        device = self._lab.roster.get(given.device_id)
        await action(device, caller.name, given.note)
        return account_of(self._lab, device)
