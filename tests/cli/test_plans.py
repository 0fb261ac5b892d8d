import csv
import io
import json
import re

from tests.support.command import cli

HEATER = """
[devices]
heater = { driver = "demo-heater-fault", mode = "mock" }
reader = { driver = "demo-reader", mode = "mock" }
"""
PLAN = """
steps:
  - id: no
    device_id: reader
    capability_id: example_reader.read_absorbance
    arguments: {plate_id: "=1+1", wavelength_nm: 450}
  - manual: Take the lid off.
  - device_id: heater
    capability_id: demo_heater.hold
    arguments: {target_celsius: 37, duration_s: 0.01}
"""


def test_a_plan_is_checked_run_confirmed_resumed_and_exported(new_lab):
    lab = new_lab(HEATER, {"assay.yaml": PLAN})
    checked = cli(lab, "plan", lab.root / "assay.yaml", "--check")
    assert (checked.returncode, lab.agent.list_plans()["plans"]) == (0, [])
    assert "steps for a person: 1" in checked.stdout

    waiting = cli(lab, "plan", lab.root / "assay.yaml")
    assert waiting.returncode == 0
    plan_id = re.search(r"Take the lid off. Then: benchgate confirm (\S+)", waiting.stdout)[1]
    failed = cli(lab, "confirm", plan_id)
    assert failed.returncode == 1
    assert f"benchgate resume {plan_id} --choice" in failed.stdout
    assert re.search(r"paused +2/3 +assay", cli(lab, "plans").stdout)
    ended = json.loads(cli(lab, "resume", plan_id, "--choice", "skip", "--json").stdout)
    assert [(s["id"], s["status"]) for s in ended["steps"]] == [
        ("no", "succeeded"),
        ("2", "succeeded"),
        ("3", "skipped"),
    ]

    readings = list(csv.DictReader(io.StringIO(cli(lab, "export", "readings").stdout)))
    assert len(readings) == 96
    assert (readings[0]["plate"], readings[0]["well"], readings[0]["unit"]) == ("'=1+1", "A1", "AU")
    assert cli(lab, "export", "runs", "--output", lab.root / "runs.jsonl").returncode == 0
    runs = [json.loads(line) for line in (lab.root / "runs.jsonl").read_text().splitlines()]
    assert [(run["status"], run["simulated"]) for run in runs] == [
        ("failed", True),
        ("succeeded", True),
    ]
    assert runs[1]["arguments"]["plate_id"] == "=1+1"
    again = cli(lab, "export", "readings", "--output", lab.root / "runs.jsonl")
    assert (again.returncode, "runs.jsonl: " in again.stderr) == (1, True)
    assert len((lab.root / "runs.jsonl").read_text().splitlines()) == 2
    for words in (
        ("--output", lab.root / "new.xlsx"),
        ("--output", lab.root / "new.jsonl", "--device", "x"),
    ):
        assert cli(lab, "export", "runs", *words).returncode == 1
    assert list(lab.root.glob("new.*")) == []


def test_a_plan_file_that_cannot_be_run_names_the_cause(demo_lab, tmp_path):
    for name, text, cause in [
        ("a.yaml", "steps:\n  - wait_s: 1\n   id: x\n", "line 3"),
        ("b.yaml", "steps:\n  - {wait_s: 1, wait_s: 2}\n", "duplicate key"),
        ("c.json", '{"steps": [{"wait": 1}]}', "Did you mean 'wait_s'"),
        ("b.json", '{"steps": [{"wait_s": 1, "wait_s": 2}]}', "duplicate key"),
        ("d.json", "[]", "a list of `steps`"),
        (
            "e.json",
            '{"steps": [{"device_id": "demo-heatr", "capability_id": "x"}]}',
            "step 1: There is no device_id",
        ),
    ]:
        (tmp_path / name).write_text(text)
        done = cli(demo_lab, "plan", tmp_path / name)
        assert (done.returncode, cause in done.stdout + done.stderr) == (1, True), done


def test_one_name_cannot_be_mapped_to_two_pieces_of_labware(demo_lab):
    maps = ("--map", "P=stock", "--map", "P=assay")
    said = cli(demo_lab, "worklist", "--device", "robot", "picks.csv", *maps)
    assert (said.returncode, "two pieces of labware" in said.stderr) == (2, True)
