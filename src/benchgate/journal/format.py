"""The journal's tables, and opening a journal of any released format."""

import sqlite3
from contextlib import closing
from pathlib import Path

from benchgate.config.folder import ConfigError
from benchgate.journal import format_2

CHECKED_BYTES = 64 * 2**20
_ACCESS_ERRORS = (
    "SQLITE_CANTOPEN",
    "SQLITE_IOERR",
    "SQLITE_FULL",
    "SQLITE_BUSY",
    "SQLITE_READONLY",
)

MIGRATIONS = (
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
    format_2.SCRIPT,
)
"""Migration N takes format N to N + 1. One that has been released is never edited."""

# SQLite uses a partial index only for a query that repeats its condition.
UNSUCCESSFUL = "status IN ('failed', 'cancelled', 'unknown')"
HELD_AT_LAST_BATCH = "unreleased AND lingering"
SINCE_LAST_BATCH = "number > (SELECT last FROM indexed_runs)"


def connect(path: Path) -> sqlite3.Connection:
    """A connection on which a commit returns only once it has reached the disk."""
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=2)
    try:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # Without it macOS stops at the drive's cache.
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def read_only(path: Path) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, check_same_thread=False, timeout=2)


def damaged(path: Path, cause: object) -> ConfigError:
    return ConfigError(
        f"The journal {path} is damaged ({cause}), and has been left as it is. Put back a backup "
        "with `benchgate restore FILE`. To start afresh instead, move the whole .benchgate folder "
        "away: the lab then forgets its runs, keys, containers and e-stop latches."
    )


def check(path: Path, *, shown_as: Path | None = None, thorough: bool = False) -> None:
    """Raise `ConfigError` unless this benchgate can use a journal. It writes nothing to it.

    Only a small journal is checked page by page, so that a start does not slow down with history.
    """
    shown_as = shown_as or path
    try:
        if not path.is_file() or not path.stat().st_size:
            raise damaged(shown_as, "it is missing or empty")
        with closing(read_only(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                raise ConfigError(
                    f"The journal {shown_as} has format {version}, and this benchgate reads up to "
                    f"{len(MIGRATIONS)}. Upgrade benchgate. Nothing was changed."
                )
            if version < 1:
                raise damaged(shown_as, "it has none of a journal's tables")
            if thorough or path.stat().st_size <= CHECKED_BYTES:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise damaged(shown_as, verdict.splitlines()[-1])
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_ACCESS_ERRORS):
            raise ConfigError(f"The journal {shown_as} cannot be opened: {error}.") from None
        raise damaged(shown_as, error) from None


def open_format(path: Path) -> None:
    """Make a lab's journal ready for use. Raises `ConfigError`.

    SQLite treats a lost or emptied file as a new one, so a marker file records that it existed.
    """
    mark = path.with_suffix(".exists")
    if mark.exists():
        check(path)
    migrate(path)
    mark.touch()


def migrate(path: Path) -> None:
    """Create the journal, or bring it to the current format. Raises `ConfigError`."""
    try:
        with closing(connect(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                check(path)
            (mode,) = connection.execute("PRAGMA journal_mode = WAL").fetchone()
            if mode != "wal":  # Every read would then block the writer, and be blocked by it.
                raise ConfigError(
                    f"SQLite cannot keep a write-ahead log for the journal {path}. Move the lab "
                    "to a local disk."
                )
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                connection.executescript(
                    f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;"
                )
    except sqlite3.Error as error:
        raise ConfigError(f"The journal {path} cannot be opened: {error}.") from None
