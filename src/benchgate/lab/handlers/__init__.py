"""What each operation does. A method here has the name of its entry in the table."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from benchgate.api import params, results
from benchgate.api.operations import OPERATIONS, Operation
from benchgate.config.folder import ConfigError
from benchgate.config.labfile import read_lab
from benchgate.journal import changes
from benchgate.journal.writer import StorageFailed
from benchgate.lab import standing
from benchgate.lab.device import Device
from benchgate.lab.handlers.containers import ContainerHandlers
from benchgate.lab.handlers.plans import PlanHandlers
from benchgate.lab.handlers.tools import ToolHandlers
from benchgate.lab.lab import Lab
from benchgate.lab.sign_ins import Browser
from benchgate.lab.throttle import Throttle
from benchgate.model import prose
from benchgate.model.audit import Approval, Token
from benchgate.model.data import JsonObject, brief
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.refusal import Refusal, not_found, violated
from benchgate.model.roles import SIMULATED, Caller
from benchgate.model.run import ExecutionRecord
from benchgate.model.shapes import Misshapen, shaped

log = logging.getLogger(__name__)


class Fleet(Protocol):
    """The way to other benches."""

    async def route(
        self,
        caller: Caller,
        operation: Operation,
        given: Any,
        here: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """Carry out an operation where it belongs. `here` does so on this bench."""

    def is_here(self, device_id: str) -> bool:
        """Whether a device's id names this bench, or none."""

    async def skills(self, caller: Caller, params: JsonObject) -> JsonObject:
        """What the device's bench answers to `fsp/get_capabilities`."""

    def description(self, device_id: str) -> str:
        """Of another bench's device, as it was last listed."""


class Handlers:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.fleet: Fleet | None = None
        self._throttle = Throttle()
        self.driver_tools = ToolHandlers(lab)
        groups = (self, ContainerHandlers(lab), PlanHandlers(lab), self.driver_tools)
        self._handlers: dict[str, Callable[[Caller, Any], Awaitable[Any]]] = {
            name: next(getattr(group, name) for group in groups if hasattr(group, name))
            for name in OPERATIONS
        }

    async def call(
        self,
        credential: str | Browser,
        operation: Operation,
        arguments: object,
        *,
        here: bool = False,
    ) -> Any:
        """Carry out an operation for the holder of a token. Every face comes through here.

        It raises `Refusal` and nothing else.
        """
        return await self.call_as(
            self.lab.access.identify(credential), operation, arguments, here=here
        )

    async def call_as(
        self, caller: Caller, operation: Operation, arguments: object, *, here: bool = False
    ) -> Any:
        """`call`, for a caller who is known otherwise. With `here`, no other bench is asked."""
        try:
            self._throttle.enter(caller.name, operation.name)
            try:
                return await self._call(caller, operation, arguments, here=here)
            finally:
                self._throttle.leave(caller.name)
        except Refusal as refusal:
            self.record(caller, operation.name, arguments, refusal)
            raise

    async def _call(
        self, caller: Caller, operation: Operation, arguments: object, *, here: bool = True
    ) -> Any:
        self.lab.access.authorise(caller, operation)
        if operation.takes_items:
            arguments = params.with_items(arguments)
        try:
            handler, given = self._handlers[operation.name], shaped(arguments, operation.params)
            if here or self.fleet is None:
                return await handler(caller, given)
            return await self.fleet.route(caller, operation, given, partial(handler, caller))
        except Misshapen as error:
            raise violated("invalid_arguments", [error.violation]) from None
        except StorageFailed:
            message = "The journal cannot be written. Free the server's disk, and try again."
            raise Refusal("storage_failed", message) from None
        except Refusal:
            raise
        except Exception:
            log.exception("%s failed", operation.name)
            message = (
                "benchgate itself failed, and has logged why. Check the outcome before retrying."
            )
            raise Refusal("internal_error", message) from None

    def record(self, caller: Caller, operation: str, arguments: Any, refusal: Refusal) -> None:
        """Put a refusal in the journal."""
        self.lab.refusals[refusal.code] += 1
        if (left_out := self._throttle.recordable(caller.name)) is None:
            return
        named = arguments.get("request", arguments) if isinstance(arguments, dict) else None
        device_id = named.get("device_id") if isinstance(named, dict) else None
        known = isinstance(device_id, str) and device_id in self.lab.roster.devices
        self.lab.journal.note(
            changes.event(
                "refused",
                caller.name,
                device_id if known else None,
                operation=operation,
                code=refusal.code,
                message=brief(refusal.message, 500),
                **({"left_out_before": left_out} if left_out else {}),
            )
        )

    def _account(self, device: Device) -> results.DeviceAccount:
        return standing.account_of(
            device,
            self.lab.budgets.balances(device.catalogue),
            device.seen_at(self.lab.runs.state_revision(device.device_id)),
        )

    async def list_devices(self, _: Caller, given: params.ListDevices) -> list[DeviceSummary]:
        return [
            standing.summary_of(device)
            for device in self.lab.roster.devices.values()
            if given.device_class in (None, device.catalogue.descriptor.device_class)
        ]

    async def describe_device(self, _: Caller, given: params.OneDevice) -> DeviceDescriptor:
        return self.lab.roster.get(given.device_id).catalogue.descriptor

    async def search_capabilities(
        self, _: Caller, given: params.SearchCapabilities
    ) -> results.CapabilityMatches:
        return self.lab.roster.index.search(given.query, given.limit)

    async def describe_capability(
        self, _: Caller, given: params.OneCapability
    ) -> results.CapabilityAccount:
        device = self.lab.roster.get(given.device_id)
        if device.load_fault and (refusal := standing.broken(device)):
            raise refusal
        offer, descriptor = device.catalogue.offer(given.capability_id), device.catalogue.descriptor
        return results.CapabilityAccount(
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

    async def get_device_state(self, _: Caller, given: params.OneDevice) -> DeviceState:
        device = self.lab.roster.get(given.device_id)
        if refusal := standing.invalid_state(device):
            raise refusal
        device.start_watching()
        return standing.state_of(device)

    async def inspect_device(self, _: Caller, given: params.OneDevice) -> results.DeviceAccount:
        device = self.lab.roster.get(given.device_id)
        device.start_watching()
        return self._account(device)

    async def inspect_devices(self, _: Caller, given: params.Nothing) -> results.DeviceAccounts:
        return results.DeviceAccounts(list(map(self._account, self.lab.roster.devices.values())))

    async def list_observations(self, _: Caller, given: params.OneDevice) -> results.Observations:
        session = self.lab.roster.get(given.device_id).session
        return results.Observations(list(session.readings.recent) if session else [])

    async def check_execution(
        self, caller: Caller, given: params.CheckExecution
    ) -> results.Prediction:
        return await self.lab.admission.check(given.request, caller)

    async def submit_execution(
        self, caller: Caller, given: params.SubmitExecution
    ) -> ExecutionRecord:
        return await self.lab.admission.submit(given.request, caller, given.wait_s)

    async def get_execution(self, _: Caller, given: params.GetExecution) -> ExecutionRecord:
        return await self.lab.runs.record(given.run_id, given.wait_s)

    async def cancel_execution(self, caller: Caller, given: params.OneRun) -> ExecutionRecord:
        run = self.lab.runs.find(given.run_id)
        if run.ending or run.record.final:
            return await self.lab.runs.record(run.run_id, params.MOST_WAIT_S)
        if not self.lab.roster.get(run.device_id).catalogue.manifest.cancellable:
            raise Refusal(
                "cancellation_unsupported",
                f"{run.device_id} cannot cancel a run. Wait for it, or use emergency_stop if there "
                "is danger.",
                run_id=run.run_id,
            )
        self.lab.runs.executions[run.run_id].cancel(caller.name)
        return run.record

    async def list_executions(self, _: Caller, given: params.ListExecutions) -> results.RunPage:
        page = self.lab.runs.page(given.device_id, given.status, given.limit, given.cursor)
        if given.device_id is not None and not page.runs and not (given.status or given.cursor):
            self.lab.roster.get(given.device_id)  # A mistyped id must not read as "no runs".
        return page

    async def search_executions(self, _: Caller, given: params.SearchExecutions) -> results.RunPage:
        return self.lab.runs.search(
            given.query, given.device_id, given.status, given.limit, given.cursor
        )

    async def inspect_execution(self, _: Caller, given: params.OneRun) -> results.RunAccount:
        return self.lab.runs.account(given.run_id)

    async def list_events(self, _: Caller, given: params.ListEvents) -> results.EventPage:
        journal = self.lab.journal
        after = (
            max(0, journal.last_event_id() - given.limit) if given.after is None else given.after
        )
        events = await journal.await_events_after(after, given.limit, given.wait_s)
        return results.EventPage(events, events[-1].id if events else after)

    async def emergency_stop(self, caller: Caller, given: params.EmergencyStop) -> results.Stopped:
        roster, name = self.lab.roster, given.device_id
        devices = list(roster.devices.values()) if name is None else [roster.get(name)]
        return await self.lab.estop.stop(devices, caller.name, given.reason)

    async def simulate_operator(
        self, caller: Caller, given: params.SimulateOperator
    ) -> results.Simulated:
        if self.lab.roster.has_hardware or self.lab.runs.hardware_in_doubt():
            message = "This lab has hardware, so only a real operator may act."
            raise Refusal("forbidden", message, reason="hardware")
        allowed = {name: operation for name, operation in OPERATIONS.items() if operation.simulated}
        if given.action not in allowed:
            raise not_found("invalid_arguments", "action", given.action, allowed)
        stand_in = Caller(caller.name + SIMULATED, "operator")
        work = self.lab.services.background.start(
            self._call(stand_in, allowed[given.action], given.arguments)
        )
        return results.Simulated(simulated=True, result=await asyncio.shield(work))

    async def reset_device(
        self, caller: Caller, given: params.NotedDevice
    ) -> results.DeviceAccount:
        return await self._recover(self.lab.recovery.reset, caller, given)

    async def enable_device(
        self, caller: Caller, given: params.NotedDevice
    ) -> results.DeviceAccount:
        return await self._recover(self.lab.recovery.enable, caller, given)

    async def disable_device(
        self, caller: Caller, given: params.NotedDevice
    ) -> results.DeviceAccount:
        return await self._recover(self.lab.recovery.disable, caller, given)

    async def restart_worker(
        self, caller: Caller, given: params.NotedDevice
    ) -> results.DeviceAccount:
        return await self._recover(self.lab.recovery.restart, caller, given)

    async def _recover(
        self,
        action: Callable[[Device, str, str | None], Awaitable[None]],
        caller: Caller,
        given: params.NotedDevice,
    ) -> results.DeviceAccount:
        device = self.lab.roster.get(given.device_id)
        await action(device, caller.name, given.note)
        return self._account(device)

    async def resolve_execution(
        self, caller: Caller, given: params.ResolveExecution
    ) -> ExecutionRecord:
        return await self.lab.recovery.resolve(
            given.run_id, given.outcome, given.note, caller.name, given.corrections
        )

    async def settle(self, caller: Caller, given: params.Settle) -> results.Settled:
        device = self.lab.roster.get(given.device_id)
        return await self.lab.plans.settle(device.device_id, given.idempotency_key, caller.name)

    async def list_benches(self, _: Caller, given: params.Nothing) -> results.Benches:
        return results.Benches(bench=None, joined=False, fault="lab.toml has no [fleet]", others=[])

    async def forget_bench(self, _: Caller, given: params.OneBench) -> results.Benches:
        raise not_found("unknown_device", "bench", given.bench, [])

    async def list_approvals(self, _: Caller, given: params.Nothing) -> results.Approvals:
        return results.Approvals(self.lab.approvals.listed())

    async def approve(self, caller: Caller, given: params.Decision) -> Approval:
        return await self.lab.approvals.decide(given.approval_id, "approved", caller, given.note)

    async def deny(self, caller: Caller, given: params.Decision) -> Approval:
        return await self.lab.approvals.decide(given.approval_id, "denied", caller, given.note)

    async def describe_caller(self, caller: Caller, given: params.Nothing) -> Caller:
        return caller

    async def create_sign_in_link(
        self, caller: Caller, given: params.Nothing
    ) -> results.SignInLink:
        return self.lab.access.invite(caller)

    async def create_token(self, caller: Caller, given: params.CreateToken) -> results.NewToken:
        return await self.lab.access.create(given.name, given.role, caller.name)

    async def list_tokens(self, _: Caller, given: params.Nothing) -> results.Tokens:
        return results.Tokens(self.lab.access.listed())

    async def revoke_token(self, caller: Caller, given: params.OneToken) -> Token:
        return await self.lab.access.revoke(given.name, caller.name)

    async def reload(self, caller: Caller, given: params.Nothing) -> results.Reloaded:
        try:
            return await self.lab.reload(read_lab(self.lab.services.folder), caller.name)
        except ConfigError as error:
            raise Refusal("invalid_configuration", f"{error} Nothing was changed.") from None

    async def shutdown(self, caller: Caller, given: params.Shutdown) -> results.ShuttingDown:
        self.lab.shut_down(caller.name, now=given.now)
        return results.ShuttingDown(self.lab.active_run_ids())
