"""One name, one journal, one server."""

import sqlite3
from contextlib import closing

from benchgate import Refusal
from tests.serve.fleet.rig import at_once, events, joined, seen_from
from tests.support.labs import MOCK_PUMP, is_served, refused, until


def copy_of(fleet, lab, devices=MOCK_PUMP):
    """Another folder with the lab's journal as it is now, whether or not the lab is served."""
    twin = fleet.bench(lab.name, devices, folder="twin")
    twin.folder.make_state()
    with closing(sqlite3.connect(lab.folder.journal)) as journal:
        journal.execute("VACUUM INTO ?", [str(twin.folder.journal)])
    return twin


def fault_of(lab):
    """Why it has no place in the fleet. A server that learns this in time does not start."""
    try:
        return lab.agent.list_benches()["fault"] or ""
    except Refusal as refusal:
        return refusal.message


def test_a_name_is_kept_from_another_lab_and_an_old_copy_until_its_bench_is_forgotten(fleet):
    a, b = joined(fleet.bench("a", ""), fleet.bench("b"))
    other, stale = fleet.bench("b", "", folder="other"), copy_of(fleet, b)
    until(lambda: "another server is in the fleet as 'b'" in fault_of(other))
    with refused("invalid_arguments", "still in the fleet"):
        a.operator.forget_bench("b")

    b.agent.run("pump", "pump.dose", {"volume": 1}, idempotency_key="only-the-original-knows")
    until(lambda: fleet.streams(b) == [events(b)])
    original = events(b)
    b.kill_server()
    until(lambda: "belongs to another lab" in fault_of(other))
    other.end()
    until(lambda: "another copy of this lab" in fault_of(stale))

    until(lambda: not seen_from(a)["b"]["reachable"])
    with refused("forbidden"):
        a.agent.forget_bench("b")
    assert a.operator.forget_bench("b")["others"] == []
    joined(a, stale)
    a.agent.run("b:pump", "pump.dose", {"volume": 4})
    assert "dose 4" in stale.sent()
    until(lambda: events(stale) in fleet.streams(stale))
    assert original in fleet.streams(stale)


def test_of_two_copies_that_join_at_once_only_one_gets_the_name(fleet):
    (lab,) = joined(fleet.bench("a", ""))
    lab.operator.shutdown()
    until(lambda: not is_served(lab))
    pair = lab, copy_of(fleet, lab, "")
    for each in pair:
        each.link.cut()
    at_once(fault_of, pair)
    for each in pair:
        each.link.stall()
        each.link.admit()
    until(lambda: all(each.link.down.held for each in pair), "the broker to greet both")
    for each in pair:
        each.link.mend()
    until(lambda: any("fleet.bench" in fault_of(each) for each in pair))
    until(lambda: any(each.agent.list_benches()["joined"] for each in pair))
    assert sorted(each.agent.list_benches()["joined"] for each in pair) == [False, True]
