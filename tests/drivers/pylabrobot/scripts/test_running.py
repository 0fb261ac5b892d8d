"""`benchgate protocol` on the twin, held against the same script on PyLabRobot's own simulator."""

import asyncio
import hashlib
import time
from collections import Counter, defaultdict
from unittest import mock

import pytest
from pylabrobot import resources
from pylabrobot.liquid_handling.backends.hamilton.STAR_chatterbox import STARChatterboxBackend

from tests.drivers.pylabrobot.rig import field
from tests.drivers.pylabrobot.scripts.written import HEAD, line, script
from tests.support.command import cli, printed
from tests.support.labs import refused, until

LAB = """
[devices.star]
driver = "liquid-handler"
mode = "official_simulation"
[devices.star.labware]
tips = { type = "hamilton_96_tiprack_300uL_filter", site = "tips-1" }
tips2 = { type = "hamilton_96_tiprack_300uL_filter", site = "tips-2" }
source = { type = "cor_96_wellplate_360uL_Fb", site = "plates-1", volume_ul = 200 }
target = { type = "cor_96_wellplate_360uL_Fb", site = "plates-2" }
trough = { type = "hamilton_1_trough_60mL_Vb", site = "troughs-1", volume_ul = 50_000 }
[devices.star.settings]
backend = "star"
deck = "starlet"
gripper = true
head96 = true
firmware_log = "firmware.log"
carriers.tips = { type = "TIP_CAR_480_A00", rails = 1 }
carriers.plates = { type = "PLT_CAR_L5AC_A00", rails = 7 }
carriers.troughs = { type = "Trough_CAR_5R60_A00", rails = 13 }
"""
COMPARED = {
    "C0TP": ("xp", "yp"),
    "C0TR": ("xp",),  # Over the waste, we leave room for an idle channel between two others.
    "C0AS": ("xp", "yp", "av", "as", "mv", "mc", "ms", "wt", "lm", "ba"),
    "C0DS": ("xp", "yp", "dv", "ds", "mv", "mc", "wt", "ba", "dm"),
    "C0EP": ("xs", "yh"),
    "C0ER": ("xs", "yh"),
    "C0EA": ("xs", "yh", "af", "ag"),
    "C0ED": ("xs", "yh", "df", "dg"),
    "C0PP": ("xs", "yj", "zj"),
    "C0PR": ("xs", "yj", "zj"),
}
ASSAY = """
    await lh.pick_up_tips(tips["A1:H1"])
    await lh.aspirate([water] * 8, [100] * 8, flow_rates=[80] * 8)
    await asyncio.sleep(0.2)
    await lh.dispense(dst["A1:H1"], [100] * 8, mix=[Mix(40, 3, 150)] * 8)
    time.sleep(0.1)
    await lh.return_tips()
    with lh.use_channels([2, 5]):
        await lh.pick_up_tips(tips["C2", "F2"])
        at = {"offsets": [Coordinate(0, 0, 0), Coordinate(1, -0.5, 0.5)], "liquid_height": [2, 1]}
        air = {"blow_out_air_volume": [12, 12], "blow_out": [True, True]}
        await lh.aspirate(src["C3", "F3"], [30, 20], settling_time=[2, 2], **at, **air)
        await lh.dispense(dst["C3", "F3"], [30, 20], flow_rates=[50, 60], **air)
    await lh.discard_tips()
    await lh.move_plate(dst, plates[3])
    await lh.pick_up_tips96(more)
    await lh.aspirate96(src, 25, flow_rate=40)
    await lh.dispense96(dst, 25, flow_rate=40)
    await lh.discard_tips96()
"""
ALIQUOTS = """
    for column in range(1, 4):
        await lh.pick_up_tips(tips[f"A{column}:B{column}"])
        for first in (4 * column - 3, 4 * column - 1):
            await lh.aspirate([water] * 2, [50, 70])
            await lh.dispense(dst[f"A{first}:B{first}"], [20, 30])
            await lh.dispense(dst[f"A{first + 1}:B{first + 1}"], [30, 40])
        await lh.discard_tips()
"""


def directly(body):
    """The firmware commands of the script, with nothing of ours in between."""
    sent, backend = [], STARChatterboxBackend()

    async def receive(id_, cmd, **_):
        sent.append(cmd)

    backend._write_and_read_command = receive
    names = {"__name__": "script", "simulator": backend}
    exec(script(body).replace("STARBackend()", "simulator"), names)
    with mock.patch.object(resources.volume_tracker.this, "volume_tracking_enabled", False):
        asyncio.run(names["main"]())
    return sent


def by_channel(commands, compared=COMPARED):
    """What each channel does, in order. The 96 head and the gripper count as channel None."""
    found = defaultdict(list)
    for command in (each for each in commands if each[:4] in compared):
        code, values = command[:4], [field(command, name) for name in compared[command[:4]]]
        used = field(command, "tm") if "xp" in compared[code] else []
        for channel in [at for at, on in enumerate(used) if on] or [None]:
            found[channel].append((code, *(each[channel or 0] for each in values)))
    return found


def received(lab):
    log = lab.root / "firmware.log"
    return log.read_text().splitlines() if log.exists() else []


def protocol(lab, text, *words, code=0):
    lab.write("assay.py", text)
    return printed(lab, "protocol", lab.root / "assay.py", "--device", "star", *words, code=code)


def volume(lab, address):
    return lab.agent.get_container(f"star/{address}")["volume_ul"]


def test_the_twin_gets_what_the_simulator_gets_from_the_script_itself(new_lab):
    lab = new_lab(LAB)
    checked = protocol(lab, script(ASSAY), "--check")
    moves = [tuple(move.values()) for move in checked["moves"]]
    assert moves[:8] == [("trough", "A1", "target", f"{row}1", 100) for row in "ABCDEFGH"]
    assert moves[8:10] == [
        ("source", "C3", "target", "C3", 30),
        ("source", "F3", "target", "F3", 20),
    ]
    assert (len(moves), moves[-1]) == (106, ("source", "H12", "target", "H12", 25))
    assert {"stroke": "wait", "seconds": 0.2} in checked["plan_steps"][0]["arguments"]["strokes"]
    assert checked["plan_steps"][1] == {"wait_s": 0.1}
    assert by_channel(received(lab)) == {}

    assert protocol(lab, script(ASSAY), "--yes")["status"] == "succeeded"
    expected, got = directly(ASSAY), received(lab)
    assert by_channel(got) == by_channel(expected)
    assert len(by_channel(got)) == 9
    heights = [by_channel(each, {"C0AS": ("xp", "zl")})[5][1] for each in (got, expected)]
    assert heights[0] == heights[1]
    assert [volume(lab, f"target/{well}") for well in ("A1", "F3", "H12")] == [125, 45, 25]
    assert volume(lab, "trough") == 49_200


@pytest.mark.robot
def test_each_difference_from_the_deck_and_each_failed_check_names_its_line(new_lab):
    lab = new_lab(LAB)
    body = """
        await lh.pick_up_tips(tips["A1"])
        await lh.aspirate(src["A1"], [250])
        await lh.dispense(dst["A1"], [250])
        await lh.aspirate([water], [50])
    """
    (problem,) = protocol(lab, script(body), "--check", code=1)["problems"]
    assert problem.startswith(f"{line(2)}: star/source/A1 has 200 uL, and 250 uL is needed")

    other = script(body).replace("plates[1] = dst", "plates[2] = dst").replace("s, 13)", "s, 20)")
    other = other.replace("src = cor_96_wellplate_360uL_Fb", "src = cor_96_wellplate_2mL_Vb")
    wrong_type, empty, no_carrier = protocol(lab, other, "--yes", code=1)["problems"]
    assert wrong_type.startswith(line(2))
    assert "where the lab has source, a cor_96_wellplate_360uL_Fb" in wrong_type
    assert "at plates-3, which is empty. Load one there." in empty
    assert '{ type = "Trough_CAR_5R60_A00", rails = 20 }' in no_carrier
    assert by_channel(received(lab)) == {}


@pytest.mark.robot
def test_a_saved_deck_a_chatterbox_shares_of_a_volume_and_a_pause(new_lab):
    lab, names = new_lab(LAB), {}
    exec(HEAD, names)
    names["deck"].save(str(lab.root / "deck.json"))
    text = """\
import asyncio
from pylabrobot.liquid_handling import LiquidHandler, LiquidHandlerChatterboxBackend
from pylabrobot.resources import Deck
async def main():
    deck = Deck.load_from_json_file("deck.json")
    async with LiquidHandler(LiquidHandlerChatterboxBackend(), deck) as lh:
        input("Close the door")
        await lh.pick_up_tips(deck.get_resource("my_tips")["A1"])
        await lh.transfer(deck.get_resource("src")["A1"][0], deck.get_resource("dst")["A1:C1"], 100)
        await lh.return_tips()
asyncio.run(main())
"""
    checked = protocol(lab, text, "--check")
    assert checked["pauses"] == ["Close the door"]
    lab.write("protocols/thirds.py", text)
    lab.write("protocols/deck.json", (lab.root / "deck.json").read_text())
    found = lab.agent.run("star", "liquid_handler.list_protocols", {"protocol": "thirds"})["result"]
    plan = lab.agent.submit_plan({"name": "thirds", "steps": found["preview"]["plan_steps"]})
    assert plan["methods"] == [{"name": "protocols/thirds", "sha256": checked["sha256"]}]
    lab.operator.confirm_step(until(lambda: waiting(lab, plan["plan_id"])))
    assert ended(lab, plan["plan_id"])["status"] == "succeeded"
    assert [volume(lab, f"target/{row}1") for row in "ABC"] == pytest.approx([100 / 3] * 3)
    assert volume(lab, "source/A1") == 100


def test_on_hardware_only_a_reviewed_version_of_a_script_may_start(new_lab):
    """The device is never enabled, so nothing looks for a STAR."""
    real = LAB.replace("official_simulation", "hardware").replace(
        'firmware_log = "firmware.log"', ""
    )
    lab = new_lab(f'{real}physical_stop = "The red button."\n')
    text = script('await lh.pick_up_tips(tips["A1"])\nawait lh.return_tips()')
    lab.write("protocols/assay.py", text)
    words = ("protocol", lab.root / "protocols/assay.py", "--device", "star", "--review", "--yes")
    sha256 = hashlib.sha256(text.encode()).hexdigest()

    def plan(name="assay"):
        step = {"method": f"protocols/{name}", "arguments": {"device_id": "star", "sha256": sha256}}
        return {"name": "assay", "steps": [step]}

    def unreviewed():
        forecast = lab.agent.check_plan(plan())
        assert forecast["ok"], forecast["problems"]
        assert forecast["methods"] == [{"name": "protocols/assay", "sha256": sha256}]
        return "protocol_not_reviewed" in [each["code"] for each in forecast["blockers"]]

    assert unreviewed()
    printed(lab, *words, token=lab.operator_token)
    assert not unreviewed()
    lab.operator.review_protocol("star", sha256, withdraw=True)
    assert unreviewed()
    printed(lab, *words[:-2], "--yes", token=lab.operator_token, code=1)  # Running it reviews it.
    assert not unreviewed()
    with refused("forbidden"):
        lab.agent.check_plan(plan("assay.py"))
    lab.write("protocols/assay.py", f"{text}\n")
    with refused("protocol_changed"):
        lab.agent.submit_plan(plan())


def waiting(lab, plan_id):
    return lab.agent.get_plan(plan_id)["status"] == "waiting" and plan_id


def ended(lab, plan_id):
    until(lambda: lab.agent.get_plan(plan_id, wait_s=25)["status"] not in ("running", "waiting"))
    return lab.agent.get_plan(plan_id)


def stop_and_clear(lab, plan_id):
    lab.agent.emergency_stop()
    assert ended(lab, plan_id)["steps"][0]["status"] == "cancelled"
    until(lambda: cli(lab, "reset", "star", token=lab.operator_token).returncode == 0)
    assert lab.operator.run("star", "liquid_handler.clear_head", {})["status"] == "succeeded"


def strokes_in(lab):
    return [each for each in received(lab) if each[:4] in COMPARED]


@pytest.mark.robot
def test_after_an_e_stop_and_a_kill_each_dispense_is_made_exactly_once(new_lab):
    lab = new_lab(f"{LAB}pace = 0.02\n")
    steps = protocol(lab, script(ALIQUOTS), "--check")["plan_steps"]
    plan_id = lab.agent.submit_plan({"name": "aliquots", "steps": steps})["plan_id"]

    def stopped_run():
        paused = ended(lab, plan_id)
        assert paused["status"] == "paused"
        return next(step["run_id"] for step in paused["steps"] if step["status"] != "succeeded")

    until(lambda: len(strokes_in(lab)) >= 3)  # The first of two aliquots.
    stop_and_clear(lab, plan_id)
    lab.operator.resume_plan(plan_id, "retry")

    until(lambda: sum(each.startswith("C0DS") for each in received(lab)) >= 7)
    for process in (lab.server(), *lab.server().children()):
        process.kill()
    last, run_id = strokes_in(lab)[-1], stopped_run()
    in_doubt = lab.agent.inspect_execution(run_id)["steps"][-1]["name"]
    sent = {"dispense": "C0DS", "aspirate": "C0AS"}.get(in_doubt) == last[:4]
    lab.operator.resolve_execution(
        run_id, "completed" if sent else "not_performed", "From its log."
    )
    lab.operator.set_container(container_id="star/head", tip=False, note="Taken off by hand.")
    lab.operator.resume_plan(plan_id, "retry")

    assert ended(lab, plan_id)["status"] == "succeeded"
    wells = {"C0DS": ("xp", "yp")}
    assert by_channel(received(lab), wells) == by_channel(directly(ALIQUOTS), wells)
    booked = Counter(volume(lab, f"target/{r}{c}") for r in "AB" for c in range(1, 13))
    assert booked == {20: 6, 30: 12, 40: 6}


@pytest.mark.robot
def test_an_e_stop_ends_a_wait_with_tips_on_and_a_retry_waits_again(new_lab):
    lab = new_lab(LAB)
    body = """
        await lh.pick_up_tips(tips["A1"])
        for well in ("A1", "B1"):
            await lh.aspirate(src[well], [50])
            await lh.dispense(dst[well], [50])
            time.sleep(3 if well == "A1" else 0)
    """
    steps = protocol(lab, script(body), "--check")["plan_steps"]
    plan_id = lab.agent.submit_plan({"name": "waits", "steps": steps})["plan_id"]
    until(lambda: volume(lab, "target/A1") == 50)
    stop_and_clear(lab, plan_id)
    began = time.monotonic()
    lab.operator.resume_plan(plan_id, "retry")
    assert ended(lab, plan_id)["status"] == "succeeded"
    assert time.monotonic() - began > 3
    assert [volume(lab, f"{name}/{row}1") for name in ("source", "target") for row in "AB"] == [
        *(150, 150, 50, 50)
    ]


MIXING = """
    await lh.pick_up_tips(tips["A1"])
    await lh.aspirate(src["A1"], [80])
    await lh.dispense(dst["A1"], [40])
    time.sleep(30)
    await lh.dispense(dst["A2"], [40])
    await lh.aspirate(dst["A2"], [0], mix=[Mix(20, 2, 50)])
"""
REMOVING = """
    await lh.pick_up_tips(tips["A1"])
    time.sleep(3)
    await lh.aspirate(src["A1"], [80])
    await lh.dispense([deck.get_trash_area()], [80])
"""


@pytest.mark.robot
@pytest.mark.parametrize(
    ("body", "steps_done", "choice", "volumes"),
    [
        (MIXING, 3, "done", [80, 40]),
        (MIXING, 3, "skip", [120, 0]),
        (REMOVING, 1, "retry", [120, 0]),
    ],
    ids=["done", "skip", "retry"],
)
def test_each_choice_for_a_stopped_trip_is_booked(new_lab, body, steps_done, choice, volumes):
    lab = new_lab(LAB)
    steps = protocol(lab, script(body), "--check")["plan_steps"]
    plan_id = lab.agent.submit_plan({"name": "stopped", "steps": steps})["plan_id"]
    run_id = until(lambda: lab.agent.get_plan(plan_id)["steps"][0].get("run_id"))
    until(lambda: len(lab.agent.inspect_execution(run_id)["steps"]) > steps_done)
    stop_and_clear(lab, plan_id)
    assert (
        cli(
            lab, "resume", plan_id, "--choice", choice, "--yes", token=lab.operator_token
        ).returncode
        == 0
    )
    assert [volume(lab, "source/A1"), volume(lab, "target/A2")] == volumes
    left_out = lab.agent.get_plan(plan_id)["steps"][0].get("skipped_moves", [])
    assert [move["target_well"] for move in left_out] == ["A2"] * 3 * (choice == "skip")
    record = ("experiment", "--plan", plan_id, "--output", lab.root / "record.eln")
    assert cli(lab, "export", *record).returncode == 0


@pytest.mark.robot
def test_a_mix_with_no_volume_is_held_to_the_limit_on_cycles(new_lab):
    lab = new_lab(
        LAB.replace("[devices.star.labware]", "limits.mix.cycles.max = 1\n[devices.star.labware]")
    )
    problems = protocol(lab, script(MIXING), "--check", code=1)["problems"]
    assert "2 is above the maximum of 1" in " ".join(problems)
