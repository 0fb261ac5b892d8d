"""Plans and worklists."""

from typing import Annotated

from msgspec import Meta, field

from benchgate.api.operation import MAX_WAIT_S, Cursor, Note, Operation, PageSize, Query
from benchgate.model.blockers import OperatorTask
from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.device import Observation
from benchgate.model.ledger.views import Forecast
from benchgate.model.plans.definition import MAX_STEPS, Plan, PlanStep
from benchgate.model.plans.loading import ToLoad
from benchgate.model.plans.needs import LiquidNeed, TipNeed
from benchgate.model.plans.preview import ResumePreview
from benchgate.model.plans.state import (
    Choice,
    MethodUsed,
    Output,
    Overrun,
    Pause,
    PlanState,
    PlanStatus,
    StepStatus,
)
from benchgate.model.readings.tables import Result
from benchgate.model.refusal import Error
from benchgate.model.tables.layout import RowProblem
from benchgate.model.tables.records import MAX_ROWS
from benchgate.model.worklists.repeats import Repeats
from benchgate.model.worklists.worklist import Worklist, WorklistMove

MAX_PREVIEWED = 10_000

PlanWait = Annotated[
    float,
    Meta(ge=0, le=MAX_WAIT_S, description="Or until it ends or needs a person."),
]


class CheckPlan(Record, frozen=True):
    plan: Plan
    limit: Annotated[int, Meta(ge=0, le=MAX_STEPS, description="Of steps in the schedule.")] = 200


class SubmitPlan(Record, frozen=True):
    plan: Plan
    idempotency_key: Name | None = None
    wait_s: PlanWait = 0
    preview_id: Name | None = None
    """That of a forecast. The plan is refused unless it has those steps and that labware."""


class CheckWorklist(Worklist, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=0, le=MAX_ROWS)] = 10


class SubmitWorklist(Worklist, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)] = "worklist"
    again: bool = False
    idempotency_key: Name | None = None
    wait_s: PlanWait = 0
    preview_id: Name | None = None


class OnePlan(Record, frozen=True):
    plan_id: str


class GetPlan(Record, frozen=True):
    plan_id: str
    wait_s: PlanWait = 0
    limit: Annotated[int, Meta(ge=0, le=1000)] = 20
    cursor: Cursor | None = None


class ListPlanSteps(Record, frozen=True):
    plan_id: str
    step_ids: Annotated[frozenset[str], Meta(max_length=1000)]


class ListPlans(Record, frozen=True):
    limit: PageSize = 10
    cursor: Cursor | None = None


class SearchPlans(ListPlans, frozen=True):
    query: Query = ""
    unended: bool = False


class ConfirmStep(Record, frozen=True):
    plan_id: str
    step_id: str | None = None
    note: Note | None = None
    wait_s: PlanWait = 0


class ResumeChoice(Record, frozen=True):
    plan_id: str
    choice: Choice | None = None
    step_id: str | None = None


class CheckResume(ResumeChoice, frozen=True):
    limit: Annotated[int, Meta(ge=0, le=MAX_PREVIEWED)] = 100


class ResumePlan(ResumeChoice, frozen=True):
    note: Note | None = None
    wait_s: PlanWait = 0
    accept: Annotated[str, Meta(max_length=64, description="A preview's preview_id.")] | None = None


class StepProblem(Record, frozen=True):
    step_id: str
    code: str
    message: str
    details: JsonObject


class ScheduledStep(Record, frozen=True, omit_defaults=True):
    step_id: str
    start_s: float
    end_s: float
    device_id: str | None = None
    within_s: float | None = None


class PlanForecast(Record, frozen=True, kw_only=True):
    ok: bool
    ready: bool
    problems: list[StepProblem]
    problem_count: int
    blockers: list[Error]
    approvals_needed: list[str]
    manual_steps: int
    tips: list[TipNeed]
    tip_pickups: int
    liquids: list[LiquidNeed]
    final: list[Forecast]
    provisional: bool = False
    """Whether `final` is only a stand-in, since a volume follows from a measurement to come."""
    estimated_s: float
    schedule: list[ScheduledStep]
    """By start. It has been cut short if it has fewer than `step_count`."""
    step_count: int
    methods: tuple[MethodUsed, ...]
    remarks: list[str]
    physical_execution: bool
    """Whether any step that passed is on hardware."""
    simulated_devices: tuple[str, ...]
    unchecked: list[str]
    loading: list[ToLoad] | None = None
    """Null while a step is refused for more than a shortage."""
    timing: str | None = None
    """Says so, if simulated work may take less than its estimate."""
    preview_id: str | None = None
    """It stands for the steps, their devices, and their labware with what that holds now."""


class WorklistCheck(Record, frozen=True, kw_only=True):
    ok: bool
    moves: list[WorklistMove]
    move_count: int
    skipped: list[RowProblem]
    skipped_count: int
    trips: int
    problems: list[RowProblem]
    problem_count: int
    columns: dict[str, str]
    """The heading that was read for each role."""
    ignored_columns: list[str]
    earlier_plan_id: str | None
    repeats: Repeats | None
    forecast: PlanForecast | None


class SkippedMove(Record, frozen=True):
    move: int
    why: str
    source: str
    source_well: str
    target: str
    target_well: str


class PlanStepView(Record, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    summary: str
    status: StepStatus
    run_id: str | None
    earlier_run_ids: tuple[str, ...] = ()
    started_at: str | None = None
    finished_at: str | None = None
    error: str | None = None
    decided_by: str | None = None
    skipped_moves: tuple[SkippedMove, ...] = ()
    skipped_move_count: int = 0
    short_wells: str | None = None
    remark: str | None = None


class DeviceLeft(Record, frozen=True):
    """A device that a plan has used, as it is now. `outputs_on` is None if it does not say."""

    device_id: str
    outputs_on: list[str] | None
    observation: Observation | None


class PlanAccount(Record, frozen=True, kw_only=True):
    plan_id: str
    name: str
    status: PlanStatus
    caveat: str | None
    submitted_by: str
    approved_by: str | None
    submitted_at: str
    finished_at: str | None
    physical_execution: bool
    simulated_devices: tuple[str, ...]
    methods: tuple[MethodUsed, ...]
    step_count: int
    counts: dict[str, int]
    fraction: float
    remaining_s: float
    """In real seconds, also where the lab's clock runs fast."""
    pause: Pause | None
    devices: list[DeviceLeft]
    left_on: tuple[Output, ...]
    overrun_waits: list[Overrun]
    overruns: list[Overrun]
    overrun_count: int
    operator_tasks: list[OperatorTask]
    operator_must: list[str] = field(default_factory=list)
    """The tasks as lines, with the command or the call for each. The interfaces fill it in."""
    current: list[PlanStepView]
    steps: list[PlanStepView]
    next_cursor: str | None
    results: list[Result] = field(default_factory=list)
    """What a plan that has ended found. They come with the first page of its steps."""
    more_results: bool = False


class PlanSteps(Record, frozen=True):
    steps: dict[str, PlanStep]


class PlanPage(Record, frozen=True):
    plans: list[PlanState]
    next_cursor: str | None
    total: int | None
    """On all pages, or null if that is more than 1,000 and ended plans are included."""


ENTRIES = (
    Operation(
        "check_plan",
        CheckPlan,
        PlanForecast,
        "viewer",
        "reads",
        "Rehearse a plan, changing nothing: its problems by step, the tips and liquids that it "
        "needs, final volumes and schedule. A step is {device_id, capability_id, arguments}, "
        "{method, arguments} (see list_methods), {wait_s}, {repeat}, {assume} (samples bind or "
        "elute), {quantify} (the reading before it), {normalise}, {pool}, or {manual: what a "
        "person must do} with optional move, load, unload or set, as in move: {container_id, "
        "device_id}. Each follows the one before, unless `after` lists the ids that it follows "
        "([] for none); within_s is how soon it must start.",
    ),
    Operation(
        "submit_plan",
        SubmitPlan,
        PlanAccount,
        "agent",
        "acts",
        "Run a whole experiment as one plan, written as for check_plan. It is rehearsed first, "
        "and waits for busy devices. Once it has ended, the reply has its results. If it is paused "
        "or waiting, follow operator_must, and do not submit it again. Over MCP, a check or a "
        "refusal gives a draft_id to send in place of the plan, with any `changes` by step id or "
        'number: {"2/arguments/moves/0/volume": 5, "3": null, "3+": STEP_TO_ADD_AFTER_3}.',
    ),
    Operation(
        "check_worklist",
        CheckWorklist,
        WorklistCheck,
        "viewer",
        "reads",
        "Read and rehearse the text of a pick list (CSV, Echo, Opentrons, Tecan gwl) for a liquid "
        "handler. If it has no unit, ask the user; never guess. `map` gives the labware for the "
        "file's names or slots, or for source, target or diluent. `columns` is {role: heading}.",
    ),
    Operation(
        "submit_worklist",
        SubmitWorklist,
        PlanAccount,
        "agent",
        "acts",
        "Run a pick list as a plan. It reads the columns Source Plate, Source Well, Destination "
        "Plate, Destination Well and Volume (uL), and optionally Diluent Volume (uL), Mix After, "
        "Source Height, Dispense Height and Pause (s). `options` are transfer_many's. Moves "
        "already made on this labware are refused unless `again`.",
    ),
    Operation(
        "get_plan",
        GetPlan,
        PlanAccount,
        "viewer",
        "reads",
        "Get a plan's status, time remaining, steps and, once it has ended (succeeded or "
        "cancelled), results. Use wait_s instead of polling. Pass on any caveat.",
    ),
    Operation(
        "list_plan_steps",
        ListPlanSteps,
        PlanSteps,
        "viewer",
        "reads",
        "Get steps of a plan as its author wrote them, by their ids. An unknown id is left out.",
        tool=False,
    ),
    Operation(
        "list_plans",
        ListPlans,
        PlanPage,
        "viewer",
        "reads",
        "List plans, newest first.",
    ),
    Operation(
        "search_plans",
        SearchPlans,
        PlanPage,
        "viewer",
        "reads",
        "List the plans, newest first, that have the query in their id, name or submitter. With "
        "`unended`, leave out those that have ended.",
        tool=False,
    ),
    Operation(
        "pause_plan",
        OnePlan,
        PlanAccount,
        "agent",
        "repeatable",
        "Let a plan's runs in flight finish, and start no more. Only an operator can resume it.",
    ),
    Operation(
        "cancel_plan",
        OnePlan,
        PlanAccount,
        "agent",
        "repeatable",
        "End a plan for good. Its runs in flight are cancelled if they can be, and otherwise "
        "finish.",
    ),
    Operation(
        "confirm_step",
        ConfirmStep,
        PlanAccount,
        "operator",
        "acts",
        "Say that you have done a manual step. What it changes is entered in the ledger.",
        simulated=True,
    ),
    Operation(
        "check_resume",
        CheckResume,
        ResumePreview,
        "viewer",
        "reads",
        "Preview a resume, changing nothing: the moves that it would make and leave out, what done "
        "would enter in the ledger, and the settings that have been lost.",
        tool=False,
    ),
    Operation(
        "resume_plan",
        ResumePlan,
        PlanAccount,
        "operator",
        "acts",
        "Go on with a paused plan, after rehearsing the rest. The choice is for the steps in "
        "trouble, or the one named: retry does only what did not happen, and done enters in the "
        "ledger what you did by hand. If it would leave out more than was asked, it is refused "
        "with a preview, whose id you then give as `accept`.",
        simulated=True,
    ),
)
