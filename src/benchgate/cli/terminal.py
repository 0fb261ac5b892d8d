"""The client as the command line uses it."""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from benchgate.client.blocking import Client
from benchgate.model.refusal import Refusal


class Terminal(Client):
    """The operator in a lab without hardware. With hardware, it asks for a token when it must."""

    local_token = "cli_token"

    def __init__(self, given: Namespace, **options: Any) -> None:
        super().__init__(given.lab, **options)

    def call(self, operation: str, /, *arguments: Any, **params: Any) -> Any:
        try:
            return super().call(operation, *arguments, **params)
        except Refusal as refusal:
            wanted = refusal.details.get("operator_token_exists") or (
                self.url and refusal.code == "forbidden"
            )
            if not (self.can_ask and wanted):
                raise
        # With no answer, the same refusal comes again.
        self.ask_for_token("Token: " if self.url else "Operator token: ")
        return super().call(operation, *arguments, **params)

    @property
    def can_ask(self) -> bool:
        return not self.token and sys.stdin.isatty()

    def ask_for_token(self, prompt: str) -> None:
        from getpass import getpass

        self.close()
        with suppress(EOFError):
            self.token = getpass(prompt)
