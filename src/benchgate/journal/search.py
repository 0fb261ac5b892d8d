"""Finding runs by their words. A word is a run of letters and digits, in any letter case."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from benchgate.journal.journal import Journal
from benchgate.model.run import Status

_WORD = re.compile(r"[^\W_]+")


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def runs_with(
    journal: Journal,
    words: set[str],
    device_id: str | None,
    status: Status | None,
    before: int,
    limit: int,
) -> list[int]:
    """The numbers of the newest runs that are older than `before` and have every word."""
    found = chain(
        _not_yet_indexed(journal, words, device_id, status, before),
        _indexed(journal, words, device_id, status, before, limit),
    )
    # A batch that is indexed between the two queries is found by both.
    return list(islice(dict.fromkeys(found), limit))


def _not_yet_indexed(
    journal: Journal, words: set[str], device_id: str | None, status: Status | None, before: int
) -> Iterator[int]:
    query = """
        SELECT number, words FROM runs
        WHERE number > (SELECT last FROM indexed_runs) AND number < ?
            AND device_id = coalesce(?, device_id) AND status = coalesce(?, status)
        ORDER BY number DESC
    """
    for number, text in journal.rows(query, before, device_id, status):
        if all(word in text.lower() for word in words) and words <= words_in(text):
            yield number


def _indexed(
    journal: Journal,
    words: set[str],
    device_id: str | None,
    status: Status | None,
    before: int,
    limit: int,
) -> Iterator[int]:
    terms = [f'words : "{word}"' for word in words]
    if device_id:
        terms.append(f'device : "{device_id.encode().hex()}"')
    # Whichever is named first is walked. Runs that did not succeed are few, and have an index.
    query = """
        SELECT number FROM run_words CROSS JOIN runs ON number = run_words.rowid
        WHERE run_words MATCH ? AND run_words.rowid < ? AND status = coalesce(?, status)
        ORDER BY run_words.rowid DESC LIMIT ?
    """
    if status not in (None, "succeeded"):
        query = """
            SELECT number FROM runs CROSS JOIN run_words ON run_words.rowid = number
            WHERE run_words MATCH ? AND number < ? AND status = ? AND status != 'succeeded'
            ORDER BY number DESC LIMIT ?
        """
    for (number,) in journal.rows(query, " AND ".join(terms), before, status, limit):
        yield number
