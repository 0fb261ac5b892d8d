"""What lets an export find its rows, and see wells as they were, without going through history.

SQLite uses an index on an expression, or a partial one, only for a query that repeats its text.
"""


def _time_in_record(field: str) -> str:
    """A result may be nested deeper than SQLite's JSON functions go. The times come before it."""
    return f"""substr(record, instr(record, '"{field}":"') + {len(field) + 4}, 32)"""


RUN_SUBMITTED = _time_in_record("submitted_at")
RUN_FINISHED = _time_in_record("finished_at")
RUN_PLAN = "json_extract(terms, '$.plan_id')"
MAY_BE_READING = """status = 'succeeded' AND instr(record, '"values":{')"""

EVENT_PLAN = "json_extract(data, '$.plan_id')"
OF_A_PLAN = "kind GLOB 'plan.*'"
OF_THE_ESTOP = "kind GLOB 'estop.*'"

ENTRY_TIME = "json_extract(entry, '$.at')"
ENTRY_KIND = "json_extract(entry, '$.kind')"
ENTRY_RUN = "json_extract(entry, '$.run_id')"
ENTRY_NOTE = "json_extract(entry, '$.note')"
_ADDRESS = "json_extract(entry, '$.target_address')"
ENTRY_DEVICE = f"substr({_ADDRESS}, 1, instr({_ADDRESS}, '/') - 1)"
ENTRY_LABWARE = "substr(target, 1, 15)"
IS_CORRECTION = (
    f"{ENTRY_KIND} NOT IN ('transfer', 'carryover', 'discarded', 'used') "
    f"AND ({ENTRY_RUN} IS NULL OR {ENTRY_NOTE} IS NOT NULL)"
)
"""No device made it. What an operator enters in resolving a run has the run's id, and a note."""
CORRECTIONS_OF = f"FROM history WHERE {IS_CORRECTION} AND {ENTRY_LABWARE} = ?1"

INDEXES = f"""
    CREATE INDEX runs_by_time ON runs ({RUN_SUBMITTED});
    CREATE INDEX runs_by_plan ON runs ({RUN_PLAN}) WHERE {RUN_PLAN} IS NOT NULL;
    CREATE INDEX readings ON runs (number) WHERE {MAY_BE_READING};
    CREATE INDEX readings_by_time ON runs ({RUN_FINISHED}) WHERE {MAY_BE_READING};

    CREATE INDEX events_by_time ON events (at);
    CREATE INDEX events_by_run ON events (run_id) WHERE run_id IS NOT NULL;
    CREATE INDEX events_by_device ON events (device_id) WHERE device_id IS NOT NULL;
    CREATE INDEX events_by_plan ON events ({EVENT_PLAN}) WHERE {OF_A_PLAN};
    CREATE INDEX cancellations ON events (run_id) WHERE kind = 'run.cancel_requested';
    CREATE INDEX enablings ON events (device_id, id) WHERE kind = 'device.enabled';
    CREATE INDEX estops ON events (device_id, at) WHERE {OF_THE_ESTOP};
    CREATE INDEX restores ON events (at) WHERE kind = 'lab.restored';

    CREATE INDEX history_by_time ON history ({ENTRY_TIME});
    CREATE INDEX history_by_run ON history ({ENTRY_RUN}) WHERE {ENTRY_RUN} IS NOT NULL;
    CREATE INDEX history_by_device ON history ({ENTRY_DEVICE});
    CREATE INDEX history_by_plan ON history (plan_id) WHERE plan_id IS NOT NULL;
    CREATE INDEX corrections ON history (id) WHERE {IS_CORRECTION};
    CREATE INDEX corrections_by_labware ON history ({ENTRY_LABWARE}) WHERE {IS_CORRECTION};

    -- Each state of each well, with the last entry of history that had been made by then. That is
    -- 0 for the one state that format 1 kept.
    CREATE TABLE well_versions (
        labware_id TEXT NOT NULL,
        name TEXT NOT NULL,
        entry INTEGER NOT NULL,
        well TEXT NOT NULL,
        PRIMARY KEY (labware_id, name, entry)
    ) WITHOUT ROWID;
"""
