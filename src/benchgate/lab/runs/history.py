"""Listing and searching runs, newest first, a page at a time, off the loop."""

from collections.abc import Sequence

from msgspec.structs import replace

from benchgate.api.operation import MAX_COUNTED
from benchgate.api.records import in_utc
from benchgate.api.runs import RunPage, RunsFound, SearchExecutions
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader, pageful
from benchgate.journal.search import (
    RunFilter,
    first_run_since,
    labware_called,
    newest_runs,
    runs_using,
    runs_with,
    submitters_of,
    words_in,
)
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

    async def search_runs(self, given: SearchExecutions) -> RunsFound:
        wanted = self._filter(given.device_id, given.status, None)
        given = replace(
            given, since=in_utc("since", given.since), until=in_utc("until", given.until)
        )
        return await self._journal.read(_search, given, self._in_memory(), wanted)

    def _filter(
        self, device_id: str | None, status: Status | None, cursor: str | None
    ) -> RunFilter:
        return RunFilter(int(cursor) if cursor else self._runs.last_number + 1, device_id, status)

    def _in_memory(self) -> InMemory:
        return {run.number: run.record for run in self._runs.in_memory.values()}


def _list(reader: Reader, in_memory: InMemory, wanted: RunFilter, limit: int) -> RunPage:
    return _page(reader, in_memory, _newest(reader, in_memory, wanted, limit), limit)


def _newest(reader: Reader, in_memory: InMemory, wanted: RunFilter, limit: int) -> list[int]:
    numbers = {number for number, record in in_memory.items() if wanted.matches(number, record)}
    if wanted.status is None or wanted.status in FINAL:  # Every live run is in memory.
        stored = newest_runs(reader, wanted, limit + 1 + len(in_memory))
        numbers.update(number for number in stored if number not in in_memory)
    return sorted(numbers, reverse=True)


def _search(
    reader: Reader, given: SearchExecutions, in_memory: InMemory, wanted: RunFilter
) -> RunsFound:
    def first_since(timestamp: str) -> int:
        return first_run_since(reader, timestamp) or wanted.before

    def matching(within: RunFilter, limit: int) -> list[int]:
        """Newest first. It gives more than `limit` if there are more."""
        if labware_ids:
            numbers = runs_using(reader, labware_ids, within)
        elif stored := reader.run(query):
            numbers = [stored.number]
        elif words := words_in(query):
            numbers = runs_with(reader, words, within, limit + 1)
        else:
            numbers = _newest(reader, in_memory, within, limit)
        return [number for number in numbers if number >= first]

    query, limit = given.query.strip(), given.limit
    labware_ids = labware_called(reader, query) if query else []
    first = first_since(given.since) if given.since else 0
    in_time = wanted._replace(before=first_since(given.until)) if given.until else wanted
    numbers = matching(in_time, most := max(limit, MAX_COUNTED["run"]))
    total = len(numbers) if labware_ids or len(numbers) <= most else None
    if given.cursor:
        numbers = matching(in_time._replace(before=min(in_time.before, int(given.cursor))), limit)
    page = _page(reader, in_memory, numbers, limit)
    submitters = submitters_of(reader, [record.run_id for record in page.runs])
    return RunsFound(page.runs, page.next_cursor, submitters, labware_ids, total)


def _page(reader: Reader, in_memory: InMemory, numbers: Sequence[int], limit: int) -> RunPage:
    records = (in_memory.get(n) or reader.run_numbered(n).record for n in numbers[:limit])
    shown = pageful(records, lambda record: len(chunked_json.encode(record)))
    return RunPage(shown, str(numbers[len(shown) - 1]) if len(numbers) > len(shown) else None)
