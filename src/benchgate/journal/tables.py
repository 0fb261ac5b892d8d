"""The file of derived tables: keeping it up with the log, and reading it.

It is never synced for its own sake, since the log has all that it has. What a crash takes from it
is derived again at the next start.
"""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import astuple, fields

from benchgate.journal.kinds import Change
from benchgate.journal.log import BrokenChain, Entry
from benchgate.journal.schema import DERIVATIONS, ONLY_ONCE, SUPERSEDED, TABLES, VERSION, head_row
from benchgate.journal.seal import add_seal, is_sealed, keeping_seal
from benchgate.journal.sqlite import (
    StorageFailed,
    connect,
    fault_in,
    is_access_error,
    is_corruption,
    is_storage_error,
    read_only,
    remove,
    schema_of,
)
from benchgate.model.audit import Head

log = logging.getLogger(__name__)

BATCH_BYTES = 4 * 2**20
"""How much of the log is entered at once when the tables are far behind."""
_ROWS_PER_STATEMENT = 64
"""Each statement lets go of the interpreter lock, and the loop pays for each taking of it back."""

_KEYS = {
    kind: attrgetter(*each.key)
    for kind, each in DERIVATIONS.items()
    if each.key and not each.keeps_versions
}

Fault = tuple[Change, Exception]


def open_tables(path: Path) -> sqlite3.Connection:
    """The connection that writes them. Any that cannot be used or trusted are emptied."""
    if not _are_usable(path):
        remove(path)
        with closing(connect(path, synced=False)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            create_tables(connection)
        _damage_mark(path).unlink(missing_ok=True)
    connection = connect(path, synced=False)
    connection.execute("PRAGMA cache_spill = OFF")  # Until a commit, it needs no room on the disk.
    return connection


def create_tables(empty: sqlite3.Connection) -> None:
    with empty:
        empty.executescript(f"BEGIN; {TABLES}; PRAGMA user_version = {VERSION};")
        add_seal(empty)


def mark_damaged(path: Path) -> None:
    """Have them derived afresh at the next start, whose own check cannot see all damage."""
    with suppress(OSError):
        _damage_mark(path).touch()


def _damage_mark(path: Path) -> Path:
    return path.with_name(f"{path.name}-damaged")


def _are_usable(path: Path) -> bool:
    """Raises `sqlite3.Error` if the file cannot even be looked at."""
    if _damage_mark(path).exists() or fault_in(path, lambda version: version == VERSION):
        return False
    with closing(read_only(path)) as tables, closing(sqlite3.connect(":memory:")) as sound:
        create_tables(sound)
        try:
            derived_head(tables)
            return schema_of(tables) == schema_of(sound) and is_sealed(tables)
        except sqlite3.DatabaseError as error:
            if is_access_error(error):
                raise
            return False


def derived_head(tables: sqlite3.Connection) -> Head:
    """Raises `sqlite3.DatabaseError` if its row is damaged."""
    match tables.execute("SELECT * FROM head").fetchall():
        case [(int(entry), str(digest), _) as row] if row == head_row(Head(entry, digest)):
            return Head(entry, digest)
    raise sqlite3.DatabaseError("the row that names their last entry is damaged")


def batches(entries: Iterable[tuple[Entry, int]]) -> Iterator[list[Entry]]:
    """If the chain breaks, the entries before the break are still given."""
    batch, batch_bytes = [], 0
    try:
        for entry, size in entries:
            batch.append(entry)
            if (batch_bytes := batch_bytes + size) >= BATCH_BYTES:
                yield batch
                batch, batch_bytes = [], 0
    except BrokenChain:
        yield from filter(None, [batch])
        raise
    yield from filter(None, [batch])


def derive(tables: sqlite3.Connection, entries: Sequence[Entry]) -> list[Fault]:
    """Enter some entries, within the caller's transaction.

    A change that does not fit the tables is a bug. It is left out, alone, and is returned.
    """
    changes, faults = [change for entry in entries for change in entry.changes], []
    head = head_row(entries[-1].head)
    with keeping_seal(tables):
        if _try(tables, changes):
            faults = [(change, fault) for change in changes if (fault := _try(tables, [change]))]
        tables.execute("UPDATE head SET entry = ?, hash = ?, checksum = ?", head)
    return faults


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """One that reads before it writes waits for another writer only if it is immediate."""
    with connection:
        connection.execute(f"BEGIN {kind}")
        yield


class Tables:
    """Any thread may call its methods. They raise `StorageFailed`."""

    def __init__(self, path: Path, on_fault: Callable[[Change, Exception], object]) -> None:
        self.behind: deque[Entry] = deque()
        """The entries that are synced but not yet derived. The writer adds to it."""
        self.failing = False
        self._path = path
        self._on_fault = on_fault
        self._connection = open_tables(path)
        self._deriving = threading.RLock()
        self._idle: list[sqlite3.Connection] = []
        self._in_use = threading.local()
        self.head = derived_head(self._connection)

    def catch_up(self) -> None:
        """Derive all that was synced before this call."""
        with self._deriving:
            if not (entries := list(self.behind)):
                return
            try:
                with transaction(self._connection):
                    faults = derive(self._connection, entries)
            except sqlite3.Error as error:
                if not self.failing:
                    log.error("The journal's tables cannot be written: %s", error)
                self.failing = True
                self._note_damage(error)
                raise StorageFailed(str(error)) from error
            self.failing, self.head = False, entries[-1].head
            for _ in entries:
                self.behind.popleft()
        for change, fault in faults:
            log.error("A change does not fit the journal's tables, which is a bug: %r", fault)
            self._on_fault(change, fault)

    @contextmanager
    def reading(self, *, caught_up: bool = True) -> Iterator[sqlite3.Connection]:
        """The tables at one moment, with all that has been synced unless that is not needed.

        Within another such block on the same thread, it gives the same moment again.
        """
        if connection := getattr(self._in_use, "connection", None):
            yield connection
            return
        if caught_up and self.behind:
            with suppress(StorageFailed):
                self.catch_up()
        with self._unsaved() if caught_up and self.failing else self._saved() as connection:
            self._in_use.connection = connection
            try:
                yield connection
            except sqlite3.Error as error:
                self._note_damage(error)
                raise
            finally:
                self._in_use.connection = None

    def close(self) -> None:
        with suppress(StorageFailed):
            self.catch_up()
        with self._deriving:
            for connection in (*self._idle, self._connection):
                connection.close()

    def _note_damage(self, error: sqlite3.Error) -> None:
        if is_corruption(error):
            log.error("%s is damaged. Restart the server, which derives it afresh.", self._path)
            mark_damaged(self._path)

    @contextmanager
    def _saved(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = connect(self._path, synced=False)
        try:
            with transaction(connection, "DEFERRED"):
                yield connection
        finally:
            self._idle.append(connection)

    @contextmanager
    def _unsaved(self) -> Iterator[sqlite3.Connection]:
        """On a full disk, the last entries are derived in memory for each reader."""
        with self._deriving:
            try:
                self._connection.execute("BEGIN")
                if entries := list(self.behind):
                    derive(self._connection, entries)
                yield self._connection
            except sqlite3.Error as error:
                raise StorageFailed(str(error)) from error
            finally:
                self._connection.rollback()


def _try(tables: sqlite3.Connection, changes: Iterable[Change]) -> Exception | None:
    """Enter all of the changes or none, and give the error if one of them is at fault."""
    fault = None
    tables.execute("SAVEPOINT changes")
    try:
        for statement, parameters in _statements(changes):
            tables.execute(statement, parameters)
    except Exception as error:
        if is_storage_error(error):
            raise
        tables.execute("ROLLBACK TO changes")
        fault = error
    tables.execute("RELEASE changes")
    return fault


def _that_count(changes: Iterable[Change]) -> dict[type[Change], dict[object, Change]]:
    """The changes by kind, without those of which a later one leaves no trace."""
    by_kind: dict[type[Change], dict[object, Change]] = {kind: {} for kind in DERIVATIONS}
    for change in changes:
        same_kind = by_kind[kind := type(change)]
        if (key_of := _KEYS.get(kind)) is None:
            same_kind[len(same_kind)] = change
            continue
        if (key := key_of(change)) in same_kind and kind in ONLY_ONCE:
            raise LookupError("These can only be entered one by one.")
        same_kind[key] = change
        for earlier in SUPERSEDED.get(kind, ()):
            by_kind[earlier].pop(key, None)
    return by_kind


def _statements(changes: Iterable[Change]) -> Iterator[tuple[str, list[Any]]]:
    for kind, by_key in _that_count(changes).items():
        rest = list(by_key.values())
        at = 0
        while left := len(rest) - at:
            # Only powers of two, so that there are few statements to prepare and keep.
            count = min(_ROWS_PER_STATEMENT, 1 << (left.bit_length() - 1))
            parameters = [*chain.from_iterable(map(astuple, rest[at : at + count]))]
            for statement in _statements_for(kind, count):
                yield statement, parameters
            at += count


@cache
def _statements_for(kind: type[Change], count: int) -> list[str]:
    row = ", ".join("CAST(? AS TEXT)" if field.type is Raw else "?" for field in fields(kind))
    rows = ", ".join([f"({row})"] * count)
    change = f"WITH change ({', '.join(kind.__struct_fields__)}) AS (VALUES {rows})"
    return [f"{change} {statement}" for statement in DERIVATIONS[kind].statements]
