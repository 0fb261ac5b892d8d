"""The normalise method as the console tells it, in a lab whose clock runs fast."""

import re

import pytest

from tests.serve.console.busy import PLATE, STAR
from tests.serve.console.plain import words
from tests.support.labs import LiveLab, hold, until

SETTINGS = """
pace = 0.02
gripper = true
handoffs.reader = { site = "tray", x_mm = -260, y_mm = 280, z_mm = 180 }
"""
LAB = f"""
[simulation]
speed = 100
{STAR.replace("pace = 0.02", SETTINGS)}
[devices.demo-heater]
driver = "demo-heater"
mode = "mock"

[devices.reader]
driver = "plr-plate-reader"
mode = "mock"
limits.read_absorbance.wavelength_nm = {{ min = 220, max = 1000 }}
settings.noise = 0

[[devices.reader.settings.absorbers]]
samples = "dna-*"
unit = "ng/uL"
by_unit = true
peak_nm = 260
width_nm = 18
au_per_cm = 0.02
"""
ARGUMENTS = {
    "robot": "star-sim",
    "reader": "reader",
    "diluent": "reservoir",
    "source": "source_plate",
    "samples": "S*",
    "wells": "A1:H2",
    "blanks": "A3",
    "target": "dest_plate",
    "concentration": 20,
    "volume_ul": 100,
    "check": False,
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("normalising") / "lab", LAB)
    yield lab
    lab.end()


def rehearse(lab, web, **known):
    """With samples that have a lab's own names."""
    names = (f"{row}{column}" for column in (1, 2) for row in "ABCDEFGH")
    wells = {well: {"sample": f"S{n}", "volume_ul": 150} | known for n, well in enumerate(names, 1)}
    wells["A3"] = {"sample": "water", "volume_ul": 150}
    item = {"device_id": "star-sim", "type": PLATE, "replace": True}
    lab.operator.load_labware(
        [item | {"name": "source_plate", "wells": wells}, item | {"name": "dest_plate"}]
    )
    data = {f"arguments/{name}": value for name, value in ARGUMENTS.items()}
    return words(web.post("/methods/normalise/check", data=data))


def start(lab, wait_s=0):
    plan = {"name": "Normalise", "steps": [{"method": "normalise", "arguments": ARGUMENTS}]}
    return lab.agent.submit_plan(plan, wait_s=wait_s)["plan_id"]


def test_the_form_shows_no_bound_that_only_keeps_a_number_finite(web):
    form = words(web.get("/methods/normalise"))
    assert "ng/uL > 0" in form
    assert not re.search(r"0{7}|e[+-]12", form)
    assert "conjugate time" in web.get("/methods/elisa").text


def test_the_rehearsal_names_samples_that_the_simulated_reader_cannot_see(lab, web):
    said = rehearse(lab, web)
    assert "reader is simulated, and cannot work out a signal for S1, S2, S3 and 13 more." in said
    assert said.count("Times are") == 1
    plan_id = start(lab, wait_s=25)
    paused = words(web.get(f"/plans/{plan_id}"))
    assert "No lab notebook's import has been tried" in paused
    assert "Correct the concentrations of those wells on their plate's page" in paused
    assert "below_range, and 8 more. Submitted" in paused
    assert "unmeasured" not in paused

    lab.operator.set_container(
        container_id="star-sim/source_plate",
        in_wells="A1:H2",
        concentration=80,
        unit="ng/uL",
        keep_known=True,
        note="From the sheet.",
    )
    assert lab.operator.resume_plan(plan_id, choice="retry", wait_s=25)["status"] == "succeeded"


def test_a_resumed_step_has_all_its_moves_in_its_result_and_both_runs_in_time(lab, web):
    def pipetting():
        run_id = lab.agent.get_plan(plan_id)["steps"][-1]["run_id"]
        steps = lab.agent.inspect_execution(run_id)["steps"] if run_id else []
        return [step for step in steps if step["name"] == "dispense"][1:]

    assert "cannot work out" not in rehearse(lab, web, concentration=80, unit="ng/uL")
    plan_id = start(lab)
    until(pipetting)
    lab.operator.emergency_stop("star-sim")
    assert lab.agent.get_plan(plan_id, wait_s=25)["status"] == "paused"
    until(lambda: "may still be moving" not in web.get("/").text)
    lab.operator.reset_device("star-sim")
    link = re.search(r'href="([^"]+)">have the device discard', web.get(f"/plans/{plan_id}").text)
    form = re.search(r'<form[^>]*star-sim/(?:run|check)".*?</form>', web.get(link[1]).text, re.S)[0]
    fields = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', form))
    assert fields["capability_id"] == "liquid_handler.clear_head"
    started = web.post("/devices/star-sim/run", data=fields | {"key": "clearing"})
    run_id = started.json()["go"].rpartition("/")[2]
    assert lab.agent.get_execution(run_id, wait_s=25)["status"] == "succeeded"

    plan = lab.operator.resume_plan(plan_id, choice="retry", wait_s=25)
    assert plan["results"][-1]["result"] == {"moves_completed": 32, "total_volume": 1600, "runs": 2}
    page = web.get(f"/plans/{plan_id}")
    assert "total volume1600 µL" in words(page)
    assert "cancelled succeeded" in " ".join(re.findall(r'<rect class="(\w+) device"', page.text))
    assert '<i class="key cancelled"></i> stopped' in page.text


def test_the_time_that_is_left_is_real_time(lab, web):
    steps = [hold(duration_s=10), {"wait_s": 24_000}]
    plan_id = lab.agent.submit_plan({"name": "Long", "steps": steps})["plan_id"]
    assert lab.agent.get_plan(plan_id)["remaining_s"] == pytest.approx(240, abs=20)
    assert re.search(r"about [34] min[ \ds]* left, or less in simulation", web.get("/").text)
    lab.agent.cancel_plan(plan_id)
