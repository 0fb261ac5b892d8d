"""E-stop latches on disk.

A latch is a file's existence, not its content and not a row of the journal. An empty file needs
no free block, so a latch can be set on a full disk, and the command line can set one with no
server.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from benchgate.config.folder import LabFolder, file_name
from benchgate.model.data import Record

EVERY_DEVICE = "*"
"""Latches a lab whose devices are not known, until a server turns it into a latch on each."""


class Latch(Record, frozen=True):
    engaged_by: str = "unrecorded"
    engaged_at: str | None = None
    reason: str | None = None


def write_latches(folder: LabFolder, device_ids: Iterable[str], latch: Latch) -> None:
    """Create the latches that do not exist yet. The caller then syncs the folder."""
    for device_id in device_ids:
        path = folder.latches / file_name(device_id)
        if not path.exists():
            path.touch()
            with suppress(OSError):  # Who and why are worth having, and not worth failing for.
                path.write_bytes(msgspec.json.encode(latch))


def read_latches(folder: LabFolder, device_ids: Collection[str]) -> dict[str, Latch]:
    """The latches that exist for these devices."""
    present = {entry.name for entry in os.scandir(folder.latches)}
    latches = {}
    for device_id in device_ids if present else ():
        if (name := file_name(device_id)) in present:
            latches[device_id] = Latch()
            with suppress(OSError, msgspec.DecodeError):
                content = (folder.latches / name).read_bytes()
                latches[device_id] = msgspec.json.decode(content, type=Latch)
    return latches


def remove_latch(folder: LabFolder, device_id: str) -> None:
    (folder.latches / file_name(device_id)).unlink(missing_ok=True)
