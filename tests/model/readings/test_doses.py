"""Normalising and pooling, against hand calculations."""

from decimal import Decimal
from random import Random

import pytest
from msgspec import convert

from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Incubate
from benchgate.model.ledger.measurements import measure
from benchgate.model.ledger.mixture import Measured
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.doses import Normalise, Pool, doses_for
from benchgate.model.readings.expectation import expect_measurements
from benchgate.model.readings.quantify import Quantify
from tests.model.readings.conftest import Books, booked, liquid

ENDS = {"device_id": "bot", "source": "stock"}


def set_out(books, wells):
    books.load("tips", kind="tips")
    books.load("out")
    books.load("tube", kind="tube")
    books.load("te", kind="trough", **liquid("te", 50_000))
    return books.load("stock", wells)


def normalise(books, **more):
    asked = {"target": "out", "diluent": "te", "concentration": 10, "volume_ul": 100}
    return doses_for(books.draft, convert(ENDS | asked | more, Normalise))


def pool(books, **more):
    asked = {"target": "tube", "amount": 100, "unit": "ng"}
    return doses_for(books.draft, convert(ENDS | asked | more, Pool))


def listed(doses):
    keys = ("source", "source_well", "target_well", "volume")
    return [tuple(move[key] for key in keys) for move in doses.arguments["moves"]]


def perform(books, doses):
    for move in doses.arguments["moves"]:
        books.move(**move)
    for effect in doses.reserve:
        effect.apply(books.draft)


def enter(books, well, sample_id, concentration):
    measured = Measured(Decimal(str(concentration)), "ng/uL", "run-1")
    measure(books.draft, books.draft.find(well), [sample_id], measured, {})


def _bind_and_elute(books):
    books.assume(container_id="stock/A1", samples="a", phase="surface")
    books.assume(container_id="stock/A1", samples="a", phase="dissolved")


def _incubate_while_bound(books):
    books.assume(container_id="stock/A1", samples="a", phase="surface")
    Incubate("stock").apply(books.draft)
    books.assume(container_id="stock/A1", samples="a", phase="dissolved")


@pytest.mark.parametrize(
    ("measured", "event"),
    [
        (True, _bind_and_elute),
        (True, lambda books: books.move("stock", "B1", "stock", "A1", 10)),
        (True, lambda books: Incubate("stock").apply(books.draft)),
        (False, lambda books: Incubate("stock").apply(books.draft)),
        (False, _incubate_while_bound),
    ],
)
def test_no_dose_goes_by_a_booked_value_that_is_out_of_date(books, measured, event):
    set_out(books, {"A1": booked("a", 40), "B1": booked("a", 40)})
    if measured:
        enter(books, "stock/A1", "a", 200)
    event(books)
    books.move("stock", "A1", "stock", "C1", 50)
    with pytest.raises(Unmet, match="C1 may have changed since its concentration was known"):
        normalise(books, wells="C1")
    enter(books, "stock/C1", "a", 100)
    assert listed(normalise(books, wells="C1"))[-1] == ("stock", "C1", "C1", 10)


def test_a_booked_value_that_nothing_contradicts_follows_an_assumed_yield(books):
    set_out(books, {"A1": booked("a", 40)})
    books.assume(container_id="stock", samples="a", phase="surface", **{"yield": 0.5})
    assert listed(normalise(books))[-1] == ("stock", "A1", "A1", 50)


def test_the_diluent_goes_first_and_a_measurement_comes_before_the_books(books):
    set_out(books, {"A1": booked("a", 40), "B1": booked("b", 40), "H1": liquid("te")})
    enter(books, "stock/B1", "b", 70.7)
    doses = normalise(books)
    assert listed(doses) == [
        ("te", "A1", "A1", 75),
        ("te", "A1", "B1", 85.9),
        ("stock", "A1", "A1", 25),
        ("stock", "B1", "B1", 14.1),
    ]
    assert doses[1:] == ((), False, {})
    assert doses.arguments["reuse_tips"] == "same_source"
    assert normalise(books, volume_ul=300).arguments["reuse_tips"] == "never"


def test_a_well_that_the_pattern_misses_is_not_called_weak(books):
    set_out(books, {"A1": booked("tail-1", 40), "B1": booked("10452", 40)})
    with pytest.raises(Unmet, match=r"B1 has no sample that matches 'tail-\*'$"):
        normalise(books, wells="A1:B1", samples="tail-*")
    assert normalise(books, wells="A1:B1", samples="tail-*, 10452")


def test_every_well_at_fault_is_named(books):
    wells = {"A1:B1": booked("a", 5), "C1": booked("c", 5000), "D1": liquid("d")}
    set_out(books, wells | {"E1": booked("e", 20), "F1": {"volume_ul": 50}})
    with pytest.raises(Unmet) as caught:
        normalise(books, wells="A1:G1")
    for said in (
        "A1:B1 is too dilute",
        "C1 is too concentrated",
        "D1 has no measured",
        "G1 is empty",
    ):
        assert said in str(caught.value)
    with pytest.raises(Unmet, match=r"stock, C1 is too concentrated[^;]*$"):
        normalise(books, wells="A1:E1", too_dilute="skip", unmeasured="skip")
    with pytest.raises(Unmet, match="F1 has no sample"):
        normalise(books)


def test_a_stated_rule_is_followed_and_remarked_on(books):
    wells = {"A1": booked("a", 5), "B1": liquid("b"), "C1": booked("c", 10.05)}
    set_out(books, wells | {"D1": booked("d", 20, volume_ul=30), "E1": booked("e", 10)})
    doses = normalise(books, too_dilute="undiluted", unmeasured="skip")
    assert listed(doses) == [
        ("te", "A1", "D1", 30),
        ("stock", "A1", "A1", 100),
        ("stock", "C1", "C1", 99.5),
        ("stock", "D1", "D1", 30),
        ("stock", "E1", "E1", 100),
    ]
    assert list(doses.remarks) == ["A1", "B1", "C1", "D1"]
    skipping = normalise(books, too_dilute="skip", unmeasured="skip")
    assert skipping.remarks["A1"] == "left out, as it is too dilute (5 ng/uL: 200 uL is needed)"
    assert [move[1] for move in listed(skipping)] == ["C1", "E1"]
    with pytest.raises(Unmet, match="every well"):
        normalise(books, wells="A1", too_dilute="skip")


def test_targets_pair_in_order_and_must_be_empty(books):
    set_out(books, {"A1": booked("a", 20), "B1": booked("b", 50)})
    moves = listed(normalise(books, wells="B1:A1", target_wells="C3,A2"))
    assert moves[2:] == [("stock", "B1", "C3", 20), ("stock", "A1", "A2", 50)]
    assert listed(normalise(books, source="stock/A1", target="tube"))[1] == (
        "stock",
        "A1",
        "A1",
        50,
    )
    assert listed(normalise(books, blanks="H12"))[0] == ("te", "A1", "H12", 100)
    for why, asked in {
        "2 wells are to be normalised, into 3": {"target_wells": "A1:C1"},
        "B1 is to get a sample": {"blanks": "B1:C1"},
        "named twice": {"target_wells": "A1,a01"},
        "has no well 'Z1'": {"wells": "Z1"},
        "not empty in A1:B1": {"target": "stock"},
        "several wells: name one": {"diluent": "out"},
    }.items():
        with pytest.raises(Unmet, match=why):
            normalise(books, **asked)


def test_a_buffer_with_a_concentration_is_never_taken_for_the_sample(books):
    tris = {"sample_id": "tris", "concentration": 10, "unit": "mM"}
    set_out(books, {"A1": {"volume_ul": 150, "samples": [{"sample_id": "dna"}, tris]}})
    with pytest.raises(Unmet, match="A1 has several samples"):
        normalise(books)
    enter(books, "stock/A1", "dna", 50)
    assert listed(normalise(books))[1] == ("stock", "A1", "A1", 20)


def test_a_measured_sample_does_not_stand_for_another_of_its_kind(books):
    set_out(books, {"A1": liquid("a"), "B1": booked("b", 60)})
    enter(books, "stock/A1", "a", 20)
    books.move("stock", "B1", "stock", "A1", float(books.draft.well("stock/A1").volume_ul))
    with pytest.raises(Unmet, match="A1 has several samples"):
        normalise(books, wells="A1")
    assert listed(normalise(books, wells="A1", samples="*"))[1] == ("stock", "A1", "A1", 25)


def test_a_flagged_portion_leaves_its_mixture_without_a_value(books):
    set_out(books, {"A1:B1": booked("a", 40)})
    enter(books, "stock/A1", "a", 20)
    flagged = Measured(Decimal(0), "ng/uL", "run-1", "above_range")
    measure(books.draft, books.draft.find("stock/B1"), ["a"], flagged, {})
    books.move("stock", "B1", "stock", "A1", 10)
    with pytest.raises(Unmet, match="A1 was flagged partly_flagged"):
        normalise(books, wells="A1")


def test_a_rehearsal_expects_no_measurement_where_an_aliquot_cannot_have_come_from(books):
    stock = set_out(books, {"A1": liquid("dna-1")})
    assay = books.load("assay", {"H1": liquid("te")})
    books.load("weaker")
    for plate, sample_ul in (("assay", 20), ("weaker", 5)):
        books.move("stock", "A1", plate, "A1", sample_ul)
        books.move("te", "A1", plate, "A1", 80)
    draft = Draft(books.draft)
    expect_measurements(draft, assay, Quantify(samples="dna-*", factor=50, unit="ng/uL"))
    assert set(draft.changed) == {stock, assay}


def test_a_pool_that_is_still_to_be_read_can_be_normalised(books):
    plate = set_out(books, {"A1": liquid("dna-1"), "B1": liquid("dna-2"), "H1": liquid("te")})
    books.move("stock", "B1", "stock", "A1", 20)
    expect_measurements(books.draft, plate, Quantify(samples="dna-*", factor=50, unit="ng/uL"))
    assert normalise(books, wells="A1").pending


def test_units_convert_only_with_what_the_step_states(books):
    set_out(books, {"A1": booked("a", 0.033, "mg/mL"), "B1": booked("b", 50, "nM")})
    with pytest.raises(Unmet, match="B1 is in nM, and ng/uL needs g_per_mol or length_bp"):
        pool(books)
    with pytest.raises(Unmet, match="B1 is in nM"):
        normalise(books)
    with pytest.raises(Unmet, match="A1 is in mg/mL, which is no cells/uL"):
        pool(books, unit="cells")
    # At 500 bp, 33 ng/uL is 100 nM, and 1 nM is 1 fmol/uL.
    assert [move[3] for move in listed(pool(books, amount=500, unit="fmol", length_bp=500))] == [
        5,
        10,
    ]
    assert [move[3] for move in listed(pool(books, amount=330, g_per_mol=330_000))] == [10, 20]


def test_a_pool_takes_equal_masses_with_a_tip_for_each(books):
    set_out(books, {"A1": booked("lib-1", 20), "B1": booked("lib-2", 2), "H1": liquid("te")})
    doses = pool(books, samples="lib-*")
    assert listed(doses) == [("stock", "A1", "A1", 5), ("stock", "B1", "A1", 50)]
    assert doses.arguments["reuse_tips"] == "never"
    with pytest.raises(Unmet, match="B1 is too dilute"):
        pool(books, samples="lib-*", max_ul=20)
    most = pool(books, samples="lib-*", max_ul=20, too_dilute="most")
    assert (listed(most)[1][3], list(most.remarks)) == (20, ["B1"])
    perform(books, doses)
    # The pool has 200 ng in 55 uL.
    diluted = normalise(books, source="tube", samples="lib-*", target="out/A1", concentration=1)
    assert listed(diluted)[1] == ("tube", "A1", "A1", 27.5)


@pytest.mark.parametrize("seed", range(25))
def test_no_measurement_can_need_more_than_was_reserved(seed):
    random, rehearsed, real = Random(seed), Books(), Books()
    volumes = {f"{row}1": random.choice([12, 40, 150]) for row in "ABCDEFG"}
    wells = {name: liquid(f"dna-{name}", ul) for name, ul in volumes.items()}
    for books in (rehearsed, real):
        plate = set_out(books, wells | {"H1": liquid("te")})
    expect_measurements(rehearsed.draft, plate, Quantify(samples="dna-*", factor=50, unit="ng/uL"))
    found = {name: round(10 ** random.uniform(0.5, 2.2), 2) for name in wells}
    for name, concentration in found.items():
        enter(real, f"stock/{name}", f"dna-{name}", concentration)
    whole_ul = random.choice([20, 50, 100])

    def step(books):
        if seed % 2:
            return normalise(books, volume_ul=whole_ul, too_dilute="undiluted")
        return pool(books, samples="dna-*", amount=160, max_ul=14, too_dilute="most")

    stand_in, doses = step(rehearsed), step(real)
    assert (stand_in.pending, doses.pending) == (True, False)
    assert len(listed(stand_in)) >= len(listed(doses))
    perform(rehearsed, stand_in)
    perform(real, doses)
    for well in ("te", *(f"stock/{name}" for name in wells)):
        assert rehearsed.draft.well(well).volume_ul <= real.draft.well(well).volume_ul
    for name in wells.keys() - doses.remarks.keys() if seed % 2 else ():
        made = real.draft.well(f"out/{name}")
        error = abs(float(made.samples[f"dna-{name}"].measured.concentration) - 10)
        assert made.volume_ul == whole_ul
        assert error <= found[name] * 0.05 / whole_ul + 1e-9  # Half of the last 0.1 uL.
