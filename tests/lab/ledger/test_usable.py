"""Going on with a well that is uncertain, as long as the work fits both of its possible states."""

import pytest

from tests.drivers.pylabrobot import rig
from tests.support.command import cli
from tests.support.labs import refused
from tests.support.robots import TWO_ROBOTS, cut_short, moves, stalled, transfer, volumes

BARE = [{"container_id": "head/1", "tip": False}]


def leave_uncertain(robot, point, move, outcome="undetermined"):
    run_id = cut_short(robot, point, moves=moves(move))
    robot.operator.resolve_execution(run_id, outcome, "I cannot tell.", BARE)


def allow(robot, container_id="plate", usable=True):
    robot.operator.set_container(container_id=container_id, usable=usable, note="There is plenty.")


def test_draws_are_checked_against_the_emptier_state_and_entered_in_both(robot):
    leave_uncertain(robot, "aspirate", ("A1", "A2", 30))
    with refused("precondition_unmet", "plate/A1 is uncertain .* usable=true"):
        robot.run("transfer", moves=moves(("A1", "A2", 10)))
    allow(robot, "plate/A1")
    assert robot.run("transfer", moves=moves(("A1", "A2", 10)))["status"] == "succeeded"
    robot.restart_server()
    assert volumes(robot.agent, "plate/A1", "plate/A2", "head/1") == [(90, 60), 10, 0]
    with refused("precondition_unmet", "may have only 60 uL, and 61 uL is needed"):
        robot.run("transfer", moves=moves(("A1", "A3", 61)))
    with refused("precondition_unmet", "may have room for only 10 uL"):
        robot.run("transfer", moves=moves(("B1", "A1", 11)))
    allow(robot, usable=False)
    with refused("precondition_unmet", "plate/A1 is uncertain"):
        robot.run("transfer", moves=moves(("A1", "A2", 1)))


def test_a_constraint_must_hold_in_both_states(robot):
    robot.run("transfer", moves=moves(("A1", "A2", 40), ("A1", "A3", 20)))
    leave_uncertain(robot, "dispense", ("A3", "B1", 20))
    allow(robot)
    assert robot.run("shake")["status"] == "succeeded"  # B1 has 30 uL or 50, and the limit is 50.
    robot.run("transfer", moves=moves(("A1", "B1", 1)))
    with refused("precondition_unmet", "fullest_well_volume = 51"):
        robot.run("shake")


def test_liquid_of_uncertain_composition_carries_its_doubt_and_loses_no_sample(robot):
    leave_uncertain(robot, "dispense", ("A1", "B1", 30))
    allow(robot)
    robot.run("transfer", moves=moves(("B1", "A2", 10)))
    doubt = robot.agent.get_container("plate/A2")["doubt"]
    states = [doubt[key] for key in ("before", "if_completed")]
    assert [{s["sample_id"]: s["fraction"] for s in each["samples"]} for each in states] == [
        {"water": 1},
        {"water": 0.5, "dye": 0.5},
    ]
    assert volumes(robot.agent, "plate/B1", "plate/A2", "head/1") == [(20, 50), (10, 10), 0]
    places = robot.agent.trace_sample(sample_id="dye")["locations"]
    assert [each["uncertain"] for each in places if each["address"].endswith("A2")] == [True]
    with refused("precondition_unmet", "say its samples"):
        robot.operator.set_container(container_id="plate/A2", volume_ul=10, note="Weighed.")


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [("completed", (95, 65)), ("not_performed", (100, 70)), ("undetermined", (100, 65))],
)
def test_a_second_interrupted_step_forgets_no_possible_state(robot, outcome, expected):
    leave_uncertain(robot, "aspirate", ("A1", "A2", 30))
    allow(robot)
    leave_uncertain(robot, "aspirate", ("A1", "A2", 5), outcome)
    if outcome == "undetermined":
        others = robot.agent.get_container("plate/A1")["doubt"]["other_outcomes"]
        assert sorted(each["volume_ul"] for each in others) == [65, 70]
        with refused("precondition_unmet", "plate/A1 is uncertain"):
            robot.run("transfer", moves=moves(("A1", "A2", 1)))
        allow(robot)
    assert volumes(robot.agent, "plate/A1") == [expected]
    assert robot.run("transfer", moves=moves(("A1", "A2", 65)))["status"] == "succeeded"


def test_a_star_goes_on_drawing_from_a_source_that_an_interrupted_run_drew_from():
    with rig.star() as star:
        with star.hold("aspirate") as hold:
            run_id = star.submit("transfer", **rig.transfer(["A1"], 160))
            hold.wait()
            star.restart_server()
        star.operator.resolve_execution(run_id, "undetermined", "I cannot tell.")
        rig.correct(star, "head", tip=False)
        rig.correct(star, "source", usable=True)
        rig.succeeds(star, "transfer", **rig.transfer(["A1"], 25))
        assert volumes(star.agent, "source/A1", "target/A1") == [(175, 15), 25]


def test_a_tip_that_may_be_there_cannot_be_made_usable(robot):
    leave_uncertain(robot, "pick up", ("A1", "A2", 5))
    with refused("precondition_unmet", "say its tip"):
        allow(robot, "tips")


def test_the_command_makes_a_well_usable_and_it_is_still_shown_with_both_volumes(new_lab):
    lab = new_lab(TWO_ROBOTS)
    with stalled(lab, "aspirate", transfer("left", ("A1", "B1", 5))) as run_id:
        lab.kill_server()
    bare = [{"container_id": "left/head/1", "tip": False}]
    lab.operator.resolve_execution(run_id, "undetermined", "I cannot tell.", bare)
    assert cli(lab, "correct", "007/A1", "usable=true", "--note", "Plenty.").returncode == 0
    lab.agent.run(**transfer("left", ("A1", "B1", 10)))
    for container in ("007", "007/A1"):
        shown = cli(lab, "containers", container).stdout
        assert "UNCERTAIN but usable: 40 uL of dye, or else 35 uL of dye" in shown
