"""A stopped lab's journal, as files that a test reads or tampers with."""

import hashlib
import sqlite3
from contextlib import closing, contextmanager

from benchgate.journal.format import tables_of


@contextmanager
def opened(path):
    """What the block changes is committed."""
    with closing(sqlite3.connect(path)) as connection, connection:
        yield connection


def rows_of(path, query, *parameters):
    with opened(path) as connection:
        return connection.execute(query, parameters).fetchall()


def tables(lab):
    return tables_of(lab.folder.journal)


def delete(*databases):
    for path in databases:
        for each in path.parent.glob(f"{path.name}*"):
            each.unlink()


def rehash(journal):
    """Make every hash fit again, as a forger would."""
    with opened(journal) as log:
        digest = "0" * 64
        for number, text in log.execute("SELECT number, changes FROM log ORDER BY 1").fetchall():
            digest = hashlib.sha256((digest + text).encode()).hexdigest()
            log.execute("UPDATE log SET hash = ? WHERE number = ?", (digest, number))


def content_of(connection):
    """Each table's rows. The search index gives its words, since its own rows depend on batches."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'run_words%'"
    connection.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, run_words, instance)")
    names = [*(name for (name,) in connection.execute(query)), "words"]
    return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}
