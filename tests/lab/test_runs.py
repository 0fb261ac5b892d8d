"""How runs end, what they hold, and how they are found again."""

import pytest

from benchgate.sdk import Cancelled, Failed, Interrupted, Run, Unknown, capability
from tests.lab.rig import (
    STEPS,
    Moved,
    Rig,
    Stopless,
    account,
    estop,
    event,
    events,
    outcome,
    raising,
    resolve,
    state,
    steps,
    stop_confirmed,
)
from tests.support.labs import refused, until

BROKEN = {
    "mock": ("failed", "backend_error", True),
    "hardware": ("unknown", "backend_error", False),
}
either_mode = pytest.mark.parametrize("mode", ["mock", "hardware"])


def ended(bench, body):
    bench.driver.body = body
    return bench.run("do")


def test_a_run_is_accepted_then_running_then_succeeded(bench):
    with bench.hold() as hold:
        accepted = bench.agent.submit_execution(bench.request("dose"))
        run_id = accepted["run_id"]
        hold.wait()
        assert accepted["status"] == "accepted"
        assert event(bench, "run.running")
        assert bench.agent.get_execution(run_id, 0.01)["status"] == "running"
        assert account(bench)["state"].items() >= {"state": "busy", "active_run_id": run_id}.items()
    record = bench.wait(run_id)
    assert outcome(record) == ("succeeded", None, True)
    assert record["submitted_at"] <= record["started_at"] <= record["finished_at"]
    assert record["completion_evidence"]["physical_completion_verified"]
    assert [(e["kind"], e["actor"]) for e in events(bench, "run.")] == [
        ("run.accepted", "local-agent"),
        ("run.running", "benchgate"),
        ("run.succeeded", "benchgate"),
    ]
    assert bench.agent.get_execution(run_id) == record
    assert state(bench) == "idle"


@pytest.mark.parametrize(
    ("point", "kind"), [("call", "run.accepted"), ("aspirate", "step.started")]
)
def test_the_intent_is_on_disk_before_the_driver_acts(bench, point, kind):
    with bench.hold(point) as hold:
        bench.submit("transfer")
        hold.wait()
        assert events(bench, kind)[-1]["data"].get("name", "call") == point


@either_mode
@pytest.mark.parametrize("says", [None, "release", "hold"])
@pytest.mark.parametrize("status", ["succeeded", "failed", "cancelled", "unknown"])
def test_who_releases_a_device(serve, mode, says, status):
    def body(run):
        run.evidence("seen")
        if says:
            getattr(run, says)()
        bench.agent.cancel_execution(run.run_id)
        until(lambda: run.cancel_requested)
        if status != "succeeded":
            raise {"failed": Failed, "cancelled": Cancelled, "unknown": Unknown}[status]("so")
        return Moved(volume=1)

    bench = serve(mode=mode)
    record = ended(bench, body)
    released = status != "unknown" and (says == "release" if says else mode == "mock")
    assert (record["status"], record["device_released"]) == (status, released)
    assert state(bench) == ("idle" if released else "needs_attention")


@either_mode
@pytest.mark.parametrize(
    "result",
    [
        {"volume": "much"},
        {"volume": float("nan")},
        {"volume": object()},
        [1],
        OSError(),
        SystemExit(),
    ],
    ids=["misfit", "nan", "not json", "not an object", "raises", "exits"],
)
def test_a_broken_call_loses_its_result_and_evidence(serve, mode, result):
    def body(run):
        bench.driver.done(run)
        if isinstance(result, BaseException):
            raise result
        return result

    bench = serve(mode=mode)
    record = ended(bench, body)
    assert outcome(record) == BROKEN[mode]
    assert (record["result"], record["completion_evidence"]["kind"]) == ({}, "none")


@either_mode
def test_success_needs_evidence(serve, mode):
    assert outcome(ended(serve(mode=mode), lambda run: Moved(volume=1))) == BROKEN[mode]


@either_mode
@pytest.mark.parametrize("signal", [Cancelled, Interrupted])
def test_a_cancellation_that_nobody_asked_for_is_a_fault(serve, mode, signal):
    assert outcome(ended(serve(mode=mode), raising(signal()))) == BROKEN[mode]


@pytest.mark.parametrize("mode", ["mock", "official_simulation"])
def test_software_cannot_claim_physical_completion(serve, mode):
    record = ended(
        serve(mode=mode), lambda run: run.evidence("seen", verified=True) or {"volume": 1}
    )
    assert outcome(record) == BROKEN["mock"]
    assert not record["physical_execution"]
    assert not record["completion_evidence"]["physical_completion_verified"]


def test_a_failure_keeps_the_drivers_code_and_details_and_verifies_nothing(bench):
    def body(run):
        bench.driver.done(run)
        raise Failed(ValueError("No tip."), code="no_tip", channel=3)

    record = ended(bench, body)
    assert record["error"] == {"code": "no_tip", "message": "No tip.", "details": {"channel": 3}}
    assert not record["completion_evidence"]["physical_completion_verified"]


def test_an_unknown_run_is_stopped_and_holds_its_device_across_a_restart(bench):
    run_id = ended(bench, raising(Unknown("No answer.")))["run_id"]
    stop_confirmed(bench)
    bench.restart_server()
    assert bench.agent.cancel_execution(run_id)["status"] == "unknown"
    with refused("device_busy", f"benchgate resolve {run_id}") as caught:
        bench.run("dose")
    assert caught.value.details["active_run_id"] == run_id


def test_an_unknown_id_is_refused(bench):
    for ask in ("get_execution", "cancel_execution", "inspect_execution"):
        with refused("unknown_run") as caught:
            bench.agent.call(ask, "nope")
        assert caught.value.details == {"run_id": "nope"}


def test_a_device_without_cancellation_refuses_it_only_while_the_run_is_live(serve):
    class Stubborn(Rig):
        cancellable = False

    bench = serve(Stubborn)
    with bench.hold() as hold:
        run_id = bench.submit("dose")
        hold.wait()
        with refused("cancellation_unsupported"):
            bench.agent.cancel_execution(run_id)
    record = bench.wait(run_id)
    assert record["status"] == "succeeded"
    assert bench.agent.cancel_execution(run_id) == record


def test_a_cancellation_can_be_repeated_and_does_not_latch(bench):
    with bench.hold("aspirate") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        for _ in range(2):
            assert bench.agent.cancel_execution(run_id)["status"] == "cancel_requested"
    assert bench.wait(run_id)["status"] == "cancelled"
    assert [e["actor"] for e in events(bench, "run.cancel_requested")] == ["local-agent"]
    assert account(bench)["latch"] is None


def test_hardware_that_cannot_be_confirmed_stopped_is_not_called_cancelled(serve):
    bench = serve(Stopless)
    with bench.hold("aspirate") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        bench.agent.cancel_execution(run_id)
    assert outcome(bench.wait(run_id)) == ("unknown", "execution_interrupted", False)


@pytest.mark.parametrize(("mode", "says"), [("mock", "hold"), ("hardware", "release")])
def test_an_interruption_keeps_an_earlier_hold_and_voids_an_earlier_release(serve, mode, says):
    def body(run):
        getattr(run, says)()
        bench.agent.cancel_execution(run.run_id)
        run.sleep(60)

    bench = serve(mode=mode)
    assert outcome(ended(bench, body)) == ("cancelled", None, False)


BOUNDARIES = [("call", 0, False), ("return", 3, False)]
BOUNDARIES += [(name, index, True) for index, name in enumerate(STEPS)]
BOUNDARIES += [(f"after {name}", index + 1, False) for index, name in enumerate(STEPS)]
every_boundary = pytest.mark.parametrize(("point", "done", "inside"), BOUNDARIES)


@every_boundary
@pytest.mark.parametrize("how", ["cancel", "estop"])
def test_an_interruption_at_any_boundary_lets_no_later_step_start(bench, how, point, done, inside):
    with bench.hold(point) as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        if how == "cancel":
            bench.agent.cancel_execution(run_id)
        else:
            assert not estop(bench)["confirmed"]
        assert bench.agent.get_execution(run_id)["status"] == "cancel_requested"
    record, sent = bench.wait(run_id), STEPS[: done + inside]
    assert bench.driver.sent == sent
    assert steps(bench.agent, run_id) == ["completed"] * len(sent)
    assert bool(account(bench)["latch"]) == (how == "estop")
    if sent == STEPS:
        assert outcome(record) == ("succeeded", None, True)
    else:
        assert outcome(record) == ("cancelled", "estop_engaged" if how == "estop" else None, False)
        assert record["completion_evidence"]["details"].get("completed_steps", []) == sent
        assert account(bench)["stop"]["confirmed"]


@every_boundary
@pytest.mark.parametrize("crash", ["crash_worker", "restart_server"])
def test_a_crash_at_any_boundary_is_unknown_and_repeats_nothing(bench, crash, point, done, inside):
    request = bench.request("transfer") | {"idempotency_key": "k"}
    with bench.hold(point) as hold:
        run_id = bench.agent.submit_execution(request)["run_id"]
        hold.wait()
        until(lambda: steps(bench.agent, run_id).count("completed") == done)
        getattr(bench, crash)()
        record = bench.wait(run_id)
    assert outcome(record) == ("unknown", "execution_interrupted", False)
    assert steps(bench.agent, run_id) == ["completed"] * done + ["unknown"] * inside
    assert bench.agent.submit_execution(request) == record
    assert resolve(bench, run_id)["status"] == "unknown"
    assert bench.run("dose")["status"] == "succeeded"
    assert bench.driver.sent == ["dose 10"]


def test_at_its_deadline_a_run_is_unknown_fenced_and_stopped(ahead, bench):
    with bench.hold() as hold:
        run_id = bench.submit("hurry")
        hold.wait()
        ahead.monotonic_s = 61
        assert outcome(bench.wait(run_id)) == ("unknown", "deadline_exceeded", False)
        until(lambda: "stop" in bench.trace)
        assert not account(bench)["stop"]["confirmed"]
        assert bench.run("recall")["status"] == "succeeded"
        with refused("resolve_refused", "still running"):
            resolve(bench, run_id)
    stop_confirmed(bench)
    assert bench.driver.sent == []
    assert account(bench)["latch"] is None


def test_a_driver_that_ignores_a_cancellation_is_unknown_and_its_late_result_is_evidence(
    ahead, serve
):
    class Deaf(Rig):
        @capability(deadline_s=60)
        def dose(self, run: Run) -> Moved:
            """Never look for a cancellation."""
            return self.done(run, 10)

    bench = serve(Deaf)
    with bench.hold() as hold:
        run_id = bench.submit("dose")
        hold.wait()
        bench.agent.cancel_execution(run_id)
        ahead.monotonic_s = 61
        assert bench.wait(run_id)["status"] == "unknown"
    event(bench, "run.late_result")
    record = bench.wait(run_id)
    assert (*outcome(record), record["result"]) == ("unknown", "deadline_exceeded", False, {})
    assert record["completion_evidence"]["details"]["late_result"]["result"] == {"volume": 10}


def test_a_restart_leaves_an_overdue_run_as_it_was(ahead, bench):
    with bench.hold() as hold:
        run_id = bench.submit("hurry")
        hold.wait()
        ahead.monotonic_s = 61
        record = bench.wait(run_id)
        assert record["error"]["code"] == "deadline_exceeded"
        bench.restart_server()
    assert bench.wait(run_id) == record


def test_a_read_occupies_nothing_and_an_estop_leaves_it_alone(bench):
    with bench.hold() as hold:
        run_id = bench.submit("weigh")
        hold.wait()
        assert state(bench) == "idle"
        assert estop(bench)["confirmed"]
    record = bench.wait(run_id)
    assert outcome(record) == ("succeeded", None, True)
    assert record["completion_evidence"]["kind"] == "device_observation"


def test_a_read_is_allowed_while_the_device_is_held_and_latched(bench):
    ended(bench, raising(Unknown("No answer.")))
    estop(bench)
    assert bench.run("weigh")["status"] == "succeeded"
    assert state(bench) == "needs_attention"


def test_only_a_read_that_needs_no_link_goes_ahead_of_an_active_run(bench):
    with bench.hold() as hold:
        bench.submit("dose")
        hold.wait()
        assert bench.run("recall")["result"]["volume"] == 2
        with refused("device_busy"):
            bench.run("weigh")


@pytest.mark.parametrize("error", [OSError(), Failed("No."), Unknown("Maybe.")])
def test_a_read_that_breaks_fails_with_no_evidence_and_holds_nothing(bench, error):
    bench.hold().release(error)
    record = bench.run("weigh")
    assert outcome(record) == ("failed", "backend_error", True)
    assert record["completion_evidence"]["kind"] == "none"


def test_a_read_that_a_restart_cuts_short_holds_nothing(bench):
    with bench.hold() as hold:
        run_id = bench.submit("weigh")
        hold.wait()
        bench.restart_server()
    assert outcome(bench.wait(run_id)) == ("failed", "execution_interrupted", True)


@pytest.mark.parametrize("limit", [1, 2, 3, 7, 20])
def test_pages_list_every_run_once_newest_first(serve, limit):
    def listed(**filters):
        page = bench.agent.list_executions(limit=limit, **filters)
        rest = listed(**filters | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        assert len(page["runs"]) == limit if rest else page["next_cursor"] is None
        return [run["run_id"] for run in page["runs"]] + rest

    bench = serve(mode="mock")
    bench.driver.body = raising(Failed("No."))
    past = [bench.run(action)["run_id"] for action in ["dose", "do"] * 3][::-1]
    with bench.hold() as hold:
        live = bench.submit("dose")
        hold.wait()
        assert listed() == listed(device_id="device") == [live, *past]
        assert listed(status="failed", device_id="device") == past[::2]
        assert listed(status="succeeded") == past[1::2]
        assert listed(status="running") == [live]
        assert listed(status="accepted") == []


def test_listing_a_mistyped_device_is_not_an_empty_page(bench):
    with refused("unknown_device", "Did you mean 'device'"):
        bench.agent.list_executions("devise")
