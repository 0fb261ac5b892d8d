"""The questions that the journal's tables answer. Each goes through an index, so none slows as
history grows.
"""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from decimal import Decimal
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import convert
from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from benchgate.journal.tables import derived_head
from benchgate.model import chunked_json
from benchgate.model.audit import Event, Head, Review, SignIn, Token
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord

PAGE_BYTES = 2 * 2**20
"""A stop waits while a page is read and sent, and one run's arguments may take megabytes."""

T = TypeVar("T")

_record = Decoder(ExecutionRecord).decode
_metadata = Decoder(RunMetadata).decode


class StoredRun(NamedTuple):
    number: int
    record: ExecutionRecord
    metadata: RunMetadata


class Reader:
    """It decodes a big run in chunks, between which the loop can run."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return self.connection.execute(query, parameters).fetchall()

    def head(self) -> Head:
        """The last entry of the log that this reader sees."""
        return derived_head(self.connection)

    def last_run_number(self) -> int:
        return int(self.rows("SELECT coalesce(max(number), 0) FROM runs")[0][0])

    def run(self, run_id: str) -> StoredRun | None:
        return next(iter(self._runs("run_id = ?", run_id)), None)

    def run_numbered(self, number: int) -> StoredRun:
        return self._runs("number = ?", number)[0]

    def run_with_key(self, device_id: str, key: str) -> StoredRun | None:
        return next(iter(self._runs("device_id = ? AND idempotency_key = ?", device_id, key)), None)

    def unreleased_runs(self) -> list[StoredRun]:
        return self._runs("unreleased ORDER BY number")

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
        small = len(bare) <= chunked_json.SMALL_BYTES
        record = _record(bare) if small else convert(self._decode(bare), ExecutionRecord)
        request = replace(record.request, arguments=self._decode(arguments))
        effective_arguments = self._decode(effective) if effective else request.arguments
        return replace(record, request=request, effective_arguments=effective_arguments)

    def _decode(self, text: str) -> Any:
        with suppress(RecursionError):  # A driver's result may be nested deeper than a request.
            return chunked_json.decode(text.encode())
        return decode(text)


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
