"""The journal's truth: an append-only log, in which each entry has the changes of one commit.

An entry's hash is the SHA-256 of the previous entry's hash, in hexadecimal, followed by its own
text. So one hash, the *head*, stands for all that the log held when it was taken.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import reduce
from hashlib import sha256
from operator import or_
from typing import Any, NamedTuple

from msgspec import MsgspecError
from msgspec.json import Decoder, Encoder

from benchgate.journal.kinds import Change
from benchgate.model.audit import Head

TABLE = "CREATE TABLE log (number INTEGER PRIMARY KEY, hash TEXT NOT NULL, changes TEXT NOT NULL)"
EMPTY = Head(0, "0" * 64)

UNENCODABLE = (TypeError, AttributeError, ValueError, OverflowError, RecursionError, MsgspecError)

_CHANGES_PER_CALL = 500
_READ_BACK_BYTES = 2**20
"""These two keep each call into C short, since the loop cannot run during one."""

_any_change: Any = reduce(or_, Change.__subclasses__())
_encode = Encoder(enc_hook=lambda deferred: deferred.raw()).encode
_decode = Decoder(list[_any_change]).decode


class Entry(NamedTuple):
    head: Head
    changes: Sequence[Change]


class BrokenChain(Exception):
    """`number` is that of the first entry that is wrong."""

    def __init__(self, number: int, fault: str) -> None:
        super().__init__(f"entry {number} {fault}")
        self.number = number


def encoded(changes: Sequence[Change]) -> bytes:
    """An entry's text. It raises one of `UNENCODABLE` unless that could be read back."""
    if len(changes) > _CHANGES_PER_CALL:
        starts = range(0, len(changes), _CHANGES_PER_CALL)
        parts = (encoded(changes[at : at + _CHANGES_PER_CALL])[1:-1] for at in starts)
        return b"".join((b"[", b",".join(parts), b"]"))
    text = _encode(changes)
    if len(text) <= _READ_BACK_BYTES:
        _decode(text)
    return text


def append(log: sqlite3.Connection, head: Head, text: bytes) -> Head:
    """Add the entry that follows `head`. Outside a transaction, this also syncs it."""
    new = _following(head, text)
    log.execute("INSERT INTO log VALUES (?, ?, CAST(? AS TEXT))", (new.entry, new.hash, text))
    return new


def has(log: sqlite3.Connection, head: Head) -> bool:
    query = "SELECT 1 FROM log WHERE number = ? AND hash = ?"
    return head == EMPTY or bool(log.execute(query, (head.entry, head.hash)).fetchone())


def entries_after(log: sqlite3.Connection, head: Head) -> Iterator[tuple[Entry, int]]:
    """Each later entry with its size, for as long as they follow on. Raises `BrokenChain`."""
    query = """
        SELECT number, CAST(hash AS BLOB), CAST(changes AS BLOB) FROM log
        WHERE number > ? ORDER BY number
    """
    try:
        with closing(log.execute(query, (head.entry,))) as rows:
            for number, stored_hash, text in rows:
                expected = _following(head, text or b"")
                if number != expected.entry:
                    raise BrokenChain(expected.entry, "is missing")
                if stored_hash != expected.hash.encode():
                    raise BrokenChain(number, "has been changed or moved: its hash does not fit")
                yield Entry(expected, _decode(text)), len(text)
                head = expected
    except (sqlite3.DatabaseError, ValueError, RecursionError, MsgspecError) as error:
        raise BrokenChain(head.entry + 1, f"cannot be read ({error})") from None


def last_head(log: sqlite3.Connection) -> Head:
    """It follows the whole chain. Raises `BrokenChain`."""
    head = EMPTY
    for entry, _ in entries_after(log, EMPTY):
        head = entry.head
    return head


def _following(head: Head, text: bytes) -> Head:
    digest = sha256(head.hash.encode())
    digest.update(text)
    return Head(head.entry + 1, digest.hexdigest())
