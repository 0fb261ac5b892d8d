"""One name, one journal, one server."""

import shutil

from benchgate import Refusal
from tests.serve.fleet.rig import at_once, events, joined, seen_from
from tests.support.labs import is_served, refused, until


def shut_down(lab):
    lab.operator.shutdown()
    until(lambda: not is_served(lab))


def copy_of(fleet, lab):
    twin = fleet.bench(lab.name, folder="twin")
    shutil.copytree(lab.folder.journal.parent, twin.folder.journal.parent)
    return twin


def fault_of(lab):
    """Why it has no place in the fleet. A server that learns this in time does not start."""
    try:
        return lab.agent.list_benches()["fault"] or ""
    except Refusal as refusal:
        return refusal.message


def test_a_name_stays_its_labs_until_an_operator_forgets_the_bench(fleet):
    a, b = joined(fleet.bench("a"), fleet.bench("b"))
    other = fleet.bench("b", folder="other")
    until(lambda: "another server is in the fleet as 'b'" in fault_of(other))
    with refused("invalid_arguments", "still in the fleet"):
        a.operator.forget_bench("b")
    shut_down(b)
    until(lambda: "belongs to another lab" in fault_of(other))

    until(lambda: not seen_from(a)["b"]["reachable"])
    with refused("forbidden"):
        a.agent.forget_bench("b")
    assert a.operator.forget_bench("b")["others"] == []
    joined(a, other)
    a.agent.run("b:pump", "pump.dose", {"volume": 4})
    assert "dose 4" in other.sent()


def test_of_two_copies_that_join_at_once_only_one_gets_the_name(fleet):
    (lab,) = joined(fleet.bench("a"))
    shut_down(lab)
    pair = lab, copy_of(fleet, lab)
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


def test_an_out_of_date_copy_cannot_take_the_name_and_once_it_may_has_its_own_stream(fleet):
    a, b = joined(fleet.bench("a"), fleet.bench("b"))
    shut_down(b)
    stale = copy_of(fleet, b)
    b.agent.run("pump", "pump.dose", {"volume": 1}, idempotency_key="only-the-original-knows")
    until(lambda: fleet.streams(b) == [events(b)])
    original = events(b)
    b.kill_server()
    until(lambda: "another copy of this lab" in fault_of(stale))

    until(lambda: not seen_from(a)["b"]["reachable"])
    a.operator.forget_bench("b")
    joined(a, stale)
    until(lambda: events(stale) in fleet.streams(stale))
    assert original in fleet.streams(stale)
