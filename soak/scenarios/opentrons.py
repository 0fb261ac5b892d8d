"""The kit's conformance check of the driver `opentrons`, with the robots' own server as hardware.

Each trial has a fresh lab, and so a new run on the robot, which makes it too slow for the suite.
"""

import hashlib

import pytest

from benchgate.testing import check_conformance
from tests.conftest import opentrons
from tests.support.opentrons_rig import DEEP, FLEX_TIPS, OT2_TIPS, PCR, PLATE, at, move
from tests.support.robot_servers import robot_servers

__all__ = ["opentrons", "robot_servers"]

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("opentrons")]

ONE = {"tip_rack": "tips", "volume": 30}
ENDS = {"source": "source", "source_wells": ["A1"], "target": "plate", "target_wells": ["A1"]}
STROKES = [
    {"stroke": "pick_up", "labware": "tips"},
    {"stroke": "aspirate", "labware": "source", "wells": "A1", "volume": 30},
    {"stroke": "dispense", "labware": "plate", "wells": "A1", "volume": 30},
    {"stroke": "discard"},
]
PIPETTING = {
    "transfer": ONE | ENDS,
    "transfer_many": {"moves": [move("source", "A1:H1", "plate", "A1:H1", 30)]},
    "mix": ONE | {"labware": "source", "wells": ["A1"], "cycles": 1},
    "discard_liquid": {"source": "source", "source_well": "A1", "volume": 30},
    "pipette": {"strokes": STROKES},
    "tracked_volumes": {"labware": "source", "wells": ["A1"]},
    "check_wells": {"labware": "source", "wells": "A1", "at_most_ul": 200},
}


def heating(site):
    return {
        "read_temperature": {"site": site},
        "set_temperature": {"site": site, "temperature_c": 40},
        "hold": {"site": site, "temperature_c": 40, "duration_s": 0.01},
        "switch_off": {"site": site},
    }


def conforms(server, examples, settings, labware):
    """Its protocol makes one transfer, on the same deck."""
    flex = settings["robot"] == "flex"
    tips, source = ((labware[name]["type"], labware[name]["site"]) for name in ("tips", "source"))
    code = f"""
requirements = {{"robotType": "{"Flex" if flex else "OT-2"}", "apiLevel": "2.20"}}
def run(ctx):
    {'ctx.load_trash_bin("A3")' if flex else ""}
    tips, plate = ctx.load_labware{tips}, ctx.load_labware{source}
    name = "{"flex_1channel_1000" if flex else "p300_single_gen2"}"
    ctx.load_instrument(name, "left", tip_racks=[tips]).transfer(30, plate["A1"], plate["A2"])
"""
    sha256 = hashlib.sha256(code.encode()).hexdigest()

    def take_off_tips(_):  # A trial that is cut short leaves them for the next.
        server.take_off_tips()

    def review(bench):
        server.take_off_tips()
        for name in labware.keys() - {"tips", "source"}:  # The protocol could strike them.
            bench.operator.unload_labware(container_id=f"{bench.device_id}/{name}")
        (folder := bench._folder.root / "protocols").mkdir()
        (folder / "one.py").write_bytes(code.encode())
        bench.operator.review_protocol(bench.device_id, sha256)

    protocols = {"list_protocols": {}, "run_protocol": {"protocol": "one", "sha256": sha256}}
    table = {"mode": "hardware", "settings": settings, "labware": labware}
    examples = PIPETTING | protocols | examples
    arrange = dict.fromkeys(examples, take_off_tips) | {"run_protocol": review}
    check_conformance("opentrons", examples, arrange=arrange, stop_leaves_on=["9 magnets"], **table)


def test_a_flex_with_its_gripper_and_modules(robot_servers):
    stages = [{"steps": [{"temperature_c": 60, "hold_s": 1}]}]
    examples = {
        "move_plate": {"labware": "plate", "to_site": "C2"},
        "shake": {"speed_rpm": 500, "duration_s": 0.01},
        "unlock_plate": {},
        "thermocycle": {"stages": stages, "lid_temperature_c": 100},
        "open_lid": {},
    }
    labware = {
        "tips": at("B3", FLEX_TIPS),
        "source": at("D3", PLATE, volume_ul=200),
        "plate": at("D2", PCR),
        "shaken": at("D1", PCR),
        "cycled": at("B1", PCR, volume_ul=20),
    }
    server = robot_servers("flex")
    settings = server.settings(adapters={"D1": "opentrons_96_pcr_adapter"})
    conforms(server, examples | heating("B1"), settings, labware)


def test_an_ot2_with_its_modules(robot_servers):
    examples = {
        "move_plate": {"labware": "deep", "to_site": "9-engaged"},
        "engage_magnet": {},
        "disengage_magnet": {},
    }
    labware = {
        "tips": at("1", OT2_TIPS),
        "source": at("2", PLATE, volume_ul=200),
        "plate": at("4", PCR),
        "cooled": at("3", "opentrons_96_aluminumblock_nest_wellplate_100ul"),
        "deep": at("9", DEEP),
    }
    server = robot_servers("ot2")
    settings = server.settings()
    conforms(server, examples | heating("3"), settings, labware)
