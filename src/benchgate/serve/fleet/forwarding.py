"""Passing operations on to other benches, and saying what their silence means."""

import asyncio
from collections import OrderedDict
from typing import Any

from benchgate.api.keys import new_key, prefix_asked_for
from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.lab.computing import sized_by
from benchgate.model import chunked_json
from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.serve.fleet.calling import Calls, Silence
from benchgate.serve.fleet.directory import Directory, Peer
from benchgate.serve.fleet.names import devices_in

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


class Forwarder:
    def __init__(self, calls: Calls, directory: Directory) -> None:
        self._calls = calls
        self._directory = directory
        self._owners: OrderedDict[str, str] = OrderedDict()
        self._key_prefixes: dict[str, str] = {}

    async def forward(self, peer: Peer, caller: Caller, operation: Operation, given: Any) -> Any:
        """Raises `Refusal`."""
        if operation.role == "operator":
            message = (
                f"{operation.name} is for an operator of bench {peer.name}. Do it there, or name "
                "that bench by its URL, with one of its tokens."
            )
            raise Refusal("forbidden", message, reason="other_bench", bench=peer.name)
        name, acts = operation.name, operation.effect == "acts"
        params = await sized_by(given, chunked_json.to_builtins, given)
        keyed = params["request"] if name == "submit_execution" else params
        own_key = keyed.get("idempotency_key") if acts else None
        call = self.read if operation.effect == "reads" else self._calls.make

        async def attempt(prefix: str) -> Any:
            key = None
            if acts:
                key = keyed["idempotency_key"] = own_key or new_key(prefix)
            try:
                return await call(peer, caller, name, params, operation.result, PATIENCE_S)
            except Silence as silence:
                raise _unknown(peer, given, key, str(silence)) from None

        try:
            result = await attempt(self._key_prefixes.get(peer.name, ""))
        except Refusal as refusal:
            if own_key or not (acts and (prefix := prefix_asked_for(refusal))):
                raise
            self._key_prefixes[peer.name] = prefix
            result = await attempt(prefix)
        self._remember(getattr(result, "run_id", None) or getattr(result, "plan_id", None), peer)
        return result

    async def read(
        self,
        peer: Peer,
        caller: Caller,
        method: str,
        params: Any,
        shape: Any,
        patience_s: float = PATIENCE_S,
    ) -> Any:
        """A call that changes nothing, so that silence is a plain refusal."""
        try:
            return await self._calls.make(peer, caller, method, params, shape, patience_s)
        except Silence as silence:
            if said := str(silence):
                raise Refusal("limit_exceeded", said, limit="fleet_answer") from None
            raise peer.unreachable() from None

    async def gather(self, caller: Caller, method: str, params: Any) -> list[tuple[Peer, Any]]:
        """Each bench's answer to a read, or its refusal."""

        async def ask(peer: Peer) -> tuple[Peer, Any]:
            shape = OPERATIONS[method].result
            try:
                return peer, await self.read(peer, caller, method, params, shape, GATHER_S)
            except Refusal as refusal:
                return peer, refusal

        return await asyncio.gather(*map(ask, self._directory.peers.values()))

    async def owner(self, caller: Caller, given: Any, refusal: Refusal) -> Peer | None:
        """The bench that has the id which this one has refused as unknown.

        Raises `Refusal` if it may be a bench that does not answer.
        """
        name, read = _FOUND_BY_ID.get(refusal.code, ("", ""))
        wanted = getattr(given, name, None)
        if not wanted or (name == "container_id" and not LABWARE_ID.match(wanted)):
            return None
        if peer := self._directory.peers.get(self._owners.get(wanted, "")):
            return peer
        answers = await self.gather(caller, read, {name: wanted})
        for peer, answer in answers:
            if not isinstance(answer, Refusal) or answer.details.get("limit") == "fleet_answer":
                self._remember(wanted, peer)
                return peer
        for _, answer in answers:
            if answer.code == "bench_unreachable":
                message = f"No bench that answers has {brief(wanted)!r}. {answer.message}"
                raise Refusal("bench_unreachable", message, **answer.details)
        return None

    def _remember(self, found_id: str | None, peer: Peer) -> None:
        if found_id:
            self._owners[found_id] = peer.name
            if len(self._owners) > REMEMBERED_IDS:
                self._owners.popitem(last=False)


def _unknown(peer: Peer, given: Any, key: str | None, said: str) -> Refusal:
    message = said or f"Bench {peer.name} did not answer, and may have acted."
    details: JsonObject = {"bench": peer.name}
    if key:
        device_id = next(devices_in(given, {peer.name}))
        details |= {"device_id": device_id, "idempotency_key": key}
        message += (
            f" Do not use a new key. Once the bench is back, call settle with {device_id!r} and "
            f"the key {key!r}: it gives what was started, or makes sure that nothing will be."
        )
    return Refusal("outcome_unknown", message, **details)
