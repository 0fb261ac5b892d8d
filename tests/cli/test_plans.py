import csv
import io
import json
import re

import pytest

from tests.support.command import agreeing_after, cli
from tests.support.labs import MOCK_PUMP, PUMP, dose, request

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
    previewed = cli(lab, "resume", plan_id, "--choice", "skip", "--check")
    assert "Step 3 is skipped: demo_heater.hold on heater" in previewed.stdout
    ended = json.loads(cli(lab, "resume", plan_id, "--choice", "skip", "--json").stdout)
    assert [(s["id"], s["status"]) for s in ended["steps"]] == [
        ("no", "succeeded"),
        ("2", "succeeded"),
        ("3", "skipped"),
    ]

    assert re.search(r"succeeded +3/3 +assay +1 step skipped", cli(lab, "plans").stdout)
    assert cli(lab, "plans", plan_id).stdout.splitlines()[0].endswith("BUT 1 step skipped")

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


@pytest.mark.parametrize(("reads", "is_whole"), [(1, True), (13, False)])
def test_what_a_plan_found_is_listed_whole_or_leads_to_the_rest(demo_lab, reads, is_whole):
    read = ("reader-01", "example_reader.read_absorbance")
    steps = [request(*read, plate_id=f"p{n}", wavelength_nm=450) for n in range(reads)]
    plan_id = demo_lab.agent.submit_plan({"name": "p", "steps": steps}, wait_s=25)["plan_id"]
    said = cli(demo_lab, "plans", plan_id).stdout
    assert re.search(r"Found:\n  reading of p0 .*, in AU: from [\d.]+ \(\w+\) to [\d.]+", said)
    last, rest = f"p{reads - 1} on reader-01", f"benchgate readings --plan {plan_id}"
    assert (last in said, rest in said) == (is_whole, not is_whole)
    assert last in cli(demo_lab, *rest.split()[1:]).stdout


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
    assert (said.returncode, "given twice for 'P'" in said.stderr) == (2, True)


def test_a_problem_of_a_worklist_names_the_option_that_would_put_it_right(demo_lab, tmp_path):
    (tmp_path / "p.csv").write_text("Source Well,Destination Well,Volume\nA1,A1,5\n")
    said = cli(demo_lab, "worklist", tmp_path / "p.csv", "--device", "star-sim", "--check")
    assert re.search(r"has no unit.*with --unit", said.stdout)


def test_with_no_terminal_a_plan_moves_hardware_only_with_yes(new_lab):
    lab = new_lab(PUMP, {"p.json": json.dumps({"steps": [dose()]})})
    blocked = cli(lab, "plan", lab.root / "p.json")
    assert re.search(r"BLOCKED.*benchgate enable pump", blocked.stdout)
    lab.operator.enable_device("pump")
    unasked = cli(lab, "plan", lab.root / "p.json")
    assert (unasked.returncode, "--yes" in unasked.stderr) == (1, True)
    assert lab.agent.list_plans()["plans"] == []
    assert cli(lab, "plan", lab.root / "p.json", "--yes").returncode == 0
    assert lab.sent().count("dose 10") == 1


@pytest.mark.parametrize("command", ["plan", "worklist"])
def test_a_yes_does_not_cover_labware_that_changed_after_it_was_shown(demo_lab, tmp_path, command):
    move = {"source": "reservoir", "source_well": "A1", "target": "dest_plate", "volume": 5}
    step = {"device_id": "star-sim", "capability_id": "liquid_handler.transfer_many"}
    step["arguments"] = {"moves": [move | {"target_well": "G11"}]}
    (tmp_path / "p.json").write_text(json.dumps({"steps": [step]}))
    (tmp_path / "w.csv").write_text(
        "Source,Source Well,Destination,Destination Well,Volume (uL)\nreservoir,A1,dest_plate,G11,5"
    )
    words = {"plan": [tmp_path / "p.json"], "worklist": [tmp_path / "w.csv", "--device=star-sim"]}

    def correct():
        item = {"container_id": "star-sim/dest_plate/G11", "volume_ul": 10}
        demo_lab.operator.set_container([item], "Someone has used it.")

    late = agreeing_after(correct, demo_lab, command, *words[command])
    assert (late.returncode, "changed since the preview" in late.stderr) == (1, True)
    assert agreeing_after(list, demo_lab, command, *words[command]).returncode == 0


def test_every_change_of_a_manual_step_is_shown_however_many_there_are(new_lab):
    lab = new_lab(f'[labware_types.vial]\nkind = "tube"\ncapacity_ul = 100\n{MOCK_PUMP}')
    loads = [{"device_id": "pump", "name": f"v{n}", "type": "vial"} for n in range(60)]
    steps = [{"manual": "Close the door.", "load": loads}]
    plan_id = lab.agent.submit_plan({"name": "p", "steps": steps})["plan_id"]
    assert re.search(r"waiting +0/1 +p", cli(lab, "plans").stdout)
    for command in ("plans", "confirm"):
        assert (
            '  load device_id "pump", name "v59", type "vial"' in cli(lab, command, plan_id).stdout
        )
    assert lab.agent.get_plan(plan_id)["status"] == "succeeded"


def test_with_no_terminal_a_resume_leaves_nothing_out_unless_it_is_accepted(demo_lab):
    def moving(source, target):
        wells = {"source_well": "H12", "target_well": "H12", "volume": 5}
        moves = [{"source": source, "target": target} | wells]
        asked = {"capability_id": "liquid_handler.transfer_many", "arguments": {"moves": moves}}
        return {"device_id": "star-sim"} | asked

    steps = [{"manual": "Look."}, moving("reservoir", "source_plate")]
    steps[1]["arguments"]["moves"][0]["source_well"] = "A1"
    steps.append(moving("source_plate", "dest_plate"))
    plan_id = demo_lab.agent.submit_plan({"name": "p", "steps": steps})["plan_id"]
    demo_lab.agent.pause_plan(plan_id)
    skip = ("resume", plan_id, "--choice", "skip", "--step", "2")
    asked = cli(demo_lab, *skip)
    assert (asked.returncode, demo_lab.agent.get_plan(plan_id)["status"]) == (1, "paused")
    assert "will NOT make:\n  Step 2: reservoir/A1 -> source_plate/H12  5 uL" in asked.stdout
    assert cli(demo_lab, *skip, "--accept", "another").returncode == 1
    assert (
        cli(demo_lab, *skip, "--accept", re.search(r"--accept (\w+)", asked.stderr)[1]).returncode
        == 0
    )
    assert demo_lab.agent.cancel_plan(plan_id)["caveat"].endswith("1 move left out")
