"""Timing a Python client, with the same code for each. Standard library only.

An order is a line `[METHOD, ARGUMENT...]` on standard input, and its answer is a line of JSON.
A stop is timed across two processes, whose `perf_counter` is one clock.
"""

import asyncio
import json
import random
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from time import perf_counter
from typing import NamedTuple, Protocol

MOVE = {"position": 12.5}


class Blocked(NamedTuple):
    stop: Callable[[], Awaitable[object]]
    stop_entered_s: Callable[[], Awaitable[float]]
    """Waits for the call to end, and leaves the stage ready for another."""


class Stages(Protocol):
    count: int

    async def read(self) -> object: ...

    async def move(self, stage: int) -> None:
        """Return once the command has succeeded, or raise."""

    async def block(self, action: str) -> Blocked:
        """Return once the first stage's driver is inside the action."""


class Orders:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages

    async def reads(self, count: int) -> list[float]:
        return [await _timed(self._stages.read) for _ in range(count)]

    async def moves_a_second(self, moves_each: int) -> list[float]:
        """With one command in flight on every stage."""

        async def drive(stage: int) -> None:
            for _ in range(moves_each):
                await self._stages.move(stage)

        stages = range(self._stages.count)
        return [
            len(stages) * moves_each / await _timed(lambda: asyncio.gather(*map(drive, stages)))
        ]

    async def load(self) -> None:
        """Keep a command in flight on every stage, from the answer until `unload`."""
        self._loading = True

        async def drive(stage: int) -> None:
            while self._loading:
                await self._stages.move(stage)

        await self.moves_a_second(1)
        self._load = asyncio.gather(*map(drive, range(self._stages.count)))

    async def unload(self) -> None:
        """Raises if the load did not last."""
        self._loading = False
        await self._load

    async def stops(self, action: str, count: int) -> list[float]:
        """From the request until the driver's stop is entered."""
        samples = []
        for _ in range(count):
            blocked = await self._stages.block(action)
            await _pause()
            began = perf_counter()
            await blocked.stop()
            samples.append(await blocked.stop_entered_s() - began)
        return samples

    async def lone_reads(self, count: int) -> list[float]:
        """Reads that arrive as stops do: at a moment of their own."""
        samples = []
        for _ in range(count):
            await _pause()
            samples.append(await _timed(self._stages.read))
        return samples


def obey(connected: Callable[[], AbstractAsyncContextManager[Stages]]) -> None:
    """Carry out orders until the input ends. `reconnect` is an order too."""

    async def session() -> bool:
        async with connected() as stages:
            orders = Orders(stages)
            while line := await asyncio.to_thread(sys.stdin.readline):
                name, *arguments = json.loads(line)
                if name == "reconnect":
                    return True
                print(json.dumps(await getattr(orders, name)(*arguments)), flush=True)
        return False

    while asyncio.run(session()):
        print("null", flush=True)


async def _timed(work: Callable[[], Awaitable[object]]) -> float:
    began = perf_counter()
    await work()
    return perf_counter() - began


async def _pause() -> None:
    """Fall out of step with the server, whose last reply would otherwise pick the moment."""
    await asyncio.sleep(random.uniform(0.001, 0.005))
