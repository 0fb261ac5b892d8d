"""Commands and protocols for both of Opentrons' robots."""

from benchgate.drivers.opentrons.robot.protocol_run import Upload
from tests.support.robot_servers import SETTINGS

PLATE = "nest_96_wellplate_200ul_flat"
TIPS = {"ot2": "opentrons_96_tiprack_300ul", "flex": "opentrons_flex_96_tiprack_200ul"}
SLOTS = {"ot2": ("1", "2"), "flex": ("D2", "D3")}


def load(robot, name, slot, labware_id):
    params = {"loadName": name, "namespace": "opentrons", "version": 1, "labwareId": labware_id}
    return robot.execute("loadLabware", params | {"location": {"slotName": slot}})


def set_up(robot, kind):
    """A new run with `pipette`, `tips` and `plate`."""
    robot.begin(fresh=True)
    name = SETTINGS[kind]["pipettes"]["left"]
    robot.execute("loadPipette", {"pipetteName": name, "mount": "left", "pipetteId": "pipette"})
    load(robot, TIPS[kind], SLOTS[kind][0], "tips")
    load(robot, PLATE, SLOTS[kind][1], "plate")
    robot.execute("home")


def at(labware_id, well="A1", **more):
    return {"pipetteId": "pipette", "labwareId": labware_id, "wellName": well, **more}


def stroke(volume=50, well="A1"):
    return at("plate", well, volume=volume, flowRate=50)


def protocol(kind, body, level="2.20", plate=PLATE):
    """The code of a protocol whose body has `pipette`, `plate` and, from 2.18, `volume`."""
    flex = kind == "flex"
    requirements = {"robotType": "Flex" if flex else "OT-2", "apiLevel": level}
    lines = [
        f"requirements = {requirements}",
        "def add_parameters(p):",
        "    p.add_int('Volume', 'volume', default=30, minimum=20, maximum=100)",
        "def run(context):",
        f"    tips = context.load_labware({TIPS[kind]!r}, {SLOTS[kind][0]!r})",
        f"    plate = context.load_labware({plate!r}, {SLOTS[kind][1]!r})",
        "    context.load_trash_bin('A3')" if flex else "",
        f"    name = {'flex_1channel_1000' if flex else 'p300_single_gen2'!r}",
        "    pipette = context.load_instrument(name, 'left', tip_racks=[tips])",
        "    volume = context.params.volume" if level >= "2.18" else "    volume = 30",
        *(f"    {line}" for line in body),
    ]
    return "\n".join(lines if level >= "2.18" else lines[:1] + lines[3:]).encode()


def upload(kind, *body, level="2.20", **values):
    return Upload({"trial.py": protocol(kind, body, level)}, values)
