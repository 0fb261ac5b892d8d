"""How far a plan has come.

A plan is `running` while any of its steps is, `waiting` when only an operator's confirmation of a
manual step is missing, and `paused` when it will not go on until it is told to. It ends
`succeeded` or `cancelled`.
"""

from decimal import Decimal
from typing import Literal

from msgspec import field

from benchgate.model.data import Record
from benchgate.model.ledger.effects import Effect
from benchgate.model.refusal import Error

PlanStatus = Literal["running", "waiting", "paused", "cancel_requested", "succeeded", "cancelled"]
StepStatus = Literal[
    "pending",
    "running",
    "waiting",
    "succeeded",
    "skipped",
    "done_by_hand",
    "refused",
    "failed",
    "cancelled",
    "unknown",
]
Choice = Literal["retry", "skip", "done", "abort"]
PauseReason = Literal[
    "refused", "failed", "cancelled", "unknown", "held", "estop", "restart", "restore", "requested"
]

ENDED: frozenset[PlanStatus] = frozenset({"succeeded", "cancelled"})
FINISHED: frozenset[StepStatus] = frozenset({"succeeded", "skipped", "done_by_hand"})
TROUBLED: frozenset[StepStatus] = frozenset({"refused", "failed", "cancelled", "unknown"})


class StepState(Record, frozen=True, omit_defaults=True):
    status: StepStatus = "pending"
    attempt: int = 1
    run_id: str | None = None
    earlier_run_ids: tuple[str, ...] = ()
    started_at: str | None = None
    finished_at: str | None = None
    error: Error | None = None
    decided_by: str | None = None
    moves: dict[int, Decimal] | None = None
    """If only some of its `moves` are left: the volume that each still has to deliver."""
    skipped_moves: dict[int, str] = field(default_factory=dict)
    """For each move that was left out, the reason."""


class Pause(Record, frozen=True):
    reason: PauseReason
    message: str
    at: str
    step_id: str | None = None


class Grant(Record, frozen=True):
    """An approval that covers a plan, for as long as its devices are described as they were."""

    approval_id: str
    approved_by: str
    revisions: dict[str, str]


class PlanState(Record, frozen=True, kw_only=True, omit_defaults=True):
    plan_id: str
    name: str
    status: PlanStatus = "running"
    submitted_by: str
    submitted_at: str
    finished_at: str | None = None
    pause: Pause | None = None
    grant: Grant | None = None
    simulated_devices: tuple[str, ...] = ()
    step_count: int
    finished_count: int = 0


class Schedule(Record, frozen=True):
    """What the latest rehearsal expects of the steps that were still to come."""

    after: dict[int, list[int]]
    """What each waits for: its author's order, and the earlier users of its device and labware."""
    tails_s: dict[int, float]
    """From each one's start to the end of the plan."""
    revisions: dict[str, str]
    """The descriptor revision of each device that they use."""
    net_effects: dict[int, tuple[Effect, ...]]
    """What each changes in the end, tips aside, in case it is done by hand."""


def key_for(plan_id: str, index: int, attempt: int) -> str:
    """The idempotency key of a step's run."""
    return f"plan/{plan_id}/{index + 1}/{attempt}"
