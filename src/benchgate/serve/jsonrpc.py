"""JSON-RPC 2.0: one method for each operation, over HTTP and over the link."""

import asyncio
from typing import Any

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.serve.exchange import Exchange, operation_in
from benchgate.serve.fsp.diagnostics import Diagnosed
from benchgate.serve.fsp.methods import Fsp
from benchgate.serve.gateway import Gateway
from benchgate.serve.intake import INVALID_REQUEST, STOP, Unreadable, error_reply, number_of

METHOD_NOT_FOUND = -32601
MAX_IN_BATCH = 100
MAX_BATCH_BYTES = 8 * 2**20
"""Of a batch's replies, which are all kept until the last is ready."""

_FORM = 'A request is {"jsonrpc": "2.0", "id": ..., "method": NAME, "params": {...}}.'


class JsonRpc:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._fsp = Fsp(gateway)

    async def answer(self, secret: str, exchange: Exchange) -> bytes | None:
        """The reply to a request or a batch, or None if it held only notifications."""
        reply: object
        try:
            message = await exchange.read()
        except Unreadable as unreadable:
            return msgspec.json.encode(unreadable.reply)
        if not isinstance(message, list):
            reply = await self._answer_one(secret, message)
        elif 0 < len(message) <= MAX_IN_BATCH:
            reply = await self._answer_batch(secret, exchange, message)
        else:
            refusal = Refusal("invalid_request", f"A batch holds 1 to {MAX_IN_BATCH} requests.")
            reply = error_reply(None, INVALID_REQUEST, refusal)
        return await exchange.encode(reply) if reply else None

    async def _answer_batch(
        self, secret: str, exchange: Exchange, messages: list[Any]
    ) -> list[msgspec.Raw]:
        """Its requests begin in order, but for a stop. Plain reads are done one at a time."""
        size, order = 0, asyncio.Lock()

        async def answer(place: int, message: Any) -> bytes:
            nonlocal size
            try:
                exchange.keep_order(message, place)
                reply = await self._answer_one(secret, message, no_room=size > MAX_BATCH_BYTES)
            except Unreadable as overtaken:
                reply = overtaken.reply if "id" in message else None
            text = await exchange.encode(reply) if reply else b""
            size += len(text)
            return text

        async def in_turn(place: int, message: Any) -> bytes:
            if operation_in(message) != STOP:
                async with order:
                    await exchange.pacer.wait()
                    if _is_plain_read(message):
                        return await answer(place, message)
            return await answer(place, message)

        texts = await asyncio.gather(*(in_turn(*each) for each in enumerate(messages)))
        return [msgspec.Raw(text) for text in texts if text]

    async def _answer_one(
        self, secret: str, message: Any, *, no_room: bool = False
    ) -> JsonObject | None:
        request = message if isinstance(message, dict) else {}
        request_id, method = request.get("id"), request.get("method")
        if type(request_id) not in (str, int, float, type(None)):
            return error_reply(None, INVALID_REQUEST, Refusal("invalid_request", _FORM))
        if request.get("jsonrpc") != "2.0" or not isinstance(method, str):
            return error_reply(request_id, INVALID_REQUEST, Refusal("invalid_request", _FORM))
        if (params := request.get("params")) is None or params == []:
            params = {}

        if no_room and "id" in request and method != STOP:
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


def _is_plain_read(message: Any) -> bool:
    """Whether it changes nothing and waits for nothing. Its reply may be large."""
    operation = OPERATIONS.get(operation_in(message) or "")
    if operation is None or operation.effect != "reads":
        return False
    params = message.get("params")
    return not (isinstance(params, dict) and params.get("wait_s"))
