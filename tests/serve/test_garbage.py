import asyncio
import gc
import weakref

import pytest

from benchgate.serve import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def collector_restored():
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.set_threshold(*thresholds)


@pytest.mark.parametrize(
    ("has_runs", "growth", "looks"),
    [
        (False, 1.5, garbage.QUIET_LOOKS),
        (True, 3, garbage.BUSY_LOOKS),
        (True, 1.5, None),
        (False, 1.1, None),
    ],
)
def test_old_garbage_waits_for_a_quiet_lab_but_cannot_grow_without_end(
    monkeypatch, collector_restored, has_runs, growth, looks
):
    blocks, looked = 1000, []
    monkeypatch.setattr(garbage, "LOOK_S", 0)
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)

    async def looks_until_freed():
        nonlocal blocks
        task = asyncio.create_task(garbage.collect_garbage(lambda: looked.append(1) or has_runs))
        await asyncio.sleep(0)
        cycle = Cycle()
        gc.collect()  # It survives, and so is old.
        reference, blocks = weakref.ref(cycle), blocks * growth
        del cycle
        for _ in range(200):
            if reference():
                await asyncio.sleep(0)
        task.cancel()
        return None if reference() else len(looked)

    assert asyncio.run(looks_until_freed()) == looks
