"""What the rows of several tables share: who was behind some work, and what labware was called."""

from functools import cache
from typing import NamedTuple

from benchgate.journal.past import Past
from benchgate.journal.reader import Reader, StoredRun
from benchgate.journal.selection import last_entry_at, plan_state
from benchgate.lab.runs.run import resolution_of
from benchgate.model.audit import HistoryEntry
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.ledger.values import in_full
from benchgate.model.plans.state import PlanState
from benchgate.model.run import ExecutionRecord

PEOPLE_COLUMNS = ("plan_id", "submitted_by", "approved_by", "cancelled_by")


class Work(NamedTuple):
    """The run, or else the plan, that a row belongs to."""

    plan_id: str | None = None
    submitted_by: str | None = None
    approved_by: str | None = None
    cancelled_by: str | None = None
    simulated: bool | None = None
    resolution: str | None = None
    resolved_by: str | None = None


class Lookups:
    """It serves one page, and looks each thing up once. `plan` is the one that was asked for."""

    def __init__(self, journal: Reader, plan: PlanState | None) -> None:
        self.journal = journal
        self.plan = plan
        self.past = Past(journal)
        self.run = cache(self._run)
        self._plan = cache(self._read_plan)

    def of_stored(self, run: StoredRun) -> Work:
        record, metadata = run.record, run.metadata
        resolution = resolution_of(record)
        return Work(
            metadata.plan_id,
            metadata.submitted_by,
            metadata.approved_by,
            self.past.canceller(record.run_id),
            not record.physical_execution,
            resolution.outcome if resolution else None,
            resolution.resolved_by if resolution else None,
        )

    def of_entry(self, entry: HistoryEntry) -> Work:
        if entry.run_id:
            return self.run(entry.run_id)
        plan_id = self.past.plan_of(entry.id)
        return self.of_plan(plan_id, entry.at) if plan_id else Work()

    def of_plan(self, plan_id: str, at: str) -> Work:
        """With the approval that it had at a time."""
        work, approvers = self._plan(plan_id)
        return work._replace(approved_by=next((by for since, by in approvers if since <= at), None))

    def plate(self, labware_id: str, entry_id: int, address: str | None = None) -> JsonObject:
        """Labware as it was at an entry of history. That entry's address for it saves a query."""
        device_id, _, rest = (address or "").partition("/")
        placed = rest and not LABWARE_ID.fullmatch(device_id)
        name = rest.partition("/")[0] if placed else self.past.name(labware_id, entry_id)
        barcode = self.past.barcode(labware_id, entry_id)
        return {"plate": labware_id, "plate_name": name, "barcode": barcode}

    def plate_of_run(self, labware_id: str, record: ExecutionRecord) -> JsonObject:
        """Labware as it was when a run was accepted."""
        began = self.past.first_entry_of(record.run_id)
        return self.plate(labware_id, began or last_entry_at(self.journal, record.submitted_at))

    def is_simulated(self, labware_id: str) -> bool | None:
        labware = self.past.labware(labware_id)
        return not labware.physical if labware else None

    def in_full(self, values: JsonObject | None) -> JsonObject | None:
        return values and in_full(values, self.past.mixture)

    def _run(self, run_id: str) -> Work:
        run = self.journal.run(run_id)
        return self.of_stored(run) if run else Work()

    def _read_plan(self, plan_id: str) -> tuple[Work, list[tuple[str, str | None]]]:
        if not (plan := plan_state(self.journal, plan_id)):
            return Work(), []
        cancelled = self.past.plan_event(plan_id, "plan.cancel_requested")
        work = Work(plan_id, plan.submitted_by, cancelled_by=cancelled.actor if cancelled else None)
        return work, self.past.approvers(plan)
