"""How far a plan has come.

A plan is `running` while any of its steps is, `waiting` when only an operator's confirmation of a
manual step is missing, and `paused` when it will not go on until it is told to. It ends
`succeeded` or `cancelled`.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec import field
from msgspec.structs import replace

from benchgate.model.data import Record, brief
from benchgate.model.ledger.effects import Effect
from benchgate.model.plans.definition import FullPlan
from benchgate.model.plans.outline import Moves, OutlineStep
from benchgate.model.refusal import Error

Key = TypeVar("Key")
OtherKey = TypeVar("OtherKey")

PlanStatus = Literal["running", "waiting", "paused", "cancel_requested", "succeeded", "cancelled"]
StepStatus = Literal[
    "pending",
    "running",
    "waiting",
    "succeeded",
    "skipped",
    "done_by_hand",
    "not_needed",
    "refused",
    "failed",
    "cancelled",
    "unknown",
]
Choice = Literal["retry", "skip", "done", "abort"]
PauseReason = Literal[
    "refused", "failed", "cancelled", "unknown", "held", "estop", "restart", "restore", "requested"
]

MAX_OVERRUNS = 100
MAX_REMARKS = 3

ENDED: frozenset[PlanStatus] = frozenset({"succeeded", "cancelled"})
FINISHED: frozenset[StepStatus] = frozenset({"succeeded", "skipped", "done_by_hand", "not_needed"})
TROUBLED: frozenset[StepStatus] = frozenset({"refused", "failed", "cancelled", "unknown"})
NEED_A_PERSON: frozenset[StepStatus] = TROUBLED | {"waiting"}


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
    volumes_ul: dict[str, Decimal] = field(default_factory=dict)
    """If its run broke off: what the wells that it was filling were then known to hold, by id."""
    short_wells: str | None = None
    """The wells that it uses although they have missed liquid."""
    worked_out: Moves | None = None
    """If it normalises or pools: the request that the concentrations came to."""
    remark: str | None = None
    """What its status would hide, such as wells that a rule of its own left out."""

    @property
    def begun(self) -> bool:
        return self.status not in ("pending", "refused") or bool(self.earlier_run_ids)

    @property
    def restored(self) -> bool:
        """Whether it is in doubt because the journal was restored from a backup."""
        return self.error is not None and self.error.code == "restored"

    @property
    def open(self) -> bool:
        """Whether it is under way or in trouble."""
        return self.status != "pending" and self.status not in FINISHED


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


class Output(Record, frozen=True):
    """Something that a device has on, such as a heater, and the step after which it came on."""

    device_id: str
    name: str
    step_id: str


class Overrun(Record, frozen=True, omit_defaults=True):
    """A wait, and how long after its end the steps that follow it had still not all begun.

    With `within_s` it is a step that has a window, and how long after that it began.
    """

    step_id: str
    overrun_s: float
    within_s: float | None = None


class MethodUsed(Record, frozen=True):
    name: str
    sha256: str


class PlanState(Record, frozen=True, kw_only=True):
    plan_id: str
    name: str
    status: PlanStatus = "running"
    caveat: str | None = None
    """What the status alone would hide. Whatever shows the status shows this beside it."""
    submitted_by: str
    submitted_at: str
    finished_at: str | None = None
    pause: Pause | None = None
    grant: Grant | None = None
    simulated_devices: tuple[str, ...] = ()
    step_count: int
    finished_count: int = 0
    skipped_step_count: int | None = None
    """Journal format 1 lacks this and the next, which must then be counted from the steps."""
    skipped_move_count: int | None = None
    left_on: tuple[Output, ...] = ()
    lost_settings: tuple[Output, ...] = ()
    """The outputs that were switched off during a pause, and that it went on without."""
    overruns: tuple[Overrun, ...] = ()
    """The first `MAX_OVERRUNS`."""
    overrun_count: int = 0
    missed_window_count: int = 0
    """How many of the overruns are of windows."""
    estimated_s: float = 0
    """How long all of it was expected to take."""
    fraction: float | None = None
    """How much of that was done when it ended."""
    methods: tuple[MethodUsed, ...] = ()


class NetEffects(NamedTuple):
    """What a step changes in the end, tips aside, in case it is done by hand."""

    effects: tuple[Effect, ...]
    addresses: dict[str, str]
    """Where each piece of their labware was expected to be, by its id."""


class Schedule(Record, Generic[Key], frozen=True, omit_defaults=True):
    """What the latest rehearsal expects of the steps that were still to come.

    Steps are named by their ids, except in the journal.
    """

    after: dict[Key, list[Key]]
    """What each waits for: its author's order, and the earlier users of its device and labware."""
    tails_s: dict[Key, float]
    """The time from each one's start to the end of the plan."""
    revisions: dict[str, str]
    """The descriptor revision of each device that they run on."""
    net_effects: dict[Key, tuple[Effect, ...]]
    addresses: dict[Key, dict[str, str]] = field(default_factory=dict)
    reached: tuple[str, ...] = ()
    """The other devices that the plan reaches into, as a gripper does."""

    def net(self, step: Key) -> NetEffects | None:
        effects = self.net_effects.get(step)
        return NetEffects(effects, self.addresses.get(step, {})) if effects else None

    def rekeyed(self, new: Mapping[Key, OtherKey]) -> "Schedule[OtherKey]":
        return Schedule(
            after={new[i]: [new[j] for j in earlier] for i, earlier in self.after.items()},
            tails_s={new[i]: tail_s for i, tail_s in self.tails_s.items()},
            revisions=self.revisions,
            net_effects={new[i]: effects for i, effects in self.net_effects.items()},
            addresses={new[i]: addresses for i, addresses in self.addresses.items()},
            reached=self.reached,
        )


def tallied(
    state: PlanState,
    finished: int,
    skipped_steps: int,
    skipped_moves: int,
    remarks: Mapping[str, str] | None = None,
) -> PlanState:
    """The state with its counts, and the caveat that follows from them."""
    undone = state.step_count - finished if state.status == "cancelled" else 0
    counts = (
        (undone, "step", "not done"),
        (skipped_steps, "step", "skipped"),
        (skipped_moves, "move", "left out"),
        (state.overrun_count - state.missed_window_count, "wait", "overran"),
        (state.missed_window_count, "window", "missed"),
    )
    said = [f"{n:,} {noun}{'s' * (n != 1)} {fate}" for n, noun, fate in counts if n]
    said += [f"step {i}: {brief(text)}" for i, text in islice((remarks or {}).items(), MAX_REMARKS)]
    if (more := len(remarks or ()) - MAX_REMARKS) > 0:
        said.append(f"remarks on {more:,} more step{'s' * (more != 1)}")
    if state.lost_settings:
        said.append(f"went on without {output_words(state.lost_settings)}")
    if state.left_on and state.status in ENDED:
        said.append(f"left on: {output_words(state.left_on)}")
    return replace(
        state,
        caveat="; ".join(said) or None,
        finished_count=finished,
        skipped_step_count=skipped_steps,
        skipped_move_count=skipped_moves,
    )


def methods_of(plan: FullPlan) -> tuple[MethodUsed, ...]:
    return tuple(dict.fromkeys(MethodUsed(call.method, call.sha256) for call in plan.calls))


def output_words(outputs: Iterable[Output]) -> str:
    return brief(", ".join(f"{output.name} of {output.device_id}" for output in outputs), 500)


def key_for(plan_id: str, step: OutlineStep, attempt: int) -> str:
    """The idempotency key of a step's run."""
    return f"plan/{plan_id}/{step.number}/{attempt}"
