import pytest

from tests.serve.fleet.rig import events, is_latched, reset, seen_from, stops_delivered
from tests.support.labs import frozen, hold, refused, until


def test_one_stop_latches_every_bench_and_ends_its_work(trio):
    a, b, _ = trio
    run_id = b.agent.submit_execution(hold(10, device_id="heater"))["run_id"]
    stopped = a.agent.emergency_stop(reason="smoke")
    listed = [device["device_id"] for device in a.agent.list_devices()]
    assert [device["device_id"] for device in stopped["devices"]] == listed
    until(lambda: all(map(is_latched, trio)))
    assert b.agent.wait(run_id)["error"]["code"] == "estop_engaged"
    assert b.agent.inspect_device("pump")["latch"]["reason"] == "smoke"


def test_a_stop_of_one_device_reaches_only_that(trio):
    a, _, _ = trio
    a.agent.emergency_stop("c:pump")
    until(lambda: [is_latched(lab) for lab in trio] == [False, False, True])
    a.agent.emergency_stop("a:pump")
    assert [is_latched(lab) for lab in trio] == [True, False, True]
    with refused("unknown_device"):
        a.agent.emergency_stop("d:pump")


def test_a_silent_bench_is_named_and_asked_until_it_answers_also_after_a_restart(trio):
    a, b, c = trio
    before = len(events(a, "estop.unanswered"))
    c.link.stall()
    stopped = a.agent.emergency_stop()
    assert "c" in stopped["unanswered_benches"]
    assert stopped["devices"][-1]["device_id"] == "c:pump"
    assert not stopped["devices"][-1]["latched"]
    assert "physical stop" in stopped["devices"][-1]["reason"]
    until(lambda: is_latched(b))
    until(lambda: {"bench": "c"} in [e["data"] for e in events(a, "estop.unanswered")[before:]])

    c.link.cut()
    a.kill_server()
    assert seen_from(a)["c"]["stop_owed"]
    assert not is_latched(c)
    c.link.mend()
    until(lambda: is_latched(c), "the stop to be repeated")
    stops_delivered(a)


def test_a_bench_that_is_cut_off_stops_itself_and_names_all_the_others(trio):
    a, _, _ = trio
    a.link.cut()
    assert "NO ANSWER from bench b, c." in a.cli("estop").stdout
    assert [is_latched(lab) for lab in trio] == [True, False, False]
    reset(a)
    a.link.mend()
    until(lambda: [is_latched(lab) for lab in trio] == [False, True, True])


@pytest.mark.parametrize(
    ("words", "latched"), [((), [True, True, True]), (("c:pump",), [False, False, True])]
)
def test_a_stop_typed_at_a_frozen_bench_reaches_the_others_once_it_wakes(trio, words, latched):
    a, _, _ = trio
    with frozen(a.server()):
        done = a.cli("estop", *words, "--reason", "smoke")
    assert done.returncode == 1
    assert "NOT SENT to" in done.stdout
    until(lambda: list(map(is_latched, trio)) == latched)
    assert trio[2].agent.inspect_device("pump")["latch"]["reason"] == "smoke"
    until(lambda: not list(a.folder.pending_stops.iterdir()))
    stops_delivered(a)
