"""Sending each operation to the bench that owns what it is about."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from itertools import chain, zip_longest
from typing import Any
from uuid import uuid4

import nats.errors
from msgspec import to_builtins
from msgspec.structs import replace

from benchgate.api import results
from benchgate.api.operations import OPERATIONS, Operation
from benchgate.journal import changes
from benchgate.lab.handlers import Handlers
from benchgate.model.data import JsonObject
from benchgate.model.device import DeviceSummary
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.model.shapes import shaped
from benchgate.serve.fleet.calling import Silence, call
from benchgate.serve.fleet.directory import Peer
from benchgate.serve.fleet.member import Member
from benchgate.serve.fleet.names import bench_of, benches_in, unqualified
from benchgate.serve.fleet.stops import Stops
from benchgate.serve.fsp.face import CAPABILITIES

PATIENCE_S = 28
"""Past the longest `wait_s`, and short of when MCP hosts give up."""
GATHER_S = 1.5
REMEMBERED_IDS = 10_000

_FOUND_BY_ID = {
    "unknown_run": ("run_id", "get_execution"),
    "unknown_plan": ("plan_id", "get_plan"),
    "unknown_container": ("container_id", "get_container"),
}
"""These ids name no bench. For each refusal of one: its parameter, and the read that finds it."""

Here = Callable[[Any], Awaitable[Any]]


class Router:
    def __init__(self, handlers: Handlers, member: Member) -> None:
        self._lab = handlers.lab
        self._member = member
        self._directory = member.directory
        self._stops = Stops(member, self._lab.services)
        self._owners: OrderedDict[str, str] = OrderedDict()
        self._over_all: dict[str, Callable[[Caller, Any, Here], Awaitable[Any]]] = {
            "list_devices": self._list_devices,
            "search_capabilities": self._search,
            "emergency_stop": self._stop,
            "list_benches": self._list_benches,
            "forget_bench": self._forget,
        }

    async def route(self, caller: Caller, operation: Operation, given: Any, here: Here) -> Any:
        if over_all := self._over_all.get(operation.name):
            return await over_all(caller, given, here)
        match sorted(benches_in(given, self._member.name)):
            case []:
                return await self._by_id(caller, operation, given, here)
            case [self._member.name]:
                return await here(self._as_local(operation, given))
            case [bench]:
                return await self._forward(self._directory.get(bench), caller, operation, given)
            case several:
                message = (
                    f"This names devices of {' and '.join(several)}. A plan, like a container, "
                    "belongs to one bench."
                )
                raise Refusal("invalid_arguments", message, path=[], benches=several)

    async def skills(self, bench: str, params: JsonObject) -> JsonObject:
        """What a bench answers to `fsp/get_capabilities`."""
        peer = self._directory.get(bench)
        try:
            return dict(
                await call(
                    self._member,
                    peer,
                    Caller("fsp", "viewer"),
                    CAPABILITIES,
                    params,
                    dict,
                    PATIENCE_S,
                )
            )
        except Silence:
            raise peer.unreachable() from None

    def description(self, device_id: str) -> str:
        peer = self._directory.peers.get(bench_of(device_id) or "")
        return peer.listing.descriptions.get(device_id, "") if peer and peer.listing else ""

    def _as_local(self, operation: Operation, given: Any) -> Any:
        plain = to_builtins(given)
        local = unqualified(plain, self._member.name, self._lab.roster.devices)
        return given if local == plain else shaped(local, operation.params)

    async def _forward(self, peer: Peer, caller: Caller, operation: Operation, given: Any) -> Any:
        if operation.role == "operator":
            raise Refusal(
                "forbidden",
                f"{operation.name} is for an operator of bench {peer.name}. Do it there, or name "
                "that bench by its URL, with one of its tokens.",
                reason="other_bench",
                bench=peer.name,
            )
        params = to_builtins(given)
        keyed = params["request"] if operation.name == "submit_execution" else params
        if operation.effect == "acts" and "idempotency_key" in keyed:
            keyed["idempotency_key"] = keyed["idempotency_key"] or str(uuid4())
        try:
            result = await call(
                self._member, peer, caller, operation.name, params, operation.result, PATIENCE_S
            )
        except Silence as silence:
            raise _unanswered(peer, operation, keyed.get("idempotency_key"), str(silence)) from None
        for name in ("run_id", "plan_id"):
            self._remember(getattr(result, name, None), peer)
        return result

    async def _by_id(self, caller: Caller, operation: Operation, given: Any, here: Here) -> Any:
        """Look here, and then at the bench that last had the id, or at all of them."""
        try:
            return await here(given)
        except Refusal as refusal:
            name, read = _FOUND_BY_ID.get(refusal.code, ("", ""))
            wanted = getattr(given, name, None) or ""
            if not wanted or (name == "container_id" and not LABWARE_ID.match(wanted)):
                raise
            if (peer := self._directory.peers.get(self._owners.get(wanted, ""))) is None:
                answers = await self._gather(caller, OPERATIONS[read], {name: wanted})
                peer = next((p for p, answer in answers if not isinstance(answer, Refusal)), None)
                silent = [
                    answer
                    for _, answer in answers
                    if getattr(answer, "code", "") == "bench_unreachable"
                ]
                if peer is None and silent:
                    message = f"No bench that answers has {wanted[:60]!r}. {silent[0].message}"
                    raise Refusal("bench_unreachable", message, **silent[0].details) from None
                if peer is None:
                    raise
        self._remember(wanted, peer)
        return await self._forward(peer, caller, operation, given)

    async def _gather(
        self, caller: Caller, operation: Operation, params: Any
    ) -> list[tuple[Peer, Any]]:
        """Each bench's answer to a read, or its refusal."""

        async def ask(peer: Peer) -> tuple[Peer, Any]:
            try:
                return peer, await call(
                    self._member, peer, caller, operation.name, params, operation.result, GATHER_S
                )
            except Silence:
                return peer, peer.unreachable()
            except Refusal as refusal:
                return peer, refusal

        return await asyncio.gather(*map(ask, self._directory.peers.values()))

    async def _list_devices(self, caller: Caller, given: Any, here: Here) -> list[DeviceSummary]:
        answers = await self._gather(caller, OPERATIONS["list_devices"], given)
        devices: list[DeviceSummary] = await here(given)
        for peer, answer in answers:
            if isinstance(answer, Refusal):
                answer = [
                    d
                    for d in peer.devices_as_unavailable()
                    if given.device_class in (None, d.device_class)
                ]
            devices += answer
        return devices

    async def _search(self, caller: Caller, given: Any, here: Here) -> results.CapabilityMatches:
        """Each bench's best comes before any bench's second best."""
        answers = await self._gather(caller, OPERATIONS["search_capabilities"], given)
        found = [await here(given), *(a for _, a in answers if not isinstance(a, Refusal))]
        merged = filter(
            None, chain.from_iterable(zip_longest(*(each.capabilities for each in found)))
        )
        return results.CapabilityMatches(
            list(merged)[: given.limit], sum(each.total for each in found)
        )

    async def _stop(self, caller: Caller, given: Any, here: Here) -> Any:
        if given.device_id is None:
            peers = list(self._directory.peers.values())
            return await self._stops.stop(peers, None, caller, given.reason, here(given))
        if (bench := bench_of(given.device_id)) in (None, self._member.name):
            return await here(replace(given, device_id=given.device_id.removeprefix(f"{bench}:")))
        return await self._stops.stop(
            [self._directory.get(str(bench))], given.device_id, caller, given.reason
        )

    async def _list_benches(self, _: Caller, given: Any, here: Here) -> results.Benches:
        fault = self._member.fault
        return results.Benches(
            bench=self._member.name,
            joined=self._member.client is not None,
            fault=(str(fault) or type(fault).__name__) if fault else None,
            others=[
                results.OtherBench(
                    bench=name,
                    reachable=peer.reachable,
                    last_seen_at=peer.seen_at,
                    device_count=len(peer.listing.devices) if peer.listing else 0,
                    stop_owed=self._stops.owed_to(name),
                )
                for name, peer in self._directory.peers.items()
            ],
        )

    async def _forget(self, caller: Caller, given: Any, here: Here) -> results.Benches:
        peer, bucket = self._directory.get(given.bench), self._member.bucket
        if peer.reachable:
            raise Refusal(
                "invalid_arguments", f"Bench {peer.name} is still in the fleet.", path=["bench"]
            )
        try:
            if bucket is None:
                raise ConnectionError
            await bucket.delete(peer.name)
        except (OSError, nats.errors.Error):
            raise Refusal("bench_unreachable", "The broker cannot be reached.") from None
        self._directory.forget(peer.name)
        self._lab.journal.keep(changes.event("bench.forgotten", caller.name, bench=peer.name))
        return await self._list_benches(caller, given, here)

    def _remember(self, found_id: str | None, peer: Peer) -> None:
        if found_id:
            self._owners[found_id] = peer.name
            if len(self._owners) > REMEMBERED_IDS:
                self._owners.popitem(last=False)


def _unanswered(peer: Peer, operation: Operation, key: str | None, said: str) -> Refusal:
    if operation.effect == "reads":
        return Refusal("limit_exceeded", said, limit="fleet_answer") if said else peer.unreachable()
    message = said or f"Bench {peer.name} did not answer, and may have acted."
    if key is None:
        return Refusal("outcome_unknown", message, bench=peer.name)
    advice = (
        f"Do not use a new key. Once the bench is back, call settle with the key {key!r}: it "
        "gives what was started, or makes sure that nothing will be."
    )
    return Refusal("outcome_unknown", f"{message} {advice}", bench=peer.name, idempotency_key=key)
