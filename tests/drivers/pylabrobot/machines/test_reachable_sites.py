"""A machine says which of its sites a gripper can get to, at every moment that one might try."""

import pytest

from tests.drivers.pylabrobot.machines.examples import (
    CENTRIFUGE,
    CYCLER,
    INCUBATOR,
    PEELER,
    READER,
    SEALER,
    SHAKER,
    state,
)

MOTIONS = [
    (READER, "read_absorbance", "close", "tray"),
    (CYCLER, "run_protocol", "close_lid", "block"),
    (SHAKER, "shake", "lock_plate", "block"),
    (SEALER, "seal", "seal", "tray"),
    (PEELER, "peel", "peel", "tray"),
    (INCUBATOR, "store", "take_in_plate", "tray"),
]
each_motion = pytest.mark.parametrize(
    ("example", "action", "motion", "site"), MOTIONS, ids=[each[1] for each in MOTIONS]
)


def reachable(bench):
    return state(bench)["reachable_sites"]


@each_motion
def test_a_site_is_reachable_on_opening_and_when_a_run_is_over(example, action, motion, site):
    with example.bench() as bench:
        assert reachable(bench) == [site]
        assert bench.run(action, **example.calls[action])["status"] == "succeeded"
        assert reachable(bench) == [site]


@each_motion
def test_a_motion_that_breaks_off_leaves_nothing_reachable(example, action, motion, site):
    with example.bench() as bench:
        instrument = bench.driver.instrument

        async def jam(*_, **__):
            instrument.sealing = True  # What the sealer's sensor would show.
            raise TimeoutError

        setattr(instrument, motion, jam)
        assert bench.run(action, **example.calls[action])["status"] in ("failed", "unknown")
        assert reachable(bench) == []


def test_only_the_bucket_at_the_door_is_reachable():
    with CENTRIFUGE.bench() as bench:
        assert reachable(bench) == []
        for bucket in ("bucket2", "bucket1"):
            bench.run("present", bucket=bucket)
            assert reachable(bench) == [bucket]
        bench.run("spin", **CENTRIFUGE.calls["spin"])
        assert reachable(bench) == []


def test_a_plate_that_a_cancelled_shake_left_locked_is_out_of_reach_until_it_is_unlocked():
    with SHAKER.bench() as bench:
        with bench.hold("stop shaking") as hold:
            run_id = bench.submit("shake", **SHAKER.calls["shake"])
            hold.wait()
            bench.agent.cancel_execution(run_id)
        assert bench.wait(run_id)["status"] == "cancelled"
        assert reachable(bench) == []
        bench.run("unlock_plate")
        assert reachable(bench) == ["block"]
