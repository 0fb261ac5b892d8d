"""Withdrawing the review of a protocol that is under way on hardware."""

import hashlib

import pytest

from tests.support.existing_protocols import ended, waiting
from tests.support.labs import refused, request, until
from tests.support.wire import link

CODE = "# Nothing reads this.\n"
SHA256 = hashlib.sha256(CODE.encode()).hexdigest()


@pytest.fixture
def lab(new_lab):
    lab = new_lab('[devices.bot]\ndriver = "reciter:Reciter"\nmode = "hardware"\n')
    lab.write("protocols/assay.py", CODE)
    lab.operator.enable_device("bot")
    lab.operator.review_protocol("bot", SHA256)
    return lab


def test_a_run_of_that_version_is_cancelled_even_at_a_pause(lab):
    asked = request("bot", "reciter.run_protocol", protocol="assay", sha256=SHA256)
    run_id = lab.agent.submit_execution(asked)["run_id"]
    waiting(lab.agent, run_id)
    lab.operator.review_protocol("bot", "0" * 64, withdraw=True)
    assert lab.agent.get_execution(run_id)["status"] == "running"
    lab.operator.review_protocol("bot", SHA256, withdraw=True)
    with refused("confirm_refused"):
        lab.operator.confirm_run(run_id)
    assert ended(lab.agent, run_id)["status"] == "cancelled"


def test_an_agent_is_told_to_ask_for_a_review_and_a_person_is_given_the_command(lab):
    lab.operator.review_protocol("bot", SHA256, withdraw=True)
    arguments = {"device_id": "bot", "sha256": SHA256}
    plan = {"name": "assay", "steps": [{"method": "protocols/assay", "arguments": arguments}]}
    asked = request("bot", "reciter.run_protocol", protocol="assay", sha256=SHA256)
    with refused("protocol_not_reviewed", "`benchgate protocol FILE --device bot --review`"):
        lab.agent.submit_execution(asked)
    with link(lab, "mcp") as chat:
        said = [
            chat.error("submit_execution", request=asked),
            chat.error("submit_plan", plan=plan),
            chat.data("check_plan", plan=plan),
        ]
    for text in map(str, said):
        assert ("Ask the operator to review" in text, "benchgate " in text) == (True, False), text


def test_a_plan_with_its_steps_pauses_and_resumes_only_after_a_new_review(lab):
    step = {"method": "protocols/assay", "arguments": {"device_id": "bot", "sha256": SHA256}}
    with lab.flag("stall"):
        plan_id = lab.agent.submit_plan({"name": "assay", "steps": [step]})["plan_id"]
        until(lambda: lab.agent.get_device_state("bot")["active_run_id"])
        lab.operator.review_protocol("bot", SHA256, withdraw=True)
    plan = lab.agent.get_plan(plan_id, wait_s=20)
    assert plan["status"] == "paused"
    assert plan["pause"]["message"] == "The review of protocols/assay was withdrawn."
    assert [each["status"] for each in plan["steps"]] == ["succeeded", "pending"]
    with refused("protocol_not_reviewed"):
        lab.operator.resume_plan(plan_id)
    lab.operator.review_protocol("bot", SHA256)
    assert lab.operator.resume_plan(plan_id, wait_s=20)["status"] == "succeeded"
