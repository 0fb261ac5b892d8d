"""benchgate's async client, under orders. The arguments are the lab and its stages."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from caller import MOVE, Blocked, obey

from benchgate import AsyncClient

LAB, *DEVICES = sys.argv[1:]


class Stages:
    count = len(DEVICES)

    def __init__(self, agent: AsyncClient, operator: AsyncClient) -> None:
        self._agent = agent
        self._operator = operator

    async def read(self) -> object:
        return await self._agent.get_device_state(DEVICES[0])

    async def move(self, stage: int) -> None:
        record = await self._agent.run(DEVICES[stage], "stage.move", MOVE)
        if record["status"] != "succeeded":
            raise RuntimeError(record)

    async def block(self, action: str) -> Blocked:
        request = {"device_id": DEVICES[0], "capability_id": f"stage.{action}", "arguments": {}}
        record = await self._agent.submit_execution(request)
        while not (record["progress"] or record["finished_at"]):
            record = await self._agent.get_execution(record["run_id"])

        async def stop_entered_s() -> float:
            ended = await self._agent.wait(record["run_id"])
            await self._operator.reset_device(DEVICES[0])
            return ended["result"]["stop_entered_s"]

        return Blocked(lambda: self._agent.emergency_stop(DEVICES[0]), stop_entered_s)


@asynccontextmanager
async def connected() -> AsyncIterator[Stages]:
    token = os.environ["BENCH_OPERATOR_TOKEN"]
    async with AsyncClient(LAB) as agent, AsyncClient(LAB, token=token) as operator:
        await agent.list_devices()  # It connects on first use.
        yield Stages(agent, operator)


obey(connected)
