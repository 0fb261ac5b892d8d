"""Rehearsing, starting, following and cancelling runs, and the record of events."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation
from benchgate.model.manifest import ToolAnswer
from benchgate.model.run import ExecutionRecord

ENTRIES = (
    Operation(
        "check_execution",
        params.CheckExecution,
        results.Prediction,
        "viewer",
        "reads",
        "Dry-run a request. Gives the refusal that submit_execution would, or else the effective "
        "arguments, steps and duration, with blockers (busy, not enabled, e-stop, approval) listed "
        "apart. Nothing moves and nothing is spent.",
    ),
    Operation(
        "submit_execution",
        params.SubmitExecution,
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
        params.GetExecution,
        ExecutionRecord,
        "viewer",
        "reads",
        "Get a run's status, progress and result; use wait_s instead of polling. Final statuses: "
        "succeeded, failed, cancelled, unknown. After unknown the work may or may not have "
        "happened: do not submit it again, and ask the operator to resolve it.",
    ),
    Operation(
        "cancel_execution",
        params.OneRun,
        ExecutionRecord,
        "agent",
        "repeatable",
        "Ask a run to end in an orderly way. It has stopped only once its status is cancelled, "
        "and it may still succeed. If there is danger, use emergency_stop.",
    ),
    Operation(
        "list_executions",
        params.ListExecutions,
        results.RunPage,
        "viewer",
        "reads",
        "List runs, newest first, including those of earlier conversations. Pass next_cursor as "
        "cursor for older ones.",
    ),
    Operation(
        "search_executions",
        params.SearchExecutions,
        results.RunPage,
        "viewer",
        "reads",
        "List the runs, newest first, that have every whole word of the query in their device, "
        "capability, submitter, labware ids or the start of their arguments. A run's id, or its "
        "first eight characters, finds that run.",
        tool=False,
    ),
    Operation(
        "inspect_execution",
        params.OneRun,
        results.RunAccount,
        "viewer",
        "reads",
        "Get a run with the status of each of its steps, its deadline, and who submitted and "
        "approved it.",
    ),
    Operation(
        "list_events",
        params.ListEvents,
        results.EventPage,
        "viewer",
        "reads",
        "List the events that follow the id `after`, oldest first, waiting up to wait_s for one. "
        "Without `after`, list the latest.",
        tool=False,
    ),
    Operation(
        "call_driver_tool",
        params.CallDriverTool,
        ToolAnswer,
        "viewer",
        "acts",
        "Call a tool that the driver of a simulated device adds, and that MCP offers under its own "
        "name. One that is not read-only needs the agent role. It starts no run.",
        tool=False,
    ),
)
