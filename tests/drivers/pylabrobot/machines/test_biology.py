"""What the simulated reader makes of bound analyte and of cells, and what incubates a plate."""

import math
import time

import pytest

from tests.drivers.pylabrobot.machines.examples import (
    BLOCK,
    CYCLER,
    INCUBATOR,
    PCR,
    PLATE,
    READER,
    SHAKER,
    plate,
)
from tests.support.labs import until

ELISA = {"samples": "il6-*", "unit": "pg/mL", "top_au": 3, "half_amount": 50_000, "slope": 2}
ELISA |= {"conjugate": "hrp", "substrate": "tmb", "stop": "acid"}
CELLS = {"samples": "coli", "unit": "OD600", "doubling_s": 1200, "plateau": 1.5}
PATH_CM = (1.69 + 9.26 * 150 / 310) / 10
"""Of 200 uL, from PyLabRobot's table for the plate."""

GROWTH_LAB = f"""
[simulation]
speed = 1000

[devices.reader]
driver = "plr-plate-reader"
mode = "mock"
limits.read_absorbance.wavelength_nm = {{ max = 900 }}
settings.speed = 1e6
settings.noise = 0
settings.cultures = [{{ samples = "coli", unit = "OD600", doubling_s = 1200, plateau = 1.5 }}]
labware.plate = {{ type = "{PLATE}", site = "tray", volume_ul = 200, sample = "coli", \
concentration = 0.01, unit = "OD600" }}
"""


def developed(pg_per_ml, without=None, **phases):
    analyte = {"sample_id": "il6-1", "simulated_concentration": pg_per_ml, "unit": "pg/mL"}
    samples = {
        "analyte": analyte | {"phase": "surface", "amount_ul": 100},
        "hrp": {"sample_id": "hrp", "phase": "surface"},
        "tmb": {"sample_id": "tmb"},
        "acid": {"sample_id": "acid"},
    }
    samples.pop(without, None)
    return {"volume_ul": 200, "samples": [*(samples | phases).values()]}


def logistic(age_s):
    return 1.5 / (1 + 149 * 2 ** (-age_s / 1200))


def density(value):
    return (value - 0.04) / PATH_CM


def test_an_elisa_needs_each_of_its_parts_and_shows_conjugate_that_was_not_washed_out():
    loose = {"sample_id": "il6-1", "concentration": 500, "unit": "pg/mL"}
    wells = {
        "A1": developed(500),
        "B1": developed(250),
        "C1": developed(1e9),
        **{
            well: developed(500, without=part)
            for well, part in {"A2": "analyte", "B2": "hrp", "C2": "tmb", "D2": "acid"}.items()
        },
        "E2": developed(0, analyte=loose),
        "A3": developed(0, hrp={"sample_id": "hrp"}),
    }
    settings = {"noise": 0, "immunoassays": [ELISA]}
    labware = {"plate": plate("tray", wells=wells)}
    with READER.bench(settings=settings, labware=labware) as reader:
        yellow, blue = (
            reader.run("read_absorbance", wavelength_nm=nm, reference_nm=900)["result"]["values"]
            for nm in (450, 652)
        )

    coloured = {well: value for well, value in yellow.items() if value}
    assert coloured == pytest.approx({"A1": 1.5, "B1": 0.6, "C1": 3, "A3": 3}, rel=0.01)
    assert [well for well, value in blue.items() if value] == ["D2"]


def test_a_kinetic_read_follows_the_logistic_curve_from_the_inoculum():
    inoculated = plate("tray", volume_ul=200, sample="coli", concentration=0.01, unit="OD600")
    table = {"settings": {"noise": 0, "cultures": [CELLS]}, "labware": {"plate": inoculated}}
    with READER.bench(speed=1e6, lab_speed=10_000, **table) as reader:
        kinetic = {"reads": 5, "interval_s": 3600}
        result = reader.run("read_absorbance", wavelength_nm=600, wells="A1", kinetic=kinetic)

    times_s, values = result["result"]["times_s"], result["result"]["series"]["A1"]
    assert density(values[0]) == pytest.approx(0.01, abs=2e-4)
    # A read notes its time a moment before the cells are looked at, which the speed magnifies.
    for at_s, value in zip(times_s, values, strict=True):
        assert logistic(at_s - 1200) < density(value) < logistic(at_s + 1200)
    assert 1.3 < density(values[-1]) <= 1.5


def test_cells_grow_from_when_they_are_stored():
    inoculated = plate("tray", volume_ul=200, sample="coli", concentration=0.01, unit="OD600")
    table = READER.table(settings={"noise": 0, "cultures": [CELLS]})
    reader = {key: table[key] for key in ("settings", "limits")} | {"driver": READER.driver}
    more = {"labware": {"plate": inoculated}, "beside": {"reader": reader}}
    with INCUBATOR.bench(lab_speed=10_000, **more) as lab:
        lab.run("store")
        time.sleep(0.36)
        lab.operator.move_labware(container_id="device/plate", device_id="reader")
        record = lab.agent.run("reader", "plate_reader.read_absorbance", {"wavelength_nm": 600})

    assert density(record["result"]["values"]["A1"]) > logistic(3600)


def test_growth_goes_on_after_a_crash_and_a_change_of_speed(new_lab):
    lab = new_lab(GROWTH_LAB)

    def read():
        with lab.client() as client:
            record = client.run("reader", "plate_reader.read_absorbance", {"wavelength_nm": 600})
        return density(record["result"]["values"]["A1"])

    first = read()
    time.sleep(0.3)
    second = read()
    lab.kill_server()
    lab.write("lab.toml", GROWTH_LAB.replace("speed = 1000", "speed = 100"))

    assert math.isclose(first, 0.01, abs_tol=2e-4)
    assert first < second <= read()
    until(lambda: read() > second, "the cells to grow on")


def incubated(bench, action, **arguments):
    record = bench.run(action, **arguments)
    assert record["status"] == "succeeded", record["error"]
    history = bench.agent.trace_sample(container_id="device/plate/A1")["history"]
    return ("incubated", record["run_id"]) in [(e["kind"], e.get("run_id")) for e in history]


def test_cycling_and_storage_incubate_a_plate():
    with CYCLER.bench() as cycler, INCUBATOR.bench() as incubator:
        assert incubated(cycler, "run_protocol", **PCR)
        assert incubated(incubator, "store")


def test_a_block_incubates_its_plate_only_if_it_is_warm():
    shake = {"speed_rpm": 800, "duration_s": 5}
    with BLOCK.bench() as block, SHAKER.bench() as shaker:
        assert not incubated(block, "hold", temperature_c=4, duration_s=5)
        assert incubated(block, "hold", temperature_c=37, duration_s=5)
        assert not incubated(shaker, "shake", **shake)
        assert incubated(shaker, "set_temperature", temperature_c=37)
        assert incubated(shaker, "shake", **shake)
