"""A seal on the tables, which any write breaks unless it derives them from the log.

Each table has triggers that break it, and it names the version of the schema, which changes if a
trigger is dropped. So one row tells whether the tables have been edited, however large they are.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

_SEALED = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'run_words%'"
"""SQLite has no triggers for the index of words, which no export reads."""
_BREAKING = "UPDATE seal SET schema_version = 0 WHERE schema_version"


def add_seal(tables: sqlite3.Connection) -> None:
    for (table,) in tables.execute(_SEALED).fetchall():
        for write in ("insert", "update", "delete"):
            trigger = f"seal_{table}_{write} AFTER {write} ON {table}"
            tables.execute(f"CREATE TRIGGER {trigger} BEGIN {_BREAKING}; END")
    tables.execute("CREATE TABLE seal (id INTEGER PRIMARY KEY, schema_version INTEGER NOT NULL)")
    tables.execute("INSERT INTO seal SELECT 1, schema_version FROM pragma_schema_version")


def is_sealed(tables: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM seal JOIN pragma_schema_version USING (schema_version)"
    return bool(tables.execute(query).fetchall())


@contextmanager
def keeping_seal(tables: sqlite3.Connection) -> Iterator[None]:
    """The block's writes leave the seal as it was, whole or broken. It needs a transaction."""
    before = tables.execute("SELECT schema_version FROM seal").fetchall()
    yield
    tables.executemany("UPDATE seal SET schema_version = ?", before)
