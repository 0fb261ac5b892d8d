"""The steps of a run, and the deadline that follows from them."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from benchgate.model.data import JsonObject, Record
from benchgate.model.ledger.effects import Effect, Unbooked
from benchgate.model.refusal import Refusal

FEW_EFFECTS = 100

StepStatus = Literal["started", "completed", "not_performed", "unknown"]

DEFAULT_DEADLINE_S = 60.0
SLOWEST_HEALTHY = 2
"""How many times its expected duration a run may take before it counts as lost."""
MAX_DURATION_S = 100 * 365 * 24 * 3600
MAX_LISTED = 100

_PART = re.compile(r"part (\d+) of (.*)", re.DOTALL)


class Uncalibrated(Record, frozen=True):
    """Volumes that one type of tip would carry outside the range in which its accuracy is known."""

    tips: str
    calibrated_ul: tuple[float, float] | None
    count: int
    indexes: list[int]
    """Of the single moves, wells or strokes that it concerns: the first `MAX_LISTED`."""


class Setting(Record, frozen=True):
    """A quantity as a protocol uses it. It is held to the limits on inputs of that quantity."""

    quantity: str
    unit: str | None
    does: str
    """What it is a part of, as a capability says that: `heat`, for example."""
    values: tuple[float, ...] = ()
    """The least and the most are enough. There are none if the protocol does not use it."""
    unknown: str | None = None
    """Why it may have other values too. Any limit on it then refuses the protocol."""


class Step(Record, frozen=True, omit_defaults=True):
    """One planned piece of a run.

    `duration_s` is how long it takes at the real instrument's speed. `data` is any JSON that the
    driver wants back when it performs the step. With `cancellable` false, a cancellation lets the
    step start all the same; the e-stop never does. `effects` enter the ledger when it completes.
    A dry run shows `unchecked`, which says what the driver could not check, and `uncalibrated`.
    A simulated reading has `unsimulated`, so that a plan's rehearsal can warn of it.
    """

    name: str
    duration_s: float = 0
    data: Any = None
    cancellable: bool = True
    effects: Sequence[Effect] = ()
    unchecked: Sequence[str] = ()
    uncalibrated: Sequence[Uncalibrated] = ()
    settings: Sequence[Setting] = ()
    unsimulated: Sequence[str] = ()
    """The samples in its wells whose signal the simulation cannot work out."""


class StepRecord(Record, frozen=True):
    """A step that was begun. Numbers start at 1; a call with declared effects is itself step 0."""

    number: int
    name: str
    status: StepStatus
    started_at: str
    finished_at: str | None = None
    effects: tuple[Effect, ...] = ()
    reference: JsonObject | None = None
    """The instrument's own ids for the step's work, by which it can be asked what happened."""

    @property
    def large(self) -> bool:
        """Whether entering it would hold the loop, as a whole protocol's would."""
        count = len(self.effects)
        if count <= FEW_EFFECTS:
            count += sum(len(each.targets) for each in self.effects if isinstance(each, Unbooked))
        return count > FEW_EFFECTS


def part_names(begun: Sequence[StepRecord]) -> tuple[str, str, str]:
    """For splitting the last step: the names of its next two parts, and of the rest of it."""
    name, done = begun[-1].name, 0
    if (part := begun[1:] and _PART.fullmatch(begun[-2].name)) and name == f"the rest of {part[2]}":
        name, done = part[2], int(part[1])
    return f"part {done + 1} of {name}", f"part {done + 2} of {name}", f"the rest of {name}"


def parts_in(begun: Sequence[StepRecord]) -> int:
    """How many steps have been added to those that were planned, by splitting them."""
    return sum(bool(_PART.fullmatch(step.name)) for step in begun)


class InstrumentLog(Record, frozen=True):
    """What an instrument's own record says of a step, in words for an operator."""

    summary: str
    entries: Sequence[str] = ()
    final: bool = True
    """Whether nothing can be added to that record any more. If not, it is read again later."""


def timing(
    declared_s: float | None, steps: Sequence[Step], requested_s: float
) -> tuple[float, float]:
    """A run's expected duration and its deadline, in seconds. Raises `Refusal` if either is absurd.

    Planned durations extend the deadline. Without them the durations among the arguments do,
    unless the driver has declared a deadline that covers those.
    """
    planned_s = sum(step.duration_s for step in steps)
    expected_s = planned_s or requested_s
    if declared_s is None:
        deadline_s = DEFAULT_DEADLINE_S + SLOWEST_HEALTHY * expected_s
    else:
        deadline_s = declared_s + SLOWEST_HEALTHY * planned_s
    if not (expected_s <= MAX_DURATION_S and deadline_s <= MAX_DURATION_S):  # NaN fails this too.
        raise Refusal(
            "invalid_arguments",
            f"The run would take {expected_s:.3g} s and have a deadline of {deadline_s:.3g} s, "
            "and the limit for both is 100 years. Check the rates and durations in its arguments.",
            path=[],
        )
    return expected_s, deadline_s
