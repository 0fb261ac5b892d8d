"""The table of operations. A description is what a model reads to choose its next call."""

from typing import Any, Literal, NamedTuple, get_origin

from benchgate.api import params, results
from benchgate.model.audit import Approval, Token
from benchgate.model.data import Record
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.ledger.statements import Correction, Load, Move, Unload
from benchgate.model.ledger.views import ContainerView
from benchgate.model.manifest import ToolAnswer
from benchgate.model.roles import Caller, Role
from benchgate.model.run import ExecutionRecord


class Operation(NamedTuple):
    name: str
    params: type[Record]
    result: Any
    role: Role
    """The least role that may call it."""
    effect: Literal["reads", "repeatable", "acts"]
    """Whether it changes anything and, if so, whether it is safe to send again."""
    description: str
    tool: bool = True
    """Whether MCP offers it. It never offers an operator's."""
    simulated: bool = False
    """Whether `simulate_operator` may do it."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of its parameters, in order."""
        return tuple((get_origin(self.params) or self.params).__struct_fields__)

    @property
    def takes_items(self) -> bool:
        """Whether it takes a list of `items`, or in place of that the keys of a single one."""
        return get_origin(self.params) is not None

    @property
    def is_tool(self) -> bool:
        return self.tool and self.role != "operator"


_DISCOVERY = (
    Operation(
        "list_devices",
        params.ListDevices,
        list[DeviceSummary],
        "viewer",
        "reads",
        "List the lab's devices with their state. Start here. Only a device whose "
        "physical_execution is true touches the real world.",
    ),
    Operation(
        "describe_device",
        params.OneDevice,
        DeviceDescriptor,
        "viewer",
        "reads",
        "Get a device's capabilities. Read a capability's input_schema before you submit it: it "
        "holds the units (x-scp-unit) and the limits that are enforced.",
    ),
    Operation(
        "search_capabilities",
        params.SearchCapabilities,
        results.CapabilityMatches,
        "viewer",
        "reads",
        "Find capabilities by words, such as 'heat plate', across all devices: short summaries, "
        "best first. In a large lab this is far cheaper than list_devices.",
    ),
    Operation(
        "describe_capability",
        params.OneCapability,
        results.CapabilityAccount,
        "viewer",
        "reads",
        "Get one capability in full: its input_schema, and the conditions that are checked before "
        "it runs.",
    ),
    Operation(
        "get_device_state",
        params.OneDevice,
        DeviceState,
        "viewer",
        "reads",
        "Get whether a device is idle, busy, unavailable or needs_attention, and its latest "
        "observation. It never touches the instrument.",
    ),
    Operation(
        "inspect_device",
        params.OneDevice,
        results.DeviceAccount,
        "viewer",
        "reads",
        "Find out why a device cannot be used: its e-stop latch, interlocks and remaining budgets, "
        "and what a human operator must do next.",
    ),
    Operation(
        "inspect_devices",
        params.Nothing,
        results.DeviceAccounts,
        "viewer",
        "reads",
        "Get what inspect_device gives, for every device. It starts no simulated device.",
        tool=False,
    ),
    Operation(
        "list_observations",
        params.OneDevice,
        results.Observations,
        "viewer",
        "reads",
        "List the numbers that a device has observed lately, oldest first. They are kept in "
        "memory, and only since its driver was loaded.",
        tool=False,
    ),
)

_RUNS = (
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

_LEDGER = (
    Operation(
        "list_containers",
        params.ListContainers,
        results.LabwarePage,
        "viewer",
        "reads",
        "List labware with its contents as compact plate maps (A1:H6 is a rectangle of wells). "
        "Volumes are the ledger's bookkeeping, not measurements.",
    ),
    Operation(
        "get_container",
        params.OneContainer,
        ContainerView,
        "viewer",
        "reads",
        "Get labware or one well, by id, barcode or address (DEVICE/LABWARE or "
        "DEVICE/LABWARE/A1). Nothing can use one that is uncertain until an operator corrects it.",
    ),
    Operation(
        "trace_sample",
        params.TraceSample,
        results.Trace,
        "viewer",
        "reads",
        "With container_id: its history, newest first, and upstream where its contents came from. "
        "With sample_id: where the sample went, and the locations that still have it.",
    ),
    Operation(
        "list_transfers",
        params.ListTransfers,
        results.TransferPage,
        "viewer",
        "reads",
        "List every transfer of liquid from well to well, newest first.",
        tool=False,
    ),
    Operation(
        "list_decks",
        params.Nothing,
        results.Decks,
        "viewer",
        "reads",
        "List each device's sites. A device with none holds labware by name alone.",
        tool=False,
    ),
    Operation(
        "list_labware_types",
        params.OneDevice,
        results.LabwareTypes,
        "viewer",
        "reads",
        "List the types of labware that the lab knows, as a device has them.",
        tool=False,
    ),
    Operation(
        "load_labware",
        params.Amendment[Load],
        results.Amended,
        "operator",
        "acts",
        "Put new labware on a device, with its contents. Each load gets a new permanent id.",
        simulated=True,
    ),
    Operation(
        "move_labware",
        params.Amendment[Move],
        results.Amended,
        "operator",
        "acts",
        "Record that labware is now on a device. It also brings back labware that was unloaded.",
        simulated=True,
    ),
    Operation(
        "unload_labware",
        params.Amendment[Unload],
        results.Amended,
        "operator",
        "acts",
        "Take labware off its device, or, given a device's id, all that is on it. Its history "
        "stays.",
        simulated=True,
    ),
    Operation(
        "set_container",
        params.NotedAmendment[Correction],
        results.Amended,
        "operator",
        "acts",
        "Say what a container really holds, or refill tips. What you state is no longer uncertain.",
        simulated=True,
    ),
)

_PLANS = (
    Operation(
        "check_plan",
        params.CheckPlan,
        results.PlanForecast,
        "viewer",
        "reads",
        "Rehearse a plan, changing nothing: its problems by step, the tips and liquids that it "
        "needs, final volumes and time. A step is {device_id, capability_id, arguments}, {wait_s}, "
        "or {manual: what a person must do} with optional move, load, unload or set, as in "
        "move: {container_id, device_id}. Each follows the one before, unless `after` lists the "
        "ids that it follows ([] for none).",
    ),
    Operation(
        "submit_plan",
        params.SubmitPlan,
        results.PlanAccount,
        "agent",
        "acts",
        "Run a whole experiment as one plan, written as for check_plan. It is rehearsed first, "
        "waits for busy devices, and goes on after this conversation. Give a new idempotency_key. "
        "If it is paused or waiting, tell the user what operator_must says, and do not submit it "
        "again. get_execution has the result of each step's run_id.",
    ),
    Operation(
        "check_worklist",
        params.CheckWorklist,
        results.WorklistCheck,
        "viewer",
        "reads",
        "Read and rehearse the text of a pick list (CSV, Echo, Opentrons, Tecan gwl) for a liquid "
        "handler. If it has no unit, ask the user; never guess. `map` gives the labware for the "
        "file's names or slots.",
    ),
    Operation(
        "submit_worklist",
        params.SubmitWorklist,
        results.PlanAccount,
        "agent",
        "acts",
        "Run a pick list as a plan. The same moves on the same labware are refused unless `again`.",
    ),
    Operation(
        "get_plan",
        params.GetPlan,
        results.PlanAccount,
        "viewer",
        "reads",
        "Get a plan's status, progress, time remaining and a page of its steps; use wait_s instead "
        "of polling. It ends succeeded or cancelled.",
    ),
    Operation(
        "list_plan_steps",
        params.ListPlanSteps,
        results.PlanSteps,
        "viewer",
        "reads",
        "Get steps of a plan as its author wrote them, by their ids. An unknown id is left out.",
        tool=False,
    ),
    Operation(
        "list_plans",
        params.ListPlans,
        results.PlanPage,
        "viewer",
        "reads",
        "List plans, newest first.",
    ),
    Operation(
        "search_plans",
        params.SearchPlans,
        results.PlanPage,
        "viewer",
        "reads",
        "List the plans, newest first, that have the query in their id, name or submitter. With "
        "`unended`, leave out those that have ended.",
        tool=False,
    ),
    Operation(
        "pause_plan",
        params.OnePlan,
        results.PlanAccount,
        "agent",
        "repeatable",
        "Let a plan's runs in flight finish, and start no more. Only an operator can resume it.",
    ),
    Operation(
        "cancel_plan",
        params.OnePlan,
        results.PlanAccount,
        "agent",
        "repeatable",
        "End a plan for good. Its runs in flight are cancelled if they can be, and otherwise "
        "finish.",
    ),
    Operation(
        "confirm_step",
        params.ConfirmStep,
        results.PlanAccount,
        "operator",
        "acts",
        "Say that you have done a manual step. What it changes is entered in the ledger.",
        simulated=True,
    ),
    Operation(
        "resume_plan",
        params.ResumePlan,
        results.PlanAccount,
        "operator",
        "acts",
        "Go on with a paused plan, after rehearsing the rest. The choice is for the steps in "
        "trouble, or the one named: retry does only what did not happen, and done enters in the "
        "ledger what you did by hand.",
        simulated=True,
    ),
)

_SAFETY = (
    Operation(
        "emergency_stop",
        params.EmergencyStop,
        results.Stopped,
        "viewer",
        "repeatable",
        "Stop one device now, or all if device_id is left out. Use it whenever something seems "
        "unsafe. The stop latches, and only an operator can reset it. Where confirmed is false "
        "the device may still be moving: tell the user at once.",
    ),
    Operation(
        "simulate_operator",
        params.SimulateOperator,
        results.Simulated,
        "agent",
        "acts",
        "This lab has no hardware, so you may stand in for the human operator. It is recorded as "
        "simulated.",
    ),
    Operation(
        "reset_device",
        params.NotedDevice,
        results.DeviceAccount,
        "operator",
        "acts",
        "Lift a device's e-stop latch. It resumes nothing. Where software cannot confirm the "
        "stop, the note attests that you have checked.",
        simulated=True,
    ),
    Operation(
        "resolve_execution",
        params.ResolveExecution,
        ExecutionRecord,
        "operator",
        "acts",
        "Record what happened in a finished run that holds its device, and release the device. "
        "`completed` and `not_performed` settle the containers of the step in doubt; otherwise "
        "they stay uncertain unless `corrections` states them. "
        "Where software cannot confirm that hardware has stopped, the note attests it.",
        simulated=True,
    ),
    Operation(
        "enable_device",
        params.NotedDevice,
        results.DeviceAccount,
        "operator",
        "acts",
        "Record your review of a hardware device's driver code and settings, and open it, which "
        "may move it. A latched or held device needs a note that attests that this is safe.",
    ),
    Operation(
        "disable_device",
        params.NotedDevice,
        results.DeviceAccount,
        "operator",
        "repeatable",
        "Close a hardware device, and keep it closed until it is enabled again.",
    ),
    Operation(
        "restart_worker",
        params.NotedDevice,
        results.DeviceAccount,
        "operator",
        "acts",
        "Kill a device's worker, and any left by an earlier server, and load its driver afresh. "
        "A run in flight is sent the native stop first, and ends unknown if it does not finish.",
    ),
    Operation(
        "list_approvals",
        params.Nothing,
        results.Approvals,
        "viewer",
        "reads",
        "List the requests for approval that have been neither used nor outlived, oldest first.",
        tool=False,
    ),
    Operation(
        "approve",
        params.Decision,
        Approval,
        "operator",
        "acts",
        "Let the caller who asked submit that exact request, once.",
    ),
    Operation(
        "deny",
        params.Decision,
        Approval,
        "operator",
        "acts",
        "Refuse a request for approval, or withdraw an approval that has not been used.",
    ),
)

_FLEET = (
    Operation(
        "settle",
        params.Settle,
        results.Settled,
        "agent",
        "repeatable",
        "After outcome_unknown: get the run or plan that the key started, or else void the key so "
        "that it never can. For a plan, name any of its devices.",
    ),
    Operation(
        "list_benches",
        params.Nothing,
        results.Benches,
        "viewer",
        "reads",
        "Say whether this bench is in its fleet, and list the others with when each was last seen.",
        tool=False,
    ),
    Operation(
        "forget_bench",
        params.OneBench,
        results.Benches,
        "operator",
        "acts",
        "Take a bench that has gone for good out of the fleet's directory, and free its name.",
    ),
)

_ADMINISTRATION = (
    Operation(
        "describe_caller",
        params.Nothing,
        Caller,
        "viewer",
        "reads",
        "Get your own name and role.",
        tool=False,
    ),
    Operation(
        "create_sign_in_link",
        params.Nothing,
        results.SignInLink,
        "viewer",
        "repeatable",
        "Make a link that signs one browser in to the console as you. Its path follows the lab's "
        "URL.",
        tool=False,
    ),
    Operation(
        "create_token",
        params.CreateToken,
        results.NewToken,
        "operator",
        "acts",
        "Make a token. Its secret is shown this once.",
    ),
    Operation(
        "list_tokens",
        params.Nothing,
        results.Tokens,
        "operator",
        "reads",
        "List the tokens in use.",
    ),
    Operation(
        "revoke_token",
        params.OneToken,
        Token,
        "operator",
        "acts",
        "Revoke a token, for open connections too.",
    ),
    Operation(
        "reload",
        params.Nothing,
        results.Reloaded,
        "operator",
        "repeatable",
        "Read lab.toml again, and reopen the devices that changed and are idle. A bad file "
        "changes nothing.",
    ),
    Operation(
        "shutdown",
        params.Shutdown,
        results.ShuttingDown,
        "operator",
        "acts",
        "Refuse new work, and end the server once active runs finish. With `now`, stop them first.",
    ),
)

OPERATIONS = {
    operation.name: operation
    for operation in (*_DISCOVERY, *_RUNS, *_LEDGER, *_PLANS, *_SAFETY, *_FLEET, *_ADMINISTRATION)
}
