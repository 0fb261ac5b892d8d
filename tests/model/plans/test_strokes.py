from decimal import Decimal

import pytest

from benchgate.model.plans.strokes import Strokes

PICK = {"stroke": "pick_up", "labware": "tips", "wells": "A1,B1"}
DISCARD, WAIT = {"stroke": "discard"}, {"stroke": "wait", "seconds": 5}


def draw(volume, wells="A1,B1"):
    return {"stroke": "aspirate", "labware": "from", "wells": wells, "volume": volume}


def give(volume, wells):
    return {"stroke": "dispense", "labware": "to", "wells": wells, "volume": volume}


def test_a_load_is_drawn_again_for_what_it_owes_and_its_excess():
    strokes = Strokes([PICK, draw(60), give(20, "A1,B1"), WAIT, give([30, 35], "A2,B2"), DISCARD])
    assert [(m["source_well"], m["target_well"], m["volume"]) for m in strokes.moves] == [
        *(("A1", "A1", 20), ("B1", "B1", 20), ("A1", "A2", 30), ("B1", "B2", 35))
    ]
    second = {"channels": [2]}
    assert strokes.remaining({3: Decimal(35)}) == [
        PICK | second | {"wells": "B1"},
        draw([40], "B1") | second,
        WAIT,
        give([35], "B2") | second,
        DISCARD | second,
    ]


def test_a_wait_is_over_only_once_the_dispense_after_it_has_been_made():
    loads = [each for wells in ("A1,B1", "A2,B2") for each in (WAIT, draw(9), give(9, wells))]
    rest = Strokes([PICK, *loads, DISCARD]).remaining({2: Decimal(9), 3: Decimal(9)})
    assert [each["stroke"] for each in rest] == [
        "pick_up",
        "wait",
        "aspirate",
        "dispense",
        "discard",
    ]


def test_each_cycle_of_a_mix_is_a_move():
    strokes = Strokes([PICK, draw(9) | {"stroke": "mix", "cycles": 3}, DISCARD])
    assert len(strokes.moves) == 6
    rest = strokes.remaining({4: Decimal(9), 5: Decimal(9)})
    assert rest == [PICK, draw([9, 9]), draw([9, 9]) | {"stroke": "dispense"}, DISCARD]


@pytest.mark.parametrize(
    "middle",
    [
        [draw(9), draw(9, "A2,B2"), give(18, "A1,B1")],
        [draw(9), give(9, "A1,B1"), draw(9), {"stroke": "discard_liquid"}],
        [draw(9, "A1"), give(9, "A1,B1")],
        [give(9, "A1,B1")],
        [draw("much"), None],
    ],
)
def test_strokes_whose_moves_would_not_tell_what_is_left_have_none(middle):
    with pytest.raises(ValueError, match=r"^(it|some|they|zip)"):
        Strokes([PICK, *middle, DISCARD])
