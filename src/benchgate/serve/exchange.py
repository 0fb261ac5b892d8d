"""One request and its reply, taken in and written out without holding up a stop.

A small request is read and answered on the loop, when its turn comes. A large request or reply is
decoded, encoded and freed off the loop. An e-stop waits for no turn, and so may overtake others.
"""

import asyncio
from itertools import count
from typing import Any, ClassVar, Self

import msgspec

from benchgate.lab.services import off_loop
from benchgate.model import chunked_json
from benchgate.model.chunks import BIG, is_big, release
from benchgate.model.refusal import Refusal
from benchgate.serve.intake import EDGE_BYTES, STOP, Unreadable, decode, number_of
from benchgate.serve.pacing import pacer

_SMALL_BYTES = 2**17
_LARGE_BYTES = 2**20
"""Between the two, it is the number of values that makes a request large."""
_STOP_NAMED = f'"{STOP}"'.encode()
_UNREAD: Any = object()


class Exchange:
    """Use it in `async with`, whose end frees what was large.

    The request's text comes in `parts`. `encoding` is held while a large reply is encoded.
    """

    holding_large: ClassVar[set["Exchange"]] = set()
    _arrivals: ClassVar = count(1)
    _latest_stop: ClassVar = (0, 0)
    _decoding: ClassVar = asyncio.Lock()
    """One at a time, so that work on a decoded request need not wait for all the others."""

    def __init__(self, parts: list[bytes], encoding: asyncio.Lock | None = None) -> None:
        self.size = sum(map(len, parts))
        self._parts = parts if self.size > _LARGE_BYTES else [b"".join(parts)]
        self.large = self.size > _LARGE_BYTES or _has_many_values(self._parts[0])
        self.begun: asyncio.Event | None = None
        """If there is one, it is set when the request has been read and is about to be answered."""
        self.message: Any = _UNREAD
        self.operation: str | None = None
        self._arrival = next(self._arrivals)
        self._encoding = encoding
        self._held: list[Any] = []
        self.has_stop = not self.large and _STOP_NAMED in self._parts[0] and self._find_stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._held:
                self.message, self._parts = None, []
                await off_loop(release, self._held)
        finally:
            self.holding_large.discard(self)

    @property
    def edges(self) -> bytes:
        """The two ends of the text, in which the id of an unreadable request is looked for."""
        return edges_of(self._parts) if len(self._parts) > 1 else self._parts[0]

    async def read(self) -> Any:
        """The message, once its turn has come. Raises `Unreadable`."""
        try:
            if self.large:
                self.message = await self._decode_large(self._parts)
            if not self.has_stop:
                await pacer.wait()
            if self.message is _UNREAD:
                self.message = decode(self._parts[0])
            self.operation = operation_in(self.message)
            self.keep_order(self.message)
            return self.message
        finally:
            if self.begun:
                self.begun.set()

    def keep_order(self, message: Any, place_in_batch: int = 0) -> None:
        """Raises `Unreadable` for a reset that a stop has overtaken, since it would undo that."""
        operation, place = operation_in(message), (self._arrival, place_in_batch)
        if operation == STOP:
            Exchange._latest_stop = max(Exchange._latest_stop, place)
        elif operation == "reset_device" and place < Exchange._latest_stop:
            refusal = Refusal(
                "reset_refused",
                "An e-stop arrived while this reset was waiting. Find out why, and reset again.",
                reason="later_stop",
            )
            raise Unreadable.under(message.get("id"), number_of(refusal), refusal)

    async def decode_text(self, text: str) -> Any:
        """JSON that the request holds as a string. Raises `Unreadable`."""
        raw = text.encode()
        large = len(raw) > _LARGE_BYTES or _has_many_values(raw)
        return await self._decode_large([raw]) if large else decode(raw)

    async def encode(self, reply: object) -> bytes:
        if not is_big(reply):
            return msgspec.json.encode(reply)
        self.holding_large.add(self)
        self._held.append(reply)
        async with self._encoding or asyncio.Lock():
            return await off_loop(chunked_json.encode, reply)

    async def _decode_large(self, parts: list[bytes]) -> Any:
        self.holding_large.add(self)
        async with self._decoding:
            await off_loop(lambda: self._held.append(decode(b"".join(parts), in_chunks=True)))
        return self._held[-1]

    def _find_stop(self) -> bool:
        try:
            self.message = decode(self._parts[0])
        except Unreadable:
            return False
        batch = self.message if isinstance(self.message, list) else [self.message]
        return any(operation_in(each) == STOP for each in batch)


def operation_in(message: Any) -> str | None:
    """The name of what a message of JSON-RPC or MCP asks for, even through `simulate_operator`."""
    if type(message) is not dict:
        return None
    name, params = message.get("method"), message.get("params")
    if name == "tools/call" and type(params) is dict:
        name, params = params.get("name"), params.get("arguments")
    if name == "simulate_operator" and type(params) is dict and params.get("action") != STOP:
        name = params.get("action")
    return name if type(name) is str else None


def edges_of(parts: list[bytes]) -> bytes:
    head = b"".join(part[:EDGE_BYTES] for part in parts[:EDGE_BYTES])[:EDGE_BYTES]
    return head + b"".join(part[-EDGE_BYTES:] for part in parts[-EDGE_BYTES:])[-EDGE_BYTES:]


def _has_many_values(text: bytes) -> bool:
    return len(text) > _SMALL_BYTES and sum(map(text.count, b",[{")) > BIG
