"""The order in which a plan's steps are rehearsed."""

import heapq
from collections import deque
from collections.abc import Mapping

from benchgate.model.plans.outline import Outline, OutlineStep
from benchgate.model.plans.schedule import Frontier


class Walk:
    """It gives each step after those that it waits for: by `ranks`, or else the earliest first.

    A step that finds labware in its way is put off until another has cleared a site, so that two
    branches can take turns at one reader.
    """

    def __init__(self, outline: Outline, ranks: Mapping[str, int] | None) -> None:
        self._steps, self._ranks = outline.steps, ranks
        self._frontier = Frontier({step.id: step.after for step in outline.steps.values()})
        self._ready: list[tuple[float, int, str]] = []
        self._put_off: dict[str, deque[str]] = {}
        """By what is in their way. Only the first of each queue tries again."""
        self._behind: dict[str, deque[str]] = {}
        self._last_try: str | None = None
        for step_id in self._frontier.steps:
            self.offer(step_id, 0)

    def next(self) -> OutlineStep | None:
        if not self._ready and self._put_off:
            self._last_try = self._try_first(self._put_off.pop(next(iter(self._put_off))))
        return self._steps[heapq.heappop(self._ready)[-1]] if self._ready else None

    def offer(self, step_id: str, start_s: float) -> None:
        rank = start_s if self._ranks is None else self._ranks.get(step_id, -1)
        heapq.heappush(self._ready, (rank, self._steps[step_id].number, step_id))

    def put_off(self, step_id: str, obstacle: str) -> bool:
        """False if no other step is left that could clear its way."""
        if step_id == self._last_try or not (self._ready or self._put_off):
            return False
        queue = self._behind.pop(step_id, deque())
        queue.appendleft(step_id)
        if obstacle in self._put_off:
            self._put_off[obstacle].extend(queue)
        else:
            self._put_off[obstacle] = queue
        return True

    def passed(self, step_id: str, *, cleared_site: bool) -> list[str]:
        """The steps that waited only for this one. The caller offers each."""
        if queue := self._behind.pop(step_id, None):
            self._try_first(queue)
        while cleared_site and self._put_off:
            self._try_first(self._put_off.popitem()[1])
        return self._frontier.finish(step_id)

    def _try_first(self, queue: deque[str]) -> str:
        self._behind[first := queue.popleft()] = queue
        self.offer(first, 0)
        return first
