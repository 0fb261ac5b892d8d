"""An instrument's own ids on a step, and its own log as evidence on an unknown run."""

import asyncio

import pytest

from benchgate.cli.runs import record_lines
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.runs.run import Run
from benchgate.sdk import Failed, InstrumentLog, Unknown
from tests.lab.rig import Homing, estop, event, events, outcome, resolve
from tests.support.labs import until


class Logging(Homing):
    """Its log is `answers`, of which each inquiry takes one, and the last stays."""

    answers, asked = (), ()

    def inquire(self, reference):
        self.asked.append((reference, hasattr(self, "sent")))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.fixture
def bench(serve, monkeypatch):
    monkeypatch.setattr(Logging, "answers", [InstrumentLog("It was done.", ["dose: done"])])
    monkeypatch.setattr(Logging, "asked", [])
    monkeypatch.setattr("benchgate.lab.runs.inquiry.FIRST_PAUSE_S", 0.01)
    return serve(Logging)


def referring(bench, then):
    def body(run):
        with run.step("dose"):
            run.reference(job="j-7")
            then(run)
        return bench.driver.done(run)

    bench.driver.body = body


def lose_reply(run):
    raise Unknown("No reply.")


def log_of(bench, run_id):
    details = bench.agent.get_execution(run_id)["completion_evidence"]["details"]
    return details.get("instrument_log", {})


def test_a_reference_is_on_disk_before_the_driver_goes_on(bench):
    seen = []
    referring(bench, lambda run: seen.extend(events(bench, "step.referenced")))
    record = bench.run("do")
    assert [each["data"] for each in seen] == [{"step": 1, "ids": {"job": "j-7"}}]
    (step,) = bench.agent.inspect_execution(record["run_id"])["steps"]
    assert (step["status"], step["reference"]) == ("completed", {"job": "j-7"})
    assert Logging.asked == []


def test_a_stop_keeps_the_driver_from_going_on_after_its_reference(bench):
    referring(bench, lambda run: bench.driver.sent.append("dose"))
    with bench.hold("dose") as hold:
        run_id = bench.submit("do")
        hold.wait()
        estop(bench)
    assert bench.wait(run_id)["status"] == "cancelled"
    assert bench.driver.sent == []


def test_a_reference_that_cannot_be_stored_lets_nothing_be_sent(bench, monkeypatch):
    def failing(run, reference):
        (synced := asyncio.get_running_loop().create_future()).set_exception(StorageFailed())
        return synced

    monkeypatch.setattr(Run, "refer_step", failing)
    referring(bench, lambda run: bench.driver.sent.append("dose"))
    assert outcome(bench.run("do")) == ("unknown", "storage_failed", False)
    event(bench, "run.late_result")
    assert bench.driver.sent == []


def test_after_a_crash_the_log_is_read_with_the_device_closed(bench):
    referring(bench, lambda run: run.sleep(30))
    run_id = bench.submit("do")
    event(bench, "step.referenced")
    bench.restart_server()
    log = until(lambda: log_of(bench, run_id))
    said = {"summary": "It was done.", "entries": ["dose: done"], "final": True}
    assert log == {"step": 1, "name": "dose", **said}
    record = bench.agent.get_execution(run_id)
    assert outcome(record) == ("unknown", "execution_interrupted", False)
    assert "  its log    From step 1, dose: It was done." in list(record_lines(record))
    bench.restart_server()
    resolve(bench, run_id)
    assert log_of(bench, run_id) == log
    assert Logging.asked == [({"job": "j-7"}, False)]


def test_it_is_read_again_until_final_and_a_reading_outlasts_a_failure(bench):
    away, going = Failed("It is off."), InstrumentLog("It is going.", final=False)
    Logging.answers[:0] = [away, away, going, away, going]
    referring(bench, lose_reply)
    run_id = bench.run("do")["run_id"]
    until(lambda: len(events(bench, "run.instrument_log")) >= 3 and log_of(bench, run_id)["final"])
    assert (len(Logging.asked), len(events(bench, "run.instrument_log"))) == (6, 3)


def test_the_operator_is_told_why_it_cannot_be_read_and_can_resolve(bench):
    Logging.answers[:] = [Failed("It is off.")]
    referring(bench, lose_reply)
    run_id = bench.run("do")["run_id"]
    log = until(lambda: log_of(bench, run_id))
    assert log["summary"].startswith("It could not be read yet")
    assert log["summary"].endswith("It is off.")
    assert resolve(bench, run_id)["device_released"]


def test_hardware_whose_review_is_withdrawn_is_not_asked(bench):
    Logging.answers[:] = [Failed("It is off.")]
    referring(bench, lose_reply)
    run_id = bench.run("do")["run_id"]
    bench.operator.disable_device("device")
    until(lambda: "has not reviewed" in log_of(bench, run_id).get("summary", ""))
