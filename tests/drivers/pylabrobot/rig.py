"""A small STAR for tests, and ways to look at it."""

import re
import threading
from contextlib import contextmanager

from benchgate.testing import Bench
from tests.support.labs import refused

PLATE, RACK = "cor_96_wellplate_360uL_Fb", "hamilton_96_tiprack_300uL_filter"
WELLS = [f"{row}{column}" for column in range(1, 13) for row in "ABCDEFGH"]
COLUMN = WELLS[:8]
TRIP = ["pick_up_tips", "aspirate", "dispense", "discard_tips"]
FIRMWARE = dict(zip(TRIP, ["C0TP", "C0AS", "C0DS", "C0TR"], strict=True))

SETTINGS = {
    "backend": "star",
    "deck": "starlet",
    "gripper": True,
    "carriers": {
        "tips": {"type": "TIP_CAR_480_A00", "rails": 1},
        "plates": {"type": "PLT_CAR_L5AC_A00", "rails": 7},
        "troughs": {"type": "Trough_CAR_5R60_A00", "rails": 13},
        "tubes": {"type": "hamilton_tube_carrier_32_a00_insert_eppendorf_1_5mL", "rails": 14},
    },
}
LABWARE = {
    "tips": {"type": RACK},
    "source": {"type": PLATE, "volume_ul": 200},
    "target": {"type": PLATE},
    "trough": {"type": "hamilton_1_trough_60mL_Vb", "volume_ul": 50_000, "sample": "water"},
}


def star(mode="official_simulation", labware=LABWARE, driver="liquid-handler", **settings):
    return Bench(driver, mode=mode, device_id="star", settings=SETTINGS | settings, labware=labware)


def transfer(wells=COLUMN, volume=50, **others):
    plates = {"source": "source", "source_wells": wells, "target": "target", "target_wells": wells}
    return {"tip_rack": "tips", **plates, "volume": volume} | others


def move(source_well, target_well, volume=10, source="source", target="target"):
    wells = {"source_well": source_well, "target_well": target_well}
    return {"source": source, "target": target, "volume": volume} | wells


def succeeds(bench, action, **arguments):
    record = bench.run(action, **arguments)
    assert record["status"] == "succeeded", record["error"]
    return record


def look(lab, address, device_id="star"):
    return lab.agent.get_container(f"{device_id}/{address}")


def volumes(lab, labware, wells):
    return [look(lab, f"{labware}/{well}")["volume_ul"] for well in wells]


def correct(lab, address, device_id="star", **stated):
    item = {"container_id": f"{device_id}/{address}", **stated}
    lab.operator.set_container(items=[item], note="I looked.")


def load(lab, name, type_id, **placement):
    item = {"device_id": "star", "name": name, "type": type_id, "replace": True, **placement}
    lab.operator.load_labware(items=[item])


def commands(record):
    return record["completion_evidence"]["details"]["firmware_commands"]


def field(command, name):
    """One parameter of a firmware command, for each channel."""
    return list(map(int, dict(re.findall(r"([a-z]{2})([0-9 ]+)", command[4:]))[name].split()))


def parameter(record, code, name):
    """A `field` of the first such command of a run."""
    return field(next(each for each in commands(record) if each.startswith(code)), name)


def motions(log):
    """The codes in a firmware log, but for halts and for the definition of a tip."""
    codes = [line[:4] for line in log.read_text().splitlines()] if log.exists() else []
    return [code for code in codes if code not in ("C0HD", "C0TT")]


@contextmanager
def unmet(precondition, match=None):
    with refused("precondition_unmet", match) as caught:
        yield caught
    assert caught.value.details["precondition"] == precondition, str(caught.value)


@contextmanager
def held_in(bench, command):
    """Holds the twin's next such command until the block ends. Gives a wait for its arrival."""
    arrived, released = threading.Event(), threading.Event()

    def wait():
        assert arrived.wait(30), f"{command} was never sent"

    bench.driver.twin.during(command, lambda: (arrived.set(), released.wait()))
    try:
        yield wait
    finally:
        released.set()


def raising(error):
    def action():
        raise error

    return action
