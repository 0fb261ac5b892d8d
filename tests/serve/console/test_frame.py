"""What every page has: dialogs, refreshing, and the header with the e-stop."""

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import link_for, press, visit
from tests.support.labs import PUMP, LiveLab, stalled_run

pytestmark = pytest.mark.browser

LAB = f"""{PUMP}
[devices.unplugged]
driver = "unplugged:Unplugged"
mode = "hardware"
"""
UNPLUGGED = '''
from pump import Pump

class Unplugged(Pump):
    """A pump with no cable."""

    def open(self):
        raise OSError("The port is not there")
'''


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("frame") / "lab", LAB, {"unplugged.py": UNPLUGGED})
    try:
        lab.operator.enable_device("pump")
        yield lab
    finally:
        lab.end()


@pytest.fixture(autouse=True)
def _left_unlatched(lab):
    yield
    for device_id in ("pump", "unplugged"):
        lab.operator.reset_device(device_id, "The test is over.")


def click_at(page, box):
    page.mouse.click(box["x"] + 5, box["y"] + box["height"] / 2)


def test_only_the_e_stop_can_be_pressed_beside_a_dialog(lab, new_page):
    page, posts = new_page(lab, path="/devices/pump"), []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    page.get_by_label("volume").first.fill("5")
    run, stop = (page.get_by_role("button", name=name) for name in ("Run on hardware", "E-STOP"))
    places = run.bounding_box(), stop.bounding_box()
    press(page, "Disable…")
    page.get_by_role("dialog").get_by_label("Why").fill("It drips.")
    click_at(page, places[0])
    expect(page.get_by_role("dialog")).to_be_visible()
    assert stop.bounding_box() == pytest.approx(places[1], abs=1)
    click_at(page, places[1])
    expect(page.locator("#stopped")).to_contain_text("confirmed pump")
    assert stop.bounding_box() == places[1]
    assert [url.rpartition("/")[2] for url in posts] == ["stop"]
    press(page, "Disable…")
    expect(page.get_by_role("dialog").get_by_label("Why")).to_have_value("It drips.")
    page.keyboard.press("Shift+Tab")
    expect(stop).to_be_focused()


def test_a_dialog_outlives_its_place_in_the_page_to_show_its_refusal(lab, new_page):
    page = new_page(lab, path="/devices/unplugged")
    press(page, "Enable…")
    press(page, "Enable")
    expect(page.locator("main > header")).to_contain_text("unavailable")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("port is not there")
    expect(page.locator("dialog:modal .stop")).to_be_visible()
    press(page, "Close")
    expect(page.locator("#kept > *")).to_have_count(0)
    expect(page.locator("#stop .stop")).to_be_visible()


def test_typed_text_outlives_a_form_that_someone_else_has_made_needless(lab, new_page):
    lab.agent.emergency_stop("pump")
    page = new_page(lab, path="/devices/pump")
    page.get_by_label("What you checked").fill("The tubing is whole.")
    lab.operator.reset_device("pump")
    expect(page.locator("#latch")).to_have_count(0)
    expect(page.get_by_label("What you checked")).to_have_value("The tubing is whole.")
    expect(page.get_by_label("What you checked")).to_be_focused()
    expect(page.get_by_role("button", name="Reset")).to_have_count(0)
    press(page, "Dismiss")
    expect(page.get_by_label("What you checked")).to_have_count(0)


def test_an_answer_does_not_pass_for_the_present_once_the_stop_is_reset(lab, new_page):
    lab.agent.emergency_stop("pump", "Smoke")
    page = new_page(lab, path="/devices/pump")
    press(page, "E-STOP")
    expect(page.locator("#latch")).to_contain_text("Pressed in the console")
    expect(page.locator("#latch")).to_contain_text("Smoke")
    page.get_by_label("volume").first.fill("5")
    press(page, "Dry run")
    expect(page.locator(".answer")).to_contain_text("cannot start yet")
    expect(page.locator("#stopped")).to_be_visible()
    press(page, "Reset")
    expect(page.locator("#stopped")).to_be_hidden()
    expect(page.locator(".answer")).to_contain_text("The lab has changed since this answer")


def test_a_number_is_read_as_a_technician_types_it(lab, new_page):
    page = new_page(lab, path="/devices/pump")
    volume = page.get_by_label("volume").first
    for text, said in (("1,250", "could be 1.25 or 1250"), (".5", "0.5 uL is below the minimum")):
        volume.fill(text)
        press(page, "Dry run")
        expect(page.locator(".problem")).to_contain_text(said)
    volume.fill("12,5 µl")
    press(page, "Run on hardware")
    expect(page.locator("main > header")).to_contain_text("succeeded")
    assert lab.sent()[-1] == "dose 12.5"


def test_a_busy_device_is_refused_without_the_name_of_an_operation(lab, new_page):
    page = new_page(lab, path="/devices/pump")
    page.get_by_label("volume").first.fill("5")
    with stalled_run(lab) as run_id:
        press(page, "Run on hardware")
        expect(page.locator(".refusal")).to_contain_text(f"{run_id}. Try again once it ends.")
    lab.agent.wait(run_id)


def test_on_a_phone_unconfirmed_stops_leave_room_and_never_cover_the_focus(lab, new_page):
    page = new_page(lab, path="/devices/pump")
    page.set_viewport_size({"width": 360, "height": 720})
    with lab.flag("coasting"):
        press(page, "E-STOP")
        expect(page.locator("#stopped")).to_contain_text("2 devices did not confirm")
        expect(page.locator("#alarm")).to_contain_text("unplugged may still be moving")
        height = page.locator("header.top").bounding_box()["height"]
        assert height < 320
        page.locator("main a").last.focus()
        focused, tops = "document.querySelector('main :focus')?.getBoundingClientRect().top", []
        for _ in range(12):
            page.keyboard.press("Shift+Tab")
            tops.append(page.evaluate(focused))
        assert min(top for top in tops if top is not None) >= height


def test_a_used_link_leaves_a_signed_in_browser_the_stop_and_a_way_on(lab, new_page):
    page, link = new_page(lab), link_for(lab, lab.operator)
    visit(page, link)
    page.goto(link)
    expect(page.locator(".refusal")).to_contain_text("not valid")
    press(page, "E-STOP")
    expect(page.locator("#stopped")).to_contain_text("confirmed pump")
    page.get_by_role("link", name="Open the console").click()
    expect(page.locator("#needs")).to_contain_text("The e-stop is latched")
