import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.drivers.pylabrobot.rig import (
    COLUMN,
    PLATE,
    RACK,
    WELLS,
    correct,
    field,
    load,
    look,
    move,
    star,
    succeeds,
    transfer,
    unmet,
    volumes,
)
from tests.support.labs import refused

FEW_WELLS = ["A1", "B1", "C1", "H1", "A2", "D2"]
FILLED = {well: {"volume_ul": 150, "sample": f"from-{well}"} for well in FEW_WELLS}
REUSES = st.sampled_from(["never", "always"])
WISHES = st.tuples(*[st.sampled_from(FEW_WELLS)] * 2, st.integers(10, 1500))


@pytest.fixture(scope="module")
def mock():
    """Its channels carry 60 uL, so that larger moves are split."""
    with star("mock", backend="chatterbox", max_volume_ul=60) as bench:
        yield bench


def one_by_one(wishes):
    """The moves that can be done in turn, and each well's samples after them, in exact numbers."""
    wells = {well: {f"from-{well}": Fraction(150)} for well in FEW_WELLS}
    possible = []
    for source, target, tenths in wishes:
        volume, there = Fraction(tenths, 10), sum(wells[source].values())
        if volume <= there and sum(wells[target].values()) + volume <= 360:
            possible.append(move(source, target, tenths / 10, "plate", "plate"))
            for sample, amount in list(wells[source].items()):
                wells[source][sample] -= amount * volume / there
                wells[target][sample] = wells[target].get(sample, 0) + amount * volume / there
    return possible, wells


def amounts(bench, address):
    well = look(bench, address)
    return {each["sample_id"]: each["fraction"] * well["volume_ul"] for each in well["samples"]}


def planned(bench, moves, **others):
    steps = bench.agent.check_execution(bench.request("transfer_many", moves=moves, **others))
    return [step["name"] for step in steps["steps"]]


@settings(max_examples=30)
@given(st.lists(WISHES, min_size=8, max_size=24), REUSES)
def test_many_moves_leave_what_the_moves_leave_one_by_one(mock, wishes, reuse):
    moves, expected = one_by_one(wishes)
    load(mock, "plate", PLATE, wells=FILLED)
    correct(mock, "tips", tip=True)

    succeeds(mock, "transfer_many", moves=moves, reuse_tips=reuse)

    for well, samples in expected.items():
        assert volumes(mock, "plate", [well]) == [float(sum(samples.values()))]
        present = {sample: float(amount) for sample, amount in samples.items() if amount}
        assert amounts(mock, f"plate/{well}") == pytest.approx(present, rel=1e-4)


def test_a_chain_of_moves_equals_the_same_transfers_and_takes_one_trip(mock):
    chain = [("A1", "B1"), ("B1", "A2"), ("C1", "B1"), ("A2", "A1"), ("B1", "H1")]
    correct(mock, "tips", tip=True)
    for name in ("plate", "control"):
        load(mock, name, PLATE, wells=FILLED)

    moves = [move(source, target, 55, "plate", "plate") for source, target in chain]
    assert succeeds(mock, "transfer_many", moves=moves)["result"]["trips"] == 1
    for source, target in chain:
        same = {"source": "control", "target": "control", "target_wells": [target]}
        succeeds(mock, "transfer", **transfer([source], 55, **same))

    for well in FEW_WELLS:
        assert amounts(mock, f"plate/{well}") == pytest.approx(amounts(mock, f"control/{well}"))


@pytest.mark.parametrize("reuse", ["never", "same_source"])
def test_the_firmware_never_takes_a_tip_to_two_sources_or_crosses_channels(
    twin, firmware_log, reuse
):
    chance = random.Random(5)
    moves = [move(chance.choice(WELLS[:12]), chance.choice(WELLS), 5) for _ in range(24)]
    succeeds(twin, "transfer_many", moves=moves, reuse_tips=reuse)

    visited, draws = {}, 0
    for line in firmware_log.read_text().splitlines():
        if line.startswith(("C0AS", "C0DS")):
            columns = zip(*(field(line, name) for name in ("tm", "xp", "yp")), strict=True)
            at = {channel: (x, y) for channel, (on, x, y) in enumerate(columns) if on}
            assert len({x for x, _ in at.values()}) == 1
            assert all(at[a][1] - at[b][1] >= 90 * (b - a) for a in at for b in at if a < b)
        if line.startswith("C0TP"):
            visited = {}
        elif line.startswith("C0AS"):
            assert reuse == "same_source" or not visited.keys() & at.keys()
            assert all(visited.setdefault(channel, place) == place for channel, place in at.items())
            draws += len(at)
    assert draws == 24


@pytest.mark.parametrize("seed", range(3))
def test_a_plate_copied_in_any_order_to_any_wells_takes_twelve_trips(idle_twin, seed):
    chance = random.Random(seed)
    moves = list(map(move, chance.sample(WELLS, 96), chance.sample(WELLS, 96)))
    steps = planned(idle_twin, moves)
    stops = min(steps.count("aspirate"), steps.count("dispense"))
    assert (steps.count("pick_up_tips"), stops) == (12, 12)


def test_whole_columns_take_one_stop_each_however_they_are_listed(idle_twin):
    by_row = sorted(WELLS)
    assert len(planned(idle_twin, list(map(move, by_row, by_row)))) == 4 * 12


def test_a_reagent_is_spread_in_one_trip_only_if_tips_may_be_reused(idle_twin):
    moves = [move("A1", well, source="trough") for well in WELLS]
    assert planned(idle_twin, moves).count("pick_up_tips") == 12
    reused = planned(idle_twin, moves, reuse_tips="same_source")
    assert reused == ["pick_up_tips", *["aspirate", "dispense"] * 12, "discard_tips"]


def test_a_volume_above_a_tips_capacity_is_split_evenly(twin):
    record = succeeds(twin, "transfer_many", moves=[move("A1", "A1", 301, source="trough")])

    assert record["result"] == {
        "moves_completed": 1,
        "total_volume": 301,
        "trips": 1,
        "tips_used": 2,
    }
    assert volumes(twin, "target", ["A1"]) == [301]


def test_scattered_tips_are_used_and_then_the_next_rack(twin):
    correct(twin, "tips", tip=False, wells={"A1,C1,H2,B7,B8,D9,E9,H12": {"tip": True}})
    moves = list(map(move, WELLS[:16], WELLS[:16]))
    with unmet("tip_available", "need 16 tips"):
        twin.run("transfer_many", moves=moves)

    load(twin, "spare", RACK, tip=False, wells={"A1:H1": {"tip": True}})
    assert succeeds(twin, "transfer_many", moves=moves)["result"]["trips"] == 2


def test_the_smallest_tips_that_suffice_are_chosen_unless_others_are_named(twin):
    load(twin, "small", "hamilton_96_tiprack_50uL_filter")

    def spent():
        return [not look(twin, f"{rack}/A1")["tip"] for rack in ("small", "tips")]

    for volume, others, expected in [
        (20, {}, [True, False]),
        (60, {}, [False, True]),
        (20, {"tips": RACK}, [False, True]),
        (60, {"tips": "small"}, [True, False]),
    ]:
        succeeds(twin, "transfer_many", moves=[move("A1", "A1", volume)], **others)
        assert spent() == expected
        for rack in ("small", "tips"):
            correct(twin, rack, tip=True)
    with unmet("container_exists", "Choices: tips, small"):
        twin.run("transfer_many", moves=[move("A1", "A1")], tips="large")


def test_every_wrong_well_is_named_at_once(idle_twin):
    with refused("invalid_arguments") as caught:
        idle_twin.run(
            "transfer_many", moves=[move("Z1", "A1"), move("A1", "A1"), move("A1", "A13")]
        )
    paths = [violation["path"] for violation in caught.value.details["violations"]]
    assert paths == [["moves", 0, "source_well"], ["moves", 2, "target_well"]]


def test_a_shortage_in_the_last_move_refuses_the_first(idle_twin):
    with unmet("liquid_present"):
        idle_twin.run("transfer_many", moves=[move("A1", well, 26) for well in COLUMN])


def test_a_move_is_never_split_into_tipfuls_below_the_least_volume():
    with star("mock", backend="chatterbox", min_volume_ul=40, max_volume_ul=50) as bench:
        moves = [move("A1", "A1", 80), move("B1", "B1", 60)]
        with refused("invalid_arguments", r"moves\[1\].volume: .* tipfuls of 40 to 50 uL"):
            bench.run("transfer_many", moves=moves)


def test_moves_that_would_split_without_end_are_refused_quickly(idle_twin):
    with refused("invalid_arguments", "tipfuls"):
        idle_twin.run("transfer_many", moves=[move("A1", "A1", 100_000)] * 1000)


def test_a_long_run_is_checked_off_the_loop_just_as_a_short_one_is(mock):
    load(mock, "plate", PLATE, volume_ul=100)
    correct(mock, "tips", tip=True)
    there, back = (
        [move(a, b, 60, "plate", "plate") for a, b in zip(sources, targets, strict=True)]
        for sources, targets in ((COLUMN, WELLS[8:16]), (WELLS[8:16], COLUMN))
    )
    moves = (there + back) * 64 + there
    with unmet("liquid_present"):
        mock.run("transfer_many", moves=moves + there, reuse_tips="always")

    succeeds(mock, "transfer_many", moves=moves, reuse_tips="always")
    assert volumes(mock, "plate", ["A1", "H2"]) == [40, 160]
