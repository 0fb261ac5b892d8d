"""What the drivers in a worker print, on its way to the server's log."""

import codecs
import logging
import os
import time
from collections.abc import Iterator
from typing import Any

from benchgate.model.data import JsonObject
from benchgate.model.rate import Allowance
from benchgate.model.redaction import TOKEN_LENGTH, without_secrets, without_tokens

BYTES_PER_S = 16 * 1024
BYTES_AT_ONCE = 1024 * 1024
"""A driver that prints without end must not push everything else out of the log."""
MAX_LINE = 16 * 1024
"""A longer line is logged in pieces."""
_MAX_ESCAPE = 8
"""How many characters it can take to write one byte of a secret."""


class DriverOutput:
    """Logs whole lines, so that a secret is masked even if it arrives in two reads of the pipe."""

    def __init__(self, name: str) -> None:
        self._log = logging.getLogger("benchgate.driver").getChild(name)
        self._allowance = Allowance(BYTES_PER_S, BYTES_AT_ONCE)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._secrets: set[str] = set()
        self._longest_secret = TOKEN_LENGTH
        self._unfinished = ""

    def loading(self, settings: JsonObject) -> None:
        """Learn the secrets of a driver that is about to be loaded."""
        for secret in _secrets_in(settings):
            self._secrets.add(secret)
            self._longest_secret = max(self._longest_secret, _MAX_ESCAPE * len(os.fsencode(secret)))

    def write(self, data: bytes) -> None:
        text = self._unfinished + self._decoder.decode(data)
        lines, newline, self._unfinished = text.rpartition("\n")
        if newline:
            self._record(lines + newline)
        if len(self._unfinished) > MAX_LINE + self._longest_secret:
            # The end is held back, because it may be the beginning of a secret.
            masked, held = self._masked(self._unfinished), self._longest_secret
            self._record(masked[:-held])
            self._unfinished = masked[-held:]

    def close(self) -> None:
        """Log what is left, once the worker has ended."""
        self._record(self._unfinished + self._decoder.decode(b"", final=True))
        self._unfinished = ""

    def _record(self, text: str) -> None:
        left_out = self._allowance.take(len(text.encode()), time.monotonic())
        if left_out:
            self._log.warning("%d bytes of its output were left out", left_out)
        if left_out is not None and text.strip():
            self._log.info("%s", self._masked(text).rstrip())

    def _masked(self, text: str) -> str:
        return without_tokens(without_secrets(text, self._secrets))


def _secrets_in(setting: Any) -> Iterator[str]:
    """The value of each `{env = NAME}`. A worker has the same environment as its server."""
    match setting:
        case {"env": str(name), **others} if not others:
            yield os.environ.get(name, "")
        case dict() | list():
            for inner in setting.values() if isinstance(setting, dict) else setting:
                yield from _secrets_in(inner)
