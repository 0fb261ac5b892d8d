"""A STAR's heads, and what stands beside the labware that they go down to."""

from contextlib import nullcontext

import pytest

from tests.drivers.pylabrobot.rig import PLATE, RACK, SETTINGS, load, move, star, succeeds, unmet

DEEP, SHORT = "cor_96_wellplate_2mL_Vb", "hamilton_96_tiprack_10uL_filter"
CARRIERS = {
    "tips": SETTINGS["carriers"]["tips"],
    "near": {"type": "PLT_CAR_L5AC_A00", "rails": 7},
    "far": {"type": "PLT_CAR_L5AC_A00", "rails": 13},
}
DECK = {
    "short": {"type": SHORT, "site": "tips-1"},
    "long": {"type": RACK, "site": "tips-2"},
    "source": {"type": PLATE, "site": "far-1", "volume_ul": 100},
    "target": {"type": PLATE, "site": "far-2"},
}


def check(bench, rack, **head):
    strokes = [
        {"stroke": "pick_up", "labware": rack, **(head or {"head": "head96"})},
        {"stroke": "aspirate", "labware": "source", "wells": "A1", "volume": 5},
        {"stroke": "discard"},
    ]
    return bench.agent.check_execution(bench.request("pipette", strokes=strokes))


def test_the_96_head_does_not_go_down_beside_what_is_higher_than_its_tips():
    with star(labware=DECK, carriers=CARRIERS, head96=True) as bench:
        load(bench, "deep", DEEP, site="far-4")
        check(bench, "short")

        load(bench, "deep", DEEP, site="near-1")
        with unmet("way_clear", "head96 could strike deep .* beside long"):
            check(bench, "long")

        load(bench, "target", DEEP, site="far-2")
        load(bench, "deep", PLATE, site="near-1")
        check(bench, "long")
        check(bench, "short", channels=[1])
        with unmet("way_clear", "head96 could strike target .* beside source"):
            check(bench, "short")

        load(bench, "deep", DEEP, site="near-1")
        copy = {"moves": [move("A1:H12", "A1:H12", 20)], "tips": "long"}
        said = bench.agent.check_execution(bench.request("transfer_many", **copy))["unchecked"]
        assert "the channels do its work" in " ".join(said)
        assert succeeds(bench, "transfer_many", **copy)["result"]["trips"] == 12


@pytest.mark.parametrize("measured", [{"head96_rise_mm": 20}, {"head96_overhang_mm": 15}])
def test_a_head_that_the_lab_has_measured_passes_what_it_clears(measured):
    deck = DECK | {"target": {"type": DEEP, "site": "far-2"}}
    with star(labware=deck, carriers=CARRIERS, head96=True, **measured) as bench:
        assert len(check(bench, "short")["steps"]) == 3


@pytest.mark.parametrize("pitch_mm", [9, 36])
def test_only_a_wide_channel_is_kept_from_a_tube_beside_a_trough(pitch_mm):
    deck = {
        "tips": {"type": RACK},
        "trough": {"type": "hamilton_1_trough_60mL_Vb", "site": "troughs-2"},
        "tube": {"type": "eppendorf_tube_1500uL_Vb", "site": "tubes-10", "volume_ul": 100},
    }
    mix = {"tip_rack": "tips", "labware": "tube", "wells": ["A1"], "volume": 50, "cycles": 1}
    outcome = unmet("way_clear", "a channel could strike trough") if pitch_mm > 9 else nullcontext()
    with star(labware=deck, channels=2, channel_pitch_mm=pitch_mm) as bench, outcome:
        succeeds(bench, "mix", **mix)
