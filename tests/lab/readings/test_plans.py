"""Measuring, normalising and pooling as steps of a plan, in the demo lab."""

import json
import re
import tomllib

import pytest
from jsonschema import validate

from benchgate.api.readings import ReadingPage
from benchgate.api.schemas import schema_of
from benchgate.serve.console.wording import container_url
from tests.serve.console.plain import Plain
from tests.support.command import cli, printed
from tests.support.labs import LiveLab, refused, until

BY_FACTOR = {"samples": "dna-*", "factor": 50, "unit": "ng/uL"}


def on(device_id, capability_id, **arguments):
    return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}


def pipette(device_id, *moves, **more):
    keys = ("source", "source_well", "target", "target_well", "volume")
    written = [dict(zip(keys, move, strict=True)) for move in moves]
    return on(device_id, "liquid_handler.transfer_many", moves=written, **more)


def carry(device_id, labware, **to):
    return on(device_id, "liquid_handler.move_plate", labware=labware, **to)


def read(device_id, labware, wavelength_nm=260):
    return [
        carry(device_id, labware, to_device="plate-reader"),
        on("plate-reader", "plate_reader.read_absorbance", wavelength_nm=wavelength_nm),
    ]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("readings") / "lab")
    until(lambda: "still loading" not in str(lab.agent.list_devices()), timeout_s=90)
    yield lab
    lab.end()


def finished(lab, plan):
    account = lab.agent.submit_plan(plan, wait_s=25)
    while account["status"] == "running":
        account = lab.agent.get_plan(account["plan_id"], wait_s=25)
    return account


def hidden(lab, device_id, labware):
    devices = tomllib.loads((lab.root / "lab.toml").read_text(encoding="utf-8"))["devices"]
    wells = devices[device_id]["labware"][labware]["wells"].values()
    key = "simulated_concentration"
    return {each["sample"]: each[key] for each in wells if key in each}


def results(lab, account):
    readings = lab.agent.get_readings(plan_id=account["plan_id"])["readings"]
    return [each["quantifications"][0] for each in readings]


def test_measuring_normalising_and_checking_is_one_small_plan(demo):
    normalise = {"device_id": "star-sim", "source": "dna_plate", "target": "assay_plate"}
    normalise |= {"diluent": "diluent", "concentration": 20, "volume_ul": 150, "blanks": "A7"}
    steps = [
        *read("star-sim", "dna_plate"),
        {"quantify": BY_FACTOR},
        carry("star-sim", "plate-reader/dna_plate"),
        {"normalise": normalise},
        *read("star-sim", "assay_plate"),
        {"quantify": BY_FACTOR},
    ]
    plan = {"name": "DNA", "steps": steps}
    assert len(json.dumps(plan)) < 1000
    account = finished(demo, plan)
    assert account["status"] == "succeeded"
    first, check = (each["samples"] for each in results(demo, account))
    expected = hidden(demo, "star-sim", "dna_plate")
    assert {i: each["undiluted"] for i, each in first.items()} == pytest.approx(expected, rel=0.03)
    made = [well["concentration"] for each in check.values() for well in each["wells"].values()]
    assert made == pytest.approx([20] * 48, rel=0.04)
    demo.agent.run(**carry("star-sim", "plate-reader/assay_plate"))


def test_aliquots_are_read_and_their_sources_are_pooled(demo):
    pool = {"device_id": "prep-sim", "source": "library_plate", "wells": "A9:H9"}
    pool |= {"target": "pool_tube", "amount": 400, "unit": "ng", "max_ul": 10}
    steps = [
        pipette(
            "prep-sim",
            ("te_buffer", "A1", "dilution_plate", "A1:H1,A2", [80] * 8 + [100]),
            ("library_plate", "A9:H9", "dilution_plate", "A1:H1", 20),
        ),
        *read("prep-sim", "dilution_plate"),
        {"quantify": BY_FACTOR},
        carry("prep-sim", "plate-reader/dilution_plate"),
    ]
    with refused("precondition_unmet", "no blank that fits 'water'"):
        mistaken = {"quantify": BY_FACTOR | {"blanks": "water"}}
        demo.agent.submit_plan({"name": "Pool", "steps": [*steps[:3], mistaken]})
    account = finished(demo, {"name": "Pool", "steps": [*steps, {"pool": pool}]})
    assert account["status"] == "paused"
    assert "B9 is too dilute" in str(account["pause"])
    demo.agent.cancel_plan(account["plan_id"])

    account = finished(demo, {"name": "Pool", "steps": [{"pool": pool | {"too_dilute": "skip"}}]})
    assert account["status"] == "succeeded"
    assert "B9 left out" in account["caveat"]
    tube, true = (
        demo.agent.get_container("prep-sim/pool_tube"),
        hidden(demo, "prep-sim", "library_plate"),
    )
    masses = [e["fraction"] * tube["volume_ul"] * true[e["sample_id"]] for e in tube["samples"]]
    assert masses == pytest.approx([400] * 7, rel=0.04)


def test_an_elisa_recovers_the_sera_and_books_them_where_they_came_from(demo):
    plate, wells = "elisa_plate_1", "A1:H3"

    def add(reagent):
        return pipette("prep-sim", (reagent, "A1", plate, wells, 100), options={"jet": True})

    def bind_and_wash(samples):
        bind = {"assume": {"container_id": plate, "samples": samples, "phase": "surface"}}
        empty = pipette("prep-sim", (plate, wells, "liquid_waste", "A1", 100))
        return [bind, empty, add("wash_buffer"), empty]

    steps = [
        pipette("prep-sim", ("serum_plate", wells, plate, wells, 100)),
        *bind_and_wash("antigen-*"),
        add("conjugate"),
        *bind_and_wash("conjugate"),
        add("tmb"),
        add("stop_solution"),
        *read("prep-sim", plate, 450),
        {"quantify": {"samples": "antigen-*", "standards": "antigen-standard", "fit": "4pl"}},
    ]
    account = finished(demo, {"name": "ELISA", "steps": steps})
    assert account["status"] == "succeeded"
    (result,), expected = results(demo, account), hidden(demo, "prep-sim", "serum_plate")
    found = {i: each["undiluted"] for i, each in result["samples"].items()}
    assert found == pytest.approx(expected, rel=0.05)
    assert (result["blanks"]["wells"], result["entered"]) == (
        "H1",
        {"prep-sim/serum_plate": "A2:H3"},
    )
    (serum,) = demo.agent.get_container("prep-sim/serum_plate/A2")["samples"]
    assert serum["measured"]["concentration"] == found["antigen-01"]
    page = demo.agent.get_readings(container_id=f"plate-reader/{plate}")
    validate(page, schema_of(ReadingPage))
    shown = cli(demo, "readings", "--run", result["run_id"]).stdout
    assert "in pg/mL (simulated): 4pl, R^2 " in shown
    assert re.search(rf"antigen-01 +{found['antigen-01']:.4g} +A2\n", shown)
    demo.agent.run(**carry("prep-sim", f"plate-reader/{plate}"))


def test_a_sample_that_may_have_been_amplified_says_nothing_of_its_source(demo):
    plate = "curve_plate"
    warm = on("heater-shaker", "heater_shaker.hold", temperature_c=30, duration_s=1)
    steps = [
        pipette("star-sim", ("dna_plate", "A1,A7", plate, "A1,A7", 40)),
        carry("star-sim", plate, to_device="heater-shaker"),
        warm,
        *read("star-sim", f"heater-shaker/{plate}"),
        {"quantify": BY_FACTOR | {"sources": "all"}},
        carry("star-sim", f"plate-reader/{plate}", to_device="heater-shaker"),
        warm,
    ]
    (result,) = results(demo, finished(demo, {"name": "Warm", "steps": steps}))
    assert result["entered"] == {f"plate-reader/{plate}": "A1"}
    again = printed(demo, "quantify", result["run_id"], "samples=dna-*", "factor=50", "unit=ng/uL")
    assert list(again["not_entered"].values()) == [{f"heater-shaker/{plate}": "A1"}]


def test_a_flagged_sample_pauses_the_plan_and_its_well_says_so(demo):
    well, stated = "prep-sim/dilution_plate/A12", {"sample": "dna-x", "unit": "ng/uL"}
    stated |= {"volume_ul": 100, "concentration": 20, "simulated_concentration": 5000}
    demo.operator.set_container(container_id=well, note="Booked far too low.", **stated)
    pool = {"device_id": "prep-sim", "source": well, "target": "pool_tube", "max_ul": 10}
    steps = [
        pipette("prep-sim", ("te_buffer", "A1", "dilution_plate", "H12", 100)),
        *read("prep-sim", "dilution_plate"),
        {"quantify": BY_FACTOR | {"wells": "A12", "blanks": "H12"}},
        carry("prep-sim", "plate-reader/dilution_plate"),
        {"pool": pool | {"amount": 100, "unit": "ng"}},
    ]
    account = finished(demo, {"name": "Flagged", "steps": steps})
    assert "A12 was flagged unreadable" in str(account["pause"])
    demo.agent.cancel_plan(account["plan_id"])
    said = "measured without a value: unreadable"
    assert said in cli(demo, "containers", well).stdout
    with Plain(demo) as web:
        web.sign_in_as(demo.operator)
        assert said in web.get("/samples", params={"name": "dna-x"}).text
        assert said in web.get(container_url(demo.agent.get_container(well)["container_id"])).text
    assert "the tables agree" in cli(demo, "verify").stdout


def test_a_refusal_says_that_an_earlier_step_was_charged_its_worst_case(demo):
    pool = {"device_id": "star-sim", "source": "dna_plate", "wells": "A1", "amount": 100}
    steps = [
        *read("star-sim", "dna_plate"),
        {"quantify": BY_FACTOR},
        carry("star-sim", "plate-reader/dna_plate"),
        {"id": "first", "pool": pool | {"target": "dest_plate/H11", "unit": "ng"}},
        {"pool": pool | {"target": "dest_plate/H12", "unit": "ng"}},
    ]
    (problem,) = demo.agent.check_plan({"name": "Twice", "steps": steps})["problems"]
    assert "step first is taken to draw the most that it could" in problem["message"]
