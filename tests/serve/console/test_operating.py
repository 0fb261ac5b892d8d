"""What an operator does in a day, in a real browser."""

import csv
import io
from contextlib import contextmanager

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

from tests.serve.console.browser import base_of, of_each, press, tick_all
from tests.serve.console.busy import FILES, LAB, PLATE, columns
from tests.support.labs import LiveLab, refused, request, until
from tests.support.robots import moves, volumes

pytestmark = pytest.mark.browser

MARKUP = """<img src=x onerror="document.title='ran'"><b id=injected>'"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("console") / "lab", LAB, FILES)
    try:
        lab.operator.enable_device("pump")
        lab.operator.enable_device("acid-pump")
        yield lab
    finally:
        lab.end()


def upload(page, name, content):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})
    press(page, "Preview")


@contextmanager
def held_back(page, path):
    """Requests for a path reach the lab only when the block ends. Gives those that were made."""
    routes = []
    page.route(f"**{path}", lambda route: routes.append(route))
    yield routes
    until(lambda: page.title() and routes)  # Playwright hands over events only while it is called.
    for route in routes:
        route.continue_()


def fresh_plates(lab):
    for name, volume in (("source_plate", 200), ("dest_plate", 0)):
        lab.operator.load_labware(
            device_id="star-sim", name=name, type=PLATE, volume_ul=volume, replace=True
        )
    for rack in ("tip_rack", "tip_rack_2"):
        lab.operator.set_container(container_id=f"star-sim/{rack}", tip=True, note="Refilled.")


def wells_holding(lab, plate):
    groups = lab.agent.get_container(f"star-sim/{plate}")["contents"]
    return {group["wells"]: group["volume_ul"] for group in groups}


@pytest.fixture(autouse=True)
def _left_unlatched(lab):
    yield
    for device in lab.agent.list_devices():
        lab.operator.reset_device(device["device_id"], "The test is over.")


def test_a_running_transfer_is_stopped_and_recovered_to_a_finished_plan(lab, new_page):
    fresh_plates(lab)
    page = new_page(lab)
    plan_id = lab.agent.submit_worklist("star-sim", columns(6), name="Copy")["plan_id"]
    until(lambda: wells_holding(lab, "dest_plate") != {"A1:H12": 0}, "the first dispense")
    press(page, "E-STOP")
    expect(page.locator("#stopped")).to_contain_text("The e-stop was latched")
    expect(page.locator("#stopped li")).to_have_count(len(lab.agent.list_devices()))
    until(lambda: lab.agent.get_plan(plan_id)["counts"].get("running") is None)
    assert wells_holding(lab, "dest_plate").get("A1:H6") is None

    page.get_by_role("link", name="Recover").click()
    expect(page.locator("#stage-look")).to_contain_text("Not started")
    expect(page.locator("#latch-pump input")).not_to_be_checked()
    press(page, "Reset")
    expect(page.locator("#said")).to_have_text("Reset 5 devices.")
    if page.get_by_text("Clear the head of star-sim").count():
        press(page, "I have taken the tips off")
        expect(page.get_by_text("Clear the head")).to_have_count(0)
    page.get_by_label("Do what remains").check()
    expect(page.get_by_text("source_plate/H6 -> dest_plate/H6 40 uL")).to_be_attached()
    press(page, "Resume")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert wells_holding(lab, "dest_plate") == {"A1:H6": 40, "A7:H12": 0}


def test_recovery_shows_what_is_in_doubt_and_resumes_once_that_is_resolved(lab, new_page):
    asked = request("arm", "robot.transfer", moves=moves(("A1", "B1", 10), ("A2", "B2", 5)))
    with lab.flag("stall-dispense"):
        plan_id = lab.agent.submit_plan({"name": "Series", "steps": [asked]})["plan_id"]
        run_id = until(lambda: lab.agent.get_plan(plan_id)["steps"][0]["run_id"])
        until(lambda: lab.agent.get_execution(run_id)["progress"].get("step") == "dispense")
        lab.operator.restart_worker("arm")
    page = new_page(lab, path=f"/plans/{plan_id}")
    expect(page.locator(".tally dd")).to_contain_text(["2 steps", "“dispense”", "5 steps"])
    expect(page.get_by_role("row", name="plate, B1")).to_contain_text("50 µL of dye60 µL of dye")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    page.get_by_label("It did not happen").check()
    page.get_by_label("What you saw").fill("The tip is still full.")
    press(page, "Resolve")
    press(page, "I have taken the tips off")
    expect(page.get_by_text("Clear the head")).to_have_count(0)
    page.get_by_label("Do what remains").check()
    press(page, "Resume")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    wells = (f"arm/plate/{well}" for well in ("A1", "B1", "A2", "B2"))
    assert volumes(lab.agent, *wells) == [30, 60, 45, 55]


def test_a_manual_step_shows_its_changes_and_a_resume_asks_before_it_goes_on_short(lab, new_page):
    by_hand = {
        "manual": "Close the door.",
        "set": {"container_id": "arm/plate/B3", "volume_ul": 7},
    }
    asked = [
        request("arm", "robot.transfer", moves=moves(each))
        for each in (("A1", "B1", 10), ("B1", "A2", 5))
    ]
    plan_id = lab.agent.submit_plan({"name": "Series", "steps": [by_hand, *asked]})["plan_id"]
    page = new_page(lab, path=f"/plans/{plan_id}")
    expect(page.locator("pre")).to_have_text('set container_id "arm/plate/B3", volume_ul 7')
    lab.operator.set_container(container_id="arm/plate/A1", volume_ul=0, note="It is dry.")
    press(page, "I have done this")
    page.get_by_label("Do what remains").check()
    expect(page.locator(".answer")).to_contain_text("has 0 uL")
    page.get_by_label("Skip the rest of the step").check()
    expect(page.locator(".answer")).to_contain_text(
        "Step 3 (robot.transfer on arm): arm/plate B1,A2"
    )
    assert lab.agent.get_plan(plan_id)["status"] == "paused"
    press(page, "Go on like this")
    expect(page.locator("main > header")).to_contain_text("succeeded 1 step skipped.")
    lab.operator.set_container(container_id="arm/plate/A1", volume_ul=30, note="Topped up.")


def test_an_approval_shows_the_exact_request_and_is_given_or_denied(lab, new_page):
    page = new_page(lab)
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    for strokes, button in ((2, "Approve"), (3, "Deny")):
        asked = request("acid-pump", "pump.series", volume=7.25, strokes=strokes, label="a\u202eb")
        with refused("approval_required"):
            lab.agent.submit_execution(asked)
        page.get_by_role("link", name="Review").click()
        expect(page.locator("main > header")).to_contain_text(
            "local-agent asks for series on acid-pump"
        )
        expect(page.locator("main > header")).to_contain_text("Hardware R2")
        expect(page.locator("pre")).to_contain_text(f'"strokes": {strokes}, "label": "a\\u202eb"')
        page.get_by_label("Note").fill("Seen.")
        press(page, button)
        expect(page.locator("main")).to_contain_text("olga: Seen.")
        if button == "Approve":
            assert lab.agent.submit_execution(asked, 25)["status"] == "succeeded"
            expect(page.locator("main")).to_contain_text("has started it")
        else:
            with refused("forbidden", "olga denied this request: Seen"):
                lab.agent.submit_execution(asked)
        page.get_by_role("link", name="Overview", exact=True).click()


def test_a_worklist_is_previewed_on_the_plates_and_then_run(lab, new_page):
    fresh_plates(lab)
    page = new_page(lab, path="/worklist")
    upload(page, "picks.csv", columns(1).replace("H1,40", "J1,40").encode("utf-16"))
    expect(page.locator(".answer")).to_contain_text("row 9")
    expect(page.get_by_role("button", name="Run")).to_have_count(0)
    upload(page, "picks.xlsx", b"PK\x03\x04 but no workbook")
    expect(page.locator(".problem")).to_contain_text("picks.xlsx cannot be read")

    book, saved = Workbook(), io.BytesIO()
    for row in csv.reader(columns(1).replace("dest_plate", "assay").splitlines()):
        book.active.append(row)
    book.save(saved)
    page.get_by_text("If the file has other names").click()
    page.get_by_label("Name or slot in the file").fill("assay")
    page.get_by_label("Labware on the deck").fill("dest_plate")
    upload(page, "picks.xlsx", saved.getvalue())
    target = page.locator(".tile", has_text="star-sim/dest_plate")
    expect(target.get_by_role("img")).to_have_accessible_name("8 wells · 40 µL")
    assert wells_holding(lab, "dest_plate") == {"A1:H12": 0}
    press(page, "Run 8 moves")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert wells_holding(lab, "dest_plate") == {"A1:H1": 40, "A2:H12": 0}


def test_a_method_is_rehearsed_with_its_loading_list_and_then_run(lab, new_page):
    fresh_plates(lab)
    page = new_page(lab, path="/methods/serial_dilution")
    given = {"robot": "star-sim", "source": "source_plate", "diluent": "source_plate"}
    given |= {"plate": "dest_plate", "first_wells": "A1", "points": "1", "volume_ul": "20"}
    for name, text in given.items():
        page.locator(f"[name='arguments/{name}']").fill(text)
    press(page, "Rehearse")
    expect(page.locator("label", has=page.locator(".problem"))).to_contain_text("points")
    page.locator("[name='arguments/points']").fill("2")
    press(page, "Rehearse")
    expect(page.locator(".answer .loading")).to_contain_text("95 µL in A1")
    tick_all(page)
    assert wells_holding(lab, "dest_plate") == {"A1:H12": 0}
    press(page, "Run")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    expect(page.locator("main > header")).to_contain_text("By the method serial_dilution")
    assert wells_holding(lab, "dest_plate")["A1:A3"] == 20


def test_a_generated_form_shows_refusals_at_their_fields_and_rehearses_before_it_runs(
    lab, new_page
):
    page = new_page(lab, path="/devices/pump")
    field, sent = page.locator(".field", has_text="volume"), len(lab.sent())
    expect(field).to_contain_text("µL ≥ 1 and ≤ 1000 (pump manual)")
    press(page, "Dry run")
    expect(field.get_by_role("alert")).to_contain_text("must be filled in")
    field.locator("input").fill("2000")
    press(page, "Run on hardware")
    expect(field.get_by_role("alert")).to_contain_text("above the maximum of 1000")
    expect(field.locator("input")).to_be_focused()

    field.locator("input").fill("12.5")
    page.get_by_label("label").fill("007")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("This would be accepted")
    assert lab.sent()[sent:] == []
    press(page, "Run on hardware")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert lab.sent()[sent:] == ["dose 12.5 007"]


def test_a_second_press_while_the_first_is_under_way_sends_nothing(lab, new_page):
    page, sent = new_page(lab, path="/devices/pump"), len(lab.sent())
    page.get_by_label("volume").first.fill("4")
    with held_back(page, "/devices/pump/run") as posts:
        press(page, "Run on hardware")
        press(page, "Run on hardware")
        page.keyboard.press("Enter")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert (len(posts), lab.sent()[sent:]) == (1, ["dose 4"])


def test_a_double_click_does_not_confirm_the_step_that_takes_the_first_ones_place(lab, new_page):
    steps = [{"manual": "Seal it."}, {"manual": "Spin it."}]
    plan_id = lab.agent.submit_plan({"name": "By hand", "steps": steps})["plan_id"]
    page = new_page(lab, path=f"/plans/{plan_id}")
    press(page, "I have done this")
    page.locator("#manual-2 button").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    statuses = [step["status"] for step in lab.agent.get_plan(plan_id)["steps"]]
    lab.agent.cancel_plan(plan_id)
    assert statuses == ["succeeded", "waiting"]


def test_a_preview_goes_when_its_form_changes_and_is_not_shown_if_it_comes_after(lab, new_page):
    fresh_plates(lab)
    page = new_page(lab, path="/worklist")
    upload(page, "picks.csv", columns(1).encode())
    run = page.get_by_role("button", name="Run 8 moves")
    expect(run).to_be_visible()
    page.get_by_text("If the file has other names").click()
    page.get_by_label("Decimal mark").select_option(".")
    expect(run).to_have_count(0)

    with held_back(page, "/worklist/check"):
        press(page, "Preview")
        page.get_by_label("Decimal mark").select_option(",")
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    expect(page.locator(".answer, .refusal, .problem")).to_have_count(0)


def test_a_correction_is_about_the_revision_that_its_dialog_was_opened_on(lab, new_page):
    fresh_plates(lab)
    well = lab.agent.get_container("star-sim/dest_plate/A1")
    page = new_page(lab, path=f"/labware/{well['labware_id']}?well=A1")
    press(page, "Correct…")
    page.get_by_label("Volume").fill("80")
    page.get_by_label("How you know").fill("Weighed.")
    lab.operator.set_container(container_id=well["container_id"], volume_ul=5, note="Meanwhile.")
    expect(page.locator(".history")).to_contain_text("Meanwhile.")
    press(page, "Record it")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has changed since")
    assert volumes(lab.agent, well["container_id"]) == [5]

    press(page, "Close")
    press(page, "Correct…")
    press(page, "Record it")
    expect(page.locator(".history")).to_contain_text("to 80 µL (was 5)")


def test_an_added_row_is_blank_and_what_is_typed_outlasts_the_pages_updates(lab, new_page):
    def fill(row, volume):
        for name, text in {"source": "plate/A3", "target": "plate/B3", "volume": volume}.items():
            page.locator(f"[name='arguments/moves/{row}/{name}']").fill(text)

    page = new_page(lab, path="/devices/arm")
    fill(0, "1")
    press(page, "Add a row")
    last = page.locator("[name='arguments/moves/1/volume']")
    expect(last).to_have_value("")
    fill(1, "999")
    press(page, "Dry run")
    expect(last).to_have_attribute("aria-invalid", "true")
    run_id = lab.agent.run("arm", "robot.look", {"plate": "plate"})["run_id"]
    expect(page.locator(f"#run-{run_id}")).to_be_visible()
    expect(last).to_be_focused()
    expect(last).to_have_value("999")
    expect(page.locator(".problem")).to_have_count(1)


def test_labware_is_loaded_read_corrected_moved_and_unloaded(lab, new_page):
    page = new_page(lab, path="/deck")
    page.locator("#deck-plate-reader").get_by_role("link", name="Load").click()
    page.get_by_label("Name").first.fill("0042")
    page.get_by_label("Type").select_option(PLATE)
    page.get_by_label("Volume in each well").fill("100")
    press(page, "Load")
    page.get_by_role("link", name="A1: 100 µL", exact=True).focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#history")).to_contain_text("Well B2")
    press(page, "Correct…")
    page.get_by_label("Volume").fill("80")
    page.get_by_label("How you know").fill("Weighed.")
    press(page, "Record it")
    expect(page.locator(".history")).to_contain_text("to 80 µL (was 100)")

    read = lab.agent.run("plate-reader", "plate_reader.read_absorbance", {"wavelength_nm": 260})
    expect(page.locator(".heat td[title]")).to_have_count(96)
    with page.expect_download() as saving:
        page.get_by_role("link", name="Download CSV").click()
    rows = csv.DictReader(saving.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert {row["well"]: float(row["value"]) for row in rows} == read["result"]["values"]

    press(page, "Move…")
    page.get_by_label("Where").select_option("star-sim/plates-3")
    press(page, "It is there")
    expect(page.locator("main > header")).to_contain_text("On star-sim, at plates-3")
    press(page, "Unload…")
    press(page, "It is off")
    expect(page.locator("main > header")).to_contain_text("Not on any device")


def test_tips_are_refilled_from_the_deck(lab, new_page):
    for rack in ("tip_rack", "tip_rack_2"):
        lab.operator.set_container(container_id=f"star-sim/{rack}", tip=False, note="Used.")
    deck = new_page(lab, path="/deck").locator("#deck-star-sim")
    press(deck, "Refill tips…")
    deck.get_by_label("tip_rack_2").check()
    press(deck, "These are full")
    expect(deck.locator(".tile", has_text="tips-2")).to_contain_text("96 of 96 tips")
    expect(deck.locator(".tile", has_text="tips-1")).to_contain_text("0 of 96 tips")


def test_dismissing_a_dialog_sends_nothing_and_leaves_the_stop_in_reach(lab, new_page):
    page, posts = new_page(lab, path="/devices/spare-pump"), []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    dialog = page.get_by_role("dialog", name="Enable spare-pump")
    for dismiss in (
        lambda: press(dialog, "Close"),
        lambda: page.keyboard.press("Escape"),
        page.reload,
    ):
        press(page, "Enable…")
        expect(dialog).to_contain_text("The plunger homes.")
        dismiss()
        expect(dialog).to_be_hidden()
    assert (posts, lab.sent("spare-pump")) == ([], [])

    press(page, "Enable…")
    press(page, "E-STOP")
    expect(page.locator("#stopped li.whole")).to_contain_text("unconfirmed spare-pump")
    press(page, "Enable…")
    dialog.get_by_label("What you checked").fill("It is clear.")
    press(dialog, "Enable")
    expect(page.locator("#said")).to_have_text("Enabled.")
    press(page, "Reset")
    expect(page.locator("main > header")).to_contain_text("idle")


def test_a_viewer_can_stop_and_do_nothing_else(lab, new_page):
    viewer = lab.client(token=lab.operator.create_token("vera", "viewer")["token"])
    page = new_page(lab, viewer, "/devices/pump")
    expect(page.get_by_role("button", name="Run on hardware")).to_be_disabled()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#latch")).to_contain_text("by vera")
    reset = page.get_by_role("button", name="Reset")
    expect(reset).to_be_disabled()
    reset.evaluate("button => button.form.requestSubmit()")
    expect(page.locator(".refusal")).to_contain_text(
        "needs the operator role, and vera is a viewer"
    )
    assert lab.agent.inspect_device("pump")["latch"]["engaged_by"] == "vera"


def test_markup_in_a_name_stays_text(lab, new_page):
    lab.operator.set_container(container_id="arm/plate/A1", sample=MARKUP, note=MARKUP)
    plan = lab.agent.submit_plan({"name": MARKUP, "steps": [{"id": MARKUP, "manual": MARKUP}]})
    run = lab.agent.run("pump", "pump.dose", {"volume": 1, "label": MARKUP})
    lab.agent.emergency_stop("heater", MARKUP)
    plate = lab.agent.get_container("arm/plate")["labware_id"]
    page = new_page(lab, path="/devices/pump")
    page.get_by_label("volume").first.fill("<b id=injected>")
    press(page, "Dry run")
    expect(page.locator(".problem")).to_contain_text("<b id=injected>")

    plan_path = f"/plans/{plan['plan_id']}"
    paths = ["/", "/deck", f"/labware/{plate}", "/runs", f"/runs/{run['run_id']}", "/plans"]
    shown = '[main.textContent, main.querySelectorAll("#injected, img").length]'
    for path, (text, injected) in of_each(page, [*paths, plan_path], shown).items():
        assert (path, MARKUP in text, injected) == (path, True, 0)

    page.goto(base_of(page) + plan_path)
    press(page, "I have done this")
    expect(page.locator("main > header")).to_contain_text("succeeded")


def test_a_run_that_waits_for_an_operator_is_shown_and_confirmed(new_lab, new_page):
    lab = new_lab('[devices.asker]\ndriver = "asker:Asker"\nmode = "hardware"\n')
    lab.operator.enable_device("asker")
    run_id = lab.agent.submit_execution(request("asker", "asker.ask"))["run_id"]
    page = new_page(lab)
    expect(page.locator("#needs")).to_contain_text("Swap the plate.")
    page.get_by_role("link", name="Open").click()
    press(page, "Go on…")
    press(page, "It has been done")
    assert lab.agent.wait(run_id)["status"] == "succeeded"
