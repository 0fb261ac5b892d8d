"""Resident memory at rest, with one MCP host connected and one run done.

The total is a sum, so it counts shared pages more than once.
"""

from collections.abc import Iterator
from pathlib import Path

import psutil

from bench import rivals
from bench.lab import DEVICE, MOVE, require_success, running_lab, submitting
from bench.report import Comparison, Cost, megabytes
from benchgate.platform import ProcessLock

TITLE = "Idle memory"


def measure(scratch: Path) -> Iterator[Comparison]:
    with running_lab(scratch, [DEVICE]) as lab, lab.mcp() as ours, rivals.baseline() as baseline:
        for client in (ours, baseline):
            client.greet()
        require_success(ours.call("submit_execution", submitting("move", MOVE))["data"])
        rivals.submit_and_poll(baseline)
        theirs = _resident(baseline.process.pid)
        server = _resident(lab.server()["pid"])
        worker = _resident(ProcessLock(lab.folder.device_lock(DEVICE)).owner())
        children = psutil.Process(lab.server()["pid"]).children(recursive=True)
        whole = server + sum(_resident(each.pid) for each in (ours.process, *children))
    yield Comparison("The server's idle memory", server, "baseline", theirs, Cost(1.5), megabytes)
    yield Comparison("A light worker", worker, "baseline", theirs, Cost(0.5), megabytes)
    yield Comparison("Server, workers and relay", whole, "baseline", theirs, None, megabytes)


def _resident(pid: int | None) -> int:
    if pid is None:
        raise RuntimeError("The process to be measured is not running.")
    return psutil.Process(pid).memory_info().rss
