"""Listing and searching runs, newest first, a page at a time, off the loop."""

from collections.abc import Sequence

from benchgate.api.runs import RunPage
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader, pageful
from benchgate.journal.search import RunFilter, newest_runs, runs_with, words_in
from benchgate.lab.runs.registry import Runs
from benchgate.model import chunked_json
from benchgate.model.run import FINAL, ExecutionRecord, Status

InMemory = dict[int, ExecutionRecord]
"""The runs that are in memory, by number. They may be ahead of their rows in the journal."""


class History:
    """A cursor is the number of the last run on the previous page."""

    def __init__(self, journal: Journal, runs: Runs) -> None:
        self._journal = journal
        self._runs = runs

    async def list_runs(
        self, device_id: str | None, status: Status | None, limit: int, cursor: str | None
    ) -> RunPage:
        wanted = self._filter(device_id, status, cursor)
        return await self._journal.read(_list, self._in_memory(), wanted, limit)

    async def search_runs(
        self,
        query: str,
        device_id: str | None,
        status: Status | None,
        limit: int,
        cursor: str | None,
    ) -> RunPage:
        wanted = self._filter(device_id, status, cursor)
        return await self._journal.read(_search, query, self._in_memory(), wanted, limit)

    def _filter(
        self, device_id: str | None, status: Status | None, cursor: str | None
    ) -> RunFilter:
        return RunFilter(int(cursor) if cursor else self._runs.last_number + 1, device_id, status)

    def _in_memory(self) -> InMemory:
        return {run.number: run.record for run in self._runs.in_memory.values()}


def _list(reader: Reader, in_memory: InMemory, wanted: RunFilter, limit: int) -> RunPage:
    numbers = {number for number, record in in_memory.items() if wanted.matches(number, record)}
    if wanted.status is None or wanted.status in FINAL:  # Every live run is in memory.
        stored = newest_runs(reader, wanted, limit + 1 + len(in_memory))
        numbers.update(number for number in stored if number not in in_memory)
    return _page(reader, in_memory, sorted(numbers, reverse=True), limit)


def _search(
    reader: Reader, query: str, in_memory: InMemory, wanted: RunFilter, limit: int
) -> RunPage:
    if stored := reader.run(query.strip()):
        return RunPage([in_memory.get(stored.number, stored.record)], None)
    if words := words_in(query):
        return _page(reader, in_memory, runs_with(reader, words, wanted, limit + 1), limit)
    return _list(reader, in_memory, wanted, limit)


def _page(reader: Reader, in_memory: InMemory, numbers: Sequence[int], limit: int) -> RunPage:
    records = (in_memory.get(n) or reader.run_numbered(n).record for n in numbers[:limit])
    shown = pageful(records, lambda record: len(chunked_json.encode(record)))
    return RunPage(shown, str(numbers[len(shown) - 1]) if len(numbers) > len(shown) else None)
