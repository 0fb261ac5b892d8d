"""The 96 head, explicit strokes, and ranges under an operator's rules and in a plan."""

import pytest

from benchgate.testing import Bench
from tests.drivers.pylabrobot.rig import (
    LABWARE,
    PLATE,
    RACK,
    SETTINGS,
    WELLS,
    correct,
    held_in,
    load,
    look,
    move,
    parameter,
    star,
    succeeds,
    unmet,
    volumes,
)
from tests.support.labs import refused

DECK = LABWARE | {
    "more_tips": {"type": RACK},
    "dense": {"type": "biorad_384_wellplate_50uL_Vb"},
    "reservoir": {
        "type": "nest_1_troughplate_195000uL_Vb",
        "volume_ul": 90_000,
        "sample": "buffer",
    },
}
COPY = [move("A1:H12", "A1:H12", 20)]
PICK_UP = {"stroke": "pick_up", "labware": "tips", "channels": [1, 2]}
DRAW = {"stroke": "aspirate", "labware": "source", "wells": "A1,B1", "volume": 50}
GIVE = {"stroke": "dispense", "labware": "target", "wells": "A1,B1", "volume": [20, 30]}
DISCARD = {"stroke": "discard"}


@pytest.fixture(scope="module")
def shared():
    with star(labware=DECK, head96=True) as bench:
        yield bench


@pytest.fixture
def robot(shared):
    fresh = [{"device_id": "star", "name": n, "replace": True} | p for n, p in DECK.items()]
    shared.operator.load_labware(items=fresh)
    return shared


def sent(record):
    counts = record["completion_evidence"]["details"]["command_counts"]
    return {code: count for code, count in counts.items() if code[:3] in ("C0E", "C0A", "C0D")}


def test_a_plate_copy_is_one_trip_in_the_time_that_was_predicted(robot):
    predicted = robot.agent.check_execution(robot.request("transfer_many", moves=COPY))
    before_s = robot.driver.twin.robot_s
    record = succeeds(robot, "transfer_many", moves=COPY)

    assert sent(record) == {"C0EP": 1, "C0EA": 1, "C0ED": 1, "C0ER": 1}
    assert (record["result"]["moves_completed"], record["result"]["trips"]) == (96, 1)
    assert volumes(robot, "target", ["A1", "H12"]) == [20, 20]
    taken_s = robot.driver.twin.robot_s - before_s
    assert taken_s == pytest.approx(predicted["expected_duration_s"], abs=0.2)


def test_a_reservoir_fills_four_quadrants_from_one_aspiration(robot):
    moves = [move("A1", "A1:P24", 15, source="reservoir", target="dense")]
    record = succeeds(robot, "transfer_many", moves=moves, options={"multi_dispense": True})

    assert sent(record) == {"C0EP": 1, "C0EA": 1, "C0ED": 4, "C0ER": 1}
    assert look(robot, "reservoir")["volume_ul"] == 90_000 - 96 * (4 * 15 + 15)
    assert volumes(robot, "dense", ["A1", "B2", "P24"]) == [15] * 3


def test_channels_leave_a_full_rack_for_the_head_and_do_its_work_without_one(robot):
    correct(robot, "more_tips/A1", tip=False)
    succeeds(robot, "transfer_many", moves=[move("A1", "A1")])
    assert "C0EA" in sent(succeeds(robot, "transfer_many", moves=COPY))

    correct(robot, "tips", tip=True, wells={"H12": {"tip": False}})
    assert sent(succeeds(robot, "transfer_many", moves=COPY)) == {"C0AS": 12, "C0DS": 12}


def test_a_full_rack_of_small_tips_is_not_spent_on_a_fraction_of_a_copy(robot):
    load(robot, "more_tips", "hamilton_96_tiprack_10uL_filter")
    correct(robot, "tips/A1", tip=False)
    with unmet("tip_available", "need 96 tips"):
        robot.run("transfer_many", moves=COPY)


def test_the_head_parks_its_tips_and_empties_them_into_the_waste(robot):
    mixed = {"mix_after": 2}
    succeeds(robot, "transfer_many", moves=COPY, reuse_tips="same_wells", options=mixed)
    removal = {"source": "target", "source_well": "A1:H12", "volume": 20}
    record = succeeds(robot, "discard_liquid", **removal, reuse_tips="same_wells")

    assert sent(record) == {"C0EP": 1, "C0EA": 1, "C0ED": 1, "C0ER": 1}
    assert volumes(robot, "target", ["A1", "H12"]) == [0, 0]
    assert "C0EA" in sent(succeeds(robot, "transfer_many", moves=COPY)), "one rack is still fresh"


def test_tips_that_a_stop_leaves_on_the_head_are_cleared_by_an_operator(robot):
    with held_in(robot, "C0EA") as arrival:
        run_id = robot.submit("transfer_many", moves=COPY)
        arrival()
        robot.agent.emergency_stop()
    assert robot.wait(run_id)["status"] == "cancelled"
    robot.operator.reset_device("star")
    with unmet("channel_free", "star/head96 still has tips"):
        robot.run("pipette", strokes=[PICK_UP, DISCARD])

    cleared = robot.operator.run(**robot.request("clear_head"))
    assert (cleared["result"], sent(cleared)) == ({"channels": [], "head96": True}, {"C0ER": 1})


def test_explicit_strokes_are_booked_and_a_returned_tip_is_not_fresh(robot):
    mix = {"stroke": "mix", "labware": "target", "wells": "A1,B1", "volume": 10, "cycles": 2}
    slowly = DRAW | {"options": {"flow_rate": 20}}
    strokes = [PICK_UP, slowly, GIVE, {"stroke": "discard_liquid"}, mix, {"stroke": "return"}]
    record = succeeds(robot, "pipette", strokes=strokes)

    assert record["result"] == {"strokes_completed": 6, "trips": 1, "tips_used": 2}
    assert volumes(robot, "source", ["A1"]) + volumes(robot, "target", WELLS[:2]) == [150, 20, 30]
    assert parameter(record, "C0AS", "as")[0] == 200
    succeeds(robot, "pipette", strokes=[PICK_UP, DISCARD])
    assert [look(robot, f"tips/{well}")["tip"] for well in ("B1", "C1")] == [True, False]


def test_liquid_is_dispensed_with_the_class_that_it_was_drawn_with(robot):
    def speed(drawing, giving):
        strokes = [PICK_UP, DRAW | drawing, GIVE | giving, DISCARD]
        return parameter(succeeds(robot, "pipette", strokes=strokes), "C0DS", "ds")[0]

    viscous = {"options": {"liquid_class": "glycerin"}}
    assert speed(viscous, {}) == speed(viscous, viscous) != speed({}, {})


def test_a_range_where_one_well_is_wanted_is_named_as_the_cause(robot):
    wells = {"source_wells": ["A1:H1"], "target_wells": ["A1"], "volume": 20}
    with refused("invalid_arguments", "takes one well, and not a range"):
        robot.run("transfer", tip_rack="tips", source="source", target="target", **wells)


def test_a_rack_that_only_looks_full_is_said_to_hold_used_tips(robot):
    succeeds(robot, "transfer_many", moves=COPY, tips="tips", reuse_tips="same_wells")
    with unmet("tip_available", "used tips in tips, which must be thrown away"):
        robot.run("transfer_many", moves=COPY, tips="tips")


def test_tips_from_two_racks_make_one_trip(robot):
    more = PICK_UP | {"labware": "more_tips", "channels": [3]}
    result = succeeds(robot, "pipette", strokes=[PICK_UP, more, DISCARD])["result"]
    assert (result["trips"], result["tips_used"]) == (1, 3)


def test_explicit_strokes_drive_the_96_head_by_its_first_well(robot):
    strokes = [{"stroke": "pick_up", "labware": "tips", "head": "head96"}, DRAW | {"wells": "A1"}]
    strokes += [GIVE | {"labware": "dense", "wells": "B2", "volume": 25}, DISCARD]
    succeeds(robot, "pipette", strokes=strokes)
    assert volumes(robot, "dense", ["A1", "B2", "P24"]) == [0, 25, 25]


@pytest.mark.parametrize(
    ("strokes", "code", "message"),
    [
        ([DRAW], "precondition_unmet", "no tips have been picked up"),
        ([PICK_UP, DRAW], "invalid_arguments", "must end with every tip"),
        ([PICK_UP, GIVE, DISCARD], "precondition_unmet", r"strokes\[1\]: channel 1 holds 0 uL"),
        ([PICK_UP, DRAW, {"stroke": "return"}], "precondition_unmet", "still holds 50 uL"),
        ([PICK_UP, DRAW | {"options": {"height": 9}}, DISCARD], "precondition_unmet", "draw air"),
        ([PICK_UP, DRAW | {"channels": [2, 1]}, DISCARD], "invalid_arguments", "in that order"),
        ([PICK_UP, DISCARD | {"wells": "A1"}], "invalid_arguments", "discard takes none"),
    ],
)
def test_strokes_that_cannot_work_are_refused_whole(robot, strokes, code, message):
    with refused(code, message):
        robot.run("pipette", strokes=strokes)


def test_limits_and_budgets_count_every_well_of_a_range_and_each_stroke_once():
    rules = {
        "limits": {"transfer": {"volume": {"max": 60}}},
        "budgets": {"transfer": {"volume": {"max": 1000, "window_s": 3600}}},
    }
    settings = SETTINGS | {"backend": "chatterbox"}
    with Bench("liquid-handler", settings=settings, labware=LABWARE, **rules) as bench:
        with refused("invalid_arguments"):
            bench.run("transfer_many", moves=[move("A1,B1", "A1,B1", [10, 61])])
        with refused("invalid_arguments"):
            bench.run("pipette", strokes=[PICK_UP, DRAW | {"volume": 61}, DISCARD])
        with refused("budget_exceeded"):
            bench.run("transfer_many", moves=COPY)

        succeeds(
            bench, "transfer_many", moves=[move("A1", "A1:H2", 5), move("A2,B2", "A3", [1, 2])]
        )
        succeeds(bench, "pipette", strokes=[PICK_UP, DRAW, GIVE, DISCARD])
        succeeds(bench, "discard_liquid", source="source", source_well="A4:D4", volume=10)
        spent = 16 * 5 + 3 + 2 * 50 + 4 * 10
        assert bench.agent.inspect_device("device")["budgets"][0]["remaining"] == 1000 - spent


def test_a_plan_resumes_within_a_range():
    with star(labware=LABWARE | {"target": {"type": PLATE}}) as bench:
        step = bench.request("transfer_many", moves=[move("A1:H3", "A3:H1", list(range(11, 35)))])
        step = {key: step[key] for key in ("device_id", "capability_id", "arguments")}
        bench.hold("dispense", skip=1).release(OSError())
        paused = bench.agent.submit_plan({"name": "copy", "steps": [step]}, wait_s=25)
        bench.operator.resolve_execution(paused["steps"][0]["run_id"], "not_performed", "I looked.")
        correct(bench, "head", tip=False)

        assert (
            bench.operator.resume_plan(paused["plan_id"], "retry", wait_s=25)["status"]
            == "succeeded"
        )
        assert volumes(bench, "target", ["A3", "A2", "H2", "H1"]) == [11, 19, 26, 34]


def test_a_plan_names_the_single_moves_that_it_left_out_of_a_range():
    with star("mock", backend="chatterbox") as bench:
        step = bench.request("transfer_many", moves=[move("A4", "A4"), move("A1:H2", "A2:H1")])
        step = {key: step[key] for key in ("device_id", "capability_id", "arguments")}
        bench.hold("pick_up_tips").release(OSError())
        paused = bench.agent.submit_plan({"name": "copy", "steps": [step]}, wait_s=25)
        bench.operator.resolve_execution(paused["steps"][0]["run_id"], "not_performed", "I looked.")

        (skipped,) = bench.operator.resume_plan(paused["plan_id"], "skip", wait_s=25)["steps"]
        wells = [(each["source_well"], each["target_well"]) for each in skipped["skipped_moves"]]
        assert (wells[:2], wells[16]) == ([("A4", "A4"), ("A1", "A2")], ("H2", "H1"))
