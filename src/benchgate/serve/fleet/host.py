"""Answering other benches. They are callers like any other, with at most an agent's role."""

import asyncio
from typing import Any

import msgspec
from msgspec import Raw, to_builtins

from benchgate.api.operations import OPERATIONS
from benchgate.lab.handlers import Handlers
from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.serve.fleet.names import qualify, unqualified
from benchgate.serve.fleet.wire import Answer, Call, packed, unpacked
from benchgate.serve.fsp.face import CAPABILITIES, Fsp

LONGEST_PATIENCE_S = 300


class Host:
    def __init__(self, handlers: Handlers, bench: str) -> None:
        self._handlers = handlers
        self._bench = bench
        self._fsp = Fsp(handlers)

    async def answer(self, data: bytes, most_bytes: int) -> bytes:
        try:
            result = to_builtins(await self._carry_out(data))
            qualify(result, self._bench)
            reply = packed(Answer(Raw(msgspec.json.encode(result))))
            if len(reply) > most_bytes:
                message = (
                    "The request was carried out, but the answer is too large for the broker. "
                    "Ask for less."
                )
                raise Refusal("outcome_unknown", message)
        except Refusal as refusal:
            details = refusal.error.details
            qualify(details, self._bench)
            named = Refusal(
                refusal.code,
                f"Bench {self._bench}: {refusal.message}",
                **details | {"bench": self._bench},
            )
            reply = packed(Answer(error=named.error))
        return reply

    async def _carry_out(self, data: bytes) -> Any:
        try:
            call = unpacked(data, Call)
            params = unqualified(call.params, self._bench, self._handlers.lab.roster.devices)
        except (ValueError, RecursionError) as error:
            raise Refusal("invalid_request", f"The call cannot be read: {error}.") from None
        now_s, stops = asyncio.get_running_loop().time(), call.method == "emergency_stop"
        if not stops and (call.expires_s is None or now_s > call.expires_s):
            raise Refusal(
                "bench_unreachable", "The call arrived too late, and nothing was started."
            )
        if call.method == CAPABILITIES:
            return self._fsp.capabilities_for_peer(params)
        operation = OPERATIONS.get(call.method)
        if operation is None or operation.name == "simulate_operator":
            raise Refusal("forbidden", f"{brief(call.method)} is not offered to other benches.")
        caller = Caller(brief(call.caller), "viewer" if call.role == "viewer" else "agent")
        try:
            # Its caller stops waiting then, and what has not begun by then must never begin.
            async with asyncio.timeout(min(call.patience_s, LONGEST_PATIENCE_S)):
                return await self._handlers.call_as(caller, operation, params, here=True)
        except TimeoutError:
            raise Refusal(
                "outcome_unknown", "The call took longer than its caller would wait."
            ) from None
