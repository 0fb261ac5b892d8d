"""Repeats: their rounds, intervals and `until`."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.lab.plans.timed import by_id, carry, timed_cell, work
from tests.lab.plans.workcell import latest, on, pipetting, plan, resume, volume
from tests.support.labs import refused, request, until

READ = on("oven", "read", id="read")


@pytest.fixture
def cell():
    with timed_cell() as bench:
        yield bench


def repeat(times, *steps, id="r", after=None, **more):
    order = {} if after is None else {"after": after}
    return {"id": id, "repeat": {"times": times, "steps": list(steps), **more}} | order


def visit(plate, *steps):
    return carry(plate, "oven"), *steps, carry(f"oven/{plate}", "pipette")


def reads(cell):
    runs = cell.agent.list_executions(limit=1000)["runs"]
    return sum(run["request"]["capability_id"] == "oven.read" for run in runs)


def test_rounds_follow_each_other_and_repeats_nest(cell):
    inner = repeat(2, pipetting(("a/A1", "b/A1", 1), id="p"), id="in")
    account = cell.agent.submit_plan(plan(repeat(3, inner), work(0, id="end")), wait_s=25)
    assert list(by_id(account)) == [
        *(f"r.{outer}.in.{inner}.p" for outer in (1, 2, 3) for inner in (1, 2)),
        "end",
    ]
    assert (account["status"], volume(cell, "b/A1")) == ("succeeded", 106)


def test_an_interval_is_from_start_to_start():
    with timed_cell(speed=2000) as cell:
        rounds = plan(repeat(4, work(400, id="w"), every_s=600))
        assert cell.agent.check_plan(rounds)["estimated_s"] == 3 * 600 + 400
        account = cell.agent.submit_plan(rounds, wait_s=25)
    began = [datetime.fromisoformat(by_id(account)[f"r.{n}.w"]["started_at"]) for n in (1, 2, 3, 4)]
    assert all((b - a).total_seconds() > 0.25 for a, b in pairwise(began))
    assert (account["status"], account["caveat"]) == ("succeeded", None)


def test_a_round_that_is_longer_than_its_interval_is_refused(cell):
    with refused("window_unkeepable", "r.2.w"):
        cell.agent.submit_plan(plan(repeat(2, work(700, id="w"), every_s=600)))


def test_two_repeats_on_one_device_are_staggered(cell):
    both = [repeat(3, work(250, id="w"), id=name, after=[], every_s=600) for name in "xy"]
    forecast = cell.agent.check_plan(plan(*both))
    at = {step["step_id"]: step["start_s"] for step in forecast["schedule"]}
    assert forecast["ok"]
    for name in "xy":
        gaps = [at[f"{name}.{n + 1}.w"] - at[f"{name}.{n}.w"] for n in (1, 2)]
        assert all(540 <= gap <= 660 for gap in gaps)


@pytest.mark.parametrize("condition", [{"wells": "A1"}, {"field": "count"}])
def test_until_ends_the_repeat_and_the_plan_goes_on_at_once(cell, condition):
    rounds = repeat(50, READ, every_s=0.05, until=condition | {"at_least": 3})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds, work(0)), wait_s=25)
    assert (account["status"], account["fraction"], reads(cell)) == ("succeeded", 1, 3)
    assert account["counts"]["not_needed"] == 47 * 3
    assert "step" not in (account["caveat"] or "")


def test_an_until_that_never_holds_is_in_the_caveat(cell):
    rounds = repeat(2, READ, until={"wells": "A1:A2", "at_least": 9})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds), wait_s=25)
    assert account["caveat"] == (
        "step r.2.until: the repeat ran out of rounds before the mean of A1:A2 is at least 9: "
        "it ended at 1"
    )


def test_an_until_with_a_value_missing_pauses_the_plan(cell):
    rounds = repeat(2, READ, until={"wells": "A1:B1", "at_least": 1})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds), wait_s=25)
    assert account["status"] == "paused"
    assert "no number for B1" in account["pause"]["message"]


def test_rounds_survive_restarts_and_none_is_done_twice(cell):
    body = pipetting(("b/A1", "c/A1", 1)), READ, {"manual": "Look."}
    rounds = repeat(9, *body, until={"field": "count", "at_least": 2})
    account = cell.agent.submit_plan(
        plan(carry("a", "oven"), rounds, {"manual": "End."}), wait_s=25
    )
    cell.restart_server()  # The oven starts counting again, so two more rounds are needed.
    resume(cell, account)
    for _ in range(3):
        cell.operator.confirm_step(account["plan_id"], wait_s=25)
    cell.restart_server()
    assert [step["summary"] for step in resume(cell, account)["current"]] == ["End."]
    assert (volume(cell, "c/A1"), reads(cell)) == (103, 3)


def test_steps_that_are_not_needed_keep_other_branches_in_order(cell):
    rounds = repeat(3, READ, until={"wells": "A1", "at_least": 1})
    other = {"manual": "Go.", "after": [], "id": "go"}, work(0, id="other")
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds, work(0, id="last"), *other))
    until(lambda: latest(cell, account)["status"] == "waiting")
    assert cell.operator.confirm_step(account["plan_id"], wait_s=25)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        (repeat(101, repeat(100, {"wait_s": 0})), "limit_exceeded", "10,000 steps"),
        (repeat(2, {"wait": 1}), "invalid_arguments", r"repeat.steps\[0\]: unknown key 'wait'"),
        (repeat(2, work(0, after="x")), "invalid_arguments", "no step has the id 'x'"),
        (repeat(2, READ, until={}), "invalid_arguments", "at_least or at_most"),
        (repeat(2, work(0), until={"at_most": 1}), "invalid_arguments", "reads a plate"),
        (repeat(2, work(0), after="r"), "invalid_arguments", "wait for each other"),
        ({"wait_s": 1, "discard_beads": True}, "invalid_arguments", "only a step on a device"),
        ({"method": "nothing"}, "unknown_method", "nothing"),
    ],
)
def test_a_repeat_that_is_badly_written_is_refused_with_the_cause(cell, step, code, words):
    with refused(code, words):
        cell.agent.submit_plan(plan(step))


def test_nesting_has_a_limit(cell):
    step = {"wait_s": 0}
    for _ in range(6):
        step = repeat(1, step)
    with refused("limit_exceeded", "5 deep"):
        cell.agent.check_plan(plan(step))


def test_a_step_after_a_repeat_that_ended_early_uses_the_last_reading_that_was_made(cell):
    inner = repeat(3, READ, id="in", until={"wells": "A1", "at_least": 1})
    outer = repeat(3, inner, until={"wells": "A1", "at_least": 2})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), outer), wait_s=25)
    assert (account["status"], account["caveat"], reads(cell)) == ("succeeded", None, 2)


def test_an_until_that_holds_leaves_an_operators_choices_on_record(cell):
    rounds = repeat(2, {"manual": "Look."}, READ, until={"wells": "A1", "at_least": 1})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds), wait_s=25)
    cell.agent.pause_plan(account["plan_id"])
    resume(cell, account, "done", step_id="r.2.1")
    ended = cell.operator.confirm_step(account["plan_id"], wait_s=25)
    assert [by_id(ended)[i]["status"] for i in ("r.2.1", "r.2.read")] == [
        "done_by_hand",
        "not_needed",
    ]


def test_an_until_that_is_done_by_hand_says_that_the_repeat_goes_on(cell):
    rounds = repeat(2, READ, until={"wells": "A1:B1", "at_least": 1})
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds), wait_s=25)
    with refused("resume_refused", "does not end the repeat"):
        resume(cell, account, "done")


def test_an_until_on_wells_that_the_plate_lacks_is_refused_before_anything_moves(cell):
    rounds = repeat(2, READ, until={"wells": "H12", "at_least": 1})
    with refused("precondition_unmet", "H12"):
        cell.agent.submit_plan(plan(carry("a", "oven"), rounds))


def test_an_until_on_values_that_are_not_by_well_pauses_the_plan(cell):
    rounds = repeat(2, on("oven", "trace"), until={"at_least": 1})
    account = cell.agent.submit_plan(plan(rounds), wait_s=25)
    assert (account["status"], by_id(account)["r.1.until"]["status"]) == ("paused", "refused")


def test_a_step_after_a_repeat_that_ended_early_does_not_wait_for_another_plates_rounds(cell):
    def grow(name, goal):
        until = {"wells": "A1", "at_least": goal}
        return repeat(4, *visit(name, READ), id=name, after=[], every_s=600, until=until)

    induce = pipetting(("a/A1", "a/A2", 1), id="induce") | {"within_s": 120}
    account = cell.agent.submit_plan(plan(grow("a", 1), induce, grow("b", 99)))
    until(lambda: volume(cell, "a/A2") == 101)
    assert latest(cell, account)["overruns"] == []


def test_plates_still_take_turns_when_a_repeat_between_them_ends_early(cell):
    def grow(name, goal):
        return repeat(
            3, *visit(name, READ), id=name, after=[], until={"wells": "A1", "at_least": goal}
        )

    account = cell.agent.submit_plan(plan(grow("a", 99), grow("b", 1), grow("c", 99)), wait_s=25)
    assert (account["status"], reads(cell)) == ("succeeded", 3 + 1 + 3)


@pytest.mark.parametrize(
    ("where", "step_id"),
    [("server_steps.ServerStep._check", "r.1.until"), ("runner.key_for", "r.1.read")],
)
def test_a_fault_of_our_own_pauses_the_plan(cell, monkeypatch, caplog, where, step_id):
    cell.agent.submit_execution(carry("a", "oven"), wait_s=25)
    rounds = repeat(2, READ, until={"wells": "A1", "at_least": 1})
    with monkeypatch.context() as patch:
        patch.setattr(f"benchgate.lab.plans.{where}", lambda *_: 1 / 0)
        account = cell.agent.submit_plan(plan(rounds), wait_s=25)
    assert (account["status"], account["pause"]["step_id"]) == ("paused", step_id)
    assert by_id(account)[step_id]["error"].startswith("internal_error")
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
    assert (resume(cell, account, "retry")["status"], reads(cell)) == ("succeeded", 1)


def test_the_device_that_a_window_needs_is_kept_free_in_case_a_repeat_ends_early():
    rounds = repeat(3, READ, every_s=600, until={"wells": "A1", "at_least": 2})
    quench, long = work(1, "oven-2", "quench", within_s=200), work(1000, "oven-2", "long", [])
    with timed_cell(speed=500) as cell:
        whole = plan(long, carry("a", "oven", after=[]), rounds, quench)
        account = cell.agent.submit_plan(whole, wait_s=25)
    assert (account["status"], account["caveat"]) == ("succeeded", None)


def test_other_work_is_kept_off_that_device_too(cell):
    rounds = repeat(3, READ, every_s=600, until={"wells": "A1", "at_least": 2})
    quench = work(1, "oven-2", "quench", within_s=200)
    account = cell.agent.submit_plan(plan(carry("a", "oven"), rounds, quench))
    until(lambda: by_id(latest(cell, account))["r.1.until"]["status"] == "succeeded")
    with refused("device_busy", "Step quench of plan"):
        cell.agent.submit_execution(request("oven-2", "oven.work", duration=1000))
    assert cell.agent.run("oven-2", "oven.work", {"duration": 0})["status"] == "succeeded"


def test_a_plate_whose_repeat_ends_early_does_not_wait_for_the_rounds_of_another():
    enough = {"field": "count", "reading": "read", "at_least": 1}
    early = repeat(4, *visit("a", READ), id="a", after=[], every_s=600, until=enough)
    there, last, back = visit("a", on("oven", "read", id="last"))
    other = repeat(4, *visit("b", READ), id="b", after=[], every_s=600)
    with timed_cell(speed=500) as cell:
        whole = plan(other, early, there | {"within_s": 300}, last, back)
        account = cell.agent.submit_plan(whole, wait_s=25)
    assert (account["status"], account["caveat"]) == ("succeeded", None), account["pause"]


def test_plates_that_take_turns_all_finish_although_their_repeats_end_early():
    steps = []
    for plate, count in ("c", 1), ("b", 1), ("a", 3):
        enough = {"field": "count", "reading": "read", "at_least": count}
        body = visit(plate, READ, work(40))
        steps += repeat(4, *body, id=plate, after=[], every_s=600, until=enough), *visit(plate)
    with timed_cell(speed=1000) as cell:
        assert cell.agent.submit_plan(plan(*steps), wait_s=25)["status"] == "succeeded"


def test_a_window_that_an_early_end_would_break_is_refused(cell):
    rounds = repeat(3, READ, every_s=600, until={"wells": "A1", "at_least": 2})
    first = {"wait_s": 900, "after": []}, pipetting(("b/A1", "c/A1", 1), id="first")
    quench = pipetting(("b/A2", "c/A2", 1), id="quench") | {"after": "r", "within_s": 60}
    opening = carry("a", "oven") | {"after": []}
    timed = plan(opening | {"within_s": 1}, rounds | {"within_s": 1}, *first, quench)
    with refused("window_unkeepable", r"quench \(if r.1.until holds\).*first") as caught:
        cell.agent.submit_plan(timed)
    assert caught.value.details["problems"][0]["step_id"] == "quench"
