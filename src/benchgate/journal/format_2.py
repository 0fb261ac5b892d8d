"""The migration to format 2. Each row of format 1 becomes a change in the log.

The ledger's rows stay as they are. A well or an entry of format 1 lists all of its samples, which
is also how format 2 stores one that has few.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from msgspec import Raw
from msgspec.structs import fields

from benchgate.journal import kinds, log
from benchgate.model.steps import MAX_DURATION_S
from benchgate.platform import now

ENTRY_BYTES = 2**16

# Format 1 stored an infinite time as null, which cannot be read back as a number.
FINITE_TERMS = f"""replace(terms, '"deadline_s":null', '"deadline_s":{MAX_DURATION_S}')"""
FINITE_OUTLOOK = f"""CASE WHEN instr(json_extract(outlook, '$.tails_s'), 'null') THEN
    json_set(outlook, '$.tails_s', json((
        SELECT json_group_object(key, coalesce(value, {MAX_DURATION_S}))
        FROM json_each(outlook, '$.tails_s')
    )))
ELSE outlook END"""

_ROWS: dict[type[kinds.Change], str] = {
    kinds.FactChanged: "* FROM facts",
    kinds.RunAdded: f"""
        number, run_id, device_id, idempotency_key, status, NOT unreleased, {FINITE_TERMS}, record,
        arguments, coalesce(effective_arguments, 'null') FROM runs ORDER BY number
    """,
    kinds.StepChanged: "* FROM steps",
    kinds.EventAdded: "at, kind, actor, device_id, run_id, data FROM events ORDER BY id",
    kinds.LabwareChanged: "labware_id, placed, barcode, labware FROM labware ORDER BY number",
    kinds.WellChanged: "*, 0 FROM wells",
    kinds.InitialLabwareLoaded: "* FROM furnished",
    kinds.HistoryAdded: "*, NULL, NULL FROM history ORDER BY id",
    kinds.PlanAdded: """
        number, plan_id, idempotency_key, content, live, state, plan
        FROM plans JOIN plan_definitions USING (number) ORDER BY number
    """,
    kinds.WorklistAdded: "number, fingerprint FROM plans WHERE fingerprint IS NOT NULL",
    kinds.PlanScheduled: f"number, {FINITE_OUTLOOK} FROM plan_outlooks",
    kinds.PlanStepChanged: "* FROM plan_steps",
    kinds.KeyVoided: "* FROM voided",
    kinds.TokenChanged: "* FROM tokens",
    kinds.SignInChanged: "* FROM sign_ins",
    kinds.ReviewChanged: "* FROM reviews",
    kinds.BudgetSpent: "* FROM spending ORDER BY rowid",
    kinds.ClockSaved: "seconds FROM served",
}
_OLD_TABLES = """
    run_words runs indexed_runs steps events labware wells furnished history sample_history plans
    plan_definitions plan_outlooks plan_steps voided facts tokens sign_ins reviews spending served
"""


def migrate(journal: sqlite3.Connection) -> None:
    """Within the caller's transaction. It raises if a row is not what format 1 wrote."""
    journal.execute(log.TABLE)
    head = log.EMPTY
    for changes in _entries(journal):
        head = log.append(journal, head, log.encoded(changes))
    log.last_head(journal)  # The old tables go only once all that replaces them has been read back.
    for table in _OLD_TABLES.split():
        journal.execute(f"DROP TABLE {table}")


def _entries(journal: sqlite3.Connection) -> Iterator[list[kinds.Change]]:
    changes, size = list[kinds.Change](), 0
    for kind, query in _ROWS.items():
        casts = [{Raw: Raw, bool: bool}.get(field.type) for field in fields(kind)]
        with closing(journal.execute(f"SELECT {query}")) as rows:
            for row in rows:
                pairs = zip(casts, row, strict=True)
                changes.append(kind(*[cast(value) if cast else value for cast, value in pairs]))
                size += sum(len(value) for value in row if type(value) is str)
                if size >= ENTRY_BYTES:
                    yield changes
                    changes, size = [], 0
    if journal.execute("SELECT 1 FROM events").fetchone():  # A new lab has nothing to say of it.
        changes.append(kinds.FactChanged("migrated/2", f'"{now()}"'))
    yield changes
