"""The console with others in the lab: a second operator, a waiting agent, and TLS."""

import re
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import link_for, press, visit
from tests.serve.test_http import TLS, make_certificate
from tests.support.labs import MOCK_PUMP, PUMP, LiveLab, dose, refused, until
from tests.support.robots import stalled, transfer, volumes

pytestmark = pytest.mark.browser

LAB = f"""{PUMP}
[devices.arm]
driver = "robot:Robot"
mode = "mock"
approval = ["transfer"]
labware.plate = {{ type = "plate6", site = "s1", volume_ul = 50, sample = "dye" }}
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("together") / "lab", LAB)
    yield lab
    lab.end()


def asked_for(lab, work):
    with refused("approval_required") as caught:
        lab.agent.submit_execution(work)
    return caught.value.details["approval_id"]


def test_an_approval_is_refused_if_its_prediction_changed_while_it_was_open(lab, new_page):
    works = [transfer("arm", ("A1", "B1", volume)) for volume in (20, 5)]
    first, second = (asked_for(lab, work) for work in works)
    page = new_page(lab, path=f"/approvals/{second}")
    expect(page.locator("main")).to_contain_text("B1 55 µL")
    page.get_by_label("Note").fill("It fits.")
    lab.operator.approve(first)
    lab.agent.submit_execution(works[0], 25)
    expect(page.locator("main")).to_contain_text("B1 75 µL")
    press(page, "Approve")
    expect(page.locator(".refusal")).to_contain_text("It has not been approved")
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    press(page, "Approve")
    expect(page.locator("main")).to_contain_text("olga: It fits.")
    lab.agent.submit_execution(works[1], 25)
    assert volumes(lab.agent, "arm/plate/B1") == [75]


def test_approving_an_agent_that_waits_leads_to_its_run(lab, new_page):
    work = transfer("arm", ("A2", "B2", 5))
    page = new_page(lab, path=f"/approvals/{asked_for(lab, work)}")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(lab.agent.submit_execution, work, 25)
        press(page, "Approve")
    page.get_by_role("link", name="Open the run").click()
    expect(page.locator("main > header")).to_contain_text(waiting.result()["run_id"])


def test_the_overview_shows_an_unused_approval_and_tips_that_are_left_on(lab, new_page):
    page, work = new_page(lab), transfer("arm", ("A3", "B3", 5))
    lab.operator.approve(asked_for(lab, work))
    expect(page.locator("#needs")).to_contain_text("may start transfer on arm at any moment")
    with stalled(lab, "dispense", work) as run_id:
        lab.operator.restart_worker("arm")
    lab.agent.wait(run_id)
    lab.operator.resolve_execution(run_id, "not_performed", "The tip is full.")
    expect(page.locator("#needs")).to_contain_text("may still have tips")
    page.route(page.url, lambda refresh: refresh.abort())
    lab.operator.set_container(container_id="arm/head", tip=True, volume_ul=3, note="Seen.")
    press(page, "I have taken the tips off")
    expect(page.locator("#needs")).to_contain_text("has changed")
    page.unroute(page.url)
    expect(page.locator("#needs")).to_contain_text("3 µL")
    press(page, "I have taken the tips off")
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()


def test_of_two_operators_who_resolve_at_once_the_second_is_told(lab, new_page, profile):
    lab.operator.enable_device("pump")
    run_id = lab.agent.run(**dose(trouble="unknown"))["run_id"]
    olga, held = new_page(lab, path=f"/runs/{run_id}"), []
    with profile.browser.new_context() as other:
        token = lab.operator.create_token("otto", "operator")["token"]
        otto = visit(other.new_page(), link_for(lab, lab.client(token=token)))
        visit(otto, olga.url)
        for page, note in ((olga, "The tube is dry."), (otto, "I saw nothing flow.")):
            page.get_by_label("It did not happen").check()
            page.get_by_label("What you saw").fill(note)
        otto.route(
            "**/*", lambda r: held.append(r) if r.request.method == "POST" else r.continue_()
        )
        press(otto, "Resolve")
        press(olga, "Resolve")
        expect(otto.locator("main")).to_contain_text("The tube is dry.")
        until(lambda: otto.title() and held)[0].continue_()
        expect(otto.locator(".refusal")).to_contain_text("there is nothing to resolve")
        expect(otto.get_by_label("What you saw")).to_be_visible()
        expect(otto.get_by_label("What you saw")).to_have_value("I saw nothing flow.")
    assert "The tube is dry." in str(lab.agent.get_execution(run_id))


def test_a_token_signs_in_over_tls_and_its_cookie_stays_there(new_lab, profile):
    lab = new_lab(TLS + MOCK_PUMP)
    make_certificate(lab, "-nodes")
    url = lab.serving()["url"]
    with profile.browser.new_context(ignore_https_errors=True) as tablet:  # It is self-signed.
        page = tablet.new_page()
        assert page.goto(url).security_details()["protocol"].startswith("TLS")
        page.get_by_label("Token").fill(lab.operator_token)
        press(page, "Sign in")
        expect(page.locator("#link")).to_have_text("Live")
        (cookie,) = tablet.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
        press(page, "E-STOP")
        press(page, "Reset")
        expect(page.locator("#said")).to_have_text("Reset 1 device.")


class Neighbour(BaseHTTPRequestHandler):
    """Another server on the lab's machine, which shows the headers that it was sent."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(str(self.headers).encode())

    def log_message(self, *_):
        pass


def test_another_server_on_the_machine_is_not_sent_the_sign_in(lab, new_page):
    page = new_page(lab, path="/deck")
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        Thread(target=neighbour.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{neighbour.server_port}/deck"
        page.evaluate("(address) => location.assign(address)", address)
        expect(page.locator("body")).to_contain_text("User-Agent")
        sent = page.locator("body").inner_text()
        neighbour.shutdown()
    assert not re.search("Cookie|Referer", sent)

    visit(page, lab.serving()["url"] + "/runs?query=a%26b#main")
    assert page.url.endswith("/runs?query=a%26b#main")
    expect(page.get_by_label("Words")).to_have_value("a&b")
