"""Steps whose outcome is unknown, and the operator's ways out."""

import threading

import pytest

from benchgate.journal.tables import Tables
from benchgate.sdk import Failed
from tests.support.labs import refused
from tests.support.robots import cut_short, moves, volumes

ENDS = ("plate/A1", "head/1", "plate/B1")


def test_effects_commit_step_by_step(robot):
    with robot.hold("dispense") as hold:
        run_id = robot.submit("transfer", moves=moves(("A1", "B1", 30)))
        hold.wait()
        assert volumes(robot.agent, *ENDS) == [70, 30, 30]
        assert robot.agent.get_container("plate")["reserved_by"] == run_id
        with refused("device_busy", "working on device/plate"):
            robot.operator.unload_labware(container_id="plate")
    robot.wait(run_id)
    assert volumes(robot.agent, *ENDS) == [70, 0, 60]
    assert robot.agent.get_container("plate")["reserved_by"] is None


@pytest.mark.parametrize("crash", ["crash_worker", "restart_server"])
def test_a_crash_leaves_the_step_in_flight_uncertain_and_says_what_became_of_each_move(
    robot, crash
):
    with robot.hold("dispense", skip=1) as hold:
        asked = moves(("A1", "A2", 5), ("A1", "B1", 30), ("A1", "B2", 5))
        run_id = robot.submit("transfer", moves=asked)
        hold.wait()
        getattr(robot, crash)()
    outcome = robot.wait(run_id)["completion_evidence"]["details"]["moves"]
    assert outcome == {"completed": [0], "partial": [], "unknown": [1], "not_delivered": [2]}
    for _ in range(2):
        assert volumes(robot.agent, *ENDS, "plate/A2") == [65, (30, 0), (30, 60), 5]
        robot.restart_server()


def test_a_step_that_the_driver_says_it_did_not_perform_changes_nothing(robot):
    robot.hold("aspirate").release(Failed("no liquid was found"))
    record = robot.run("transfer", moves=moves(("A1", "B1", 30)))
    assert (record["status"], record["device_released"]) == ("failed", True)
    assert volumes(robot.agent, *ENDS) == [100, 0, 30]
    with refused("precondition_unmet", "already has a tip"):
        robot.run("transfer", moves=moves(("A1", "B1", 30)))


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("completed", [70, 0, 60]),
        ("not_performed", [70, 30, 30]),
        ("partial", [70, (30, 0), (30, 60)]),
        ("undetermined", [70, (30, 0), (30, 60)]),
    ],
)
def test_each_outcome_releases_the_device_and_settles_only_what_it_tells(robot, outcome, expected):
    robot.operator.resolve_execution(cut_short(robot, "dispense"), outcome, "I looked.")
    for _ in range(2):
        assert volumes(robot.agent, *ENDS) == expected
        assert robot.agent.get_device_state("device")["state"] == "idle"
        assert robot.agent.get_container("plate")["reserved_by"] is None
        robot.restart_server()


def test_a_resolution_reads_its_wells_off_the_loop(robot, monkeypatch):
    run_id, readers, reading = cut_short(robot, "dispense"), set(), Tables.reading

    def noting(tables, **options):
        readers.add(threading.current_thread().name.partition("_")[0])
        return reading(tables, **options)

    monkeypatch.setattr(Tables, "reading", noting)
    robot.restart_server()
    readers.clear()
    robot.operator.resolve_execution(run_id, "completed", "I looked.")
    assert readers == {"computing"}


def test_a_partly_filled_well_has_the_composition_of_what_went_in(robot):
    run_id = cut_short(robot, "dispense")
    corrections = [
        {"container_id": "plate/B1", "volume_ul": 40},
        {"container_id": "head/1", "tip": False},
    ]
    robot.operator.resolve_execution(run_id, "partial", "A third went in.", corrections)
    well = robot.agent.get_container("plate/B1")
    assert (well["volume_ul"], well["uncertain"]) == (40, False)
    assert [(s["fraction"], s.get("concentration")) for s in well["samples"]] == [
        (0.25, 2),
        (0.75, None),
    ]
    entry = robot.agent.trace_sample("plate/B1")["history"][0]
    assert (entry["actor"], entry["note"], entry["run_id"]) == (
        "operator",
        "A third went in.",
        run_id,
    )


def test_a_wrong_correction_resolves_nothing(robot):
    run_id = cut_short(robot, "dispense")
    with refused("precondition_unmet", "at most 100 uL"):
        robot.operator.resolve_execution(
            run_id, "completed", "Full.", [{"container_id": "plate/A1", "volume_ul": 101}]
        )
    assert volumes(robot.agent, *ENDS) == [70, (30, 0), (30, 60)]
    assert robot.agent.get_device_state("device")["state"] == "needs_attention"


def test_a_correction_may_name_the_revision_that_was_seen_before_the_resolution(robot):
    run_id = cut_short(robot, "dispense")
    seen = robot.agent.get_container("plate/B1")["revision"]
    correction = {"container_id": "plate/B1", "volume_ul": 58, "expected_revision": seen}
    robot.operator.resolve_execution(run_id, "completed", "A drop hung.", [correction])
    assert volumes(robot.agent, *ENDS) == [70, 0, 58]
    with refused("revision_conflict"):
        robot.operator.set_container(**correction, note="Again.")


def test_nothing_uses_a_quarantined_well_but_its_neighbours_are_free(robot):
    bare = [{"container_id": "head/1", "tip": False}]
    robot.operator.resolve_execution(cut_short(robot, "dispense"), "undetermined", "Opaque.", bare)
    for action, arguments in (
        ("transfer", {"moves": moves(("B1", "A2", 1))}),
        ("seal", {"plate": "plate"}),
        ("carry", {"plate": "plate", "to": "device", "site": "s2"}),
    ):
        with refused("precondition_unmet", "plate/B1 is uncertain .* set_container"):
            robot.run(action, **arguments)
    assert robot.run("transfer", moves=moves(("A1", "A2", 40)))["status"] == "succeeded"
    with refused("precondition_unmet", "fullest_well_volume = unknown"):
        robot.run("shake")  # It holds 30 uL or 60, and the limit is 50.

    with refused("precondition_unmet", "say its volume_ul"):
        robot.operator.set_container(container_id="plate/B1", sample="dye", note="A guess.")
    robot.operator.set_container(container_id="plate/B1", volume_ul=30, note="Weighed.")
    assert robot.run("shake")["status"] == "succeeded"


def test_a_tip_that_may_have_been_picked_is_not_offered_again(robot):
    bare = [{"container_id": "head/1", "tip": False}]
    robot.operator.resolve_execution(cut_short(robot, "pick up"), "undetermined", "Unsure.", bare)
    robot.run("transfer", moves=moves(("A1", "B1", 30)))
    spots = [robot.agent.get_container(f"tips/{name}") for name in ("A1", "B1")]
    assert [(spot["uncertain"], spot["tip"]) for spot in spots] == [(True, True), (False, False)]


def test_a_plate_that_may_have_moved_takes_both_sites_until_it_is_found(robot):
    run_id = cut_short(robot, "carry", "carry", plate="plate", to="device", site="s2")
    robot.operator.set_container(container_id="plate", lid="closed", note="I covered it.")
    for site in ("s1", "s2"):
        with refused("precondition_unmet", "holds plate"):
            robot.operator.load_labware(device_id="device", name="new", type="plate6", site=site)
    robot.operator.resolve_execution(run_id, "completed", "It is at s2.")
    plate = robot.agent.get_container("plate")
    assert (plate["site"], plate["lid"], plate["uncertain"]) == ("s2", "closed", False)
    robot.operator.load_labware(device_id="device", name="new", type="plate6", site="s1")


@pytest.mark.parametrize(("outcome", "lid"), [("completed", "sealed"), ("not_performed", "open")])
def test_a_call_with_declared_effects_is_a_step_of_its_own(robot, outcome, lid):
    with robot.hold("return") as hold:
        run_id = robot.submit("seal", plate="plate")
        hold.wait()
        robot.restart_server()
    assert robot.agent.get_container("plate")["doubt"]["if_completed"]["lid"] == "sealed"
    robot.operator.resolve_execution(run_id, outcome, "I looked.")
    assert robot.agent.get_container("plate")["lid"] == lid
