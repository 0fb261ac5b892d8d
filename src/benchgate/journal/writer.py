"""The journal's one writer. It commits on its own thread, and groups whatever is waiting."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from benchgate.journal.format import connect

log = logging.getLogger(__name__)

Change = tuple[str, tuple[Any, ...]]
"""A statement and its parameters."""

GROUPING_S = 0.02
"""How long the changes of `write_soon` wait for a commit to share before they get their own."""
RETRY_S = 0.25
MAX_WAITING = 10_000

_ERRORS_OF_A_CHANGE = (
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_RANGE,
    sqlite3.SQLITE_TOOBIG,
)


class StorageFailed(Exception):
    """A commit did not succeed. After a crash it may turn out to have reached the disk."""


class WriteRejected(StorageFailed):
    """A commit had a change that can never be stored, which is a bug. The disk is not at fault.

    None of the commit was written, and trying it again would not help.
    """


class _Entry(NamedTuple):
    changes: Sequence[Change]
    synced: asyncio.Future[None] | None


class Writer:
    """Changes reach the disk in the order given. Those given together commit together.

    A change that can never be stored fails alone. If it is part of a `commit`, that commit is
    rejected. If it was queued it is dropped, and what `record_drop` gives is written in its place.
    """

    def __init__(
        self,
        path: Path,
        on_commit: Callable[[], None],
        record_drop: Callable[[Change, Exception], Sequence[Change]],
    ) -> None:
        self.failing = False
        self.commits, self.commit_s = 0, 0.0
        self._on_commit = on_commit
        self._record_drop = record_drop
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Entry] = []
        self._urgent = self._busy = self._closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._batches: SimpleQueue[list[_Entry] | None] = SimpleQueue()
        self._connection = connect(path)
        self._thread = threading.Thread(target=self._write, name="journal", daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        """Whether all that it has been given is on disk."""
        return not (self._busy or self._waiting)

    def commit(self, *changes: Change) -> asyncio.Future[None]:
        """Sync the changes, and all before them. If that fails, these are dropped.

        The future raises `StorageFailed`. Cancelling it does not call the commit off.
        """
        synced = self._loop.create_future()
        self._waiting.append(_Entry(changes, synced))
        self._urgent = True
        self._flush()
        return synced

    def write_soon(self, *changes: Change) -> None:
        """Write the changes soon, and keep trying for as long as storage fails."""
        self._waiting.append(_Entry(changes, None))
        self._flush_within(GROUPING_S)

    def write_if_room(self, change: Change) -> None:
        """Like `write_soon`, but drop the change if too many wait. Callers can flood these."""
        if len(self._waiting) < MAX_WAITING:
            self.write_soon(change)

    async def close(self) -> None:
        try:
            await self.commit()
        except StorageFailed:
            log.error("The journal is closed with %d changes unwritten", len(self._waiting))
        self._closed = True
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join)

    def _flush_within(self, delay_s: float) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(delay_s, self._flush_due)

    def _flush_due(self) -> None:
        self._timer = None
        if self._waiting:
            self._urgent = True
            self._flush()

    def _flush(self) -> None:
        if self._urgent and not self._busy and not self._closed:
            self._busy, self._urgent = True, False
            batch, self._waiting = self._waiting, []
            self._batches.put(batch)

    def _write(self) -> None:
        while (batch := self._batches.get()) is not None:
            failure, began_s = None, time.perf_counter()
            rejected: dict[int, Exception] = {}
            try:
                rejected = self._write_batch(batch)
            except Exception as error:
                failure = error
            self.commit_s += time.perf_counter() - began_s
            self.commits += failure is None
            self._loop.call_soon_threadsafe(self._written, batch, rejected, failure)
        self._connection.close()

    def _write_batch(self, batch: list[_Entry]) -> dict[int, Exception]:
        """Give the error of each rejected commit, by its index. It raises if storage fails."""
        try:
            with self._connection:
                self._connection.execute("BEGIN")
                for entry in batch:
                    for change in entry.changes:
                        self._connection.execute(*change)
            return {}
        except Exception as error:
            if _is_storage_error(error):
                raise
        # Savepoints cost time, so only a batch that has a bad change is written with them.
        rejected = {}
        with self._connection:
            self._connection.execute("BEGIN")
            for index, entry in enumerate(batch):
                if entry.synced is None:
                    for change in entry.changes:
                        if fault := self._try([change]):
                            self._try(self._record_drop(change, fault))
                elif fault := self._try(entry.changes):
                    rejected[index] = fault
        return rejected

    def _try(self, changes: Sequence[Change]) -> Exception | None:
        """Make all of the changes or none, and give the error of the one that is at fault."""
        fault = None
        self._connection.execute("SAVEPOINT changes")
        for statement, parameters in changes:
            try:
                self._connection.execute(statement, parameters)
            except Exception as error:
                if _is_storage_error(error):
                    raise
                log.exception("The journal cannot store a change, which is a bug: %s", statement)
                self._connection.execute("ROLLBACK TO changes")
                fault = error
                break
        self._connection.execute("RELEASE changes")
        return fault

    def _written(
        self, batch: list[_Entry], rejected: dict[int, Exception], failure: Exception | None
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
                    synced.set_result(None)
        if failure:
            self._waiting[:0] = [entry for entry in batch if entry.synced is None]
            self._flush_within(RETRY_S)
        else:
            self._on_commit()
        self._flush()


def _is_storage_error(error: Exception) -> bool:
    """Whether the same change might succeed later, with more room or on a sound disk."""
    if code := getattr(error, "sqlite_errorcode", None):
        return code & 0xFF not in _ERRORS_OF_A_CHANGE
    return isinstance(error, MemoryError | OSError)
