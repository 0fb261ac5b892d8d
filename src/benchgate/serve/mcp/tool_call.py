"""What passes around the MCP SDK, which would copy and validate it in long calls.

The SDK sees only the outline of a large request. A tool's result is put into the reply after the
SDK has made that, which also saves parsing and encoding the result a second time.
"""

from typing import Any

import msgspec
from mcp import types

from benchgate.lab.computing import off_loop
from benchgate.model.chunks import CHUNK, is_big
from benchgate.model.data import JsonObject
from benchgate.serve.exchange import Exchange

_PART_BYTES = 2**18
_READ_BY_THE_SDK = (
    *("jsonrpc", "id", "method", "params", "_meta", "progressToken", "requestId"),
    *("name", "arguments", "uri", "cursor", "protocolVersion", "capabilities", "clientInfo"),
    "version",
    types.PROTOCOL_VERSION_META_KEY,
    types.CLIENT_INFO_META_KEY,
    types.CLIENT_CAPABILITIES_META_KEY,
)


class ToolCall:
    """A tool's handler finds it as its context's `request`, or over HTTP in that one's state."""

    def __init__(self, secret: str, exchange: Exchange) -> None:
        self.secret = secret
        self.exchange = exchange
        self.content: JsonObject | None = None
        """What the tool gave, if the request was for a tool."""
        self.block: JsonObject | None = None
        """Content of another form, such as an image, to follow that."""

    @property
    def arguments(self) -> JsonObject:
        """As they were sent. The SDK has checked that they are an object, if there are any."""
        return self.exchange.message["params"].get("arguments") or {}

    async def read(self) -> Any:
        """The message for the SDK. Raises `Unreadable`."""
        message = await self.exchange.read()
        return _outline(message, 4) if self.exchange.large else message

    async def encode(self, reply: JsonObject) -> bytes:
        """The SDK's reply, with the tool's content as both its text and its structured content."""
        if self.content is not None and "result" in reply:
            text = await self.exchange.encode(self.content)
            self.content = None  # The SDK keeps this object until the collector frees its cycles.
            quoted = text.decode() if len(text) <= _PART_BYTES else await off_loop(_quoted, text)
            reply["result"]["content"] = [{"type": "text", "text": quoted}]
            if self.block:
                reply["result"]["content"].append(self.block)
                self.block = None
            reply["result"]["structuredContent"] = msgspec.Raw(text)
            if len(text) <= _PART_BYTES:
                return msgspec.json.encode(reply)
        return await self.exchange.encode(reply)


def _outline(value: Any, depth: int) -> Any:
    """The value with its big parts emptied, apart from the keys that the SDK reads."""
    if not is_big(value, CHUNK):
        return value
    if not isinstance(value, dict) or not depth:
        return type(value)()
    kept = (key for key in _READ_BY_THE_SDK if key in value)
    return {
        key: value[key]
        if key == "id" and type(value[key]) is str
        else _outline(value[key], depth - 1)
        for key in kept
    }


def _quoted(text: bytes) -> msgspec.Raw:
    """Compact JSON as a JSON string. Its control characters are escaped already."""
    parts = (text[at : at + _PART_BYTES] for at in range(0, len(text), _PART_BYTES))
    escaped = [part.replace(b"\\", b"\\\\").replace(b'"', b'\\"') for part in parts]
    return msgspec.Raw(b"".join([b'"', *escaped, b'"']))
