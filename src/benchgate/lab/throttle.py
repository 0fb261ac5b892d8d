"""Keeping one caller from using up the lab. Nothing here ever stands in the way of a stop."""

import asyncio
from collections import Counter

from benchgate.model.rate import Allowance
from benchgate.model.refusal import Refusal

MOST_IN_FLIGHT = 1000
REFUSALS_RECORDED_PER_S = 10
REFUSALS_RECORDED_AT_ONCE = 500

_EXEMPT = frozenset({"emergency_stop", "cancel_execution", "cancel_plan", "pause_plan"})


class Throttle:
    def __init__(self) -> None:
        self.in_flight: Counter[str] = Counter()
        self._allowances: dict[str, Allowance] = {}

    def enter(self, caller: str, operation: str) -> None:
        """Count a call until `leave`. Raises `Refusal`."""
        if self.in_flight[caller] >= MOST_IN_FLIGHT and operation not in _EXEMPT:
            message = (
                f"{caller} already has {MOST_IN_FLIGHT} calls under way. Wait for some to end."
            )
            raise Refusal("limit_exceeded", message, limit="calls_in_flight", bound=MOST_IN_FLIGHT)
        self.in_flight[caller] += 1

    def leave(self, caller: str) -> None:
        self.in_flight[caller] -= 1

    def recordable(self, caller: str) -> int | None:
        """None if a refusal is to be left out of the journal; else how many were, before it."""
        if caller not in self._allowances:
            self._allowances[caller] = Allowance(REFUSALS_RECORDED_PER_S, REFUSALS_RECORDED_AT_ONCE)
        return self._allowances[caller].take(1, asyncio.get_running_loop().time())
