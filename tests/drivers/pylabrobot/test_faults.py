"""Each way in which PyLabRobot's trackers go wrong, provoked in the real library."""

import asyncio

import pytest

from tests.drivers.pylabrobot.rig import (
    COLUMN,
    WELLS,
    correct,
    look,
    motions,
    move,
    raising,
    succeeds,
    transfer,
    unmet,
    volumes,
)
from tests.support.labs import refused


def item(bench, address):
    return bench.driver.robot.deck.item(look(bench, address)["container_id"])


def channel(bench, number):
    return bench.driver.robot.handler.head[number - 1]


def resolve(bench, record, outcome):
    bench.operator.resolve_execution(record["run_id"], outcome, "I looked.")


def assert_that_work_goes_on_with_true_trackers(bench):
    before = volumes(bench, "source", COLUMN)
    correct(bench, "head", tip=False)
    succeeds(bench, "transfer", **transfer(volume=5))

    assert volumes(bench, "source", COLUMN) == [volume - 5 for volume in before]
    for address in (f"{plate}/{well}" for plate in ("source", "target") for well in COLUMN):
        tracker = item(bench, address).tracker
        assert tracker.volume == tracker.pending_volume == look(bench, address)["volume_ul"]
    for spot in (f"tips/{well}" for well in WELLS[:24]):
        assert item(bench, spot).tracker.has_tip == look(bench, spot)["tip"]


FRONT_END = {
    "aspirate without a tip": ("aspirate", "tip_mounted", lambda b: channel(b, 3).clear()),
    "a spot is empty": (
        "pick_up_tips",
        "tip_available",
        lambda b: item(b, "tips/C1").tracker.clear(),
    ),
    "a channel has a tip": (
        "pick_up_tips",
        "channel_free",
        lambda b: channel(b, 3).add_tip(item(b, "tips/C1").make_tip()),
    ),
    "a well is short": (
        "aspirate",
        "liquid_present",
        lambda b: item(b, "source/C1").tracker.set_volume(10),
    ),
    "a tip would overflow": (
        "aspirate",
        "room_available",
        lambda b: channel(b, 3).get_tip().tracker.set_volume(350),
    ),
    "a well is full": (
        "dispense",
        "room_available",
        lambda b: item(b, "target/C1").tracker.set_volume(350),
    ),
    "a tip is empty": (
        "dispense",
        "liquid_present",
        lambda b: channel(b, 3).get_tip().tracker.set_volume(0),
    ),
}
"""The ledger refuses each of these itself, so a tracker is falsified just before the step."""


@pytest.mark.parametrize(("step", "precondition", "falsify"), FRONT_END.values(), ids=FRONT_END)
def test_a_refusal_of_the_front_end_sent_nothing_and_its_dirt_is_wiped(
    twin, firmware_log, step, precondition, falsify
):
    with twin.hold(step) as hold:
        run_id = twin.submit("transfer", **transfer())
        hold.wait()
        falsify(twin)
    record = twin.wait(run_id)

    done = ["pick_up_tips", "aspirate", "dispense"]
    done = done[: done.index(step)]
    assert (record["status"], record["error"]["code"]) == ("failed", "precondition_unmet")
    details = {"precondition": precondition, "step": step, "completed_steps": done}
    assert record["error"]["details"] == details
    assert len(motions(firmware_log)) == len(done), "there is no clean-up motion"
    assert volumes(twin, "source", COLUMN) == [150 if step == "dispense" else 200] * 8
    assert_that_work_goes_on_with_true_trackers(twin)


def test_any_error_before_the_back_end_is_a_failure_and_not_a_doubt(twin):
    with twin.hold("aspirate") as hold:
        run_id = twin.submit("transfer", **transfer())
        hold.wait()
        twin.driver.robot.handler._setup_finished = False
    record = twin.wait(run_id)
    twin.driver.robot.handler._setup_finished = True

    assert (record["status"], record["device_released"]) == ("failed", True)
    assert record["error"]["details"]["exception_type"] == "RuntimeError"
    assert not look(twin, "source/A1")["uncertain"]


BACK_END = {
    "TimeoutError": lambda twin: twin.during("C0AS", raising(TimeoutError("/secret/path"))),
    "STARFirmwareError": lambda twin: twin.fail("C0AS", "er01/30"),
    "ChannelizedError": lambda twin: twin.fail("C0AS", "er99/00 P306/70"),
    "CancelledError": lambda twin: twin.during("C0AS", raising(asyncio.CancelledError())),
}


@pytest.mark.parametrize("error", BACK_END)
def test_an_error_in_the_back_end_leaves_doubt_whatever_the_trackers_say(twin, firmware_log, error):
    BACK_END[error](twin.driver.twin)
    record = twin.run("transfer", **transfer())

    assert (record["status"], record["device_released"]) == ("unknown", False)
    details = record["error"]["details"]
    assert (details["exception_type"], details["step"]) == (error, "aspirate")
    assert details["completed_steps"] == ["pick_up_tips"]
    assert "secret" not in str(record)
    if error == "ChannelizedError":
        assert details["channels"] == {"3": "TooLittleLiquidError"}
    assert all(look(twin, f"source/{well}")["uncertain"] for well in COLUMN)
    assert motions(firmware_log) == ["C0TP", "C0AS"]
    with unmet("certain"):
        twin.run("tracked_volumes", labware="source", wells=["A1"])

    resolve(twin, record, "completed")
    assert volumes(twin, "source", COLUMN) == [150] * 8
    assert_that_work_goes_on_with_true_trackers(twin)


def test_a_failed_pick_up_leaves_head_and_spots_uncertain_until_they_are_corrected(twin):
    twin.driver.twin.during("C0TP", raising(OSError()))
    record = twin.run("transfer", **transfer())

    assert record["status"] == "unknown"
    assert look(twin, "head/1")["uncertain"]
    assert look(twin, "tips/H1")["uncertain"]
    with refused("device_busy", "benchgate resolve"):
        twin.run("transfer", **transfer())
    resolve(twin, record, "undetermined")
    with unmet("certain", "set_container on star/head, with tip: false"):
        twin.run("transfer", **transfer())

    correct(twin, "head", tip=False)
    assert succeeds(twin, "transfer", **transfer(["A1"]))["result"]["tips"] == ["A2"]


def test_after_a_failed_tip_drop_a_resubmission_is_refused_before_any_motion(twin, firmware_log):
    twin.driver.twin.fail("C0TR", "er99/00 P102/00")
    record = twin.run("transfer", **transfer())
    with refused("device_busy"):
        twin.run("transfer", **transfer())
    resolve(twin, record, "not_performed")
    with unmet("channel_free", "clear_head"):
        twin.run("transfer", **transfer())
    with unmet("channel_free"):
        twin.run("move_plate", labware="target")

    assert motions(firmware_log) == ["C0TP", "C0AS", "C0DS", "C0TR"]


def test_only_an_operator_can_have_the_robot_discard_what_is_on_its_head(twin, firmware_log):
    twin.driver.twin.during("C0DS", raising(OSError()))
    resolve(twin, twin.run("transfer", **transfer(["A1", "B1"])), "not_performed")
    twin.restart_server()
    with refused("forbidden"):
        twin.run("clear_head")

    assert twin.operator.run(**twin.request("clear_head"))["result"] == {"channels": [1, 2]}
    assert motions(firmware_log)[-1] == "C0TR"
    with unmet("tip_mounted"):
        twin.operator.run(**twin.request("clear_head"))
    succeeds(twin, "transfer", **transfer())


def test_a_fault_in_move_4_of_10_gives_each_move_its_outcome(twin):
    chain = [move(WELLS[i], WELLS[i + 1], target="source") for i in range(10)]
    twin.hold("dispense", skip=3).release(OSError())
    record = twin.run("transfer_many", moves=chain)

    assert record["completion_evidence"]["details"]["moves"] == {
        "completed": [0, 1, 2],
        "partial": [],
        "unknown": [3],
        "not_delivered": [4, 5, 6, 7, 8, 9],
    }
