"""When a device or a site is taken."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from benchgate.model.plans.scheduling import Busy
from benchgate.model.schedules.network import EPSILON_S


class Cause(NamedTuple):
    """What a task waits for: another task by its id, or other work."""

    by: str | Busy
    resource: str | None = None
    """The device or site that both need. With none, `by` is simply one of the task's `after`."""


class Timeline:
    """Spans that do not overlap, in order."""

    def __init__(self) -> None:
        self._starts_s: list[float] = []
        self._ends_s: list[float] = []
        self._users: list[str | Busy] = []

    @property
    def last(self) -> tuple[float, str | Busy]:
        return self._ends_s[-1], self._users[-1]

    def clash(
        self, start_s: float, end_s: float, *, may_delay: bool = False
    ) -> tuple[float, str | Busy] | None:
        """The end and the user of the last span that overlaps this one, if any does.

        With `may_delay`, other work that is due meanwhile does not count if it can wait.
        """
        at = bisect_left(self._starts_s, end_s - EPSILON_S) - 1
        while may_delay and at >= 0 and _can_wait(self._users[at], start_s, end_s):
            at -= 1
        if at < 0 or self._ends_s[at] <= start_s + EPSILON_S:
            return None
        return self._ends_s[at], self._users[at]

    def add(self, start_s: float, end_s: float, user: str | Busy) -> int:
        """Take a span that is free. Gives its position, for `remove`."""
        at = bisect_right(self._ends_s, start_s + EPSILON_S)
        self._starts_s.insert(at, start_s)
        self._ends_s.insert(at, end_s)
        self._users.insert(at, user)
        return at

    def remove(self, at: int) -> None:
        """Spans must be removed in the reverse of the order in which they were added."""
        del self._starts_s[at], self._ends_s[at], self._users[at]


def _can_wait(user: str | Busy, start_s: float, end_s: float) -> bool:
    return (
        isinstance(user, Busy) and start_s < user.start_s and end_s <= user.start_s + user.slack_s
    )


def merged(busy: Iterable[Busy]) -> dict[str, list[Busy]]:
    """Each resource's spans, in order. Those that overlap become one, named for the last."""
    spans: dict[str, list[Busy]] = {}
    for each in sorted(busy, key=lambda each: each.start_s):
        if each.end_s < max(each.start_s, 0):
            continue
        known = spans.setdefault(each.resource, [])
        if not known or each.start_s > known[-1].end_s:
            known.append(each)
        else:
            first, last = known[-1], max(known[-1], each, key=lambda span: span.end_s)
            slack_s = min(first.slack_s, each.slack_s)
            known[-1] = Busy(each.resource, first.start_s, last.end_s, last.by, slack_s)
    return spans


def timelines_of(busy: Iterable[Busy]) -> dict[str, Timeline]:
    timelines = {}
    for resource, spans in merged(busy).items():
        timeline = timelines[resource] = Timeline()
        for span in spans:
            timeline.add(span.start_s, span.end_s, span)
    return timelines
