"""Carrying out operations: the role check, the throttle and the record of refusals.

What an operation does is a method with its name, in the module of its topic.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from benchgate.api.containers import with_items
from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.api.safety import Simulated, SimulateOperator
from benchgate.journal import changes
from benchgate.journal.writer import StorageFailed
from benchgate.lab.handlers.administration import AdministrationHandlers
from benchgate.lab.handlers.containers import ContainerHandlers
from benchgate.lab.handlers.discovery import DiscoveryHandlers
from benchgate.lab.handlers.fleet import Fleet, FleetHandlers
from benchgate.lab.handlers.plans import PlanHandlers
from benchgate.lab.handlers.runs import RunHandlers
from benchgate.lab.handlers.safety import SafetyHandlers
from benchgate.lab.handlers.tools import ToolHandlers
from benchgate.lab.lab import Lab
from benchgate.lab.sign_ins import Browser
from benchgate.lab.throttle import Throttle
from benchgate.model.data import brief
from benchgate.model.refusal import Refusal, not_found, violated
from benchgate.model.roles import SIMULATED, Caller
from benchgate.model.shapes import Misshapen, shaped

log = logging.getLogger(__name__)


class Handlers:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.fleet: Fleet | None = None
        self._throttle = Throttle()
        self.driver_tools = ToolHandlers(lab)
        topics = (
            self,
            self.driver_tools,
            DiscoveryHandlers(lab),
            RunHandlers(lab),
            ContainerHandlers(lab),
            PlanHandlers(lab),
            SafetyHandlers(lab),
            FleetHandlers(lab),
            AdministrationHandlers(lab),
        )
        self._handlers: dict[str, Callable[[Caller, Any], Awaitable[Any]]] = {
            name: next(getattr(topic, name) for topic in topics if hasattr(topic, name))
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
            arguments = with_items(arguments)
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

    async def simulate_operator(self, caller: Caller, given: SimulateOperator) -> Simulated:
        """The one operation that carries out another."""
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
        return Simulated(simulated=True, result=await asyncio.shield(work))
