from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from benchgate import Refusal
from benchgate.sdk import Invalid, Run, capability
from tests.lab.rig import STEPS, Guarded, Rig, Volume, account, estop, event, events, keyed
from tests.support.labs import refused, until

BUDGET = {"volume": {"max": 50, "window_s": 3600}}


class Fussy(Guarded):
    def _check(self, volume):
        if volume == 666:
            raise Invalid("volume", message="is unlucky")

    @capability(does=["pour"], prepare=_check)
    def pour(self, run: Run, volume: Volume):
        """Pour."""
        return self.done(run)


def test_the_first_failing_stage_refuses_and_nothing_is_sent(serve):
    """Everything is wrong at first, and each refusal is put right in turn."""

    def expect(code):
        with refused(code):
            bench.agent.submit_execution(request)

    bench = serve(Fussy, approval=["pour"], budgets={"pour": BUDGET})
    bench.agent.run(**keyed(bench, "used"))
    bench.driver.body = lambda run: run.evidence("seen") or {"volume": 1}
    holder = bench.run("do")["run_id"]
    estop(bench)
    bench.operator.disable_device("device")
    bench.trace.clear()
    request = keyed(bench, "used", "nothing", volume=5000)
    request |= {"device_id": "other", "expected_descriptor_revision": "old"}
    viewer = bench.client(bench.operator.create_token("val", "viewer")["token"])

    with refused("forbidden"):
        viewer.submit_execution(request)
    expect("unknown_device")
    request["device_id"] = "device"
    expect("idempotency_conflict")
    request["idempotency_key"] = "new"
    expect("descriptor_changed")
    revision = bench.agent.describe_device("device")["descriptor_revision"]
    request["expected_descriptor_revision"] = revision
    expect("estop_engaged")
    bench.operator.reset_device("device", "I looked")
    expect("backend_unavailable")
    bench.operator.enable_device("device", "I looked")
    bench.driver.door = False
    expect("unknown_capability")
    request["capability_id"] = "rig.pour"
    expect("invalid_arguments")
    request["arguments"]["volume"] = 666
    with refused("invalid_arguments", "is unlucky"):
        bench.agent.submit_execution(request)
    request["arguments"]["volume"] = 51
    expect("device_busy")
    bench.operator.resolve_execution(holder, "completed", "I looked")
    expect("interlock_open")
    bench.driver.door = True
    expect("budget_exceeded")
    request["arguments"]["volume"] = 50
    expect("approval_required")
    assert "call" not in bench.trace

    bench.operator.approve(bench.operator.list_approvals()["approvals"][0]["approval_id"])
    assert bench.agent.submit_execution(request, 20)["status"] == "succeeded"


def test_a_refusal_names_the_choices_and_is_recorded_with_its_caller(bench):
    with refused("unknown_capability", "Did you mean 'rig.dose'") as caught:
        bench.run("doze")
    assert "rig.transfer" in caught.value.details["choices"]
    logged = event(bench, "refused")
    assert (logged["actor"], logged["device_id"]) == ("local-agent", "device")
    assert logged["data"]["code"] == "unknown_capability"


def test_a_dry_run_predicts_the_run_and_sends_nothing(bench):
    predicted = bench.agent.check_execution(keyed(bench, "k", "transfer"))
    assert (predicted["ready"], predicted["physical_execution"]) == (True, True)
    assert [step["name"] for step in predicted["steps"]] == STEPS
    assert predicted["expected_duration_s"] == 6
    assert bench.trace == bench.agent.list_executions()["runs"] == []

    record = bench.agent.run(**keyed(bench, "k", "transfer"))
    assert predicted["effective_arguments"] == record["effective_arguments"]
    assert predicted["deadline_s"] == bench.agent.inspect_execution(record["run_id"])["deadline_s"]
    again = bench.agent.check_execution(keyed(bench, "k", "transfer"))
    assert again["existing_run_id"] == record["run_id"]


@pytest.mark.parametrize("count", [2, 5000], ids=["small", "big"])
def test_a_preview_binds_the_arguments_but_not_the_order_of_their_keys(serve, count):
    class Labelling(Rig):
        @capability
        def label(self, run: Run, labels: dict[str, str], volume: Volume):
            """Label some wells."""
            return self.done(run)

    bench, labels = serve(Labelling), {str(number): "dye" for number in range(count)}
    seen = bench.agent.check_execution(bench.request("label", labels=labels, volume=5))
    bound = {"preview_id": seen["preview_id"], "wait_s": 25}
    changed = bench.request("label", labels=labels | {"1": "ink"}, volume=5)
    with refused("revision_conflict", "since the preview"):
        bench.agent.submit_execution(changed, **bound)
    reordered = bench.request("label", volume=5, labels=dict(reversed(labels.items())))
    assert bench.agent.submit_execution(reordered, **bound)["status"] == "succeeded"


@pytest.mark.parametrize("volume", [0, 51, 666, "ten"])
def test_a_dry_run_gets_the_refusal_that_submitting_would(serve, volume):
    bench, errors = serve(Fussy, budgets={"pour": BUDGET}), []
    for ask in (bench.agent.check_execution, bench.agent.submit_execution):
        with pytest.raises(Refusal) as caught:
            ask(bench.request("pour", volume=volume))
        errors.append(caught.value.error)
    assert errors[0] == errors[1]


def test_a_dry_run_goes_on_past_blockers_and_spends_nothing(serve):
    bench = serve(Fussy, approval=["pour"], budgets={"pour": BUDGET})
    bench.hold().release(OSError())
    bench.run("dose")
    estop(bench)
    bench.operator.disable_device("device")
    predicted = bench.agent.check_execution(bench.request("pour", volume=50))
    assert not predicted["ready"]
    assert [blocker["code"] for blocker in predicted["blockers"]] == [
        "estop_engaged",
        "backend_unavailable",
        "device_busy",
        "approval_required",
    ]
    assert "interlocks cannot be read" in predicted["unchecked"][0]
    with refused("invalid_arguments", "is unlucky"):
        bench.agent.check_execution(bench.request("pour", volume=666))
    assert bench.operator.list_approvals()["approvals"] == []
    assert account(bench)["budgets"][0]["remaining"] == 50
    assert not hasattr(bench.driver, "sent"), "it was opened"


def test_an_estop_that_comes_while_a_request_is_being_checked_refuses_it(serve):
    checking, stopped = Event(), Event()

    class Slow(Rig):
        @capability(prepare=lambda self: checking.set() or (stopped.wait() and None))
        def pour(self, run: Run):
            """Pour."""

    bench = serve(Slow)
    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(bench.run, "pour")
        checking.wait()
        assert estop(bench)["confirmed"]
        stopped.set()
        with refused("estop_engaged"):
            submitted.result()
    assert "call" not in bench.trace


def test_the_same_key_gives_the_same_run_whatever_has_happened_since(bench):
    record = bench.agent.run(**keyed(bench, "k", volume=37))
    estop(bench)
    bench.restart_server()
    assert bench.operator.submit_execution(keyed(bench, "k", volume=37)) == record
    with refused("idempotency_conflict") as caught:
        bench.agent.submit_execution(keyed(bench, "k", volume=37.0))
    assert caught.value.details["run_id"] == record["run_id"]
    assert bench.trace.count("call") == 1


def at_once(bench, requests):
    def submit(request):
        barrier.wait()
        try:
            return bench.agent.submit_execution(request)["run_id"]
        except Refusal as refusal:
            return refusal.code

    barrier = Barrier(len(requests))
    with bench.hold(), ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(submit, requests))


@pytest.mark.parametrize("action", ["dose", "transfer"])
def test_concurrent_submissions_of_one_key_make_one_run_and_one_charge(serve, action):
    bench = serve(Guarded, budgets={action: BUDGET})
    (run_id,) = set(at_once(bench, [keyed(bench, "k", action)] * 12))
    assert bench.wait(run_id)["status"] == "succeeded"
    assert bench.trace.count("call") == 1
    assert account(bench)["budgets"][0]["remaining"] == 40


def test_of_concurrent_submissions_to_one_device_one_is_accepted(serve):
    bench = serve(Guarded)
    answers = at_once(bench, [keyed(bench, str(n), "transfer") for n in range(12)])
    assert answers.count("device_busy") == 11
    assert len(until(lambda: events(bench, "run.accepted"))) == 1


def test_concurrent_submissions_that_differ_under_one_key_conflict(serve):
    bench = serve(Guarded)
    answers = at_once(bench, [keyed(bench, "k", "transfer", volume=n + 1) for n in range(12)])
    assert answers.count("idempotency_conflict") == 11


def test_any_driver_can_be_served_for_validation_and_is_never_opened(serve):
    class Dangerous(Guarded):
        risk = "R3"
        modes = ("hardware",)

        def open(self):
            raise AssertionError

    limits = {"transfer": {"volume": {"max": 20}}}
    bench = serve(Dangerous, "schema_validation", limits=limits)
    record = bench.run("transfer", volume=20)
    assert record["result"]["validated_command"]["parameters"] == {"volume": 20}
    assert record["completion_evidence"]["kind"] == "schema_validation"
    assert not record["physical_execution"]
    assert bench.trace == []
    with refused("invalid_arguments"):
        bench.run("transfer", volume=21)
    assert estop(bench)["confirmed"]
