"""The tables that answer queries, and how each kind of change is entered in them.

None of this is part of the journal's format. Tables that were made by another `VERSION` of this
file are thrown away, and derived from the log again.
"""

from typing import NamedTuple
from zlib import crc32

from benchgate.journal import kinds
from benchgate.journal.indexes import INDEXES, MAY_BE_READING
from benchgate.journal.log import EMPTY
from benchgate.model.audit import Head

UNSUCCESSFUL = "status IN ('failed', 'cancelled', 'unknown')"
"""SQLite uses a partial index only for a query that repeats its condition."""
_RESULT = """substr(record, instr(record, '"result":{'))"""
READ_PLATE = f"""substr({_RESULT}, instr({_RESULT}, '"container_id":"') + 16, 15)"""
"""The labware that a reading is of. A result may be too deep for SQLite's JSON functions."""
SEARCHED_CHARACTERS = 1000
"""How much of a run's arguments can be found by a search."""


def head_row(head: Head) -> tuple[int, str, int]:
    """The checksum tells damage to this row from a log that has lost what it once had."""
    return head.entry, head.hash, crc32(f"{head.entry} {head.hash}".encode())


TABLES = f"""
    -- The last entry of the log that these tables have.
    CREATE TABLE head (entry INTEGER NOT NULL, hash TEXT NOT NULL, checksum INTEGER NOT NULL);
    INSERT INTO head VALUES {head_row(EMPTY)};

    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        run_id TEXT NOT NULL UNIQUE,
        device_id TEXT NOT NULL,
        idempotency_key TEXT,
        status TEXT NOT NULL,
        unreleased INTEGER NOT NULL,
        terms TEXT NOT NULL,
        record TEXT NOT NULL,
        arguments TEXT NOT NULL,
        effective_arguments TEXT  -- NULL if they are the same.
    );
    CREATE UNIQUE INDEX runs_by_key ON runs (device_id, idempotency_key)
        WHERE idempotency_key IS NOT NULL;
    CREATE INDEX runs_by_device ON runs (device_id, number);
    CREATE INDEX runs_unsuccessful ON runs (status, number) WHERE {UNSUCCESSFUL};
    CREATE INDEX runs_unreleased ON runs (number) WHERE unreleased;
    CREATE VIRTUAL TABLE run_words USING fts5 (
        words, device, content = '', detail = column, columnsize = 0,
        tokenize = 'unicode61 remove_diacritics 0'
    );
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
    CREATE TABLE initial_labware (place TEXT PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE history (
        id INTEGER PRIMARY KEY,
        source TEXT,
        target TEXT NOT NULL,
        entry TEXT NOT NULL,
        mixture_ids TEXT,
        plan_id TEXT
    );
    CREATE INDEX history_by_source ON history (source, id) WHERE source IS NOT NULL;
    CREATE INDEX history_by_target ON history (target, id);
    CREATE TABLE sample_history (
        sample_id TEXT NOT NULL,
        entry INTEGER NOT NULL,
        PRIMARY KEY (sample_id, entry)
    ) WITHOUT ROWID;

    -- A shared mixture never changes. The three tables after it lead from a sample to the mixtures
    -- that list it, from those to the mixtures that were made from them, and on to the history.
    CREATE TABLE mixtures (mixture_id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE mixture_samples (
        sample_id TEXT NOT NULL,
        mixture_id TEXT NOT NULL,
        PRIMARY KEY (sample_id, mixture_id)
    ) WITHOUT ROWID;
    CREATE TABLE mixture_parts (
        part_id TEXT NOT NULL,
        mixture_id TEXT NOT NULL,
        PRIMARY KEY (part_id, mixture_id)
    ) WITHOUT ROWID;
    CREATE TABLE mixture_history (
        mixture_id TEXT NOT NULL,
        entry INTEGER NOT NULL,
        PRIMARY KEY (mixture_id, entry)
    ) WITHOUT ROWID;

    CREATE INDEX readings_by_plate ON runs ({READ_PLATE}) WHERE {MAY_BE_READING};
    CREATE INDEX starts ON events (id) WHERE kind = 'server.started';
    CREATE TABLE quantifications (
        id INTEGER PRIMARY KEY,
        run_id TEXT NOT NULL,
        quantification TEXT NOT NULL
    );
    CREATE INDEX quantifications_by_run ON quantifications (run_id);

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
    CREATE TABLE tokens (hash TEXT PRIMARY KEY, token TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE sign_ins (hash TEXT PRIMARY KEY, sign_in TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE reviews (device_id TEXT PRIMARY KEY, review TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE spending (
        id INTEGER PRIMARY KEY,
        account TEXT NOT NULL,
        served_s REAL NOT NULL,
        amount TEXT NOT NULL
    );
    CREATE INDEX spending_by_account ON spending (account, served_s);
    CREATE TABLE served (id INTEGER PRIMARY KEY CHECK (id = 1), seconds REAL NOT NULL);
    INSERT INTO served VALUES (1, 0);
    {INDEXES}
"""


class Derivation(NamedTuple):
    """How changes of one kind are entered. Each statement finds them in the table `change`."""

    tables: tuple[str, ...]
    """Those in which a change's key is the key of a row."""
    key: tuple[str, ...]
    """The fields that name a change's row. With none, each adds a row."""
    statements: tuple[str, ...]
    keeps_versions: bool = False
    """Whether a change must be entered even if a later one of its batch replaces it."""


def _replacing(table: str, *key: str) -> Derivation:
    return Derivation((table,), key, (f"REPLACE INTO {table} SELECT * FROM change",))


def _replacing_or_deleting(table: str, key: str, value: str) -> Derivation:
    deleting = f"DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM change)"
    adding = f"INSERT INTO {table} SELECT * FROM change WHERE {value}"
    return Derivation((table,), (key,), (deleting, adding))


def _updating(table: str, columns: str, values: str, only: str = "true") -> Derivation:
    statement = f"""
        UPDATE {table} SET ({columns}) = (SELECT {values} FROM change WHERE number = {table}.number)
        WHERE number IN (SELECT number FROM change) AND {only}
    """
    return Derivation((table,), ("number",), (statement,))


_RUN_ADDED = (
    """
    INSERT INTO runs SELECT
        number, run_id, device_id, idempotency_key, status, NOT released, terms, record, arguments,
        nullif(effective_arguments, 'null')
    FROM change
    """,
    f"""
    INSERT INTO run_words (rowid, words, device) SELECT
        number,
        substr(run_id, 1, 8) || ' ' || device_id
            || ' ' || json_extract(record, '$.request.capability_id')
            || ' ' || json_extract(terms, '$.submitted_by')
            || ' ' || coalesce(json_extract(terms, '$.labware_ids'), '')
            || ' ' || substr(arguments, 1, {SEARCHED_CHARACTERS}),
        hex(device_id)
    FROM change
    """,
)
_STARTED = "json_set(runs.record, '$.status', 'running', '$.updated_at', at, '$.started_at', at)"
_LABWARE_CHANGED = """
    INSERT INTO labware SELECT NULL, * FROM change WHERE true ON CONFLICT (labware_id) DO UPDATE
    SET placed = excluded.placed, barcode = excluded.barcode, labware = excluded.labware
"""
_WELL_CHANGED = (
    "REPLACE INTO wells SELECT labware_id, name, well FROM change",
    """
    REPLACE INTO well_versions SELECT labware_id, name, entry, well FROM change WHERE (
        SELECT json_extract(labware, '$.type.kind') FROM labware
        WHERE labware.labware_id = change.labware_id
    ) NOT IN ('head', 'tip_rack')
    """,
)
_HISTORY_ADDED = (
    "INSERT INTO history SELECT * FROM change",
    """
    INSERT OR IGNORE INTO sample_history
    SELECT value, change.id FROM change, json_each(entry, '$.samples')
    """,
    """
    INSERT OR IGNORE INTO mixture_history SELECT value, change.id
    FROM change, json_each('["' || replace(mixture_ids, ' ', '","') || '"]')
    """,
)
_MIXTURE_ADDED = tuple(
    f"INSERT OR IGNORE INTO {table}"
    for table in (
        "mixtures SELECT * FROM change",
        "mixture_samples SELECT key, mixture_id FROM change, json_each(record, '$.own')",
        "mixture_parts SELECT key, mixture_id FROM change, json_each(record, '$.parts')",
    )
)
_PLAN_ADDED = (
    """
    INSERT INTO plans
    SELECT number, plan_id, idempotency_key, content, NULL, live, state FROM change
    """,
    "INSERT INTO plan_definitions SELECT number, plan FROM change",
)


def _appending(table: str) -> Derivation:
    return Derivation((table,), (), (f"INSERT INTO {table} SELECT NULL, * FROM change",))


DERIVATIONS: dict[type[kinds.Change], Derivation] = {
    kinds.RunAdded: Derivation(("runs",), ("number",), _RUN_ADDED),
    kinds.RunChanged: _updating(
        "runs", "status, unreleased, record", "status, NOT released, record"
    ),
    kinds.RunStarted: _updating(
        "runs", "status, record", f"'running', {_STARTED}", only="status = 'accepted'"
    ),
    kinds.RunTermsChanged: _updating("runs", "terms", "terms"),
    kinds.StepChanged: _replacing("steps", "run", "number"),
    kinds.EventAdded: _appending("events"),
    kinds.LabwareChanged: Derivation(("labware",), ("labware_id",), (_LABWARE_CHANGED,)),
    kinds.WellChanged: Derivation(
        ("wells",), ("labware_id", "name"), _WELL_CHANGED, keeps_versions=True
    ),
    kinds.InitialLabwareLoaded: _replacing("initial_labware", "place"),
    kinds.HistoryAdded: Derivation(("history",), ("id",), _HISTORY_ADDED),
    kinds.MixtureAdded: Derivation(("mixtures",), ("mixture_id",), _MIXTURE_ADDED),
    kinds.QuantificationAdded: _appending("quantifications"),
    kinds.PlanAdded: Derivation(("plans", "plan_definitions"), ("number",), _PLAN_ADDED),
    kinds.WorklistAdded: _updating("plans", "fingerprint", "fingerprint"),
    kinds.PlanChanged: _updating("plans", "live, state", "live, state"),
    kinds.PlanScheduled: _replacing("plan_outlooks", "number"),
    kinds.PlanStepChanged: _replacing("plan_steps", "plan", "step"),
    kinds.KeyVoided: _replacing("voided", "scope", "key"),
    kinds.FactChanged: _replacing_or_deleting("facts", "name", "value IS NOT NULL"),
    kinds.TokenChanged: _replacing("tokens", "hash"),
    kinds.SignInChanged: _replacing_or_deleting("sign_ins", "hash", "sign_in != 'null'"),
    kinds.ReviewChanged: _replacing_or_deleting("reviews", "device_id", "review != 'null'"),
    kinds.BudgetSpent: _appending("spending"),
    kinds.ClockSaved: Derivation((), (), ("REPLACE INTO served SELECT 1, seconds FROM change",)),
}
"""A batch is entered kind by kind, in this order. That must give what the log's order would."""

SUPERSEDED: dict[type[kinds.Change], tuple[type[kinds.Change], ...]] = {
    kinds.RunAdded: (kinds.RunChanged, kinds.RunStarted, kinds.RunTermsChanged),
    kinds.RunChanged: (kinds.RunStarted,),
    kinds.PlanAdded: (kinds.WorklistAdded, kinds.PlanChanged),
}
"""A change leaves no trace of the earlier ones of these kinds that have its key.

If a run's intent could not be written, the log may still have a change to it, and the next server
gives that number to another run.
"""
ONLY_ONCE = (
    kinds.RunAdded,
    kinds.RunStarted,
    kinds.HistoryAdded,
    kinds.MixtureAdded,
    kinds.PlanAdded,
)
"""Of two with one key, it is the first that counts. With any other kind it is the last."""

VERSION = crc32(repr((TABLES, *DERIVATIONS.values())).encode()) >> 1
