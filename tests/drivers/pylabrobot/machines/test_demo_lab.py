"""The demo lab's work can be done from readings and descriptions alone."""

import json
import math
import tomllib
from functools import partial
from statistics import linear_regression

import pytest
from scipy.optimize import curve_fit

from tests.drivers.pylabrobot.machines.examples import PLATE
from tests.drivers.pylabrobot.rig import WELLS
from tests.support.labs import LiveLab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("machines") / "lab")
    lab.truth = tomllib.loads((lab.root / "lab.toml").read_text(encoding="utf-8"))["devices"]
    yield lab
    lab.end()


def do(lab, device_id, capability_id, **arguments):
    record = lab.agent.run(device_id, capability_id, arguments)
    assert record["status"] == "succeeded", record["error"]
    return record["result"]


def carry(lab, plate, start, end):
    address = f"{start}/{plate}"
    do(lab, "star-sim", "liquid_handler.move_plate", labware=address, to_device=end)


def read(lab, plate, kind, **arguments):
    carry(lab, plate, "star-sim", "plate-reader")
    reading = do(lab, "plate-reader", f"plate_reader.read_{kind}", **arguments)
    carry(lab, plate, "plate-reader", "star-sim")
    return reading


def fill(lab, plate, recipes):
    """Each recipe gives the volume from each source, for one well."""
    moves = [
        {"source": source, "source_well": "A1", "target": plate, "target_well": well, "volume": ul}
        for source in dict.fromkeys(name for recipe in recipes.values() for name in recipe)
        for well, recipe in recipes.items()
        if (ul := round(recipe.get(source, 0), 1))
    ]
    do(lab, "star-sim", "liquid_handler.transfer_many", moves=moves)


def test_what_must_be_measured_is_published_nowhere(lab):
    published = json.dumps(
        [
            lab.agent.describe_device("plate-reader"),
            lab.agent.describe_device("star-sim"),
            lab.agent.list_containers(),
            lab.agent.get_container("star-sim/dye_unknown"),
            lab.agent.trace_sample(sample_id="dye-unknown"),
        ]
    )

    assert "dna_plate has 48 DNA samples" in published
    assert "dye-unknown" in published
    for secret in (": 17.3", "hidden", "optimum", "rlu_per_ul"):
        assert secret not in published


def test_the_dna_concentrations_follow_from_one_reading(lab):
    reading = read(lab, "dna_plate", "absorbance", wavelength_nm=260)

    values, path_cm = reading["values"], 150 / reading["well_area_mm2"] / 10
    blank = sum(values[well] for well in WELLS[48:56]) / 8
    found = {well: 50 * (values[well] - blank) / path_cm for well in WELLS[:48]}

    wells = lab.truth["star-sim"]["labware"]["dna_plate"]["wells"]
    hidden = {well: wells[well]["simulated_concentration"] for well in found}
    assert found == pytest.approx(hidden, rel=0.025)


def test_a_standard_curve_gives_the_unknown_dye(lab):
    standards = {"A1": 0, "B1": 8, "C1": 16, "D1": 32}
    recipes = {well: {"diluent": 200 - ul, "dye": ul} for well, ul in standards.items()}
    fill(lab, "curve_plate", recipes | {"E1": {"diluent": 150, "dye_unknown": 50}})

    optics = {"excitation_nm": 490, "emission_nm": 520, "focal_height_mm": 7}
    values = read(lab, "curve_plate", "fluorescence", **optics)["values"]

    slope, blank = linear_regression(
        [50 * ul / 200 for ul in standards.values()], [values[well] for well in standards]
    )
    hidden = lab.truth["star-sim"]["labware"]["dye_unknown"]["simulated_concentration"]
    assert (values["E1"] - blank) / slope * 200 / 50 == pytest.approx(hidden, rel=0.025)


def test_six_wells_find_the_assays_optimum(lab):
    def recipe(substrate_um, magnesium_mm):
        added = {"enzyme": 20, "substrate": substrate_um / 5, "magnesium": magnesium_mm * 5}
        return {"diluent": 200 - sum(added.values()), **added}

    def peak(middle, fold, signals):
        """Of the parabola through three points, with both axes logarithmic."""
        low, mid, high = map(math.log, signals)
        return middle * fold ** ((low - high) / (2 * (low - 2 * mid + high)))

    trials = [(25, 4), (100, 4), (400, 4), (100, 2), (100, 4), (100, 8)]
    recipes = {well: recipe(*trial) for well, trial in zip(WELLS, trials, strict=False)}
    fill(lab, "assay_plate", recipes)

    values = read(lab, "assay_plate", "luminescence", focal_height_mm=7)["values"]

    signals = [values[well] - values["H12"] for well in WELLS[:6]]
    (assay,) = lab.truth["plate-reader"]["settings"]["reactions"]
    optima = [factor["optimum"] for factor in assay["factors"]]
    assert [peak(100, 4, signals[:3]), peak(4, 2, signals[3:])] == pytest.approx(optima, rel=0.03)


def test_the_gripper_takes_one_plate_through_every_machine(lab):
    pcr = {"stages": [{"steps": [{"temperature_c": 30, "hold_s": 1}]}], "lid_temperature_c": 40}
    route = [
        ("scale", "weigh", {}),
        ("sealer", "seal", {"temperature_c": 100, "duration_s": 2}),
        ("heater-shaker", "shake", {"speed_rpm": 800, "duration_s": 5}),
        ("centrifuge", "spin", {"force_g": 200, "duration_s": 5, "imbalance_ul": 10_000}),
        ("thermocycler", "run_protocol", pcr),
        ("temperature-controller", "hold", {"temperature_c": 20, "duration_s": 5}),
        ("incubator", "store", {}),
        ("incubator", "fetch", {"plate": "source_plate"}),
        ("peeler", "peel", {}),
    ]
    at = "star-sim"
    for device_id, action, arguments in route:
        if device_id != at:
            if "centrifuge" in (at, device_id):
                do(lab, "centrifuge", "centrifuge.present", bucket="bucket1")
            carry(lab, "source_plate", at, at := device_id)
        do(lab, at, f"{at.replace('-', '_')}.{action}", **arguments)

    plate = lab.agent.get_container("peeler/source_plate")
    assert (plate["lid"], plate["uncertain"]) == ("open", False)


def test_prep_sims_gripper_takes_a_plate_to_be_scanned_and_washed(lab):
    def move(start, **end):
        do(lab, "prep-sim", "liquid_handler.move_plate", labware=f"{start}/elisa_plate_4", **end)

    move("prep-sim", to_device="barcode-reader")
    assert do(lab, "barcode-reader", "barcode_reader.scan")["barcode"] == "ELISA-0004"
    move("barcode-reader", to_device="plate-washer")
    assert do(lab, "plate-washer", "plate_washer.wash")["buffer_ul"] == 3 * 96 * 300
    move("plate-washer", to_device="prep-sim", to_site="elisa-4")


def test_the_elisas_standards_give_its_unknowns(lab):
    """The plate is loaded as it is after its conjugate has been incubated."""
    sera = lab.truth["prep-sim"]["labware"]["serum_plate"]["wells"]

    def incubated(serum):
        bound = {key: value for key, value in serum.items() if key not in ("volume_ul", "sample")}
        samples = [
            {"sample_id": serum["sample"], **bound, "phase": "surface"},
            {"sample_id": "conjugate", "phase": "surface", "amount_ul": 5},
            {"sample_id": "conjugate"},
        ]
        return {"volume_ul": 100, "samples": samples}

    wells = {well: incubated(serum) for well, serum in sera.items()}
    lab.operator.load_labware(device_id="plate-washer", name="coated", type=PLATE, wells=wells)
    do(lab, "plate-washer", "plate_washer.wash", wells="A1:H3")
    move = partial(do, lab, "prep-sim", "liquid_handler.move_plate")
    move(labware="plate-washer/coated", to_device="prep-sim", to_site="store-5")
    into = {"source_well": "A1", "target": "coated", "target_well": "A1:H3", "volume": 100}
    for reagent in ("tmb", "stop_solution"):
        do(lab, "prep-sim", "liquid_handler.transfer_many", moves=[into | {"source": reagent}])
    move(labware="coated", to_device="plate-reader")
    optics = {"wavelength_nm": 450, "reference_nm": 570, "wells": "A1:H3"}
    values = do(lab, "plate-reader", "plate_reader.read_absorbance", **optics)["values"]
    lab.operator.unload_labware(container_id="plate-reader/coated")

    def curve(x, bottom, top, half, slope):
        return top + (bottom - top) / (1 + (x / half) ** slope)

    standards = [sera[well]["concentration"] for well in WELLS[:7]]
    signals = [values[well] for well in WELLS[:7]]
    (bottom, top, half, slope), _ = curve_fit(curve, standards, signals, (0, 3, 500, 1), signals)
    found = {w: half * ((bottom - top) / (values[w] - top) - 1) ** (1 / slope) for w in WELLS[8:24]}
    hidden = {well: sera[well]["simulated_concentration"] for well in found}
    assert found == pytest.approx(hidden, rel=0.04)
    assert abs(values["H1"]) < 0.002
