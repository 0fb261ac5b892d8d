"""Finding readings, their quantifications, and what has become of the liquid that was read."""

from msgspec.json import Decoder

from benchgate.journal import indexes as sql
from benchgate.journal.changes import json_of_any_size
from benchgate.journal.kinds import Change, QuantificationAdded
from benchgate.journal.reader import Reader
from benchgate.journal.schema import READ_PLATE
from benchgate.journal.selection import LAST_KEY
from benchgate.model.ledger.labware import Spot
from benchgate.model.readings.results import Quantification

_HARMLESS = (
    *("used", "moved", "lid", "unloaded", "barcode", "retyped"),
    *("discarded", "carryover", "measured"),
)
_quantification = Decoder(Quantification).decode


def quantification_added(quantification: Quantification) -> Change:
    return QuantificationAdded(quantification.run_id, json_of_any_size(quantification))


def quantifications_of(journal: Reader, run_id: str, limit: int) -> list[Quantification]:
    """The newest first."""
    query = "SELECT quantification FROM quantifications WHERE run_id = ? ORDER BY id DESC LIMIT ?"
    return [_quantification(text) for (text,) in journal.rows(query, run_id, limit)]


def readings_in_plan(journal: Reader, plan_id: str, first: int, limit: int) -> list[int]:
    """The numbers of the runs that may be readings, from `first` upwards."""
    return _numbers(journal, "runs_by_plan", sql.RUN_PLAN, plan_id, first, limit)


def readings_of_plate(journal: Reader, labware_id: str, first: int, limit: int) -> list[int]:
    return _numbers(journal, "readings_by_plate", READ_PLATE, labware_id, first, limit)


def latest_readings(
    journal: Reader, plan_id: str | None, labware_id: str | None, skip: int, limit: int
) -> tuple[list[int], int]:
    """A page of the numbers of a plan's or else a plate's readings, and how many it has."""
    index, key = ("runs_by_plan", sql.RUN_PLAN) if plan_id else ("readings_by_plate", READ_PLATE)
    query = f"""
        SELECT number, count(*) OVER () FROM runs INDEXED BY {index}
        WHERE {key} = ? AND {sql.MAY_BE_READING} AND instr(record, '"unit":')
        ORDER BY number DESC LIMIT ? OFFSET ?
    """
    rows = journal.rows(query, plan_id or labware_id, limit, skip)
    return [number for number, _ in rows], rows[0][1] if rows else 0


def is_reading_of(journal: Reader, run_id: str, labware_id: str) -> bool:
    query = f"SELECT 1 FROM runs WHERE run_id = ? AND {READ_PLATE} = ?"
    return bool(journal.rows(query, run_id, labware_id))


def was_imported_into(journal: Reader, spot: Spot, file_name: str) -> bool:
    """Whether that file gave a measurement of this well, and not of one that fed it."""
    query = f"""
        SELECT 1 FROM history INDEXED BY history_by_target
        WHERE target = ? AND {sql.ENTRY_KIND} = 'measured'
            AND json_extract(entry, '$.data.measured.source') = ?
        ORDER BY id DESC LIMIT 1
    """
    return bool(journal.rows(query, spot.container_id, file_name))


def speed_during(journal: Reader, run_id: str) -> float:
    """How many times faster than life the lab ran. That is fixed when its server starts."""
    query = """
        SELECT json_extract(data, '$.speed') FROM events INDEXED BY starts
        WHERE kind = 'server.started' AND id < (SELECT min(id) FROM events WHERE run_id = ?)
        ORDER BY id DESC LIMIT 1
    """
    return next((speed for (speed,) in journal.rows(query, run_id) if speed), 1)


def _numbers(journal: Reader, index: str, key: str, *parameters: object) -> list[int]:
    query = f"""
        SELECT number FROM runs INDEXED BY {index}
        WHERE {key} = ? AND {sql.MAY_BE_READING} AND number >= ? ORDER BY number LIMIT ?
    """
    return [number for (number,) in journal.rows(query, *parameters)]


def changes_to(
    journal: Reader, spot: Spot, after: int, until: int = LAST_KEY, limit: int = 1
) -> list[int]:
    """The latest entries of history that may have added to a well's liquid, or altered it.

    A kind of entry counts unless it is known to leave the liquid as it is. What is resolved of a
    plate as a whole is only where it is, and its lid.
    """
    query = f"""
        SELECT id FROM history INDEXED BY history_by_target
        WHERE target = ? AND id > ? AND id <= ? AND {sql.ENTRY_KIND} NOT IN {_HARMLESS}
            AND ({sql.ENTRY_KIND} != 'resolved' OR target = ?)
        ORDER BY id DESC LIMIT ?
    """
    targets = {spot.container_id, spot.labware.labware_id}
    rest = (after, until, spot.container_id, limit)
    rows = (row for each in targets for row in journal.rows(query, each, *rest))
    return sorted((entry_id for (entry_id,) in rows), reverse=True)[:limit]
