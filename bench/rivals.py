"""What benchgate is compared with. Each peer is installed in an environment of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench import BUILD, PROGRAMS
from bench.child import Caller, Child
from bench.lab import MOVE, require_success, submitting
from bench.mcp_client import McpClient

PEERS = {
    "labwire": (
        "labwire==0.5.0",
        "labwire-mcp==0.5.0",
        "mcp==2.4.1",
        "websockets==16.1.1",
        "uvloop==0.24.0; sys_platform != 'win32'",
    ),
    "labmcp": ("labmcp==0.1.2", "fastmcp==4.2.12", "mcp==2.4.1"),
}


class Labwire(NamedTuple):
    """One process that serves a sensor and some stages, each at a URL of its own."""

    python: Path
    urls: list[str]

    def mcp(self) -> McpClient:
        return McpClient([self.python, "-m", "labwire.mcp", *self.urls])

    def caller(self) -> Caller:
        return Caller([self.python, PROGRAMS / "labwire_caller.py", *self.urls])


def baseline() -> McpClient:
    return McpClient([sys.executable, PROGRAMS / "baseline_server.py"])


def submit_and_poll(client: McpClient) -> None:
    """One command on the baseline, to its result."""
    request = submitting("move", MOVE)["request"]
    record = client.call("submit_execution", {"request": request})["data"]
    while record["status"] == "accepted":
        record = client.call("get_execution", {"run_id": record["run_id"]})["data"]
    require_success(record)


def labmcp() -> McpClient | None:
    if python := _installed("labmcp"):
        return McpClient([python, PROGRAMS / "labmcp_server.py"], FASTMCP_CHECK_FOR_UPDATES="off")
    return None


@contextmanager
def labwire(stages: int) -> Iterator[Labwire | None]:
    """None, like `labmcp`, if it cannot be installed."""
    if python := _installed("labwire"):
        with Child([python, PROGRAMS / "labwire_server.py", str(stages)]) as server:
            yield Labwire(python, server.receive())
    else:
        yield None


@cache
def _installed(peer: str) -> Path | None:
    """The Python of the peer's environment, or None, with the cause on standard error."""
    home, pins = BUILD / "peers" / peer, "\n".join(PEERS[peer])
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    receipt = home / "installed.txt"
    if receipt.exists() and receipt.read_text() == pins:
        return python
    print(f"Installing {peer} in {home}", file=sys.stderr)
    try:
        _run(_peer_python(), "-m", "venv", "--clear", home)
        _run(python, "-m", "pip", "install", "--quiet", *PEERS[peer])
    except OSError as error:
        print(f"{peer} is not measured: {error}", file=sys.stderr)
        return None
    receipt.write_text(pins)
    return python


def _peer_python() -> str:
    """labwire needs Python 3.12, and labmcp is given the same."""
    if named := os.environ.get("BENCH_PEER_PYTHON"):
        return named
    if sys.version_info >= (3, 12):
        return sys.executable
    for found in filter(None, map(shutil.which, ("python3.13", "python3.12"))):
        if subprocess.run([found, "-V"], capture_output=True).returncode == 0:  # A shim may not.
            return found
    raise OSError("it needs Python 3.12 or later. Put one on PATH or in BENCH_PEER_PYTHON.")


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr.strip() or done.stdout.strip())
