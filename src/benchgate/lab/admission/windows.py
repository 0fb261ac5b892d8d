"""Keeping other work out of the way of the windows that plans have to keep."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Protocol

from benchgate.lab.runs.clock import LabClock
from benchgate.model.blockers import Blocker
from benchgate.model.data import brief
from benchgate.model.plans.scheduling import Busy
from benchgate.model.plans.timetable import Booking


class Booker(Protocol):
    """A plan that follows a timetable."""

    name: str

    def bookings(self, until_s: float) -> list[Booking]:
        """Those that start so soon, with their times counted from now."""

    def is_urgent(self, step_id: str) -> bool:
        """Whether a step that it has let start has a window to keep, its own or a later one's."""

    def look_again(self) -> None:
        """Another plan has moved on, which may let a step start that was held back."""


class Windows:
    def __init__(self, clock: LabClock) -> None:
        self.clock = clock
        self.plans: dict[str, Booker] = {}
        """By id, in the order in which they started or were resumed. The earlier comes first."""
        self.obstructed: dict[tuple[str, str], str | None] = {}
        """By a plan and a device, the plan to which a step there is giving way, or None if it waits
        for labware that anyone might move. Its plan's bookings do not hold against those for whom
        it waits, or each would wait for the other for ever.
        """

    def changed(self) -> None:
        for plan in self.plans.values():
            plan.look_again()

    def busy(self, before: str | None = None, until_s: float = inf) -> Iterator[Busy]:
        """What is booked, counted from now: by all plans, or by those that come before one."""
        for _, plan in self._booking(before, give_way_to_all=False):
            name = repr(brief(plan.name))
            for each in plan.bookings(until_s):
                words = f"step {each.step_id} of the plan {name}"
                yield Busy(each.resource, each.start_s, each.end_s, words, each.slack_s)

    def in_the_way(
        self, uses_s: Mapping[str, float], plan_id: str | None, step_id: str | None
    ) -> Blocker | None:
        """Why work may not now take some devices and sites, each for so long.

        A step with a window to keep gives way only to the plans that come before its own, since two
        plans that each gave way to the other would both be late.
        """
        until_s, own = max(uses_s.values()), self.plans.get(plan_id or "")
        urgent = own and step_id and own.is_urgent(step_id)
        clashes = [
            (each, other_id)
            for other_id, other in self._booking(plan_id, give_way_to_all=not urgent)
            for each in other.bookings(until_s)
            if each.resource in uses_s and each.latest_s < uses_s[each.resource]
        ]
        if not clashes:
            return None
        first, other_id = min(clashes, key=lambda clash: clash[0].start_s)
        length_s, free_s = uses_s[first.resource], max(first.end_s, 0)
        takes = "with no end in sight" if length_s == inf else f"for about {length_s:.0f} s"
        message = (
            f"Step {first.step_id} of plan {other_id} needs {first.resource} within "
            f"{max(first.latest_s, 0):.0f} s to keep a window, and this would take it {takes}. "
            f"Try again in {free_s:.0f} s, or send the work as a plan, which is fitted in."
        )
        details = {"state": "booked", "plan_id": other_id, "step_id": first.step_id}
        return Blocker("device_busy", message, details | {"retry_in_s": free_s}, booked_s=free_s)

    def _booking(self, asker: str | None, *, give_way_to_all: bool) -> Iterator[tuple[str, Booker]]:
        """The plans whose bookings hold against one, or against a single run."""
        void = {plan_id for (plan_id, _), by in self.obstructed.items() if by in (None, asker)}
        for plan_id, plan in self.plans.items():
            if plan_id == asker and not give_way_to_all:
                return
            if plan_id != asker and plan_id not in void:
                yield plan_id, plan
