"""One MCP connection of the link, answered by the SDK's `ServerRunner`.

The SDK negotiates the version, and validates each request and result. Only its dispatcher is left
out, since that drops a line which it cannot parse. A plain call of a tool, after a handshake, needs
none of the SDK's work, which would be a third of a state read's time.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

import anyio
import msgspec
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp.types import PROTOCOL_VERSION_META_KEY

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.serve.exchange import Exchange
from benchgate.serve.intake import INVALID_REQUEST, RequestId, Unreadable
from benchgate.serve.mcp.tool_call import ToolCall

CallTool = Callable[[ToolCall, str], Awaitable[bool]]
"""Fills in the call's content, and says whether the tool succeeded."""


class _Message(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    method: str
    id: RequestId = None
    params: JsonObject | None = None


class _PlainCall(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: JsonObject | None = None
    meta: JsonObject = msgspec.field(name="_meta", default_factory=dict)


class Conversation:
    def __init__(self, server: Server[None], secret: str, call_tool: CallTool) -> None:
        self._server = server
        self._call_tool = call_tool
        self._secret = secret
        self._handshaken = ServerRunner(server, Connection.for_loop(_AnswersOnly(None)), None)
        self._answering: dict[RequestId, asyncio.Task[Any] | None] = {}

    async def answer(self, exchange: Exchange) -> bytes | None:
        """The reply to a line, if it has one. Each line needs a task, for a client to cancel."""
        call = ToolCall(self._secret, exchange)
        try:
            if (message := _message(await call.read(), exchange)) is None:
                return None
        except Unreadable as unreadable:
            return msgspec.json.encode(unreadable.reply)
        if message.id is None:
            await self._on_notification(message)
            return None
        reply: JsonObject = {"jsonrpc": "2.0", "id": message.id}
        self._answering[message.id] = asyncio.current_task()
        try:
            if (name := self._plainly_called(message)) is not None:
                reply["result"] = {"isError": not await self._call_tool(call, name)}
            else:
                on_request = self._runner_for(message).on_request
                context = _AnswersOnly(message.id, call)
                reply["result"] = await on_request(context, message.method, message.params)
        except Exception as error:
            reply["error"] = modern_error_data(error).model_dump(mode="json", exclude_none=True)
        finally:
            self._answering.pop(message.id, None)
        return await call.encode(reply)

    async def _on_notification(self, notification: _Message) -> None:
        method, params = notification.method, notification.params
        if method != "notifications/cancelled":
            await self._handshaken.on_notify(_AnswersOnly(None), method, params)
        elif task := self._answering.get(cancelled_request_id_from_params(params)):
            task.cancel()

    def _plainly_called(self, request: _Message) -> str | None:
        """The name of the tool, if the request calls one and says nothing else that matters."""
        if request.method == "tools/call" and self._handshaken.connection.initialize_accepted:
            try:
                plain = msgspec.convert(request.params, _PlainCall)
            except msgspec.ValidationError:
                return None
            if PROTOCOL_VERSION_META_KEY not in plain.meta:
                return plain.name
        return None

    def _runner_for(self, request: _Message) -> ServerRunner[None]:
        """From 2026-07-28 there is no handshake, and each request names its version."""
        meta = (request.params or {}).get("_meta")
        names_version = isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
        if request.method == "initialize" or not names_version:
            return self._handshaken
        route = classify_inbound_request({"method": request.method, "params": request.params})
        if isinstance(route, InboundLadderRejection):
            raise MCPError(code=route.code, message=route.message, data=route.data)
        client = (route.protocol_version, route.client_info, route.client_capabilities)
        return ServerRunner(self._server, Connection.from_envelope(*client), None)


class _AnswersOnly:
    """The SDK's `DispatchContext`, for a server that sends nothing unasked."""

    transport = TransportContext(kind="link", can_send_request=False)
    can_send_request = False

    def __init__(self, request_id: RequestId, call: ToolCall | None = None) -> None:
        self.request_id = request_id
        self.message_metadata = ServerMessageMetadata(request_context=call)

    @property
    def cancel_requested(self) -> anyio.Event:
        """Never set: a cancellation is delivered to the request's task."""
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        raise NoBackChannelError(method)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        raise NoBackChannelError(method)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        raise NoBackChannelError("notifications/progress")


def _message(value: Any, exchange: Exchange) -> _Message | None:
    """None for a response, whose id may also be that of a request. Raises `Unreadable`."""
    if isinstance(value, dict) and "method" not in value and value.keys() & {"result", "error"}:
        return None
    try:
        return msgspec.convert(value, _Message)
    except msgspec.ValidationError:
        refusal = Refusal("invalid_request", "The line is not a JSON-RPC 2.0 request.")
        raise Unreadable(INVALID_REQUEST, refusal, exchange.edges) from None
