"""No page has a serious finding from axe-core. The pages are found by following their links."""

import re
from collections import deque
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from starlette.routing import compile_path

from benchgate.serve.console.app import PAGES
from tests.serve.console.browser import base_of, press
from tests.serve.console.busy import FILES, LAB, columns, make_busy
from tests.support.labs import LiveLab, npm_packages

pytestmark = [pytest.mark.browser, pytest.mark.timeout(400)]

SERIOUS = """async (within) => {
    const { violations } = await axe.run(within ?? document, { resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 160)} (${nodes.length})`);
}"""
LINKS = "[...document.querySelectorAll('a[href]')].map((link) => link.href)"


@pytest.fixture(scope="module")
def axe():
    packages = npm_packages(Path(__file__).with_name("axe"), "test-console")
    return (packages / "axe-core/axe.min.js").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("accessibility") / "lab", LAB, FILES)
    try:
        lab.paths = make_busy(lab)
        yield lab
    finally:
        lab.end()


def kind_of(address):
    """Its route, and the names in its query. Pages of one kind are made alike."""
    parts = urlsplit(re.sub(r"/at/\w+", "", address, count=1))
    route = next((each for each in PAGES if compile_path(each)[0].match(parts.path)), None)
    return route, frozenset(parse_qs(parts.query))


def findings(page, axe):
    """Of the page with all its parts unfolded, and then of each of its dialogs."""
    page.evaluate(axe)
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    found = page.evaluate(SERIOUS)
    for opener in page.locator("[data-opens]:enabled:visible").all():
        opener.evaluate("(button) => button.click()")
        found += page.evaluate(SERIOUS, "dialog[open]")
        page.keyboard.press("Escape")
    return found


def test_no_page_has_a_serious_finding(lab, new_page, axe):
    root = base_of(page := new_page(lab))
    queue = deque(root + path for path in lab.paths.values())
    kinds, found = set(map(kind_of, queue)), {}
    queue += [root + route for route in PAGES if "{" not in route and kind_of(route) not in kinds]
    kinds |= set(map(kind_of, queue))
    while queue:
        address = queue.popleft()
        if "text/html" not in page.request.head(address).headers["content-type"]:
            continue
        page.goto(address)
        found[address.removeprefix(root)] = findings(page, axe)
        for link in page.evaluate(LINKS):
            if link.startswith(root + "/") and kind_of(link) not in kinds:
                kinds.add(kind_of(link))
                queue.append(link)
    lines = [f"{path}: {finding}" for path, listed in found.items() for finding in listed]
    assert not lines, "\n".join(lines)
    assert PAGES.keys() - {route for route, _ in kinds} <= {"/runs/{id}/attachments/{name}"}


def test_nor_has_a_preview(lab, new_page, axe):
    def found_after(page, button, *, showing):
        press(page, button)
        expect(page.locator(".answer").last).to_contain_text(showing)
        return findings(page, axe)

    def upload(page, text):
        file = {"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()}
        page.locator("[type=file]").set_input_files(file)

    found, page = {}, new_page(lab, path="/worklist")
    upload(page, columns(1).replace("dest_plate", "elsewhere").replace("A1", "Z1", 1))
    found["questions"] = found_after(page, "Preview", showing="Labware for")
    upload(page, columns(1, 5) + "source_plate,A1,dest_plate,A2,0\n")
    found["worklist"] = found_after(page, "Preview", showing="Run 8 moves")

    page = new_page(lab, path=lab.paths["sheet"])
    upload(page, "Well,Sample,Volume (uL),Donor\nA1,serum-7,150,x\n")
    found["sheet"] = found_after(page, "Preview", showing="Record 1 well")

    page = new_page(lab, path="/methods/serial_dilution")
    given = {"robot": "star-sim", "source": "source_plate", "diluent": "reservoir"}
    given |= {"plate": "dest_plate", "first_wells": "A7", "points": "2", "volume_ul": "20"}
    for name, text in given.items():
        page.locator(f"[name='arguments/{name}']").fill(text)
    found["method"] = found_after(page, "Rehearse", showing="Loading list")

    page = new_page(lab, path=lab.paths["protocol"])
    found["protocol"] = found_after(page, "Check", showing="Loading list")
    assert {name: listed for name, listed in found.items() if listed} == {}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nor_has_an_answer_or_a_refusal_or_the_e_stop_on_a_phone(lab, new_page, axe, scheme):
    page = new_page(lab, path="/devices/pump")
    page.set_viewport_size({"width": 360, "height": 720})
    page.emulate_media(color_scheme=scheme)
    page.get_by_label("volume").first.fill("5")
    press(page, "Dry run")
    expect(page.locator(".answer")).to_be_visible()
    press(page, "E-STOP")
    expect(page.locator("#alarm")).to_contain_text("may still be moving")
    press(page, "Run on hardware")
    expect(page.locator(".refusal")).to_be_visible()
    assert findings(page, axe) == []
    for path in ("/", "/sign-in", "/nowhere"):
        page.goto(base_of(page) + path)
        assert (path, findings(page, axe)) == (path, [])
