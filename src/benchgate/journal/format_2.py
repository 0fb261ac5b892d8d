"""The migration to format 2, which shares mixtures and has no infinite times.

The ledger's rows stay as they are. A well or an entry of format 1 lists all of its samples, which
is also how format 2 stores one that has few.
"""

from benchgate.model.steps import MAX_DURATION_S

# Format 1 stored an infinite time as null, which cannot be read back as a number.
FINITE_TERMS = f"""replace(terms, '"deadline_s":null', '"deadline_s":{MAX_DURATION_S}')"""
FINITE_OUTLOOK = f"""json_set(outlook, '$.tails_s', json((
    SELECT json_group_object(key, coalesce(value, {MAX_DURATION_S}))
    FROM json_each(outlook, '$.tails_s')
)))"""

SCRIPT = f"""
    UPDATE runs SET terms = {FINITE_TERMS} WHERE terms != {FINITE_TERMS};
    UPDATE plan_outlooks SET outlook = {FINITE_OUTLOOK}
        WHERE instr(json_extract(outlook, '$.tails_s'), 'null');

    ALTER TABLE furnished RENAME TO initial_labware;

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
    -- The ids of the shared mixtures whose samples an entry has besides those that it lists.
    ALTER TABLE history ADD COLUMN mixture_ids TEXT;
"""
