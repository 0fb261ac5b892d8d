"""The labs that are measured, and the work that they are given."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import PROGRAMS
from bench.child import Caller
from bench.mcp_client import McpClient
from benchgate import Client
from benchgate.api.keys import new_key
from benchgate.client.calls import submission
from benchgate.config.folder import LabFolder
from benchgate.platform import ProcessLock

DEVICE = "stage"
CROWD = [f"stage-{number}" for number in range(32)]
MOVE = {"position": 12.5}
WELLS = [f"{row}{column}" for column in range(1, 13) for row in "ABCDEFGH"]
HEADINGS = "Source Plate,Source Well,Destination Plate,Destination Well,Volume (uL)"


class Lab:
    def __init__(self, root: Path) -> None:
        self.folder = LabFolder(root)
        self.operator_token = ""

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-m", "benchgate", *words, "--lab", str(self.folder.root)]

    def mcp(self) -> McpClient:
        return McpClient(self.command("mcp"))

    def caller(self, devices: list[str]) -> Caller:
        command = [sys.executable, PROGRAMS / "benchgate_caller.py", self.folder.root, *devices]
        return Caller(command, BENCH_OPERATOR_TOKEN=self.operator_token)

    def client(self, token: str | None = None) -> Client:
        return Client(self.folder.root, token=token)

    def server(self) -> dict[str, Any]:
        """The content of `server.json`."""
        return json.loads(self.folder.server_file.read_bytes())

    def enable(self, devices: list[str]) -> None:
        """Start the server, make the operator's token, and enable hardware."""
        with self.client() as agent:
            agent.list_devices()
        with self.client(self.server()["cli_token"]) as local:
            self.operator_token = local.create_token("bench", "operator")["token"]
        with self.client(self.operator_token) as operator:
            for device in devices:
                operator.enable_device(device)

    def add(self, device: str, words: list[str], setting: str) -> None:
        """Add an instrument as `benchgate add` finds it, with one more setting, and enable it."""
        subprocess.run(self.command("add", *words, "--id", device), check=True, capture_output=True)
        with self.folder.lab_file.open("a", encoding="utf-8") as file:
            file.write(f"{setting}\n")
        self.enable([device])

    def shut_down(self) -> None:
        lock = ProcessLock(self.folder.server_lock)
        if lock.held():
            with self.client(self.operator_token or self.server()["cli_token"]) as operator:
                operator.shutdown(now=True)
        while lock.held():
            time.sleep(0.01)


@contextmanager
def running_lab(
    scratch: Path,
    devices: list[str],
    trace_points: Mapping[str, int] | None = None,
    more_toml: str = "",
) -> Iterator[Lab]:
    """A served lab of enabled hardware whose driver does nothing.

    `trace_points` makes a device's state large.
    """
    lab = Lab(scratch / "lab")
    lab.folder.root.mkdir(parents=True)
    shutil.copy(PROGRAMS / "stage.py", lab.folder.root)
    tables = (
        f'[devices.{device}]\ndriver = "stage:Stage"\nmode = "hardware"\n'
        f"settings.trace_points = {(trace_points or {}).get(device, 0)}\n"
        for device in devices
    )
    lab.folder.lab_file.write_text("".join(tables) + more_toml, encoding="utf-8")
    try:
        lab.enable(devices)
        yield lab
    finally:
        lab.shut_down()


@contextmanager
def simulated_lab(root: Path, lab_toml: str) -> Iterator[Lab]:
    """A lab with no hardware, which is not served until something asks."""
    lab = Lab(root)
    lab.folder.lab_file.write_text(lab_toml, encoding="utf-8")
    try:
        yield lab
    finally:
        lab.shut_down()


def submitting(action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The parameters of `submit_execution`, with a new key and a wait for the final status."""
    return submission(DEVICE, f"stage.{action}", arguments, new_key())


def require_success(record: Mapping[str, Any]) -> None:
    if record["status"] != "succeeded":
        raise RuntimeError(f"A run that was timed did not succeed: {record}")
