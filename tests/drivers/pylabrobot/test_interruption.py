"""A cancellation, an e-stop and a SIGKILL, at every boundary of a run's steps."""

from functools import partial

import pytest

from tests.drivers.pylabrobot.rig import (
    FIRMWARE,
    TRIP,
    WELLS,
    correct,
    held_in,
    look,
    motions,
    move,
    succeeds,
    transfer,
    unmet,
    volumes,
)
from tests.support.labs import has_ended, request, until

TWO_TRIPS = {"moves": [move(well, well) for well in WELLS[:9]]}
STEPS = TRIP * 2
BOUNDARIES = [
    ("call", 0, 0),
    *(
        (point, index // 4, index + 1)
        for index, step in enumerate(STEPS)
        for point in (step, f"after {step}")
    ),
]
"""Where the driver is held, how often it passes there first, and how many steps it has begun."""


def interrupted(twin, firmware_log, interrupt, point, skip):
    """One run from a fresh deck: its final record, and the firmware commands that it sent."""
    firmware_log.write_text("")
    correct(twin, "head", tip=False)
    correct(twin, "tips", tip=True)
    correct(twin, "source", volume_ul=200)
    correct(twin, "target", volume_ul=0)
    with twin.hold(point, skip=skip) as hold:
        run_id = twin.submit("transfer_many", **TWO_TRIPS)
        hold.wait()
        interrupt(run_id)
    return twin.wait(run_id), motions(firmware_log)


def test_a_cancellation_at_any_boundary_finishes_the_trip_and_starts_no_other(twin, firmware_log):
    for point, skip, begun in BOUNDARIES:
        record, sent = interrupted(twin, firmware_log, twin.agent.cancel_execution, point, skip)

        trips = -(-begun // 4)
        assert sent == [FIRMWARE[step] for step in TRIP * trips], point
        assert record["status"] == ("succeeded" if trips == 2 else "cancelled"), point
        assert record["device_released"]
        assert not look(twin, "head/1")["tip"]
        assert volumes(twin, "target", ["A1", "A2"]) == [10 * (trips > 0), 10 * (trips > 1)]


def test_an_estop_at_any_boundary_sends_nothing_more(twin, firmware_log):
    def stop(_):
        twin.agent.emergency_stop()

    # Just after a step the kit holds the driver's event loop, and each stop would wait a second.
    for point, skip, begun in [each for each in BOUNDARIES if "after" not in each[0]]:
        record, sent = interrupted(twin, firmware_log, stop, point, skip)

        # The step was past its fence, and its firmware command was withheld.
        assert sent == [FIRMWARE[step] for step in STEPS[: max(begun - 1, 0)]], point
        assert record["status"] == "cancelled", point
        assert not look(twin, "head/1")["uncertain"]
        twin.operator.reset_device("star")


@pytest.mark.parametrize("step", TRIP)
def test_an_estop_in_a_step_lets_it_end_and_leaves_tips_and_liquid_there(twin, firmware_log, step):
    with held_in(twin, FIRMWARE[step]) as arrival:
        run_id = twin.submit("transfer", **transfer())
        arrival()
        (stop,) = twin.agent.emergency_stop()["devices"]
        assert not stop["confirmed"]
        assert firmware_log.read_text().splitlines()[-1].startswith("C0HD")
    record = twin.wait(run_id)

    done = TRIP[: TRIP.index(step) + 1]
    assert motions(firmware_log) == [FIRMWARE[each] for each in done]
    assert record["status"] == ("succeeded" if done == TRIP else "cancelled")
    assert look(twin, "head/8")["volume_ul"] == (50 if step == "aspirate" else 0)
    twin.operator.reset_device("star")
    if done != TRIP:
        assert record["completion_evidence"]["details"]["completed_steps"] == done
        with unmet("channel_free"):
            twin.run("transfer", **transfer())
        correct(twin, "head", tip=False)
    succeeds(twin, "transfer", **transfer())


@pytest.mark.parametrize("stopped", [False, True])
def test_reused_tips_are_discarded_after_the_load_unless_an_estop_follows(
    twin, firmware_log, stopped
):
    moves = [move("A1", well, source="trough") for well in WELLS]
    with held_in(twin, "C0DS") as arrival:
        run_id = twin.submit("transfer_many", moves=moves, reuse_tips="same_source")
        arrival()
        twin.agent.cancel_execution(run_id)
        if stopped:
            twin.agent.emergency_stop()
    record = twin.wait(run_id)

    assert record["status"] == "cancelled"
    assert record["completion_evidence"]["details"]["moves"]["completed"] == list(range(8))
    assert motions(firmware_log) == ["C0TP", "C0AS", "C0DS", *["C0TR"] * (not stopped)]
    assert look(twin, "head/1")["tip"] == stopped


STALLING = '''
import time
from pathlib import Path

from benchgate.drivers.pylabrobot.configured import ConfiguredHandler


def stall():
    Path("stalled").touch()
    time.sleep(600)


class Stalling(ConfiguredHandler):
    """Stalls in the firmware command, or after the step, that the file `stall` names."""

    async def open(self):
        await super().open()
        perform = self.robot.perform

        async def stalling(run, act):
            point = Path("stall").read_text()
            if point == "call":
                stall()
            self.twin.during(point, stall)
            run.progress = lambda fraction, step: step == point and stall()
            await perform(run, act)

        self.robot.perform = stalling
'''
STALLING_LAB = """
[devices.star]
driver = "stalling:Stalling"
mode = "official_simulation"
settings.backend = "star"
settings.deck = "starlet"
settings.firmware_log = "firmware.log"
settings.carriers.tips = { type = "TIP_CAR_480_A00", rails = 1 }
settings.carriers.plates = { type = "PLT_CAR_L5AC_A00", rails = 7 }
labware.tips = { type = "hamilton_96_tiprack_300uL_filter" }
labware.source = { type = "cor_96_wellplate_360uL_Fb", volume_ul = 200 }
labware.target = { type = "cor_96_wellplate_360uL_Fb" }
"""


def has_on_record(lab, run_id, count):
    events = lab.agent.list_events(limit=1000)["events"]
    return sum((e["kind"], e.get("run_id")) == ("step.completed", run_id) for e in events) == count


@pytest.mark.timeout(300)
def test_a_sigkill_at_any_boundary_repeats_no_step_and_offers_no_spent_tip(new_lab):
    lab = new_lab(STALLING_LAB, {"stalling.py": STALLING})
    log, stalled = lab.root / "firmware.log", lab.root / "stalled"
    points = [("call", 0, False)]
    points += [(p, n, p != s) for n, s in enumerate(TRIP, 1) for p in (FIRMWARE[s], s)]

    for well, (point, sent, inside) in zip(WELLS, points, strict=False):
        lab.write("stall", point)
        lab.write("firmware.log", "")
        asked = request("star", "liquid_handler.transfer", point, **transfer([well]))
        run_id = lab.agent.submit_execution(asked)["run_id"]
        until(stalled.exists, point)
        stalled.unlink()
        until(partial(has_on_record, lab, run_id, sent - inside))
        workers = lab.server().children(recursive=True)
        lab.kill_server()
        for worker in workers:
            worker.kill()
        until(lambda: all(map(has_ended, workers)))  # noqa: B023
        lab.agent.close()

        record = lab.agent.submit_execution(asked)
        assert (record["run_id"], record["status"]) == (run_id, "unknown"), point
        assert motions(log) == [FIRMWARE[step] for step in TRIP[:sent]], point
        assert look(lab, "head/1")["uncertain"] == inside, point
        done = sent - inside
        assert volumes(lab, "source", [well]) == [150 if done > 1 else 200], point
        assert volumes(lab, "target", [well]) == [50 if done > 2 else 0], point
        lab.operator.resolve_execution(run_id, "undetermined", "I could not tell.")
        correct(lab, "head", tip=False)

    lab.write("stall", "nowhere")
    record = lab.agent.run(**request("star", "liquid_handler.transfer", **transfer(["H12"])))
    assert record["result"]["tips"] == ["A2"], "eight runs each began to pick up a tip"
