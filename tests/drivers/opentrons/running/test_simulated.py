"""A lab's existing protocols on Opentrons' own engine, through the command and as an agent."""

import hashlib
import json

import pytest

from tests.support.command import agreeing_after, cli, printed
from tests.support.existing_protocols import (
    PAUSE,
    by_name,
    command,
    ended,
    held,
    lab_toml,
    protocol,
    waiting,
)
from tests.support.labs import LiveLab, has_ended, refused, request, until

SETTINGS = {
    "robot": "ot2",
    "pipettes": {"left": "p300_single_gen2", "right": "p300_multi_gen2"},
    "modules": {"3": "temperatureModuleV2"},
}
LIMITS = {
    "transfer": {"volume": {"max": 100}},
    "mix": {"cycles": {"max": 6}},
    "set_temperature": {"temperature_c": {"max": 50}},
    "hold": {"duration_s": {"max": 600}},
}
BUDGETS = {
    "transfer": {"volume": {"max": 500, "window_s": 3600}},
    "hold": {"duration_s": {"max": 600, "window_s": 3600}},
}
PCR_PLATE = "nest_96_wellplate_100ul_pcr_full_skirt"
PLAIN = protocol("ot2")
WARM = 'block = ctx.load_module("temperature module gen2", "3"); block.set_temperature(37)'
UNBOOKED = (
    "from opentrons.types import Location, Point; one.pick_up_tip(); "
    "one.aspirate(250, Location(Point(60, 310, 60), None)); "
    'one.dispense(250, plate["C3"]); one.drop_tip()'
)
"""It draws from a vessel that it has not loaded."""


@pytest.fixture(scope="module")
def served(opentrons, tmp_path_factory):
    toml = lab_toml("official_simulation", SETTINGS, limits=LIMITS)
    gated = lab_toml("official_simulation", SETTINGS, budgets=BUDGETS, approval=["transfer"])
    toml += gated.replace("devices.bot", "devices.gated")
    file = max(opentrons.parents[1].glob(f"**/definitions/2/{PCR_PLATE}/*.json"))
    toml += f"labware_types.our_pcr = {{ opentrons = '{file}', capacity_ul = 180 }}\n"
    lab = LiveLab(tmp_path_factory.mktemp("protocols") / "lab", toml)
    yield lab
    lab.end()


@pytest.fixture
def lab(served):
    served.agent.simulate_operator("unload_labware", {"container_id": "bot"})
    return served


def test_a_check_on_an_empty_deck_gives_each_channels_move_and_a_loading_list(lab):
    checked = command(lab, PLAIN, "--check", "--param", "volume=60")
    assert (checked["ok"], checked["problems"], checked["tips"]) == (True, [], 9)
    assert [tuple(move.values()) for move in checked["moves"]] == [
        *(("2", "A1", "5", f"{row}1", 60) for row in "ABCDEFGH"),
        ("5", "A1", "5", "A2", 20),
    ]
    assert [each["site"] for each in checked["loading"]] == ["1", "2", "5"]
    assert checked["loading"][1]["wells"]["A1"]["volume_ul"] >= 480
    assert checked["sha256"] == hashlib.sha256(PLAIN.encode()).hexdigest()
    done = cli(lab, "protocol", lab.root / "protocols/fill.py", "--device", "bot", "--yes")
    assert done.returncode == 1
    assert "--load" in done.stderr


def test_it_is_loaded_run_and_booked_with_its_hash_and_parameters_on_the_record(lab):
    record = command(lab, PLAIN, "--load", "--param", "volume=60")
    assert record["status"] == "succeeded", record
    assert record["effective_arguments"]["sha256"] == hashlib.sha256(PLAIN.encode()).hexdigest()
    assert record["result"]["parameters"] == {"volume": 60}
    assert held(lab.agent, "5", "A1", "H1", "A2", "B2") == [40, 60, 20, 0]
    with refused("forbidden"):  # The file was the operator's.
        lab.agent.submit_execution(record["request"] | {"idempotency_key": "again"})


def test_a_yes_does_not_cover_labware_that_changed_after_it_was_shown(lab):
    lab.write("protocols/fill.py", PLAIN)
    words = ("protocol", lab.root / "protocols/fill.py", "--device", "bot", "--load")

    def correct():
        lab.operator.set_container([{"container_id": "bot/5/A1", "volume_ul": 10}], "It was used.")

    late = agreeing_after(correct, lab, *words)
    assert (late.returncode, "changed since the preview" in late.stderr) == (1, True)
    lab.agent.simulate_operator("unload_labware", {"container_id": "bot"})
    assert agreeing_after(list, lab, *words[:-1]).returncode == 0


@pytest.mark.parametrize(
    ("between", "parameter", "said"),
    [
        ("", "volume=120", "delivers 120 uL, and the maximum is 100"),
        ("", "volume=many", "volume"),
        ("", "colour=red", "colour"),
        (
            'ctx.load_module("temperature module gen2", "3").set_temperature(70)',
            "volume=50",
            "temperature of 70 degC, and the maximum is 50",
        ),
        ('ctx.load_module("magnetic module gen2", "6")', "volume=50", "magneticModuleV2 in slot 6"),
        (UNBOOKED, "volume=50", "volume of 250 uL, and the maximum is 100"),
        (
            f"{WARM}; ctx.delay(minutes=11); block.deactivate()",
            "volume=50",
            "heating time of 660 s, and the maximum is 600",
        ),
        (WARM, "volume=50", "cannot be held to limits.hold.duration_s"),
        (
            'one.transfer(20, plate["B1"], plate["B2"], mix_after=(7, 20))',
            "volume=50",
            "It uses 7 mix cycles, and the maximum is 6",
        ),
    ],
)
def test_a_check_says_why_a_protocol_cannot_run(lab, between, parameter, said):
    checked = command(lab, protocol("ot2", between), "--check", "--param", parameter, code=1)
    assert said in " ".join(checked["problems"])


def test_an_agent_chooses_by_name_and_is_held_to_the_hash_and_the_limits(lab):
    hot = 'ctx.load_module("temperature module gen2", "3").set_temperature(70)'
    lab.write("protocols/hot.py", protocol("ot2", hot))
    lab.write("protocols/fill.py", PLAIN)
    listed = lab.agent.run("bot", "liquid_handler.list_protocols", {"protocol": "fill"})["result"]
    (volume,) = listed["preview"]["parameters"]
    assert (volume["name"], volume["default"], volume["max"]) == ("volume", 50, 150)
    with refused("precondition_unmet", "nest_12_reservoir_15ml at 2"):
        lab.agent.submit_execution(by_name(lab))
    loading = listed["preview"]["loading"]
    loading[1]["wells"] = {"A1": {"volume_ul": 10_000}}
    lab.agent.simulate_operator("load_labware", {"items": loading})
    with refused("invalid_arguments", "maximum is 100"):
        lab.agent.submit_execution(by_name(lab, volume=120))
    with refused("invalid_arguments", "maximum is 50"):
        lab.agent.submit_execution(by_name(lab, "hot"))
    asked = by_name(lab)
    with refused("unknown_protocol"):
        lab.agent.submit_execution(
            asked | {"arguments": asked["arguments"] | {"protocol": "../pump"}}
        )
    with refused("forbidden"):
        lab.agent.check_protocol("bot", {"file_name": "mine.py", "code": ""})
    lab.write("protocols/fill.py", PLAIN + "# Edited.\n")
    with refused("protocol_changed"):
        lab.agent.submit_execution(asked)
    assert lab.agent.run(**by_name(lab))["status"] == "succeeded"


def test_the_budgets_and_approvals_of_pipetting_and_heating_bind_it(lab):
    loading = command(lab, PLAIN, "--check")["loading"]
    loading[1]["wells"] = {"A1": {"volume_ul": 10_000}}
    items = [each | {"device_id": "gated"} for each in loading]
    lab.agent.simulate_operator("load_labware", {"items": items})
    (blocker,) = lab.agent.check_execution(by_name(lab) | {"device_id": "gated"})["blockers"]
    assert blocker["code"] == "approval_required"
    with refused("budget_exceeded", "580"):
        lab.agent.check_execution(by_name(lab, volume=70) | {"device_id": "gated"})
    lab.write("protocols/fill.py", protocol("ot2", UNBOOKED))
    with refused("invalid_arguments", "budgets.transfer.volume"):
        lab.agent.check_execution(by_name(lab) | {"device_id": "gated"})
    lab.write("protocols/fill.py", protocol("ot2", WARM))
    with refused("invalid_arguments", "budgets.hold.duration_s"):
        lab.agent.check_execution(by_name(lab) | {"device_id": "gated"})


def test_a_pause_waits_for_an_operator_with_what_was_done_booked(lab):
    record = command(lab, protocol("ot2", PAUSE, level="2.13"), "--load")
    assert record["progress"]["operator_step"]["message"] == "Spin the plate down."
    assert held(lab.agent, "5", "A1", "A2") == [50, 0]
    with refused("forbidden"):
        lab.agent.confirm_run(record["run_id"])
    assert printed(lab, "confirm", record["run_id"])["status"] == "succeeded"
    assert held(lab.agent, "5", "A1", "A2") == [30, 20]


@pytest.mark.parametrize("level", ["2.12", "2.20"])
def test_an_estop_at_a_pause_is_confirmed_and_leaves_nothing_in_doubt(lab, level):
    run_id = command(lab, protocol("ot2", PAUSE, level=level), "--load")["run_id"]
    (stop,) = printed(lab, "estop", "bot")["devices"]
    record = ended(lab.agent, run_id)
    printed(lab, "reset", "bot")
    assert stop["confirmed"], stop
    assert (record["status"], record["device_released"]) == ("cancelled", True)
    assert held(lab.agent, "5", "A1", "A2") == [50, 0]
    assert lab.agent.get_container("bot/1/A2")["tip"]


def test_a_well_passes_its_rating_only_as_far_as_the_labs_own_type_allows(lab):
    def filling(volume_ul):
        load = f'pcr = ctx.load_labware("{PCR_PLATE}", 6)'
        fill = f'one.transfer({volume_ul} / 2, water["A1"], [pcr["A1"]] * 2)'
        return protocol("ot2", f"{load}; {fill}")

    checked = command(lab, filling(150), "--check", code=1)
    assert checked["problems"] == ["bot/6/A1 takes 100 uL, and would come to hold 150 uL."]
    assert any("rating of the wells of 6." in note for note in checked["notes"])
    printed(lab, "load", "bot/6", "our_pcr", "site=6")
    checked = command(lab, filling(190), "--check", code=1)
    assert checked["problems"] == ["bot/6/A1 takes 180 uL, and would come to hold 190 uL."]
    assert command(lab, filling(150), "--load")["status"] == "succeeded"
    assert held(lab.agent, "6", "A1") == [150]


def test_a_plan_never_starts_a_stopped_protocol_again(lab):
    early = protocol("ot2").replace("    eight.transfer", f"    {PAUSE}\n    eight.transfer")
    lab.agent.simulate_operator(
        "load_labware", {"items": command(lab, early, "--check")["loading"]}
    )
    plan_id = lab.agent.submit_plan({"name": "p", "steps": [by_name(lab)]})["plan_id"]
    run_id = until(lambda: lab.agent.get_device_state("bot")["active_run_id"])
    waiting(lab.agent, run_id)
    lab.agent.cancel_execution(run_id)
    assert ended(lab.agent, run_id)["status"] == "cancelled"
    until(lambda: lab.agent.get_plan(plan_id)["status"] == "paused")
    with refused("resume_refused", "from the top"):
        lab.agent.simulate_operator("resume_plan", {"plan_id": plan_id, "choice": "retry"})
    lab.agent.cancel_plan(plan_id)


def test_what_is_left_of_a_protocol_is_booked_when_it_is_finished_by_hand(lab):
    text = protocol("ot2", f"one.pick_up_tip(); {PAUSE}; one.drop_tip()")
    lab.agent.simulate_operator("load_labware", {"items": command(lab, text, "--check")["loading"]})
    plan_id = lab.agent.submit_plan({"name": "p", "steps": [by_name(lab)]})["plan_id"]
    run_id = until(lambda: lab.agent.get_device_state("bot")["active_run_id"])
    waiting(lab.agent, run_id)
    lab.agent.cancel_execution(run_id)
    assert ended(lab.agent, run_id)["status"] == "unknown"  # It may have dropped its tip.
    assert held(lab.agent, "5", "A1", "A2") == [50, 0]
    said = {"run_id": run_id, "outcome": "completed", "note": "The tip is gone."}
    lab.agent.simulate_operator("resolve_execution", said)
    until(lambda: lab.agent.get_plan(plan_id)["status"] == "paused")
    printed(lab, "resume", plan_id, "--choice", "done", "--yes")
    assert held(lab.agent, "5", "A1", "A2") == [30, 20]


def test_a_plate_that_a_protocol_has_on_a_module_is_no_ground_for_other_pipetting(lab):
    load = (
        'ctx.load_module("temperature module gen2", 3).load_labware("nest_96_wellplate_2ml_deep")'
    )
    assert command(lab, protocol("ot2", load), "--load")["status"] == "succeeded"
    move = {"source": "5", "source_well": "B1", "target": "3", "target_well": "A1", "volume": 25}
    with refused("precondition_unmet", "does not fit the temperatureModuleV2"):
        lab.agent.run("bot", "liquid_handler.transfer_many", {"moves": [move]})


def test_a_plate_that_an_earlier_run_moved_stays_on_the_books_and_in_the_way(lab):
    moving = protocol("ot2", "ctx.move_labware(plate, 6)")
    lab.agent.simulate_operator(
        "load_labware", {"items": command(lab, moving, "--check")["loading"]}
    )
    printed(lab, "move", "bot/5", "bot", "--site", "6")
    checked = command(lab, moving, "--load", code=1)
    assert checked["problems"] == ["It cannot move 5 to slot 6: site 6 of bot holds 5."]
    assert [(each["name"], each["site"]) for each in checked["loading"]] == [("5_2", "5")]
    assert command(lab, PLAIN, "--load")["status"] == "succeeded"
    assert [lab.agent.get_container(f"bot/{name}")["site"] for name in ("5", "5_2")] == ["6", "5"]
    assert (held(lab.agent, "5", "A2"), held(lab.agent, "5_2", "A2")) == ([0], [20])


def test_labware_that_a_protocol_does_not_know_must_be_lower_than_its_own(lab):
    def checked(type_id, code, text=PLAIN):
        item = {"device_id": "bot", "name": "stray", "type": type_id, "site": "6", "replace": True}
        lab.agent.simulate_operator("load_labware", {"items": [item]})
        return command(lab, text, "--check", code=code)

    assert checked(PCR_PLATE, 0)["ok"]
    (problem,) = checked("opentrons_96_tiprack_1000ul", 1)["problems"]
    assert "could strike stray in slot 6" in problem
    with_schema_3 = protocol(
        "ot2", 'ctx.load_labware("schema3test_96_wellplate_360ul_flat", "8", version=999)'
    )
    assert checked("opentrons_96_tiprack_1000ul", 1, with_schema_3)["problems"] == [problem]


def test_custom_labware_and_a_table_come_from_beside_the_file(lab, tmp_path):
    well = {"shape": "circular", "diameter": 20, "depth": 30, "totalLiquidVolume": 5000, "z": 2}
    wells = {"A1": well | {"x": 30, "y": 40}, "A2": well | {"x": 70, "y": 40}}
    definition = {
        "schemaVersion": 2,
        "version": 1,
        "namespace": "custom_beta",
        "metadata": {"displayName": "Vials", "displayCategory": "tubeRack"}
        | {"displayVolumeUnits": "mL"},
        "brand": {"brand": "ours"},
        "parameters": {"format": "irregular", "loadName": "our_vials", "isTiprack": False}
        | {"isMagneticModuleCompatible": False},
        "cornerOffsetFromSlot": {"x": 0, "y": 0, "z": 0},
        "dimensions": {"xDimension": 127.7, "yDimension": 85.4, "zDimension": 32},
        "ordering": [["A1"], ["A2"]],
        "wells": wells,
        "groups": [{"wells": list(wells), "metadata": {}}],
    }
    (tmp_path / "vials.json").write_text(json.dumps(definition))
    (tmp_path / "picks.csv").write_text("well,volume\nA2,70\n")
    (tmp_path / "pick.py").write_text("""
requirements = {"robotType": "OT-2", "apiLevel": "2.20"}
def add_parameters(p):
    p.add_csv_file(variable_name="picks", display_name="Picks")
def run(ctx):
    tips = ctx.load_labware("opentrons_96_tiprack_300ul", 1)
    vials = ctx.load_labware("our_vials", 2)
    one = ctx.load_instrument("p300_single_gen2", "left", tip_racks=[tips])
    one.transfer(float(ctx.params.picks.parse_as_csv()[1][1]), vials["A1"], vials["A2"])
    ctx.move_labware(vials, __import__("opentrons").protocol_api.OFF_DECK)
""")
    words = ("--device", "bot", "--load", "--param", f"picks={tmp_path / 'picks.csv'}")
    check = ("protocol", tmp_path / "pick.py", "--device", "bot", "--check")
    assert "Parameters: picks=(no file given)\n" in cli(lab, *check).stdout
    assert f"Parameters: {words[-1]}\n" in cli(lab, *check, *words[-2:]).stdout
    record = printed(lab, "protocol", tmp_path / "pick.py", *words)
    assert "move 2 off the deck" in record["progress"]["operator_step"]["message"]
    assert printed(lab, "confirm", record["run_id"])["status"] == "succeeded"
    assert held(lab.agent, "2", "A1", "A2") == [0, 70]
    assert lab.agent.get_container("bot/2")["site"] == "off-deck-1"
    assert lab.agent.run(**request("bot", "liquid_handler.list_protocols"))["status"] == "succeeded"


def test_what_cannot_be_booked_is_uncertain_from_then_on_however_the_run_ends(lab):
    on = 'one.transfer(30, plate["B1"], plate["C3"]); one.transfer(20, plate["C3"], plate["C4"])'
    later = UNBOOKED.replace("C3", "D3")
    between = "; ".join((UNBOOKED, PAUSE, on, PAUSE, later)).replace("250", "50")
    run_id, wells = command(lab, protocol("ot2", between), "--load")["run_id"], ("C3", "C4", "D3")
    assert held(lab.agent, "5", "B1", *wells) == [50, None, 0, 0]
    assert printed(lab, "confirm", run_id)["progress"]["operator_step"]["number"] == 2
    assert held(lab.agent, "5", "B1", *wells) == [20, None, None, 0]
    until(lambda: lab.agent.list_events(limit=1)["events"][0]["kind"] == "run.manual_step")
    (server := lab.server()).kill()
    until(lambda: has_ended(server))
    assert ended(lab.agent, run_id)["status"] == "unknown"
    said = {"run_id": run_id, "outcome": "not_performed", "note": "It never went on."}
    lab.agent.simulate_operator("resolve_execution", said)
    assert held(lab.agent, "5", "B1", *wells) == [20, None, None, 0]
