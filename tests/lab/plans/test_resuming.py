import pytest

from tests.lab.plans.workcell import (
    Kiln,
    Oven,
    accepting,
    crashed_at,
    latest,
    move,
    on,
    pipetting,
    plan,
    resolve,
    resume,
    statuses,
    volume,
    workcell,
)
from tests.support.labs import refused, until

FOUR = pipetting(
    ("a/A1", "b/A1", 10), ("a/B1", "b/B1", 20), ("b/B1", "b/B2", 5), ("a/A2", "b/A2", 40)
)
TARGETS = ("b/A1", "b/B1", "b/B2", "b/A2")


def test_a_failure_pauses_the_plan_until_the_operator_chooses(cell):
    steps = on("oven", "heat", celsius=37), on("oven", "idle", fail=True), on("oven", "idle")
    account = cell.agent.submit_plan(plan(*steps), wait_s=25)
    assert (account["status"], statuses(account)) == ("paused", ["succeeded", "failed", "pending"])
    assert (account["pause"]["reason"], account["pause"]["step_id"]) == ("failed", "2")
    assert [(d["device_id"], d["outputs_on"]) for d in account["devices"]] == [("oven", ["heater"])]
    with refused("forbidden"):
        cell.agent.resume_plan(account["plan_id"], "skip")
    with refused("resume_refused", "Choose"):
        resume(cell, account)

    again = resume(cell, account, "retry")
    assert again["steps"][1]["earlier_run_ids"] == [account["steps"][1]["run_id"]]
    assert statuses(resume(cell, account, "skip")) == ["succeeded", "skipped", "succeeded"]
    assert cell.trace.count("call") == 4


def test_abort_ends_a_paused_plan_for_good(cell):
    account = cell.agent.submit_plan(
        plan(on("oven", "idle", fail=True), on("oven", "idle")), wait_s=25
    )
    assert resume(cell, account, "abort")["status"] == "cancelled"
    with refused("resume_refused", "already cancelled"):
        resume(cell, account, "retry")


@pytest.mark.parametrize("point", ["pick", "draw", "give", "drop"])
@pytest.mark.parametrize("outcome", ["completed", "not_performed"])
def test_after_a_crash_only_the_moves_that_did_not_happen_are_made(cell, point, outcome):
    account = crashed_at(cell, point, 1, FOUR, on("oven", "idle"))
    assert (account["status"], statuses(account)) == ("paused", ["unknown", "pending"])
    with refused("resume_refused", "benchgate resolve"):
        resume(cell, account, "retry")
    resolve(cell, account, outcome)
    assert resume(cell, account, "retry")["status"] == "succeeded"
    assert [volume(cell, well) for well in TARGETS] == [10, 15, 5, 40]


def test_moves_that_depend_on_a_quarantined_well_are_skipped_and_listed(cell):
    later = pipetting(("b/B2", "b/A3", 5), ("b/A1", "b/B3", 10))
    account = crashed_at(cell, "give", 1, FOUR, later)
    resolve(cell, account, "undetermined")
    ended = accepting(cell, account, "retry")
    assert (ended["status"], ended["caveat"]) == ("succeeded", "3 moves left out")
    assert [[(m["move"], m["why"]) for m in step["skipped_moves"]] for step in ended["steps"]] == [
        [(1, "it may have been delivered"), (2, "pipette/b/B1 is uncertain")],
        [(0, "pipette/b/B2 missed an earlier move")],
    ]
    assert [volume(cell, well) for well in ("b/A2", "b/A3", "b/B3")] == [40, 0, 10]
    assert cell.agent.get_container("b/B1")["uncertain"]


def test_done_by_hand_enters_what_was_left_and_spends_no_tips(cell):
    account = crashed_at(cell, "pick", 1, FOUR)
    resolve(cell, account, "not_performed")
    ended = resume(cell, account, "done")
    assert (ended["status"], statuses(ended)) == ("succeeded", ["done_by_hand"])
    assert [volume(cell, well) for well in TARGETS] == [10, 15, 5, 40]
    assert cell.agent.get_container("tips/B1")["tip"]


@pytest.mark.parametrize("outcome", ["completed", "not_performed"])
def test_a_plate_that_was_carried_by_hand_arrives_once(cell, outcome):
    account = crashed_at(
        cell, "carry", 0, on("pipette", "carry", plate="b", to="oven"), on("oven", "bake")
    )
    resolve(cell, account, outcome)
    assert resume(cell, account, "done")["status"] == "succeeded"
    assert cell.agent.get_container("b")["address"] == "oven/b"


def test_a_retry_never_repeats_what_a_single_run_has_done(cell):
    single = on("pipette", "transfer", move=move("a/A1", "b/A1", 10))
    account = crashed_at(cell, "drop", 0, single)
    resolve(cell, account, "not_performed")
    with refused("resume_refused", "would repeat"):
        resume(cell, account, "retry")
    assert resume(cell, account, "done")["status"] == "succeeded"
    assert volume(cell, "b/A1") == 10

    account = crashed_at(cell, "evidence", 0, on("oven", "idle"))
    resolve(cell, account, "completed")
    calls = cell.trace.count("call")
    assert resume(cell, account, "retry")["status"] == "succeeded"
    assert cell.trace.count("call") == calls


def test_moves_that_the_driver_does_not_account_for_are_never_made_twice(cell):
    pouring = on("pipette", "pour", moves=[move("a/A1", "b/A1", 10), move("a/B1", "b/B1", 20)])
    account = crashed_at(cell, "pour", 1, pouring)
    resolve(cell, account, "not_performed")
    with refused("resume_refused", "would repeat"):
        resume(cell, account, "retry")
    resume(cell, account, "skip")

    account = crashed_at(cell, "pour", 0, pouring)
    resolve(cell, account, "not_performed")
    assert resume(cell, account, "done")["status"] == "succeeded"
    assert [volume(cell, "b/A1"), volume(cell, "b/B1")] == [20, 20]


def test_a_delivery_that_was_partly_made_is_not_made_again_in_full(cell):
    account = crashed_at(cell, "give", 0, on("pipette", "transfer", move=move("a/A1", "b/A1", 10)))
    resolve(cell, account, "partial")
    cell.operator.set_container(container_id="b/A1", volume_ul=4, note="Weighed.")
    with refused("resume_refused", "would repeat"):
        resume(cell, account, "retry")


def test_irreversible_work_that_was_partly_done_is_not_retried():
    with workcell(oven={"driver": Kiln}) as hot:
        hot.hold("call").release(OSError("the cable came out"))
        account = hot.agent.submit_plan(plan(on("oven", "idle")), wait_s=25)
        resolve(hot, account, "partial")
        with refused("resume_refused", "would repeat"):
            resume(hot, account, "retry")


def test_a_resume_whose_rehearsal_fails_changes_nothing(cell):
    account = crashed_at(
        cell, "give", 0, pipetting(("a/A1", "b/A1", 10)), pipetting(("b/A1", "b/B1", 10))
    )
    cell.operator.resolve_execution(account["steps"][0]["run_id"], "not_performed", "I looked.")
    with refused("precondition_unmet", "already has a tip"):
        resume(cell, account, "retry")
    cell.operator.set_container(container_id="pipette/head", tip=False, note="I cleared it.")
    with refused("precondition_unmet", "Step 2.*has 0 uL"):
        resume(cell, account, "skip")
    assert statuses(cell.agent.get_plan(account["plan_id"])) == ["unknown", "pending"]
    assert resume(cell, account, "skip", step_id="2")["status"] == "paused"
    assert statuses(resume(cell, account, "skip")) == ["skipped", "skipped"]


def in_an_hours_wait(cell, *later):
    """A plan that has turned the oven on, and has begun to wait."""
    steps = on("oven", "heat", celsius=37), {"wait_s": 3600}, *later
    account = cell.agent.submit_plan(plan(*steps))
    until(lambda: statuses(latest(cell, account))[1] == "running")
    return account


def test_an_estop_pauses_a_plan_even_in_a_wait_and_a_reset_resumes_nothing(ahead, cell):
    account = in_an_hours_wait(cell, on("oven-2", "idle"))
    cell.agent.emergency_stop("oven")
    cell.operator.reset_device("oven")
    ahead.monotonic_s, ahead.time_of_day_s = 4000, -86_400
    until(lambda: statuses(latest(cell, account))[1] == "succeeded")
    paused = latest(cell, account)
    assert (paused["status"], paused["pause"]["reason"]) == ("paused", "estop")
    assert statuses(paused)[2] == "pending"
    (overrun,) = paused["overrun_waits"]
    assert (overrun["step_id"], overrun["overrun_s"]) == ("2", pytest.approx(400, abs=100))
    ended = resume(cell, account)
    assert (ended["status"], ended["overrun_waits"]) == ("succeeded", [])
    cell.restart_server()
    (overrun,) = latest(cell, account)["overruns"]
    assert (overrun["step_id"], overrun["overrun_s"]) == ("2", pytest.approx(400, abs=100))


def test_setting_the_time_of_day_forward_neither_ends_a_wait_nor_makes_it_overrun(ahead, cell):
    account = in_an_hours_wait(cell, on("oven-2", "idle"))
    cell.agent.pause_plan(account["plan_id"])
    ahead.time_of_day_s = 86_400
    assert latest(cell, account)["overrun_waits"] == []
    going = cell.operator.resume_plan(account["plan_id"])
    assert (statuses(going)[1], going["remaining_s"]) == ("running", pytest.approx(3600, abs=100))


def test_a_wait_keeps_counting_across_a_restart(cell):
    account = cell.agent.submit_plan(plan({"wait_s": 3600}, on("oven", "idle")))
    cell.restart_server()
    paused = cell.agent.get_plan(account["plan_id"])
    assert (paused["status"], paused["pause"]["reason"]) == ("paused", "restart")
    going = cell.operator.resume_plan(account["plan_id"])
    assert going["status"] == "running"
    assert going["steps"][0]["started_at"] == account["steps"][0]["started_at"]
    assert going["remaining_s"] <= paused["remaining_s"] <= 3600
    cell.agent.pause_plan(account["plan_id"])
    assert statuses(resume(cell, account, "skip", step_id="1")) == ["skipped", "succeeded"]


def test_a_step_that_is_refused_when_its_turn_comes_pauses_the_plan(cell):
    account = cell.agent.submit_plan(plan({"manual": "Look."}, pipetting(("a/A1", "b/A1", 80))))
    cell.operator.set_container(container_id="a/A1", volume_ul=20, note="It evaporated.")
    paused = cell.operator.confirm_step(account["plan_id"], wait_s=25)
    assert (paused["status"], statuses(paused)[1], cell.trace) == ("paused", "refused", [])
    cell.operator.set_container(container_id="a/A1", volume_ul=80, note="Topped up.")
    assert resume(cell, account, "retry")["status"] == "succeeded"


def test_a_choice_is_never_assumed_and_never_ignored(cell):
    failed = cell.agent.submit_plan(plan(on("oven", "idle", fail=True)), wait_s=25)
    with refused("resume_refused", "choose one of: retry"):
        resume(cell, failed, step_id="1")
    account = cell.agent.submit_plan(plan({"wait_s": 3600}, on("oven", "idle")))
    cell.agent.pause_plan(account["plan_id"])
    with refused("resume_refused", "Name the step"):
        resume(cell, account, "done")


def test_what_follows_a_skipped_step_still_waits_for_what_came_before_it(cell):
    account = cell.agent.submit_plan(plan({"manual": "Load."}, {"wait_s": 1}, {"manual": "Read."}))
    cell.agent.pause_plan(account["plan_id"])
    assert statuses(resume(cell, account, "skip", step_id="2")) == ["waiting", "skipped", "pending"]
    confirmed = cell.operator.confirm_step(account["plan_id"])
    assert statuses(confirmed) == ["succeeded", "skipped", "waiting"]


FRESH = {"device_id": "pipette", "name": "b", "type": "plate", "replace": True}


def test_doubt_about_a_plate_does_not_pass_to_the_fresh_one_that_takes_its_name(cell):
    first, second = pipetting(("a/A1", "b/A1", 10)), pipetting(("a/B1", "b/A1", 20))
    account = crashed_at(cell, "give", 0, first, {"manual": "Swap.", "load": FRESH}, second)
    resolve(cell, account, "undetermined")
    accepting(cell, account, "retry")
    ended = cell.operator.confirm_step(account["plan_id"], wait_s=25)
    assert (statuses(ended), volume(cell, "b/A1")) == (["skipped", *["succeeded"] * 2], 20)


def test_a_step_can_be_done_by_hand_on_a_plate_that_the_plan_loaded(cell):
    steps = {"manual": "Swap.", "load": FRESH}, on("pipette", "carry", plate="b", to="oven")
    account = cell.agent.submit_plan(plan(*steps))
    cell.agent.pause_plan(account["plan_id"])
    cell.operator.confirm_step(account["plan_id"])
    assert resume(cell, account, "done", step_id="2")["status"] == "succeeded"
    assert cell.agent.get_container("b")["address"] == "oven/b"


def cut_short(cell):
    with cell.hold("look") as hold:
        account = cell.agent.submit_plan(plan(on("oven", "inspect")))
        hold.wait()
        hold.release(OSError("the cable came out"))
    account = cell.agent.get_plan(account["plan_id"], wait_s=25)
    resolve(cell, account, "not_performed")
    return account


def test_a_run_that_was_cut_short_is_retried_whole_only_if_it_is_reversible(cell):
    assert resume(cell, cut_short(cell), "retry")["status"] == "succeeded"
    with workcell(oven={"driver": Kiln}) as hot, refused("resume_refused", "would repeat"):
        resume(hot, cut_short(hot), "retry")


def test_an_estop_during_a_rehearsal_stands(cell, monkeypatch):
    def stop_and_reset():
        cell.agent.emergency_stop("oven-2")
        cell.operator.reset_device("oven-2")

    monkeypatch.setattr(Oven, "while_preparing", staticmethod(stop_and_reset))
    account = cell.agent.submit_plan(plan(on("oven-2", "idle"), on("oven", "inspect")), wait_s=25)
    assert (account["status"], account["pause"]["reason"]) == ("paused", "estop")
    with refused("resume_refused", "stopped again"):
        resume(cell, account)
    assert "call" not in cell.trace


def test_a_last_wait_that_runs_out_after_an_estop_is_no_success(ahead, cell):
    account = in_an_hours_wait(cell)
    cell.agent.emergency_stop("oven")
    ahead.monotonic_s = ahead.time_of_day_s = 4000
    until(lambda: statuses(latest(cell, account))[1] == "succeeded")
    assert cell.agent.get_plan(account["plan_id"], wait_s=25)["status"] == "paused"
    aborted = resume(cell, account, "abort")
    assert (aborted["status"], aborted["devices"][0]["outputs_on"]) == ("cancelled", ["heater"])


def test_a_cancelled_plan_still_says_which_run_must_be_resolved(cell):
    account = crashed_at(cell, "give", 0, FOUR)
    aborted = resume(cell, account, "abort")
    assert f"resolve {account['steps'][0]['run_id']}" in aborted["operator_must"][0]


def test_a_device_says_that_tips_are_left_on_its_head_until_that_is_put_right(cell):
    account = crashed_at(cell, "draw", 0, pipetting(("a/A1", "b/A1", 10)))
    cell.operator.resolve_execution(account["steps"][0]["run_id"], "not_performed", "I looked.")
    must = cell.agent.inspect_device("pipette")["operator_must"]
    assert must[-1].endswith("benchgate correct pipette/head tip=false --note NOTE")
    cell.operator.set_container(container_id="pipette/head", tip=False, note="I cleared it.")
    assert cell.agent.inspect_device("pipette")["operator_must"] == []
