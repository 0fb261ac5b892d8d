"""Plans and worklists."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation

ENTRIES = (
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
