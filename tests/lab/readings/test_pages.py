"""`get_readings`: values by well, with the samples that were there."""

from datetime import datetime

import pytest

from benchgate.lab.readings import pages
from tests.lab.readings.conftest import BLANK, BY_FACTOR, unknown
from tests.support.labs import refused

WELLS = {"A1": unknown("dna-1", 50), "B1": unknown("dna-2", 100), "H1": BLANK}


def all_pages(lab, **asked):
    cursor, found = None, []
    while not found or cursor:
        page = lab.agent.get_readings(cursor=cursor, **asked)
        found.append(page["readings"])
        cursor = page["next_cursor"]
    return found


def test_a_reading_has_its_plate_and_samples_as_they_were(lab):
    plate = lab.load(WELLS, name="then", barcode="0042")
    run_id = lab.read(plate)
    values = lab.agent.get_execution(run_id)["result"]["values"]
    lab.operator.set_container(container_id=plate, note="Reused.", barcode="0043", **BLANK)
    lab.operator.move_labware(container_id=plate, device_id="reader", name="now")
    lab.clear()
    (reading,) = lab.agent.get_readings(container_id="0043")["readings"]
    assert reading.pop("at")
    reading.pop("speed", None)
    assert reading == {
        "container_id": plate,
        "plate": "then",
        "barcode": "0042",
        "device_id": "reader",
        "simulated": True,
        "settings": {"wavelength_nm": 260},
        "unit": "AU",
        "run_ids": [run_id],
        "wells": {
            name: {"samples": [well["sample"]], "value": values[name]}
            for name, well in WELLS.items()
        },
    }


def test_readings_that_were_made_alike_are_a_series_until_the_samples_change(lab):
    plate = lab.load(WELLS | {"C1": unknown("dna-3", 9000)})
    first, other, second = lab.read(plate), lab.read(plate, wavelength_nm=280), lab.read(plate)
    lab.pipette((f"{plate}/H1", f"{plate}/A1", 50))
    last = lab.read(plate)
    readings = lab.agent.get_readings(container_id=plate)["readings"]
    assert [each["run_ids"] for each in readings] == [[first, second], [other], [last]]
    series = readings[0]
    assert series["times_s"][0] == 0 < series["times_s"][1]
    assert series["wells"]["C1"] == {"samples": ["dna-3"], "series": [None, None]}
    assert readings[2]["wells"]["C1"]["value"] is None
    one_well = lab.agent.get_readings(container_id=f"{plate}/B1")["readings"][0]
    assert (one_well["run_ids"], list(one_well["wells"])) == ([first, second, last], ["B1"])


def test_a_plan_has_only_its_own_readings(lab):
    plate = lab.load(WELLS)
    lab.read(plate)
    lab.operator.move_labware(container_id=plate, device_id="reader")
    step = {"device_id": "reader", "capability_id": "plate_reader.read_absorbance"}
    step["arguments"] = {"wavelength_nm": 260}
    plan = lab.agent.submit_plan({"name": "Twice", "steps": [step, {"wait_s": 1}, step]}, wait_s=25)
    (series,) = lab.agent.get_readings(plan_id=plan["plan_id"], wells="a01,H1:H12")["readings"]
    assert series["run_ids"] == [plan["steps"][0]["run_id"], plan["steps"][2]["run_id"]]
    assert list(series["wells"]) == ["A1", "H1"]


def test_a_series_is_in_the_time_of_a_lab_that_is_sped_up(lab):
    plate = lab.load(WELLS)
    runs = [lab.agent.get_execution(lab.read(plate)) for _ in range(2)]
    first, second = (datetime.fromisoformat(each["started_at"]) for each in runs)
    (series,) = lab.agent.get_readings(container_id=plate)["readings"]
    assert series["speed"] == 10_000
    assert series["times_s"] == pytest.approx([0, (second - first).total_seconds() * 10_000])


def test_pages_give_every_value_once(lab, monkeypatch):
    plate = lab.load({"A1:H2": unknown("dna-1", 50), "H12": BLANK})
    kinetic = lab.read(plate, kinetic={"reads": 5, "interval_s": 60})
    plain = [lab.read(plate) for _ in range(4)]
    monkeypatch.setattr(pages, "PAGE_VALUES", 70)
    found = all_pages(lab, container_id=plate)
    ids = [[each["run_ids"] for each in page] for page in found]
    assert ids == [[[kinetic]], [[kinetic]], [plain[:2]], [plain[2:]]]
    result = lab.agent.get_execution(kinetic)["result"]
    given = [(name, w["series"]) for page in found[:2] for name, w in page[0]["wells"].items()]
    assert given == [(name, result["series"][name]) for name in found[2][0]["wells"]]
    assert (len(given), found[1][0]["times_s"]) == (17, result["times_s"])
    monkeypatch.setattr(pages, "PAGE_VALUES", 3000)
    monkeypatch.setattr(pages, "PAGE_RUNS", 3)
    assert [page[-1]["run_ids"] for page in all_pages(lab, container_id=plate)] == [
        plain[:2],
        plain[2:],
    ]


def test_the_latest_quantifications_come_with_their_reading(lab):
    run_id = lab.read(lab.load(WELLS))
    for factor in (20, 30, 40, 50):
        lab.agent.quantify(run_id=run_id, **BY_FACTOR | {"factor": factor})
    (reading,) = lab.agent.get_readings(run_id=run_id, wells="B1")["readings"]
    found = [each["samples"] for each in reading["quantifications"]]
    assert [list(each) for each in found] == [["dna-2"]] * 3
    assert [each["dna-2"]["undiluted"] for each in found] == pytest.approx([100, 80, 60], rel=0.001)
    assert reading["more_quantifications"]
    again = lab.agent.quantify(run_id=run_id, **BY_FACTOR)
    shown = lab.agent.get_readings(run_id=run_id)["readings"][0]["quantifications"]
    assert (shown[0], shown[1]["asked"]["factor"], len(shown)) == (again, 40, 2)


def test_a_plate_that_the_ledger_lacks_has_values_but_no_samples(lab):
    arguments = {"plate_id": "from elsewhere", "wavelength_nm": 260}
    record = lab.agent.run("mock-reader", "example_reader.read_absorbance", arguments)
    (reading,) = lab.agent.get_readings(run_id=record["run_id"])["readings"]
    assert (reading["plate"], "container_id" in reading) == ("from elsewhere", False)
    assert reading["wells"] == {
        name: {"value": v} for name, v in record["result"]["values"].items()
    }


def test_a_mistake_does_not_read_as_no_readings(lab):
    plate = lab.load(WELLS)
    assert lab.agent.get_readings(container_id=plate) == {"readings": [], "next_cursor": None}
    for code, asked in {
        "unknown_plan": {"plan_id": "no-such"},
        "unknown_run": {"run_id": "no-such"},
        "unknown_container": {"container_id": "no-such"},
        "invalid_arguments": {"container_id": plate, "wells": "first row"},
    }.items():
        with refused(code):
            lab.agent.get_readings(**asked)
    with refused("invalid_arguments", "give one of"):
        lab.agent.get_readings()
