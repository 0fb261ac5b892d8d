"""Finding runs by device, status, time, labware and words, which are runs of letters and digits."""

import json
import re
from typing import Any, NamedTuple

from benchgate.journal.indexes import ENTRY_KIND, ENTRY_RUN, RUN_FINISHED, RUN_SUBMITTED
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


class RunSpan(NamedTuple):
    status: Status
    submitted_at: str
    finished_at: str | None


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


def first_run_since(journal: Reader, timestamp: str) -> int | None:
    query = f"SELECT number FROM runs WHERE {RUN_SUBMITTED} >= ? ORDER BY {RUN_SUBMITTED} LIMIT 1"
    return next((number for (number,) in journal.rows(query, timestamp)), None)


def labware_called(journal: Reader, text: str) -> list[str]:
    """The ids of all that has this id, barcode, name or address, or had it when it was unloaded."""
    query = """
        SELECT labware_id FROM labware
        WHERE ?1 IN (labware_id, barcode)
            OR json_extract(labware, '$.position.name') = ?3 COLLATE NOCASE AND (?2 = '' OR EXISTS (
                SELECT 1 FROM history
                WHERE target = labware_id AND json_extract(entry, '$.target_address') = ?1
            ))
    """
    device_id, _, name = text.rpartition("/")
    return [labware_id for (labware_id,) in journal.rows(query, text, device_id, name)]


def runs_using(journal: Reader, labware_ids: list[str], wanted: RunFilter) -> list[int]:
    """The numbers of the runs that the ledger has as using any of some labware, newest first."""
    query = f"""
        SELECT DISTINCT number FROM history CROSS JOIN runs ON run_id = {ENTRY_RUN}
        WHERE target IN (SELECT value FROM json_each(?)) AND {ENTRY_KIND} = 'used' AND number < ?
            AND device_id = coalesce(?, device_id) AND status = coalesce(?, status)
        ORDER BY number DESC
    """
    return [number for (number,) in journal.rows(query, json.dumps(labware_ids), *wanted)]


def spans_of(journal: Reader, run_ids: list[str]) -> dict[str, RunSpan]:
    """Of runs that have ended. It decodes no record, however large."""
    query = f"""
        SELECT run_id, status, {RUN_SUBMITTED}, {RUN_FINISHED} FROM runs
        WHERE run_id IN (SELECT value FROM json_each(?))
    """
    return {run_id: RunSpan(*span) for run_id, *span in journal.rows(query, json.dumps(run_ids))}


def submitters_of(journal: Reader, run_ids: list[str]) -> dict[str, str]:
    query = """
        SELECT run_id, json_extract(terms, '$.submitted_by') FROM runs
        WHERE run_id IN (SELECT value FROM json_each(?))
    """
    return dict(journal.rows(query, json.dumps(run_ids)))
