import asyncio
import gc
import platform
import subprocess
import sys
import weakref

import pytest

from benchgate.lab.runs.live import LiveRun
from benchgate.model.ledger.draft import Draft
from benchgate.serve import garbage
from benchgate.testing import Bench


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def collector_restored():
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.callbacks.remove(garbage._before_pass)
    gc.set_threshold(*thresholds)


LARGE = 2 * garbage.SMALL_HEAP


@pytest.mark.parametrize(
    ("busy_with", "growth", "looks"),
    [
        ("runs", garbage.SMALL_HEAP, 1),
        (None, LARGE, garbage.QUIET_POLLS),
        ("runs", LARGE, None),
        ("commits", LARGE, None),
        ("runs", 2 * garbage.RUNAWAY_GROWTH, garbage.RUNAWAY_POLLS),
        (None, garbage.GROWTH, None),
    ],
)
def test_a_long_pass_waits_for_a_quiet_lab_but_garbage_cannot_grow_without_end(
    monkeypatch, collector_restored, busy_with, growth, looks
):
    blocks, looked = 1000, []
    monkeypatch.setattr(garbage, "POLL_S", 0)
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)

    async def looks_until_freed():
        nonlocal blocks
        task = asyncio.create_task(
            garbage.collect_garbage(
                lambda: looked.append(1) or busy_with == "runs",
                lambda: len(looked) + 1 if busy_with == "commits" else 0,
            )
        )
        await asyncio.sleep(0)
        cycle = Cycle()
        gc.collect()  # It survives, and so is old.
        reference, blocks = weakref.ref(cycle), blocks + growth
        del cycle
        for _ in range(1000):
            if reference():
                await asyncio.sleep(0)
        task.cancel()
        return None if reference() else len(looked)

    assert asyncio.run(looks_until_freed()) == looks


FREEING = """
import asyncio, psutil
from benchgate.serve import garbage

garbage.POLL_S = 0.01
pieces = [b"x" * size for size in (60_000, 1000) * 1000]
del pieces[::2]  # The small ones keep the heap from shrinking at its end.
memory = psutil.Process().memory_info
held = memory().rss

async def until_freed():
    task = asyncio.create_task(garbage.collect_garbage(lambda: False, lambda: 1))
    while held - memory().rss < 30 * 2**20:
        await asyncio.sleep(0.01)

asyncio.run(until_freed())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators give it back.")
def test_memory_that_large_work_has_freed_goes_back_to_the_system():
    """It has a process of its own, since the heap of this one depends on the earlier tests."""
    assert subprocess.run([sys.executable, "-c", FREEING], timeout=30).returncode == 0


def test_runs_and_sheets_are_freed_without_a_pass():
    """A busy lab makes no full pass, so whatever is in a cycle stays in its memory."""
    vial = {"vial": {"type": "container.vial.example"}}
    heater = {"heater": {"driver": "demo-heater"}}
    with Bench("demo-dispenser", labware=vial, beside=heater) as bench:
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            for volume_ul in (5, 6):
                text = f"Labware,Sample,Volume (uL)\nvial,dye,{volume_ul}"
                assert bench.operator.import_contents(text=text)["changes"]
                bench.agent.run(
                    "heater", "demo_heater.hold", {"target_celsius": 37, "duration_s": 0.01}
                )
            gc.collect()
            kinds = {type(each) for each in gc.garbage}
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
    assert kinds.isdisjoint({Draft, LiveRun})
