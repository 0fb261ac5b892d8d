"""One connection of the link: a JSON message on each line, begun in the order of the lines."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.lab.services import Background, off_loop
from benchgate.serve.exchange import Exchange, edges_of
from benchgate.serve.intake import EDGE_BYTES, MAX_BYTES, too_large
from benchgate.serve.pacing import REQUESTS_PER_TURN

PART_BYTES = 2**17
"""The limit of the stream's reader. A longer line is read in parts, over several turns."""
MAX_WAITING = 1000
MAX_WAITING_BYTES = 4 * MAX_BYTES
"""So much is read ahead of the requests that have begun, in case a stop follows them."""

_CHECKS_OFF_LOOP = 4
"""At least as many as the times that a large request leaves the loop before it is admitted."""

Answer = Callable[[Exchange], Awaitable[bytes | None]]
"""Gives the reply to a line, if it has one."""


class Lines:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.drain = writer.drain
        self._reader = reader
        self._writer = writer
        self._count = 0

    async def read(self) -> list[bytes] | None:
        """The next line's parts, or None at the end. A line that is too long is refused."""
        try:
            while True:
                self._count += 1
                if self._count % REQUESTS_PER_TURN == 0:
                    await asyncio.sleep(0)
                if self._writer.transport.get_write_buffer_size():
                    await self.drain()  # Nothing is read from a client that does not read.
                try:
                    parts = [await self._reader.readuntil()]
                except asyncio.LimitOverrunError:
                    parts = await self._read_long_line()
                for part in parts:
                    if not part.isspace():
                        return parts
        except (asyncio.IncompleteReadError, OSError):
            return None

    def write(self, line: bytes) -> None:
        if self._writer.is_closing():
            return
        if len(line) > PART_BYTES:
            self._writer.writelines([line, b"\n"])
        else:
            self._writer.write(line + b"\n")

    def send(self, message: object) -> None:
        self.write(msgspec.json.encode(message))

    async def close(self) -> None:
        self._writer.close()
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(self._writer.wait_closed(), 1)
        self._writer.transport.abort()

    async def _read_long_line(self) -> list[bytes]:
        """Of a line that is too long, only the two ends are kept, and no part is given."""
        parts, size = list[bytes](), 0
        while not parts or not parts[-1].endswith(b"\n"):
            try:
                parts.append(await self._reader.readuntil())
            except asyncio.LimitOverrunError as overrun:
                parts.append(await self._reader.read(overrun.consumed))
            if (size := size + len(parts[-1])) > MAX_BYTES + 1:
                edges = edges_of(parts)
                parts = [edges[:EDGE_BYTES], edges[EDGE_BYTES:]]
        if size <= MAX_BYTES + 1:
            return parts
        self.send(too_large(b"".join(parts)).reply)
        return []


class Requests:
    """Each request is the lab's own task, so that a slow one holds up no other."""

    def __init__(self, lines: Lines, answer: Answer, background: Background) -> None:
        self._lines = lines
        self._answer = answer
        self._background = background
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: deque[Exchange] = deque()
        self._waiting_bytes = 0
        self._has_room = asyncio.Event()
        self._encoding = asyncio.Lock()

    async def serve(self, last_answers_s: float | None) -> None:
        """Until the client has closed its end, and then for at most `last_answers_s`."""
        while parts := await self._lines.read():
            exchange = Exchange(parts, self._encoding)
            busy = self._waiting or exchange.pacer.waiting or self._encoding.locked()
            if exchange.has_stop or not (exchange.large or busy):
                self._start(self._reply_to(exchange))
            else:
                await self._queue(exchange)
            del parts, exchange  # They may be large, and the next line may be long in coming.
        try:
            async with asyncio.timeout(last_answers_s):
                while self._tasks:
                    await asyncio.wait(self._tasks)
        except TimeoutError:
            for task in self._tasks:
                task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._background.start(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _reply_to(self, exchange: Exchange) -> None:
        try:
            if reply := await self._answer(exchange):
                self._lines.write(reply)
        finally:
            if exchange.held:
                await exchange.close()

    async def _queue(self, exchange: Exchange) -> None:
        if not self._waiting:
            self._start(self._begin_waiting())
        self._waiting.append(exchange)
        self._waiting_bytes += exchange.size
        while len(self._waiting) >= MAX_WAITING or self._waiting_bytes > MAX_WAITING_BYTES:
            self._has_room.clear()
            await self._has_room.wait()

    async def _begin_waiting(self) -> None:
        """A few at a time, so that other connections get their turns and replies do not pile up."""
        while self._waiting:
            async with self._encoding:
                with suppress(OSError):
                    await self._lines.drain()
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
            self._has_room.set()


async def _until_begun(exchange: Exchange) -> None:
    """A large request that acts must also be admitted before the next request is."""
    exchange.begun = asyncio.Event()
    await exchange.begun.wait()
    operation = OPERATIONS.get(exchange.operation or "")
    if exchange.large and not (operation and operation.effect == "reads"):
        for _ in range(_CHECKS_OFF_LOOP):
            await off_loop(lambda: None)  # One thread does that work, in order.
