"""The log's one writer. On its own thread, it makes one entry of whatever is waiting."""

import asyncio
import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from benchgate.journal.changes import record_of_drop
from benchgate.journal.kinds import Change
from benchgate.journal.log import UNENCODABLE, Entry, append, encoded, entries_after
from benchgate.journal.sqlite import StorageFailed, WriteRejected, connect
from benchgate.journal.tables import Tables
from benchgate.model.audit import Head

log = logging.getLogger(__name__)

GROUPING_S = 0.02
"""How long the changes of `write_soon` wait for a commit to share before they get their own."""
RETRY_S = 0.25
MAX_WAITING = 10_000

_WAL_BYTES = 6 * 2**20
"""The 4 MiB after which SQLite reuses its write-ahead file, and 2 MiB that stay in its cache."""

Synced = asyncio.Future[int]
"""Gives the number of the entry that has the changes, or raises `StorageFailed`."""


class _Write(NamedTuple):
    changes: Sequence[Change]
    synced: Synced | None


class Writer:
    """Changes reach the disk in the order given. Those given together commit together.

    A change that can never be stored fails alone. If it is part of a `commit`, that commit is
    rejected. If it was queued it is dropped, and a record of that is written in its place.
    """

    def __init__(
        self, path: Path, head: Head, tables: Tables, on_commit: Callable[[], None]
    ) -> None:
        self.failing = False
        self.commits, self.commit_s = 0, 0.0
        self._path = path
        self._head = head
        self._tables = tables
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Write] = []
        self._urgent = self._busy = self._closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._connection = connect(path)
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        """Whether all that it has been given is on disk."""
        return not (self._busy or self._waiting)

    def commit(self, *changes: Change) -> Synced:
        """Sync the changes, and all before them. If that fails, these are dropped.

        Cancelling the future does not call the commit off.
        """
        synced = self._loop.create_future()
        self._waiting.append(_Write(changes, synced))
        self._urgent = True
        self._flush()
        return synced

    def write_soon(self, *changes: Change) -> None:
        """Write the changes soon, and keep trying for as long as storage fails."""
        self._waiting.append(_Write(changes, None))
        if self._timer is None:
            self._timer = self._loop.call_later(GROUPING_S, self._flush_due)

    def write_if_room(self, change: Change) -> bool:
        """Like `write_soon`, but False if too many wait. Callers can flood these."""
        if has_room := len(self._waiting) < MAX_WAITING:
            self.write_soon(change)
        return has_room

    def grow_file(self) -> None:
        """Bring SQLite's write-ahead file to its working size, by a large write that is undone.

        A commit that lengthens the file must also sync the file system's own journal. Without
        this, the first hundreds of runs of each server would take a quarter longer.
        """

        def grow() -> None:
            with suppress(sqlite3.Error, OSError), self._connection as connection:
                if shutil.disk_usage(self._path.parent).free >= 20 * _WAL_BYTES:
                    connection.execute("SAVEPOINT filler")
                    connection.execute("INSERT INTO log VALUES (0, '', zeroblob(?))", (_WAL_BYTES,))
                    connection.execute("ROLLBACK TO filler")

        self._jobs.put(grow)

    async def close(self) -> None:
        try:
            await self.commit()
        except StorageFailed:
            log.error("The journal is closed with %d changes unwritten", len(self._waiting))
        self._closed = True
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _flush_due(self) -> None:
        self._timer = None
        if self._waiting:
            self._urgent = True
            self._flush()

    def _flush(self) -> None:
        if self._urgent and not self._busy and not self._closed:
            self._busy, self._urgent = True, False
            batch, self._waiting = self._waiting, []
            self._jobs.put(lambda: self._write(batch))

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # Its changes may be large, and the next job may be long in coming.
        self._connection.close()

    def _write(self, batch: list[_Write]) -> None:
        failure, began_s = None, time.perf_counter()
        rejected: dict[int, Exception] = {}
        try:
            if self.failing:
                self._take_up_failed_commit()
            if self._tables.failing:  # Or they would fall behind without limit.
                self._tables.catch_up()
            changes = [change for write in batch for change in write.changes]
            try:
                text = encoded(changes)
            except UNENCODABLE:
                text = encoded(changes := _storable(batch, rejected))
            if changes:
                self._head = append(self._connection, self._head, text)
                self._tables.behind.append(Entry(self._head, changes))
                self.commits += 1
        except Exception as error:
            failure = error
        self.commit_s += time.perf_counter() - began_s
        self._loop.call_soon_threadsafe(self._written, batch, self._head.entry, rejected, failure)

    def _take_up_failed_commit(self) -> None:
        """A commit can report an error and still be in the log."""
        for entry, _ in entries_after(self._connection, self._head):
            self._head = entry.head
            self._tables.behind.append(entry)

    def _written(
        self,
        batch: list[_Write],
        entry: int,
        rejected: dict[int, Exception],
        failure: Exception | None,
    ) -> None:
        if failure and not self.failing:
            log.error("The journal cannot be written: %s", failure)
        self._busy, self.failing = False, failure is not None
        for index, (_, synced) in enumerate(batch):
            if synced and not synced.done():
                if failure:
                    synced.set_exception(StorageFailed(str(failure)))
                elif index in rejected:
                    synced.set_exception(WriteRejected(str(rejected[index])))
                else:
                    synced.set_result(entry)
        if failure:
            self._waiting[:0] = [write for write in batch if write.synced is None]
            self._timer = self._timer or self._loop.call_later(RETRY_S, self._flush_due)
        else:
            self._on_commit()
        self._flush()


def _storable(batch: list[_Write], rejected: dict[int, Exception]) -> list[Change]:
    """What can be stored of a batch. The error of each rejected commit is noted, by its index."""
    kept: list[Change] = []
    for index, (changes, synced) in enumerate(batch):
        for together in [changes] if synced else [[change] for change in changes]:
            try:
                encoded(together)
            except UNENCODABLE as error:
                log.exception("The journal cannot store a change, which is a bug")
                if synced:
                    rejected[index] = error
                else:
                    kept += record_of_drop(together[0], error)
            else:
                kept += together
    return kept
