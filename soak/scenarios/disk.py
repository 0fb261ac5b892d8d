"""A disk that fills and empties while clients work. The server's files are stopped from growing."""

import random
import time

import pytest

from soak.scenarios import SIZE
from tests.support.crowd import LAB, PASSING, PUMPS, Crowd, assert_nothing_repeated_or_lost
from tests.support.labs import full_disk


@pytest.mark.timeout(120 + 10 * SIZE)
def test_a_full_disk_repeats_no_effect_and_loses_no_run(new_lab):
    lab, chance = new_lab(LAB), random.Random(1)
    server = lab.server()
    with Crowd(lab, passing={*PASSING, "storage_failed"}).at_work() as crowd:
        for _ in range(SIZE):
            crowd.await_work()
            time.sleep(chance.uniform(0, 0.05))
            with full_disk(lab):
                time.sleep(chance.uniform(0, 0.5))
                assert len(lab.agent.list_devices()) == len(PUMPS)
    assert lab.server() == server
    statuses = assert_nothing_repeated_or_lost(lab, crowd)
    print(f"runs {dict(statuses)}")
    assert statuses["unknown"], "the disk never filled during a run"
