"""A resume on a real server, while its disk or its `lab.toml` changes under it."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.labs import MOCK_PUMP, PUMP, dose, full_disk, refused, until


@pytest.fixture
def lab(new_lab):
    return new_lab(MOCK_PUMP)


def paused_before_a_dose(lab):
    steps = [{"manual": "Look."}, dose()]
    plan_id = lab.agent.submit_plan({"name": "test", "steps": steps})["plan_id"]
    lab.agent.pause_plan(plan_id)
    lab.operator.confirm_step(plan_id)
    return plan_id


def doses(lab):
    return lab.sent().count("dose 10")


def test_a_resume_on_a_full_disk_is_refused_and_can_be_made_again(lab):
    plan_id = paused_before_a_dose(lab)
    with full_disk(lab), refused("storage_failed"):
        lab.operator.resume_plan(plan_id)
    assert (lab.agent.get_plan(plan_id)["status"], doses(lab)) == ("paused", 0)
    until(lambda: lab.agent.check_execution(dose())["ready"])
    assert (lab.operator.resume_plan(plan_id, wait_s=25)["status"], doses(lab)) == ("succeeded", 1)


def test_a_cancellation_that_overtakes_a_resume_stands(lab):
    plan_id = paused_before_a_dose(lab)
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(lab.folder.journal)) as journal:
        journal.execute("BEGIN IMMEDIATE")  # Every commit now waits.
        pool.submit(lab.operator.resume_plan, plan_id)
        time.sleep(0.2)  # Only to make the worst order likely. Any order must end the same way.
        lab.agent.cancel_plan(plan_id)
        journal.rollback()
    lab.agent.get_plan(plan_id, wait_s=25)
    lab.operator.create_token("to-sync-the-journal", "viewer")
    assert (lab.agent.get_plan(plan_id)["status"], doses(lab)) == ("cancelled", 0)


def test_a_plan_stops_at_a_changed_device_and_never_goes_from_simulated_to_real(lab):
    steps = [{"manual": "Look."}, dose()]
    account = lab.agent.submit_plan({"name": "test", "steps": steps})
    assert account["simulated_devices"] == ["pump"]
    lab.write("lab.toml", PUMP)
    lab.operator.reload()
    lab.operator.enable_device("pump")
    paused = lab.operator.confirm_step(account["plan_id"], wait_s=25)
    assert paused["steps"][1]["error"].startswith("descriptor_changed")
    with refused("resume_refused", "pump has become real"):
        lab.operator.resume_plan(account["plan_id"], "retry")

    lab.write("lab.toml", f'{MOCK_PUMP}approval = ["dose"]\n')
    lab.operator.reload()
    with refused("approval_required") as caught:
        lab.operator.resume_plan(account["plan_id"], "retry")
    assert doses(lab) == 0
    lab.operator.approve(caught.value.details["approval_id"])
    ended = lab.operator.resume_plan(account["plan_id"], "retry", wait_s=25)
    assert (ended["status"], ended["approved_by"], doses(lab)) == ("succeeded", "olga", 1)
