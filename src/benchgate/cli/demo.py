"""`demo`: an experiment in a scratch lab, done as an agent would do it, through the MCP relay."""

import asyncio
import os
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

from benchgate.cli.console import browse, link_lines, link_to
from benchgate.cli.output import say, show
from benchgate.cli.setup import write_lab
from benchgate.cli.terminal import Terminal
from benchgate.client.attach import TOKEN_VARIABLE
from benchgate.config.folder import LabFolder
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.platform import ProcessLock, ending_signals


class _Agent:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def call(self, tool: str, **arguments: Any) -> Any:
        envelope: Any = (await self._client.call_tool(tool, arguments)).structured_content
        if not envelope["ok"]:
            raise Refusal(envelope["error"]["code"], envelope["error"]["message"])
        return envelope["data"]

    async def run(self, device: str, capability: str, key: str, **arguments: Any) -> JsonObject:
        request = {"device_id": device, "capability_id": capability, "arguments": arguments}
        record = await self.call(
            "submit_execution", request=request | {"idempotency_key": key}, wait_s=25
        )
        if record["status"] != "succeeded":
            raise Refusal("demo_failed", f"The run ended {record['status']}: {record['error']}")
        return dict(record)


def demo(given: Namespace) -> int:
    os.environ.pop(TOKEN_VARIABLE, None)  # It belongs to some other lab.
    with tempfile.TemporaryDirectory(prefix="benchgate-demo-", ignore_cleanup_errors=True) as root:
        write_lab(Path(root), "demo")
        try:
            runs = asyncio.run(_in_lab(root, (lambda _: None) if given.json else say))
            if given.console:
                _keep_open(given, LabFolder(root))
        finally:
            _shut_down(LabFolder(root))
    closing = ["", "All of this was simulated. For a lab of your own: benchgate init my-lab --demo"]
    if not (given.console and given.json):
        show(given, {"runs": runs}, lambda _: closing)
    return 0


async def _in_lab(root: str, tell: Callable[[str], None]) -> list[JsonObject]:
    arguments = ["-P", "-m", "benchgate", "mcp", "--lab", root]
    relay = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(relay) as client:
        return await _experiment(_Agent(client), tell)


async def _experiment(agent: _Agent, tell: Callable[[str], None]) -> list[JsonObject]:
    tell("An MCP client connects to a scratch lab, and finds:")
    for device in await agent.call("list_devices"):
        tell(f"  {device['device_id']} ({device['device_class']}, {device['execution_mode']})")

    tell("")
    tell("It asks the heater for 120 degC, and is refused before anything is sent:")
    try:
        await agent.run("demo-heater", "demo_heater.hold", "too-hot", target_celsius=120)
    except Refusal as refusal:
        tell(f"  {refusal}")

    tell("It holds a plate at 37 degC instead:")
    held = await agent.run("demo-heater", "demo_heater.hold", "warm", target_celsius=37)
    tell(f"  run {held['run_id']} {held['status']}")
    tell("It sends that request again, as it would after a lost reply, and gets the same run:")
    again = await agent.run("demo-heater", "demo_heater.hold", "warm", target_celsius=37)
    tell(f"  run {again['run_id']} {again['status']}")

    tell("It reads the plate at 450 nm:")
    read = await agent.run(
        "reader-01", "example_reader.read_absorbance", "read", plate_id="plate-1", wavelength_nm=450
    )
    wells = list(read["result"]["values"].items())[:4]
    tell(f"  {', '.join(f'{well} {value} AU' for well, value in wells)}, ... (synthetic values)")
    return list((await agent.call("list_executions"))["runs"])


def _keep_open(given: Namespace, folder: LabFolder) -> None:
    for number in ending_signals():  # However it is ended, the scratch lab must go with it.
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt, Refusal), Terminal(Namespace(lab=folder.root)) as lab:
        say(f"The lab stays open, in {folder.root}, until Ctrl-C.", sys.stderr)
        show(given, link := link_to(lab), link_lines)
        sys.stdout.flush()
        if not given.json:
            browse(link)
        for _ in lab.events():  # A follower keeps the server from ending as idle.
            pass


def _shut_down(folder: LabFolder) -> None:
    lock = ProcessLock(folder.server_lock)
    if lock.held():
        with Terminal(Namespace(lab=folder.root), start=False) as lab:
            lab.shutdown(now=True)
    while lock.held():
        time.sleep(0.02)
