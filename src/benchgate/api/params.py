"""What each operation takes."""

from typing import Annotated

from msgspec import Meta, field

from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.roles import Role
from benchgate.model.run import ExecutionRequest, Resolved, Status

MOST_WAIT_S = 25
"""MCP hosts give up on a call after 30 seconds."""

Wait = Annotated[
    float,
    Meta(ge=0, le=MOST_WAIT_S, description="Answer once the run is final, or after this long."),
]
Note = Annotated[str, Meta(pattern=r"\S", max_length=2000)]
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
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,18}$")] | None = None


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


class Decision(Record, frozen=True):
    approval_id: str
    note: Note | None = None


class SimulateOperator(Record, frozen=True):
    action: Name
    arguments: JsonObject = field(default_factory=dict)


class CreateToken(Record, frozen=True):
    name: Annotated[str, Meta(pattern=r"^\w([\w .@-]{0,62}\w)?\Z")]
    role: Role


class OneToken(Record, frozen=True):
    name: str


class Shutdown(Record, frozen=True):
    now: bool = False
