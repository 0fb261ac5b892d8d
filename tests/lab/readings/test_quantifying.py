"""From a real reading to the ledger, against what the simulated reader was told."""

import pytest
from msgspec import convert

from benchgate.model.readings.results import Quantification
from benchgate.testing import Bench
from tests.lab.readings.conftest import (
    BLANK,
    BY_FACTOR,
    READER,
    STAR,
    TROUGH,
    Lab,
    standard,
    unknown,
)
from tests.support.labs import refused, request

CHANGED = "its liquid has changed since"
CURVE = {"A2": standard(10), "B2": standard(40), "C2": standard(160), "H2": BLANK}


def near(value):
    return pytest.approx(value, rel=0.002)


@pytest.mark.parametrize("kind", ["cor_96_wellplate_360uL_Fb", "Thermo_TS_96_wellplate_1200ul_Rb"])
def test_a_factor_takes_each_path_from_the_shape_of_the_well(lab, kind):
    wells = {"A1": unknown("dna-1", 80, 40), "B1": unknown("dna-2", 80, 300), "H1": BLANK}
    plate = lab.load(wells, kind=kind)
    run_id = lab.read(plate)
    result = lab.agent.quantify(run_id=run_id, **BY_FACTOR)
    assert [each["undiluted"] for each in result["samples"].values()] == [near(80), near(80)]
    assert result["assumptions"][0] == "50 ng/uL per AU per cm is the caller's."
    assert (result["simulated"], result["blanks"]["wells"]) == (True, "H1")
    expected = {"concentration": near(80), "unit": "ng/uL", "run_id": run_id}
    assert lab.measured(f"{plate}/A1") == expected
    entry = lab.agent.trace_sample(container_id=f"{plate}/A1")["history"][0]
    assert (entry["kind"], entry["data"]["assumed_factor"]) == ("measured", 50)
    assert entry["actor"] == result["by"]


def test_no_path_is_guessed_through_a_bottom_of_unknown_shape(lab):
    wells = {"A1": unknown("dna-1", 80), "B1": unknown("dna-2", 80, 60), **CURVE}
    flat = lab.read(lab.load(wells, kind="cellvis_96_wellplate_350uL_Fb"))
    by_factor = lab.agent.quantify(run_id=flat, blanks="H2", **BY_FACTOR)["samples"]
    assert by_factor["dna-2"]["undiluted"] == near(80)

    pointed = lab.read(lab.load(wells, kind="agilent_96_wellplate_150uL_Vb"))
    with refused("precondition_unmet", "has no known shape. Give standards"):
        lab.agent.quantify(run_id=pointed, blanks="H2", **BY_FACTOR)
    by_curve = lab.agent.quantify(run_id=pointed, samples="dna-*", standards="dna standard")
    assert by_curve["samples"]["dna-1"]["undiluted"] == near(80)
    assert by_curve["samples"]["dna-2"]["wells"]["B1"] == {"flag": "other_volume"}


def test_a_line_flags_what_it_would_have_to_extrapolate(lab):
    wells = {"A1": unknown("dna-1", 50), "B1": unknown("dna-2", 5), "C1": unknown("dna-3", 200)}
    plate = lab.load(
        wells | {"D1": unknown("dna-4", 2000), "E1": unknown("dna-5", 50, 250)} | CURVE
    )
    result = lab.agent.quantify(run_id=lab.read(plate), samples="dna-*", standards="A2:C2")
    assert {i: each["wells"] for i, each in result["samples"].items()} == {
        "dna-1": {"A1": {"concentration": near(50)}},
        "dna-2": {"B1": {"flag": "below_range", "less_than": near(10)}},
        "dna-3": {"C1": {"flag": "above_range"}},
        "dna-4": {"D1": {"flag": "unreadable"}},
        "dna-5": {"E1": {"concentration": near(50)}},
    }
    assert result["fit"]["r_squared"] == pytest.approx(1)
    assert list(result["entered"].values()) == ["A1:E1"]
    flagged = {"unit": "ng/uL", "run_id": result["run_id"], "flag": "above_range"}
    assert lab.measured(f"{plate}/C1") == flagged


def test_fluorescence_compares_only_wells_of_one_volume(lab):
    plate = lab.load({"A1": unknown("dna-1", 50), "B1": unknown("dna-2", 50, 200)} | CURVE)
    run_id = lab.read(plate, "fluorescence")
    found = lab.agent.quantify(run_id=run_id, samples="dna*", standards="* standard")["samples"]
    assert found["dna-1"]["undiluted"] == near(50)
    assert found["dna-2"] == {"wells": {"B1": {"flag": "other_volume"}}}
    with refused("precondition_unmet", "a factor is for absorbance"):
        lab.agent.quantify(run_id=run_id, **BY_FACTOR)


def test_it_uses_the_ledger_as_it_was_and_enters_nothing_in_changed_liquid(lab):
    wells = {f"{row}1": unknown(f"dna-{row}", 50) for row in "ABCD"}
    plate = lab.load(wells | CURVE)
    run_id = lab.read(plate)
    lab.pipette((f"{plate}/H2", f"{plate}/A1", 50), (f"{plate}/B1", f"{plate}/H12", 50))
    lab.operator.set_container(container_id=f"{plate}/C1", note="It is another.", **wells["C1"])
    lab.operator.set_container(container_id=f"{plate}/C2", note="Refilled.", **standard(999))
    result = lab.agent.quantify(run_id=run_id, samples="dna-*", standards="dna standard")
    assert [each["undiluted"] for each in result["samples"].values()] == [near(50)] * 4
    assert list(result["entered"].values()) == ["B1,D1"]
    assert list(result["not_entered"][CHANGED].values()) == ["A1,C1"]
    assert convert(result, Quantification).remark().endswith(" A1,C1.")
    assert lab.measured(f"{plate}/A1") is None


def aliquots(lab):
    """Three stocks, each read at 1 in 4 and 1 in 10. The first goes through a dilution plate."""
    stocks = lab.load({f"{row}1": unknown(f"dna-{row}", 200, 200) for row in "ABC"}, name="stocks")
    between, assay = lab.load(name="between"), lab.load(name="assay")
    water = lab.load(kind=TROUGH, volume_ul=20_000, sample="water")
    lab.pipette((f"{stocks}/A1", f"{between}/A1", 50), (f"{water}/A1", f"{between}/A1", 50))
    lab.pipette(
        (f"{between}/A1", f"{assay}/A1,A2", [50, 20]),
        (f"{stocks}/B1,C1", f"{assay}/B1,C1", 25),
        (f"{stocks}/B1,C1", f"{assay}/B2,C2", 10),
        (f"{water}/A1", f"{assay}/A1:C1,A2:C2,H12", [50, 75, 75, 80, 90, 90, 100]),
    )
    return stocks, between, assay, water


def test_the_result_reaches_the_wells_that_aliquots_came_from(lab):
    stocks, between, assay, water = aliquots(lab)
    lab.pipette((f"{water}/A1", f"{stocks}/C1", 10))
    run_id = lab.read(assay)
    result = lab.agent.quantify(run_id=run_id, **BY_FACTOR)
    assert result["samples"]["dna-B"] == {
        "undiluted": near(200),
        "cv_percent": pytest.approx(0, abs=0.1),
        "wells": {
            "B1": {"concentration": near(50), "dilution": 4, "undiluted": near(200)},
            "B2": {"concentration": near(20), "dilution": 10, "undiluted": near(200)},
        },
    }
    entered = {"star/assay": "A1:C2", "star/between": "A1", "star/stocks": "A1:B1"}
    assert (result["entered"], result["not_entered"]) == (entered, {CHANGED: {"star/stocks": "C1"}})
    for well, expected in ((f"{stocks}/A1", 200), (f"{between}/A1", 100), (f"{assay}/A2", 20)):
        assert lab.measured(well)["concentration"] == near(expected)
    assert lab.measured(f"{stocks}/C1") is None


def test_a_sample_from_two_places_says_nothing_of_either(lab):
    stocks = lab.load({"A1": unknown("dna-1", 20), "B1": unknown("dna-1", 100)})
    assay = lab.load({"H1": BLANK}, name="assay")
    lab.pipette((f"{stocks}/A1,B1", f"{assay}/A1", 50))
    result = lab.agent.quantify(run_id=lab.read(assay), **BY_FACTOR)
    assert result["samples"]["dna-1"]["undiluted"] == near(60)
    assert result["entered"] == {"star/assay": "A1"}


def test_a_source_keeps_its_own_reading_unless_it_is_told_otherwise(lab):
    stocks, _, assay, water = aliquots(lab)
    lab.pipette((f"{water}/A1", f"{stocks}/H12", 100))
    lab.agent.quantify(run_id=(own := lab.read(stocks)), **BY_FACTOR)
    run_id = lab.read(assay)
    assert list(lab.agent.quantify(run_id=run_id, sources="none", **BY_FACTOR)["entered"]) == [
        "star/assay"
    ]
    (kept,) = lab.agent.quantify(run_id=run_id, **BY_FACTOR)["not_entered"].values()
    assert (kept, lab.measured(f"{stocks}/B1")["run_id"]) == ({"star/stocks": "A1:C1"}, own)
    lab.agent.quantify(run_id=run_id, sources="all", **BY_FACTOR)
    assert lab.measured(f"{stocks}/B1")["run_id"] == run_id


@pytest.mark.parametrize(
    ("figure", "unit", "disputed"),
    [(190, "ng/uL", False), (0.19, "mg/mL", False), (300, "ng/uL", True), (30, "nM", False)],
)
def test_a_source_keeps_what_another_instrument_measured_in_it(lab, figure, unit, disputed):
    stocks = lab.load({"A1": unknown("dna-1", 200, 200)}, name="stocks")
    between, assay = lab.load(name="between"), lab.load({"H1": BLANK}, name="assay")
    sheet = {"name": "qubit.csv", "text": f"Well,Sample,Conc ({unit})\nA1,dna-1,{figure}"}
    lab.operator.import_contents(container_id=stocks, measured=True, **sheet)
    lab.pipette((f"{stocks}/A1", f"{between}/A1", 100))
    lab.pipette((f"{between}/A1", f"{assay}/A1", 50))
    result = lab.agent.quantify(run_id=lab.read(assay), **BY_FACTOR)
    remark = "These sources keep their own measurements, but their aliquots disagree"
    expected = f"{remark}: star/stocks A1." if disputed else None
    assert convert(result, Quantification).remark() == expected
    assert lab.measured(f"{stocks}/A1")["concentration"] == figure
    assert lab.measured(f"{between}/A1")["concentration"] == near(200)


def test_quantifying_again_withdraws_a_value_that_it_now_flags(lab):
    plate = lab.load({"A1": unknown("dna-1", 200), "B1": unknown("dna-2", 50)} | CURVE)
    run_id = lab.read(plate)
    lab.agent.quantify(run_id=run_id, **BY_FACTOR | {"factor": 5})
    assert lab.measured(f"{plate}/A1")["concentration"] == near(20)
    lab.agent.quantify(run_id=run_id, samples="dna-*", standards="dna standard")
    assert "concentration" not in lab.measured(f"{plate}/A1")
    assert lab.measured(f"{plate}/B1")["concentration"] == near(50)


def dosed(lab, kind, source, **asked):
    """The account of a plan of one step, in which the robot normalises or pools."""
    step = {kind: {"device_id": "star", "source": source} | asked}
    return lab.agent.submit_plan({"name": kind, "steps": [step]}, wait_s=25)


def test_a_flagged_sample_is_dosed_by_neither_the_books_nor_an_older_reading(lab):
    wells = {"A1": unknown("dna-1", 200) | {"concentration": 20}, "B1": unknown("dna-2", 5)}
    plate = lab.load(wells | {"C1": unknown("dna-3", 50)} | CURVE)
    lab.load(kind="hamilton_96_tiprack_300uL_filter")
    lab.agent.quantify(run_id=lab.read(plate), wells="B1", **BY_FACTOR | {"factor": 500})
    lab.agent.quantify(run_id=lab.read(plate), samples="dna-*", standards="dna standard")
    tube = lab.load()
    pool = {"samples": "dna-*", "target": f"{tube}/A1", "amount": 500, "unit": "ng", "max_ul": 20}
    with refused("precondition_unmet", "A1 was flagged above_range.* B1 is too dilute"):
        dosed(lab, "pool", plate, **pool)
    # At under 10 ng/uL, 20 uL cannot hold 500 ng, but it may hold more than 100.
    with refused("precondition_unmet", "B1 read below the range, but may hold more"):
        dosed(lab, "pool", plate, **pool | {"amount": 100}, wells="B1", too_dilute="most")
    account = dosed(lab, "pool", plate, **pool, too_dilute="most", unmeasured="skip")
    assert "A1 left out" in account["caveat"]
    assert lab.agent.get_container(f"{tube}/A1")["volume_ul"] == 20 + 10


def test_a_sample_that_was_too_strong_to_read_gets_its_value_from_a_dilution(lab):
    stocks = lab.load({"A1": unknown("dna-1", 2000), "H1": BLANK})
    assay = lab.load({"A1": BLANK | {"volume_ul": 190}, "H1": BLANK})
    lab.agent.quantify(run_id=lab.read(stocks), **BY_FACTOR)
    assert lab.measured(f"{stocks}/A1")["flag"] == "unreadable"
    lab.pipette((f"{stocks}/A1", f"{assay}/A1", 10))
    lab.agent.quantify(run_id=lab.read(assay), **BY_FACTOR)
    assert lab.measured(f"{stocks}/A1")["concentration"] == near(2000)


def test_an_aliquot_below_the_range_bounds_its_source(lab):
    stocks = lab.load({"A1": unknown("dna-1", 50)})
    assay = lab.load({"A1": BLANK | {"volume_ul": 90}} | CURVE)
    lab.pipette((f"{stocks}/A1", f"{assay}/A1", 10))
    lab.agent.quantify(run_id=lab.read(assay), samples="dna-*", standards="dna standard")
    assert lab.measured(f"{stocks}/A1")["less_than"] == near(100)


def test_replicates_that_disagree_are_remarked_on(lab):
    plate = lab.load({"A1": unknown("dna-1", 20), "B1": unknown("dna-1", 60), "H1": BLANK})
    result = lab.agent.quantify(run_id=lab.read(plate), **BY_FACTOR)
    assert convert(result, Quantification).remark() == "Replicates disagree: dna-1 (CV 71%)."


def test_a_source_that_has_been_unloaded_is_no_obstacle(lab):
    stocks, _, assay, _ = aliquots(lab)
    lab.operator.unload_labware(container_id=stocks)
    lab.agent.quantify(run_id=lab.read(assay), **BY_FACTOR)
    assert lab.measured(f"{stocks}/B1")["concentration"] == near(200)


@pytest.mark.parametrize("count", [4, 24])
def test_a_pool_is_normalised_by_the_total_that_its_aliquot_gave(lab, count):
    names = [f"{row}{column}" for column in (1, 2, 3) for row in "ABCDEFGH"][:count]
    plate = lab.load({w: unknown(f"dna-{w}", (20, 100)[n % 2]) for n, w in enumerate(names)})
    tube, assay = lab.load(), lab.load({"A1": BLANK | {"volume_ul": 75}, "H1": BLANK})
    water = lab.load(kind=TROUGH, volume_ul=20_000, sample="water")
    lab.pipette((f"{plate}/{','.join(names)}", f"{tube}/A1", 240 / count))
    lab.pipette((f"{tube}/A1", f"{assay}/A1", 25))
    normalise = {"target": f"{tube}/B1", "diluent": water, "concentration": 6, "volume_ul": 200}
    result = lab.agent.quantify(run_id=(run_id := lab.read(assay)), **BY_FACTOR)
    assert (result["samples"], result["mixtures"]) == ({}, {"A1": {"concentration": near(15)}})
    lab.bench.restart_server()
    total = {"unit": "ng/uL", "run_id": run_id, "total_of": count, "read_in": "A1"}
    assert lab.measured(f"{tube}/A1") == total | {"concentration": near(60)}
    assert lab.measured(f"{plate}/A1") is None
    with refused("precondition_unmet", "measured only as a pool"):
        dosed(lab, "normalise", f"{tube}/A1", **normalise, samples="dna-A1")
    assert dosed(lab, "normalise", f"{tube}/A1", **normalise)["status"] == "succeeded"
    assert lab.agent.get_container(f"{tube}/A1")["volume_ul"] == 240 - 25 - 20
    assert lab.measured(f"{tube}/B1") == total | {"concentration": near(6)}
    lab.pipette((f"{plate}/A1", f"{tube}/A1", 10))
    with refused("precondition_unmet", "measured only as a pool"):
        dosed(
            lab, "normalise", f"{tube}/A1", **normalise | {"target": f"{tube}/C1"}, samples="dna*"
        )


def test_labware_that_a_run_has_is_left_alone(lab):
    plate = lab.load({"A1": unknown("dna-1", 50), "H1": BLANK}, name="busy")
    lab.load(kind="hamilton_96_tiprack_300uL_filter")
    run_id, hold = lab.read(plate), lab.bench.hold()
    move = {"source": plate, "source_well": "H1", "target": plate, "target_well": "H2"}
    working = lab.bench.submit("transfer_many", moves=[move | {"volume": 10}])
    result = lab.agent.quantify(run_id=run_id, **BY_FACTOR)
    hold.release()
    lab.bench.wait(working)
    ((why, wells),) = result["not_entered"].items()
    assert ("a run is working" in why, wells) == (True, {"star/busy": "A1"})
    assert lab.agent.quantify(run_id=run_id, **BY_FACTOR)["entered"] == {"star/busy": "A1"}


def test_standards_that_the_curve_does_not_describe_are_refused(lab):
    wrong = standard(40) | {"simulated_concentration": 120}
    plate = lab.load({"A1": unknown("dna-1", 50)} | CURVE | {"B2": wrong})
    run_id = lab.read(plate)
    with refused("precondition_unmet", r"R\^2 is 0\.\d+ .* B2 2\d\d") as caught:
        lab.agent.quantify(run_id=run_id, samples="dna-*", standards="dna standard")
    assert caught.value.details["precondition"] == "fit"
    assert "quantifications" not in lab.agent.get_readings(run_id=run_id)["readings"][0]
    result = lab.agent.quantify(run_id=run_id, samples="dna-*", standards="A2,C2")
    assert result["samples"]["dna-1"]["undiluted"] == near(50)


def test_only_a_reading_of_a_plate_in_the_ledger_can_be_quantified(lab):
    arguments = {"plate_id": lab.load({"A1": unknown("dna-1", 50), "H1": BLANK})}
    made_up = lab.agent.run(
        "mock-reader", "example_reader.read_absorbance", arguments | {"wavelength_nm": 260}
    )
    with refused("precondition_unmet", "no plate that the ledger has"):
        lab.agent.quantify(run_id=made_up["run_id"], **BY_FACTOR)
    with refused("invalid_arguments", "is not a reading"):
        opened = lab.agent.run("reader", "plate_reader.open_tray", {})
        lab.agent.quantify(run_id=opened["run_id"], **BY_FACTOR)
    with refused("unknown_run"):
        lab.agent.quantify(run_id="no-such-run", **BY_FACTOR)
    with refused("invalid_arguments", "either standards, or a factor"):
        lab.agent.quantify(run_id=made_up["run_id"], samples="dna-*")


def test_a_quantification_outlasts_the_server(lab):
    plate = lab.load({"A1": unknown("dna-1", 50), "H1": BLANK})
    run_id = lab.read(plate)
    result = lab.agent.quantify(run_id=run_id, **BY_FACTOR)
    lab.bench.restart_server()
    assert lab.agent.get_readings(run_id=run_id)["readings"][0]["quantifications"] == [result]
    assert lab.measured(f"{plate}/A1")["run_id"] == run_id


def test_a_move_that_was_in_doubt_changes_no_liquid():
    table = {"mode": "official_simulation", "settings": STAR | {"gripper": True}}
    beside = {"reader": READER}
    with Bench("liquid-handler", device_id="star", beside=beside, lab_speed=1e4, **table) as bench:
        lab = Lab(bench)
        plate = lab.load({"A1": unknown("dna-1", 80), "H1": BLANK})
        run_id = lab.read(plate)
        with bench.hold("move_plate") as hold:
            arguments = {"labware": plate, "to_site": "plates-5"}
            move = lab.agent.submit_execution(
                request("star", "liquid_handler.move_plate", **arguments)
            )
            hold.wait()
            bench.restart_server()
        assert bench.agent.get_container(plate)["doubt"]
        bench.operator.resolve_execution(move["run_id"], "not_performed", "It is where it was.")
        bench.agent.quantify(run_id=run_id, **BY_FACTOR)
        assert lab.measured(f"{plate}/A1")["concentration"] == near(80)
