"""A lab's own protocols, from their form to a run, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import press, tick_all
from tests.serve.console.busy import SCRIPT, STAR
from tests.serve.console.work_lab import holding
from tests.support.labs import refused

pytestmark = pytest.mark.browser

OT2 = """
[devices.ot2]
driver = "opentrons"
mode = "official_simulation"
settings = { robot = "ot2", pipettes = { left = "p300_single_gen2" } }
"""
FILL = """
requirements = {"robotType": "OT-2", "apiLevel": "2.20"}


def add_parameters(parameters):
    parameters.add_int("Volume", "volume", default=50, minimum=20, maximum=200)
    parameters.add_csv_file("Wells", "wells")


def run(ctx):
    tips = ctx.load_labware("opentrons_96_tiprack_300ul", 1)
    water = ctx.load_labware("nest_12_reservoir_15ml", 2)
    plate = ctx.load_labware("corning_96_wellplate_360ul_flat", 6)
    pipette = ctx.load_instrument("p300_single_gen2", "left", tip_racks=[tips])
    wells = [plate[name] for name, *_ in ctx.params.wells.parse_as_csv(detect_dialect=False)]
    pipette.transfer(ctx.params.volume, water["A1"], wells)
"""


def test_a_protocol_takes_parameters_is_loaded_and_runs_on_that_deck(opentrons, new_lab, new_page):
    lab = new_lab(OT2)
    lab.write("protocols/fill.py", FILL)
    page = new_page(lab, path="/protocol?name=fill")
    press(page, "Check")
    table = {"name": "wells.csv", "mimeType": "text/csv", "buffer": b"A1\nB1\n"}
    page.get_by_label("A file for wells").set_input_files(table)
    expect(page.locator(".listed-item")).to_have_count(3)
    page.locator("[name='parameters/volume']").fill("80")
    page.keyboard.press("Tab")
    expect(page.locator(".answer tbody .number")).to_have_text(["80", "80"])
    press(page, "The deck is loaded")
    expect(page.locator(".loading .problem")).to_have_count(3)
    tick_all(page)
    press(page, "The deck is loaded")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_visible()

    lab.operator.set_container(container_id="ot2/2/A1", volume_ul=9000, note="More.")
    press(page, "Run")
    expect(page.locator(".answer")).to_contain_text("Nothing was loaded or run")
    assert lab.agent.list_executions("ot2")["runs"] == []
    tick_all(page)
    press(page, "Run")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert holding(lab, "ot2/6") == {"A1:B1": 80}


def test_a_protocol_lists_what_it_uses_says_when_it_did_not_run_and_counts_its_parts(
    opentrons, new_lab, new_page
):
    lab = new_lab(OT2)
    lab.write("protocols/fill.py", FILL + '    ctx.pause("Look.")\n    ctx.home()\n')
    checked = lab.operator.check_protocol("ot2", "fill", parameters={"wells": "A1"})
    lab.operator.load_for_protocol(checked["loading"])
    lab.operator.set_container(container_id="ot2/2/A1", volume_ul=9000, note="More.")
    lab.operator.load_labware(
        device_id="ot2", name="spare", site="9", type="opentrons_96_tiprack_300ul"
    )
    page = new_page(lab, path="/protocol?name=fill")
    press(page, "Check")
    table = {"name": "wells.csv", "mimeType": "text/csv", "buffer": b"A1\n"}
    page.get_by_label("A file for wells").set_input_files(table)
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_visible()
    tips, water, _ = page.locator(".loading li").all_inner_texts()
    assert "1 tip, in A1" in tips
    assert f"At least {checked['loading'][1]['wells']['A1']['volume_ul']:g} µL in A1" in water

    tick_all(page)
    page.locator("[name='parameters/volume']").fill("80")
    press(page, "Run")
    expect(page.locator(".answer tbody .number")).to_have_text(["80"])
    expect(page.locator(".answer")).to_contain_text("Nothing was run")
    assert lab.agent.list_executions("ot2")["runs"] == []

    tick_all(page)
    press(page, "Run")
    expect(page.get_by_text("It waits for you")).to_be_visible()
    expect(page.locator("#timeline h2")).to_contain_text("2 of 2 steps begun")
    for worker in lab.server().children():  # A restart stops it first, and may leave no doubt.
        worker.kill()
    expect(page.locator(".tally dd")).to_have_text(
        ["1 stepup to “part 1 of run protocol”", "1 step“the rest of run protocol”", "0 steps"]
    )


def test_a_protocol_runs_with_the_defaults_that_its_check_showed(opentrons, new_lab, new_page):
    lab = new_lab(OT2)
    text = FILL.replace('add_csv_file("Wells", "wells")', 'add_bool("Mix", "mix", default=True)')
    text = text.replace("ctx.params.wells.parse_as_csv(detect_dialect=False)", '[["A1"]]')
    lab.write("protocols/fill.py", text)
    page = new_page(lab, path="/protocol?name=fill")
    for button in ("The deck is loaded", "Run"):
        page.reload()
        press(page, "Check")
        expect(page.locator(".loading li")).to_have_count(3)
        tick_all(page)
        with page.expect_response(lambda response: response.request.method == "POST"):
            press(page, button)
        assert lab.agent.list_containers("ot2")["labware"][1:]
    expect(page.locator("main > header")).to_contain_text("succeeded")


def test_a_loading_list_is_recorded_only_on_the_deck_that_was_checked(opentrons, new_lab):
    lab = new_lab(OT2)
    lab.write("protocols/fill.py", FILL)
    checked = lab.operator.check_protocol("ot2", "fill", parameters={"wells": "A1"})
    seen = {name: checked[name] for name in ("loading", "labware_types", "preview_id")}
    plate = {"name": "6", "site": "6", "type": "corning_96_wellplate_360ul_flat"}
    lab.operator.load_labware(device_id="ot2", **plate, volume_ul=50, sample="precious")
    with refused("revision_conflict", "changed since the preview"):
        lab.operator.load_for_protocol(**seen)
    assert holding(lab, "ot2/6") == {"A1:H12": 50}


def test_a_check_is_for_one_robot_though_another_has_the_same_empty_deck(opentrons, new_lab):
    lab = new_lab(OT2 + OT2.replace("devices.ot2", "devices.twin"))
    lab.write("protocols/fill.py", FILL)
    first, again, other = (
        lab.operator.check_protocol(robot, "fill", parameters={"wells": "A1"})["preview_id"]
        for robot in ("ot2", "ot2", "twin")
    )
    assert first == again != other


def test_on_hardware_a_review_is_recorded_only_if_it_is_ticked(new_lab, new_page):
    """The device is never enabled, so nothing looks for a STAR."""
    real = STAR.replace("official_simulation", "hardware")
    lab = new_lab(real.replace("pace = 0.02", 'physical_stop = "The red button."'))
    lab.write("protocols/copy.py", SCRIPT)

    def reviews():
        return [e for e in lab.agent.list_events()["events"] if "review" in e["kind"]]

    page = new_page(lab, path="/protocol?name=copy")
    press(page, "Check")
    expect(page.locator(".loading li")).to_have_count(3)
    tick_all(page)
    press(page, "Run on hardware")
    expect(page.locator(".problem")).to_contain_text("review it first")
    assert reviews() == []
    page.get_by_label("I have reviewed").check()
    press(page, "Run on hardware")
    expect(page.locator(".refusal")).to_contain_text("enable")
    assert [event["actor"] for event in reviews()] == ["olga"]
