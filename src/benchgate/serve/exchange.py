"""One request and its reply, taken in and written out without holding up a stop.

A small request is read and answered on the loop, when its turn comes. A large request or reply is
decoded, encoded and freed off the loop. An e-stop waits for no turn, and so may overtake others.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import count, islice
from time import perf_counter
from typing import Any, ClassVar, Self

import msgspec

from benchgate.lab.computing import make_way_for_stop, off_loop
from benchgate.model import chunked_json
from benchgate.model.chunks import BIG, is_big, release
from benchgate.model.refusal import Refusal
from benchgate.serve.intake import EDGE_BYTES, STOP, Unreadable, decode, number_of

TURN_S = 0.002
"""Requests may begin for this long, and the next ones only after the loop has looked for input."""
REQUESTS_PER_TURN = 16
"""With fewer, a flood's turns can be too short for the thread that stores the latch to get in."""

_SMALL_BYTES = 2**17
_LARGE_BYTES = 2**19
"""Between the two, it is the number of values that makes a request large."""
_STOP_NAMED = f'"{STOP}"'.encode()
_UNDOING_A_STOP = {"reset_device": "reset_refused", "enable_device": "estop_engaged"}
"""The code that each is refused with. Hardware may move as it is enabled, even while latched."""
_ORDERED = (STOP, *_UNDOING_A_STOP)
_UNREAD: Any = object()
_arrivals = count(1)


class Exchange:
    """Closing it, or the end of `async with`, frees the large values that it has in `held`.

    The request's text comes in `parts`. `encoding` is held while a large reply is encoded.
    """

    holding_large: ClassVar[set["Exchange"]] = set()

    begun: asyncio.Event | None = None
    """If there is one, it is set when the request has been read and is about to be answered."""
    notify: Callable[[bytes], None] | None = None
    """Sends a message ahead of the reply, if the connection can."""
    message: Any = _UNREAD
    operation: str | None = None

    def __init__(self, parts: list[bytes], encoding: asyncio.Lock | None = None) -> None:
        self.size = size = len(parts[0]) if len(parts) == 1 else sum(map(len, parts))
        if len(parts) != 1 and size <= _LARGE_BYTES:
            parts = [b"".join(parts)]
        self.large = size > _SMALL_BYTES and (size > _LARGE_BYTES or _has_many_values(parts[0]))
        self.held: list[Any] = []
        self._parts = parts
        self._arrival = next(_arrivals)
        self._encoding = encoding
        self.pacer = current_pacer()
        self.has_stop = not self.large and _STOP_NAMED in parts[0] and self._find_stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        try:
            if self.held:
                self.message, self._parts = None, []
                await off_loop(release, self.held)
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
            if not (self.has_stop or self.pacer.is_clear()):
                await self.pacer.wait()
            if self.message is _UNREAD:
                self.message = decode(self._parts[0])
            self.operation = operation_in(self.message)
            if self.operation in _ORDERED:
                self.keep_order(self.message)
            return self.message
        finally:
            if self.begun:
                self.begun.set()

    def keep_order(self, message: Any, place_in_batch: int = 0) -> None:
        """Raises `Unreadable` for a request that a stop has overtaken, if it would undo that."""
        operation, place = operation_in(message), (self._arrival, place_in_batch)
        if operation == STOP:
            self.pacer.latest_stop = max(self.pacer.latest_stop, place)
        elif operation in _UNDOING_A_STOP and place < self.pacer.latest_stop:
            refusal = Refusal(
                _UNDOING_A_STOP[operation],
                "An e-stop arrived while this request was waiting. Find out why, and ask again.",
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
        self.held.append(reply)
        async with self._encoding or asyncio.Lock():
            return await off_loop(chunked_json.encode, reply)

    async def _decode_large(self, parts: list[bytes]) -> Any:
        self.holding_large.add(self)
        self.held.append(parts)
        async with self.pacer.decoding:
            await off_loop(lambda: self.held.append(decode(b"".join(parts), in_chunks=True)))
        return self.held[-1]

    def _find_stop(self) -> bool:
        make_way_for_stop()
        try:
            self.message = message = decode(self._parts[0])
        except Unreadable:
            return False
        return STOP in map(operation_in, message if type(message) is list else [message])


class Pacer:
    """Spreads requests over the loop's turns, so that a stop never waits for many of them.

    They begin in the order in which they ask. While there is time, none has to wait.
    """

    def __init__(self) -> None:
        self.waiting: deque[asyncio.Event] = deque()
        self.decoding = asyncio.Lock()
        """Large requests are decoded one by one, so that work on the first need not await all."""
        self.latest_stop = (0, 0)
        """When it arrived, and its place in its batch."""
        self._until_s = 0.0
        self._loop_has_turned = True
        self._watching = False

    def is_clear(self) -> bool:
        """Whether a request may begin at once."""
        return not self.waiting and self._has_time()

    async def wait(self) -> None:
        if self.is_clear():
            return
        self.waiting.append(called := asyncio.Event())
        self._watch()
        try:
            while await called.wait() and not (self.waiting[0] is called and self._has_time()):
                called.clear()
        finally:
            self.waiting.remove(called)

    def _has_time(self) -> bool:
        if perf_counter() < self._until_s:
            return True
        if not self._loop_has_turned:
            return False
        self._until_s, self._loop_has_turned = perf_counter() + TURN_S, False
        self._watch()
        return True

    def _watch(self) -> None:
        if not self._watching:
            self._watching = True
            asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._loop_has_turned, self._watching = True, False
        if self.waiting:
            for called in islice(self.waiting, REQUESTS_PER_TURN):
                called.set()
            self._watch()


def current_pacer() -> Pacer:
    """All interfaces on a loop share one. The test kit has a loop for each of its labs."""
    return _pacer_of(asyncio.get_running_loop())


@lru_cache(64)
def _pacer_of(loop: asyncio.AbstractEventLoop) -> Pacer:
    return Pacer()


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
