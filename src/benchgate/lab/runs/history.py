"""Listing and searching runs, newest first, a page at a time."""

from collections.abc import Sequence

from benchgate.api.runs import RunPage
from benchgate.journal.journal import Journal, page_of
from benchgate.journal.search import RunFilter, newest_runs, runs_with, words_in
from benchgate.lab.runs.registry import Runs
from benchgate.model.run import FINAL, ExecutionRecord, Status


class History:
    """A cursor is the number of the last run on the page before."""

    def __init__(self, journal: Journal, runs: Runs) -> None:
        self._journal = journal
        self._runs = runs

    def page(
        self, device_id: str | None, status: Status | None, limit: int, cursor: str | None
    ) -> RunPage:
        wanted = self._filter(device_id, status, cursor)
        # A run in memory may be ahead of its row, so it is judged by what memory says.
        in_memory = self._in_memory()
        numbers = {number for number, record in in_memory.items() if wanted.admits(number, record)}
        if status is None or status in FINAL:  # Every live run is in memory.
            stored = newest_runs(self._journal, wanted, limit + 1 + len(in_memory))
            numbers.update(number for number in stored if number not in in_memory)
        return self._page_of(sorted(numbers, reverse=True), limit)

    def search(
        self,
        query: str,
        device_id: str | None,
        status: Status | None,
        limit: int,
        cursor: str | None,
    ) -> RunPage:
        if stored := self._journal.run(query.strip()):
            return self._page_of([stored.number], limit)
        if not (words := words_in(query)):
            return self.page(device_id, status, limit, cursor)
        wanted = self._filter(device_id, status, cursor)
        return self._page_of(runs_with(self._journal, words, wanted, limit + 1), limit)

    def _filter(
        self, device_id: str | None, status: Status | None, cursor: str | None
    ) -> RunFilter:
        return RunFilter(int(cursor) if cursor else self._runs.last_number + 1, device_id, status)

    def _in_memory(self) -> dict[int, ExecutionRecord]:
        return {run.number: run.record for run in self._runs.in_memory.values()}

    def _page_of(self, numbers: Sequence[int], limit: int) -> RunPage:
        in_memory, stored = self._in_memory(), self._journal.run_numbered
        records = (in_memory.get(number) or stored(number).record for number in numbers[:limit])
        shown, _ = page_of(records, limit)
        return RunPage(shown, str(numbers[len(shown) - 1]) if len(numbers) > len(shown) else None)
