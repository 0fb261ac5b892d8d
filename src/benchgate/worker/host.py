"""Inside a worker: routing the server's messages to its drivers, and watching their latches."""

import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from benchgate.config.folder import LabFolder
from benchgate.model.refusal import Error
from benchgate.worker.hosted_driver import HostedDriver
from benchgate.worker.messages import Close, Identify, LoadDriver, Reply, Stop, ToWorker
from benchgate.worker.outbox import Outbox

ABANDON_S = 5.0
"""How long the drivers of a worker that has lost its server get to stop and close."""
LATCH_POLL_S = 0.05

_decoder: msgspec.json.Decoder[ToWorker] = msgspec.json.Decoder(ToWorker)


class DriverHost:
    """`receive` never waits for a driver. Stops come to it on a thread of their own."""

    def __init__(
        self, folder: LabFolder, outbox: Outbox, hosted: type[HostedDriver] = HostedDriver
    ) -> None:
        self._folder = folder
        self._outbox = outbox
        self._hosted = hosted
        self.devices: dict[str, HostedDriver] = {}
        self._logged_faults: set[type[Exception]] = set()

    def receive(self, line: bytes) -> None:
        message = _decoder.decode(line)
        if isinstance(message, LoadDriver):
            self.devices[message.device_id] = self._hosted(self._folder, message, self._outbox)
        elif isinstance(message, Identify):
            load = LoadDriver(message.device_id, message.id, message.driver, "hardware", {})
            self.devices[message.device_id] = self._hosted(self._folder, load, self._outbox)
        if device := self.devices.get(message.device_id):
            device.receive(message)
        elif isinstance(message, Stop):
            closed = Error("backend_unavailable", "the device has been closed")
            self._outbox.answer_stop(Reply(message.device_id, message.id, error=closed))
        if isinstance(message, Close):
            self.devices.pop(message.device_id, None)

    def watch_latches(self) -> None:
        """Stop a device when its latch appears on disk, whatever its server is doing. For ever."""
        while True:
            with self._outliving_faults():
                time.sleep(LATCH_POLL_S)
            self.look_at_latches()

    def look_at_latches(self) -> None:
        with self._outliving_faults():
            present = set(os.listdir(self._folder.latches))  # noqa: PTH208 - Names suffice.
            for device in list(self.devices.values()):
                with self._outliving_faults():
                    device.stopper.see_latches(present)

    @contextmanager
    def _outliving_faults(self) -> Iterator[None]:
        """Each kind of fault is logged once, since it may come back at every look."""
        try:
            yield
        except Exception as error:
            if type(error) not in self._logged_faults:
                self._logged_faults.add(type(error))
                error.add_note("The watch of the latches goes on.")
                traceback.print_exception(error)

    def abandon(self) -> None:
        """With the server gone: send no further step, stop what is active, and close the rest."""
        give_up = time.monotonic() + ABANDON_S
        for done in [device.abandon() for device in list(self.devices.values())]:
            done.wait(max(0, give_up - time.monotonic()))
