"""What may start next, and which status a plan should have. The lab acts on these decisions."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set

from benchgate.model.plans.state import PlanState, PlanStatus


def tails_of(after: Mapping[str, list[str]], durations_s: Mapping[str, float]) -> dict[str, float]:
    """`Schedule.tails_s`. In `after`, each step must stand later than those that it waits for."""
    tails_s = dict(durations_s)
    for step_id in reversed(list(after)):
        for earlier in after[step_id]:
            tails_s[earlier] = max(tails_s[earlier], durations_s[earlier] + tails_s[step_id])
    return tails_s


class Frontier:
    """The unfinished steps that wait for no other, as steps finish."""

    def __init__(self, after: Mapping[str, Collection[str]]) -> None:
        self.steps = {step_id: None for step_id, earlier in after.items() if not earlier}
        """In the order in which they became free to start."""
        self._missing = {step_id: len(earlier) for step_id, earlier in after.items()}
        self._followers: defaultdict[str, list[str]] = defaultdict(list)
        for step_id, earlier in after.items():
            for each in earlier:
                self._followers[each].append(step_id)

    @property
    def unfinished(self) -> Set[str]:
        return self._missing.keys()

    def finish(self, step_id: str) -> list[str]:
        """The steps that may start now that one has finished. Saying so again frees none."""
        self.steps.pop(step_id, None)
        self._missing.pop(step_id, None)
        freed = []
        for follower in self._followers.pop(step_id, ()):
            if follower in self._missing:
                self._missing[follower] -= 1
                if not self._missing[follower]:
                    self.steps[follower] = None
                    freed.append(follower)
        return freed


def next_status(state: PlanState, *, in_flight: bool, busy: bool, complete: bool) -> PlanStatus:
    """The status that a plan's steps call for.

    `in_flight` says that a step has a live run, `busy` that one is waiting for its time or its
    device, and `complete` that all have finished.
    """
    if in_flight:
        return "cancel_requested" if state.status == "cancel_requested" else "running"
    if state.status == "cancel_requested":
        return "succeeded" if complete else "cancelled"
    # A last wait that runs out during a pause is no success: its heater may have been stopped.
    if complete and state.status != "paused":
        return "succeeded"
    if state.pause:
        return "paused"
    return "running" if busy else "waiting"
