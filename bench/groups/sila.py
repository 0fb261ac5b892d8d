"""A call through the SiLA 2 driver, against the same call with its library alone.

An unobservable property and command of a simulated server on loopback. The driver alone is its
method, called in the library's process with no journal. The other rows add the blocking client,
admission, the journal and the worker.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter

from sila.client import Client, ClientConfig

from bench.lab import require_success, simulated_lab
from bench.libraries import CALLS, UNRECORDED, against_library
from bench.report import Comparison
from bench.timing import timed
from benchgate.drivers.sila2.driver import Sila2
from tests.support.sila_servers import SilaServer

TITLE = "SiLA 2"


def measure(scratch: Path) -> Iterator[Comparison]:
    with ExitStack() as stack:
        server = stack.enter_context(SilaServer("thermoblock"))
        lab = stack.enter_context(simulated_lab(scratch, ""))
        risk = 'commands.set_ramp_rate = { risk = "R1" }'
        lab.add("block", ["sila2", server.address, "--plain"], risk)
        agent, loop = stack.enter_context(lab.client()), stack.enter_context(asyncio.Runner())

        settings = server.settings(scratch / "alone")
        settings["commands"] = {"set_ramp_rate": {"risk": "R1"}}
        driver = Sila2.configured("hardware", settings)("block", "hardware", settings)
        driver.folder = scratch
        library = Client(ClientConfig("127.0.0.1", server.port, tls=False, default_timeout=10_000))
        for each in (driver, library):
            loop.run(each.open())
            stack.callback(lambda each=each: loop.run(each.close()))

        def through_gateway(action: str, arguments: dict[str, float]) -> None:
            require_success(agent.run("block", f"temperature_controller.{action}", arguments))

        def awaited(call: Callable[[], Awaitable[object]]) -> list[float]:
            return loop.run(_samples(call))

        block = library.TemperatureController
        for what, action, arguments, call in [
            ("Reading a property", "read_ramp_rate", {}, block.RampRate.read),
            ("A command", "set_ramp_rate", {"RampRate": 2.0}, block.SetRampRate),
        ]:
            alone = partial(getattr(driver, action), UNRECORDED, **arguments)
            yield from against_library(
                what,
                "unitelabs-sila",
                library=partial(awaited, partial(call, **arguments)),
                driver=partial(awaited, alone),
                gateway=timed(partial(through_gateway, action, arguments), CALLS),
            )


async def _samples(call: Callable[[], Awaitable[object]]) -> list[float]:
    samples = []
    for _ in range(CALLS):
        began = perf_counter()
        await call()
        samples.append(perf_counter() - began)
    return samples
