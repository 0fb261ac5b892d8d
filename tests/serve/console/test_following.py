"""Following work, recovering it and finding it again, in a real browser."""

import re
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import pytest
from msgspec import convert
from playwright.sync_api import expect

from benchgate.model.ledger.grid import expand
from benchgate.model.ledger.labware_type import LabwareType
from tests.serve.console.browser import press
from tests.serve.console.plain import words
from tests.serve.console.work_lab import LAB, holding, load
from tests.support.labs import LiveLab, request, until
from tests.support.robots import transfer, volumes

pytestmark = pytest.mark.browser

PHONE = {"width": 360, "height": 720}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("following") / "lab", LAB)
    try:
        yield lab
    finally:
        lab.end()


@pytest.fixture
def start(lab):
    """Submits steps as a plan, which is cancelled after the test. The arm has a fresh plate."""
    load(lab, "plate", "arm", site="s1", wells={"A1:A3": {"volume_ul": 50, "sample": "dye"}})
    started = []

    def submit(*steps, wait_s=0):
        plan = lab.agent.submit_plan({"name": "Series", "steps": steps}, wait_s=wait_s)
        started.append(plan["plan_id"])
        return started[-1]

    yield submit
    for plan_id in started:
        lab.agent.cancel_plan(plan_id)


def broken_off(lab, start, outcome):
    """A plan that has filled B1, and whose dispense into B2 was in doubt."""
    with lab.flag("stall-discard"):
        plan_id = start(transfer("arm", ("A1", "B1", 10), ("A2", "B2", 5), ("A3", "B3", 7)))
        run_id = until(lambda: lab.agent.get_plan(plan_id)["steps"][0]["run_id"])
        until(lambda: lab.agent.get_execution(run_id)["progress"].get("step") == "discard")
        lab.write("stall-dispense", "")
    until(lambda: lab.agent.get_execution(run_id)["progress"].get("step") == "dispense")
    lab.operator.restart_worker("arm")
    (lab.root / "stall-dispense").unlink()
    lab.operator.resolve_execution(run_id, outcome, "Seen.")
    return plan_id, run_id


def has_succeeded(page):
    expect(page.locator("main > header")).to_contain_text("succeeded")
    expect(page.locator("#kept > *")).to_have_count(0)


def test_recovery_names_wells_lists_what_remains_and_takes_liquid_back(lab, new_page, start):
    _, run_id = broken_off(lab, start, "not_performed")
    page = new_page(lab, path=f"/runs/{run_id}")
    fates = [f"plate {well} from plate" for well in ("B1", "B2", "B3")]
    expect(page.locator("#evidence .deliveries dd")).to_have_text(fates)
    page.get_by_role("link", name="Recover the plan").click()
    expect(page.locator(".deliveries dt").first).to_have_text("Delivered 1 move")
    expect(page.locator(".deliveries dd")).to_have_text(fates)
    expect(page.locator("#recovery")).to_contain_text("holds a tip with 5 µL of dye")
    expect(page.locator("#recovery")).to_contain_text("draws from the source again")
    expect(page.get_by_role("link", name="have the device discard them")).to_have_count(0)
    press(page, "I put the liquid back, then took them off")
    expect(page.get_by_text("Clear the head")).to_have_count(0)
    assert volumes(lab.agent, "arm/plate/A2") == [50]

    page.get_by_label("I did the rest by hand").check()
    expect(page.get_by_text("7 uL from arm/plate/A3 to arm/plate/B3")).to_be_visible()
    press(page, "Resume")
    has_succeeded(page)
    assert holding(lab, "arm/plate") == {"A1": 40, "A2": 45, "A3": 43, "B1": 10, "B2": 5, "B3": 7}


def test_recovery_counts_what_was_delivered_before_an_earlier_stop(lab, web, start):
    load(lab, "source_plate", site="plates-1", volume_ul=200)
    load(lab, "dest_plate", site="plates-2")
    ends = {"source": "source_plate", "target": "dest_plate"}
    move = ends | {"source_well": "A1:H12", "target_well": "A1:H12", "volume": 10}
    plan_id = start(request("star-sim", "liquid_handler.transfer_many", moves=[move]))

    def filled():
        plate = lab.agent.get_container("star-sim/dest_plate")
        kind = convert(plate["type"], LabwareType)
        return {w for g in plate["contents"] if g["volume_ul"] for w in expand(kind, g["wells"])}

    def stop_after(count):
        until(lambda: len(filled()) > count)
        lab.agent.emergency_stop("star-sim")
        until(lambda: lab.agent.get_plan(plan_id)["status"] == "paused")
        lab.operator.reset_device("star-sim")
        lab.operator.set_container(container_id="star-sim/head", tip=False, note="By hand.")
        return len(filled())

    first = stop_after(0)
    lab.operator.resume_plan(plan_id, choice="retry")
    both = stop_after(first)
    said = words(web.get(f"/plans/{plan_id}"))
    found = re.search(r"Delivered (\d+) moves dest_plate (.*?) from .*? delivered (\d+) ", said)
    assert (int(found[1]), set(found[2].split(", ")), int(found[3])) == (both, filled(), 96 - both)


def test_a_head_in_doubt_has_no_link_to_a_refusal(lab, new_page, start):
    plan_id, _ = broken_off(lab, start, "partial")
    page = new_page(lab, path=f"/plans/{plan_id}")
    expect(page.locator("#recovery")).to_contain_text("It may have tips on")
    expect(page.get_by_role("link", name="discard")).to_have_count(0)
    expect(page.get_by_role("button", name="put the liquid back")).to_have_count(0)
    press(page, "I have taken the tips off")
    expect(page.get_by_text("Clear the head")).to_have_count(0)


def test_a_head_is_cleared_only_as_the_page_showed_it(lab, new_page, start):
    plan_id, _ = broken_off(lab, start, "partial")
    page = new_page(lab, path=f"/plans/{plan_id}")
    page.route(f"**/plans/{plan_id}*", lambda refresh: refresh.abort())
    lab.operator.set_container(container_id="arm/head", tip=True, volume_ul=3, note="Seen.")
    press(page, "I have taken the tips off")
    expect(page.locator("#recovery")).to_contain_text("has changed")
    assert lab.agent.get_container("arm/head/1")["tip"]
    lab.operator.set_container(container_id="arm/head", tip=False, note="Off.")


def test_later_steps_that_block_a_resume_are_skipped_one_by_one(lab, new_page, start):
    moves = (("A1", "B1", 10), ("A2", "B2", 10), ("A3", "B3", 10))
    plan_id = start({"manual": "Look."}, *(transfer("arm", move) for move in moves))
    lab.agent.pause_plan(plan_id)
    lab.operator.confirm_step(plan_id)
    lab.operator.set_container(
        container_id="arm/plate", wells={"A2:A3": {"volume_ul": 0}}, note="Dry."
    )
    page = new_page(lab, path=f"/plans/{plan_id}")
    press(page, "Resume…")
    press(page, "Skip step 3…")
    press(page, "Record this")
    expect(page.locator("#steps h2")).to_contain_text("1 skipped")
    expect(page.locator(".answer")).to_have_count(0)
    press(page, "Resume…")
    press(page, "Skip step 4…")
    press(page.locator(".answer"), "Resume")
    expect(page.locator("main > header")).to_contain_text("succeeded 2 steps skipped")
    assert holding(lab, "arm/plate") == {"A1": 40, "B1": 10}


def test_a_plain_resume_is_previewed_and_shown_afresh_after_a_change(lab, new_page, start):
    plan_id = start({"manual": "Look."}, transfer("arm", ("A1", "B1", 10)))
    lab.agent.pause_plan(plan_id)
    lab.operator.confirm_step(plan_id)
    page = new_page(lab, path=f"/plans/{plan_id}")
    press(page, "Resume…")
    expect(page.locator(".answer")).to_be_visible()
    lab.operator.set_container(container_id="arm/plate/A1", volume_ul=50, sample="acid", note="!")
    press(page, "Resume")
    expect(page.locator(".answer")).to_contain_text("The lab has changed since you looked")
    assert lab.agent.get_plan(plan_id)["status"] == "paused"
    press(page, "Resume")
    has_succeeded(page)


def test_a_long_program_shows_its_stages_its_progress_by_time_and_who_ended_it(lab, new_page):
    steps = [{"temperature_c": 95, "hold_s": 30}, {"temperature_c": 60, "hold_s": 3600}]
    asked = request("cycler", "thermocycler.run_protocol", stages=[{"repeats": 20, "steps": steps}])
    asked["arguments"]["lid_temperature_c"] = 105
    run_id = lab.agent.submit_execution(asked)["run_id"]
    until(lambda: lab.agent.inspect_execution(run_id)["steps"][1:])
    page = new_page(lab, path=f"/runs/{run_id}")
    expect(page.locator("#now")).to_contain_text("0% · about 20 h")
    expect(page.locator("#request table table tbody tr")).to_have_text(
        ["1 95 °C 30 s", "2 60 °C 3600 s"], use_inner_text=True
    )
    lab.operator.cancel_execution(run_id)
    expect(page.locator("main > header")).to_contain_text("Cancelled by")


def test_a_plan_says_why_it_waits_and_that_it_is_pausing(lab, new_page, start):
    with lab.flag("stall-dispense"):
        first = start(transfer("arm", ("A1", "B1", 1)), {"wait_s": 60})
        until(lambda: lab.agent.get_plan(first)["steps"][0]["run_id"])
        page = new_page(lab, path=f"/plans/{start(transfer('arm', ('A2', 'B2', 1)))}")
        expect(page.locator("#now")).to_contain_text("waiting for arm, which is busy")
        other = new_page(lab, path=f"/plans/{first}")
        press(other, "Pause")
        expect(other.locator("#pausing")).to_contain_text("No further step will start")
    page.bring_to_front()
    has_succeeded(page)


def test_a_plan_is_shown_at_its_present_step_and_along_the_day(lab, new_page, start):
    heat = request("heater", "demo_heater.hold", target_celsius=37, duration_s=10)
    rest = [{"wait_s": 7200}, heat | {"within_s": 600}, {"manual": "Seal the plate."}]
    plan_id = start(*[{"wait_s": 0}] * 70, *rest)
    until(lambda: lab.agent.get_plan(plan_id)["counts"].get("succeeded") == 70)
    timeline = lab.agent.inspect_plan(plan_id)
    wait, heating, sealing = timeline["steps"][70:]
    assert wait["end_s"] - wait["start_s"] == pytest.approx(7200)
    assert heating["window_s"] == pytest.approx([wait["end_s"], wait["end_s"] + 600])
    assert timeline["next_manual"] == sealing
    assert sealing["start_s"] == pytest.approx(wait["end_s"] + 10, abs=2)

    page = new_page(lab, path=f"/plans/{plan_id}")
    expect(page.locator("#now b").first).to_have_text("0%")
    expect(page.locator("#now")).to_contain_text("Step 71 is a wait, with ")
    expect(page.locator("#needed")).to_contain_text("in 2 h: Seal the plate.")
    expect(page.locator("#steps nav")).to_contain_text("Steps 51 to 73 of 73")
    expect(page.locator(".lanes > p")).to_have_text(["heater", "Waits", "By hand"])
    expect(page.locator(".lanes .window")).to_have_count(1)
    expect(page.locator(".lanes .now")).to_have_count(3)
    lab.operator.cancel_plan(plan_id)
    expect(page.locator("main > header")).to_contain_text("cancelled by")


def test_a_finished_plan_shows_its_results_and_fits_a_phone(lab, new_page, start):
    load(lab, "assay", "plate-reader", wells={"A1:B1": {"volume_ul": 100, "sample": "dna"}})
    read = request("plate-reader", "plate_reader.read_absorbance", wavelength_nm=260)
    plan_id = start(transfer("arm", ("A1", "B1", 1)), read, wait_s=25)
    page = new_page(lab, path=f"/plans/{plan_id}")
    page.set_viewport_size(PHONE)
    assert page.locator("#steps li > div").first.bounding_box()["width"] > 250
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(page.locator("#results table")).to_contain_text("dna")
    export = page.get_by_role("link", name="Export the experiment")
    expect(export).to_have_attribute("href", f"{urlsplit(page.url).path}/export")


def test_runs_are_found_by_the_labware_that_they_used_and_by_time(lab, new_page):
    def run(device_id, capability_id, **arguments):
        return lab.agent.run(device_id, capability_id, arguments)["run_id"]

    load(lab, "mix", "arm", site="s1", barcode="B-77")
    load(lab, "mix_2", "arm", site="s2")
    used = [run("arm", "robot.shake"), run("arm", "robot.seal", plate="mix")]
    run("arm", "robot.seal", plate="mix_2")
    page = new_page(lab, path="/runs")
    for query in ("mix", "B-77", "arm/mix"):
        page.get_by_label("Words").fill(query)
        press(page, "Search")
        expect(page.locator("#found")).to_have_text(f"2 runs used {query}.")
        expect(page.locator("tbody .id")).to_have_text([each[:8] for each in reversed(used)])
    expect(page.locator("tbody tr").first).to_contain_text("local-agent")

    soon = (datetime.now().astimezone() + timedelta(minutes=2)).strftime("%Y-%m-%dT%H:%M")
    for field, count in (("until", 2), ("since", 0)):
        page.locator(f"[name={field}]").fill(soon)
        press(page, "Search")
        page.wait_for_url(f"**{field}=2*")
        expect(page.locator("tbody .id")).to_have_count(count)


def test_steps_that_need_a_person_are_not_hidden_by_others_under_way(lab, web, start):
    waits = [{"id": f"w{n}", "wait_s": 600, "after": []} for n in range(21)]
    by_hand = [{"id": f"m{n}", "manual": f"Seal plate {n}.", "after": []} for n in range(23)]
    plan_id = start(*waits, *by_hand)
    until(lambda: lab.agent.get_plan(plan_id)["counts"] == {"running": 21, "waiting": 23})
    text = words(web.get(f"/plans/{plan_id}"))
    assert "Step m0 is yours" in text
    assert "3 more steps need you" in text
    assert "Seal plate 0." in str(lab.agent.get_plan(plan_id)["operator_tasks"])
