"""Carrying out an operation: the role check, the throttle and the record of refusals."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from benchgate.api.containers import with_items
from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.api.safety import Simulated, SimulateOperator
from benchgate.journal import changes
from benchgate.journal.sqlite import StorageFailed, WriteRejected
from benchgate.lab.access.tokens import Tokens, refuse_tokens
from benchgate.lab.computing import off_loop
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.model.chunks import is_big, release
from benchgate.model.data import JsonObject, brief
from benchgate.model.rate import Allowance
from benchgate.model.refusal import Refusal, not_found, violated
from benchgate.model.roles import SIMULATED, Caller
from benchgate.model.shapes import ShapeError, parse_as, parse_small

log = logging.getLogger(__name__)

Handler = Callable[[Caller, Any], Awaitable[Any]]
"""A method that has an operation's name, and takes the caller and the parameters."""
Route = Callable[[Handler, Caller, Any], Awaitable[Any]]
"""Gives the result for some parameters, from this lab's handler or from elsewhere."""

MAX_IN_FLIGHT = 1000
REFUSALS_RECORDED_PER_S = 10
REFUSALS_RECORDED_AT_ONCE = 500
_NEVER_THROTTLED = frozenset({"emergency_stop", "cancel_execution", "cancel_plan", "pause_plan"})


class Dispatcher:
    """Each operation is carried out by the one of `subjects` that has a method of its name."""

    def __init__(
        self,
        services: Services,
        tokens: Tokens,
        registry: DeviceRegistry,
        runs: Runs,
        subjects: Iterable[object],
    ) -> None:
        self.refusals: Counter[str] = Counter()
        self._services = services
        self._tokens = tokens
        self._registry = registry
        self._runs = runs
        self._in_flight: Counter[str] = Counter()
        self._recordable: defaultdict[str, Allowance] = defaultdict(
            lambda: Allowance(REFUSALS_RECORDED_PER_S, REFUSALS_RECORDED_AT_ONCE)
        )
        subjects = (self, *subjects)
        self._handlers: dict[str, Handler] = {
            name: next(getattr(subject, name) for subject in subjects if hasattr(subject, name))
            for name in OPERATIONS
        }

    async def call(
        self, caller: Caller, operation: Operation, arguments: object, route: Route | None = None
    ) -> Any:
        """It raises `Refusal` and nothing else."""
        self._in_flight[caller.name] += 1
        try:
            if self._in_flight[caller.name] > MAX_IN_FLIGHT:
                _throttle(caller, operation)
            return await self._carry_out(caller, operation, arguments, route)
        except Refusal as refusal:
            self.record(caller, operation.name, arguments, refusal)
            raise
        finally:
            self._in_flight[caller.name] -= 1

    def record(self, caller: Caller, operation: str, arguments: Any, refusal: Refusal) -> None:
        """Put a refusal in the journal, unless the caller is flooding it."""
        if refusal.code == "key_unknown":  # Every client learns a restored lab's prefix this way.
            return
        self.refusals[refusal.code] += 1
        left_out = self._recordable[caller.name].take(1, asyncio.get_running_loop().time())
        if left_out is None:
            return
        named = arguments.get("request", arguments) if isinstance(arguments, dict) else None
        device_id = named.get("device_id") if isinstance(named, dict) else None
        known = isinstance(device_id, str) and device_id in self._registry.devices
        written = self._services.journal.write_if_room(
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
        if not written:
            self._recordable[caller.name].count_as_denied(left_out + 1)

    async def simulate_operator(self, caller: Caller, given: SimulateOperator) -> Simulated:
        """The one operation that carries out another."""
        if self._registry.has_hardware or self._runs.hardware_in_doubt():
            message = "This lab has hardware, so only a real operator may act."
            raise Refusal("forbidden", message, reason="hardware")
        allowed = {name: operation for name, operation in OPERATIONS.items() if operation.simulated}
        if given.action not in allowed:
            raise not_found("invalid_arguments", "action", given.action, allowed)
        stand_in = Caller(caller.name + SIMULATED, "operator")
        if given.action == "reset_device" and "device_id" not in given.arguments:
            work = self._reset_all(stand_in, given.arguments)
        else:
            work = self._carry_out(stand_in, allowed[given.action], given.arguments)
        result = await asyncio.shield(self._services.background.start(work))
        return Simulated(simulated=True, result=result)

    async def _reset_all(self, caller: Caller, arguments: JsonObject) -> JsonObject:
        """A stop that comes meanwhile wins, on every device that it reaches."""
        devices = self._registry.devices
        latched = {name: device.stops for name, device in devices.items() if device.latch}
        reset, refused = [], {}
        for name, stops in latched.items():
            try:
                if name in devices and devices[name].stops != stops:
                    raise Refusal("reset_refused", "The e-stop was engaged again meanwhile.")
                given = arguments | {"device_id": name}
                await self._carry_out(caller, OPERATIONS["reset_device"], given)
                reset.append(name)
            except Refusal as refusal:
                refused[name] = refusal.message
        return {"reset": reset, "refused": refused}

    async def _carry_out(
        self, caller: Caller, operation: Operation, arguments: object, route: Route | None = None
    ) -> Any:
        self._tokens.authorise(caller, operation)
        if operation.takes_items:
            arguments = with_items(arguments)
        try:
            big = is_big(arguments)
            await refuse_tokens(operation.name, arguments, big=big)
            if big:
                given = await off_loop(parse_as, arguments, operation.params)
            else:
                given = parse_small(arguments, operation.params)
            try:
                handler = self._handlers[operation.name]
                return await (route(handler, caller, given) if route else handler(caller, given))
            finally:
                if big:  # Otherwise the loop would free it, in one call.
                    self._services.background.start(off_loop(release, [given]))
        except ShapeError as error:
            raise violated("invalid_arguments", [error.violation]) from None
        except WriteRejected:
            message = "benchgate itself could not store this, and has logged why. Nothing was done."
            raise Refusal("internal_error", message) from None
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


def _throttle(caller: Caller, operation: Operation) -> None:
    if operation.name not in _NEVER_THROTTLED:
        message = (
            f"{caller.name} already has {MAX_IN_FLIGHT} calls under way. Wait for some to end."
        )
        raise Refusal("limit_exceeded", message, limit="calls_in_flight", bound=MAX_IN_FLIGHT)
