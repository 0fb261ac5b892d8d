"""The link: the socket on loopback through which local clients reach the lab.

The client's first line is `{"token": ..., "protocol": "mcp" | "rpc"}`. The answer is `{"ok": true}`
or `{"ok": false, "error": ...}`, and every later line is a message of that protocol.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec

from benchgate.lab.handlers import Handlers
from benchgate.model.data import Record
from benchgate.model.refusal import Refusal
from benchgate.serve.intake import MOST_BYTES
from benchgate.serve.jsonrpc import JsonRpc
from benchgate.serve.lines import Lines

GREETING_DEADLINE_S = 10


class _Greeting(Record, frozen=True):
    token: str
    protocol: Literal["mcp", "rpc"]


class Link:
    def __init__(
        self, handlers: Handlers, rpc: JsonRpc, serve_mcp: Callable[[Lines, str], Awaitable[None]]
    ) -> None:
        self.connections: set[asyncio.Task[None]] = set()
        self.last_use_s = 0.0
        self._lab = handlers.lab
        self._rpc = rpc
        self._serve_mcp = serve_mcp

    async def listen(self) -> str:
        """Start listening, and give the address."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=MOST_BYTES)
        return f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        self._server.close()
        for connection in self.connections:
            connection.cancel()
        if self.connections:
            await asyncio.wait(self.connections)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = self._lab.services.background.start(self._converse(Lines(reader, writer)))
        self.connections.add(connection)
        connection.add_done_callback(self.connections.discard)

    async def _converse(self, lines: Lines) -> None:
        try:
            if greeting := await self._greeted(lines):
                serve = self._serve_mcp if greeting.protocol == "mcp" else self._serve_rpc
                await serve(lines, greeting.token)
        finally:
            self.last_use_s = asyncio.get_running_loop().time()
            await lines.close()

    async def _greeted(self, lines: Lines) -> _Greeting | None:
        try:
            line = await asyncio.wait_for(lines.read(), GREETING_DEADLINE_S)
            greeting = msgspec.json.decode(line or b"", type=_Greeting)
            self._lab.access.identify(greeting.token)
        except (TimeoutError, ValueError):
            form = 'The first line must be {"token": ..., "protocol": "mcp" or "rpc"}.'
            lines.send({"ok": False, "error": Refusal("invalid_request", form).error})
        except Refusal as refusal:
            lines.send({"ok": False, "error": refusal.error})
        else:
            lines.send({"ok": True})
            return greeting
        return None

    async def _serve_rpc(self, lines: Lines, secret: str) -> None:
        async def answer(line: bytes) -> None:
            if reply := await self._rpc.answer(secret, line):
                lines.write(reply)

        # Each request is the lab's own task, so a client that leaves cuts nothing short.
        answering: set[asyncio.Task[None]] = set()
        while line := await lines.read():
            task = self._lab.services.background.start(answer(line))
            answering.add(task)
            task.add_done_callback(answering.discard)
        if answering:
            await asyncio.wait(answering)
