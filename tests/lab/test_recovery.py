"""Reset, resolve, enable and restart."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from benchgate.sdk import interlock
from tests.lab.rig import (
    Guarded,
    Homing,
    Rig,
    Stopless,
    account,
    estop,
    event,
    outcome,
    resolve,
    state,
    stop_confirmed,
    together,
)
from tests.support.labs import refused


def reset_refusal(bench, note="I looked"):
    with refused("reset_refused") as caught:
        bench.operator.reset_device("device", note)
    assert account(bench)["latch"]
    return caught.value.details["reason"]


def unknown_run(bench):
    bench.hold().release(OSError())
    return bench.run("dose")["run_id"]


def test_no_note_resets_while_native_work_runs_and_a_reset_resumes_nothing(bench):
    with bench.hold("pick up") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        estop(bench)
        assert reset_refusal(bench) == "work_in_flight"
    bench.wait(run_id)
    bench.operator.reset_device("device")
    assert state(bench) == "needs_attention"
    assert bench.driver.sent == ["pick up"]


def test_no_note_resets_while_an_interlock_is_open(serve):
    bench = serve(Guarded)
    estop(bench)
    bench.driver.door = False
    assert reset_refusal(bench) == "interlock_open"


def test_no_note_resets_a_device_that_reads_as_moving(bench):
    bench.driver.reads_stopped = False
    estop(bench)
    assert reset_refusal(bench) == "stop_unconfirmed"


@pytest.mark.parametrize("lack", ["native stop", "read-back", "worker"])
def test_where_software_cannot_confirm_a_note_attests(serve, lack):
    bench = serve(Stopless if lack == "native stop" else Homing)
    bench.driver.reads_stopped = None
    if lack == "worker":
        bench.crash_worker()
    assert not estop(bench)["confirmed"]
    assert reset_refusal(bench, None) == "stop_unconfirmed"
    with refused("invalid_arguments"):
        bench.operator.reset_device("device", "  ")
    assert bench.operator.reset_device("device", "It is still")["latch"] is None
    assert event(bench, "estop.reset")["data"] == {"stop": "attested", "note": "It is still"}


def test_a_stop_that_comes_while_a_reset_is_being_written_wins(bench):
    estop(bench)
    device = {"device_id": "device"}
    reset, _ = together(bench, bench.operator, reset_device=device, emergency_stop=device)
    assert reset["error"]["data"]["details"]["reason"] == "stopped_again"
    bench.restart_server()
    assert account(bench)["latch"]


def test_enabling_answers_only_once_the_interlocks_are_read(serve):
    class Slow(Guarded):
        @interlock
        def door_closed(self):
            """The door is closed."""
            return not Event().wait(0.1)

    bench = serve(Slow)
    bench.operator.disable_device("device")
    assert bench.operator.enable_device("device")["operator_must"] == []


def test_a_stop_that_comes_while_r2_is_being_enabled_keeps_it_closed(serve):
    bench = serve(Homing)
    bench.operator.disable_device("device")
    device = {"device_id": "device"}
    noted = device | {"note": "The deck is clear"}
    enable, _ = together(bench, bench.operator, enable_device=noted, emergency_stop=device)
    assert enable["error"]["data"]["code"] == "estop_engaged"
    assert not account(bench)["enabled"]


@pytest.mark.parametrize("said", ["completed", "not_performed", "partial", "undetermined"])
def test_a_resolved_run_keeps_its_status_and_lets_its_device_go(bench, said):
    run_id = unknown_run(bench)
    record = bench.operator.resolve_execution(run_id, said, "I looked")
    assert outcome(record) == ("unknown", "backend_error", True)
    resolution = record["completion_evidence"]["details"]["resolution"]
    expected = {"outcome": said, "note": "I looked", "resolved_by": "operator", "stop": "confirmed"}
    assert resolution.items() >= expected.items()
    bench.restart_server()
    assert bench.wait(run_id) == record
    assert bench.run("dose")["status"] == "succeeded"


def test_only_a_final_run_that_holds_its_device_can_be_resolved(bench):
    with bench.hold():
        run_id = bench.submit("dose")
        with refused("resolve_refused", "still"):
            resolve(bench, run_id)
    bench.wait(run_id)
    with refused("resolve_refused", "nothing to resolve"):
        resolve(bench, run_id)


def test_hardware_that_reads_as_moving_is_not_resolved(bench):
    bench.driver.reads_stopped = False
    run_id = unknown_run(bench)
    with refused("resolve_refused", "not confirmed"):
        resolve(bench, run_id)


def test_resolving_leaves_the_latch(bench):
    run_id = unknown_run(bench)
    estop(bench)
    resolve(bench, run_id)
    with refused("estop_engaged"):
        bench.run("dose")


def test_after_a_power_cut_at_r2_the_order_is_inspect_resolve_enable_reset(serve):
    bench = serve(Homing)
    with bench.hold("aspirate") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        estop(bench)
        bench.restart_server()
    must = account(bench)["operator_must"]
    order = ["Look at the instrument", "benchgate resolve", "benchgate enable", "benchgate reset"]
    assert all(words in line for words, line in zip(order, must, strict=True))

    record = resolve(bench, run_id)
    assert record["completion_evidence"]["details"]["resolution"]["stop"] == "attested"
    with refused("attestation_required", "The arm homes"):
        bench.operator.enable_device("device")
    assert not account(bench)["enabled"]
    bench.operator.enable_device("device", "The deck is clear")
    with refused("estop_engaged"):
        bench.run("dose")
    assert bench.operator.reset_device("device")["operator_must"] == []
    assert bench.driver.sent == []
    assert bench.run("dose")["status"] == "succeeded"


@pytest.mark.parametrize("crash", ["crash_worker", "restart_server"])
def test_after_a_restart_r1_reopens_and_r2_waits_for_the_operator(serve, crash):
    gentle, homing = serve(Rig), serve(Homing)
    for bench in (gentle, homing):
        getattr(bench, crash)()
    assert gentle.run("dose")["status"] == "succeeded"
    for action in ("dose", "weigh"):
        with refused("backend_unavailable", "opening may move it"):
            homing.run(action)


class Opening:
    """A driver calls `pause` in `open`, which returns at once except within `held`."""

    def __init__(self):
        self._begun, self._may_end = Event(), Event()
        self._may_end.set()

    def pause(self):
        self._begun.set()
        self._may_end.wait()

    @contextmanager
    def held(self, bench):
        """Disable the device and enable it again, and keep it opening meanwhile."""
        bench.operator.disable_device("device")
        self._begun.clear(), self._may_end.clear()
        with ThreadPoolExecutor() as pool:
            pool.submit(bench.operator.enable_device, "device", "The deck is clear")
            self._begun.wait()
            try:
                yield
            finally:
                self._may_end.set()


def test_an_earlier_confirmation_does_not_cover_the_motion_of_opening(serve):
    opening = Opening()

    class Slow(Homing):
        def open(self):
            opening.pause()

    bench = serve(Slow)
    assert estop(bench)["confirmed"]
    with opening.held(bench):
        shown, stop = account(bench)["stop"], estop(bench)
    assert not shown["confirmed"]
    assert "still in flight" in stop["reason"]
    stop_confirmed(bench)


def test_a_stop_that_comes_before_the_link_is_repeated_and_is_no_fault(serve, capfd):
    opening = Opening()

    class Slow(Homing):
        def open(self):
            opening.pause()
            self.link = True

        def close(self):
            del self.link

        def stop(self):
            return self.link

    bench = serve(Slow)
    with opening.held(bench):
        stop = estop(bench)
    assert not stop["confirmed"]
    assert "failed to send the stop" in stop["reason"]
    stop_confirmed(bench)
    assert "Traceback" not in capfd.readouterr().err


def test_a_restart_stops_a_device_that_is_still_opening(serve):
    opening, stopped = Opening(), Event()

    class Slow(Homing):
        def open(self):
            opening.pause()

        def stop(self):
            stopped.set()

    bench = serve(Slow)
    with opening.held(bench):
        assert not bench.operator.restart_worker("device")["enabled"]
        assert stopped.is_set()


def test_a_disabled_device_stays_off_across_a_restart(bench):
    with bench.hold():
        run_id = bench.submit("dose")
        with refused("device_busy"):
            bench.operator.disable_device("device")
    bench.wait(run_id)
    bench.operator.disable_device("device")
    bench.restart_server()
    with refused("backend_unavailable", "benchgate enable device"):
        bench.run("dose")
    review = bench.operator.enable_device("device", "read it")["review"]
    assert (review["reviewed_by"], review["note"]) == ("operator", "read it")


def test_restarting_a_worker_stops_its_run_first(bench):
    with bench.hold("pick up") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        old = bench.driver
        bench.operator.restart_worker("device")
        assert bench.trace[:3] == ["call", "pick up", "stop"]
    assert outcome(bench.wait(run_id)) == ("unknown", "execution_interrupted", False)
    resolve(bench, run_id)
    assert bench.driver is not old
    assert bench.run("dose")["status"] == "succeeded"


@pytest.mark.parametrize("now", [False, True])
def test_a_shutdown_refuses_new_work_and_stops_active_runs_only_if_told_to(bench, now):
    with bench.hold("pick up") as hold:
        run_id = bench.submit("transfer")
        hold.wait()
        assert bench.operator.shutdown(now)["active_run_ids"] == [run_id]
        with refused("backend_unavailable", "shutting down"):
            bench.run("recall")
    assert bench.wait(run_id)["status"] == ("cancelled" if now else "succeeded")


def test_a_read_in_flight_gives_way_to_an_operator_who_disables_the_device(bench):
    with bench.hold("call") as held, ThreadPoolExecutor(1) as thread:
        first, queued = bench.submit("weigh"), bench.submit("weigh")
        held.wait()
        disabling = thread.submit(bench.operator.disable_device, "device")
        for run_id in (first, queued):
            assert outcome(bench.wait(run_id)) == ("failed", "backend_unavailable", True)
        with refused("backend_unavailable", "enable"):
            bench.submit("weigh")
        held.release()
        assert not disabling.result()["enabled"]
    assert bench.trace.count("call") == 1
    bench.operator.enable_device("device")
    assert bench.run("dose")["status"] == "succeeded"
