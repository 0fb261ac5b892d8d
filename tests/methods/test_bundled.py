"""The bundled methods, each through MCP in a fresh demo lab, against calculations by hand."""

import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from benchgate import methods
from tests.methods.demo import METHODS, assert_a_kill_changes_nothing, names, undisturbed
from tests.support.command import printed
from tests.support.labs import refused, request, until

pytestmark = pytest.mark.timeout(600)


def quantifications(demo, done):
    readings = demo.data("get_readings", plan_id=done["plan_id"])["readings"]
    return {each["plate"]: each["quantifications"][-1] for each in readings}


def fractions(well):
    return {each["sample_id"]: each["fraction"] for each in well.get("samples", ())}


def test_the_command_line_lists_the_examples_that_these_tests_run(demo):
    listed = printed(demo.lab, "methods")["methods"]
    assert tuple(each["name"] for each in listed) == METHODS
    for each in listed:
        assert each["description"]
        assert each["input_schema"]["properties"].keys() >= each["example"].keys()
        assert each["example"] == demo.plan_of(each["name"])["steps"][0]["arguments"]


def test_each_method_takes_labware_by_its_barcode_too(demo):
    for name in METHODS:
        plan = demo.plan_of(name)
        by_name = demo.data("check_plan", plan=plan)
        arguments = plan["steps"][0]["arguments"]
        on_deck = demo.lab.agent.list_containers(arguments["robot"], limit=200)["labware"]
        barcodes = {
            each["address"].partition("/")[2]: each["container_id"][-8:] for each in on_deck
        }
        labels = [
            {"container_id": f"{arguments['robot']}/{labware}", "barcode": barcode}
            for labware, barcode in barcodes.items()
            if "head" not in labware
        ]
        demo.lab.operator.set_container(items=labels, note="Labelled.")
        for key, value in arguments.items():
            if isinstance(value, dict):
                arguments[key] = {barcodes.get(each, each): value[each] for each in value}
            elif isinstance(value, str) and "sample" not in key:
                arguments[key] = barcodes.get(value, value)
        assert set(barcodes.values()) & set(re.findall(r"\w+", str(arguments)))
        by_barcode = demo.data("check_plan", plan=plan)
        assert (name, by_barcode["problems"]) == (name, [])
        assert by_barcode["estimated_s"] == by_name["estimated_s"]


def test_no_method_names_a_vendor_outside_its_example():
    vendors = "hamilton|star|opentrons|ot-?2|flex|tecan|beckman|ampure|biotek|pylabrobot|plr"
    files = list(Path(methods.__file__).parent.rglob("*.py"))
    assert {file.stem for file in files} > set(METHODS)
    for file in files:
        code = re.sub(r"(?ms)^EXAMPLE = .*?^}", "", file.read_text(encoding="utf-8"))
        assert re.findall(rf"(?i)(?<![a-z])({vendors})(?![a-z])", code) == [], file.name


def test_each_eluate_of_a_cleanup_has_its_own_sample_at_the_assumed_yield_and_no_other(demo):
    done = demo.run("bead_cleanup")
    libraries = demo.hidden("prep-sim/library_plate")
    assert len(libraries) == 96
    for name, (sample, _) in libraries.items():
        well = done["wells"]["prep-sim/eluate_plate"][name]
        assert well["volume_ul"] == 40
        # 90% of 100 uL of the sample comes off the beads into 42 uL.
        assert fractions(well) == pytest.approx({sample: 100 * 0.9 / 42, "elution-buffer": 1})
        assert sorted(well["traces"]) == ["beads", "ethanol"]

    steps = {each["id"]: each for each in done["account"]["steps"]}
    pipetting = [
        e for e in done["forecast"]["schedule"] if "transfer" in steps[e["step_id"]]["summary"]
    ]
    assert 60 < sum(each["end_s"] - each["start_s"] for each in pipetting) <= 15 * 60
    racks = [demo.wells(each["address"]) for each in done["forecast"]["tips"]]
    taken = sum(
        not spot["tip"] or spot.get("tip_used", False) for r in racks for spot in r.values()
    )
    assert taken == sum(each["count"] for each in done["forecast"]["tips"]) == 384


def test_a_qpcr_plate_has_each_template_in_triplicate_and_clean_controls(demo):
    wells = demo.run("qpcr_setup")["wells"]["prep-sim/qpcr_plate"]
    for square, sample in {"A1,B1,A2": "dna-101", "O23,P23,O24": "dna-196"}.items():
        for name in names(square):
            assert fractions(wells[name]) == pytest.approx({"master-mix": 0.8, sample: 0.2})
    for name in names("B2,D2,F2"):
        assert fractions(wells[name]) == pytest.approx({"master-mix": 0.8, "te-buffer": 0.2})
        assert not wells[name].get("traces")
    assert sorted(well["volume_ul"] for well in wells.values()) == [0] * 93 + [10] * 291
    assert not any("dna" in trace for well in wells.values() for trace in well.get("traces", ()))


def test_a_dilution_series_halves_at_each_point_and_ends_in_a_blank(demo):
    wells = demo.run("serial_dilution")["wells"]["star-sim/curve_plate"]
    for row in "ABC":
        series = [wells[f"{row}{column}"] for column in range(1, 10)]
        assert [well["volume_ul"] for well in series] == [100] * 9
        dye = [fractions(well).get("dye", 0) for well in series]
        assert dye == pytest.approx([0.5**point for point in range(8)] + [0])


def test_wells_are_made_up_to_the_concentrations_that_were_asked_for(demo):
    wells = demo.run("make_up")["wells"]["star-sim/assay_plate"]
    for row in "AB":
        made = [wells[f"{row}{column}"] for column in range(1, 5)]
        found = [{s["sample_id"]: s.get("concentration") for s in w["samples"]} for w in made]
        assert [well["volume_ul"] for well in made] == [200] * 4
        assert [(each.get("substrate", 0), each["enzyme"]) for each in found] == [
            (substrate, 1) for substrate in (0, 50, 200, 500)
        ]


@pytest.mark.parametrize(
    ("reagent", "cause"),
    [
        ({"source": "dye", "concentration": 60}, "above `volume_ul`"),
        ({"source": "dye", "concentration": 0.06, "unit": "mM"}, "come to 240 uL"),
        ({"source": "dye", "concentration": 1, "unit": "ng/uL"}, "in that unit"),
        ({"source": "dye", "concentration": 1e-5}, "Dilute the stock"),
        ({"source": "dye", "volume_ul": [1, 2, 3], "along": "rows"}, "are in 2 rows"),
        ([{"source": "dye", "concentration": 1}] * 2, "would add dye too"),
        ({"source": "dye_unknown", "concentration": 1}, "known concentration"),
    ],
)
def test_wells_that_cannot_be_made_up_are_refused_with_the_cause(demo_lab, reagent, cause):
    (method,) = demo_lab.agent.list_methods("make_up")["methods"]
    reagents = reagent if isinstance(reagent, list) else [reagent]
    step = {"method": "make_up", "arguments": method["example"] | {"reagents": reagents}}
    with refused("invalid_arguments", cause):
        demo_lab.agent.check_plan({"name": "assay", "steps": [step]})


def test_measuring_normalising_and_checking_48_samples_is_one_small_plan(demo):
    done = demo.run("normalise")
    assert len(json.dumps(done["plan"])) < 1000
    checked = quantifications(demo, done)["normalised_plate"]["samples"]
    hidden = demo.hidden("star-sim/dna_plate")
    assert len(hidden) == 48
    for name, (sample, concentration) in hidden.items():
        well = done["wells"]["star-sim/normalised_plate"][name]
        assert well["volume_ul"] == 150
        assert fractions(well)[sample] * concentration == pytest.approx(20, rel=0.03)
        assert checked[sample]["wells"][name]["concentration"] == pytest.approx(20, rel=0.05)


def test_a_pool_has_the_same_mass_of_each_sample(demo):
    demo.run("pool")
    pool = demo.data("get_container", container_id="star-sim/dest_plate/A1")
    hidden = dict(demo.hidden("star-sim/dna_plate")[name] for name in names("A1:H3"))
    masses = {s: part * pool["volume_ul"] * hidden[s] for s, part in fractions(pool).items()}
    assert masses == pytest.approx(dict.fromkeys(hidden, 300), rel=0.06)


def test_cultures_rise_from_read_to_read_and_blanks_do_not(demo):
    done = demo.run("growth_curve")
    wells = done["wells"]["prep-sim/growth_plate"]
    assert fractions(wells["G3"]) == pytest.approx({"strain-b": 0.02, "medium": 0.98})
    (reading,) = demo.data("get_readings", plan_id=done["plan_id"])["readings"]
    culture, blank = (reading["wells"][name]["series"] for name in ("B2", "B5"))
    assert len(culture) == 10
    results = [each["result"] for each in done["account"]["results"] if "result" in each]
    assert [each["temperature_c"] for each in results] == [22, 22]
    assert all(earlier < later * 1.02 for earlier, later in pairwise(culture))
    assert culture[-1] > 1.5 * blank[0]
    assert blank == pytest.approx([blank[0]] * 10, abs=0.01)


def test_nothing_is_inoculated_until_the_incubator_is_warm(demo):
    plan = demo.plan_of("growth_curve")
    del plan["steps"][0]["arguments"]["temperature_c"]
    plan["steps"][0]["arguments"]["reads"] = 2
    cold = demo.data("submit_plan", plan=plan, idempotency_key="cold", wait_s=25)
    assert "is at 22 degC, and must be at 35 to 39" in cold["pause"]["message"]
    assert demo.data("get_container", container_id="prep-sim/growth_plate")["volume_ul"] == 0

    heat = request("incubator", "incubator.set_temperature", temperature_c=37)
    demo.data("submit_plan", plan={"name": "warm", "steps": [heat]}, wait_s=25)

    def is_warm():
        read = demo.lab.agent.run("incubator", "incubator.read_temperature", {})
        return read["result"]["temperature_c"] == 37

    until(is_warm, "the incubator to warm up", timeout_s=60)
    demo.operate("resume_plan", plan_id=cold["plan_id"], choice="retry")
    done = demo.finish({"plan_id": cold["plan_id"], "forecast": {"loading": []}})
    results = [each["result"] for each in done["account"]["results"] if "result" in each]
    assert [each["temperature_c"] for each in results] == [37, 37]


def test_an_elisa_on_four_plates_keeps_every_window_and_recovers_the_concentrations(demo):
    done = demo.run("elisa")
    schedule = {each["step_id"]: each for each in done["forecast"]["schedule"]}
    assert sum("within_s" in each for each in schedule.values()) == 4 * 11
    assert done["account"]["caveat"] is None
    one_plate_s = 3600 + 1800 + 900
    assert one_plate_s < done["forecast"]["estimated_s"] < 2 * one_plate_s

    hidden = dict(demo.hidden("prep-sim/serum_plate").values())
    found = quantifications(demo, done)
    assert sorted(found) == [f"elisa_plate_{number}" for number in (1, 2, 3, 4)]
    for plate in found.values():
        recovered = {name: each["undiluted"] for name, each in plate["samples"].items()}
        assert recovered == pytest.approx(hidden, rel=0.1)


@pytest.mark.parametrize("name", ["bead_cleanup", "normalise", "serial_dilution"])
def test_a_killed_and_resumed_method_ends_as_an_undisturbed_one(name, tmp_path, demo_lab):
    """The soak scenario `methods` does this to all of them, many times."""
    calm = undisturbed(name, tmp_path, demo_lab)
    assert_a_kill_changes_nothing(calm, tmp_path, demo_lab, random.Random(name))
