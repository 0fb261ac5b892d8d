"""What the drivers in a worker print, on its way to the server's log."""

import logging
import time

from benchgate.model.data import JsonObject
from benchgate.model.rate import Allowance

BYTES_PER_S = 16 * 1024
BYTES_AT_ONCE = 1024 * 1024
"""A driver that prints without end must not push everything else out of the log."""


class DriverOutput:
    def __init__(self, name: str) -> None:
        self._log = logging.getLogger("benchgate.driver").getChild(name)
        self._allowance = Allowance(BYTES_PER_S, BYTES_AT_ONCE)
        self._settings: list[JsonObject] = []

    def loading(self, settings: JsonObject) -> None:
        """Take note of the settings of a driver that is about to be loaded."""
        self._settings.append(settings)

    def write(self, data: bytes) -> None:
        left_out = self._allowance.take(len(data), time.monotonic())
        if left_out:
            self._log.warning("%d bytes of its output were left out", left_out)
        if left_out is not None:
            self._log.info("%s", data.decode(errors="replace").rstrip())

    def close(self) -> None:
        """The worker has ended."""
