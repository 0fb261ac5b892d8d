"""One connection of the link: a JSON message on each line, begun in the order of the lines."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from math import inf
from typing import Any, cast

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.lab.computing import off_loop
from benchgate.lab.tasks import Background
from benchgate.serve.exchange import REQUESTS_PER_TURN, Exchange, edges_of
from benchgate.serve.intake import EDGE_BYTES, MAX_BYTES, too_large

PART_BYTES = 2**17
"""Once so much has been read, the rest waits for the loop's next turn."""
MAX_WAITING = 1000
MAX_WAITING_BYTES = 4 * MAX_BYTES
"""So much is read ahead of the requests that have begun, in case a stop follows them."""

_CHECKS_OFF_LOOP = 4
"""At least as many as the times that a large request leaves the loop before it is admitted."""

Answer = Callable[[Exchange], Awaitable[bytes | None]]
"""Gives the reply to a line, if it has one."""


class Lines(asyncio.Protocol):
    """It gives each line to `receive`, in parts and a few lines to a turn.

    Nothing is read while `full` is set, and only `MAX_WAITING` more lines from a client that does
    not read.
    """

    def __init__(self, connected: Callable[["Lines"], None]) -> None:
        self.receive: Callable[[list[bytes]], None] = lambda _: None
        self.full = False
        self.writable = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        """Done once the client has closed its end, and its last line has been received."""
        self._connected = connected
        self._lost = asyncio.Event()
        self._data, self._at = b"", 0
        self._parts: list[bytes] = []
        self._size = 0
        self._room = inf
        self._paused = self._at_end = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.writable.set()
        self._connected(self)

    def data_received(self, data: bytes) -> None:
        self._data, self._at = self._data[self._at :] + data, 0
        self.read_on()

    def eof_received(self) -> bool:
        if not self._at_end:
            self._at_end = True
            self.data_received(b"\n")  # The last line may lack its own.
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set()
        self.resume_writing()
        self.eof_received()

    def pause_writing(self) -> None:
        self.writable.clear()
        self._room = MAX_WAITING

    def resume_writing(self) -> None:
        self.writable.set()
        self._room = inf
        self._loop.call_soon(self.read_on)

    def read_on(self) -> None:
        data, lines_left = self._data, REQUESTS_PER_TURN
        while self._at < len(data) and lines_left and not self.full and self._room > 0:
            start, self._at = self._at, data.find(b"\n", self._at) + 1 or len(data)
            self._take(data[start : self._at])
            lines_left -= 1
            self._room -= 1
        if self._at == len(data):
            self._data, self._at = b"", 0
            if self._at_end and not self.ended.done():
                self.ended.set_result(None)
        pause = bool(self._data) or len(data) > PART_BYTES
        if pause != self._paused and not self._transport.is_closing():
            self._paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()
        if pause and not self.full and self._room > 0:
            self._loop.call_soon(self.read_on)

    def write(self, line: bytes) -> None:
        if self._transport.is_closing():
            return
        if len(line) > PART_BYTES:
            self._transport.writelines([line, b"\n"])
        else:
            self._transport.write(line + b"\n")

    def send(self, message: object) -> None:
        self.write(msgspec.json.encode(message))

    async def close_when_sent(self) -> None:
        self._data, self._at, self._at_end = b"", 0, True
        self._transport.close()
        await self._lost.wait()

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self.close_when_sent()
        self._transport.abort()

    def _take(self, part: bytes) -> None:
        """Of a line that is too long, only the two ends are kept, to refuse it by."""
        self._parts.append(part)
        self._size += len(part)
        if too_long := self._size > MAX_BYTES + 1:
            edges = edges_of(self._parts)
            self._parts = [edges[:EDGE_BYTES], edges[EDGE_BYTES:]]
        if part.endswith(b"\n"):
            parts, self._parts, self._size = self._parts, [], 0
            if too_long:
                self.send(too_large(b"".join(parts)).reply)
            elif not all(map(bytes.isspace, parts)):
                self.receive(parts)


class Requests:
    """Each request is the lab's own task, so that a slow one holds up no other."""

    def __init__(self, lines: Lines, answer: Answer, background: Background) -> None:
        self._lines = lines
        self._answer = answer
        self._background = background
        self._tasks: set[asyncio.Task[Any]] = set()
        self._waiting: deque[Exchange] = deque()
        self._waiting_bytes = 0
        self._encoding = asyncio.Lock()

    def receive(self, parts: list[bytes]) -> None:
        exchange = Exchange(parts, self._encoding)
        exchange.notify = self._lines.write
        busy = self._waiting or exchange.pacer.waiting or self._encoding.locked()
        if exchange.has_stop or (self._lines.writable.is_set() and not (exchange.large or busy)):
            self._start(self._reply_to(exchange))
            return
        if not self._waiting:
            self._start(self._begin_waiting())
        self._waiting.append(exchange)
        self._waiting_bytes += exchange.size
        self._lines.full = self._is_full()

    async def finish(self, within_s: float | None) -> None:
        """Wait until the last answers are sent, and give up on those that take longer."""
        try:
            async with asyncio.timeout(within_s):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                await self._lines.close_when_sent()
        except TimeoutError:
            for task in self._tasks:
                task.cancel()

    def _is_full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING or self._waiting_bytes > MAX_WAITING_BYTES

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.start(work, self._tasks)

    async def _reply_to(self, exchange: Exchange) -> None:
        try:
            if reply := await self._answer(exchange):
                self._lines.write(reply)
        finally:
            if exchange.held:
                await exchange.close()

    async def _begin_waiting(self) -> None:
        """A few at a time, so that other connections get their turns and replies do not pile up."""
        while self._waiting:
            async with self._encoding:
                await self._lines.writable.wait()
            group = []
            for exchange in self._waiting:
                group.append(exchange)
                self._start(self._reply_to(exchange))
                if exchange.large or len(group) == REQUESTS_PER_TURN:
                    break
            await _until_begun(group[-1])
            for exchange in group:
                self._waiting.popleft()
                self._waiting_bytes -= exchange.size
            if self._lines.full and not self._is_full():
                self._lines.full = False
                asyncio.get_running_loop().call_soon(self._lines.read_on)


async def _until_begun(exchange: Exchange) -> None:
    """A large request that acts must also be admitted before the next request is."""
    exchange.begun = asyncio.Event()
    await exchange.begun.wait()
    operation = OPERATIONS.get(exchange.operation or "")
    if exchange.large and not (operation and operation.effect == "reads"):
        for _ in range(_CHECKS_OFF_LOOP):
            await off_loop(lambda: None)  # One thread does that work, in order.
