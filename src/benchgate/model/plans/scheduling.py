"""What a plan asks of a scheduler, and the answer. Times are seconds on the lab's clock.

A problem's times count from the start of its plan, or from the moment of a resume.
"""

from benchgate.model.data import Record


class Task(Record, frozen=True, omit_defaults=True):
    """A step, as far as its timing goes."""

    id: str
    duration_s: float = 0
    after: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    """It has each to itself for its duration."""
    within_s: float | None = None
    """Its window: it must start so soon after the last of `since` has ended."""
    since: tuple[str, ...] = ()
    """Some of `after`. With none, the window opens at time 0."""
    eager: bool = False
    """It cannot be held back, and starts the moment that the last of `after` has ended."""
    open_ended: bool = False
    """Nobody knows how long it takes, so its duration is given as 0."""
    reserved_for: str | None = None
    """It only keeps room for this step, in case a repeat ends with its `since`, and never runs."""


class Stay(Record, frozen=True):
    """Labware has a site to itself from the start of one task to the end of another."""

    site: str
    arrives: str | None
    """None if it is there before the plan."""
    leaves: str | None
    """None if it is still there afterwards."""


class Busy(Record, frozen=True):
    """Other work has a device or a site for a time."""

    resource: str
    start_s: float
    end_s: float
    by: str
    """That work, in words for a refusal."""
    slack_s: float = 0
    """It can start so much later, if something that began before it is still in the way."""


class Problem(Record, frozen=True):
    tasks: tuple[Task, ...]
    """In an order that is valid if they are done one by one, apart from their windows."""
    stays: tuple[Stay, ...] = ()
    busy: tuple[Busy, ...] = ()


class Solution(Record, frozen=True):
    starts_s: dict[str, float]
    order: list[str]
    """By start. It is valid for `after`, devices and stays, even among tasks of no duration."""


class Question(Record, frozen=True):
    """What the solver is asked."""

    problem: Problem
    needed: bool
    """Whether no schedule is known yet, so that it is worth searching for longer."""
    bound_s: float
    """No makespan is shorter."""
    tuned: bool = True
    """Whether to search in the way that suits crowded plans, which now and then crashes CP-SAT."""


class Answer(Record, frozen=True):
    starts_s: dict[str, float] | None
    """None if it found nothing in its time."""
    impossible: bool = False
    """If so, the starts miss as few windows as it could manage."""
