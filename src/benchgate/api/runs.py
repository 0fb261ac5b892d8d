"""Rehearsing, starting, following and cancelling runs, and the record of events."""

from typing import Annotated

from msgspec import Meta, field

from benchgate.api.operation import MAX_WAIT_S, Cursor, Note, Operation, PageSize, Query
from benchgate.api.records import Time
from benchgate.model.audit import Event, Head
from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.views import Forecast
from benchgate.model.manifest import ToolAnswer
from benchgate.model.refusal import Error
from benchgate.model.run import ExecutionRecord, ExecutionRequest, Status
from benchgate.model.steps import StepRecord, Uncalibrated

Wait = Annotated[
    float,
    Meta(ge=0, le=MAX_WAIT_S, description="Answer once the run is final, or after this long."),
]


class CheckExecution(Record, frozen=True):
    request: ExecutionRequest


class SubmitExecution(Record, frozen=True):
    request: ExecutionRequest
    wait_s: Wait = 0
    preview_id: Name | None = None
    """That of a dry run. The run is refused unless it has those arguments and that labware."""


class OneRun(Record, frozen=True):
    run_id: str


class ConfirmRun(Record, frozen=True):
    run_id: str
    number: int | None = None
    """That of the step that you were shown, so that no later one is confirmed in its place."""
    note: Note | None = None


class GetExecution(Record, frozen=True):
    run_id: str
    wait_s: Wait = 0


class ListExecutions(Record, frozen=True):
    device_id: str | None = None
    status: Status | None = None
    limit: PageSize = 20
    cursor: Cursor | None = None


class SearchExecutions(ListExecutions, frozen=True):
    query: Query = ""
    since: Time | None = None
    until: Time | None = None
    """Of submission. A run at `until` is left out."""


class ListEvents(Record, frozen=True):
    after: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    limit: PageSize = 100
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 0


class CallDriverTool(Record, frozen=True):
    name: Name
    arguments: JsonObject = field(default_factory=dict)


class PlannedStep(Record, frozen=True):
    name: str
    duration_s: float


class Prediction(Record, frozen=True, kw_only=True):
    ready: bool
    blockers: list[Error]
    unchecked: list[str]
    uncalibrated: list[Uncalibrated] = field(default_factory=list)
    existing_run_id: str | None = None
    effective_arguments: JsonObject
    descriptor_revision: str
    physical_execution: bool
    steps: list[PlannedStep]
    effects: list[Forecast]
    expected_duration_s: float
    deadline_s: float
    timing: str | None = None
    """Says so, if simulated work may take less than its expected duration."""
    preview_id: str | None = None


class RunPage(Record, frozen=True):
    runs: list[ExecutionRecord]
    next_cursor: str | None


class RunsFound(RunPage, frozen=True):
    submitters: dict[str, str] = field(default_factory=dict)
    """By the id of each run."""
    labware_ids: list[str] = field(default_factory=list)
    """The labware that the query names, if it does. The runs are then those that used any."""
    total: int | None = None
    """On all pages, or null if that is more than 1,000 and no labware is named."""


class RunAccount(Record, frozen=True, kw_only=True):
    record: ExecutionRecord
    submitted_by: str
    approval_id: str | None
    approved_by: str | None
    plan_id: str | None
    deadline_s: float
    planned_steps: int
    """A step that has been booked in parts counts once for each part, and once for its rest."""
    steps: list[StepRecord]
    cancelled_by: str | None = None
    fraction: float | None = None
    remaining_s: float | None = None
    """These two go by time, for a run under way whose duration is known."""


class EventPage(Record, frozen=True):
    events: list[Event]
    last_id: int
    head: Head
    """The journal's, as these events were read. `verify` checks that it is still there."""


ENTRIES = (
    Operation(
        "check_execution",
        CheckExecution,
        Prediction,
        "viewer",
        "reads",
        "Dry-run a request. Gives the refusal that submit_execution would, or else the effective "
        "arguments, steps and duration, with blockers (busy, not enabled, e-stop, approval) listed "
        "apart. Nothing moves and nothing is spent.",
    ),
    Operation(
        "submit_execution",
        SubmitExecution,
        ExecutionRecord,
        "agent",
        "acts",
        "Start a run of one capability. Always give a new idempotency_key, and if the reply is "
        "lost send the same request again: you get the same run, never a second one. Set wait_s "
        "to get the outcome (or wait for an approval) in this call. ok:true only means accepted: "
        "read data.status. A refusal means that nothing was sent.",
    ),
    Operation(
        "get_execution",
        GetExecution,
        ExecutionRecord,
        "viewer",
        "reads",
        "Get a run's status, progress and result; use wait_s instead of polling. Final statuses: "
        "succeeded, failed, cancelled, unknown. After unknown the work may or may not have "
        "happened: do not submit it again, and ask the operator to resolve it.",
    ),
    Operation(
        "cancel_execution",
        OneRun,
        ExecutionRecord,
        "agent",
        "repeatable",
        "Ask a run to end in an orderly way. It has stopped only once its status is cancelled, "
        "and it may still succeed. If there is danger, use emergency_stop.",
    ),
    Operation(
        "confirm_run",
        ConfirmRun,
        ExecutionRecord,
        "operator",
        "acts",
        "Say that what a run's progress.operator_step asks has been done, so that it goes on.",
        simulated=True,
    ),
    Operation(
        "list_executions",
        ListExecutions,
        RunPage,
        "viewer",
        "reads",
        "List runs, newest first, including those of earlier conversations. Pass next_cursor as "
        "cursor for older ones.",
    ),
    Operation(
        "search_executions",
        SearchExecutions,
        RunsFound,
        "viewer",
        "reads",
        "List the runs, newest first, that have every whole word of the query in their device, "
        "capability, submitter, labware ids or the start of their arguments. A run's id, or its "
        "first eight characters, finds that run. The name, address, barcode or id of labware "
        "finds just the runs that used it.",
        tool=False,
    ),
    Operation(
        "inspect_execution",
        OneRun,
        RunAccount,
        "viewer",
        "reads",
        "Get a run with the status of each of its steps, its deadline, and who submitted and "
        "approved it.",
    ),
    Operation(
        "list_events",
        ListEvents,
        EventPage,
        "viewer",
        "reads",
        "List the events that follow the id `after`, oldest first, waiting up to wait_s for one. "
        "Without `after`, list the latest.",
        tool=False,
    ),
    Operation(
        "call_driver_tool",
        CallDriverTool,
        ToolAnswer,
        "viewer",
        "acts",
        "Call a tool that the driver of a simulated device adds, and that MCP offers under its own "
        "name. One that is not read-only needs the agent role. It starts no run.",
        tool=False,
    ),
)
