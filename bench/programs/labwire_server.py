"""A sensor and some stages on labwire. It prints their URLs, and serves until it is killed.

The state is on an instrument of its own, because labwire hashes an instrument's resources twice
for each command. Signed manifests are off, and the loop is uvloop where there is one.
"""

import asyncio
import json
import sys
import time
from typing import Annotated

from labwire.core import (
    CommandContext,
    IdentityInfo,
    Instrument,
    InstrumentServer,
    ResourceSnapshot,
    command,
    resource,
    unit_field,
)
from pydantic import BaseModel, ConfigDict, Field

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run


class State(BaseModel):
    model_config = ConfigDict(extra="forbid")
    position: float = unit_field("mm")


class Arrived(BaseModel):
    model_config = ConfigDict(extra="forbid")
    position: float


class Released(BaseModel):
    model_config = ConfigDict(extra="forbid")
    stop_entered_s: float


def _identity(model: str) -> IdentityInfo:
    return IdentityInfo(manufacturer="bench", model=model, serial_number="1", firmware_version="1")


class Sensor(Instrument):
    identity = _identity("sensor")
    state = resource(
        "labwire:state",
        kind="bench.state",
        title="State",
        description="Where.",
        content_model=State,
    )

    @state.reader
    def read_state(self) -> ResourceSnapshot:
        return ResourceSnapshot(index=[], content=State(position=0))


class Stage(Instrument):
    identity = _identity("stage")
    max_concurrent_commands = 2  # A stop is a command too.

    @command(units={"position": "mm"}, returns_units={"position": "mm"})
    async def move(
        self, ctx: CommandContext, position: Annotated[float, Field(ge=0, le=100)]
    ) -> Arrived:
        """Go to a position."""
        return Arrived(position=position)

    @command(returns_units={"stop_entered_s": "s"})
    async def block(self, ctx: CommandContext) -> Released:
        """Stay in the call until the stop command, and say when that was entered."""
        self._stop_entered = asyncio.get_running_loop().create_future()
        await ctx.progress(0)
        return Released(stop_entered_s=await self._stop_entered)

    @command(safety_class="S0")
    async def stop(self, ctx: CommandContext) -> None:
        """Stop."""
        self._stop_entered.set_result(time.perf_counter())

    @command(returns_units={"stop_entered_s": "s"}, cancel="abort")
    async def watch(self, ctx: CommandContext) -> Released:
        """Look for a cancellation at every turn of the loop, and say when it was seen."""
        await ctx.progress(0)
        while not ctx.cancel_requested:  # noqa: ASYNC110 - labwire signals it by this flag alone.
            await asyncio.sleep(0)
        return Released(stop_entered_s=time.perf_counter())


async def serve(stages: int) -> None:
    instruments = [Sensor(), *(Stage() for _ in range(stages))]
    servers = [await InstrumentServer(each).serve_websocket(port=0) for each in instruments]
    urls = [f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in servers]
    print(json.dumps(urls), flush=True)
    await asyncio.Future()


run(serve(int(sys.argv[1])))
