"""What a restore keeps of the journal that it replaces.

A backup is older than the work that the lab has done since, and that work must not be done again.
So its runs, plans, voided keys and spending are copied into the restored journal. The ledger and
the events are not: they stay as the backup has them. If any of that work cannot be read, the
restored journal is marked as having lost keys.
"""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from msgspec import MsgspecError, Raw
from msgspec.json import decode
from msgspec.structs import replace

from benchgate.journal import changes, kinds, reloaded
from benchgate.journal.format import tables_of
from benchgate.journal.format_2 import FINITE_OUTLOOK, FINITE_TERMS
from benchgate.journal.keys import KEYS_LOST, key_prefix, keys_lost_ns
from benchgate.journal.kinds import Change
from benchgate.journal.offline import OfflineJournal, salvage
from benchgate.journal.plans import StoredPlans
from benchgate.journal.reader import Reader
from benchgate.model.data import JsonObject, Record
from benchgate.model.plans.definition import Plan
from benchgate.model.plans.state import PlanState, StepState
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord

Source = Literal["complete", "damaged", "older", "unreadable", "another_lab", "missing"]
"""What the replaced journal was. Only a complete one has every key."""

_DAMAGE = (sqlite3.Error, MsgspecError, ValueError, TypeError, LookupError, ArithmeticError)
_CHECKED_TABLES = ("runs", "steps", "plans", "plan_steps", "voided", "spending", "facts")
_ROWS_TRIED_ONE_BY_ONE = 1000


class CarriedOver(Record, frozen=True):
    source: Source
    run_count: int = 0
    plan_count: int = 0
    key_prefix: str | None = None
    """What a new key must begin with, if this restore or an earlier one has lost keys."""


def carry_over(replaced: Path, new: OfflineJournal, scratch: Path) -> CarriedOver:
    """Copy later work into a restored journal. The replaced one is only read.

    Raises `sqlite3.Error` if the restored one cannot be written.
    """
    carried, lost_ns = CarriedOver("missing"), None
    if loaded := [each.saving() for each in reloaded.at_restore(new)]:
        new.write(*loaded)
    if replaced.exists() or tables_of(replaced).exists():
        try:
            connection, whole = salvage(replaced, scratch)
        except sqlite3.Error:
            carried = CarriedOver("unreadable")
        else:
            with closing(connection):
                merge = _Merge(Reader(connection), new, damaged=not whole)
                carried, lost_ns = merge.perform(), merge.keys_lost_ns
    lost_ns = max(lost_ns or 0, keys_lost_ns(new) or 0)
    if carried.source != "complete":
        # If the clock is behind, two restores of one backup must still give different prefixes.
        lost_ns = max(time.time_ns(), lost_ns + 1) + secrets.randbelow(10**6)
    if not lost_ns:
        return carried
    new.write(changes.fact_changed(KEYS_LOST, lost_ns))
    return replace(carried, key_prefix=key_prefix(lost_ns))


def _last_active_ns(journal: Reader) -> int:
    """The time of a journal's last event, or of the restore that made it if that is later."""
    query = """
        SELECT at FROM events WHERE id = (SELECT max(id) FROM events)
        UNION SELECT json_extract(value, '$') FROM facts WHERE name = 'restored'
    """
    times = (datetime.fromisoformat(at).timestamp() for (at,) in journal.rows(query))
    return int(max(times, default=0) * 1e9)


class _Merge:
    """Rows are matched by their ids, since two journals of one lab may number them differently."""

    def __init__(self, old: Reader, new: OfflineJournal, *, damaged: bool) -> None:
        self.keys_lost_ns: int | None = None
        self._old = old
        self._new = new
        self._write = new.write
        self._damaged, self._older = damaged, False

    def perform(self) -> CarriedOver:
        old, new = self._old, self._new
        try:
            old.rows("PRAGMA writable_schema = ON")  # Or SQLite reads nothing of a truncated file.
            if old.identity("lab") != new.identity("lab"):
                return CarriedOver("another_lab")
            self.keys_lost_ns = keys_lost_ns(old)
        except _DAMAGE:
            return CarriedOver("unreadable")
        for table in _CHECKED_TABLES:
            self._damaged |= self._read(f"PRAGMA quick_check({table})") != [("ok",)]
        self._older = self._is_older()
        run_count = sum(self._copy_run(*row) for row in self._scan("runs", "run_id"))
        plan_count = sum(self._copy_plan(*row) for row in self._scan("plans", "plan_id"))
        self._copy_voided_keys()
        self._copy_spending()
        self._copy_deck()
        source: Source = "damaged" if self._damaged else "older" if self._older else "complete"
        return CarriedOver(source, run_count, plan_count)

    def _is_older(self) -> bool:
        """Whether the backup has work that the replaced journal, a stale copy, never saw."""
        for table, column in (("runs", "run_id"), ("plans", "plan_id")):
            for row in self._new.rows(f"SELECT {column} FROM {table} ORDER BY number DESC LIMIT 1"):
                if not self._read(f"SELECT 1 FROM {table} WHERE {column} = ?", *row):
                    return True
        try:
            return _last_active_ns(self._old) < _last_active_ns(self._new)
        except _DAMAGE:  # No key is lost with the events.
            return False

    def _read(self, query: str, *parameters: Any) -> list[Any]:
        """Rows of the replaced journal, or none if they are damaged."""
        try:
            return self._old.rows(query, *parameters)
        except _DAMAGE:
            self._damaged = True
            return []

    def _scan(self, table: str, columns: str) -> Iterator[Any]:
        """Each row that can be read, with its rowid. Past a damaged page, it tries later rowids."""
        query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        last, misses, limit = 0, 0, 1000
        while last < 2**40:
            try:
                rows = self._old.rows(query, last, limit)
            except _DAMAGE:
                self._damaged = True
                if limit == 1:
                    misses += 1
                    last += 2 ** max(0, misses - _ROWS_TRIED_ONE_BY_ONE)
                limit = 1
                continue
            if not rows:
                return
            yield from rows
            last, misses = max(last + 1, rows[-1][0]), 0

    def _copy_run(self, old_number: int, run_id: str) -> bool:
        """Add a run, or bring one up to date that was unreleased. Say whether it was added."""
        known = self._new.rows("SELECT number, unreleased FROM runs WHERE run_id = ?", run_id)
        if known and (self._older or not known[0][1]):
            return False
        try:
            ((terms, bare, arguments, effective),) = self._old.rows(
                f"SELECT {FINITE_TERMS}, record, arguments, coalesce(effective_arguments, 'null') "
                "FROM runs WHERE number = ?",
                old_number,
            )
            record, metadata = decode(bare, type=ExecutionRecord), decode(terms, type=RunMetadata)
            decode(arguments, type=JsonObject)
            decode(effective, type=JsonObject | None)
        except _DAMAGE:
            self._damaged = True
            return False
        try:
            steps = self._old.steps(old_number)
        except _DAMAGE:
            self._damaged, steps = True, []
        metadata, steps = self._fitted_to_ledger(record, metadata, steps)
        terms = changes.as_json(metadata)
        if known:
            number = known[0][0]
            if self._new.run_numbered(number).record.final and not record.device_released:
                return False
            run = [changes.run_changed(number, record), kinds.RunTermsChanged(number, terms)]
        else:
            number = self._new.last_run_number() + 1
            device_id, key = record.request.device_id, record.request.idempotency_key
            query = "SELECT 1 FROM runs WHERE device_id = ? AND idempotency_key = ?"
            if self._new.rows(query, device_id, key):  # Two copies of the lab each used it.
                key = None
            state = (record.status, record.device_released, terms)
            texts = map(Raw, (bare, arguments, effective))
            run = [kinds.RunAdded(number, record.run_id, device_id, key, *state, *texts)]
        self._write(*run, *(changes.step_changed(number, step) for step in steps))
        return not known

    def _fitted_to_ledger(
        self, record: ExecutionRecord, metadata: RunMetadata, steps: list[StepRecord]
    ) -> tuple[RunMetadata, list[StepRecord]]:
        """A run must not refer to labware, or enter effects, that the restored ledger never had."""
        query = "SELECT 1 FROM labware WHERE labware_id = ?"
        known = tuple(name for name in metadata.labware_ids if self._new.rows(query, name))
        if record.device_released and known == metadata.labware_ids:
            return metadata, steps
        bare_steps = [replace(step, effects=()) for step in steps]
        return replace(metadata, labware_ids=known, moves={}), bare_steps

    def _copy_plan(self, old_number: int, plan_id: str) -> bool:
        """Add a plan, or bring one up to date that was live. Say whether it was added."""
        known = self._new.rows("SELECT number, live FROM plans WHERE plan_id = ?", plan_id)
        if known and (self._older or not known[0][1]):
            return False
        try:
            ((key, content, fingerprint, live, state, definition, schedule),) = self._old.rows(
                "SELECT idempotency_key, content, fingerprint, live, state, plan, "
                f"{FINITE_OUTLOOK} FROM plans JOIN plan_definitions USING (number) "
                "JOIN plan_outlooks USING (number) WHERE number = ?",
                old_number,
            )
            steps = self._old.rows("SELECT step, state FROM plan_steps WHERE plan = ?", old_number)
            for text, shape in ((state, PlanState), (definition, Plan), (schedule, JsonObject)):
                decode(text, type=shape)
            run_ids = [decode(step, type=StepState).run_id for _, step in steps]
        except _DAMAGE:
            self._damaged = True
            return False
        query = "SELECT 1 FROM runs WHERE run_id = ?"
        if not all(self._new.rows(query, run_id) for run_id in filter(None, run_ids)):
            self._damaged = True
            return False
        plan: list[Change]
        if known:
            number = known[0][0]
            plan = [kinds.PlanChanged(number, bool(live), Raw(state))]
        else:
            if self._new.rows("SELECT 1 FROM plans WHERE idempotency_key = ?", key):
                key = None
            number = StoredPlans(self._new).last_number() + 1
            row = (number, str(plan_id), key, str(content), bool(live), Raw(state), Raw(definition))
            plan = [kinds.PlanAdded(*row)]
            if fingerprint:
                plan.append(kinds.WorklistAdded(number, str(fingerprint)))
        plan += [kinds.PlanStepChanged(number, step, Raw(text)) for step, text in steps]
        self._write(*plan, kinds.PlanScheduled(number, Raw(schedule)))
        return not known

    def _copy_voided_keys(self) -> None:
        known = set(self._new.rows("SELECT scope, key FROM voided"))
        if later := [
            row for row in self._read("SELECT scope, key FROM voided") if row not in known
        ]:
            self._write(*(kinds.KeyVoided(str(scope), str(key)) for scope, key in later))

    def _copy_deck(self) -> None:
        try:
            loaded = [each.saving() for each in reloaded.at_restore(self._old)]
        except _DAMAGE:
            self._damaged, loaded = True, []
        if loaded:
            self._write(*loaded)

    def _copy_spending(self) -> None:
        """Each amount keeps the age that it had, by the clock of the journal that it is from."""
        rows = self._scan("spending", "account, served_s, amount")
        same = "SELECT 1 FROM spending WHERE (rowid, account, served_s, amount) = (?, ?, ?, ?)"
        later = [row[1:] for row in rows if not self._new.rows(same, *row)]
        try:
            spent = [(str(name), float(at_s), Decimal(amount)) for name, at_s, amount in later]
        except _DAMAGE:
            self._damaged, spent = True, []
        clocks = [
            seconds for (seconds,) in self._read("SELECT coalesce(seconds + 0, 0) FROM served")
        ]
        old_s = max([*clocks, *(at_s for _, at_s, _ in spent)], default=0)
        new_s = self._new.served_s()
        clock_s = new_s if self._older else max(old_s, new_s)
        aged = (changes.spent(name, at_s + clock_s - old_s, amount) for name, at_s, amount in spent)
        self._write(kinds.ClockSaved(float(clock_s)), *aged)
