"""Finding runs by device, status and words. A word is a run of letters and digits, in any case."""

import re
from typing import Any, NamedTuple

from benchgate.journal.reader import Reader
from benchgate.journal.schema import UNSUCCESSFUL
from benchgate.model.run import FINAL, ExecutionRecord, Status

_WORD = re.compile(r"[^\W_]+")


class RunFilter(NamedTuple):
    before: int
    """Only runs with a lower number."""
    device_id: str | None
    status: Status | None

    def matches(self, number: int, record: ExecutionRecord) -> bool:
        return (
            number < self.before
            and self.device_id in (None, record.request.device_id)
            and self.status in (None, record.status)
        )

    @property
    def rare(self) -> bool:
        """Nearly every run succeeds, so any other status is best looked for in a small index."""
        return self.status not in (None, "succeeded")


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def newest_runs(journal: Reader, wanted: RunFilter, limit: int) -> list[int]:
    """The numbers of the newest runs that are wanted. A status must be a final one."""
    terms: dict[str, Any] = {"number < ?": wanted.before}
    if wanted.status:
        terms[f"status = ? AND {UNSUCCESSFUL}" if wanted.rare else "status = ?"] = wanted.status
    if wanted.device_id:
        # The plus keeps SQLite off the index of devices, and so on the smaller one.
        terms["+device_id = ?" if wanted.rare else "device_id = ?"] = wanted.device_id
    query = f"SELECT number FROM runs WHERE {' AND '.join(terms)} ORDER BY number DESC LIMIT ?"
    return [number for (number,) in journal.rows(query, *terms.values(), limit)]


def runs_with(journal: Reader, words: set[str], wanted: RunFilter, limit: int) -> list[int]:
    """The numbers of the newest runs that are wanted and have every word."""
    terms = [f'words : "{word}"' for word in words]
    if wanted.device_id:
        terms.append(f'device : "{wanted.device_id.encode().hex()}"')
    # In a cross join, SQLite makes the first table the outer loop.
    if wanted.rare:
        query = f"""
            SELECT number FROM runs CROSS JOIN run_words ON run_words.rowid = number
            WHERE run_words MATCH ? AND number < ? AND status = ?
                AND {UNSUCCESSFUL if wanted.status in FINAL else "unreleased"}
            ORDER BY number DESC LIMIT ?
        """
    else:
        query = """
            SELECT number FROM run_words CROSS JOIN runs ON number = run_words.rowid
            WHERE run_words MATCH ? AND run_words.rowid < ? AND status = coalesce(?, status)
            ORDER BY run_words.rowid DESC LIMIT ?
        """
    rows = journal.rows(query, " AND ".join(terms), wanted.before, wanted.status, limit)
    return [number for (number,) in rows]
