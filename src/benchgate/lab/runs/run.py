"""A run's record and steps, kept in step with the journal. `live` has how a run proceeds."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec import ValidationError, convert
from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change, RunStarted
from benchgate.journal.reader import StoredRun
from benchgate.journal.sqlite import StorageFailed
from benchgate.journal.writer import Synced
from benchgate.lab.ledger.ledger import Ledger
from benchgate.model.data import JsonObject
from benchgate.model.ending import Ending, harmless, unknown
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.edits import correct, resolve_doubts
from benchgate.model.ledger.effects import Effect, Unbooked, leave_doubt
from benchgate.model.ledger.moves import outcomes
from benchgate.model.ledger.statements import Correction
from benchgate.model.ledger.unmet import each_of
from benchgate.model.refusal import Error
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, Resolution
from benchgate.model.steps import StepRecord, StepStatus, part_names
from benchgate.platform import now

STORAGE_FAILED = unknown(
    "storage_failed", "The journal could not be written, so the run's outcome is not on record."
)

_CUT_SHORT = Error("execution_interrupted", "A step that changes containers was cut short.")


def resolution_of(record: ExecutionRecord) -> Resolution | None:
    """An operator's. A driver may have that name in its evidence too, as for a balance's."""
    try:
        said = record.completion_evidence.details.get("resolution")
        return None if said is None else convert(said, Resolution)
    except ValidationError:
        return None


class Run:
    def __init__(
        self, stored: StoredRun, journal: Journal, ledger: Ledger, steps: Sequence[StepRecord] = ()
    ) -> None:
        self.number, self.record, self.metadata = stored
        self.run_id = self.record.run_id
        self.device_id = self.record.request.device_id
        self.call = steps[0] if steps and steps[0].number == 0 else None
        """The call itself as a step, if its capability declares effects."""
        self.steps = list(steps[1:] if self.call else steps)
        self.ended = asyncio.Event()
        self._news = asyncio.Event()
        """Set, and replaced, when it ends or asks for an operator."""
        self.ending = False
        """Set once the outcome is decided. It may not be shown until it has been synced."""
        self._entering: asyncio.Task[None] | None = None
        """Enters a large step. Until that is done, no other step may begin or end."""
        self._journal = journal
        self._ledger = ledger

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def _end(self) -> None:
        self.ended.set()
        self._announce()

    def started(self) -> None:
        """A crash may forget this, and loses nothing by that."""
        self.record = self.record.moved("running", at := now())
        event = changes.run_event("run.running", SERVER, self.record)
        self._journal.write_soon(RunStarted(self.number, at), event)

    def begin_step(self, name: str, effects: tuple[Effect, ...]) -> Synced:
        """Record a step's intent. It may be sent once the future completes."""
        self.steps.append(StepRecord(len(self.steps) + 1, name, "started", now(), None, effects))
        return self._journal.commit(*self._saving_step(self.steps[-1]))

    def refer_step(self, reference: JsonObject) -> Synced:
        """Add the instrument's own ids to the intent of the step that is under way."""
        step = self.steps[-1] = replace(self.steps[-1], reference=reference)
        where = (self.device_id, self.run_id)
        event = changes.event("step.referenced", SERVER, *where, step=step.number, ids=reference)
        return self._journal.commit(changes.step_changed(self.number, step), event)

    def end_step(self, status: StepStatus) -> None:
        """Record a step's result, which shares a commit with whatever the run writes next."""
        self.steps[-1] = self._ended(self.steps[-1], status)

    def split_step(self, done: int, under_way: int | None, unforeseen: Sequence[Effect]) -> None:
        """End the step under way with the effects that have happened, and begin the rest.

        All goes in one commit, so that no crash finds the rest uncovered.
        """
        step, at = self.steps[-1], now()
        unbooked = [effect for effect in unforeseen if isinstance(effect, Unbooked)]
        doubtful = [effect for effect in unforeseen if not isinstance(effect, Unbooked)]
        effects, left = (*step.effects[:done], *unbooked), step.effects[done:][:under_way]
        part, next_part, rest = part_names(self.steps)
        first = replace(step, name=part, status="completed", finished_at=at, effects=effects)
        later = [replace(step, name=rest, started_at=at, effects=(*left, *doubtful))]
        if under_way is not None:
            later = [
                StepRecord(0, rest, "not_performed", at, at),
                replace(later[0], name=next_part),
            ]
        later = [replace(each, number=n) for n, each in enumerate(later, step.number + 1)]
        self.steps[-1:] = first, *later
        self._enter(first, *later)

    @property
    def all_steps(self) -> list[StepRecord]:
        return [self.call, *self.steps] if self.call else self.steps

    @property
    def in_step(self) -> bool:
        return bool(self.steps) and self.steps[-1].status == "started"

    @property
    def steps_in_doubt(self) -> list[StepRecord]:
        """The steps that may or may not have changed containers."""
        unknown = (step for step in self.all_steps if step.status == "unknown")
        return [step for step in unknown if leave_doubt(step.effects)]

    async def finish(self, ending: Ending) -> None:
        """Sync the final status and then show it."""
        self.ending = True
        await self._entered()
        if self.in_step:
            self.end_step("unknown")
            await self._entered()
        if self.call and self.call.status == "started":
            self.call = self._ended(self.call, self._status_of_call(ending))
            await self._entered()
        if ending.status != "unknown" and self.all_steps and self.steps_in_doubt:
            ending = replace(
                ending, status="unknown", released=False, error=ending.error or _CUT_SHORT
            )
        record = self._final(ending)
        try:
            await self._journal.commit(*self._saving_end(record))
        except StorageFailed:
            if ending.status != "unknown":
                lost = ending.evidence.noting(unrecorded_outcome=ending)
                record = self._final(replace(STORAGE_FAILED, evidence=replace(lost, kind="none")))
            self._journal.write_soon(*self._saving_end(record))
        self.record = record
        self._end()
        self._ledger.run_ended(self.run_id, released=record.device_released)

    def add_evidence(self, kind: str, **details: Any) -> None:
        """Attach something that was learned after the end. The status stays."""
        self.record = self._noting(**details)
        self._journal.write_soon(*self._saving(self.record, kind, SERVER))

    async def resolve(self, resolution: Resolution, corrections: Sequence[Correction]) -> None:
        """Raises `StorageFailed`, or `Refusal` for a correction that cannot be so."""
        record = replace(self._noting(resolution=resolution), device_released=True)
        who = resolution.resolved_by

        def edit(draft: Draft) -> Sequence[Change]:
            if resolution.outcome in ("completed", "not_performed"):
                completed = resolution.outcome == "completed"
                resolve_doubts(draft, self.metadata.labware_ids, self.run_id, completed=completed)
            each_of("corrections", corrections, lambda item: correct(draft, item))
            return self._saving(record, "run.resolved", who, resolution=resolution)

        await self._ledger.amend_off_loop(edit, who, resolution.note, self.run_id)
        self.record = record
        self._ledger.run_ended(self.run_id, released=True)

    def _ended(self, step: StepRecord, status: StepStatus) -> StepRecord:
        step = replace(step, status=status, finished_at=now())
        self._enter(step)
        return step

    def _enter(self, step: StepRecord, *later: StepRecord) -> None:
        """Write a finished step with its effects, and in the same commit those that follow it."""
        booked = (step, self.run_id, self.metadata.submitted_by)

        def write(entered: Sequence[Change]) -> None:
            saved = [change for each in later for change in self._saving_step(each)]
            self._journal.write_soon(*self._saving_step(step), *entered, *saved)

        async def enter_off_loop() -> None:
            write(await self._ledger.record_step_off_loop(*booked))

        if step.large and step.status != "not_performed":
            self._entering = asyncio.create_task(enter_off_loop())
        else:
            write(self._ledger.record_step(*booked) if step.effects else ())

    async def _entered(self) -> None:
        if self._entering:
            await self._entering

    def _status_of_call(self, ending: Ending) -> StepStatus:
        if ending.status == "succeeded":
            return "completed"
        nothing_done = all(step.status == "not_performed" for step in self.steps)
        return "not_performed" if ending.undone and nothing_done else "unknown"

    def _noting(self, **details: Any) -> ExecutionRecord:
        evidence = self.record.completion_evidence.noting(**details)
        return replace(self.record, completion_evidence=evidence, updated_at=now())

    def _final(self, ending: Ending) -> ExecutionRecord:
        if not self.metadata.occupies:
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
        if self.metadata.moves and ending.status != "succeeded":
            evidence = evidence.noting(moves=outcomes(self.metadata.moves, self.steps))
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
        event = changes.run_event(f"run.{record.status}", SERVER, record, released=released, **data)
        return changes.run_changed(self.number, record), event

    def _saving(
        self, record: ExecutionRecord, kind: str, actor: str, **data: Any
    ) -> tuple[Change, Change]:
        event = changes.event(kind, actor, self.device_id, self.run_id, **data)
        return changes.run_changed(self.number, record), event

    def _saving_step(self, step: StepRecord) -> tuple[Change, Change]:
        where = (self.device_id, self.run_id)
        event = changes.event(
            f"step.{step.status}", SERVER, *where, step=step.number, name=step.name
        )
        return changes.step_changed(self.number, step), event
