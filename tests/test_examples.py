"""The examples, one after another in one demo lab, as their README has them."""

import csv
import io
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import wire
from tests.support.command import cli
from tests.support.labs import LiveLab

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("examples") / "lab")
    yield lab
    lab.end()


def readings(lab, plate_name):
    rows = csv.DictReader(io.StringIO(cli(lab, "export", "readings").stdout))
    return [row for row in rows if row["plate_name"] == plate_name]


def test_the_worklist_runs(lab):
    assert cli(lab, "worklist", EXAMPLES / "worklist.csv", "--device", "star-sim").returncode == 0
    wells = (lab.agent.get_container(f"dest_plate/{well}") for well in ("A1", "B1", "C1"))
    assert [well["volume_ul"] for well in wells] == [100, 100, 0]


def test_48_samples_are_normalised_and_verified_through_mcp_alone(lab):
    script = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "normalise.py")))
    with wire.relay(lab) as host:
        host.shake_hands()
        tools = SimpleNamespace(
            submit_plan=lambda plan, **more: host.data("submit_plan", plan=plan, **more),
            get_plan=lambda plan_id, **more: host.data("get_plan", plan_id=plan_id, **more),
            get_execution=lambda run_id: host.data("get_execution", run_id=run_id),
        )
        before = script.measure(tools, "dna_plate")
        after = script.measure(tools, "normalised_plate", script.dilution(before))
    assert max(before.values()) > 4 * min(before.values())
    assert list(after.values()) == pytest.approx([20] * 48, rel=0.04)


def test_the_script_normalises_through_the_python_client(new_lab):
    (lab := new_lab()).serving()
    command = [sys.executable, EXAMPLES / "normalise.py", lab.root]
    after = re.search(r"After: (\S+) to (\S+)", subprocess.check_output(command, text=True))
    assert list(map(float, after.groups())) == pytest.approx([20, 20], rel=0.04)


def test_the_host_finds_the_optimum_in_five_rounds_with_fresh_plates(lab):
    command = [sys.executable, EXAMPLES / "mcp_host.py", lab.root]
    last = re.search(r"Round 5: (\d+) uM .* (\S+) mM", subprocess.check_output(command, text=True))
    assert list(map(float, last.groups())) == pytest.approx([140, 5.5], rel=0.2)
    rows = readings(lab, "round")
    assert (len(rows), len({row["plate"] for row in rows})) == (5 * 96, 5)
    assert {(row["unit"], row["simulated"]) for row in rows} == {("RLU", "True")}


def test_the_plan_file_waits_for_a_person_and_then_reads(lab):
    waiting = cli(lab, "plan", EXAMPLES / "plan.yaml")
    assert cli(lab, "confirm", re.search(r"confirm (\S+)", waiting.stdout)[1]).returncode == 0
    first, second, *_ = readings(lab, "assay_plate")
    assert (first["well"], first["wavelength_nm"]) == ("A1", "490")
    assert float(first["value"]) > 2 * float(second["value"])


def test_a_paused_plan_names_the_heater_that_it_left_on(lab):
    warm = {"device_id": "heater-shaker", "capability_id": "heater_shaker.set_temperature"}
    steps = [warm | {"arguments": {"temperature_c": 30}}, {"manual": "Look."}]
    plan_id = lab.agent.submit_plan({"name": "Warm", "steps": steps}, wait_s=25)["plan_id"]
    (device,) = lab.agent.pause_plan(plan_id)["devices"]
    assert device["outputs_on"] == ["temperature_control"]
