"""A connection of the link, as the pair of streams that the MCP SDK serves.

The SDK's own stdio transport would put two tasks and two queues between the socket and the
server, and would drop a line that it cannot parse instead of answering it.
"""

from typing import Any, Self

import anyio
import msgspec
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.serve.intake import INVALID_REQUEST, Unreadable, decode
from benchgate.serve.lines import Lines


class LineStream:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._first: SessionMessage | None = None

    async def opens_with_handshake(self) -> bool:
        """Whether the first message is `initialize`. That message is still to be received."""
        self._first = await anext(self, None)
        return getattr(self._first and self._first.message, "method", None) == "initialize"

    async def receive(self) -> SessionMessage:
        if first := self._first:
            self._first = None
            return first
        while line := await self._lines.read():
            try:
                return SessionMessage(_message(decode(line), line))
            except Unreadable as unreadable:
                self._lines.send(unreadable.reply)
        raise anyio.EndOfStream

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        if isinstance(message, types.JSONRPCResponse):
            self._lines.send(
                {"jsonrpc": "2.0", "id": message.id, "result": _completed(message.result)}
            )
        else:
            self._lines.write(message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async def aclose(self) -> None:
        """The link closes the connection."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _completed(result: JsonObject) -> JsonObject:
    """A tool's text is JSON, and is spliced in as its structured content too.

    Passing a second copy through the SDK would mean parsing, copying and encoding it again.
    """
    if "isError" not in result:
        return result
    return result | {"structuredContent": msgspec.Raw(result["content"][0]["text"])}


def _message(value: Any, line: bytes) -> types.JSONRPCMessage:
    try:
        if isinstance(value, dict) and "method" in value and value.get("id") is not None:
            return types.JSONRPCRequest.model_validate(value, by_name=False)
        return types.jsonrpc_message_adapter.validate_python(value, by_name=False)
    except ValidationError:
        refusal = Refusal("invalid_request", "The line is not a JSON-RPC 2.0 message.")
        raise Unreadable(INVALID_REQUEST, refusal, line) from None
