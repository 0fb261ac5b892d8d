"""Protocols as a lab would have them, and labs that run them."""

import json

from tests.support.command import printed
from tests.support.labs import request, until

FITTED = {
    "ot2": ("OT-2", "p300_single_gen2", "p300_multi_gen2", "opentrons_96_tiprack_300ul", "123"),
    "flex": (
        *("Flex", "p1000_single_flex", "p1000_multi_flex", "opentrons_flex_96_tiprack_200ul"),
        ("D2", "D3", "C3"),
    ),
}
_LOAD_NAMES = {"p1000_multi_flex": "flex_8channel_1000", "p1000_single_flex": "flex_1channel_1000"}


def slots(robot):
    """Of the tips, the reservoir and the plate."""
    return ("1", "2", "5") if robot == "ot2" else FITTED[robot][4]


def protocol(robot, between="", level="2.20"):
    """It fills column 1, does `between`, and then carries 20 uL from A1 to A2."""
    kind, single, multi, tips, _ = FITTED[robot]
    rack, reservoir, plate = slots(robot)
    parameters = """
def add_parameters(p):
    p.add_int(variable_name="volume", display_name="Volume", default=50, minimum=30, maximum=150)
"""
    modern = int(level[2:]) >= 18
    stated = f'requirements = {{"robotType": "{kind}", "apiLevel": "{level}"}}'
    return f"""
{stated if modern else f'metadata = {{"apiLevel": "{level}"}}'}
{parameters if modern else ""}
def run(ctx):
    {'ctx.load_trash_bin("A3")' if robot == "flex" else ""}
    tips = ctx.load_labware("{tips}", "{rack}")
    water = ctx.load_labware("nest_12_reservoir_15ml", "{reservoir}")
    plate = ctx.load_labware("corning_96_wellplate_360ul_flat", "{plate}")
    one = ctx.load_instrument("{_LOAD_NAMES.get(single, single)}", "left", tip_racks=[tips])
    eight = ctx.load_instrument("{_LOAD_NAMES.get(multi, multi)}", "right", tip_racks=[tips])
    eight.transfer({"ctx.params.volume" if modern else 50}, water["A1"], plate["A1"])
    {between}
    one.transfer(20, plate["A1"], plate["A2"])
"""


PAUSE = 'ctx.pause("Spin the plate down.")'
DEPARTURE = 'if not ctx.is_simulating(): one.transfer(25, plate["B1"], plate["H12"]); ctx.delay(30)'


def inline(table):
    pairs = (
        f"{k} = {inline(v) if isinstance(v, dict) else json.dumps(v)}" for k, v in table.items()
    )
    return f"{{ {', '.join(pairs)} }}"


def lab_toml(mode, settings, **more):
    table = {"driver": "opentrons", "mode": mode, "settings": settings, **more}
    return f"devices.bot = {inline(table)}\n"


def command(lab, text, *words, name="fill", **options):
    """What `benchgate protocol` prints for a protocol, which is saved in the lab's folder."""
    lab.write(f"protocols/{name}.py", text)
    file = lab.root / f"protocols/{name}.py"
    return printed(lab, "protocol", file, "--device", "bot", *words, **options)


def by_name(lab, name="fill", **parameters):
    """The request with which an agent runs one."""
    listed = lab.agent.run("bot", "liquid_handler.list_protocols")["result"]["protocols"]
    (sha256,) = (each["sha256"] for each in listed if each["name"] == name)
    named = {"protocol": name, "sha256": sha256, "parameters": parameters}
    return request("bot", "liquid_handler.run_protocol", **named)


def waiting(client, run_id):
    def step():
        record = client.get_execution(run_id, wait_s=0.05)
        assert record["status"] in ("accepted", "running"), record
        return record["progress"].get("operator_step")

    return until(step, "the pause", 60)


def ended(client, run_id):
    final = ("succeeded", "failed", "cancelled", "unknown")
    until(lambda: client.get_execution(run_id, wait_s=1)["status"] in final, "the end", 60)
    return client.get_execution(run_id)


def held(client, labware, *wells):
    """Each well's volume, or None if it is uncertain."""
    found = [client.get_container(f"bot/{labware}/{well}") for well in wells]
    return [None if each.get("uncertain") else each["volume_ul"] for each in found]
