"""The operations on runs and events."""

from typing import Any

from benchgate.api.operation import MAX_WAIT_S
from benchgate.api.runs import (
    CheckExecution,
    EventPage,
    GetExecution,
    ListEvents,
    ListExecutions,
    OneRun,
    Prediction,
    RunAccount,
    RunPage,
    SearchExecutions,
    SubmitExecution,
)
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord


class RunHandlers:
    def __init__(self, lab: Any) -> None:
        self._lab = lab

    async def check_execution(self, caller: Caller, given: CheckExecution) -> Prediction:
        return await self._lab.admission.check(given.request, caller)

    async def submit_execution(self, caller: Caller, given: SubmitExecution) -> ExecutionRecord:
        return await self._lab.admission.submit(given.request, caller, given.wait_s)

    async def get_execution(self, _: Caller, given: GetExecution) -> ExecutionRecord:
        return await self._lab.runs.record(given.run_id, given.wait_s)

    async def cancel_execution(self, caller: Caller, given: OneRun) -> ExecutionRecord:
        run = self._lab.runs.find(given.run_id)
        if run.ending or run.record.final:
            return await self._lab.runs.record(run.run_id, MAX_WAIT_S)
        if not self._lab.registry.get(run.device_id).catalogue.manifest.cancellable:
            raise Refusal(
                "cancellation_unsupported",
                f"{run.device_id} cannot cancel a run. Wait for it, or use emergency_stop if there "
                "is danger.",
                run_id=run.run_id,
            )
        self._lab.runs.executions[run.run_id].cancel(caller.name)
        return run.record

    async def list_executions(self, _: Caller, given: ListExecutions) -> RunPage:
        page = self._lab.history.page(given.device_id, given.status, given.limit, given.cursor)
        if given.device_id is not None and not page.runs and not (given.status or given.cursor):
            self._lab.registry.get(given.device_id)  # A mistyped id must not read as "no runs".
        return page

    async def search_executions(self, _: Caller, given: SearchExecutions) -> RunPage:
        return self._lab.history.search(
            given.query, given.device_id, given.status, given.limit, given.cursor
        )

    async def inspect_execution(self, _: Caller, given: OneRun) -> RunAccount:
        return self._lab.runs.account(given.run_id)

    async def list_events(self, _: Caller, given: ListEvents) -> EventPage:
        journal = self._lab.journal
        after = given.after or 0
        events = journal.latest_events(given.limit) if given.after is None else []
        events = events or await journal.await_events_after(after, given.limit, given.wait_s)
        return EventPage(events, events[-1].id if events else after)
