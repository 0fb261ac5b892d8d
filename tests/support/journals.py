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
