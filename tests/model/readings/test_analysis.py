"""Choosing wells, fitting and reading off, against hand calculations and seeded curves."""

from random import Random

import pytest

from benchgate.compute.fitting import compute
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.analysis import Analysis, Depth
from benchgate.model.readings.assay import Assay
from benchgate.model.readings.curves import Logistic, Points, r_squared
from benchgate.model.readings.expectation import expect_measurements
from benchgate.model.readings.quantify import Quantify
from tests.model.readings.conftest import Books, booked, liquid

DILUTIONS = {f"{row}1": 1000 / 2**number for number, row in enumerate("ABCDEFG")}
ELISA = {"samples": "serum-*", "standards": "standard", "fit": "4pl"}
WELLS = {
    **{name: booked("standard", each, "pg/mL", 300) for name, each in DILUTIONS.items()},
    "H1": liquid("buffer", 300),
    "A2": liquid("serum-1", 300),
    "B2": liquid("serum-2", 300),
}


def assay(books, name="plate", **asked):
    labware = books.draft.find(name).labware
    return Assay(labware, books.draft.wells(labware), Quantify(**asked))


def findings(chosen, values):
    analysis = Analysis(chosen, values, "AU", None)
    return analysis.by_curve(compute(analysis.points()).curve)


def test_a_line_is_that_of_least_squares():
    points = Points("line", [0, 1, 2, 3], [1, 3, 4, 8])
    line = compute(points).curve
    assert (line.slope, line.intercept) == pytest.approx((11 / 5, 0.7))
    assert r_squared(line, points) == pytest.approx(24.2 / 26)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("plateaus", [(0.05, 3), (2.5, 0.1)])
def test_a_curve_is_found_again_whether_it_rises_or_falls(plateaus, scale):
    true, x = Logistic(*plateaus, 200 * scale, 1.3), [0, *(e * scale for e in DILUTIONS.values())]
    found = compute(Points("4pl", x, list(map(true.y_at, x)))).curve
    assert (found.zero, found.limit, found.ec50, found.hill) == pytest.approx(
        (*plateaus, 200 * scale, 1.3), rel=1e-4
    )
    assert found.x_at(sum(plateaus) / 2) == pytest.approx(200 * scale, rel=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_noisy_curves_give_back_what_lies_between_their_standards(seed):
    random = Random(seed)
    true = Logistic(
        0.05, random.uniform(2, 4), 10 ** random.uniform(2.3, 3.7), random.uniform(0.8, 1.4)
    )
    x = [0, *DILUTIONS.values()] * 2
    found = compute(Points("4pl", x, [true.y_at(each) * random.gauss(1, 0.01) for each in x])).curve
    for each in (20, 60, 200, 700):
        assert found.x_at(true.y_at(each)) == pytest.approx(each, rel=0.06)


def test_a_factor_and_replicates_by_hand(books):
    books.load("plate", {"A1:C1": liquid("dna-1"), "D1": liquid("dna-2"), "G1:H1": liquid("te")})
    chosen = assay(books, samples="dna-*", factor=50, unit="ng/uL")
    values = {"A1": 0.95, "B1": 1.05, "C1": 1.15, "D1": 0.09, "G1": 0.04, "H1": 0.06}
    found = Analysis(chosen, values, "AU", Depth(lambda ul: ul / 30, True)).by_factor(50)
    sample = found.samples["dna-1"]
    assert [well.concentration for well in sample.wells.values()] == [90, 100, 110]
    assert (sample.undiluted, sample.cv_percent) == (100, 10)
    assert found.samples["dna-2"].wells["D1"].flag == "below_range"  # Within 3 SD of the blanks.


def elisa():
    """The first serum is in at 100 uL and at 25 uL. The wells end up holding only substrate."""
    books = Books()
    books.load("serum", WELLS)
    books.load("tmb", kind="trough", **booked("tmb", 1, "mM", 50_000))
    books.load("plate")
    books.move("serum", "A1:H1,A2,B2", "plate", "A1:H1,A2,B2", 100)
    books.move("serum", "A2,H1", "plate", "A3", [25, 75])
    books.assume(
        container_id="plate", samples=["standard", "serum-*"], phase="surface", **{"yield": 0.6}
    )
    books.empty("plate")
    books.move("tmb", "A1", "plate", "A1:H1,A2,B2,A3", 100)
    return books


@pytest.mark.parametrize("standards", ["standard", "A1:H1"])
def test_an_elisa_goes_by_what_is_bound(standards):
    true = Logistic(0.05, 3, 400, 1.1)
    there = DILUTIONS | {"H1": 0, "A2": 240, "A3": 60, "B2": 1500}
    chosen = assay(elisa(), **ELISA | {"standards": standards})
    found = findings(chosen, {name: true.y_at(each) for name, each in there.items()})
    first = found.samples["serum-1"]
    assert [(w.bound_ul, w.concentration) for w in first.wells.values()] == [(60, None), (15, None)]
    assert [w.undiluted for w in first.wells.values()] == pytest.approx([240, 240], rel=1e-3)
    assert found.samples["serum-2"].wells["B2"].flag == "above_range"
    assert (found.blanks.wells, found.blanks.samples) == ("H1", ["tmb"])
    assert (found.fit.x_unit, found.fit.standards[-1].x) == ("pg/mL x uL", 60_000)


def test_the_range_ends_at_the_last_standard_that_is_read_and_given_back():
    true = Logistic(0.05, 3, 400, 1.1)
    there = DILUTIONS | {"H1": 0, "G1": 9, "A2": 240, "A3": 20, "B2": 700}
    values = {name: true.y_at(each) for name, each in there.items()} | {"A1": None}
    found = findings(assay(elisa(), **ELISA), values)
    flags = {each.wells: each.flag for each in found.fit.standards if each.flag}
    assert flags == {"G1": "poor_recovery", "A1": "unreadable"}
    assert found.samples["serum-1"].wells["A3"].flag == "below_range"
    assert found.samples["serum-2"].wells["B2"].flag == "above_range"


def test_a_good_r_squared_does_not_excuse_missing_most_of_the_standards():
    chosen = assay(elisa(), samples="serum-*", standards="A1,B1,E1:G1")
    values = {name: each / 1000 + 0.12 for name, each in DILUTIONS.items()} | {"H1": 0}
    with pytest.raises(Unmet, match=r"R\^2 is 0\.98"):
        findings(chosen, values)


@pytest.mark.parametrize("curve", ["line", "4pl"])
@pytest.mark.parametrize("value", [0, 0.5])
def test_a_plate_on_which_nothing_happened_has_no_fit(curve, value):
    chosen = assay(elisa(), **ELISA | {"fit": curve})
    with pytest.raises(Unmet, match="does not describe"):
        findings(chosen, dict.fromkeys(chosen.wells, value))


@pytest.mark.parametrize(
    ("wells", "asked", "said"),
    [
        ({"H1": {"volume_ul": 0}}, {}, "has no blank"),
        ({"H1": booked("other", 5)}, {}, "has no blank"),
        ({"H2": liquid("dye")}, {}, "H1:H2 could be blanks, but differ"),
        ({}, {"blanks": "A2,H1"}, "A2 cannot be blank"),
        ({}, {"blanks": "water"}, "no blank that fits 'water'"),
        ({}, {"samples": "plasma-*"}, "no sample in plate matches.*serum-1"),
        ({}, {"samples": "serum-?"}, "no sample in plate matches"),
        ({}, {"wells": "A13"}, "not a well"),
        ({}, {"standards": "A1:D1"}, "5 concentrations or more, and there are 4"),
        ({}, {"standards": "serum-2"}, "serum-2 in B2 has no concentration"),
        ({}, {"unit": "nM"}, "cannot be converted to nM"),
    ],
)
def test_a_rehearsal_refuses_what_no_values_could_save(books, wells, asked, said):
    plate = books.load("plate", WELLS | wells)
    with pytest.raises(Unmet, match=said):
        expect_measurements(books.draft, plate, Quantify(**ELISA | asked))


def test_a_rehearsal_expects_measurements_in_the_sources_too():
    books = elisa()
    plate = books.draft.find("plate").labware.labware_id
    expect_measurements(books.draft, plate, Quantify(**ELISA, sources="none"))
    assert books.draft.well("serum/A2").samples["serum-1"].measured is None
    expect_measurements(books.draft, plate, Quantify(**ELISA, unit="ng/mL"))
    expected = books.draft.well("serum/A2").samples["serum-1"].measured
    assert (expected.run_id, expected.unit) == ("", "ng/mL")
    assert books.draft.well("serum/A1").samples["standard"].measured is None
