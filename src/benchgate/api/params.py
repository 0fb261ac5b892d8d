"""What each operation takes."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, field

from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.statements import MOST_ITEMS, Correction
from benchgate.model.plans.definition import Plan
from benchgate.model.plans.state import Choice
from benchgate.model.roles import Role
from benchgate.model.run import ExecutionRequest, Resolved, Status
from benchgate.model.shapes import matching
from benchgate.model.tables.reading import MOST_ROWS
from benchgate.model.worklists.worklist import Worklist

MOST_WAIT_S = 25
"""MCP hosts give up on a call after 30 seconds."""

Wait = Annotated[
    float,
    Meta(ge=0, le=MOST_WAIT_S, description="Answer once the run is final, or after this long."),
]
Note = Annotated[str, matching(r"\S", "more than blanks", max_length=2000)]
Cursor = Annotated[str, matching(r"^[0-9]{1,18}$", "a cursor from an earlier reply")]
Item = TypeVar("Item")
Query = Annotated[str, Meta(max_length=200)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]


class Nothing(Record, frozen=True):
    pass


class ListDevices(Record, frozen=True):
    device_class: str | None = None


class OneDevice(Record, frozen=True):
    device_id: str


class NotedDevice(Record, frozen=True):
    device_id: str
    note: Note | None = None


class CheckExecution(Record, frozen=True):
    request: ExecutionRequest


class SubmitExecution(Record, frozen=True):
    request: ExecutionRequest
    wait_s: Wait = 0


class OneRun(Record, frozen=True):
    run_id: str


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


class ListEvents(Record, frozen=True):
    after: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    limit: PageSize = 100
    wait_s: Annotated[float, Meta(ge=0, le=MOST_WAIT_S)] = 0


class EmergencyStop(Record, frozen=True):
    device_id: str | None = None
    reason: str | None = None


class ResolveExecution(Record, frozen=True):
    run_id: str
    outcome: Resolved
    note: Note
    corrections: Annotated[tuple[Correction, ...], Meta(max_length=MOST_ITEMS)] = ()


class SearchCapabilities(Record, frozen=True):
    query: Annotated[str, Meta(max_length=1000)]
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class OneCapability(Record, frozen=True):
    device_id: str
    capability_id: str


class OneContainer(Record, frozen=True):
    container_id: str


class ListContainers(Record, frozen=True):
    device_id: str | None = None
    unloaded: bool = False
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    cursor: Cursor | None = None

    def __post_init__(self) -> None:
        if self.unloaded and self.device_id is not None:
            raise ValueError("unloaded labware is on no device: leave out device_id")


class TraceSample(Record, frozen=True):
    container_id: str | None = None
    sample_id: str | None = None
    limit: PageSize = 30
    cursor: Cursor | None = None

    def __post_init__(self) -> None:
        if (self.container_id is None) == (self.sample_id is None):
            raise ValueError("give one of container_id and sample_id")


class Amendment(Record, Generic[Item], frozen=True):
    """Changes that are made all together or not at all."""

    items: Annotated[tuple[Item, ...], Meta(min_length=1, max_length=MOST_ITEMS)]
    note: Note | None = None


class NotedAmendment(Record, Generic[Item], frozen=True):
    items: Annotated[tuple[Item, ...], Meta(min_length=1, max_length=MOST_ITEMS)]
    note: Note


def with_items(arguments: object) -> object:
    """An amendment's arguments, where a single item may stand in place of `items`."""
    if not isinstance(arguments, dict) or "items" in arguments:
        return arguments
    item = {key: value for key, value in arguments.items() if key != "note"}
    return {"items": [item]} | {key: arguments[key] for key in arguments.keys() - item.keys()}


PlanWait = Annotated[
    float,
    Meta(
        ge=0,
        le=MOST_WAIT_S,
        description="Answer once it ends or needs a person, or after this long.",
    ),
]


class CheckPlan(Record, frozen=True):
    plan: Plan


class SubmitPlan(Record, frozen=True):
    plan: Plan
    idempotency_key: Name | None = None
    wait_s: PlanWait = 0


class CheckWorklist(Worklist, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=0, le=MOST_ROWS)] = 10


class SubmitWorklist(Worklist, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)] = "worklist"
    again: bool = False
    idempotency_key: Name | None = None
    wait_s: PlanWait = 0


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


class ListTransfers(Record, frozen=True):
    limit: PageSize = 100
    cursor: Cursor | None = None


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


class ResumePlan(Record, frozen=True):
    plan_id: str
    choice: Choice | None = None
    step_id: str | None = None
    note: Note | None = None
    wait_s: PlanWait = 0


class Settle(Record, frozen=True):
    device_id: str
    idempotency_key: Name


class OneBench(Record, frozen=True):
    bench: str


class Decision(Record, frozen=True):
    approval_id: str
    note: Note | None = None


class SimulateOperator(Record, frozen=True):
    action: Name
    arguments: JsonObject = field(default_factory=dict)


class CallDriverTool(Record, frozen=True):
    name: Name
    arguments: JsonObject = field(default_factory=dict)


class CreateToken(Record, frozen=True):
    name: Annotated[
        str,
        matching(
            r"^\w([\w .@-]{0,62}\w)?\Z", "up to 64 letters, digits, spaces and the signs . @ - _"
        ),
    ]
    role: Role


class OneToken(Record, frozen=True):
    name: str


class Shutdown(Record, frozen=True):
    now: bool = False
