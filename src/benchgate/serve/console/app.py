"""The console as an ASGI application: its paths, and what a request must show to use them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from sse_starlette import EventSourceResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from benchgate.lab.access.sign_ins import Browser
from benchgate.model.refusal import Refusal
from benchgate.serve.console import actions, downloads, forms, rendering, sign_in
from benchgate.serve.console.page import Done, PageContext, View
from benchgate.serve.console.pages import (
    deck,
    devices,
    labware,
    methods,
    overview,
    plans,
    protocols,
    readings,
    runs,
    samples,
    sheets,
    worklists,
)
from benchgate.serve.console.refusals import refusal_words
from benchgate.serve.console.rendering import render
from benchgate.serve.console.roots import root_of, under, without_root
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import url
from benchgate.serve.gateway import Gateway

log = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]
Page = Callable[[PageContext, Situation], Awaitable[View | Response]]
Action = Callable[[PageContext, forms.Form], Awaitable[View | Done]]

PAGES: dict[str, Page] = {
    "/": overview.overview,
    "/blank": overview.blank,
    "/approvals/{id}": overview.approval,
    "/devices/{id}": devices.device,
    "/deck": deck.deck,
    "/deck/{id}": deck.load,
    "/labware/{id}": labware.labware,
    "/sheet": sheets.page,
    "/samples": samples.sample,
    "/find": samples.find,
    "/readings": readings.over_time,
    "/runs": runs.history,
    "/runs/{id}": runs.run,
    "/runs/{id}/readings.csv": downloads.readings,
    "/runs/{id}/attachments/{name}": downloads.attachment,
    "/plans/{id}/export": downloads.experiment,
    "/plans": plans.history,
    "/plans/{id}": plans.plan,
    "/methods": methods.page,
    "/methods/{id}": methods.method,
    "/protocol": protocols.page,
    "/worklist": worklists.page,
    "/benches": overview.benches,
}
ACTIONS: dict[str, Action] = {
    "/reset": actions.reset,
    "/refill": actions.refill,
    "/labware/{id}/correct": labware.correct,
    "/labware/{id}/move": labware.move,
    "/sheet/check": sheets.check,
    "/sheet/import": sheets.enter,
    "/devices/{id}/check": actions.check,
    "/devices/{id}/run": actions.run,
    "/do/resume_plan": plans.resume,
    "/resume/check": plans.check_resume,
    "/methods/{id}/check": methods.check,
    "/protocol/check": protocols.check,
    "/protocol/load": protocols.load,
    "/protocol/top-up": protocols.topped_up,
    "/protocol/run": protocols.run,
    "/methods/{id}/top-up": methods.topped_up,
    "/methods/{id}/run": methods.run,
    "/worklist/check": worklists.check,
    "/worklist/run": worklists.run,
    **{f"/do/{name}": partial(actions.carry_out, name) for name in actions.OUTCOMES},
}

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
BEAT_S = 0.5
STALLED_S = 10


class Console:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._lab_name = gateway.lab.services.folder.root.name
        self._sign_in = sign_in.SignInPages(gateway.lab)
        posted: dict[str, Endpoint] = {
            "/sign-in": self._sign_in.sign_in,
            "/sign-out": self._sign_in.sign_out,
            "/stop": self._stop,
            **{path: partial(self._act, action) for path, action in ACTIONS.items()},
        }
        self._router = Router(
            [
                Route("/pulse", self._pulse),
                Route("/static/{version}/{name}", rendering.static_file),
                Route("/sign-in", self._sign_in_page),
                *(Route(path, partial(self._show, page)) for path, page in PAGES.items()),
                *(
                    Route(path, partial(_posted, answer), methods=["POST"])
                    for path, answer in posted.items()
                ),
                Route("/{path:path}", self._not_found, methods=["GET", "POST"]),
            ],
            redirect_slashes=False,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = without_root(scope)

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if "location" in headers:
                    headers["location"] = root_of(scope) + headers["location"]
            await send(message)

        await self._router(scope, receive, guarded)

    async def _sign_in_page(self, request: Request) -> Response:
        return HTMLResponse(await render(View("sign_in.html")))

    async def _show(self, page: Page, request: Request) -> Response:
        began_s, status = time.process_time(), 200
        try:
            context = PageContext(request, self._gateway, self._sign_in.watching(request))
            lab = await Situation.seen_by(context)
        except Refusal as refusal:
            if _signed_out(refusal):
                query = request.scope["query_string"].decode("latin-1")
                wanted = quote(request.scope["path"]) + (query and f"?{query}")
                return RedirectResponse(url("/sign-in", next=wanted), 303)
            only_stop = View("only_stop.html", why=refusal.message)
            return HTMLResponse(await _html(request, only_stop), _status_of(refusal))
        framed = partial(_html, request, context=context, lab=lab, lab_name=self._lab_name)
        try:
            if isinstance(view := await page(context, lab), Response):
                return view
            text = await framed(view)
        except Refusal as refusal:
            status = _status_of(refusal)
            text = await framed(
                View("missing.html", why=refusal_words(refusal), may_pass=status == 503)
            )
        except Exception:  # Whatever is wrong with one page, it must still have the e-stop.
            log.exception("The console could not show %s", request.url.path)
            status = 500
            text = await framed(View("missing.html", why="The server's log says why."))
        # The page paces its refreshing by what it cost, also on the threads that derive and read.
        cost = f"cpu;dur={(time.process_time() - began_s) * 1000:.1f}"
        return HTMLResponse(text, status, {"Server-Timing": cost})

    async def _not_found(self, request: Request) -> Response:
        """Nobody is sent to sign in: an MCP host that probes for a path must learn of the 404."""
        response = await self._show(overview.nowhere, request)
        if isinstance(response, RedirectResponse):
            return Response("Not Found", 404, media_type="text/plain")
        response.status_code = 404
        return response

    async def _stop(self, request: Request) -> Response:
        """It needs no key and has no body, so that nothing that can be lost stands in its way."""
        context = PageContext(request, self._gateway, self._sign_in.watching(request))
        return JSONResponse({"html": await _html(request, await actions.stop(context))})

    async def _act(self, action: Action, request: Request) -> Response:
        context = PageContext(request, self._gateway, self._sign_in.acting(request))
        answer = await action(context, await forms.posted(request))
        if isinstance(answer, Done):
            return JSONResponse(answer._asdict())
        return JSONResponse({"html": await _html(request, answer, context=context)})

    async def _pulse(self, request: Request) -> Response:
        try:
            self._gateway.identify(browser := self._sign_in.watching(request))
        except Refusal as refusal:
            return _refused(refusal)
        return EventSourceResponse(self._beats(browser), send_timeout=STALLED_S)

    async def _beats(self, browser: Browser) -> AsyncIterator[str]:
        """The count of commits, at a steady rate. Nothing is queued for a browser that stalls.

        It is in memory. A query for each beat would have the tables derived in many small batches.
        """
        lab = self._gateway.lab
        with suppress(Refusal):
            while not lab.drained.is_set():
                self._gateway.identify(browser)  # The sign-in may have ended.
                yield str(lab.journal.writer.commits)
                await asyncio.sleep(BEAT_S)


async def _html(request: Request, view: View, **shared: Any) -> str:
    return under(root_of(request.scope), await render(view, **shared))


async def _posted(answer: Endpoint, request: Request) -> Response:
    try:
        # The gate has turned away every foreign origin. Browsers name one with each POST.
        if "origin" not in request.headers:
            raise Refusal("forbidden", "Only the console's pages may post to it.", reason="origin")
        return await answer(request)
    except Refusal as refusal:
        return _refused(refusal)


def _refused(refusal: Refusal) -> Response:
    return JSONResponse(forms.complaint(refusal), _status_of(refusal))


def _signed_out(refusal: Refusal) -> bool:
    return refusal.details.get("reason") == "bad_token"


def _status_of(refusal: Refusal) -> int:
    if refusal.code == "forbidden":
        return 401 if _signed_out(refusal) else 403
    if refusal.code in ("bench_unreachable", "storage_failed"):
        return 503
    return 404 if refusal.code.startswith("unknown_") else 422
