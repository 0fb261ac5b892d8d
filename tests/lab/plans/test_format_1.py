"""Plans that were stored in the journal's first format."""

import hashlib
import json
from pathlib import Path

from tests.journal.stored_labs import stored_lab
from tests.lab.plans import workcell
from tests.lab.plans.test_worklists import STAR, rows
from tests.support.journals import opened, tables
from tests.support.labs import refused, shut_down


def test_a_paused_plan_resumes_without_repeating_work(new_lab):
    lab = stored_lab(new_lab, "1")
    (stored,) = lab.agent.list_plans()["plans"]
    lab.kill_server()
    operator = lab.client(
        token=json.loads(lab.cli("token", "recover", "o", "--json").stdout)["token"]
    )
    operator.enable_device("pump", note="Inspected.")
    operator.resume_plan(stored["plan_id"])
    ended = operator.confirm_step(stored["plan_id"], wait_s=25)
    key = operator.get_execution(ended["steps"][2]["run_id"])["request"]["idempotency_key"]
    assert (ended["status"], key) == ("succeeded", f"plan/{stored['plan_id']}/3/1")
    assert sum(line.startswith("dose") for line in lab.sent()) == 1


def test_a_worklist_still_guards_its_moves_and_its_state_gains_a_caveat(new_lab):
    lab = new_lab(STAR)
    moves = ("A1", "A1", 40), ("B1", "B1", 7.5)
    lab.agent.submit_worklist(device_id="star-sim", text=rows(*moves), wait_s=25)
    skipped = lab.agent.submit_plan({"name": "p", "steps": [{"manual": "Look."}]})["plan_id"]
    lab.agent.pause_plan(skipped)
    lab.operator.resume_plan(skipped, "skip", "1", wait_s=25)
    source, target = (
        lab.agent.get_container(f"{n}_plate")["container_id"] for n in ("source", "dest")
    )
    shut_down(lab)
    text = json.dumps(
        [[source, a, target, b, float(v)] for a, b, v in moves], separators=(",", ":")
    )
    with opened(tables(lab)) as journal:
        fingerprint = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
        journal.execute("UPDATE plans SET fingerprint = ? WHERE number = 1", (fingerprint,))
        new = "'$.caveat', '$.skipped_step_count', '$.skipped_move_count'"
        journal.execute(f"UPDATE plans SET state = json_remove(state, {new})")

    agent = lab.client()
    assert [plan["caveat"] for plan in agent.list_plans()["plans"]] == ["1 step skipped", None]
    for again, said in ((moves, "2 of its 2"), ((moves[1], ("C1", "C1", 5)), "1 of its 2")):
        with refused("already_run", said):
            agent.submit_worklist(device_id="star-sim", text=rows(*again))


def test_a_worklists_key_is_kept_with_the_digest_that_the_first_format_has(new_lab):
    lab = new_lab(STAR)
    text = rows(("A1", "A1", 40), ("B1", "B1", 7.5))
    lab.agent.submit_worklist(device_id="star-sim", text=text, idempotency_key="first", wait_s=25)
    shut_down(lab)
    with opened(tables(lab)) as journal:
        stored = str(list(map(tuple, journal.execute("SELECT * FROM plans"))))
    assert "sha256:1b5d48183bb5bd4cce9fa64add641ac217fc83a5da4d434b951f3d4c5b0a9e5e" in stored


def test_a_worklist_does_not_guard_labware_of_the_same_names_on_another_device(new_lab):
    device = """
        [devices.{}]
        driver = "workcell:Pipette"
        mode = "mock"
        labware.source_plate = {{ type = "plate", volume_ul = 100 }}
        labware.dest_plate = {{ type = "plate" }}
    """
    files = {"workcell.py": Path(workcell.__file__).read_text()}
    lab, text = new_lab(device.format("one") + device.format("two"), files), rows(("A1", "A1", 40))
    lab.agent.inspect_device("two")
    lab.agent.submit_worklist(device_id="one", text=text, wait_s=25)
    shut_down(lab)
    with opened(tables(lab)) as journal:
        journal.execute("UPDATE plans SET fingerprint = 'sha256:0'")

    agent = lab.client()
    assert agent.check_worklist(device_id="one", text=text)["repeats"]["made_count"] == 1
    assert agent.check_worklist(device_id="two", text=text)["repeats"] is None
