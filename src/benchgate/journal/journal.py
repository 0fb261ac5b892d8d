"""An open journal: its writer, and every question that it can answer.

Reads see only what has been synced. Each goes through an index, so none slows as history grows.
"""

import asyncio
import shutil
import sqlite3
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple, TypeVar, TypeVarTuple

from msgspec import convert
from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from benchgate.journal.changes import record_of_drop
from benchgate.journal.format import HELD_AT_LAST_BATCH, SINCE_LAST_BATCH, connect, open_format
from benchgate.journal.writer import StorageFailed, Writer
from benchgate.model import chunked_json
from benchgate.model.audit import Event, Review, SignIn, Token
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord

PAGE_BYTES = 2 * 2**20
"""A stop waits while a page is read and sent, and one run's arguments may take megabytes."""

_LOG_BYTES = 6 * 2**20
"""The 4 MiB after which SQLite reuses the log, and the 2 MiB that stay in its cache."""

READ_THREADS = 2
"""So that looking up a key does not wait for one long search."""

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_record = Decoder(ExecutionRecord).decode
_metadata = Decoder(RunMetadata).decode


class StoredRun(NamedTuple):
    number: int
    record: ExecutionRecord
    metadata: RunMetadata


class Reader:
    """The questions that a journal answers, on one connection.

    A reader that is `off_loop` decodes a big run in chunks, between which the loop can run.
    """

    def __init__(self, connection: sqlite3.Connection, *, off_loop: bool) -> None:
        self.connection = connection
        self._off_loop = off_loop

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return self.connection.execute(query, parameters).fetchall()

    def page_of_rows(self, query: str, *parameters: Any) -> list[Any]:
        """A page of rows, by the size of their last column, and the next row if there is one."""
        with closing(self.connection.execute(query, parameters)) as rows:
            return [*pageful(rows, lambda row: len(row[-1])), *islice(rows, 1)]

    def last_run_number(self) -> int:
        return int(self.rows("SELECT coalesce(max(number), 0) FROM runs")[0][0])

    def run(self, run_id: str) -> StoredRun | None:
        return next(iter(self._runs("run_id = ?", run_id)), None)

    def run_numbered(self, number: int) -> StoredRun:
        return self._runs("number = ?", number)[0]

    def run_with_key(self, device_id: str, key: str) -> StoredRun | None:
        return next(iter(self._runs("device_id = ? AND idempotency_key = ?", device_id, key)), None)

    def unreleased_runs(self) -> list[StoredRun]:
        """Oldest first. It takes two queries, so ask before any run is added."""
        return [
            *self._runs(f"{HELD_AT_LAST_BATCH} ORDER BY number"),
            *self._runs(f"unreleased AND {SINCE_LAST_BATCH} ORDER BY number"),
        ]

    def state_revisions(self) -> dict[str, int]:
        """The state revision of each device that has had a run. It takes two seeks for each."""
        query = """
            WITH RECURSIVE devices (id) AS (
                SELECT min(device_id) FROM runs
                UNION ALL
                SELECT (SELECT min(device_id) FROM runs WHERE device_id > id)
                FROM devices WHERE id IS NOT NULL
            )
            SELECT id, (SELECT terms FROM runs WHERE device_id = id ORDER BY number DESC LIMIT 1)
            FROM devices WHERE id IS NOT NULL
        """
        return {name: _metadata(terms).state_revision for name, terms in self.rows(query)}

    def steps(self, run_number: int) -> list[StepRecord]:
        rows = self.rows("SELECT step FROM steps WHERE run = ? ORDER BY number", run_number)
        return [decode(step, type=StepRecord) for (step,) in rows]

    def last_event_id(self) -> int:
        return int(self.rows("SELECT coalesce(max(id), 0) FROM events")[0][0])

    def events_after(self, event_id: int, limit: int) -> list[Event]:
        """The next events: `limit` of them, or a pageful."""
        return self._events("WHERE id > ? ORDER BY id LIMIT ?", event_id, limit)

    def latest_events(self, limit: int) -> list[Event]:
        """The last `limit` events, or a pageful, oldest first."""
        return self._events("ORDER BY id DESC LIMIT ?", limit)[::-1]

    def facts(self, prefix: str) -> dict[str, str]:
        """The facts whose names begin with a prefix, by the rest of their names."""
        rows = self.rows("SELECT * FROM facts WHERE substr(name, 1, ?) = ?", len(prefix), prefix)
        return {name.removeprefix(prefix): value for name, value in rows}

    def identity(self, of: Literal["lab", "journal"]) -> str:
        """A random id. A restore keeps the lab's, and gives the journal a new one."""
        return self.facts("identity/")[of]

    def tokens(self) -> dict[str, Token]:
        """Every token that was ever made, by the hash of its secret."""
        return {key: decode(token, type=Token) for key, token in self.rows("SELECT * FROM tokens")}

    def sign_ins(self) -> dict[str, SignIn]:
        """By the hash of each one's cookie."""
        return {key: decode(each, type=SignIn) for key, each in self.rows("SELECT * FROM sign_ins")}

    def reviews(self) -> dict[str, Review]:
        rows = self.rows("SELECT * FROM reviews")
        return {device_id: decode(review, type=Review) for device_id, review in rows}

    def served_s(self) -> float:
        return float(self.rows("SELECT seconds FROM served")[0][0])

    def spending(self, account: str, since_s: float) -> list[tuple[float, Decimal]]:
        query = (
            "SELECT served_s, amount FROM spending WHERE account = ? AND served_s > ? ORDER BY 1"
        )
        return [(at, Decimal(amount)) for at, amount in self.rows(query, account, since_s)]

    def _runs(self, where: str, *parameters: Any) -> list[StoredRun]:
        columns = "number, terms, record, arguments, effective_arguments"
        rows = self.rows(f"SELECT {columns} FROM runs WHERE {where}", *parameters)
        return [
            StoredRun(number, self._whole(*parts), _metadata(metadata))
            for number, metadata, *parts in rows
        ]

    def _events(self, which: str, *parameters: Any) -> list[Event]:
        with closing(self.connection.execute(f"SELECT * FROM events {which}", parameters)) as rows:
            page = pageful(rows, lambda row: len(row[-1]))
        return [Event(*row[:-1], data=decode(row[-1])) for row in page]  # type: ignore[misc]

    def _whole(self, bare: str, arguments: str, effective: str | None) -> ExecutionRecord:
        small = len(bare) <= chunked_json.WINDOW_BYTES
        record = _record(bare) if small else convert(self._decode(bare), ExecutionRecord)
        request = replace(record.request, arguments=self._decode(arguments))
        effective_arguments = self._decode(effective) if effective else request.arguments
        return replace(record, request=request, effective_arguments=effective_arguments)

    def _decode(self, text: str) -> Any:
        if self._off_loop:
            with suppress(RecursionError):  # A driver's result may be nested deeper than a request.
                return chunked_json.decode(text.encode())
        return decode(text)


class Journal(Reader):
    """Its own reads block the loop, and those passed to `read` do not.

    Raises `ConfigError` if the file cannot be opened.
    """

    def __init__(self, path: Path) -> None:
        open_format(path)
        super().__init__(connect(path), off_loop=False)
        self._path = path
        self._grown: set[asyncio.Event] = set()
        self.writer = Writer(path, self._committed, record_of_drop)
        self.commit = self.writer.commit
        self.write_soon = self.writer.write_soon
        self.write_if_room = self.writer.write_if_room
        self._read_threads = ThreadPoolExecutor(READ_THREADS, "reading")
        self._idle_readers: SimpleQueue[Reader] = SimpleQueue()
        for _ in range(READ_THREADS):
            self._idle_readers.put(Reader(connect(path), off_loop=True))

    async def close(self) -> None:
        await self.writer.close()
        await asyncio.to_thread(self._read_threads.shutdown, cancel_futures=True)
        while not self._idle_readers.empty():
            self._idle_readers.get().connection.close()
        self.connection.close()

    async def read(self, query: Callable[[Reader, *Arguments], T], *arguments: *Arguments) -> T:
        """Call `query` with a reader on another thread, as in `read(Reader.run, run_id)`.

        It sees the journal as of one moment, which is no earlier than this call.
        """

        def on_thread() -> T:
            reader = self._idle_readers.get()
            try:
                with reader.connection:
                    reader.connection.execute("BEGIN")
                    return query(reader, *arguments)
            finally:
                self._idle_readers.put(reader)

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, on_thread)

    async def grow_log(self) -> None:
        """Bring the write-ahead log to its working size, by a large write that is undone.

        A commit that lengthens the file must also sync the file system's own journal. Without
        this, the first hundred runs of each server would take a quarter longer.
        """
        if shutil.disk_usage(self._path.parent).free < 20 * _LOG_BYTES:
            return
        with suppress(StorageFailed):
            while not self.writer.idle:  # A quota may refuse it, and all that shares its commit.
                await self.commit()
            try:
                await self.commit(
                    ("SAVEPOINT filler", ()),
                    ("INSERT INTO plan_outlooks VALUES (0, zeroblob(?))", (_LOG_BYTES,)),
                    ("ROLLBACK TO filler", ()),
                )
            except StorageFailed:
                await self.commit()  # Or storage would count as failing until the next change.

    async def await_events_after(self, event_id: int, limit: int, wait_s: float) -> list[Event]:
        """The next events, as soon as there are any, or none after `wait_s`."""
        grown = asyncio.Event()
        self._grown.add(grown)
        try:
            until_s = asyncio.get_running_loop().time() + wait_s
            while not (events := await self.read(Reader.events_after, event_id, limit)):
                try:
                    async with asyncio.timeout_at(until_s):
                        await grown.wait()
                except TimeoutError:
                    break
                grown.clear()
                if asyncio.get_running_loop().time() >= until_s:
                    break
            return events
        finally:
            self._grown.discard(grown)

    def _committed(self) -> None:
        for grown in self._grown:
            grown.set()


def pageful(items: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """The first items, up to and including the one with which they pass `PAGE_BYTES`."""
    page, size = [], 0
    for item in items:
        page.append(item)
        if (size := size + size_of(item)) > PAGE_BYTES:
            break
    return page


def page_of(records: Iterable[T], limit: int) -> tuple[list[T], bool]:
    """The first `limit` records, or a pageful, and whether there are more."""
    rest = iter(records)
    page = pageful(islice(rest, limit), lambda record: len(encode(record)))
    return page, next(rest, None) is not None
