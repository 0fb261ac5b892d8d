"""A plan whose run broke off after the backup that is then restored."""

from pathlib import Path

from tests.lab.plans import workcell
from tests.lab.plans.workcell import pipetting, plan
from tests.support.command import printed
from tests.support.labs import MOCK_PUMP, dose, refused, until

LAB = """
[devices.pipette]
driver = "stuck:Stuck"
mode = "mock"
labware.a = { type = "plate", volume_ul = 100 }
labware.b = { type = "plate" }
"""
STUCK = """
import time
from workcell import Pipette

class Stuck(Pipette):
    def _perform(self, run):
        for number, step in enumerate(run.steps, 1):
            with run.step(step):
                if number == 5:
                    run.progress(step="second tip")
                    time.sleep(600)
"""


def test_a_retry_does_not_repeat_a_move_whose_effects_the_restore_dropped(new_lab):
    lab = new_lab(LAB, {"stuck.py": STUCK, "workcell.py": Path(workcell.__file__).read_text()})
    lab.serving()
    printed(lab, "backup", lab.root / "before.zip")
    two = pipetting(("a/A1", "b/A1", 10), ("a/A2", "b/A2", 20))
    plan_id = lab.agent.submit_plan(plan(two))["plan_id"]
    run_id = until(lambda: lab.agent.get_plan(plan_id)["steps"][0].get("run_id"))
    until(lambda: lab.agent.get_execution(run_id)["progress"].get("step") == "second tip")
    until(lambda: lab.agent.get_container("b/A1")["volume_ul"] == 10)
    lab.kill_server()
    printed(lab, "restore", lab.root / "before.zip")

    operator = lab.client(token=printed(lab, "token", "recover", "olga")["token"])
    operator.resolve_execution(run_id, "not_performed", "No second tip was picked up.")
    with refused("resume_refused", "choose skip") as caught:
        operator.resume_plan(plan_id, "retry")
    assert caught.value.details["reason"] == "would_repeat"
    assert operator.resume_plan(plan_id, "skip", wait_s=25)["caveat"] == "1 step skipped"


def test_a_restore_does_not_say_that_a_step_in_doubt_has_missed_its_window(new_lab):
    def alerts():
        events = lab.client().list_events(limit=200)["events"]
        return [each["at"] for each in events if each["kind"] == "plan.window_missed"]

    lab = new_lab(MOCK_PUMP)
    rounds = {"repeat": {"times": 2, "steps": [dose() | {"within_s": 0.2}]}}
    plan_id = lab.agent.submit_plan(plan({"manual": "Go."}, rounds))["plan_id"]
    lab.agent.pause_plan(plan_id)
    lab.operator.confirm_step(plan_id)
    printed(lab, "backup", lab.root / "before.zip")
    (alerted_at,) = until(alerts)
    lab.kill_server()
    for each in lab.folder.journal.parent.glob(f"{lab.folder.journal.name}*"):
        each.unlink()
    printed(lab, "restore", lab.root / "before.zip")

    operator = lab.client(token=printed(lab, "token", "recover", "olga")["token"])
    ended = operator.resume_plan(plan_id, "done", wait_s=25)
    assert (ended["counts"]["done_by_hand"], ended["overruns"], lab.sent().count("dose 10")) == (
        2,
        [],
        0,
    )
    assert alerts() in ([], [alerted_at])  # On a slow machine, the backup has the first alert.
