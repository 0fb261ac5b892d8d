"""A run that is live or holds its device: its record, kept in step with the journal."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal, StoredRun
from benchgate.journal.writer import Change, StorageFailed
from benchgate.model.data import JsonObject
from benchgate.model.ending import Ending, harmless, unknown
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, Resolution, Status
from benchgate.model.steps import StepRecord, StepStatus
from benchgate.platform import now

STORAGE_FAILED = unknown(
    "storage_failed", "The journal could not be written, so the run's outcome is not on record."
)


class Run:
    def __init__(self, stored: StoredRun, journal: Journal, steps: list[StepRecord]) -> None:
        self.number, self.record, self.terms = stored
        self.run_id = self.record.run_id
        self.device_id = self.record.request.device_id
        self.steps = steps
        self.ended = asyncio.Event()
        self.ending = False
        """Set once the outcome is decided. It may not be shown until it has been synced."""
        self._journal = journal

    def advance(self, status: Status, actor: str = SERVER, **data: Any) -> None:
        """Move to a status that is not final. A crash may forget it, and loses nothing by that."""
        self.record = self.record.moved(status, now())
        self._journal.keep(*self._saving(self.record, f"run.{status}", actor, **data))

    def report_progress(self, report: JsonObject) -> None:
        if not self.ending:
            self.record = replace(self.record, progress=report, updated_at=now())

    def begin_step(self, name: str) -> asyncio.Future[None]:
        """Record a step's intent. It may be sent once the future completes."""
        self.steps.append(StepRecord(len(self.steps) + 1, name, "started", now()))
        return self._journal.commit(*self._saving_step())

    def end_step(self, status: StepStatus, *effects: Change) -> None:
        """Record a step's result, which shares a commit with whatever the run writes next."""
        self.steps[-1] = replace(self.steps[-1], status=status, finished_at=now())
        self._journal.keep(*self._saving_step(), *effects)

    @property
    def in_step(self) -> bool:
        return bool(self.steps) and self.steps[-1].status == "started"

    async def finish(self, ending: Ending, settle: Callable[[], None]) -> None:
        """Sync the final status and then show it. `settle` runs as it is shown."""
        self.ending = True
        if self.in_step:
            self.end_step("unknown")
        record = self._final(ending)
        try:
            await self._journal.commit(*self._saving_end(record))
        except StorageFailed:
            if ending.status != "unknown":
                lost = ending.evidence.noting(unrecorded_outcome=ending)
                record = self._final(replace(STORAGE_FAILED, evidence=replace(lost, kind="none")))
            self._journal.keep(*self._saving_end(record))
        self.record = record
        self.ended.set()
        settle()

    def add_evidence(self, kind: str, **details: Any) -> None:
        """Attach something that was learned after the end. The status stays."""
        self.record = self._noting(**details)
        self._journal.keep(*self._saving(self.record, kind, SERVER))

    async def resolve(self, resolution: Resolution) -> None:
        """Raises `StorageFailed`."""
        record = replace(self._noting(resolution=resolution), device_released=True)
        who = resolution.resolved_by
        await self._journal.commit(
            *self._saving(record, "run.resolved", who, resolution=resolution)
        )
        self.record = record

    def _noting(self, **details: Any) -> ExecutionRecord:
        evidence = self.record.completion_evidence.noting(**details)
        return replace(self.record, completion_evidence=evidence, updated_at=now())

    def _final(self, ending: Ending) -> ExecutionRecord:
        if not self.terms.occupies:
            ending = harmless(ending)
        evidence, error = ending.evidence, ending.error
        if ending.status != "succeeded" and evidence.physical_completion_verified:
            evidence = replace(evidence, physical_completion_verified=False)
        if self.steps and ending.status != "succeeded":
            done = [step.name for step in self.steps if step.status == "completed"]
            where: JsonObject = {"completed_steps": done}
            if self.steps[-1].status != "completed":
                where["step"] = self.steps[-1].name
            evidence = evidence.noting(**where)
            error = error and replace(error, details=where | error.details)
        return self.record.moved(
            ending.status,
            now(),
            result=ending.result,
            completion_evidence=evidence,
            error=error,
            device_released=ending.released,
        )

    def _saving_end(self, record: ExecutionRecord) -> tuple[Change, Change]:
        data: JsonObject = {"code": record.error.code} if record.error else {}
        released = record.device_released
        return self._saving(record, f"run.{record.status}", SERVER, released=released, **data)

    def _saving(
        self, record: ExecutionRecord, kind: str, actor: str, **data: Any
    ) -> tuple[Change, Change]:
        event = changes.event(kind, actor, self.device_id, self.run_id, **data)
        return changes.run_changed(self.number, record), event

    def _saving_step(self) -> tuple[Change, Change]:
        step = self.steps[-1]
        where = (self.device_id, self.run_id)
        event = changes.event(
            f"step.{step.status}", SERVER, *where, step=step.number, name=step.name
        )
        return changes.step_changed(self.number, step), event
