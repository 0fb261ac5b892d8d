"""An open journal: its writer, and every question that it can answer.

Reads see only what has been synced. Each goes through an index, so none slows as history grows.
"""

import asyncio
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.json import Decoder, decode

from benchgate.journal.format import connect, open_format
from benchgate.journal.writer import Writer
from benchgate.model.audit import Event, Review, SignIn, Token
from benchgate.model.run import ExecutionRecord, Status, Terms
from benchgate.model.steps import StepRecord

_record = Decoder(ExecutionRecord).decode
_terms = Decoder(Terms).decode


class StoredRun(NamedTuple):
    number: int
    record: ExecutionRecord
    terms: Terms


class Journal:
    """Raises `ConfigError` if the file cannot be opened."""

    def __init__(self, path: Path) -> None:
        open_format(path)
        self._grown: set[asyncio.Event] = set()
        self.writer = Writer(path, self._committed)
        self.commit = self.writer.commit
        self.keep = self.writer.keep
        self.note = self.writer.note
        self._reader = connect(path)

    async def close(self) -> None:
        await self.writer.close()
        self._reader.close()

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return self._reader.execute(query, parameters).fetchall()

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

    def runs_before(
        self, number: int, device_id: str | None, status: Status | None, limit: int
    ) -> list[StoredRun]:
        """The newest runs that are older than a number."""
        where, parameters = "number < ?", list[Any]([number])
        rare = status not in (None, "succeeded")
        if status:
            where += " AND status = ?" + " AND status != 'succeeded'" * rare
            parameters.append(status)
        if device_id:
            where += f" AND {'+' * rare}device_id = ?"  # The plus leaves it to the smaller index.
            parameters.append(device_id)
        return self._runs(f"{where} ORDER BY number DESC LIMIT ?", *parameters, limit)

    def steps(self, run_number: int) -> list[StepRecord]:
        rows = self.rows("SELECT step FROM steps WHERE run = ? ORDER BY number", run_number)
        return [decode(step, type=StepRecord) for (step,) in rows]

    def last_event_id(self) -> int:
        return int(self.rows("SELECT coalesce(max(id), 0) FROM events")[0][0])

    def events_after(self, event_id: int, limit: int) -> list[Event]:
        rows = self.rows("SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?", event_id, limit)
        return [Event(*row[:-1], data=decode(row[-1])) for row in rows]  # type: ignore[misc]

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
        rows = self.rows(f"SELECT number, record, terms FROM runs WHERE {where}", *parameters)
        return [StoredRun(number, _record(record), _terms(terms)) for number, record, terms in rows]

    def _committed(self) -> None:
        for grown in self._grown:
            grown.set()
