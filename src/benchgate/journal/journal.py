"""An open journal: the log's writer, and the tables that are derived from it.

A query sees all that has been synced, and nothing else.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from benchgate.config.folder import ConfigError
from benchgate.journal import log
from benchgate.journal.changes import record_of_drop
from benchgate.journal.format import damaged, open_format, tables_of
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed, read_only
from benchgate.journal.tables import Tables, batches
from benchgate.journal.writer import Writer
from benchgate.model.audit import Event, Head

DERIVING_S = 0.2
"""How long synced entries gather before they are derived, unless a query needs them sooner."""
FOLLOWING_S = 0.05
"""The same, while someone is waiting for events."""
READ_THREADS = 2
"""So that looking up a key does not wait for one long search."""

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Journal:
    """Raises `ConfigError` if it cannot be opened."""

    def __init__(self, path: Path) -> None:
        open_format(path)
        self._loop = asyncio.get_running_loop()
        self._grown: set[asyncio.Event] = set()
        self._deriving: asyncio.Task[None] | None = None
        self._threads = ThreadPoolExecutor(READ_THREADS, "reading")
        with ExitStack() as undo:
            try:
                self.tables = Tables(tables_of(path), self._left_out)
                undo.callback(self.tables.close)
                head = self._take_up(path)
                self.writer = Writer(path, head, self.tables, self._committed)
            except (sqlite3.Error, StorageFailed) as error:
                raise ConfigError(f"The journal {path} cannot be opened: {error}.") from None
            undo.pop_all()
        self.commit = self.writer.commit
        self.write_soon = self.writer.write_soon
        self.write_if_room = self.writer.write_if_room

    async def close(self) -> None:
        await self.writer.close()
        if self._deriving:
            self._deriving.cancel()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        await asyncio.to_thread(self.tables.close)

    async def read(self, query: Callable[[Reader, *Arguments], T], *arguments: *Arguments) -> T:
        """Call `query` with a reader on another thread, as in `read(Reader.run, run_id)`.

        It sees the journal as of one moment, which is no earlier than this call.
        """
        return await self._loop.run_in_executor(
            self._threads, lambda: self.read_blocking(query, *arguments)
        )

    async def read_derived(
        self, query: Callable[[Reader, *Arguments], T], *arguments: *Arguments
    ) -> T:
        """Like `read`, for a caller that knows by itself what has come since `tables.head`."""

        def on_thread() -> T:
            with self.tables.reading(caught_up=False) as connection:
                return query(Reader(connection), *arguments)

        return await self._loop.run_in_executor(self._threads, on_thread)

    def read_blocking(self, query: Callable[[Reader, *Arguments], T], *arguments: *Arguments) -> T:
        """Like `read`, on this thread. The loop may do that only while the server starts."""
        with self.tables.reading() as connection:
            return query(Reader(connection), *arguments)

    async def await_events_after(
        self, event_id: int, limit: int, wait_s: float
    ) -> tuple[list[Event], Head]:
        """The next events, as soon as there are any, or none after `wait_s`.

        One who waits is given them a batch at a time, so that following the lab does not slow it.
        """

        def events_and_head(reader: Reader) -> tuple[list[Event], Head]:
            return reader.events_after(event_id, limit), reader.head()

        self._grown.add(grown := asyncio.Event())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while wait_s:
                        read = self.read if self.tables.failing else self.read_derived
                        if (found := await read(events_and_head))[0]:
                            return found
                        await grown.wait()
                        grown.clear()
            return await self.read(events_and_head)
        finally:
            self._grown.discard(grown)

    def _take_up(self, path: Path) -> Head:
        """Derive what the tables lack. After a crash that is the last moment, and else nothing."""
        head = self.tables.head
        with closing(read_only(path)) as stored:
            if not log.has(stored, head):
                raise damaged(path, f"it has lost or changed entry {head.entry}, which it once had")
            try:
                for batch in batches(log.entries_after(stored, head)):
                    self.tables.catch_up()
                    self.tables.behind += batch
                    head = batch[-1].head
                with suppress(StorageFailed):  # On a full disk, the last batch stays in memory.
                    self.tables.catch_up()
            except log.BrokenChain as broken:
                raise damaged(path, broken) from None
        return head

    def _committed(self) -> None:
        if self._deriving is None:
            self._deriving = self._loop.create_task(self._derive_until_quiet())

    async def _derive_until_quiet(self) -> None:
        while True:
            for _ in range(round(DERIVING_S / FOLLOWING_S)):
                await asyncio.sleep(FOLLOWING_S)
                if self._grown:
                    break
            with suppress(StorageFailed):
                await self._loop.run_in_executor(self._threads, self.tables.catch_up)
            for grown in self._grown:
                grown.set()
            if not self.tables.behind:
                self._deriving = None
                return

    def _left_out(self, change: Change, error: Exception) -> None:
        self._loop.call_soon_threadsafe(lambda: self.write_soon(*record_of_drop(change, error)))
