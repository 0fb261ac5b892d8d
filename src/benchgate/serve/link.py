"""The link: the socket on loopback through which local clients reach the lab.

The client's first line is `{"token": ..., "protocol": "mcp" | "rpc"}`. The answer is `{"ok": true}`
or `{"ok": false, "error": ...}`, and every later line is a message of that protocol.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Literal

import msgspec

from benchgate.lab.lab import Lab
from benchgate.model.data import Record
from benchgate.model.refusal import Refusal
from benchgate.present.remedies import advised
from benchgate.serve.link_connection import PART_BYTES, Answer, Lines, Requests

GREETING_DEADLINE_S = 10

ProtocolName = Literal["mcp", "rpc"]
_Greeted = asyncio.Future[Callable[[], Awaitable[None]] | None]
"""Gives what finishes a connection's requests, or None if its greeting was refused."""

_LAST_ANSWERS_S: Mapping[ProtocolName, float | None] = {"rpc": None, "mcp": 1.5}
"""How long requests go on once their client has closed its end. An MCP host does that to quit, and
expects the relay to exit: there is time for an e-stop's answer, and none for a long wait."""


class _Greeting(Record, frozen=True):
    token: str
    protocol: ProtocolName


class Link:
    """`protocols` has, for each, what makes the `Answer` for a client with a given token."""

    def __init__(self, lab: Lab, protocols: Mapping[ProtocolName, Callable[[str], Answer]]) -> None:
        self.connections: set[asyncio.Task[None]] = set()
        self.last_use_s = 0.0
        self._lab = lab
        self._protocols = protocols

    async def listen(self) -> str:
        """Start listening, and give the address."""
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: Lines(self._accept), "127.0.0.1", 0)
        return f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        self._server.close()
        for connection in self.connections:
            connection.cancel()
        if self.connections:
            await asyncio.wait(self.connections)

    def _accept(self, lines: Lines) -> None:
        greeted: _Greeted = asyncio.get_running_loop().create_future()
        lines.receive = partial(self._greet, lines, greeted)
        self._lab.services.background.start(self._converse(lines, greeted), self.connections)

    def _greet(self, lines: Lines, greeted: _Greeted, parts: list[bytes]) -> None:
        """It awaits nothing, since the first request may have come with the greeting."""
        lines.receive, finish = lambda _: None, None
        if greeting := self._greeting(lines, parts):
            answer = self._protocols[greeting.protocol](greeting.token)
            requests = Requests(lines, answer, self._lab.services.background)
            lines.receive = requests.receive
            finish = partial(requests.finish, _LAST_ANSWERS_S[greeting.protocol])
        greeted.set_result(finish)

    async def _converse(self, lines: Lines, greeted: _Greeted) -> None:
        try:
            ends: list[asyncio.Future[Any]] = [greeted, lines.ended]
            await asyncio.wait(ends, timeout=GREETING_DEADLINE_S, return_when="FIRST_COMPLETED")
            if not greeted.done():
                self._greet(lines, greeted, [])
            if finish := greeted.result():
                await asyncio.shield(lines.ended)
                await finish()
        finally:
            self.last_use_s = asyncio.get_running_loop().time()
            await lines.close()

    def _greeting(self, lines: Lines, parts: list[bytes]) -> _Greeting | None:
        try:
            text = b"".join(parts) if sum(map(len, parts)) <= PART_BYTES else b""
            greeting = msgspec.json.decode(text, type=_Greeting)
            self._lab.tokens.identify(greeting.token)
        except ValueError:
            form = 'The first line must be {"token": ..., "protocol": "mcp" or "rpc"}.'
            lines.send({"ok": False, "error": Refusal("invalid_request", form).error})
        except Refusal as refusal:
            lines.send({"ok": False, "error": advised(refusal).error})
        else:
            lines.send({"ok": True})
            return greeting
        return None
