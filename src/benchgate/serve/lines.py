"""A connection that carries one JSON message per line."""

import asyncio
from contextlib import suppress

import msgspec

from benchgate.serve.intake import EDGE_BYTES, MAX_BYTES, too_large

LINES_PER_TURN = 16
"""After this many a connection waits its turn, so that a flood on one cannot hold up a stop.

With fewer, a flood's turns can be too short for the thread that stores the latch to get in.
"""


class Lines:
    """The stream's reader must have `MAX_BYTES` as its limit."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._count = 0

    async def read(self) -> bytes | None:
        """The next line, or None at the end. A line that is too long is refused, and skipped."""
        try:
            while True:
                self._count += 1
                if self._count % LINES_PER_TURN == 0:
                    await asyncio.sleep(0)
                await self._writer.drain()  # Nothing is read from a client that does not read.
                try:
                    line = await self._reader.readuntil()
                except asyncio.LimitOverrunError:
                    self.send(too_large(await self._skip_line()).reply)
                    continue
                if not line.isspace():
                    return line
        except (asyncio.IncompleteReadError, OSError):
            return None

    def write(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    def send(self, message: object) -> None:
        self.write(msgspec.json.encode(message))

    async def close(self) -> None:
        self._writer.close()
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(self._writer.wait_closed(), 1)
        self._writer.transport.abort()

    async def _skip_line(self) -> bytes:
        """Discard the rest of a line, and give its two ends."""
        head, tail = await self._reader.read(EDGE_BYTES), b""
        while True:
            try:
                return head + (tail + await self._reader.readuntil())[-EDGE_BYTES:]
            except asyncio.LimitOverrunError as overrun:
                tail = (await self._reader.read(min(overrun.consumed, MAX_BYTES)))[-EDGE_BYTES:]
