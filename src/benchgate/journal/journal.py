"""An open journal: its writer, and every question that it can answer.

Reads see only what has been synced. Each goes through an index, so none slows as history grows.
"""

import asyncio
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from benchgate.journal.format import LINGERING, SINCE_LAST_BATCH, connect, open_format
from benchgate.journal.writer import StorageFailed, Writer
from benchgate.model.audit import Event, Review, SignIn, Token
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord

PAGE_BYTES = 2 * 2**20
"""A stop waits while a page is read and sent, and one run's arguments may take megabytes."""

_LOG_BYTES = 6 * 2**20
"""The 4 MiB after which SQLite reuses the log, and the 2 MiB that stay in its cache."""

T = TypeVar("T")

_record = Decoder(ExecutionRecord).decode
_metadata = Decoder(RunMetadata).decode


class StoredRun(NamedTuple):
    number: int
    record: ExecutionRecord
    metadata: RunMetadata


class Journal:
    """Raises `ConfigError` if the file cannot be opened."""

    def __init__(self, path: Path) -> None:
        open_format(path)
        self._path = path
        self._grown: set[asyncio.Event] = set()
        self.writer = Writer(path, self._committed)
        self.commit = self.writer.commit
        self.write_soon = self.writer.write_soon
        self.write_if_room = self.writer.write_if_room
        self._reader = connect(path)

    async def close(self) -> None:
        await self.writer.close()
        self._reader.close()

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

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return self._reader.execute(query, parameters).fetchall()

    def page_of_rows(self, query: str, *parameters: Any) -> list[Any]:
        """A pageful by the size of the last column, and one more row if there is any."""
        with closing(self._reader.execute(query, parameters)) as rows:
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
            *self._runs(f"{LINGERING} ORDER BY number"),
            *self._runs(f"unreleased AND {SINCE_LAST_BATCH} ORDER BY number"),
        ]

    def latest_metadata(self, device_id: str) -> RunMetadata | None:
        query = "SELECT terms FROM runs WHERE device_id = ? ORDER BY number DESC LIMIT 1"
        return next((_metadata(metadata) for (metadata,) in self.rows(query, device_id)), None)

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

    async def await_events_after(self, event_id: int, limit: int, wait_s: float) -> list[Event]:
        """The next events, as soon as there are any, or none after `wait_s`."""
        grown = asyncio.Event()
        self._grown.add(grown)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while not (events := self.events_after(event_id, limit)):
                        grown.clear()
                        await grown.wait()
                    return events
            return []
        finally:
            self._grown.discard(grown)

    def facts(self, prefix: str) -> dict[str, str]:
        """The facts whose names begin with a prefix, by the rest of their names."""
        rows = self.rows("SELECT * FROM facts WHERE substr(name, 1, ?) = ?", len(prefix), prefix)
        return {name.removeprefix(prefix): value for name, value in rows}

    def identity(self, of: Literal["lab", "journal"]) -> str:
        """A random name. A restored backup is the same lab, with another journal."""
        return self.facts("identity/")[of]

    def voided_keys(self) -> set[tuple[str, str]]:
        return set(self.rows("SELECT scope, key FROM voided"))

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
            StoredRun(number, _whole(*parts), _metadata(metadata))
            for number, metadata, *parts in rows
        ]

    def _events(self, which: str, *parameters: Any) -> list[Event]:
        with closing(self._reader.execute(f"SELECT * FROM events {which}", parameters)) as rows:
            page = pageful(rows, lambda row: len(row[-1]))
        return [Event(*row[:-1], data=decode(row[-1])) for row in page]  # type: ignore[misc]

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


def _whole(bare: str, arguments: str, effective: str | None) -> ExecutionRecord:
    record = _record(bare)
    request = replace(record.request, arguments=decode(arguments))
    effective_arguments = decode(effective) if effective else request.arguments
    return replace(record, request=request, effective_arguments=effective_arguments)
