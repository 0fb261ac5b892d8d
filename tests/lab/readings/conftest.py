"""A STAR's twin beside a simulated reader without noise, which the tests of a module share."""

from itertools import count

import pytest

from benchgate.testing import Bench

PLATE = "cor_96_wellplate_360uL_Fb"
TROUGH = "hamilton_1_trough_60mL_Vb"
STAR = {
    "backend": "star",
    "deck": "starlet",
    "carriers": {
        "tips": {"type": "TIP_CAR_480_A00", "rails": 1},
        "plates": {"type": "PLT_CAR_L5AC_A00", "rails": 7},
        "troughs": {"type": "Trough_CAR_5R60_A00", "rails": 13},
    },
}
READER = {
    "driver": "plr-plate-reader",
    "mode": "mock",
    "limits": {
        "read_absorbance": {"wavelength_nm": {"min": 220, "max": 1000}},
        "read_fluorescence": {
            "excitation_nm": {"min": 250, "max": 700},
            "emission_nm": {"min": 250, "max": 700},
            "focal_height_mm": {"max": 15},
        },
    },
    "settings": {
        "noise": 0,
        "absorbers": [
            {"samples": "dna*", "unit": "ng/uL", "peak_nm": 260, "width_nm": 18, "au_per_cm": 0.02}
        ],
        "emitters": [
            {"samples": "dna*", "unit": "ng/uL", "rfu_per_ul": 5}
            | {"excitation_nm": 490, "emission_nm": 520, "width_nm": 20}
        ],
    },
}
BY_FACTOR = {"samples": "dna-*", "factor": 50, "unit": "ng/uL"}
BLANK = {"volume_ul": 100, "sample": "water"}
_names = (f"plate-{number}" for number in count())


def unknown(sample_id, concentration, volume_ul=100):
    stated = {"sample": sample_id, "simulated_concentration": concentration, "unit": "ng/uL"}
    return {"volume_ul": volume_ul} | stated


def standard(concentration, volume_ul=100):
    stated = {"sample": "dna standard", "concentration": concentration, "unit": "ng/uL"}
    return {"volume_ul": volume_ul} | stated


class Lab:
    def __init__(self, bench):
        self.bench, self.agent, self.operator = bench, bench.agent, bench.operator

    def clear(self):
        for device_id in ("star", "reader"):
            if any(each["kind"] != "head" for each in self.loaded(device_id)):
                self.operator.unload_labware(container_id=device_id)

    def loaded(self, device_id):
        return self.agent.list_containers(device_id=device_id)["labware"]

    def load(self, wells=None, *, name=None, kind=PLATE, **contents):
        item = {"device_id": "star", "name": name or next(_names), "type": kind}
        loaded = self.operator.load_labware(**item, wells=wells or {}, **contents)
        return loaded["labware"][0]["container_id"]

    def pipette(self, *moves):
        """Each move is a source, a target and a volume."""
        if not any(each["kind"] == "tip_rack" for each in self.loaded("star")):
            self.load(kind="hamilton_96_tiprack_300uL_filter")
        written = [
            dict(zip(("source", "source_well"), source.split("/"), strict=True))
            | dict(zip(("target", "target_well"), target.split("/"), strict=True))
            | {"volume": volume}
            for source, target, volume in moves
        ]
        assert self.bench.run("transfer_many", moves=written)["status"] == "succeeded"

    def read(self, plate, signal="absorbance", **arguments):
        """The id of a reading, after which the plate is back on the robot."""
        optics = {"wavelength_nm": 260}
        if signal == "fluorescence":
            optics = {"excitation_nm": 490, "emission_nm": 520, "focal_height_mm": 7}
        self.operator.move_labware(container_id=plate, device_id="reader")
        record = self.agent.run("reader", f"plate_reader.read_{signal}", optics | arguments)
        self.operator.move_labware(container_id=plate, device_id="star")
        assert record["status"] == "succeeded"
        return record["run_id"]

    def measured(self, well):
        samples = self.agent.get_container(well)["samples"]
        return next((each["measured"] for each in samples if "measured" in each), None)


@pytest.fixture(scope="module")
def _bench():
    beside = {"reader": READER, "mock-reader": {"driver": "demo-reader", "mode": "mock"}}
    table = {"mode": "official_simulation", "device_id": "star", "settings": STAR}
    with Bench("liquid-handler", beside=beside, lab_speed=10_000, **table) as bench:
        yield bench


@pytest.fixture
def lab(_bench):
    (lab := Lab(_bench)).clear()
    return lab
