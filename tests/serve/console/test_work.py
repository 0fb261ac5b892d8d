"""Work from its preview to its results, in a real browser."""

import os

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import of_each, press, tick_all
from tests.serve.console.busy import SCRIPT
from tests.serve.console.work_lab import LAB, holding, load
from tests.support.labs import LiveLab, refused, request

pytestmark = pytest.mark.browser

HEADINGS = "source,source_well,target,target_well,volume_ul\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("work") / "lab", LAB)
    try:
        yield lab
    finally:
        lab.end()


@pytest.fixture
def picks(lab, tmp_path):
    """A pick list on disk, for fresh plates."""
    load(lab, "source_plate", site="plates-1", volume_ul=200, sample="water")
    load(lab, "dest_plate", site="plates-2")
    (file := tmp_path / "picks.csv").write_text(f"{HEADINGS}source_plate,A1,dest_plate,A1,10\n")
    return file


def save_again(file, text):
    later = file.stat().st_mtime + 5
    file.write_text(text)
    os.utime(file, (later, later))


def preview(page, file):
    page.locator("[type=file]").set_input_files(file)
    press(page, "Preview")


def has_succeeded(page):
    expect(page.locator("main > header")).to_contain_text("succeeded")


def test_a_file_that_is_edited_between_preview_and_run_is_not_run(lab, new_page, picks):
    page = new_page(lab, path="/worklist")
    preview(page, picks)
    expect(page.locator(".answer")).to_contain_text("10 µL")
    save_again(picks, f"{HEADINGS}source_plate,A1,dest_plate,B2,150\n")
    # Choosing a file of the same name again gives its new content, and no event.
    page.evaluate("addEventListener('input', (e) => e.stopPropagation(), {capture: true})")
    page.locator("[type=file]").set_input_files(picks)
    press(page, "Run 1 move")
    expect(page.locator(".answer")).to_contain_text("Nothing was run")
    expect(page.locator(".answer")).to_contain_text("150 µL")
    assert holding(lab, "star-sim/dest_plate") == {}

    load(lab, "source_plate", site="plates-1", volume_ul=200, sample="enzyme")
    press(page, "Run 1 move")
    expect(page.locator(".answer")).to_contain_text("150 µL of enzyme")
    assert holding(lab, "star-sim/dest_plate") == {}
    press(page, "Run 1 move")
    has_succeeded(page)
    assert holding(lab, "star-sim/dest_plate") == {"B2": 150}


@pytest.mark.parametrize("button", ["Preview", "Run 1 move"])
def test_a_file_that_has_changed_on_disk_is_asked_for_again(lab, new_page, picks, button):
    page = new_page(lab, path="/worklist")
    preview(page, picks)
    expect(page.locator(".answer")).to_contain_text("10 µL")
    save_again(picks, f"{HEADINGS}source_plate,A1,dest_plate,A1,25\n")
    press(page, button)
    expect(page.locator(".problem")).to_contain_text("picks.csv has changed since you chose it")
    expect(page.locator(".answer")).to_have_count(0)
    preview(page, picks)
    expect(page.locator(".answer")).to_contain_text("25 µL")


def test_a_plan_is_bound_to_its_forecast_whatever_happens_to_tips(lab, picks):
    move = {"source": "source_plate", "source_well": "A1", "target": "dest_plate"}
    moves = [move | {"target_well": "A1", "volume": 10}]
    plan = {
        "name": "P",
        "steps": [request("star-sim", "liquid_handler.transfer_many", moves=moves)],
    }
    seen = lab.agent.check_plan(plan)["preview_id"]
    lab.operator.set_container(container_id="star-sim/tip_rack", tip=True, note="Refilled.")
    assert lab.agent.check_plan(plan)["preview_id"] == seen
    lab.operator.set_container(container_id="star-sim/source_plate/A1", volume_ul=99, note="Less.")
    with refused("revision_conflict", "changed since the preview"):
        lab.agent.submit_plan(plan, preview_id=seen)


def test_a_list_that_has_run_keeps_its_warning_beside_a_problem(lab, new_page, picks):
    lab.agent.submit_worklist("star-sim", picks.read_text(), wait_s=25)
    save_again(picks, f"{picks.read_text()}source_plate,A1,dest_plate,Z1,10\n")
    page = new_page(lab, path="/worklist")
    preview(page, picks)
    expect(page.locator(".answer")).to_contain_text("row 3")
    expect(page.locator(".answer")).to_contain_text("already submitted on this labware")

    page.get_by_text("If the file has other names").click()
    press(page, "Add a name")
    for row, plate in enumerate(("dest_plate", "source_plate")):
        page.get_by_label("Name or slot in the file").nth(row).fill("assay")
        page.get_by_label("Labware on the deck").nth(row).fill(plate)
    press(page, "Preview")
    expect(page.locator("main")).to_contain_text("'assay' is given twice")


def test_each_question_of_a_preview_is_answered_beside_it(lab, new_page, picks):
    save_again(picks, "source,source_well,target,target_well,Qty\nsource_plate,A1,assay,C3,12\n")
    page = new_page(lab, path="/worklist")
    preview(page, picks)
    answer = page.locator(".answer")
    for label, option in (
        ("Column for the volume", "Qty"),
        ("Unit of volume", "uL"),
        ("Labware for “assay”", "dest_plate"),
    ):
        field = answer.locator(".notice").get_by_label(label)
        expect(field).to_be_visible()
        expect(answer).not_to_contain_text("`")
        field.select_option(option)
    press(page, "Run 1 move")
    has_succeeded(page)
    assert holding(lab, "star-sim/dest_plate") == {"C3": 12}


def test_a_programs_rows_can_be_removed_and_outlast_a_reload(lab, new_page):
    page = new_page(lab, path="/devices/cycler?capability=thermocycler.run_protocol")
    steps = page.locator("fieldset:has(> [data-name='arguments/stages/0/steps'])")
    temperatures = steps.locator("[name$=temperature_c]")
    for row, degrees in enumerate(("95", "55", "72")):
        if row:
            press(steps, "Add a row")
        temperatures.nth(row).fill(degrees)
    steps.get_by_role("button", name="Remove this row").nth(1).click()
    page.reload()
    expect(temperatures).to_have_count(2)
    assert temperatures.evaluate_all("all => all.map((each) => [each.name, each.value])") == [
        ["arguments/stages/0/steps/0/temperature_c", "95"],
        ["arguments/stages/0/steps/1/temperature_c", "72"],
    ]


def test_a_method_takes_a_sheet_is_ticked_off_and_runs_as_it_was_rehearsed(lab, new_page, picks):
    load(
        lab,
        "reservoir",
        type="hamilton_1_trough_60mL_Vb",
        site="troughs-1",
        sample="water",
        volume_ul=1,
    )
    page = new_page(lab, path="/methods/serial_dilution")
    page.get_by_text("Name the samples").click()
    save_again(picks, "Well,Sample,Volume (uL)\nA1,serum-7,150\n")
    page.get_by_label("It is about").select_option(label="star-sim/source_plate")
    page.locator("[type=file]").set_input_files(picks)
    press(page, "Preview the sheet")
    press(page, "Record 1 well")
    expect(page.locator("#said")).to_contain_text("recorded")

    given = {"robot": "star-sim", "source": "source_plate", "diluent": "reservoir"}
    given |= {"plate": "dest_plate", "first_wells": "A1", "points": "2", "volume_ul": "20"}
    for name, text in given.items():
        page.locator(f"[name='arguments/{name}']").fill(text)
    press(page, "Rehearse")
    expect(page.locator(".loading li", has_text="source_plate")).to_contain_text("serum-7")
    expect(page.locator(".loading li", has_text="reservoir")).to_contain_text("Add ")
    source, target = (
        page.locator(".listed-item", has_text=name).locator("rect").bounding_box()
        for name in ("source_plate", "dest_plate")
    )
    mm = source["width"] / 127
    assert (source["y"] - target["y"]) / mm == pytest.approx(96, abs=4)  # The carrier's pitch.

    page.get_by_role("checkbox", name="reservoir").check()
    expect(page.locator(".deck-plan .ticked")).to_contain_text("reservoir")
    page.get_by_label("now holds").fill("20000")
    press(page, "I have topped up what is ticked")
    press(page, "Run")
    expect(page.locator(".loading .problem")).to_have_count(3)
    assert lab.agent.get_container("star-sim/reservoir")["volume_ul"] == 20_000

    tick_all(page)
    load(lab, "dest_plate", site="plates-2")
    press(page, "Run")
    expect(page.locator("#method .answer")).to_contain_text("Nothing was run")
    expect(page.locator(".loading :checked")).to_have_count(0)
    tick_all(page)
    press(page, "Run")
    has_succeeded(page)
    assert holding(lab, "star-sim/dest_plate") == {"A1": 20, "A2": 20, "A3": 20}


def test_a_script_runs_only_as_it_was_checked(lab, new_page, picks):
    lab.operator.set_container(container_id="star-sim/tip_rack", tip=True, note="Refilled.")
    lab.write("protocols/copy_column.py", SCRIPT)
    page = new_page(lab, path="/methods")
    page.get_by_role("link", name="copy_column").click()
    press(page, "Check")
    expect(page.locator(".loading li")).to_have_count(3)
    tick_all(page)
    lab.write("protocols/copy_column.py", SCRIPT.replace("[50, 60]", "[30, 40]"))
    press(page, "Run")
    expect(page.locator(".answer")).to_contain_text("Nothing was loaded or run")
    assert holding(lab, "star-sim/dest_plate") == {}
    tick_all(page)
    press(page, "Run")
    has_succeeded(page)
    assert holding(lab, "star-sim/dest_plate") == {"A1": 30, "B1": 40}


def test_a_run_after_a_dry_run_is_on_the_labware_that_it_showed(lab, new_page, picks):
    page = new_page(lab, path="/devices/star-sim?capability=liquid_handler.transfer_many")
    move = {"source": "source_plate", "source_well": "A1", "target": "dest_plate"}
    for name, text in (move | {"target_well": "A1", "volume": "10"}).items():
        page.locator(f"[name='arguments/moves/0/{name}']").fill(text)
    press(page, "Dry run")
    expect(page.locator(".answer")).to_contain_text("10 µL of water")
    load(lab, "source_plate", site="plates-1", volume_ul=200, sample="enzyme")
    press(page, "Run")
    expect(page.locator(".answer")).to_contain_text("Nothing was run")
    expect(page.locator(".answer")).to_contain_text("10 µL of enzyme")
    assert holding(lab, "star-sim/dest_plate") == {}
    press(page, "Run")
    has_succeeded(page)


def test_a_run_is_bound_to_its_dry_run_whatever_happens_to_tips(lab, picks):
    def moving(volume):
        move = {"source": "source_plate", "target": "dest_plate", "volume": volume}
        move |= {"source_well": "A1", "target_well": "A1"}
        return request("star-sim", "liquid_handler.transfer_many", moves=[move])

    seen = lab.agent.check_execution(moving(10))["preview_id"]
    with refused("revision_conflict", "changed since the preview"):
        lab.agent.submit_execution(moving(20), preview_id=seen)
    lab.operator.set_container(container_id="star-sim/tip_rack", tip=True, note="Refilled.")
    once = moving(10) | {"idempotency_key": "previewed"}
    first, again = (lab.agent.submit_execution(once, 25, seen) for _ in range(2))
    assert (again["run_id"], again["status"]) == (first["run_id"], "succeeded")
    with refused("revision_conflict", "changed since the preview"):
        lab.agent.submit_execution(moving(10), preview_id=seen)


def test_what_is_chosen_in_a_list_stays_chosen_when_the_list_changes(lab, new_page):
    page = new_page(lab, path="/deck/star-sim")
    site, kind = page.locator("[name$=site]"), page.locator("[name$=type]")
    site.select_option("plates-4")
    kind.select_option(chosen := kind.locator("option[value*='384']").first.get_attribute("value"))
    load(lab, "newcomer", site="plates-3", type=chosen)
    expect(site.locator("[value=plates-3]")).to_have_count(0)
    assert (site.input_value(), kind.input_value()) == ("plates-4", chosen)

    load(lab, "latecomer", site="plates-4")
    expect(site.locator(":checked")).to_have_text("plates-4 (no longer offered)")
    for name in ("newcomer", "latecomer"):
        lab.operator.unload_labware(container_id=f"star-sim/{name}")
    expect(site.locator("[value=plates-4]")).to_have_text(["plates-4"])
    assert site.input_value() == "plates-4"


def test_a_scan_does_not_take_away_a_form_that_is_in_use(lab, new_page):
    load(lab, "dest_plate", site="plates-2", barcode="BC-77")
    page = new_page(lab, path="/methods/serial_dilution")
    page.locator("[name='arguments/points']").fill("7")
    page.get_by_role("button", name="Rehearse").focus()
    with page.context.expect_page() as opened:
        page.keyboard.type("BC-77\n")
    expect(opened.value.locator("h1")).to_contain_text("dest_plate")
    expect(page.locator("[name='arguments/points']")).to_have_value("7")


def test_a_sheet_whose_answer_was_lost_is_not_said_to_be_unrecorded(lab, new_page, picks):
    page = new_page(lab, path="/sheet?labware=star-sim/dest_plate")
    page.get_by_label("Or paste").fill("Well,Sample,Volume (uL)\nA1,serum-7,150\n")
    press(page, "Preview")
    page.route("**/sheet/import", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Record 1 well")
    expect(page.locator(".refusal")).to_contain_text("may have acted")
    assert holding(lab, "star-sim/dest_plate") == {"A1": 150}
    press(page, "Record 1 well")
    expect(page.locator(".answer")).to_contain_text("The books already say")
    expect(page.locator("#sheet")).to_contain_text("Earlier: The lab did not answer")


def test_what_is_typed_for_one_capability_does_not_pass_to_another(lab, new_page):
    page = new_page(lab, path="/devices/star-sim")
    tabs = page.get_by_role("navigation", name="Capabilities").get_by_role("link")
    paths = tabs.evaluate_all("all => all.map((each) => each.search)")
    paths = [f"/devices/star-sim{query}" for query in paths]
    ids = of_each(page, paths, "main.querySelector('form[action$=check]').getAttribute('id')")
    assert len(set(ids.values())) == len(paths) > 1


def test_a_letter_means_one_sample_throughout_a_preview(lab, new_page, picks):
    wells = {f"{row}1": {"volume_ul": 100, "sample": f"tail-{row}"} for row in "ABC"}
    load(lab, "source_plate", site="plates-1", wells=wells)
    rows = (f"source_plate,{a}1,dest_plate,{b}1,10\n" for a, b in ("AC", "BA", "CB"))
    picks.write_text(HEADINGS + "".join(rows))
    page = new_page(lab, path="/worklist")
    page.get_by_label("Liquid handler").select_option("star-sim")
    preview(page, picks)
    expect(page.locator(".drawing text")).to_have_count(2)
    spans = page.locator(".answer .legend span:has(b)").all_text_contents()
    legend = dict(each.split() for each in spans)

    def drawn(name):
        letters = page.locator(".tile", has_text=name).locator("text").text_content()
        return [legend.get(letter) for letter in letters]

    assert drawn("source_plate") == ["tail-A", "tail-B", "tail-C"]
    assert drawn("dest_plate") == ["tail-B", "tail-C", "tail-A"]
    assert "<text" not in page.request.get(page.url.replace("/worklist", "/deck")).text()
