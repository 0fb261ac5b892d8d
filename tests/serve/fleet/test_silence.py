"""What a caller is told when a link fails, and what then becomes of its request."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchgate.journal.backups import back_up, restore
from tests.serve.fleet.rig import events, joined, seen_from
from tests.support.journals import delete, tables
from tests.support.labs import dose, refused, until
from tests.support.wire import http


@pytest.fixture
def meanwhile():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def doses(lab, label):
    return lab.sent().count(f"dose 10 {label}")


def test_a_bench_that_cannot_be_reached_is_unavailable_and_nothing_waits_for_it(trio):
    a, b, c = trio
    c.link.cut()
    until(lambda: not seen_from(a)["c"]["reachable"])
    seen_at = seen_from(a)["c"]["last_seen_at"]
    states = {device["device_id"]: device["state"] for device in a.agent.list_devices()}
    assert (states["b:pump"]["state"], states["c:pump"]["state"]) == ("idle", "unavailable")
    assert seen_at in states["c:pump"]["availability_message"]
    with refused("bench_unreachable", "Nothing was sent") as caught:
        a.agent.submit_execution(dose(label="away", device_id="c:pump"))
    assert caught.value.details == {"bench": "c", "last_seen_at": seen_at}

    run_id = c.agent.run("pump", "pump.dose", {"volume": 1})["run_id"]
    with refused("bench_unreachable"):  # And not that there is no such run.
        b.agent.get_execution(run_id)
    c.link.mend()
    joined(*trio)
    assert a.agent.run("c:pump", "pump.dose", {"volume": 1})["status"] == "succeeded"
    assert doses(c, "away") == 0


def test_a_request_that_a_stalled_link_delivers_late_is_not_started(trio):
    a, b, _ = trio
    before = len(events(b, "refused"))
    a.link.up.hold()
    with refused("outcome_unknown"):
        a.agent.submit_execution(dose(label="late", device_id="b:pump"))
    a.link.mend()
    (refusal,) = until(lambda: events(b, "refused")[before:], "the request to arrive")
    assert "too late" in refusal["data"]["message"]
    assert doses(b, "late") == 0


def test_settle_finds_what_began_and_voids_what_did_not_also_across_restarts(trio, meanwhile):
    a, b, _ = trio
    plan = {"name": "lost", "steps": [dose(label="planned", device_id="b:pump")]}
    with http(a) as one, http(a) as two, http(a) as three:
        a.link.down.hold()
        ran = meanwhile(
            one.error, "submit_execution", request=dose(label="ran", device_id="b:pump")
        )
        until(lambda: doses(b, "ran"))
        planned = meanwhile(two.error, "submit_plan", plan=plan)
        until(lambda: doses(b, "planned"))
        a.link.up.hold()
        lost = meanwhile(
            three.error, "submit_execution", request=dose(label="lost", device_id="b:pump")
        )
        until(lambda: b'"lost"' in a.link.up.held)
        a.link.cut()
        errors = [each.result() for each in (ran, planned, lost)]
    assert {error["code"] for error in errors} == {"outcome_unknown"}
    keys = [(e["details"]["device_id"], e["details"]["idempotency_key"]) for e in errors]
    with refused("bench_unreachable"):
        a.agent.settle(*keys[0])

    a.link.mend()
    joined(*trio)
    ran, planned, lost = settled = [a.agent.settle(*key) for key in keys]
    assert [each["outcome"] for each in settled] == ["started", "started", "voided"]
    assert ran["run"]["request"]["arguments"]["label"] == "ran"
    assert a.agent.get_plan(planned["plan_id"], wait_s=25)["status"] == "succeeded"

    b.kill_server()
    joined(b)
    until(lambda: all(device["state"]["available"] for device in a.agent.list_devices()))
    with refused("key_voided"):
        a.agent.submit_execution(dose(10, keys[2][1], "b:pump", label="lost"))
    with refused("key_voided"):
        a.agent.submit_plan(plan, keys[2][1])
    assert [a.agent.settle(*key) for key in keys] == settled
    assert [doses(b, label) for label in ("ran", "planned", "lost")] == [1, 1, 0]


def test_a_request_that_waits_for_approval_cannot_start_once_its_key_is_void(trio, meanwhile):
    a, b, c = trio
    asked = dose(11, "waiting", "b:gated")
    waiting = meanwhile(a.client().submit_execution, asked, 25)
    (approval,) = until(
        lambda: [p for p in b.agent.list_approvals()["approvals"] if p["arguments"]["volume"] == 11]
    )
    assert c.agent.settle("b:gated", "waiting")["outcome"] == "voided"
    b.operator.approve(approval["approval_id"])
    with refused("key_voided"):
        waiting.result()
    assert "dose 11" not in b.sent("gated")


def test_a_retry_by_the_client_does_not_hide_that_the_first_attempt_may_have_acted(trio, meanwhile):
    a, b, _ = trio
    a.link.down.hold()
    sending = meanwhile(a.client().submit_execution, dose(label="once", device_id="b:pump"))
    until(lambda: doses(b, "once"))
    a.kill_server()  # The client starts another, which cannot reach the broker.
    a.link.cut()
    with refused("outcome_unknown"):
        sending.result()


def test_a_request_is_compressed_for_the_broker_or_refused_for_its_size(trio):
    a, _, _ = trio
    assert a.agent.check_execution(dose(label="x" * 2_000_000, device_id="b:pump"))["ready"]
    noise = base64.b64encode(random.Random(1).randbytes(1_200_000)).decode()
    with refused("limit_exceeded", "larger than the broker takes"):
        a.agent.submit_execution(dose(label=noise, device_id="b:pump"))


def test_work_with_no_key_reaches_a_bench_that_has_lost_its_keys(fleet, tmp_path):
    a, b = fleet.bench("a"), fleet.bench("b")
    joined(a, b)
    back_up(b.folder, tmp_path / "b.zip")
    b.kill_server()
    delete(b.folder.journal, tables(b))
    restore(b.folder, tmp_path / "b.zip")
    joined(a, b)
    with http(a) as keyless:
        keyless.data("submit_execution", request=dose(label="bare", device_id="b:pump"), wait_s=25)
    a.agent.run(**dose(label="client", device_id="b:pump"))
    assert (doses(b, "bare"), doses(b, "client")) == (1, 1)
