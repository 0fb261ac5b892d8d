"""Opening the log's file, in any format that has been released."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from benchgate.config.folder import ConfigError
from benchgate.journal import format_2
from benchgate.journal.log import UNENCODABLE, BrokenChain
from benchgate.journal.sqlite import connect, fault_in, is_storage_error, remove, version_of
from benchgate.journal.tables import mark_damaged

MIGRATIONS: tuple[str | Callable[[sqlite3.Connection], None], ...] = (
    """
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        run_id TEXT NOT NULL UNIQUE,
        device_id TEXT NOT NULL,
        idempotency_key TEXT,
        status TEXT NOT NULL,
        unreleased INTEGER NOT NULL,
        lingering INTEGER NOT NULL,
        words TEXT NOT NULL,
        terms TEXT NOT NULL,
        record TEXT NOT NULL,
        -- Apart from the record, since they can be large and never change.
        arguments TEXT NOT NULL,
        effective_arguments TEXT  -- NULL if they are the same.
    );
    CREATE UNIQUE INDEX runs_by_key ON runs (device_id, idempotency_key)
        WHERE idempotency_key IS NOT NULL;
    CREATE INDEX runs_by_device ON runs (device_id, number);
    CREATE INDEX runs_unsuccessful ON runs (status, number)
        WHERE status IN ('failed', 'cancelled', 'unknown');

    -- Each index that a commit touches is one more page to sync. So these two are filled in
    -- batches, and a query also looks through the runs since the last batch. A run lingers if it
    -- was still unreleased at its batch.
    CREATE INDEX runs_lingering ON runs (number) WHERE unreleased AND lingering;
    CREATE VIRTUAL TABLE run_words USING fts5 (
        words, device, content = '', detail = column, columnsize = 0,
        tokenize = 'unicode61 remove_diacritics 0'
    );
    CREATE TABLE indexed_runs (id INTEGER PRIMARY KEY CHECK (id = 1), last INTEGER NOT NULL);
    INSERT INTO indexed_runs VALUES (1, 0);
    CREATE TRIGGER index_runs AFTER INSERT ON runs
    WHEN new.number >= (SELECT last FROM indexed_runs) + 256 BEGIN
        INSERT INTO run_words (rowid, words, device)
            SELECT number, words, hex(device_id) FROM runs
            WHERE number > (SELECT last FROM indexed_runs);
        UPDATE runs SET lingering = 1 WHERE number > (SELECT last FROM indexed_runs) AND unreleased;
        UPDATE indexed_runs SET last = new.number;
    END;

    CREATE TABLE steps (
        run INTEGER NOT NULL,
        number INTEGER NOT NULL,
        step TEXT NOT NULL,
        PRIMARY KEY (run, number)
    ) WITHOUT ROWID;

    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        at TEXT NOT NULL,
        kind TEXT NOT NULL,
        actor TEXT NOT NULL,
        device_id TEXT,
        run_id TEXT,
        data TEXT NOT NULL
    );

    CREATE TABLE labware (
        number INTEGER PRIMARY KEY,
        labware_id TEXT NOT NULL UNIQUE,
        placed INTEGER NOT NULL,
        barcode TEXT,
        labware TEXT NOT NULL
    );
    CREATE INDEX labware_placed ON labware (number) WHERE placed;
    CREATE INDEX labware_by_barcode ON labware (barcode, number) WHERE barcode IS NOT NULL;
    CREATE TABLE wells (
        labware_id TEXT NOT NULL,
        name TEXT NOT NULL,
        well TEXT NOT NULL,
        PRIMARY KEY (labware_id, name)
    ) WITHOUT ROWID;
    CREATE TABLE furnished (place TEXT PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE history (
        id INTEGER PRIMARY KEY,
        source TEXT,
        target TEXT NOT NULL,
        entry TEXT NOT NULL
    );
    CREATE INDEX history_by_source ON history (source, id) WHERE source IS NOT NULL;
    CREATE INDEX history_by_target ON history (target, id);
    CREATE TABLE sample_history (
        sample_id TEXT NOT NULL,
        entry INTEGER NOT NULL,
        PRIMARY KEY (sample_id, entry)
    ) WITHOUT ROWID;

    CREATE TABLE plans (
        number INTEGER PRIMARY KEY,
        plan_id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        content TEXT NOT NULL,
        fingerprint TEXT,
        live INTEGER NOT NULL,
        state TEXT NOT NULL
    );
    CREATE INDEX plans_live ON plans (number) WHERE live;
    CREATE INDEX plans_by_fingerprint ON plans (fingerprint, number) WHERE fingerprint IS NOT NULL;
    -- The large parts stand apart, so that a change of state does not write them again.
    CREATE TABLE plan_definitions (number INTEGER PRIMARY KEY, plan TEXT NOT NULL);
    CREATE TABLE plan_outlooks (number INTEGER PRIMARY KEY, outlook TEXT NOT NULL);
    CREATE TABLE plan_steps (
        plan INTEGER NOT NULL,
        step INTEGER NOT NULL,
        state TEXT NOT NULL,
        PRIMARY KEY (plan, step)
    ) WITHOUT ROWID;

    CREATE TABLE voided (scope TEXT, key TEXT, PRIMARY KEY (scope, key)) WITHOUT ROWID;
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    INSERT INTO facts VALUES
        ('identity/lab', lower(hex(randomblob(8)))),
        ('identity/journal', lower(hex(randomblob(8))));

    CREATE TABLE tokens (hash TEXT PRIMARY KEY, token TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE sign_ins (hash TEXT PRIMARY KEY, sign_in TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE reviews (device_id TEXT PRIMARY KEY, review TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE spending (
        account TEXT NOT NULL,
        served_s REAL NOT NULL,
        amount TEXT NOT NULL
    );
    CREATE INDEX spending_by_account ON spending (account, served_s);
    CREATE TABLE served (id INTEGER PRIMARY KEY CHECK (id = 1), seconds REAL NOT NULL);
    INSERT INTO served VALUES (1, 0);
    """,
    format_2.migrate,
)
"""Migration N takes format N to N + 1. One that has been released is never edited."""


def tables_of(journal: Path) -> Path:
    return journal.with_name("tables.sqlite")


def damaged(path: Path, cause: object) -> ConfigError:
    return ConfigError(
        f"The journal {path} is damaged ({cause}), and has been left as it is. Put back a backup "
        "with `benchgate restore FILE`. To start afresh instead, move the whole .benchgate folder "
        "away: the lab then forgets its runs, keys, containers and e-stop latches."
    )


def damaged_tables(journal: Path, cause: object) -> ConfigError:
    """For damage that shows only when a record is read. The next start derives them afresh."""
    mark_damaged(tables_of(journal))
    return ConfigError(
        f"The journal's tables {tables_of(journal)} are damaged ({cause}). Start the server again, "
        "which makes them afresh from the log. If this comes back, the log is damaged too: put "
        "back a backup with `benchgate restore FILE`."
    )


def check(path: Path, *, shown_as: Path | None = None, thorough: bool = False) -> None:
    """Raise `ConfigError` unless this benchgate can use a journal. It writes nothing to it."""
    shown_as = shown_as or path

    def is_known(version: int) -> bool:
        if version > len(MIGRATIONS):
            raise ConfigError(
                f"The journal {shown_as} has format {version}, and this benchgate reads up to "
                f"{len(MIGRATIONS)}. Upgrade benchgate. Nothing was changed."
            )
        return version > 0

    try:
        fault = fault_in(path, is_known, thorough=thorough)
    except sqlite3.Error as error:
        raise ConfigError(f"The journal {shown_as} cannot be opened: {error}.") from None
    if fault:
        raise damaged(shown_as, fault)


def open_format(path: Path) -> None:
    """Make a lab's journal ready for use. Raises `ConfigError`.

    SQLite treats a lost or emptied file as a new one, so a marker file records that it existed.
    """
    mark = path.with_suffix(".exists")
    if mark.exists():
        check(path)
    migrate(path)
    mark.touch()


def migrate(path: Path, *, shown_as: Path | None = None) -> None:
    """Create the journal, or bring it to the current format. Raises `ConfigError`.

    Each migration is one transaction, so one that is cut short leaves the journal as it was.
    """
    shown_as = shown_as or path
    try:
        with closing(connect(path)) as connection:
            if (version := version_of(connection)) > len(MIGRATIONS):
                check(path, shown_as=shown_as)
            (mode,) = connection.execute("PRAGMA journal_mode = WAL").fetchone()
            if mode != "wal":  # Every read would then block the writer, and be blocked by it.
                raise ConfigError(
                    f"SQLite cannot keep a write-ahead log for the journal {shown_as}. Move the "
                    "lab to a local disk."
                )
            if version < len(MIGRATIONS):
                remove(tables_of(path))  # They can only be of another journal that was here.
                _migrate(connection, version, shown_as)
    except sqlite3.Error as error:
        raise ConfigError(f"The journal {shown_as} cannot be opened: {error}.") from None


def _migrate(connection: sqlite3.Connection, version: int, shown_as: Path) -> None:
    connection.execute("PRAGMA temp_store = FILE")  # Memory must not grow with the journal.
    try:
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            with connection:
                connection.executescript(
                    f"BEGIN; {migration if isinstance(migration, str) else ''}"
                )
                if callable(migration):
                    migration(connection)
                connection.execute(f"PRAGMA user_version = {number}")
    except (sqlite3.Error, BrokenChain, *UNENCODABLE) as error:
        if is_storage_error(error) and type(error) is sqlite3.OperationalError:
            raise ConfigError(
                f"The journal {shown_as} cannot be brought to format {len(MIGRATIONS)}: {error}. "
                "That needs free space of about three times its size. Nothing was changed."
            ) from None
        raise damaged(shown_as, error) from None
    with suppress(sqlite3.OperationalError):  # Without room for this, the log reuses those pages.
        connection.execute("VACUUM")
