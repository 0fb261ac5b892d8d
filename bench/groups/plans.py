"""A long plan against as many calls, and how the check of a worklist scales.

A plan from `submit_plan` to its end, with its rehearsal, through `benchgate mcp`. A worklist from
its text to its forecast, with the refills of tips that it needs. PyLabRobot's simulator takes
minutes over 10,000 rows, so it is timed on a few, a row at a time, and the times for one row are
compared.
"""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import rivals
from bench.lab import DEVICE, MOVE, require_success, running_lab, simulated_lab, submitting
from bench.mcp_client import McpClient
from bench.report import Comparison, Cost, Speed
from bench.star import LAB, directly, scattered_rows
from bench.timing import medians, timed
from benchgate import Client

TITLE = "Plans and worklists"

STEPS = 1000


def measure(scratch: Path) -> Iterator[Comparison]:
    yield from _long_plan(scratch)
    yield from _worklists(scratch)


def _long_plan(scratch: Path) -> Iterator[Comparison]:
    with running_lab(scratch, [DEVICE]) as lab, lab.mcp() as ours, rivals.baseline() as baseline:
        ours.greet()
        baseline.greet()

        def submit() -> None:
            baseline.call("submit_execution", {"request": submitting("move", MOVE)["request"]})

        ways = {
            "ours": lambda: _run_plan(ours),
            "baseline, a call each": lambda: [submit() for _ in range(STEPS)],
            "baseline, each to its result": lambda: [
                rivals.submit_and_poll(baseline) for _ in range(STEPS)
            ],
        }
        times = medians({name: timed(work, 1) for name, work in ways.items()}, rounds=3)
    plan_s = times.pop("ours")
    for rival, rival_s in times.items():
        yield Comparison(f"{STEPS:,} steps as one plan", plan_s, rival, rival_s, Speed(2))


def _run_plan(host: McpClient) -> None:
    step = {"device_id": DEVICE, "capability_id": "stage.move", "arguments": MOVE}
    plan = {"name": "bench", "steps": [step] * STEPS}
    require_success(host.call("submit_plan", {"plan": plan, "wait_s": 25})["data"])


def _worklists(scratch: Path) -> Iterator[Comparison]:
    with simulated_lab(scratch, LAB) as lab, lab.client() as agent, asyncio.Runner() as runner:
        checks = {rows: timed(_checking(agent, rows), 1) for rows in (1000, 10_000)}
        times = medians(checks | {1: directly(runner, ["A1"])}, rounds=5)
    yield Comparison("Checking 10,000 rows", times[10_000], "1,000", times[1000], Cost(12))
    rival = "a row on PyLabRobot's STAR simulator"
    yield Comparison(
        "Checking one of a worklist's 10,000 rows",
        times[10_000] / 10_000,
        rival,
        times[1],
        Speed(20),
    )


def _checking(agent: Client, rows: int) -> Callable[[], None]:
    text = scattered_rows(rows)

    def check() -> None:
        checked = agent.check_worklist(device_id="star", text=text)
        if not checked["ok"] or checked["move_count"] != rows:
            raise RuntimeError(f"A check that was timed did not pass: {checked['problems']}")

    return check
