"""What the console shows of pools and uncertain wells, and what it does after a restore."""

import re

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import base_of, press
from tests.serve.console.plain import Plain
from tests.support.command import cli
from tests.support.labs import MOCK_PUMP, LiveLab, refused
from tests.support.robots import stalled, transfer

pytestmark = pytest.mark.browser

LAB = """
[labware_types.vat]
kind = "trough"
capacity_ul = 5000

[labware_types.chip]
kind = "plate"
rows = 32
columns = 48
capacity_ul = 10000

[devices.arm]
driver = "robot:Robot"
mode = "mock"
labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye" }

[devices.store]
driver = "demo-dispenser"
mode = "mock"
labware.vat = { type = "vat", volume_ul = 1000, sample = "buffer" }

[devices.filler]
driver = "filler:Filler"
mode = "mock"
labware.vat = { type = "vat", volume_ul = 5000, sample = "buffer" }
labware.first = { type = "chip" }
labware.second = { type = "chip" }
labware.third = { type = "chip" }
labware.fourth = { type = "chip" }
labware.fifth = { type = "chip" }
"""

FILLER = '''
from decimal import Decimal

from benchgate.sdk import Driver, Run, Step, Transfer, Unknown, capability


class Filler(Driver):
    model_id = device_class = "filler"
    risk = "R1"

    def _gradient(self, containers):
        for chip in (each for each in containers.deck() if each.name != "vat"):
            wells = enumerate(containers.wells(chip), 1)
            effects = [Transfer("vat", f"{chip.name}/{w}", Decimal(n) / 10000) for n, w in wells]
            yield Step(chip.name, effects=effects)

    @capability(prepare=_gradient, sees_deck=True, completion="It is a mock.")
    def gradient(self, run: Run) -> None:
        """Give each well of a chip a volume of its own."""
        for step in run.steps:
            with run.step(step):
                pass
        run.evidence("mock_trace")

    def _spill(self, volume):
        return [Step("pour", effects=[Transfer("vat", "first/A1", Decimal(volume))])]

    @capability(prepare=_spill, sees_deck=True, completion="It never completes.")
    def spill(self, run: Run, volume: int) -> None:
        """Lose the link while pouring."""
        with run.step(run.steps[0]):
            raise Unknown("The link broke.")
'''

STUCK = '''
from benchgate.sdk import Driver, Run, capability


class Stuck(Driver):
    model_id = device_class = "stuck"
    risk = "R0"

    def open(self):
        raise OSError("no such port")

    @capability
    def beep(self, run: Run) -> None:
        """Beep."""
'''


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("containers") / "lab", LAB, {"filler.py": FILLER})
    yield lab
    lab.end()


def path_of(lab, address):
    return f"/labware/{lab.agent.get_container(address)['labware_id']}"


def spill(lab, volume):
    run_id = lab.agent.run("filler", "filler.spill", {"volume": volume})["run_id"]
    lab.operator.resolve_execution(run_id, "undetermined", "Nobody saw it.")
    return run_id


def test_a_forecast_that_leaves_wells_out_says_so_and_does_not_draw_them_unchanged(lab, new_page):
    page = new_page(lab, path="/devices/filler?capability=filler.gradient")
    press(page, "Dry run")
    tile = page.locator(".answer .tile", has_text="1,536 wells would change").first
    expect(tile).to_be_visible()
    expect(tile.locator("svg")).to_have_count(0)


def test_an_uncertain_trough_shows_each_state_and_can_be_marked_usable(lab, new_page):
    spill(lab, 100)
    page = new_page(lab, path=path_of(lab, "filler/vat"))
    states = "5000 µL of buffer, or else 4900 µL of buffer"
    expect(page.locator("#holds")).to_contain_text(f"UNCERTAIN: {states}")
    press(page, "Correct…")
    page.get_by_label("While it is uncertain").select_option("true")
    page.get_by_label("How you know").fill("There is plenty.")
    press(page, "Record it")
    expect(page.locator("#holds")).to_contain_text(f"UNCERTAIN but usable: {states}")
    assert lab.agent.get_container("filler/vat")["doubt"]["usable"]
    page.get_by_role("link", name="Deck", exact=True).click()
    expect(page.get_by_text("1 uncertain but usable")).to_be_visible()

    lab.operator.set_container(container_id="filler/first/A1", volume_ul=0, note="It is dry.")
    page.goto(f"{base_of(page)}/runs/{spill(lab, 30)}")
    row = page.get_by_role("row", name="vat")
    for volume in (5000, 4970, 4900, 4870):
        expect(row).to_contain_text(f"{volume} µL of buffer")
    expect(row).not_to_contain_text("usable")


def test_a_well_shows_its_traces_until_it_is_recorded_as_cleaned(lab, new_page):
    lab.operator.set_container(container_id="arm/plate/B3", sample="<b>ink", note="Refilled.")
    page = new_page(lab, path="/samples?name=dye")
    page.locator("#traces").get_by_role("link", name="arm/plate/B3").click()
    expect(page.locator("#holds")).to_contain_text("50 µL of <b>ink (traces of dye)")
    expect(page.locator(".well.traced")).to_have_count(1)
    press(page, "Correct…")
    page.locator("[name='items/0/cleaned']").select_option("true")
    page.get_by_label("How you know").fill("I bleached it.")
    press(page, "Record it")
    expect(page.locator(".history li").first).to_contain_text("Cleaned")
    expect(page.locator(".well.traced")).to_have_count(0)


def test_a_manual_step_shows_that_it_makes_a_container_usable(lab, new_page):
    step = {"manual": "Look.", "set": {"container_id": "store/vat", "usable": True}}
    plan_id = lab.agent.submit_plan({"name": "Look", "steps": [step]})["plan_id"]
    page = new_page(lab, path=f"/plans/{plan_id}")
    expect(page.locator("pre")).to_have_text('set container_id "store/vat", usable true')
    assert 'set container_id "store/vat", usable true' in cli(lab, "confirm", plan_id).stdout


@pytest.mark.parametrize(("address", "query"), [("arm/plate/B3", "?well=B3"), ("store/vat", "")])
def test_a_pool_says_that_its_samples_are_cut_short_and_lists_them(lab, new_page, address, query):
    names = [f"s{number:02}" for number in range(30)]
    samples = [{"sample_id": name} for name in names]
    lab.operator.set_container(container_id=address, volume_ul=60, samples=samples, note="Pooled.")
    page = new_page(lab, path=path_of(lab, address) + query)
    expect(page.locator("#holds")).to_contain_text("s19 + more samples")
    expect(page.locator("#samples a")).to_have_text(names)


def test_a_plate_of_large_pools_does_not_take_the_listed_samples_for_all_of_them(lab, web):
    for well in ("A1", "A2", "A3", "B1", "B2", "B3"):
        samples = [{"sample_id": f"{well}-{number}"} for number in range(1700)]
        lab.operator.set_container(
            container_id=f"arm/plate/{well}", volume_ul=60, samples=samples, note="Pooled."
        )
    assert "at least 120 samples" in web.get(path_of(lab, "arm/plate")).text


def test_the_history_says_which_figures_a_reload_changed(lab, new_page):
    path = path_of(lab, "store/vat")
    lab.write("lab.toml", LAB.replace("capacity_ul = 5000", "capacity_ul = 6000"))
    lab.operator.reload()
    page = new_page(lab, path=path)
    expect(page.locator(".history")).to_contain_text("for the type of vat capacity: 6000 µL")


@pytest.fixture(scope="module")
def run_id(lab):
    """A run that holds the arm, and was cut short with one tip on."""
    with stalled(lab, "dispense", transfer("arm", ("A1", "B1", 1))) as run_id:
        lab.operator.restart_worker("arm")
    return run_id


def test_a_tip_that_is_on_either_way_is_counted(lab, web, run_id):
    assert re.search(r">1 of \d+ tips", web.get(path_of(lab, "arm/head")).text)


def test_a_refusal_leads_to_the_page_with_the_button_and_names_no_command(lab, web, run_id):
    revision = lab.agent.describe_device("arm")["descriptor_revision"]
    form = {"capability_id": "robot.shake", "revision": revision, "key": "shake"}
    reply = web.post("/devices/arm/run", data=form).json()
    assert run_id in reply["message"]
    assert "benchgate" not in reply["message"]
    assert reply["link"] == {"href": f"/runs/{run_id}", "text": "Open the run"}


def test_an_unavailable_device_names_no_command_that_its_page_has_a_button_for(new_lab):
    lab = new_lab('[devices.stuck]\ndriver = "stuck:Stuck"\nmode = "mock"\n', {"stuck.py": STUCK})
    with refused("backend_unavailable", "benchgate restart stuck"):
        lab.agent.run("stuck", "stuck.beep", {})
    with Plain(lab) as web:
        web.sign_in_as(lab.operator)
        for text in (web.get("/").text, web.get("/devices/stuck").text):
            assert "An operator can put that right and try again.</p>" in text


def test_a_form_starts_a_run_in_a_lab_that_lost_keys_in_a_restore(new_lab, new_page, tmp_path):
    lab = new_lab(MOCK_PUMP)
    lab.agent.list_devices()
    assert cli(lab, "backup", tmp_path / "lab.zip").returncode == 0
    lab.kill_server()
    for file in lab.folder.state.glob("*.sqlite*"):
        file.unlink()
    assert cli(lab, "restore", tmp_path / "lab.zip").returncode == 0
    agent = lab.client()
    with refused("key_unknown"):
        agent.run("pump", "pump.dose", {"volume": 1}, idempotency_key="undated")

    page = new_page(lab, agent, path="/devices/pump?capability=pump.dose")
    page.locator(".field", has_text="volume").locator("input").fill("12")
    press(page, "Run")
    expect(page.locator("main > header")).to_contain_text("succeeded")


def test_a_dry_well_shows_what_is_bound_in_it(lab, new_page):
    lab.operator.load_labware(device_id="store", name="coated", type="plate6")
    page = new_page(lab, path=path_of(lab, "store/coated") + "?well=A1")
    press(page, "Correct…")
    page.locator("[name='items/0/sample']").fill("antibody")
    page.get_by_label("Its phase").select_option("surface")
    page.get_by_label("How you know").fill("It came coated.")
    press(page, "Record it")
    expect(page.locator("#holds")).to_contain_text("dry, with antibody on the surface")
    expect(page.locator(".well.bound")).to_have_text("drya")
    expect(page.locator("#body h2").first).to_contain_text("samples on the surface in 1")
    page = new_page(lab, path="/samples?name=antibody")
    expect(page.locator(".facts")).to_contain_text("on the surface (1 µL's worth)")


def test_pools_that_only_begin_alike_do_not_share_a_letter(lab, web):
    for well in ("A1", "A2", "A3", "B1", "B2", "B3"):
        names = [*(f"common-{number}" for number in range(1700)), f"only-in-{well}"]
        samples = [{"sample_id": name} for name in names]
        lab.operator.set_container(
            container_id=f"arm/plate/{well}", volume_ul=60, samples=samples, note="Pooled."
        )
    page = web.get(path_of(lab, "arm/plate")).text
    assert sorted(re.findall(r"<small[^>]*>([a-z])</small>", page)) == list("abcdef")
