"""The e-stop: latch in memory, send the native stop at once, and persist alongside."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchgate.api.safety import Stopped
from benchgate.config.latches import (
    EVERY_DEVICE,
    Latch,
    read_latches,
    remove_latch,
    stop_reason,
    write_latches,
)
from benchgate.journal import changes
from benchgate.journal.writer import StorageFailed
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.native_stop import ANSWER_S
from benchgate.lab.services import Services
from benchgate.model.refusal import Error
from benchgate.model.roles import SERVER
from benchgate.platform import now, sync_folder

log = logging.getLogger(__name__)


class EmergencyStop:
    def __init__(self, services: Services) -> None:
        self._listeners: list[Callable[[list[str], str], None]] = []
        self._services = services
        self._folder = services.folder
        # One thread, so that a latch and its removal reach the disk in the order of their causes.
        self._disk = ThreadPoolExecutor(1, "latches")

    def add_listener(self, listener: Callable[[list[str], str], None]) -> None:
        """Have a function called with the devices' ids and the actor, at each e-stop."""
        self._listeners.append(listener)

    async def stop(self, devices: Sequence[Device], actor: str, reason: str | None) -> Stopped:
        """Engage, and answer within a second whatever the drivers and the disk do."""
        stored = self.engage(devices, actor, reason)
        answers = asyncio.gather(*(device.native_stop.answer() for device in devices))
        await asyncio.wait([stored], timeout=ANSWER_S)
        verdicts = await answers
        on_disk = stored.done() and stored.result()
        pairs = zip(devices, verdicts, strict=True)
        return Stopped([status.stop_of(d, verdict, stored=on_disk) for d, verdict in pairs])

    def engage(
        self, devices: Sequence[Device], actor: str, reason: str | None
    ) -> asyncio.Future[bool]:
        """Do it all now. The future says whether the latches reached the disk at the first try."""
        # Nothing can start before this turn of the loop ends, so the stops may leave first.
        for device in devices:
            device.native_stop.demand()
        latch = Latch(actor, now(), stop_reason(reason))
        why = _cause(latch)
        journal = self._services.journal
        for device in devices:
            record = journal.write_if_room if device.latch else journal.write_soon
            record(changes.event("estop.engaged", actor, device.device_id, reason=latch.reason))
            device.latch = device.latch or latch
            device.stops += 1
            if device.working:
                device.interrupt(actor, why)
        for listener in self._listeners:
            listener([device.device_id for device in devices], actor)
        return self._store(devices, latch)

    def interlock_opened(self, device: Device) -> None:
        opened = status.open_interlocks(device).items()
        reason = "; ".join(f"the interlock {name} is {cause}" for name, cause in opened)
        self.engage([device], SERVER, reason)

    def restore(self, devices: Sequence[Device]) -> None:
        """Take up the latches that are on disk: an earlier server's, and the command line's."""
        found = read_latches(self._folder, [device.device_id for device in devices])
        for device in devices:
            if device.latch is None and (latch := found.get(device.device_id)):
                device.latch = latch
                device.stops += 1
                device.interrupt(latch.engaged_by, _cause(latch))
                self._services.journal.write_soon(
                    changes.event("estop.restored", latch.engaged_by, device.device_id, latch=latch)
                )

    def spread(self, device_ids: Sequence[str]) -> None:
        """Turn a latch on every device, set while they were unknown, into a latch on each."""
        if latch := read_latches(self._folder, [EVERY_DEVICE]).get(EVERY_DEVICE):
            write_latches(self._folder, device_ids, latch)
            sync_folder(self._folder.latches)
            remove_latch(self._folder, EVERY_DEVICE)

    async def erase(self, device: Device) -> None:
        """Remove a latch from the disk. Raises `StorageFailed`."""

        def remove() -> None:
            remove_latch(self._folder, device.device_id)
            sync_folder(self._folder.latches)

        try:
            await asyncio.get_running_loop().run_in_executor(self._disk, remove)
        except OSError as error:
            if device.latch:
                self._store([device], device.latch)
            raise StorageFailed(error.strerror) from error

    async def close(self) -> None:
        await asyncio.to_thread(self._disk.shutdown)

    def _store(self, devices: Sequence[Device], latch: Latch) -> asyncio.Future[bool]:
        names = [device.device_id for device in devices]

        def write() -> bool:
            try:
                write_latches(self._folder, names, latch)
                sync_folder(self._folder.latches)
            except OSError as error:
                log.error("An e-stop latch could not be stored, and will be tried again: %s", error)
                return False
            return True

        async def again() -> None:
            await asyncio.sleep(1)
            if still := [device for device in devices if device.latch]:
                self._store(still, latch)

        def retry_if_failed(_: object) -> None:
            if not stored.result():
                self._services.background.start(again())

        stored = asyncio.get_running_loop().run_in_executor(self._disk, write)
        stored.add_done_callback(retry_if_failed)
        return stored


def _cause(latch: Latch) -> Error:
    message = f"{latch.engaged_by} engaged the e-stop."
    return Error("estop_engaged", message, {"reason": latch.reason})
