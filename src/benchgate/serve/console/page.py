"""One request from a signed-in browser, and what it can be answered with."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

from starlette.requests import Request

from benchgate.api.operations import OPERATIONS
from benchgate.lab.access.sign_ins import Browser
from benchgate.model.refusal import Refusal
from benchgate.serve.console.remedies import without_command
from benchgate.serve.gateway import Gateway


class PageContext:
    """The pages' only way to the lab. Raises `Refusal` unless the browser is signed in."""

    def __init__(self, request: Request, gateway: Gateway, browser: Browser) -> None:
        self.request = request
        self.caller = gateway.identify(browser)
        self._call = partial(gateway.call, browser, here=True)

    def across_benches(self) -> Self:
        """A copy whose calls reach the fleet. Otherwise they are for this bench alone."""
        wider = copy(self)
        wider._call = partial(self._call, here=False)
        return wider

    async def call(self, name: str, /, **arguments: Any) -> Any:
        """Carry out an operation. Raises `Refusal`."""
        operation = OPERATIONS[name]
        if operation.effect != "reads" and self.request.method != "POST":
            raise RuntimeError(f"{name} changes something, so a page must not call it")
        try:
            return await self._call(operation, arguments)
        except Refusal as refusal:
            raise without_command(refusal) from None

    def may(self, name: str) -> bool:
        """Whether to offer an operation. The lab decides, whatever is offered."""
        return self.caller.ranks_as(OPERATIONS[name].role)

    async def require(self, name: str) -> None:
        """Refuse a form for its role before any work is spent on it. Raises `Refusal`."""
        if not self.may(name):
            await self.call(name)

    @property
    def subject(self) -> str:
        """The id in the page's path."""
        return str(self.request.path_params["id"])

    def asked(self, name: str) -> str | None:
        return self.request.query_params.get(name) or None

    def number(self, name: str) -> int:
        """A count or an offset in the query, or else 0."""
        text = self.asked(name) or ""
        return int(text) if text.isdecimal() and len(text) < 10 else 0


class View:
    """A template and its values: a whole page, or the part that answers a form."""

    def __init__(self, template: str, /, **values: Any) -> None:
        self.template = template
        self.values = values


class LargeView(View):
    """It is rendered on a thread, so that a stop does not wait. Its values must not change."""


class Done(NamedTuple):
    """A form has had its effect. The browser goes to another page, or stays and says so."""

    said: str = ""
    go: str | None = None
