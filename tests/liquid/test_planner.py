"""The planner alone, with heads that no bundled driver has."""

import random
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from benchgate.drivers.pylabrobot.definitions import library_types
from benchgate.liquid import Calibration, Equipment, Head, Planner, Technique, wells_in
from benchgate.model.ranges import BadRange, count_wells, single_moves
from benchgate.model.refusal import Refusal
from benchgate.sdk import Containers, LabwareType, Tip, Transfer, Well

PLATE, DENSE = "cor_96_wellplate_2mL_Vb", "biorad_384_wellplate_50uL_Vb"
WELLS = wells_in("A1:H12")
STAR = Head(name="head", rows=8)
SINGLE = Head(name="single", rows=1)
MULTI = Head(name="multi", rows=8, independent=False)
PARTIAL = Head(name="multi", rows=8, independent=False, partial=True)
HEAD96 = Head(name="head96", rows=8, columns=12, independent=False)


def planned(heads, moves, reuse="never", **options):
    """The steps, and the deck once the ledger has taken all their effects."""
    deck, types = Containers.imagined("robot"), library_types()
    for head in heads:
        kind = LabwareType(type_id=head.name, kind="head", rows=head.rows, columns=head.columns)
        deck.imagine(head.name, kind)
    for number in range(6):
        rack = deck.imagine(f"tips{number}", types["hamilton_96_tiprack_300uL_filter"])
        deck.put(replace(deck.find(rack).labware, untouched=Well(tip=Tip(Decimal(300)))))
    deck.imagine("a", types[PLATE], 1000, "a")
    deck.imagine("b", types[PLATE], 500, "b")
    deck.imagine("dense", types[DENSE])
    deck.imagine("tube", types["eppendorf_tube_1500uL_Vb"], 100)
    deck.imagine("reservoir", types["nest_1_troughplate_195000uL_Vb"], 100_000, "water")
    calibration = Calibration(min_ul=Decimal(1), max_ul=Decimal(300))
    equipment = Equipment(
        heads=heads,
        calibrate=lambda *_: calibration,
        origin=lambda _: None,
        tip_change_s=8,
        travel_s=7,
    )
    steps = Planner(deck, equipment, Technique(**options)).transfer_many(moves, None, reuse)
    for effect in (effect for step in steps for effect in step.effects):
        deck.rehearse(effect)
    return steps, deck


def move(source, target, volume=10):
    (source, source_well), (target, target_well) = source.split("/"), target.split("/")
    wells = {"source_well": source_well, "target_well": target_well}
    return SimpleNamespace(source=source, target=target, volume=volume, **wells)


def counts(steps):
    found = Counter(step.name for step in steps)
    return found["pick_up_tips"], found["aspirate"], found["dispense"]


def test_a_range_runs_down_each_column_from_its_first_corner():
    assert wells_in("a01:B2, D4") == ["A1", "B1", "A2", "B2", "D4"]
    assert wells_in("B2:A1") == ["B2", "A2", "B1", "A1"]
    assert wells_in("Z1:AB1") == ["Z1", "AA1", "AB1"]
    assert count_wells("A12:H1,A1") == 97
    assert list(single_moves("A1", "B1,B2", [1, 2])) == [("A1", "B1", 1), ("A1", "B2", 2)]


@pytest.mark.parametrize(
    ("written", "field"),
    [
        (("A1:B1", "A1:C1", 5), "target_well"),
        (("A1:B1", "A1", [5]), "volume"),
        (("A1:", "A1", 5), "source_well"),
        (("A1", "A1:ZZ99,A1:ZZ99", 5), "target_well"),
    ],
)
def test_a_range_that_cannot_be_paired_names_its_field(written, field):
    with pytest.raises(BadRange) as caught:
        single_moves(*written)
    assert caught.value.field == field


@pytest.mark.parametrize("layout", ["alternate rows", "in order"])
def test_triplicates_in_18_columns_take_36_dispenses(layout):
    def target(sample, copy):
        row, column = {
            "alternate rows": (sample % 8 * 2 + sample // 8 % 2, sample // 16 * 3 + copy),
            "in order": (sample % 16, sample // 16 * 3 + copy),
        }[layout]
        return f"dense/{chr(65 + row)}{column + 1}"

    moves = [move(f"a/{WELLS[i]}", target(i, copy)) for i in range(96) for copy in range(3)]
    trips, _, dispenses = counts(planned([STAR], moves)[0])
    assert (trips, dispenses) == (36, 36)


def test_a_pool_is_drawn_by_columns_and_other_additions_keep_their_order():
    pool = [move(f"a/{well}", "tube/A1") for well in sorted(WELLS)]
    assert counts(planned([STAR], pool)[0]) == (12, 12, 96)

    steps, _ = planned([STAR], [move(f"a/{well}", "b/A1") for well in ("C1", "A1", "B1")])
    assert [e.move for step in steps if step.name == "dispense" for e in step.effects] == [0, 1, 2]


def test_samples_that_need_no_diluent_wait_for_their_columns():
    diluent = [move("reservoir/A1", f"b/{well}") for well in WELLS if well[0] != "C"]
    steps, _ = planned([STAR], [*diluent, move("a/A1:H12", "b/A1:H12")])
    assert counts(steps) == (24, 24, 24)


@pytest.mark.parametrize(
    ("heads", "written", "tips"),
    [
        ([MULTI], move("a/A1:H12", "b/A12:H1"), [8] * 12),
        ([SINGLE, MULTI], move("a/A1:H1,A2:B2", "b/A1:H1,A2:B2"), [8, 1, 1]),
        ([SINGLE, MULTI], move("a/A1:H1", "b/A1:H1", [10] * 7 + [11]), [1] * 8),
        ([SINGLE, MULTI], move("reservoir/A1", "dense/A1:P1"), [8, 8]),
        ([PARTIAL], move("a/A1:D1,H3", "b/E1:H1,A5"), [4, 1]),
        ([HEAD96], move("reservoir/A1", "dense/A1:P24"), [96] * 4),
        ([STAR, HEAD96], move("a/A1:H12", "b/A1:H12", 400), [96] * 2),
        ([STAR, HEAD96], move("a/A1:H12", "b/A12:H1"), [8] * 12),
    ],
)
def test_a_rigid_head_takes_what_lines_up_with_it_at_one_volume(heads, written, tips):
    steps, _ = planned(heads, [written])
    assert [len(step.effects) for step in steps if step.name == "pick_up_tips"] == tips
    assert counts(steps) == (len(tips),) * 3


def test_a_move_that_fills_no_rigid_head_is_named():
    with pytest.raises(Refusal, match=r"moves\[1\]: no head can make it alone"):
        planned([MULTI], [move("a/A1:H1", "b/A1:H1"), move("a/A2", "b/A2")])


@pytest.mark.parametrize("seed", range(40))
def test_any_route_leaves_what_the_moves_leave_one_by_one(seed):
    chance = random.Random(seed)
    heads = chance.choice([[STAR], [STAR, HEAD96], [SINGLE, MULTI], [PARTIAL]])
    reuse = chance.choice(["never", "same_source", "same_wells", "always"])
    options = {"multi_dispense": True, "disposal_volume": 0} if seed % 2 else {}
    moves = []
    for _ in range(12):
        one, other = chance.choice("ab"), chance.choice("ab")
        ends = chance.choice(
            [
                (f"{one}/A1:H1", f"{other}/A{(column := chance.randint(1, 2))}:H{column}"),
                (f"{one}/A1:H1", f"{other}/B2"),
                ("reservoir/A1", f"{other}/A1:D2"),
                (f"{one}/{chance.choice(WELLS[:12])}", f"{other}/{chance.choice(WELLS[:12])}"),
            ]
        )
        moves.append(move(*ends, chance.choice([5, 12.5])))
    _, deck = planned(heads, moves, reuse, jet=True, **options)

    _, expected = planned([STAR], [move("tube/A1", "tube/A1")])
    for each in moves:
        for source, target, volume in single_moves(each.source_well, each.target_well, each.volume):
            ends = f"{each.source}/{source}", f"{each.target}/{target}"
            if ends[0] != ends[1]:
                expected.rehearse(Transfer(*ends, Decimal(volume)))
    for address in (f"{plate}/{well}" for plate in "ab" for well in WELLS[:16]):
        ours, theirs = deck.well(address), expected.well(address)
        assert ours.volume_ul == theirs.volume_ul
        fractions = {name: float(share.fraction) for name, share in theirs.samples.items()}
        assert {n: float(s.fraction) for n, s in ours.samples.items()} == pytest.approx(fractions)
