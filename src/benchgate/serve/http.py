"""The HTTP face: `/rpc`, `/mcp`, `/events` and the console, behind one gate."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from importlib import import_module
from urllib.parse import urlsplit

import msgspec
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchgate.api.operations import OPERATIONS
from benchgate.config.labfile import ServerConfig
from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.serve.gateway import Gateway
from benchgate.serve.intake import (
    EDGE_BYTES,
    MAX_BYTES,
    Unreadable,
    decode,
    error_reply,
    mended_stop,
    number_of,
    too_large,
)
from benchgate.serve.jsonrpc import JsonRpc

STREAM_TURN_S = 0.25
"""How soon a quiet stream of events notices that the server is ending."""


class Http:
    """An ASGI application. `last_use_s` and `in_use` tell the server whether it is idle."""

    def __init__(self, gateway: Gateway, rpc: JsonRpc, mcp: ASGIApp, config: ServerConfig) -> None:
        self.in_use = 0
        self.last_use_s = 0.0
        self._gateway = gateway
        self._rpc = rpc
        names = ("127.0.0.1", "localhost", "::1", config.host, *config.public_names)
        self._names = {name.lower() for name in names}
        self._routes = Starlette(
            routes=[
                Route("/rpc", self._answer_rpc, methods=["POST"]),
                Route("/mcp", _Screened(mcp)),
                Route("/events", self._stream_events),
                Route("/metrics", self._metrics),
            ]
        )
        self._token_paths = {route.path for route in self._routes.routes if type(route) is Route}
        self._console: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, by_token = Headers(scope=scope), scope["path"].rstrip("/") in self._token_paths
        answer = self._stranger(headers)
        if answer is None and scope["path"] == "/healthz":
            answer = self._health()
        elif answer is None and by_token:
            answer = self._unidentified(headers, scope)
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
            face = await asyncio.to_thread(import_module, "benchgate.serve.console.app")
            self._console = face.Console(self._gateway)
        await self._console(scope, receive, send)

    def _stranger(self, headers: Headers) -> Response | None:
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

    def _unidentified(self, headers: Headers, scope: Scope) -> Response | None:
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

    async def _answer_rpc(self, request: Request) -> Response:
        try:
            reply = await self._rpc.answer(request.state.secret, await _body(request))
        except Unreadable as unreadable:
            return _json(413, unreadable.reply)
        return Response(reply, 200 if reply else 204, media_type="application/json")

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
        latest = self._gateway.lab.journal.last_event_id()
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
                    # All ASCII, since some readers also end a line at U+2028 and its kin.
                    yield {"id": str(event.id), "data": json.dumps(msgspec.to_builtins(event))}
                after, lab = page.last_id, self._gateway.lab
                if lab.drained.is_set() and after >= lab.journal.last_event_id():
                    return
        except Refusal:
            return


class _Screened:
    """Holds requests to our limits before another application reads them."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, body = 413, b""
        try:
            if scope["method"] == "POST":
                body, status = await _body(Request(scope, receive)), 400
                body = mended_stop(body) or body
                decode(body)
        except Unreadable as unreadable:
            await _json(status, unreadable.reply)(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large(bytes(body[:EDGE_BYTES]) + b"[")
    return bytes(body)


def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _refused(status: int, refusal: Refusal) -> Response:
    return _json(status, error_reply(None, number_of(refusal), refusal))


def _json(status: int, content: object) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
