"""The journal's one writer. It commits on its own thread, and groups whatever is waiting."""

import asyncio
import logging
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

RIDE_S = 0.02
"""How long the changes of `write_soon` wait for a commit to share before they get their own."""
RETRY_S = 0.25
MAX_WAITING = 10_000


class StorageFailed(Exception):
    """A commit did not succeed. After a crash it may turn out to have reached the disk."""


class _Entry(NamedTuple):
    changes: Sequence[Change]
    synced: asyncio.Future[None] | None


class Writer:
    """Changes reach the disk in the order given. Those given together commit together."""

    def __init__(self, path: Path, on_commit: Callable[[], None]) -> None:
        self.failing = False
        self.commits, self.commit_s = 0, 0.0
        self._on_commit = on_commit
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
        self._flush_within(RIDE_S)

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
            try:
                with self._connection:
                    self._connection.execute("BEGIN")
                    for entry in batch:
                        for statement, parameters in entry.changes:
                            self._connection.execute(statement, parameters)
            except Exception as error:
                failure = error
            self.commit_s += time.perf_counter() - began_s
            self.commits += failure is None
            self._loop.call_soon_threadsafe(self._written, batch, failure)
        self._connection.close()

    def _written(self, batch: list[_Entry], failure: Exception | None) -> None:
        if failure and not self.failing:
            log.error("The journal cannot be written: %s", failure)
        self._busy, self.failing = False, failure is not None
        for _, synced in batch:
            if synced and not synced.done():
                if failure:
                    synced.set_exception(StorageFailed(str(failure)))
                else:
                    synced.set_result(None)
        if failure:
            self._waiting[:0] = [entry for entry in batch if entry.synced is None]
            self._flush_within(RETRY_S)
        else:
            self._on_commit()
        self._flush()
