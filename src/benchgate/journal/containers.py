"""The ledger as the journal has it."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache, partial
from itertools import count, islice
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

from msgspec import Raw, json
from msgspec.structs import replace

from benchgate.journal import kinds
from benchgate.journal.indexes import ENTRY_KIND, ENTRY_RUN, ENTRY_TIME
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader, pageful
from benchgate.journal.selection import LAST_KEY
from benchgate.model.audit import HistoryEntry
from benchgate.model.ledger.arithmetic import CARRYOVER
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.encoding import decoder, encode, shared_in
from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.ledger.mixture import (
    LOST_RECORD,
    PREVIEW,
    SharedMixture,
    ancestry,
    rebuilt,
    sample_ids,
)
from benchgate.model.ledger.traces import NO_TRACES, Traces
from benchgate.platform import now

_entry = json.Decoder(HistoryEntry).decode

_SAMPLE = "json_extract(json_quote(?1), '$')"  # As it was indexed, even with a NUL in it.
_ENTRIES_OF_SAMPLE = f"""
    WITH RECURSIVE holding (mixture_id) AS (
        SELECT mixture_id FROM mixture_samples WHERE sample_id = {_SAMPLE}
        UNION
        SELECT mixture_parts.mixture_id
        FROM holding JOIN mixture_parts ON part_id = holding.mixture_id
    )
    SELECT entry FROM sample_history WHERE sample_id = {_SAMPLE} AND entry < ?2
    UNION
    SELECT entry FROM holding CROSS JOIN mixture_history USING (mixture_id) WHERE entry < ?2
"""
_ENTRIES_OF_VESSEL = """
    SELECT id FROM history WHERE source = ?1 AND id < ?2
    UNION SELECT id FROM history WHERE target = ?1 AND id < ?2
"""
# `0` is the character after `/`, so these are index ranges. A `+` keeps SQLite from using a
# column's index instead.
_ENTRIES_OF_PLATE = """
    SELECT id FROM history WHERE target > ?1 || '/' AND target < ?1 || '0' AND +id < ?2
    UNION SELECT id FROM history WHERE source > ?1 || '/' AND source < ?1 || '0' AND +id < ?2
    UNION SELECT id FROM history WHERE target = ?1 AND id < ?2
"""
# It has those of the well's labware too, without the runs that worked only on its other wells.
_ENTRIES_OF_WELL = f"""
    {_ENTRIES_OF_VESSEL}
    UNION SELECT id FROM history WHERE target = substr(?1, 1, 15) AND id < ?2 AND (
        {ENTRY_KIND} != 'used'
        OR {ENTRY_RUN} IN (SELECT {ENTRY_RUN} FROM history WHERE target = ?1 OR source = ?1)
        OR NOT EXISTS (
            SELECT 1 FROM history AS other INDEXED BY history_by_run
            WHERE json_extract(other.entry, '$.run_id') = json_extract(history.entry, '$.run_id')
                AND other.source IS NOT NULL
                AND substr(?1, 1, 16) IN (substr(other.source, 1, 16), substr(other.target, 1, 16))
        )
    )
"""
HistoryKind = Literal["sample", "vessel", "plate", "well"]
"""A vessel is labware that is one container, such as a trough."""
_HISTORIES: dict[HistoryKind, str] = {
    "sample": _ENTRIES_OF_SAMPLE,
    "vessel": _ENTRIES_OF_VESSEL,
    "plate": _ENTRIES_OF_PLATE,
    "well": _ENTRIES_OF_WELL,
}


class DraftChanges(NamedTuple):
    changes: list[Change]
    mixtures: list[SharedMixture]
    """Those that the changes write."""


class StoredContainers:
    """It may be used on any thread.

    Entries come newest first: `limit` of them, or else just more than a pageful.
    """

    def __init__(self, journal: Journal) -> None:
        self.connected = journal.tables.reading
        """The queries of such a block share one connection, and one moment."""
        self._mixtures: WeakValueDictionary[str, SharedMixture] = WeakValueDictionary()
        """The mixtures in memory that the journal has, or will have before any later change."""
        # Without previews, the loop would work them out for the first forecast.
        self._labware = decoder(Labware, self._mixture, previews=True)
        self._well = decoder(Well, self._mixture, previews=True)
        self._last_run_entry: int = self._rows("SELECT coalesce(max(id), 0) FROM history")[0][0]
        """It dates a step that changes wells and makes no entry, as a draw into a tip does."""
        self._entry_ids = count(self._last_run_entry + 1)

    def fact(self, name: str) -> str | None:
        return next(
            (v for (v,) in self._rows("SELECT value FROM facts WHERE name = ?", name)), None
        )

    def placed(self) -> list[Labware]:
        rows = self._rows("SELECT labware FROM labware WHERE placed ORDER BY number")
        return [self._labware(labware) for (labware,) in rows]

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
        return [(n, self._labware(labware)) for n, labware in rows]

    def labware(self, labware_id: str) -> Labware | None:
        rows = self._rows("SELECT labware FROM labware WHERE labware_id = ?", labware_id)
        return self._labware(rows[0][0]) if rows else None

    def labware_matching(
        self, text: str, stranded: list[str] | None, skip: int, limit: int
    ) -> tuple[list[Labware], int]:
        """A page of the labware with some text in a name of it, and how much of it there is.

        With `stranded`, only those and what is unloaded count.
        """
        name = "json_extract(labware, '$.position.name')"
        query = f"""
            SELECT labware_id, count(*) OVER () FROM labware
            WHERE (?2 = 'null' OR NOT placed OR labware_id IN (SELECT value FROM json_each(?2)))
                AND (
                    ?1 IN ('', labware_id)
                    OR instr(lower(barcode), lower(?1)) OR instr(lower({name}), lower(?1))
                )
            ORDER BY ?1 != '' AND ?1 NOT IN (labware_id, coalesce(barcode, ''), {name}),
                NOT placed, number DESC
            LIMIT ?4 OFFSET ?3
        """
        rows = self._rows(query, text, encode(stranded).decode(), skip, limit)
        found = (self.labware(labware_id) for labware_id, _ in rows)
        return list(filter(None, found)), rows[0][1] if rows else 0

    def unloaded_at(self, labware_id: str) -> str | None:
        query = f"""
            SELECT {ENTRY_TIME} FROM history WHERE target = ? AND {ENTRY_KIND} = 'unloaded'
            ORDER BY id DESC LIMIT 1
        """
        return next((at for (at,) in self._rows(query, labware_id)), None)

    def latest_with_barcode(self, barcode: str) -> str | None:
        query = "SELECT labware_id FROM labware WHERE barcode = ? ORDER BY number DESC LIMIT 1"
        return next((labware_id for (labware_id,) in self._rows(query, barcode)), None)

    def wells(self, labware_id: str) -> dict[str, Well]:
        rows = self._rows("SELECT name, well FROM wells WHERE labware_id = ?", labware_id)
        return {name: self._well(well) for name, well in rows}

    def initial_labware(self) -> set[str]:
        """The initial labware that has been loaded, and so never will be again."""
        return {place for (place,) in self._rows("SELECT place FROM initial_labware")}

    def loading_of(self, labware_id: str) -> int:
        """The id of the entry with which labware was loaded."""
        return int(self._rows("SELECT min(id) FROM history WHERE target = ?", labware_id)[0][0])

    def history_into(self, container_id: str, before: int, limit: int) -> list[HistoryEntry]:
        where = "target = ? AND id < ? ORDER BY id DESC LIMIT ?"
        return self._history(where, container_id, before, limit)

    def history(
        self, kind: HistoryKind, subject: str, before: int, limit: int
    ) -> list[HistoryEntry]:
        ids = f"{_HISTORIES[kind]} ORDER BY 1 DESC LIMIT ?3"
        return self._history(f"id IN ({ids}) ORDER BY id DESC", subject, before, limit)

    def history_length(self, kind: HistoryKind, subject: str, most: int) -> int | None:
        """None if it is more than `most`."""
        query = f"SELECT count(*) FROM ({_HISTORIES[kind]} ORDER BY 1 DESC LIMIT ?3)"
        ((count,),) = self._rows(query, subject, LAST_KEY, most + 1)
        return int(count) if count <= most else None

    def containers_of_sample(self, sample_id: str) -> list[str]:
        """Those at either end of any entry of a sample's history, the latest first."""
        query = f"""
            WITH found AS (
                SELECT id, source, target FROM history WHERE id IN ({_ENTRIES_OF_SAMPLE})
            )
            SELECT container FROM (
                SELECT id, target AS container FROM found
                UNION ALL SELECT id, source FROM found WHERE source IS NOT NULL
            )
            GROUP BY container ORDER BY max(id) DESC
        """
        return [container_id for (container_id,) in self._rows(query, sample_id, LAST_KEY)]

    def samples_matching(self, text: str, skip: int, limit: int) -> tuple[list[str], int]:
        """A page of the ids that have some text in them, and how many do."""
        query = """
            SELECT sample_id, count(*) OVER () FROM (
                SELECT sample_id FROM sample_history UNION SELECT sample_id FROM mixture_samples
            )
            WHERE instr(lower(sample_id), lower(?1))
            ORDER BY sample_id != ?1, sample_id LIMIT ?3 OFFSET ?2
        """
        rows = self._rows(query, text, skip, limit)
        return [sample_id for sample_id, _ in rows], rows[0][1] if rows else 0

    def transfers_before(self, before: int, limit: int) -> list[HistoryEntry]:
        where = "id < ? AND +source IS NOT NULL AND json_extract(entry, '$.kind') = 'transfer'"
        return self._history(f"{where} ORDER BY id DESC LIMIT ?", before, limit)

    def changes_for(
        self, draft: Draft, actor: str, run_id: str | None, note: str | None, plan_id: str | None
    ) -> DraftChanges:
        """What writes a draft, with the shared mixtures that the journal lacks."""
        changes = [_labware_changed(labware) for labware in draft.changed.values()]
        used = [*shared_in(labware.untouched for labware in draft.changed.values())]
        entry_id = self._last_run_entry
        for entry in draft.entries:
            entry_id = next(self._entry_ids)
            used += (*entry.samples.parts, *entry.mentioned)
            shown = HistoryEntry(
                id=entry_id,
                at=now(),
                kind=entry.kind,
                actor=actor,
                run_id=run_id,
                source=entry.source,
                source_address=entry.source and draft.find(entry.source).address,
                target=entry.target,
                target_address=draft.find(entry.target).address,
                samples=tuple(entry.samples.own),
                data=entry.data,
                note=note,
            )
            changes.append(_history_added(shown, entry, plan_id))
        if run_id and note is None:  # A person's draft, which has a note, may yet be refused.
            self._last_run_entry = entry_id
        for labware_id, wells in draft.changed_wells.items():
            used += shared_in(wells.values())
            changes += [
                kinds.WellChanged(labware_id, name, Raw(encode(well)), entry_id)
                for name, well in wells.items()
            ]
        new = ancestry(used, lambda each: each.mixture_id in self._mixtures) if used else []
        # The journal may have the same mixture already, from other wells or another day.
        changes += [kinds.MixtureAdded(each.mixture_id, each.record) for each in new]
        return DraftChanges(changes, new)

    def count_as_written(self, written: DraftChanges) -> None:
        """Call this once the changes are synced, or queued to be tried until they are."""
        for mixture in written.mixtures:
            self._mixtures[mixture.mixture_id] = mixture

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        with self.connected() as connection:
            return connection.execute(query, parameters).fetchall()

    def _mixture(self, mixture_id: str) -> SharedMixture:
        if (mixture := self._mixtures.get(mixture_id)) is None:
            with self.connected():
                mixture = rebuilt(mixture_id, partial(mixture_record, self._rows), self._mixtures)
        return mixture

    def _history(self, where: str, *parameters: Any) -> list[HistoryEntry]:
        listed: dict[str, tuple[list[SharedMixture], tuple[str, ...]]] = {}

        def whole(text: str, mixture_ids: str | None) -> HistoryEntry:
            entry = _entry(text)
            if mixture_ids is None:
                return entry
            if entry.kind == CARRYOVER:  # One tip can leave thousands of these, each a long list.
                parts = frozenset(map(self._mixture, mixture_ids.split()))
                ids, more = Traces(frozenset(entry.samples), parts).preview(NO_TRACES)
                cut = {"more_samples": True} if more or ids[PREVIEW:] else {}
                return replace(entry, samples=tuple(ids[:PREVIEW]), data=entry.data | cut)
            if mixture_ids not in listed:
                mixtures = [self._mixture(name) for name in mixture_ids.split()]
                listed[mixture_ids] = mixtures, tuple(sample_ids(mixtures))
            samples = dict.fromkeys((*listed[mixture_ids][1], *entry.samples))
            return replace(entry, samples=tuple(samples))

        query = f"SELECT entry, mixture_ids FROM history WHERE {where}"
        with self.connected() as connection, closing(connection.execute(query, parameters)) as rows:
            entries = (whole(*row) for row in rows)
            return [*pageful(entries, lambda each: len(json.encode(each))), *islice(entries, 1)]


def mixture_record(rows: Callable[..., list[Any]], mixture_id: str) -> Raw:
    """A shared mixture's record, or the stand-in for one that was lost. `rows` runs a query."""
    found = rows("SELECT record FROM mixtures WHERE mixture_id = ?", mixture_id)
    return Raw(found[0][0]) if found else LOST_RECORD


def used_since(journal: Reader, run_id: str, well_ids: Iterable[str]) -> set[str]:
    """Those of a run's wells whose volume other work may have changed since that run.

    The history has no entry for a draw that was never dispensed. So after another run that did
    not succeed, as after a restore, that is every well of the labware.
    """
    on_labware = """
        SELECT json_extract(entry, '$.run_id') = ?2, id FROM history
        WHERE target = ?1 AND (
            json_extract(entry, '$.run_id') = ?2
            OR json_extract(entry, '$.kind') = 'restored'
            OR (SELECT status FROM runs WHERE run_id = json_extract(entry, '$.run_id'))
                != 'succeeded'
        )
        ORDER BY id DESC LIMIT 1
    """
    on_well = """
        SELECT 1 FROM history
        WHERE (target = ?1 AND id > ?3 OR source = ?1 AND id > ?3)
            AND source IS NOT NULL AND json_extract(entry, '$.run_id') IS NOT ?2
        LIMIT 1
    """

    @cache
    def entry_of_run(labware_id: str) -> int | None:
        rows = journal.rows(on_labware, labware_id, run_id)
        return next((entry_id for its_own, entry_id in rows if its_own), None)

    return {
        well_id
        for well_id in well_ids
        if (since := entry_of_run(well_id.partition("/")[0])) is None
        or journal.rows(on_well, well_id, run_id, since)
    }


def _labware_changed(labware: Labware) -> Change:
    placed = labware.position.device_id is not None
    return kinds.LabwareChanged(labware.labware_id, placed, labware.barcode, Raw(encode(labware)))


def _history_added(shown: HistoryEntry, entry: Entry, plan_id: str | None) -> Change:
    mixture_ids = " ".join(part.mixture_id for part in entry.samples.parts) or None
    text = Raw(encode(shown))
    return kinds.HistoryAdded(shown.id, entry.source, entry.target, text, mixture_ids, plan_id)
