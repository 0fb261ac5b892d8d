"""A worker whose drivers run on threads of the test's own process, where a test can see them."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from benchgate.config.folder import LabFolder
from benchgate.sdk import Driver
from benchgate.testing.tap import Tap, TappedCall
from benchgate.worker import messages
from benchgate.worker.host import DriverHost
from benchgate.worker.hosted_driver import HostedDriver
from benchgate.worker.outbox import Outbox
from benchgate.worker.process import Worker


class InProcessWorker(Worker):
    """It exchanges the same lines with the same `DriverHost` as a worker process does."""

    def __init__(self, folder: LabFolder, classes: Mapping[str, type[Driver]], tap: Tap) -> None:
        super().__init__()
        loop = asyncio.get_running_loop()

        class WithTap(TappedCall):
            pass

        WithTap.tap = tap

        class Tapped(HostedDriver):
            call_type = WithTap

            def driver_class(self, name: str) -> type[Driver]:
                return classes.get(name) or super().driver_class(name)

            def stop(self) -> messages.StopReading:
                tap.trace.append("stop")
                return super().stop()

        def deliver(line: bytes) -> None:
            if not self.lost.done():
                self.line_received(line)

        def write(line: bytes) -> None:
            with suppress(RuntimeError):  # The lab has closed.
                loop.call_soon_threadsafe(deliver, line)

        self.host = DriverHost(folder, Outbox(write), Tapped)

    def write(self, line: bytes) -> None:
        self.host.receive(line)

    write_stop = write

    def kill(self) -> None:
        """A thread cannot be killed. It is cut off, and fenced before any further step."""
        for hosted in self.host.devices.values():
            hosted.fence()
            hosted.let_go()
        self.host.devices.clear()
        asyncio.get_running_loop().call_soon(self.gone, "its worker was killed")
