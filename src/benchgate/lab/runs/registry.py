"""All of the lab's runs: the live ones in memory, and the rest in the journal."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from benchgate.api.runs import RunAccount
from benchgate.journal.kinds import Change
from benchgate.journal.past import Past
from benchgate.journal.reader import Reader, StoredRun
from benchgate.journal.search import RunSpan, spans_of
from benchgate.lab.computing import free_off_loop, sized_by
from benchgate.lab.devices.device import Device
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.inquiry import inquire
from benchgate.lab.runs.keys import Keys
from benchgate.lab.runs.live import Admitted, LiveRun
from benchgate.lab.runs.progress import progress_of
from benchgate.lab.runs.run import Run
from benchgate.lab.services import Services
from benchgate.lab.tasks import wait_for_event
from benchgate.model.ending import unknown
from benchgate.model.ledger.staging import Claim
from benchgate.model.refusal import Refusal, unknown_run
from benchgate.model.run import ExecutionRecord, ExecutionRequest
from benchgate.model.steps import StepRecord, parts_in

RECENT_RUNS = 64
"""So many runs stay at hand after their end, for the callers that are about to ask for them."""

_SERVER_ENDED = unknown(
    "execution_interrupted",
    "The server ended while the run was in flight. The work may or may not have been done.",
)


class Runs:
    def __init__(self, services: Services, ledger: Ledger, keys: Keys) -> None:
        self.live: dict[str, LiveRun] = {}
        """The runs that are not final yet, or whose driver has not returned."""
        self.ended: Counter[tuple[str, str]] = Counter()
        """How many runs this server has seen end, by device and status."""
        self.in_memory: dict[str, Run] = {}
        """The runs that are live or hold a device, or whose end is not yet in the journal."""
        self.last_number = services.journal.read_blocking(Reader.last_run_number)
        self._journal = services.journal
        self._background = services.background
        self._ledger = ledger
        self._keys = keys
        self._recent: dict[str, StoredRun] = {}

    async def recover(self) -> None:
        """End what the last server left in flight, and remember the runs that hold a device."""
        finishing = []
        for stored in await self._journal.read(Reader.unreleased_runs):
            steps = await self._journal.read(Reader.steps, stored.number)
            run = Run(stored, self._journal, self._ledger, steps)
            if run.metadata.occupies:
                self.in_memory[run.run_id] = run
                claims: list[Claim] = [*run.metadata.labware_ids, *run.metadata.places]
                self._ledger.reserve(run.run_id, claims, live=False)
            if run.record.status == "accepted":
                run.started()  # It may have been: the call comes right after the sync.
            if run.record.final:
                run.ending = True
                run.ended.set()
            else:
                finishing.append(run.finish(_SERVER_ENDED))
        await asyncio.gather(*finishing)

    def inquire_after_recovery(self, devices: Mapping[str, Device]) -> None:
        for device_id, run in self.holders().items():
            if device_id in devices:
                self._background.start(inquire(run, devices[device_id]))

    def holders(self) -> dict[str, Run]:
        """The run that holds each device, whether or not that is still in `lab.toml`."""
        runs = self.in_memory.values()
        return {
            r.device_id: r for r in runs if r.metadata.occupies and not r.record.device_released
        }

    def hardware_in_doubt(self) -> bool:
        """Whether a run holds real hardware, even one that has left `lab.toml`."""
        return any(run.record.physical_execution for run in self.holders().values())

    def start(self, admitted: Admitted, spending: Sequence[Change]) -> LiveRun:
        self.last_number += 1
        run = LiveRun(self.last_number, admitted, spending, self._journal, self._ledger)
        self.in_memory[run.run_id] = self.live[run.run_id] = run
        self._keys.writing(run.device_id, admitted.request.idempotency_key, run.synced)
        self._background.start(self._follow(run))
        return run

    async def _follow(self, run: LiveRun) -> None:
        await run.see_through()
        del self.live[run.run_id]
        if run.big or len(run.admitted.steps) > 100:
            self._background.start(free_off_loop(run.admitted.large_parts()))
        if run.record.final:
            self.ended[run.device_id, run.record.status] += 1
        if run.device.holder is run:
            self._background.start(inquire(run, run.device))
        else:
            self.forget(run)
            if run.record.final and not run.big:
                self._recent[run.run_id] = StoredRun(run.number, run.record, run.metadata)
                if len(self._recent) > RECENT_RUNS:
                    del self._recent[next(iter(self._recent))]

    def forget(self, run: Run) -> None:
        """Drop a run from memory, once the journal's copy is as good."""
        if self._journal.writer.failing and run.record.final:
            asyncio.get_running_loop().call_later(1, self.forget, run)
        else:
            self.in_memory.pop(run.run_id, None)

    async def with_key(self, request: ExecutionRequest) -> ExecutionRecord | None:
        """The run that has the request's key. Raises `Refusal` if it was for something else."""
        key = request.idempotency_key
        stored = await self._keys.run_with(request.device_id, key) if key else None
        if stored and not await sized_by((stored.record.request, request), _same, stored, request):
            raise Refusal(
                "idempotency_conflict",
                f"The key {key!r} belongs to run {stored.record.run_id}, whose request differs. "
                "To retry that run, send its request unchanged. For new work, use a new key.",
                run_id=stored.record.run_id,
            )
        return self._latest(stored) if stored else None

    def is_unreleased(self, run_id: str) -> bool:
        run = self.in_memory.get(run_id)
        return run is not None and not run.record.device_released

    async def fetch(self, run_id: str) -> Run:
        """Raises `Refusal`."""
        if run := self.in_memory.get(run_id):
            return run
        stored = self._recent.get(run_id) or await self._journal.read(Reader.run, run_id)
        if stored:
            return Run(stored, self._journal, self._ledger)
        raise unknown_run(run_id)

    async def spans(self, run_ids: list[str]) -> dict[str, RunSpan]:
        """How and when some runs ended, in one read."""
        records = (run.record for run in map(self.in_memory.get, run_ids) if run)
        latest = {r.run_id: RunSpan(r.status, r.submitted_at, r.finished_at) for r in records}
        return await self._journal.read(spans_of, run_ids) | latest if run_ids else {}

    async def record(self, run_id: str, caller: str, wait_s: float) -> ExecutionRecord:
        run = await self.fetch(run_id)
        if isinstance(run, LiveRun):
            await run.wait(caller, wait_s)
        elif not run.record.final:
            await wait_for_event(run.ended, wait_s)
        return run.record

    async def of_plan(self, device_id: str, key: str) -> Run | None:
        """The run that a plan started under a key, if it did. It is asked only at the start."""
        stored = self._journal.read_blocking(Reader.run_with_key, device_id, key)
        return (
            await self.fetch(stored.record.run_id) if stored and stored.metadata.plan_id else None
        )

    async def steps_of(self, run: Run) -> list[StepRecord]:
        return run.all_steps or await self._journal.read(Reader.steps, run.number)

    async def account(self, run_id: str) -> RunAccount:
        run = await self.fetch(run_id)
        steps = await self.steps_of(run)
        cancelled_by, live = None, self.live.get(run_id)
        if run.record.status not in ("accepted", "running", "succeeded"):
            cancelled_by = await self._journal.read(lambda r: Past(r).canceller(run_id))
        fraction, remaining_s = progress_of(live, steps) if live else (None, None)
        return RunAccount(
            cancelled_by=cancelled_by,
            fraction=fraction,
            remaining_s=remaining_s,
            record=run.record,
            submitted_by=run.metadata.submitted_by,
            approval_id=run.metadata.approval_id,
            approved_by=run.metadata.approved_by,
            plan_id=run.metadata.plan_id,
            deadline_s=run.metadata.deadline_s,
            planned_steps=run.metadata.planned_steps + parts_in(steps),
            steps=[
                step if step.status == "unknown" else replace(step, effects=()) for step in steps
            ],
        )

    def _latest(self, stored: StoredRun) -> ExecutionRecord:
        run = self.in_memory.get(stored.record.run_id)
        return run.record if run else stored.record


def _same(stored: StoredRun, request: ExecutionRequest) -> bool:
    return stored.record.request.content() == request.content()
