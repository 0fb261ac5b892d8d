"""A journal that no server has open: adding to a copy of one, and salvaging another."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchgate.journal import log
from benchgate.journal.format import MIGRATIONS, tables_of
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import connect, fault_in, read_only, version_of
from benchgate.journal.tables import (
    are_usable,
    batches,
    derive,
    derived_head,
    open_tables,
    transaction,
)


class OfflineJournal(Reader):
    """Its reads see its writes at once."""

    def __init__(self, stored: sqlite3.Connection, tables: sqlite3.Connection) -> None:
        super().__init__(tables)
        self._stored = stored

    def write(self, *changes: Change) -> None:
        head = log.append(self._stored, self.head(), log.encoded(changes))
        for _, error in derive(self.connection, [log.Entry(head, changes)]):
            raise error


@contextmanager
def writing(path: Path) -> Iterator[OfflineJournal]:
    """All that the block writes commits at its end. Raises `sqlite3.Error` or `BrokenChain`."""
    with closing(connect(path)) as stored, closing(open_tables(tables_of(path))) as tables:
        catch_up(tables, stored)
        with transaction(tables), transaction(stored):
            yield OfflineJournal(stored, tables)


def catch_up(tables: sqlite3.Connection, stored: sqlite3.Connection) -> None:
    for batch in batches(log.entries_after(stored, derived_head(tables))):
        with transaction(tables):
            derive(tables, batch)


def salvage(path: Path, scratch: Path) -> tuple[sqlite3.Connection, bool]:
    """Tables with as much of a journal as can be read, and whether its log's end was reached.

    The journal is only read. Raises `sqlite3.Error` if it cannot be opened, or copied to `scratch`.
    """
    with suppress(sqlite3.Error), closing(read_only(path)) as stored:
        stored.execute(
            "PRAGMA writable_schema = ON"
        )  # Or SQLite reads nothing of a truncated file.
        if (version := version_of(stored)) == 1:
            return read_only(path), True  # It has its tables in place of a log.
        if version > len(MIGRATIONS):
            return open_tables(scratch), False
    if are_usable(own := tables_of(path)) and not fault_in(own, bool, thorough=True):
        with closing(read_only(own)) as source, closing(connect(scratch, synced=False)) as copy:
            source.backup(copy)
    tables, whole = open_tables(scratch), False
    with suppress(sqlite3.Error, log.BrokenChain), closing(read_only(path)) as stored:
        stored.execute("PRAGMA writable_schema = ON")
        if log.has(stored, derived_head(tables)):
            catch_up(tables, stored)
            whole = True
    return tables, whole
