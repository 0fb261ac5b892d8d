import json
import time
from concurrent.futures import ThreadPoolExecutor

from benchgate.api.operation import MAX_COUNTED
from tests.lab.plans.workcell import Pipette, on, pipetting, plan, statuses, volume, workcell
from tests.support.labs import refused, until


def settled(cell, account):
    return cell.agent.get_plan(account["plan_id"], wait_s=25)


def test_each_step_is_an_ordinary_run_in_order(cell):
    steps = (
        pipetting(("a/A1", "b/A1", 30)),
        on("pipette", "carry", plate="b", to="oven"),
        on("oven", "bake"),
    )
    account = cell.agent.submit_plan(plan(*steps), wait_s=25)
    assert (account["status"], account["fraction"], account["remaining_s"]) == ("succeeded", 1, 0)
    runs = cell.agent.list_executions()["runs"]
    assert [step["run_id"] for step in account["steps"]] == [
        run["run_id"] for run in reversed(runs)
    ]
    run = cell.agent.inspect_execution(runs[0]["run_id"])
    assert (run["plan_id"], run["submitted_by"]) == (account["plan_id"], "local-agent")
    assert volume(cell, "oven/b/A1") == 30


def test_the_same_key_gives_the_same_plan_even_at_once_or_after_a_restart(cell):
    work = plan(pipetting(("a/A1", "b/A1", 80)))
    with ThreadPoolExecutor(4) as pool:
        sent = list(
            pool.map(
                lambda _: cell.agent.submit_plan(work, idempotency_key="k", wait_s=25), range(4)
            )
        )
    cell.restart_server()
    sent.append(cell.agent.submit_plan(work, idempotency_key="k"))
    assert {(each["plan_id"], each["status"]) for each in sent} == {
        (sent[0]["plan_id"], "succeeded")
    }
    assert volume(cell, "b/A1") == 80
    with refused("idempotency_conflict", sent[0]["plan_id"]):
        cell.agent.submit_plan(plan({"wait_s": 0}), idempotency_key="k")


def test_independent_steps_run_side_by_side_and_a_join_waits_for_both(cell):
    steps = pipetting(("a/A1", "b/A1", 1), id="slow"), on("oven", "idle", id="quick", after=[])
    with cell.hold("give") as hold:
        account = cell.agent.submit_plan(
            plan(*steps, on("oven-2", "idle", after=["slow", "quick"]))
        )
        hold.wait()
        meanwhile = ["running", "succeeded", "pending"]
        until(lambda: statuses(cell.agent.get_plan(account["plan_id"])) == meanwhile)
    assert settled(cell, account)["status"] == "succeeded"


def test_plans_take_turns_at_a_device_and_wait_for_a_run_that_has_it(cell):
    with cell.hold() as hold:
        cell.agent.submit_execution(on("oven", "idle"))
        hold.wait()
        accounts = [
            cell.agent.submit_plan(plan(*[on("oven", "idle", duration=n)] * 3)) for n in (1, 2)
        ]
    assert [settled(cell, each)["status"] for each in accounts] == ["succeeded"] * 2
    order = [run["effective_arguments"]["duration"] for run in cell.agent.list_executions()["runs"]]
    assert order[::-1] == [0, 1, 2, 1, 2, 1, 2]


def visit(name, oven, *between):
    there = on("pipette", "carry", plate=name, to=oven)
    back = on("pipette", "carry", plate=f"{oven}/{name}", to="pipette")
    return [{"manual": "Start."}, there, *between, back]


def test_a_plan_waits_for_another_to_take_its_plate_out_of_the_way(cell):
    first = cell.agent.submit_plan(plan(*visit("a", "oven", {"manual": "Look."})))
    second = cell.agent.submit_plan(plan(*visit("b", "oven", on("oven", "bake"))))
    assert cell.operator.confirm_step(first["plan_id"], wait_s=25)["status"] == "waiting"
    assert cell.operator.confirm_step(second["plan_id"], wait_s=0.3)["status"] == "running"
    cell.operator.confirm_step(first["plan_id"])
    assert [settled(cell, each)["status"] for each in (first, second)] == ["succeeded"] * 2


def test_two_plans_that_each_need_the_others_place_pause_instead_of_hanging(cell):
    def crossing(name, first, second):
        across = on("pipette", "carry", plate=f"{first}/{name}", to=second)
        steps = visit(name, first, {"manual": "Look."}, across)
        return cell.agent.submit_plan(plan(*steps[:-1]))

    accounts = crossing("a", "oven", "oven-2"), crossing("b", "oven-2", "oven")
    for account in accounts:
        assert cell.operator.confirm_step(account["plan_id"], wait_s=25)["status"] == "waiting"
    for account in accounts:
        cell.operator.confirm_step(account["plan_id"])
    for account in accounts:
        paused = settled(cell, account)
        assert (paused["status"], paused["pause"]["reason"]) == ("paused", "refused")


def test_two_plans_pause_at_a_place_that_nobody_will_clear_however_slow_they_are_to_try(
    cell, monkeypatch
):
    cell.operator.load_labware(device_id="pipette", name="c", type="plate")
    accounts = [cell.agent.submit_plan(plan(*visit(name, "oven"))) for name in "ab"]
    cell.agent.run(**on("pipette", "carry", plate="c", to="oven"))
    monkeypatch.setattr(Pipette, "while_preparing", staticmethod(lambda: time.sleep(0.3)))
    for account in accounts:
        cell.operator.confirm_step(account["plan_id"])
    assert [settled(cell, account)["status"] for account in accounts] == ["paused"] * 2


def test_thousands_of_steps_that_fall_due_at_once_all_finish(cell):
    waits = [{"id": f"w{n}", "wait_s": 0.01, "after": []} for n in range(3000)]
    last = on("oven", "idle", after=[wait["id"] for wait in waits])
    account = cell.agent.submit_plan(plan(*waits, last), wait_s=25)
    assert (account["counts"], cell.trace.count("call")) == ({"succeeded": 3001}, 1)


def test_a_manual_step_waits_for_the_operator_and_then_changes_the_ledger(cell):
    by_hand = {
        "manual": "Put b in the oven, and refill a.",
        "move": {"container_id": "pipette/b", "device_id": "oven"},
        "set": [{"container_id": "pipette/a/A1", "volume_ul": 200}],
    }
    account = cell.agent.submit_plan(plan(by_hand, on("oven", "bake")), wait_s=25)
    assert (account["status"], statuses(account)) == ("waiting", ["waiting", "pending"])
    assert "Put b in the oven" in account["operator_must"][0]
    assert volume(cell, "a/A1") == 100
    with refused("forbidden"):
        cell.agent.confirm_step(account["plan_id"])
    done = cell.operator.confirm_step(account["plan_id"], wait_s=25)
    assert (done["status"], done["steps"][0]["decided_by"]) == ("succeeded", "operator")
    assert volume(cell, "a/A1") == 200
    with refused("confirm_refused"):
        cell.operator.confirm_step(account["plan_id"])


def test_a_manual_step_can_fill_the_plate_that_it_loads(cell):
    by_hand = {
        "manual": "Bring a plate of water.",
        "load": {"device_id": "pipette", "name": "water", "type": "plate"},
        "set": {"container_id": "water", "volume_ul": 50},
    }
    cell.operator.confirm_step(cell.agent.submit_plan(plan(by_hand))["plan_id"])
    assert volume(cell, "water/B3") == 50


def test_a_write_in_a_plan_is_given_the_revision_that_it_meets(cell):
    steps = on("oven", "heat", celsius=30), on("oven", "idle"), on("oven", "heat", celsius=40)
    assert cell.agent.submit_plan(plan(*steps), wait_s=25)["status"] == "succeeded"
    stale = cell.agent.check_plan(plan(on("oven", "heat", celsius=30, expected_revision=0)))
    assert stale["problems"][0]["code"] == "revision_conflict"


def test_cancelling_ends_the_run_in_flight_and_starts_nothing_more(cell):
    with cell.hold("draw") as hold:
        account = cell.agent.submit_plan(plan(pipetting(("a/A1", "b/A1", 10)), on("oven", "idle")))
        hold.wait()
        assert cell.agent.cancel_plan(account["plan_id"])["status"] == "cancel_requested"
    ended = settled(cell, account)
    assert (ended["status"], statuses(ended)) == ("cancelled", ["cancelled", "pending"])
    assert "give" not in cell.trace
    cell.restart_server()
    assert cell.agent.cancel_plan(account["plan_id"]) == ended


def test_one_approval_covers_a_whole_plan_once():
    with workcell(oven={"approval": ["idle"]}) as cell:
        work = plan(on("oven-2", "idle"), on("oven", "idle"), on("oven", "idle"))
        assert cell.agent.check_plan(work)["approvals_needed"] == ["2", "3"]
        with refused("approval_required") as caught:
            cell.agent.submit_plan(work)
        assert cell.trace == []
        assert cell.operator.approve(caught.value.details["approval_id"])["arguments"] == work
        with refused("approval_required"):
            cell.agent.submit_plan(plan(*work["steps"], on("oven", "idle")))
        account = cell.agent.submit_plan(work, wait_s=25)
        assert (account["status"], account["approved_by"]) == ("succeeded", "operator")
        assert (
            cell.agent.inspect_execution(account["steps"][2]["run_id"])["approved_by"] == "operator"
        )
        with refused("approval_required"):
            cell.agent.submit_plan(work)


def test_a_reply_stays_small_and_the_steps_come_in_pages(cell):
    account = cell.agent.submit_plan(plan(*[{"wait_s": 3600}] * 10_000))
    assert len(json.dumps(account)) < 4000
    assert 3600 * 10_000 - 60 < account["remaining_s"] <= 3600 * 10_000
    page = cell.agent.get_plan(account["plan_id"], limit=3, cursor=account["next_cursor"])
    assert [step["id"] for step in page["steps"]] == ["21", "22", "23"]
    assert cell.agent.list_plans()["plans"][0]["step_count"] == 10_000


def test_plans_are_counted_only_so_far_that_a_page_costs_the_same_as_they_grow(cell, monkeypatch):
    for _ in range(3):
        cell.agent.submit_plan(plan({"wait_s": 0}), wait_s=25)
    assert cell.agent.list_plans(limit=1)["total"] == 3
    monkeypatch.setitem(MAX_COUNTED, "plan", 2)
    assert cell.agent.list_plans(limit=1)["total"] is None
