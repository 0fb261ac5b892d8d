import time
from datetime import datetime

import pytest

from benchgate.lab.plans.record import PlanRecord
from benchgate.worker.call import DriverCall
from tests.lab.plans.timed import by_id, carry, timed_cell, work
from tests.lab.plans.workcell import latest, on, pipetting, plan, resume, volume
from tests.lab.rig import event, events
from tests.support.labs import refused, until


@pytest.fixture
def fast():
    with timed_cell(speed=2000) as bench:
        yield bench


@pytest.fixture
def slow():
    with timed_cell() as bench:
        yield bench


def assay(name):
    """A minute in the oven, ten outside it, and then promptly another in it."""
    return [
        work(60, id=f"{name}-start", after=[]),
        {"wait_s": 600},
        work(60, id=f"{name}-stop", within_s=10),
    ]


def starts(forecast):
    return {step["step_id"]: step["start_s"] for step in forecast["schedule"]}


def test_branches_are_staggered_and_keep_every_window(fast):
    steps = [step for name in "wxyz" for step in assay(name)]
    forecast = fast.agent.check_plan(plan(*steps))
    at = starts(forecast)
    assert (forecast["ok"], forecast["estimated_s"]) == (True, 4 * 60 + 600 + 60)
    assert all(0 <= at[f"{name}-stop"] - at[f"{name}-start"] - 660 <= 10 for name in "wxyz")
    account = fast.agent.submit_plan(plan(*steps), wait_s=25)
    assert (account["status"], account["caveat"], account["overruns"]) == ("succeeded", None, [])


def test_two_plates_take_turns_at_one_site(slow):
    def visit(name):
        there = carry(name, "oven", after=[])
        return there, on("oven", "bake"), carry(f"oven/{name}", "pipette")

    account = slow.agent.submit_plan(plan(*visit("a"), *visit("b"), *visit("c")), wait_s=25)
    assert account["status"] == "succeeded"
    baked = [slow.agent.trace_sample(container_id=f"pipette/{name}") for name in "abc"]
    assert [str(each).count("oven.bake") for each in baked] == [1, 1, 1]


def test_branches_that_would_each_hold_what_the_other_needs_run_one_after_the_other(slow):
    def tour(name, first, second):
        back = carry(f"{second}/{name}", "pipette")
        return carry(name, first, after=[]), carry(f"{first}/{name}", second), back

    both = plan(*tour("a", "oven", "oven-2"), *tour("b", "oven-2", "oven"))
    assert slow.agent.submit_plan(both, wait_s=25)["status"] == "succeeded"


def test_a_site_that_no_branch_clears_is_a_problem(slow):
    forecast = slow.agent.check_plan(plan(carry("a", "oven"), carry("b", "oven", after=[])))
    assert [(p["step_id"], p["details"]["precondition"]) for p in forecast["problems"]] == [
        ("2", "site_free")
    ]


def test_steps_that_only_draw_from_labware_may_change_places_and_others_may_not(slow):
    def order(second):
        first = pipetting(("a/A1", "b/A1", 1), id="first")
        urgent = pipetting(second, id="urgent", after=[]) | {"within_s": 1}
        forecast = slow.agent.check_plan(plan(first, urgent))
        return forecast["problems"] or sorted(starts(forecast), key=starts(forecast).get)

    assert order(("a/A1", "c/A1", 1)) == ["urgent", "first"]
    assert order(("c/A1", "a/A1", 1))[0]["code"] == "window_unkeepable"


def test_a_window_that_cannot_be_kept_is_refused_and_nothing_runs(slow):
    steps = {"wait_s": 1, "id": "w"}, work(60, within_s=5), work(60, after="w", within_s=5)
    with refused("window_unkeepable", "oven"):
        slow.agent.submit_plan(plan(*steps))
    assert slow.agent.list_executions()["runs"] == []


def test_a_window_is_protected_from_a_run_and_other_plans_are_fitted_round_it(slow):
    first = slow.agent.submit_plan(plan({"wait_s": 600}, work(60, id="stop", within_s=10)))
    with refused("device_busy", "to keep a window") as caught:
        slow.agent.submit_execution(on("oven", "idle", duration=700))
    assert (caught.value.details["plan_id"], caught.value.details["step_id"]) == (
        first["plan_id"],
        "stop",
    )
    assert slow.agent.submit_execution(on("oven", "idle", duration=500), wait_s=25)["result"] == {}
    later = slow.agent.check_plan(plan(on("oven", "idle", duration=700)))
    assert 600 < later["schedule"][0]["start_s"] <= 670
    with refused("window_unkeepable", "stop"):
        slow.agent.submit_plan(plan(on("oven", "idle", duration=700) | {"within_s": 60}))
    slow.agent.cancel_plan(first["plan_id"])
    assert slow.agent.submit_execution(on("oven", "idle", duration=700), wait_s=25)["result"] == {}


def test_a_plan_that_was_there_first_gives_way_to_a_window(slow):
    earlier = slow.agent.submit_plan(plan({"manual": "Go."}, on("oven", "idle", duration=700)))
    timed = slow.agent.submit_plan(plan({"wait_s": 1}, on("oven", "idle") | {"within_s": 10}))
    earlier = slow.operator.confirm_step(earlier["plan_id"], wait_s=25)
    timed = slow.agent.get_plan(timed["plan_id"], wait_s=25)
    assert (earlier["status"], timed["status"], timed["overruns"]) == ("succeeded",) * 2 + ([],)
    assert earlier["steps"][1]["started_at"] > timed["steps"][1]["finished_at"]


def test_a_site_that_a_window_needs_cannot_be_filled_by_a_single_run(slow):
    slow.agent.submit_plan(plan({"wait_s": 600}, carry("a", "oven") | {"within_s": 10}))
    with refused("device_busy", "oven/shelf"):
        slow.agent.submit_execution(carry("b", "oven"))


def test_a_missed_window_is_alerted_at_once_and_recorded_for_good(slow, ahead):
    account = slow.agent.submit_plan(plan({"wait_s": 100}, work(0, id="stop", within_s=30)))
    slow.agent.pause_plan(account["plan_id"])
    ahead.monotonic_s = 120
    assert latest(slow, account)["overrun_waits"] == []
    ahead.monotonic_s = 200
    assert event(slow, "plan.window_missed")["data"]["step_id"] == "stop"
    (late,) = latest(slow, account)["overrun_waits"]
    assert (late["step_id"], late["within_s"], round(late["overrun_s"], -1)) == ("stop", 30, 70)
    assert resume(slow, account)["caveat"] == "1 window missed"
    slow.restart_server()
    assert [round(each["overrun_s"], -1) for each in latest(slow, account)["overruns"]] == [70]
    assert len(events(slow, "plan.window_missed")) == 1


def test_a_window_keeps_counting_while_the_server_is_down(slow, ahead):
    account = slow.agent.submit_plan(plan({"wait_s": 100}, work(0, within_s=30)))
    ahead.time_of_day_s = 500
    slow.restart_server()
    until(lambda: latest(slow, account)["overrun_waits"])
    assert [round(each["overrun_s"], -1) for each in resume(slow, account)["overruns"]] == [370]


def test_a_manual_step_keeps_its_window_by_being_confirmed_in_time(slow, ahead):
    account = slow.agent.submit_plan(plan({"manual": "Add the stop solution.", "within_s": 30}))
    ahead.monotonic_s = 100
    assert slow.operator.confirm_step(account["plan_id"], wait_s=25)["caveat"] == "1 window missed"


def test_our_own_overhead_is_not_scaled(fast):
    """At this speed the window is half a millisecond, which no step starts within."""
    steps = [pipetting(("a/A1", "b/A1", 1)) | {"within_s": 1} for _ in range(5)]
    began = datetime.now().astimezone()
    account = fast.agent.submit_plan(plan({"wait_s": 600}, *steps), wait_s=25)
    assert (account["status"], account["overruns"]) == ("succeeded", [])
    waited = datetime.fromisoformat(by_id(account)["1"]["finished_at"]) - began
    assert 0.3 <= waited.total_seconds() < 20


@pytest.mark.parametrize("slowed", ["set_step", "save_step"])
def test_recording_a_steps_start_or_end_is_not_scaled(fast, monkeypatch, slowed):
    """At this speed the delay would be 100 s, which is less than the steps are expected to take."""
    record = getattr(PlanRecord, slowed)

    def slowly(*given, **fields):
        time.sleep(0.05 * (slowed == "set_step"))
        overruns = record(*given, **fields)
        time.sleep(0.05 * (slowed == "save_step"))
        return overruns

    monkeypatch.setattr(PlanRecord, slowed, slowly)
    monkeypatch.setattr(DriverCall, "sleep", lambda run, seconds: time.sleep(0.1))  # It ends early.
    steps = ({"wait_s": 1}, work(3600, within_s=60), work(3600, within_s=60))
    account = fast.agent.submit_plan(plan(*steps), wait_s=25)
    assert (account["status"], account["overruns"]) == ("succeeded", [])


def test_progress_is_by_time_and_not_by_count(slow, ahead):
    account = slow.agent.submit_plan(plan(*[work(0)] * 9, {"wait_s": 1000}))
    until(lambda: latest(slow, account)["counts"].get("succeeded") == 9)
    assert latest(slow, account)["fraction"] < 0.05
    ahead.monotonic_s = 500
    cancelled = slow.agent.cancel_plan(account["plan_id"])
    assert cancelled["fraction"] == pytest.approx(0.5, abs=0.05)


def test_a_restart_does_not_alert_for_a_step_that_began_in_time(slow, ahead):
    with slow.hold("give") as hold:
        slow.agent.submit_plan(plan(pipetting(("a/A1", "b/A1", 1)) | {"within_s": 30}))
        hold.wait()
        ahead.time_of_day_s = 500
        slow.restart_server()
    slow.operator.create_token("to-sync-the-journal", "viewer")
    assert events(slow, "plan.window_missed") == []


@pytest.mark.parametrize("first_try_s", [0, 100])
def test_a_retry_after_the_window_has_closed_misses_it_once(slow, ahead, first_try_s):
    failing = on("oven", "idle", id="stop", fail=True) | {"within_s": 30}
    account = slow.agent.submit_plan(plan({"wait_s": 10}, failing))
    ahead.monotonic_s = ahead.time_of_day_s = 10 + first_try_s
    until(lambda: latest(slow, account)["status"] == "paused")
    ahead.monotonic_s = ahead.time_of_day_s = 540
    again = resume(slow, account, "retry")
    assert again["caveat"] == "1 window missed"
    assert [round(each["overrun_s"], -2) for each in again["overruns"]] == [500]


def test_a_plan_that_waits_for_a_site_does_not_hold_up_the_plan_that_would_clear_it(slow):
    go, long = {"manual": "Go."}, on("oven", "idle", duration=600)
    timed = plan(go, carry("b", "oven"), work(0, within_s=10))
    timed = slow.agent.submit_plan(timed)
    other = plan(carry("a", "oven"), go, long, carry("oven/a", "pipette"))
    other = slow.agent.submit_plan(other, wait_s=25)
    slow.operator.confirm_step(timed["plan_id"])
    assert slow.operator.confirm_step(other["plan_id"], wait_s=12)["status"] == "succeeded"
    assert slow.agent.get_plan(timed["plan_id"], wait_s=25)["status"] == "succeeded"


def test_a_step_with_a_window_does_not_give_way_to_a_later_plan(slow):
    urgent = on("oven", "idle", duration=700) | {"within_s": 10}
    first = slow.agent.submit_plan(plan({"manual": "Go."}, urgent))
    slow.agent.submit_plan(plan({"wait_s": 600}, work(0, within_s=10)))
    first = slow.operator.confirm_step(first["plan_id"], wait_s=25)
    assert (first["status"], first["caveat"]) == ("succeeded", None)


def test_a_plan_that_gives_way_to_a_window_is_not_in_that_windows_way(slow):
    def idle(device, duration, **window):
        return on(device, "idle", duration=duration) | window

    first = plan({"manual": "Go."}, idle("oven", 30), idle("oven-2", 60, within_s=1))
    first = slow.agent.submit_plan(first)
    second = plan({"wait_s": 1}, idle("oven", 1, within_s=2), idle("oven-2", 50, within_s=2))
    second["steps"].append(idle("oven", 60, within_s=2))
    second = slow.agent.submit_plan(second)
    slow.operator.confirm_step(first["plan_id"])
    second = slow.agent.get_plan(second["plan_id"], wait_s=25)
    assert (second["status"], second["overruns"]) == ("succeeded", [])


@pytest.mark.parametrize("window", [{}, {"within_s": 60}])
def test_a_plan_is_not_held_for_a_window_that_can_wait_for_it(slow, window):
    slow.agent.submit_plan(plan({"wait_s": 600}, work(60, within_s=3600)))
    too_long = slow.agent.check_plan(plan(on("oven", "idle", duration=5000)))
    assert too_long["schedule"][0]["start_s"] > 600
    short = plan(on("oven", "idle", duration=700) | window)
    assert slow.agent.check_plan(short)["estimated_s"] == 700
    assert slow.agent.submit_plan(short, wait_s=25)["status"] == "succeeded"


def test_a_plan_does_not_put_another_off_into_a_window_of_its_own(slow):
    slow.agent.submit_plan(plan({"wait_s": 600}, work(60, within_s=3600)))
    steps = on("oven", "idle", duration=700), work(0, within_s=10)
    assert slow.agent.check_plan(plan(*steps))["schedule"][0]["start_s"] > 600


def test_branches_are_not_staggered_for_a_simulator_that_takes_no_time(slow):
    def branch(name):
        idle = on("oven", "idle", duration=60)
        return idle | {"id": name, "after": []}, {"wait_s": 600}, idle | {"within_s": 10}

    account = slow.agent.submit_plan(plan(*branch("x"), *branch("y"), *branch("z")))
    until(lambda: latest(slow, account)["counts"].get("succeeded") == 3)


def test_a_missed_window_is_not_alerted_again_after_a_restart(slow, ahead):
    account = slow.agent.submit_plan(plan({"manual": "Add the stop solution.", "within_s": 30}))
    ahead.monotonic_s = ahead.time_of_day_s = 100
    latest(slow, account)
    event(slow, "plan.window_missed")
    slow.restart_server()
    slow.operator.create_token("to-sync-the-journal", "viewer")
    assert len(events(slow, "plan.window_missed")) == 1


def test_an_estop_between_rounds_costs_one_window_and_no_round(slow, ahead):
    rounds = {"repeat": {"times": 3, "every_s": 600, "steps": [pipetting(("a/A1", "b/A1", 1))]}}
    account = slow.agent.submit_plan(plan(rounds))
    until(lambda: by_id(latest(slow, account))["1.1.1"]["status"] == "succeeded")
    slow.agent.emergency_stop("pipette")
    ahead.monotonic_s = ahead.time_of_day_s = 2000
    until(lambda: latest(slow, account)["overrun_waits"])
    slow.operator.reset_device("pipette")
    slow.operator.resume_plan(account["plan_id"])
    until(lambda: by_id(latest(slow, account))["1.2.1"]["status"] == "succeeded")
    assert (volume(slow, "b/A1"), round(latest(slow, account)["remaining_s"], -2)) == (102, 600)
    ahead.monotonic_s = ahead.time_of_day_s = 2600
    ended = slow.agent.get_plan(account["plan_id"], wait_s=25)
    assert (ended["caveat"], volume(slow, "b/A1")) == ("1 window missed", 103)


def test_the_lab_keeps_its_speed_while_two_plans_take_turns_at_a_device(fast):
    waiting = fast.agent.submit_plan(plan({"wait_s": 2400}))["plan_id"]
    turns = [fast.agent.submit_plan(plan(*[work(600)] * 6))["plan_id"] for _ in range(2)]
    waited, *lasts = (
        fast.agent.get_plan(plan_id, wait_s=25)["steps"][-1] for plan_id in (waiting, *turns)
    )
    assert waited["finished_at"] < min(last["started_at"] for last in lasts)
