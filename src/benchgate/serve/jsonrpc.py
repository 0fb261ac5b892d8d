"""JSON-RPC 2.0: one method for each operation, over HTTP and over the link."""

import asyncio
from typing import Any

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.serve.fsp.diagnostics import Diagnosed
from benchgate.serve.fsp.methods import Fsp
from benchgate.serve.gateway import Gateway
from benchgate.serve.intake import INVALID_REQUEST, Unreadable, decode, error_reply, number_of

METHOD_NOT_FOUND = -32601
MAX_IN_BATCH = 100
MAX_BATCH_BYTES = 8 * 2**20
"""Of replies. A batch begins in one turn of the loop, while another caller's stop would wait."""

_FORM = 'A request is {"jsonrpc": "2.0", "id": ..., "method": NAME, "params": {...}}.'


class JsonRpc:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._fsp = Fsp(gateway)

    async def answer(self, secret: str, raw: bytes) -> bytes | None:
        """The reply to a request or a batch, or None if it held only notifications."""
        reply: object
        try:
            message = decode(raw)
        except Unreadable as unreadable:
            return msgspec.json.encode(unreadable.reply)
        if not isinstance(message, list):
            reply = await self._answer_one(secret, message)
        elif 0 < len(message) <= MAX_IN_BATCH:
            reply = await self._answer_batch(secret, message)
        else:
            refusal = Refusal("invalid_request", f"A batch holds 1 to {MAX_IN_BATCH} requests.")
            reply = error_reply(None, INVALID_REQUEST, refusal)
        return msgspec.json.encode(reply) if reply else None

    async def _answer_batch(self, secret: str, messages: list[Any]) -> list[msgspec.Raw]:
        size = 0

        async def answer(message: Any) -> bytes:
            nonlocal size
            reply = await self._answer_one(secret, message, no_room=size > MAX_BATCH_BYTES)
            text = msgspec.json.encode(reply) if reply else b""
            size += len(text)
            return text

        return [msgspec.Raw(text) for text in await asyncio.gather(*map(answer, messages)) if text]

    async def _answer_one(
        self, secret: str, message: Any, *, no_room: bool = False
    ) -> JsonObject | None:
        request = message if isinstance(message, dict) else {}
        request_id, method = request.get("id"), request.get("method")
        if type(request_id) not in (str, int, float, type(None)):
            return error_reply(None, INVALID_REQUEST, Refusal("invalid_request", _FORM))
        if request.get("jsonrpc") != "2.0" or not isinstance(method, str):
            return error_reply(request_id, INVALID_REQUEST, Refusal("invalid_request", _FORM))
        params = {} if request.get("params") in (None, []) else request["params"]

        if no_room and "id" in request and method != "emergency_stop":
            cause = f"The batch's replies have passed {MAX_BATCH_BYTES // 2**20} MiB."
            full = Refusal("limit_exceeded", f"{cause} Send this again.", limit="batch_bytes")
            reply = error_reply(request_id, number_of(full), full)
        elif operation := OPERATIONS.get(method):
            try:
                result = await self._gateway.call(secret, operation, params)
                reply = {"jsonrpc": "2.0", "id": request_id, "result": result}
            except Refusal as refusal:
                reply = error_reply(request_id, number_of(refusal), refusal)
        elif method in self._fsp.methods:
            reply = {"jsonrpc": "2.0", "id": request_id}
            try:
                reply["result"] = await self._fsp.call(secret, method, params)
            except Diagnosed as diagnosed:
                reply["error"] = diagnosed.error
        else:
            unknown = not_found(
                "unknown_method", "method", method, [*OPERATIONS, *self._fsp.methods]
            )
            reply = error_reply(request_id, METHOD_NOT_FOUND, unknown)
        return reply if "id" in request else None
