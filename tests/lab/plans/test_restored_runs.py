"""A plan whose run broke off after the backup that is then restored."""

from pathlib import Path

from tests.lab.plans import workcell
from tests.lab.plans.workcell import pipetting, plan
from tests.support.command import printed
from tests.support.labs import refused, until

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
