"""Inside a worker: routing the server's messages to the drivers that it hosts."""

import threading
import time
from collections.abc import Callable

import msgspec

from benchgate.config.folder import LabFolder
from benchgate.worker.hosted_driver import HostedDriver
from benchgate.worker.messages import Close, LoadDriver, ToServer, ToWorker

ABANDON_S = 5.0
"""How long the drivers of a worker that has lost its server get to stop and close."""

_decoder: msgspec.json.Decoder[ToWorker] = msgspec.json.Decoder(ToWorker)


class DriverHost:
    """`receive` never waits for a driver, so a stop is always read the moment that it arrives."""

    def __init__(
        self,
        folder: LabFolder,
        write: Callable[[bytes], None],
        hosted: type[HostedDriver] = HostedDriver,
    ) -> None:
        self._folder = folder
        self._write = write
        self._writing = threading.Lock()
        self._hosted = hosted
        self.devices: dict[str, HostedDriver] = {}

    def receive(self, line: bytes) -> None:
        message = _decoder.decode(line)
        if isinstance(message, LoadDriver):
            self.devices[message.device_id] = self._hosted(self._folder, message, self._send)
        if device := self.devices.get(message.device_id):
            device.receive(message)
        if isinstance(message, Close):
            self.devices.pop(message.device_id, None)

    def abandon(self) -> None:
        """With the server gone: send no further step, stop what is active, and close the rest."""
        give_up = time.monotonic() + ABANDON_S
        for done in [device.abandon() for device in self.devices.values()]:
            done.wait(max(0, give_up - time.monotonic()))

    def _send(self, message: ToServer) -> None:
        line = msgspec.json.encode(message) + b"\n"
        with self._writing:
            self._write(line)
