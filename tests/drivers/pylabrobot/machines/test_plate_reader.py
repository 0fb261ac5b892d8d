import json

import pytest

from benchgate import Refusal
from benchgate.drivers.pylabrobot.machines.plate_reader import PlateReader, Simulated
from benchgate.sdk import Container, Run, Transfers, Unknown, capability
from benchgate.testing import Bench
from tests.drivers.pylabrobot.machines.examples import PLATE, READER, plate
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


def absorbance(reader, wavelength_nm=260):
    return reader.run("read_absorbance", wavelength_nm=wavelength_nm)["result"]


def test_absorbance_follows_concentration_volume_and_wavelength(reader):
    load(reader, wells={"B3": dna(200, 50), "C3": dna(100, 50), "B4": dna(200, 25)})

    result = absorbance(reader)

    above_blank = {
        well: value - result["values"]["H12"] for well, value in result["values"].items()
    }
    path_cm = 200 / result["well_area_mm2"] / 10
    assert 50 * above_blank["B3"] / path_cm == pytest.approx(50, abs=0.05)
    assert above_blank["C3"] == above_blank["B4"] == pytest.approx(above_blank["B3"] / 2, abs=1e-3)
    assert {well for well, value in above_blank.items() if value} == {"B3", "C3", "B4"}
    assert absorbance(reader, 600)["values"]["B3"] == result["values"]["H12"]


def test_a_reading_names_its_plate_and_says_that_it_is_simulated(reader):
    load(reader)

    result = absorbance(reader)

    assert result["container_id"] == reader.agent.get_container("device/plate")["container_id"]
    assert (result["unit"], result["wavelength_nm"], result["simulated"]) == ("AU", 260, True)
    assert len(result["values"]) == 96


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
