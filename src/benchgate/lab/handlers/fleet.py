"""The operations of a fleet as one bench answers them alone, and the way to the others."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from benchgate.api.fleet import Benches, OneBench, Settle, Settled
from benchgate.api.operation import Nothing, Operation
from benchgate.lab.lab import Lab
from benchgate.model.data import JsonObject
from benchgate.model.refusal import not_found
from benchgate.model.roles import Caller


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


class FleetHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    async def settle(self, caller: Caller, given: Settle) -> Settled:
        device = self._lab.roster.get(given.device_id)
        return await self._lab.plans.settle(device.device_id, given.idempotency_key, caller.name)

    async def list_benches(self, _: Caller, given: Nothing) -> Benches:
        return Benches(bench=None, joined=False, fault="lab.toml has no [fleet]", others=[])

    async def forget_bench(self, _: Caller, given: OneBench) -> Benches:
        raise not_found("unknown_device", "bench", given.bench, [])
