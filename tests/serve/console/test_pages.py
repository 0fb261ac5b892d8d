"""Every page of a busy lab."""

import re
from html import unescape

import pytest

from benchgate.serve.console.app import ACTIONS, PAGES
from benchgate.serve.console.pages.plans import STEPS_PAGE
from tests.serve.console.browser import of_each
from tests.serve.console.busy import FILES, LAB, make_busy
from tests.serve.console.plain import Plain, words
from tests.support.labs import LiveLab, request, until

LONG = '''
from benchgate.sdk import Driver, Run, capability


class Long(Driver):
    model_id = device_class = "long"
    risk = "R0"

    @capability(completion="It is a mock.")
    def count(self, run: Run) -> dict[str, int]:
        """Take many steps, and give many values."""
        for number in range(210):
            with run.step(f"count {number}"):
                pass
        run.evidence("mock_trace")
        return {f"value_{number}": number for number in range(45)}
'''


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("busy") / "lab", LAB, FILES)
    try:
        lab.paths = make_busy(lab)
        yield lab
    finally:
        lab.end()


def is_route(routes, path):
    return any(
        re.fullmatch(route.replace("{id}", "[^/]+"), path.partition("?")[0]) for route in routes
    )


def test_every_page_has_the_stop_and_a_strict_policy_and_changes_nothing(lab, web):
    unvisited = {page for page in PAGES if not any(is_route([page], p) for p in lab.paths.values())}
    files = {"/runs/{id}/readings.csv", "/runs/{id}/attachments/{name}", "/plans/{id}/export"}
    assert unvisited - files == {"/blank", "/benches"}
    before = lab.agent.list_events(limit=1)["last_id"]
    for path in lab.paths.values():
        response = web.get(path)
        assert (path, response.status_code) == (path, 200)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
        targets = set(re.findall(r' (?:form)?action="([^"]+)"', response.text)) - {"/find"}
        assert {path for path in targets if not is_route(ACTIONS, path)} == {"/stop", "/sign-out"}
    assert {web.get(path).status_code for path in (*ACTIONS, "/stop", "/sign-out")} <= {404, 405}
    assert [e for e in lab.agent.list_events(before)["events"] if e["actor"] == "olga"] == []


def test_a_labwares_page_is_pinned_to_its_id(lab, web):
    listed = lab.agent.list_containers()["labware"]
    plate = next(each for each in listed if each.get("barcode") and each["kind"] == "plate")
    response = web.get(f"/labware/{plate['barcode']}?well=A1")
    assert response.headers["location"] == f"/labware/{plate['container_id']}?well=A1"


def test_every_page_fits_a_tablet_and_names_its_controls(lab, new_page):
    page = new_page(lab)
    page.set_viewport_size({"width": 768, "height": 1024})
    unnamed = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
        .filter((each) => !each.labels.length && !each.ariaLabel).map((each) => each.name)"""
    found = of_each(page, lab.paths.values(), f"[document.documentElement.scrollWidth, {unnamed}]")
    assert found == {path: [768, []] for path in lab.paths.values()}


def test_the_overview_puts_what_needs_a_person_first_and_hardware_apart(web):
    text = web.get("/").text
    marks = (
        "Dye series",
        "asks for",
        "Seal the assay plate",
        "<h2>Hardware",
        "device-pump",
        "<h2>Simulated",
        "device-bath",
    )
    assert "3 things need you" in text
    assert sorted(marks, key=text.index) == list(marks)


def test_a_devices_page_plots_what_it_has_observed(web):
    until(lambda: re.search(r"<figcaption>temperature <b>[\d.]+ °C", web.get("/devices/bath").text))


def test_the_history_is_searched_by_words(lab, web):
    def found(**asked):
        return re.findall(r'id="run-([^"]+)"', web.get("/runs", params=asked).text)

    run_id = lab.paths["reading"].rpartition("/")[2]
    assert found(query="Absorbance 260") == found(query=run_id[:8]) == [run_id]
    assert found(query="absorbance", device_id="pump") == []
    assert len(found(status="unknown")) == 1
    plans = web.get("/plans?query=DIGEST").text
    assert re.findall(r'/plans/[^"]+">([^<]+)', plans) == ["Overnight digest"]


def test_the_history_of_plans_says_which_were_simulated(web):
    assert "Simulated</span> star-sim" in web.get("/plans?query=Copy").text


@pytest.mark.parametrize(
    "path",
    [
        "/devices/nobody",
        "/devices/pump?capability=x",
        "/deck/nobody",
        "/deck?cursor=-1",
        "/labware/lw-0",
        "/samples",
        "/runs/0",
        "/runs?status=odd",
        "/runs?cursor=x",
        "/plans/0",
        "/approvals/0",
        "/nowhere",
        "/runs/",
        "/runs/0/more",
        "/stop",
    ],
)
def test_a_page_that_is_not_there_says_why_and_still_has_the_stop(web, path):
    response = web.get(path)
    assert response.status_code in (404, 422)
    assert "E-STOP" in response.text


def test_an_unknown_path_is_not_found_and_shows_nothing_without_a_sign_in(lab, web):
    assert web.get("/nowhere").status_code == 404
    with Plain(lab) as stranger:
        response = stranger.get("/.well-known/oauth-authorization-server")
    assert (response.status_code, response.text) == (404, "Not Found")


def test_a_plan_has_the_hardware_stripe_on_every_page_of_its_steps(lab, web):
    steps = [{"manual": "Wait."}, *[{"wait_s": 0}] * STEPS_PAGE]
    last = request("pump", "pump.dose", volume=1)
    real, simulated = (
        lab.agent.submit_plan({"name": "Long", "steps": each})["plan_id"]
        for each in ([*steps, last], steps)
    )
    for plan_id in (real, simulated):
        lab.agent.cancel_plan(plan_id)
        text = web.get(f"/plans/{plan_id}").text
        assert ('<header class="heading real">' in text) == (plan_id == real)


@pytest.mark.parametrize(
    "fields",
    [
        {"arguments/volume": "NaN"},
        {"arguments/volume": "1e999"},
        {"arguments/volume": "1,250"},
        {"arguments/volume": "[" * 5000},
        {"arguments": "1", "arguments/volume": "1"},
        {"arguments/volume" + "/a" * 5000: "1"},
    ],
)
def test_a_form_that_makes_no_sense_is_refused_and_sends_nothing(lab, web, fields):
    revision = lab.agent.describe_device("pump")["descriptor_revision"]
    fixed, sent = {"capability_id": "pump.dose", "revision": revision, "key": "k"}, lab.sent()
    reply = web.post("/devices/pump/run", data=fixed | fields)
    assert (reply.status_code, lab.sent()) == (422, sent)
    assert re.search("volume|given twice", reply.json()["message"])


def test_a_form_that_is_sent_twice_runs_once(lab, web):
    revision = lab.agent.describe_device("pump")["descriptor_revision"]
    fields = {
        "capability_id": "pump.dose",
        "revision": revision,
        "key": "twice",
        "arguments/volume": "3",
    }
    first, second = (web.post("/devices/pump/run", data=fields).json()["go"] for _ in range(2))
    assert first == second


def test_a_large_deck_is_shown_a_page_at_a_time(lab, web):
    items = [{"device_id": "heater", "name": f"stored-{n}", "type": "plate6"} for n in range(70)]
    lab.operator.load_labware(items)
    first = web.get("/deck").text
    second = web.get("/deck" + re.search(r'href="([^"]+)">More labware', first)[1]).text
    assert "stored-69" not in first
    assert re.findall(r">(stored-\d+)<", first + second) == [item["name"] for item in items]
    assert f"{len(lab.agent.list_containers(limit=200)['labware'])} pieces of labware" in first


def test_the_lists_of_runs_and_plans_give_their_totals(lab, web):
    for _ in range(26):
        lab.agent.submit_plan({"name": "Many", "steps": [{"wait_s": 0}]}, wait_s=25)
        lab.agent.run("bath", "bath.heat", {"target": 37.25})
    for path, noun in (("/plans?query=Many", "plans"), ("/runs?query=heat+25", "runs")):
        first = web.get(path)
        older = unescape(re.search(r'href="([^"]+)">Older', first.text)[1])
        assert f"26 {noun}" in words(first)
        assert f"26 {noun}" in words(web.get(path.partition("?")[0] + older))
    assert "27 runs" in words(web.get("/runs?device_id=bath"))


def test_a_long_run_leads_to_its_first_steps_and_its_last_values(new_lab):
    lab = new_lab('[devices.long]\ndriver = "long:Long"\nmode = "mock"')
    lab.write("long.py", LONG)
    path = f"/runs/{lab.agent.run('long', 'long.count', {})['run_id']}"
    with Plain(lab) as web:
        web.sign_in_as(lab.agent)
        last = web.get(path)
        assert "and 5 more" in words(last)
        assert "Steps 11 to 210 of 210" in words(last)
        earlier = web.get(path + re.search(r'href="([^"]+)">Earlier steps', last.text)[1])
    assert re.findall(r"<span>count (\d+)<", earlier.text) == [str(n) for n in range(10)]
