"""The client as the command line uses it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from benchgate.client.blocking import BlockingClient
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal


class Terminal(BlockingClient):
    """It has the operator's role in a lab without hardware. Elsewhere it prompts for a token."""

    local_token = "cli_token"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Results are untyped here, because commands hand them to code that prints any JSON."""
        return self._method(name)

    def call(self, operation: str, /, *arguments: Any, **params: Any) -> Any:
        try:
            return super().call(operation, *arguments, **params)
        except Refusal as refusal:
            wanted = refusal.details.get("operator_token_exists") or (
                self.url and refusal.code == "forbidden"
            )
            if not (self.can_ask and wanted):
                raise
        # If no token is entered, the second call raises the same refusal.
        self.ask_for_token("Token: " if self.url else "Operator token: ")
        return super().call(operation, *arguments, **params)

    def paged(self, operation: str, key: str, **params: Any) -> Iterator[JsonObject]:
        """What an operation lists under a key, from its first page to its last."""
        page = self.call(operation, **params)
        yield from page[key]
        while page["next_cursor"]:
            page = self.call(operation, **params, cursor=page["next_cursor"])
            yield from page[key]

    @property
    def can_ask(self) -> bool:
        return not self.token and sys.stdin.isatty()

    def ask_for_token(self, prompt: str) -> None:
        from getpass import getpass

        self.close()
        with suppress(EOFError):
            self.token = getpass(prompt)
