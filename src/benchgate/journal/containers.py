"""The ledger as the journal has it."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.json import Decoder, decode, encode
from msgspec.structs import asdict

from benchgate.journal.changes import as_json
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change
from benchgate.model.audit import HistoryEntry
from benchgate.model.ledger.draft import Entry
from benchgate.model.ledger.labware import Labware, Well
from benchgate.platform import now

_labware = Decoder(Labware).decode
_well = Decoder(Well).decode


class StoredContainers:
    """Entries come newest first: `limit` of them, or else just more than a pageful."""

    def __init__(self, journal: Journal) -> None:
        self._rows = journal.rows
        self._page_of_rows = journal.page_of_rows

    def placed(self) -> list[Labware]:
        rows = self._rows("SELECT labware FROM labware WHERE placed ORDER BY number")
        return [_labware(labware) for (labware,) in rows]

    def unloaded_before(
        self, number: int, limit: int, also: list[str]
    ) -> list[tuple[int, Labware]]:
        """Newest first. The labware with the ids in `also` counts as unloaded."""
        query = """
            SELECT number, labware FROM labware
            WHERE (NOT placed OR labware_id IN (SELECT value FROM json_each(?))) AND number < ?
            ORDER BY number DESC LIMIT ?
        """
        rows = self._rows(query, encode(also).decode(), number, limit)
        return [(n, _labware(labware)) for n, labware in rows]

    def labware(self, labware_id: str) -> Labware | None:
        rows = self._rows("SELECT labware FROM labware WHERE labware_id = ?", labware_id)
        return _labware(rows[0][0]) if rows else None

    def latest_with_barcode(self, barcode: str) -> str | None:
        query = "SELECT labware_id FROM labware WHERE barcode = ? ORDER BY number DESC LIMIT 1"
        return next((labware_id for (labware_id,) in self._rows(query, barcode)), None)

    def wells(self, labware_id: str) -> dict[str, Well]:
        rows = self._rows("SELECT name, well FROM wells WHERE labware_id = ?", labware_id)
        return {name: _well(well) for name, well in rows}

    def furnished(self) -> set[str]:
        """The initial labware that has been loaded, and so never will be again."""
        return {place for (place,) in self._rows("SELECT place FROM furnished")}

    def last_entry_id(self) -> int:
        return int(self._rows("SELECT coalesce(max(id), 0) FROM history")[0][0])

    def loading_of(self, labware_id: str) -> int:
        """The id of the entry with which labware was loaded."""
        return int(self._rows("SELECT min(id) FROM history WHERE target = ?", labware_id)[0][0])

    def history_into(self, container_id: str, before: int, limit: int) -> list[HistoryEntry]:
        where = "target = ? AND id < ? ORDER BY id DESC LIMIT ?"
        return self._history(where, container_id, before, limit)

    def history_out_of(self, container_id: str, before: int, limit: int) -> list[HistoryEntry]:
        where = "source = ? AND id < ? ORDER BY id DESC LIMIT ?"
        return self._history(where, container_id, before, limit)

    def history_of_wells(self, labware_id: str, before: int, limit: int) -> list[HistoryEntry]:
        """The entries that have any well of some labware at either end."""
        # `0` is the character after `/`, so these are index ranges. A `+` keeps SQLite from
        # using a column's index instead.
        ids = """
            SELECT id FROM history WHERE target > ?1 || '/' AND target < ?1 || '0' AND +id < ?2
            UNION
            SELECT id FROM history WHERE source > ?1 || '/' AND source < ?1 || '0' AND +id < ?2
            ORDER BY 1 DESC LIMIT ?3
        """
        return self._history(f"id IN ({ids}) ORDER BY id DESC", labware_id, before, limit)

    def history_of_sample(self, sample_id: str, before: int, limit: int) -> list[HistoryEntry]:
        ids = """
            SELECT entry FROM sample_history WHERE sample_id = ? AND entry < ?
            ORDER BY 1 DESC LIMIT ?
        """
        return self._history(f"id IN ({ids}) ORDER BY id DESC", sample_id, before, limit)

    def transfers_before(self, before: int, limit: int) -> list[HistoryEntry]:
        where = "id < ? AND +source IS NOT NULL AND json_extract(entry, '$.kind') = 'transfer'"
        return self._history(f"{where} ORDER BY id DESC LIMIT ?", before, limit)

    def _history(self, where: str, *parameters: Any) -> list[HistoryEntry]:
        rows = self._page_of_rows(f"SELECT entry FROM history WHERE {where}", *parameters)
        return [decode(entry, type=HistoryEntry) for (entry,) in rows]


def labware_changed(labware: Labware) -> Change:
    placed = labware.position.device_id is not None
    return (
        "INSERT INTO labware VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (labware_id) DO UPDATE "
        "SET placed = excluded.placed, barcode = excluded.barcode, labware = excluded.labware",
        (labware.labware_id, placed, labware.barcode, as_json(labware)),
    )


def well_changed(labware_id: str, name: str, well: Well) -> Change:
    return "REPLACE INTO wells VALUES (?, ?, ?)", (labware_id, name, as_json(well))


def furnished(place: str) -> Change:
    return "INSERT INTO furnished VALUES (?)", (place,)


def history_added(
    number: int,
    entry: Entry,
    addresses: Sequence[str | None],
    actor: str,
    run_id: str | None,
    note: str | None,
) -> Iterator[Change]:
    shown = HistoryEntry(
        id=number,
        at=now(),
        actor=actor,
        run_id=run_id,
        source_address=addresses[0],
        target_address=addresses[1],
        note=note,
        **asdict(entry),
    )
    yield (
        "INSERT INTO history VALUES (?, ?, ?, ?)",
        (number, entry.source, entry.target, as_json(shown)),
    )
    for sample_id in entry.samples:
        yield "INSERT INTO sample_history VALUES (?, ?)", (sample_id, number)
