import json
from random import Random

import pytest

from benchgate import Refusal
from benchgate.drivers.pylabrobot.machines.plate_reader import PlateReader, Simulated
from benchgate.sdk import Container, Run, Transfers, Unknown, capability
from benchgate.testing import Bench
from tests.drivers.pylabrobot.machines.examples import PLATE, READER, plate, state
from tests.support.labs import refused

GRID = {"kind": "plate", "rows": 8, "columns": 12, "capacity_ul": 360}
DNA = {"samples": "dna-*", "unit": "ng/uL", "peak_nm": 260, "width_nm": 18, "au_per_cm": 0.02}


def dna(volume_ul, ng_per_ul, unit="ng/uL"):
    return {
        "volume_ul": volume_ul,
        "sample": "dna-1",
        "unit": unit,
        "simulated_concentration": ng_per_ul,
    }


@pytest.fixture(scope="module")
def shared():
    with Bench(
        PlateReader,
        lab_speed=1000,
        settings={"speed": 1e4, "noise": 0, "absorbers": [DNA]},
        limits={"read_absorbance": {"wavelength_nm": {"min": 220, "max": 1000}}},
        labware_types={"home-made": GRID},
    ) as bench:
        yield bench


@pytest.fixture
def reader(shared):
    yield shared
    if shared.agent.list_containers()["labware"]:
        shared.operator.unload_labware(container_id="device")


def load(reader, **placement):
    item = {"device_id": "device", "name": "plate", "type": PLATE} | placement
    reader.operator.load_labware(**item)


def absorbance(reader, wavelength_nm=260, **more):
    return reader.run("read_absorbance", wavelength_nm=wavelength_nm, **more)["result"]


def test_a_unit_is_read_however_it_is_spelt(reader):
    wells = {"A1": dna(200, 50), "A2": dna(200, 50, "ng/µL"), "A3": dna(200, 0.05, "mg/mL")}
    load(reader, wells=wells)
    values = absorbance(reader)["values"]
    assert values["A1"] == values["A2"] == values["A3"] > values["H12"]


def test_absorbance_follows_concentration_volume_and_wavelength(reader):
    load(reader, wells={"B3": dna(200, 50), "C3": dna(100, 50), "B4": dna(200, 25)})

    result = absorbance(reader)

    above_blank = {
        well: value - result["values"]["H12"] for well, value in result["values"].items()
    }
    # PyLabRobot's table for this plate has 50 uL at 1.69 mm, and 360 uL at 10.95 mm.
    assert above_blank["B3"] == pytest.approx((1.69 + 9.26 * 150 / 310) / 10, abs=1e-4)
    assert above_blank["C3"] == pytest.approx((1.69 + 9.26 * 50 / 310) / 10, abs=1e-4)
    assert above_blank["B4"] == pytest.approx(above_blank["B3"] / 2, abs=1e-4)
    assert list(result["other_areas_mm2"]) == ["C3"]
    assert {well for well, value in above_blank.items() if value} == {"B3", "C3", "B4"}
    assert absorbance(reader, 600)["values"]["B3"] == result["values"]["H12"]


@pytest.mark.parametrize(
    "kind", [PLATE, "Thermo_TS_96_wellplate_1200ul_Rb", "PerkinElmer_96_wellplate_400ul_Fb"]
)
def test_the_documented_formula_holds_for_each_well_at_any_volume(reader, kind):
    random = Random(kind)
    volumes = {f"{row}{n}": random.randint(20, 350) for row in "AB" for n in range(1, 11)}
    load(reader, type=kind, wells={well: dna(ul, 100) for well, ul in volumes.items()})

    result = absorbance(reader)

    for well, volume_ul in volumes.items():
        area_mm2 = result.get("other_areas_mm2", {}).get(well, result["well_area_mm2"])
        above_blank = result["values"][well] - result["values"]["A12"]
        assert 50 * above_blank / (volume_ul / area_mm2 / 10) == pytest.approx(100, rel=0.01)


def test_wells_that_narrow_by_an_unknown_amount_have_no_area(reader):
    load(reader, type="biorad_384_wellplate_50uL_Vb", wells={"A1": dna(20, 50)})
    assert absorbance(reader)["well_area_mm2"] is None


def test_a_reference_is_subtracted_in_the_chosen_wells(reader):
    load(reader, wells={"A1": dna(200, 50), "A2": dna(200, 5000), "H12": dna(100, 50)})
    at = {nm: absorbance(reader, nm)["values"] for nm in (260, 280)}

    result = absorbance(reader, reference_nm=280, wells="a2,A1:B1")

    difference = pytest.approx(at[260]["A1"] - at[280]["A1"])
    assert result["values"] == {"A1": difference, "B1": 0, "A2": None}
    assert (result["reference_nm"], "other_areas_mm2" in result) == (280, False)


def test_a_kinetic_read_keeps_its_interval_in_the_labs_time(reader):
    load(reader, wells={"A1": dna(200, 50)})
    arguments = {"wavelength_nm": 260, "wells": "A1:B1", "kinetic": {"reads": 3, "interval_s": 200}}

    result = absorbance(reader, **arguments)

    assert result["series"] == {well: [value] * 3 for well, value in result["values"].items()}
    first, second, third = result["times_s"]
    assert first == 0 < 200 <= second < third
    assert 400 <= third < 3000


def test_a_cancelled_kinetic_read_brings_the_tray_out_and_keeps_its_values(reader):
    load(reader)
    with reader.hold("sleep") as hold:
        kinetic = {"reads": 100, "interval_s": 3600}
        run_id = reader.submit("read_absorbance", wavelength_nm=260, kinetic=kinetic)
        hold.wait()
        reader.agent.cancel_execution(run_id)

    record = reader.wait(run_id)
    assert (record["status"], record["device_released"]) == ("cancelled", True)
    assert state(reader)["reachable_sites"] == ["tray"]
    kept = record["completion_evidence"]["details"]
    assert (kept["times_s"], kept["series"]["H12"]) == ([0], [0.04])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"wells": "A25"}, "not a well or a range of A1 to P24"),
        ({"reference_nm": 260}, "must differ"),
        ({"reference_nm": 1001}, "maximum of 1000"),
        ({"kinetic": {"reads": 200, "interval_s": 60}}, "76,800 values"),
    ],
)
def test_a_reading_that_cannot_be_made_is_refused_with_the_cause(reader, arguments, cause):
    load(reader, type="biorad_384_wellplate_50uL_Vb")

    with refused("invalid_arguments", cause):
        absorbance(reader, **arguments)


@pytest.mark.parametrize("kind", [PLATE, "Porvair_24_wellplate_Vb"])
def test_a_lid_adds_the_same_to_each_well_and_the_reading_says_that_it_was_on(reader, kind):
    load(reader, type=kind, wells={"A1": dna(200, 50)})
    bare = absorbance(reader)
    reader.operator.set_container(container_id="device/plate", lid="closed", note="Put on.")

    covered = absorbance(reader)

    added = [covered["values"][well] - bare["values"][well] for well in ("A1", "B1")]
    assert added == pytest.approx([0.036, 0.036], abs=0.001)
    assert (bare.get("through_lid"), covered["through_lid"]) == (None, True)


def test_a_reading_names_its_plate_and_says_that_it_is_simulated(reader):
    load(reader)

    result = absorbance(reader)

    assert result["container_id"] == reader.agent.get_container("device/plate")["container_id"]
    assert (result["unit"], result["wavelength_nm"], result["simulated"]) == ("AU", 260, True)
    assert len(result["values"]) == 96
    assert not result.keys() & {"times_s", "series", "reference_nm", "other_areas_mm2"}


def test_what_cannot_be_read_is_null_and_never_nan_or_a_guess(reader):
    no_concentration = {"volume_ul": 200, "sample": "dna-2"}
    load(reader, wells={"A1": dna(200, 5000), "A2": dna(200, 5, "nM"), "A3": no_concentration})

    result = absorbance(reader)

    assert [well for well, value in result["values"].items() if value is None] == ["A1", "A2", "A3"]
    assert result["temperature_c"] is None
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize(
    ("placement", "precondition"),
    [
        (None, "container_exists"),
        ({"lid": "sealed"}, "lid"),
        ({"type": "home-made"}, "container_type"),
    ],
)
def test_a_reading_needs_an_open_plate_of_known_geometry_on_the_tray(
    reader, placement, precondition
):
    if placement:
        load(reader, **placement)

    with pytest.raises(Refusal) as refusal:
        absorbance(reader)

    assert refusal.value.error.details["precondition"] == precondition


def test_a_range_that_nobody_has_given_is_left_to_the_operator(reader):
    load(reader)

    with pytest.raises(Refusal) as refusal:
        reader.run("read_luminescence", focal_height_mm=7)

    assert refusal.value.code == "limits_unset"


class Dripping(Simulated):
    @capability(
        containers=[Container("source"), Container("target")],
        effects=[Transfers("5", source="source", target="target")],
        completion="Never.",
    )
    def drip(self, run: Run, source: str, target: str) -> None:
        """Leave two wells in doubt."""
        raise Unknown("It may have dripped.")


def test_a_plate_with_uncertain_wells_is_not_read():
    table = READER.table(settings={"absorbers": [DNA]}, labware={"p": plate("tray", **dna(99, 50))})
    with Bench(Dripping, **table) as reader:
        run_id = reader.run("drip", source="p/A1", target="p/B2")["run_id"]
        reader.operator.resolve_execution(run_id, "undetermined", "Nobody saw it.")

        with refused("precondition_unmet", "p/A1 is uncertain"):
            absorbance(reader)
