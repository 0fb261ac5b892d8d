"""A journal that no server has open: adding to a copy of one, and salvaging another."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from benchgate.journal import log
from benchgate.journal.format import MIGRATIONS, tables_of
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.journal.schema import VERSION
from benchgate.journal.sqlite import connect, read_only, read_remains, version_of
from benchgate.journal.tables import batches, derive, derived_head, open_tables, transaction
from benchgate.model.audit import Head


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

    The journal is only read. Its own tables have no chain to vouch for them, so they are used only
    if they have more than the log still gives. Raises `sqlite3.Error` if `scratch` has no room.
    """
    with suppress(sqlite3.Error), closing(read_remains(path)) as stored:
        if (version := version_of(stored)) == 1:
            return read_only(path), True  # It has its tables in place of a log.
        if version > len(MIGRATIONS):
            return open_tables(scratch / "empty.sqlite"), False
    with ExitStack() as unused:
        afresh = unused.enter_context(closing(open_tables(scratch / "afresh.sqlite")))
        whole = _reaches_end(afresh, path)
        if own := _copy_if_ahead(tables_of(path), derived_head(afresh), scratch / "own.sqlite"):
            return own, _reaches_end(own, path)
        unused.pop_all()
    return afresh, whole


def _reaches_end(tables: sqlite3.Connection, path: Path) -> bool:
    with suppress(sqlite3.Error, log.BrokenChain), closing(read_remains(path)) as stored:
        if log.has(stored, derived_head(tables)):
            catch_up(tables, stored)
            return True
    return False


def _copy_if_ahead(tables: Path, head: Head, copy: Path) -> sqlite3.Connection | None:
    with suppress(sqlite3.Error), closing(read_remains(tables)) as source, ExitStack() as unused:
        if version_of(source) == VERSION and derived_head(source).entry > head.entry:
            made = unused.enter_context(closing(connect(copy, synced=False)))
            source.backup(made)
            unused.pop_all()
            return made
    return None
