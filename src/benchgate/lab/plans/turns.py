"""Sharing devices among plans.

Steps take a device in the order in which they asked for it. A step that has its turn waits only
for a live run, which ends by its deadline, so no plan can hold another up for ever.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from benchgate.lab.admission import Admission, PlanContext
from benchgate.lab.runs.registry import Runs
from benchgate.lab.runs.run import Run
from benchgate.model.blockers import Blocked
from benchgate.model.run import ExecutionRequest

RECHECK_S = 0.25


class Turns:
    """`others_moving` says whether a plan other than the one named can still change anything."""

    def __init__(
        self, admission: Admission, runs: Runs, others_moving: Callable[[str], bool]
    ) -> None:
        self.blocked: defaultdict[str, int] = defaultdict(int)
        """How many steps of each plan are waiting for another plan to clear a place."""
        self._admission = admission
        self._runs = runs
        self._others_moving = others_moving
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def running(
        self, request: ExecutionRequest, metadata: PlanContext
    ) -> AsyncIterator[tuple[Run, asyncio.Future[None]]]:
        """Start a step's run when its turn comes, and keep the turn meanwhile. Raises `Refusal`.

        It gives the run and the commit of its intent. Until then it may be cancelled without trace.
        """
        while True:
            async with self._turns[request.device_id]:
                try:
                    started = await self._start(request, metadata)
                except Blocked as blocked:
                    if not (blocked.blocker.place_taken and self._others_moving(metadata.plan_id)):
                        raise
                else:
                    yield started
                    return
            # Without the turn: the other plan may need this very device to take its plate away.
            self.blocked[metadata.plan_id] += 1
            try:
                await asyncio.sleep(RECHECK_S)
            finally:
                self.blocked[metadata.plan_id] -= 1

    async def _start(
        self, request: ExecutionRequest, metadata: PlanContext
    ) -> tuple[Run, asyncio.Future[None]]:
        while True:
            try:
                return await self._admission.start_step(request, metadata)
            except Blocked as blocked:
                other = self._runs.live.get(blocked.blocker.live_run_id or "")
                if other is None or other.ended.is_set():
                    raise
                await other.ended.wait()
