"""Answering other benches. They are callers like any other, with at most an agent's role."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec import Raw
from nats.aio.client import Client
from nats.aio.msg import Msg

from benchgate.api.operations import OPERATIONS
from benchgate.api.safety import Stopped
from benchgate.lab.computing import off_loop_if, sized_by
from benchgate.model import chunked_json
from benchgate.model.chunks import is_big
from benchgate.model.data import brief
from benchgate.model.device import DeviceSummary
from benchgate.model.refusal import Error, Refusal, not_found
from benchgate.model.roles import Caller
from benchgate.serve.fleet.broker import BROKER_FAULTS
from benchgate.serve.fleet.names import qualified_summary, qualify, unqualified
from benchgate.serve.fleet.wire import (
    STOP,
    Answer,
    PeerRequest,
    is_compressed,
    packed,
    unpacked,
)
from benchgate.serve.fsp.methods import CAPABILITIES, Fsp
from benchgate.serve.gateway import Gateway

MAX_PATIENCE_S = 300
_OFFERED = {CAPABILITIES, *OPERATIONS} - {"simulate_operator", "create_sign_in_link"}
"""Those two would give a remote caller an operator's powers, or a sign-in in another's name."""
_TOO_LARGE = Error("outcome_unknown", "The answer is too large for the broker. Ask for less.")


class PeerServer:
    def __init__(self, gateway: Gateway, bench: str) -> None:
        self._gateway = gateway
        self._lab = gateway.lab
        self._bench = bench
        self._fsp = Fsp(gateway)

    async def listen(self, client: Client, *subjects: str) -> None:
        async def reply_to(message: Msg) -> None:
            answer = await self._answer(message.data)
            reply = await off_loop_if(len(answer.result) > 2**20, packed, answer)
            if len(reply) > client.max_payload:
                reply = packed(Answer(error=_TOO_LARGE))
            with suppress(*BROKER_FAULTS):
                await client.publish(message.reply, reply)

        async def on_call(message: Msg) -> None:
            self._lab.services.background.start(reply_to(message))

        for subject in subjects:
            await client.subscribe(subject, cb=on_call)

    async def _answer(self, data: bytes) -> Answer:
        try:
            result = await self._carry_out(data)
        except Refusal as refusal:
            return Answer(error=self._signed(refusal.error))
        return Answer(
            await off_loop_if(
                not isinstance(result, Stopped) and is_big(result), self._qualified, result
            )
        )

    def _qualified(self, result: Any) -> Raw:
        if isinstance(result, list) and result and isinstance(result[0], DeviceSummary):
            result = [qualified_summary(device, self._bench) for device in result]
        else:
            qualify(result := chunked_json.to_builtins(result), self._bench)
        return Raw(chunked_json.encode(result))

    def _signed(self, error: Error) -> Error:
        """The same refusal, in names that hold at any bench."""
        qualify(error.details, self._bench)
        if error.code == "unknown_device" and (wanted := error.details.get("device_id")):
            # A choice without its bench could name one of the caller's own devices.
            known = [f"{self._bench}:{name}" for name in self._lab.registry.devices]
            error = not_found(error.code, "device_id", wanted, known).error
        message = f"Bench {self._bench}: {error.message}"
        return Error(error.code, message, error.details | {"bench": self._bench})

    async def _carry_out(self, data: bytes) -> Any:
        try:
            call = await off_loop_if(is_compressed(data), unpacked, data, PeerRequest)
            here = (self._bench, self._lab.registry.devices)
            params = await sized_by(call.params, unqualified, call.params, *here)
        except (ValueError, RecursionError) as error:
            raise Refusal("invalid_request", f"The call cannot be read: {error}.") from None
        # The name is made here, so that no caller can pass for one that this bench trusts.
        name = f"{brief(call.caller.name, 100)}@{call.bench}"
        caller = Caller(name, "agent" if call.caller.ranks_as("agent") else "viewer")
        if refusal := _refusal_of(call):
            self._lab.dispatcher.record(caller, brief(call.method), params, refusal)
            raise refusal
        if call.method == CAPABILITIES:
            return self._fsp.capabilities_for_peer(params)
        operation = OPERATIONS[call.method]
        try:
            async with asyncio.timeout(min(call.patience_s, MAX_PATIENCE_S)):
                return await self._gateway.call_as(caller, operation, params, here=True)
        except TimeoutError:
            message = "The call took longer than its caller would wait."
            raise Refusal("outcome_unknown", message) from None


def _refusal_of(call: PeerRequest) -> Refusal | None:
    now_s = asyncio.get_running_loop().time()
    if call.method != STOP and (call.expires_s is None or now_s > call.expires_s):
        return Refusal("bench_unreachable", "The call arrived too late, and nothing was started.")
    if call.method not in _OFFERED:
        return Refusal("forbidden", f"{brief(call.method)} is not offered to other benches.")
    return None
