"""labwire's client, under orders. The arguments are the URLs of the sensor and the stages."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from caller import MOVE, Blocked, obey
from labwire.core import LabwireClient
from labwire.core.transport.websocket import WebSocketTransport
from websockets.asyncio.client import connect


class Stages:
    def __init__(self, sensor: LabwireClient, *stages: LabwireClient) -> None:
        self.count = len(stages)
        self._sensor = sensor
        self._stages = stages

    async def read(self) -> object:
        return await self._sensor.read_resource("labwire:state")

    async def move(self, stage: int) -> None:
        await (await self._stages[stage].submit("move", MOVE)).result()

    async def block(self, action: str) -> Blocked:
        handle = await self._stages[0].submit(action, {})
        async for status in handle.updates():
            if status.progress:
                break

        async def stop() -> None:
            await (await self._stages[0].submit("stop", {})).result()

        async def stop_entered_s() -> float:
            return (await handle.result())["stop_entered_s"]

        return Blocked(handle.cancel if action == "watch" else stop, stop_entered_s)


@asynccontextmanager
async def connected() -> AsyncIterator[Stages]:
    async with AsyncExitStack() as stack:
        clients = []
        for url in sys.argv[1:]:
            # Its default is to compress, which on loopback only costs time.
            transport = WebSocketTransport(await connect(url, compression=None, proxy=None))
            clients.append(await stack.enter_async_context(LabwireClient.attach(transport)))
        yield Stages(*clients)


obey(connected)
