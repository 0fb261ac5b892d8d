"""What the operations beyond SCP's six give back."""

from typing import Any, Literal

from msgspec import field

from benchgate.config.latches import Latch
from benchgate.model.audit import Approval, Event, HistoryEntry, Review, Token
from benchgate.model.data import JsonObject, Record
from benchgate.model.device import DeviceState, Observation
from benchgate.model.ledger.labware import LabwareType, Site
from benchgate.model.ledger.views import Forecast, LabwareMap
from benchgate.model.manifest import Capability, Kind, Mode, Risk
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.needs import LiquidNeed, TipNeed
from benchgate.model.plans.state import Pause, PlanState, PlanStatus, StepStatus
from benchgate.model.refusal import Error
from benchgate.model.roles import Role
from benchgate.model.run import ExecutionRecord
from benchgate.model.steps import StepRecord
from benchgate.model.worklists.worklist import RowProblem, WorklistMove


class PlannedStep(Record, frozen=True):
    name: str
    duration_s: float


class Prediction(Record, frozen=True, kw_only=True):
    ready: bool
    blockers: list[Error]
    unchecked: list[str]
    existing_run_id: str | None = None
    effective_arguments: JsonObject
    descriptor_revision: str
    physical_execution: bool
    steps: list[PlannedStep]
    effects: list[Forecast]
    expected_duration_s: float
    deadline_s: float


class RunPage(Record, frozen=True):
    runs: list[ExecutionRecord]
    next_cursor: str | None


class RunAccount(Record, frozen=True, kw_only=True):
    record: ExecutionRecord
    submitted_by: str
    approval_id: str | None
    approved_by: str | None
    plan_id: str | None
    deadline_s: float
    planned_steps: int
    steps: list[StepRecord]


class EventPage(Record, frozen=True):
    events: list[Event]
    last_id: int


class DeviceStop(Record, frozen=True):
    device_id: str
    latched: bool
    confirmed: bool
    reason: str


class Stopped(Record, frozen=True, omit_defaults=True):
    devices: list[DeviceStop]
    unanswered_benches: list[str] = field(default_factory=list)


class Settled(Record, frozen=True):
    outcome: Literal["started", "voided"]
    run: ExecutionRecord | None = None
    plan_id: str | None = None


class OtherBench(Record, frozen=True, kw_only=True):
    bench: str
    reachable: bool
    last_seen_at: str | None
    device_count: int
    stop_owed: bool


class Benches(Record, frozen=True, kw_only=True):
    bench: str | None
    joined: bool
    fault: str | None
    others: list[OtherBench]


class InterlockReading(Record, frozen=True):
    name: str
    description: str
    closed: bool
    cause: str | None


class BudgetBalance(Record, frozen=True):
    capability_id: str
    field: str
    max: float
    window_s: float
    remaining: float


class DeviceAccount(Record, frozen=True, kw_only=True):
    state: DeviceState
    execution_mode: Mode
    risk: Risk
    enabled: bool
    review: Review | None
    opening_motion: str | None
    physical_stop: str | None
    latch: Latch | None
    stop: DeviceStop | None
    interlocks: list[InterlockReading]
    budgets: list[BudgetBalance]
    observation_stale: bool
    state_revision: int
    operator_must: list[str]


class DeviceAccounts(Record, frozen=True):
    devices: list[DeviceAccount]


class ObservedNumbers(Record, frozen=True):
    """By their dotted paths in the observation's values."""

    observed_at: str
    numbers: dict[str, float]


class Observations(Record, frozen=True):
    observations: list[ObservedNumbers]


class CapabilityMatch(Record, frozen=True, kw_only=True):
    capability_id: str
    summary: str
    kind: Kind
    execution_mode: Mode
    device_ids: list[str]
    device_count: int


class CapabilityMatches(Record, frozen=True):
    capabilities: list[CapabilityMatch]
    total: int


class CapabilityAccount(Record, frozen=True, kw_only=True):
    device_id: str
    execution_mode: Mode
    descriptor_revision: str
    capability: Capability
    conditions: list[str]


class LabwarePage(Record, frozen=True):
    labware: list[LabwareMap]
    next_cursor: str | None


class Decks(Record, frozen=True):
    sites: dict[str, list[Site]]


class LabwareTypes(Record, frozen=True):
    types: list[LabwareType]


class Amended(Record, frozen=True):
    """The first of the labware that changed, and how many did."""

    labware: list[LabwareMap]
    count: int


class SampleLocation(Record, frozen=True, kw_only=True):
    container_id: str
    address: str | None
    volume_ul: float
    fraction: float
    concentration: float | None
    unit: str | None
    uncertain: bool


class Trace(Record, frozen=True, kw_only=True):
    history: list[HistoryEntry]
    upstream: list[HistoryEntry] = field(default_factory=list)
    upstream_complete: bool = True
    locations: list[SampleLocation] = field(default_factory=list)
    next_cursor: str | None


class StepProblem(Record, frozen=True):
    step_id: str
    code: str
    message: str
    details: JsonObject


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
    estimated_s: float
    simulated_devices: tuple[str, ...]
    unchecked: list[str]


class WorklistCheck(Record, frozen=True, kw_only=True):
    ok: bool
    moves: list[WorklistMove]
    move_count: int
    skipped: list[RowProblem]
    skipped_count: int
    trips: int
    problems: list[RowProblem]
    problem_count: int
    ignored_columns: list[str]
    earlier_plan_id: str | None
    forecast: PlanForecast | None


class TransferPage(Record, frozen=True):
    transfers: list[HistoryEntry]
    next_cursor: str | None


class SkippedMove(Record, frozen=True):
    move: int
    why: str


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


class DeviceLeft(Record, frozen=True):
    """A device of a paused plan. `outputs_on` is None where its driver does not say."""

    device_id: str
    outputs_on: list[str] | None
    observation: Observation | None


class Overrun(Record, frozen=True):
    step_id: str
    overrun_s: float


class PlanAccount(Record, frozen=True, kw_only=True):
    plan_id: str
    name: str
    status: PlanStatus
    submitted_by: str
    approved_by: str | None
    submitted_at: str
    finished_at: str | None
    physical_execution: bool
    simulated_devices: tuple[str, ...]
    step_count: int
    counts: dict[str, int]
    fraction: float
    remaining_s: float
    pause: Pause | None
    devices: list[DeviceLeft]
    overrun_waits: list[Overrun]
    operator_must: list[str]
    current: list[PlanStepView]
    steps: list[PlanStepView]
    next_cursor: str | None


class PlanSteps(Record, frozen=True):
    steps: dict[str, PlanStep]


class PlanPage(Record, frozen=True):
    plans: list[PlanState]
    next_cursor: str | None


class Approvals(Record, frozen=True):
    approvals: list[Approval]


class Simulated(Record, frozen=True):
    simulated: bool
    result: Any


class NewToken(Record, frozen=True):
    name: str
    role: Role
    token: str


class SignInLink(Record, frozen=True):
    path: str
    name: str
    role: Role
    expires_in_s: float


class Tokens(Record, frozen=True):
    tokens: list[Token]


class Reloaded(Record, frozen=True):
    added: list[str]
    changed: list[str]
    removed: list[str]
    not_applied: dict[str, str]
    unavailable: dict[str, str]


class ShuttingDown(Record, frozen=True):
    active_run_ids: list[str]
