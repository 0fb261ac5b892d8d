"""The HTTP interface: `/rpc`, `/mcp`, `/events` and the console, behind one gate."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from importlib import import_module
from urllib.parse import urlsplit

import msgspec
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchgate.api.operations import OPERATIONS
from benchgate.config.labfile import ServerConfig
from benchgate.journal.reader import Reader
from benchgate.lab.computing import sized_by
from benchgate.model import chunked_json
from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.serve.exchange import Exchange, current_pacer, edges_of
from benchgate.serve.gateway import Gateway
from benchgate.serve.intake import (
    EDGE_BYTES,
    MAX_BYTES,
    Unreadable,
    error_reply,
    number_of,
    too_large,
)
from benchgate.serve.jsonrpc import JsonRpc
from benchgate.serve.mcp.tool_call import ToolCall

STREAM_TURN_S = 0.25
"""How soon a quiet stream of events notices that the server is ending."""
PART_BYTES = 2**18
"""A longer reply is sent in parts, since TLS encrypts each in one call."""


class Http:
    """An ASGI application. `last_use_s` and `in_use` tell the server whether it is idle."""

    def __init__(self, gateway: Gateway, rpc: JsonRpc, mcp: ASGIApp, config: ServerConfig) -> None:
        self.in_use = 0
        self.last_use_s = 0.0
        self._gateway = gateway
        names = ("127.0.0.1", "localhost", "::1", config.host, *config.public_names)
        self._names = {name.lower() for name in names}
        self._routes = Starlette(
            routes=[
                Route("/rpc", _RpcEndpoint(rpc), methods=["POST"]),
                Route("/mcp", _McpEndpoint(mcp)),
                Route("/events", self._stream_events),
                Route("/metrics", self._metrics),
            ]
        )
        self._token_paths = {route.path for route in self._routes.routes if type(route) is Route}
        self._console: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, by_token = Headers(scope=scope), scope["path"].rstrip("/") in self._token_paths
        answer = self._refuse_foreign(headers)
        if answer is None and scope["path"] == "/healthz":
            answer = self._health()
        elif answer is None and by_token:
            answer = self._authenticate(headers, scope)
        if answer:
            await answer(scope, receive, send)
            return
        self.in_use += 1
        try:
            await (self._routes if by_token else self._serve_console)(scope, receive, send)
        except ClientDisconnect:
            pass
        finally:
            self.in_use -= 1
            self.last_use_s = asyncio.get_running_loop().time()

    async def _serve_console(self, scope: Scope, receive: Receive, send: Send) -> None:
        """It is imported on first use, and off the loop, so that no start or stop waits for it."""
        if self._console is None:
            console = await asyncio.to_thread(import_module, "benchgate.serve.console.app")
            self._console = console.Console(self._gateway)
        await self._console(scope, receive, send)

    def _refuse_foreign(self, headers: Headers) -> Response | None:
        """Turn away what a web page elsewhere could make a browser on this network send."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if _name_in(f"//{host}") not in self._names:
            message = (
                f"This lab is not served as {brief(host)!r}. Add the name to `public_names` in "
                "lab.toml."
            )
            return _refused(421, Refusal("forbidden", message, reason="host"))
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            message = f"A page from {brief(origin)!r} may not use this lab."
            return _refused(403, Refusal("forbidden", message, reason="origin"))
        return None

    def _authenticate(self, headers: Headers, scope: Scope) -> Response | None:
        """Give the refusal of a bad token, or put a good one in the request's state."""
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        try:
            if scheme.lower() != "bearer":
                message = "Send a token, as `Authorization: Bearer TOKEN`."
                raise Refusal("forbidden", message, reason="bad_token")
            self._gateway.identify(secret.strip())
        except Refusal as refusal:
            response = _refused(401, refusal)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        scope["state"] = {"secret": secret.strip()}
        return None

    def _health(self) -> Response:
        """It needs no token, so it says no more than a supervisor must know."""
        lab = self._gateway.lab
        if lab.admission.closing:
            return _json(503, {"status": "stopping"})
        if lab.journal.writer.failing:
            return _json(503, {"status": "storage_failed"})
        return _json(200, {"status": "ok"})

    async def _metrics(self, _: Request) -> Response:
        from benchgate.serve.metrics import metrics

        return Response(metrics(self._gateway.lab), media_type="text/plain; version=0.0.4")

    async def _stream_events(self, request: Request) -> Response:
        given = request.headers.get("last-event-id") or request.query_params.get("after")
        latest = await self._gateway.lab.journal.read(Reader.last_event_id)
        # A later id is from another journal, and waiting for it would skip events in silence.
        if given and not (re.fullmatch("[0-9]{1,18}", given) and int(given) <= latest):
            message = f"Last-Event-ID, or `after`, must be from 0 to the latest id, {latest}."
            return _refused(400, Refusal("invalid_request", message))
        after = int(given) if given else latest
        return EventSourceResponse(self._events(request.state.secret, after), send_timeout=30)

    async def _events(self, secret: str, after: int) -> AsyncIterator[dict[str, str]]:
        """Each page is read from the journal when the client is ready, so nothing piles up."""
        try:
            while True:
                asked = {"after": after, "wait_s": STREAM_TURN_S}
                page = await self._gateway.call(secret, OPERATIONS["list_events"], asked)
                self._gateway.identify(secret)  # It may have been revoked meanwhile.
                for event in page.events:
                    await current_pacer().wait()
                    text = await sized_by(event, _as_ascii, event)
                    yield {"id": str(event.id), "data": text}
                after, lab = page.last_id, self._gateway.lab
                if lab.drained.is_set() and after >= await lab.journal.read(Reader.last_event_id):
                    return
        except Refusal:
            return


class _RpcEndpoint:
    def __init__(self, rpc: JsonRpc) -> None:
        self._rpc = rpc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if exchange := await _take_in(scope, receive, send):
            async with exchange:
                reply = await self._rpc.answer(scope["state"]["secret"], exchange) or b""
                headers = [(b"content-type", b"application/json")]
                start = {"type": "http.response.start", "status": 200 if reply else 204}
                await _send_reply(send, start | {"headers": headers}, reply)


class _McpEndpoint:
    """Holds a request to our limits before the SDK reads it, and completes the SDK's reply."""

    def __init__(self, sdk: ASGIApp) -> None:
        self._sdk = sdk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            await self._sdk(scope, receive, send)
        elif exchange := await _take_in(scope, receive, send):
            async with exchange:
                await self._answer(exchange, scope, receive, send)

    async def _answer(self, exchange: Exchange, scope: Scope, receive: Receive, send: Send) -> None:
        call = scope["state"]["call"] = ToolCall(scope["state"]["secret"], exchange)
        try:
            body = msgspec.json.encode(await call.read())
        except Unreadable as unreadable:
            await _json(400, unreadable.reply)(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]
        withheld: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def withhold_result(message: Message) -> None:
            if call.content is None and not stream.has_begun:
                await send(message)
            else:
                withheld.append(message)

        stream = _EventStream(send)
        if "text/event-stream" in Headers(scope=scope).get("accept", ""):
            exchange.notify = stream.send_soon
        await self._sdk(scope, replay, withhold_result)
        if withheld:
            start, *rest = withheld
            reply = msgspec.json.decode(b"".join(message["body"] for message in rest))
            body = await call.encode(reply)
            await (stream.end_with(body) if stream.has_begun else _send_reply(send, start, body))


class _EventStream:
    """A reply becomes a stream of events once anything is sent ahead of it."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._sending: asyncio.Task[None] | None = None

    @property
    def has_begun(self) -> bool:
        return self._sending is not None

    def send_soon(self, message: bytes) -> None:
        self._sending = asyncio.create_task(self._write(self._sending, message, more=True))

    async def end_with(self, message: bytes) -> None:
        await self._write(self._sending, message, more=False)

    async def _write(
        self, before: asyncio.Task[None] | None, message: bytes, *, more: bool
    ) -> None:
        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await (
            before or self._send({"type": "http.response.start", "status": 200, "headers": headers})
        )
        for character in "\x85\u2028\u2029":  # Some readers of a stream end a line at these.
            message = message.replace(character.encode(), json.dumps(character)[1:-1].encode())
        body = b"event: message\ndata: " + message + b"\n\n"
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


async def _take_in(scope: Scope, receive: Receive, send: Send) -> Exchange | None:
    """None for a body that is too large, which has then been refused."""
    parts, size = [], 0
    async for part in Request(scope, receive).stream():
        parts.append(part)
        if (size := size + len(part)) > MAX_BYTES:
            unreadable = too_large(edges_of(parts)[:EDGE_BYTES] + b"[")
            await _json(413, unreadable.reply)(scope, receive, send)
            return None
    return Exchange(parts)


async def _send_reply(send: Send, start: Message, body: bytes) -> None:
    if body:
        MutableHeaders(scope=start)["content-length"] = str(len(body))
    await send(start)
    for at in range(0, len(body) or 1, PART_BYTES):
        if at:
            await current_pacer().wait()
        part, more = body[at : at + PART_BYTES], at + PART_BYTES < len(body)
        await send({"type": "http.response.body", "body": part, "more_body": more})


def _as_ascii(event: object) -> str:
    """Some readers of a stream also end a line at U+2028 and the like."""

    def dumps(part: object) -> bytes:
        return json.dumps(part, separators=(",", ":")).encode()

    return chunked_json.encode(chunked_json.to_builtins(event), dumps).decode()


def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _refused(status: int, refusal: Refusal) -> Response:
    return _json(status, error_reply(None, number_of(refusal), refusal))


def _json(status: int, content: object) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
