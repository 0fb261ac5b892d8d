import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgate.model.ledger.grid import expand
from tests.lab.plans.workcell import Pipette, on, pipetting, plan, volume, workcell
from tests.support.labs import refused


def test_a_check_says_what_a_plan_needs_and_leaves_and_changes_nothing(cell):
    before = cell.agent.list_containers()
    forecast = cell.agent.check_plan(
        plan(
            pipetting(("a/A1", "b/A1", 30), ("a/B1", "b/A1", 30), ("a/A1", "b/B1", 10)),
            {"wait_s": 600},
            pipetting(("b/A1", "b/A2", 60)),
        )
    )
    assert (forecast["ok"], forecast["ready"], forecast["problems"]) == (True, True, [])
    assert forecast["tips"] == [{"address": "pipette/tips", "count": 4}]
    assert forecast["liquids"] == [
        {"address": "pipette/a", "wells": "A1", "volume_ul": 40},
        {"address": "pipette/a", "wells": "B1", "volume_ul": 30},
    ]
    final = {each["address"]: each["contents"] for each in forecast["final"]}
    assert {g["wells"]: g["volume_ul"] for g in final["pipette/b"]} == {"A1": 0, "B1": 10, "A2": 60}
    assert [g["wells"] for g in final["pipette/b"] if g.get("traces")] == ["A1"]
    assert forecast["estimated_s"] == 3 * 6 + 600 + 6
    assert cell.agent.list_containers() == before
    assert cell.agent.list_executions()["runs"] == cell.trace == []


def test_liquid_is_needed_where_it_is_drawn_wherever_its_plate_goes_afterwards(cell):
    steps = pipetting(("a/A1", "b/A1", 30)), on("pipette", "carry", plate="a", to="oven")
    (need,) = cell.agent.check_plan(plan(*steps))["liquids"]
    assert need["address"] == "pipette/a"


def test_every_step_with_a_problem_is_listed_and_submitting_sends_nothing(cell):
    faulty = plan(
        pipetting(("a/A1", "b/A1", 80)),
        pipetting(("a/A1", "b/B1", 80), id="too-much"),
        on("oven", "idle", duration=10**6),
        on("oven", "bake"),
        {"manual": "Move it.", "move": {"container_id": "nothing", "device_id": "oven"}},
    )
    found = [(p["step_id"], p["code"]) for p in cell.agent.check_plan(faulty)["problems"]]
    assert found == [
        ("too-much", "precondition_unmet"),
        ("3", "invalid_arguments"),
        ("4", "precondition_unmet"),
        ("5", "precondition_unmet"),
    ]
    with refused("precondition_unmet", "too-much.*20 uL.*3 more") as caught:
        cell.agent.submit_plan(faulty)
    assert len(caught.value.details["problems"]) == 4
    assert cell.agent.list_plans()["plans"] == cell.trace == []


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([{"wait_s": 1, "manual": "Both."}], "one of"),
        ([{"device_id": "oven"}], "both device_id and capability_id"),
        ([{"wait_s": 1, "id": "x"}, {"wait_s": 1, "id": "x"}], "an earlier step has the id"),
        ([{"wait_s": 1, "id": "first"}, {"wait_s": 1, "after": "frist"}], "Did you mean 'first'"),
        ([{"wait_s": 1, "after": "2"}, {"wait_s": 1}], "wait for each other"),
        ([{"wait_s": 1, "move": {}}], "only a manual step"),
        ([{"manual": "Move.", "move": {"container_id": "a"}}], "'device_id' is required"),
        ([{"wait_s": 0}] * 10_001, "10000"),
        ([], "length >= 1"),
    ],
)
def test_a_malformed_plan_is_refused_with_its_cause(cell, steps, cause):
    with refused("invalid_arguments", cause):
        cell.agent.check_plan(plan(*steps))


def test_a_plan_is_rehearsed_past_what_only_an_operator_can_lift(cell):
    cell.agent.emergency_stop("oven")
    cell.operator.disable_device("pipette")
    work = plan(pipetting(("a/A1", "b/A1", 30)), on("oven", "idle"), on("oven", "idle"))
    forecast = cell.agent.check_plan(work)
    assert (forecast["ok"], forecast["ready"]) == (True, False)
    assert [each["code"] for each in forecast["blockers"]] == [
        "backend_unavailable",
        "estop_engaged",
    ]
    with refused("backend_unavailable"):
        cell.agent.submit_plan(work)


def test_a_run_in_flight_is_counted_as_done_and_its_tip_is_no_problem(cell):
    with cell.hold("give") as hold:
        cell.agent.submit_execution(pipetting(("a/A1", "b/A1", 70)))
        hold.wait()
        assert cell.agent.check_plan(plan(pipetting(("b/A1", "b/B1", 70))))["ready"]
        assert not cell.agent.check_plan(plan(pipetting(("a/A1", "b/B1", 70))))["ok"]


def test_a_budget_counts_the_earlier_steps_and_is_refilled_by_waits():
    with workcell(oven={"budgets": {"idle": {"duration": {"max": 10, "window_s": 100}}}}) as cell:
        six = on("oven", "idle", duration=6)
        (problem,) = cell.agent.check_plan(plan(six, six))["problems"]
        assert (problem["step_id"], problem["code"]) == ("2", "budget_exceeded")
        assert cell.agent.check_plan(plan(six, {"wait_s": 101}, six))["ok"]
        assert cell.agent.inspect_device("oven")["budgets"][0]["remaining"] == 10


def test_the_estimate_follows_dependencies_and_shared_devices(cell):
    def estimate(second):
        steps = on("oven", "idle", duration=100), on(second, "idle", after=[], duration=60)
        return cell.agent.check_plan(plan(*steps))["estimated_s"]

    assert (estimate("oven-2"), estimate("oven")) == (100, 160)


WELLS = [f"{plate}/{row}{column}" for plate in "ab" for row in "AB" for column in (1, 2)]
MOVES = st.tuples(
    st.sampled_from(WELLS[:4] * 3 + WELLS),
    st.sampled_from(WELLS[4:]),
    st.sampled_from([0.1, 12.5, 45]),
)
STEPS = st.one_of(
    st.lists(MOVES, min_size=1, max_size=2).map(lambda moves: pipetting(*moves)),
    st.lists(MOVES, min_size=1, max_size=2).map(lambda moves: pipetting(*moves)),
    st.sampled_from(["a", "b"]).map(lambda name: on("pipette", "carry", plate=name, to="oven")),
    st.sampled_from(["a", "b"]).map(
        lambda name: on("pipette", "carry", plate=f"oven/{name}", to="pipette")
    ),
    st.just(on("oven", "bake")),
    st.just(on("oven-2", "heat", celsius=37)),
    st.just({"wait_s": 0.002}),
)


@st.composite
def plans(draw):
    steps = []
    for number, step in enumerate(draw(st.lists(STEPS, min_size=2, max_size=8)), 1):
        after = draw(st.lists(st.integers(1, number), max_size=2))
        steps.append(step | {"id": str(number), "after": [str(n) for n in after if n < number]})
    return steps


@settings(max_examples=40)
@given(plans())
def test_a_plan_that_passes_its_check_runs_unrefused_and_ends_as_predicted(steps):
    with workcell() as cell:
        while not (forecast := cell.agent.check_plan(plan(*steps)))["ok"]:
            bad = forecast["problems"][0]["step_id"]
            steps = [
                s if s["id"] != bad else {"id": bad, "after": s["after"], "wait_s": 0}
                for s in steps
            ]
        before = {each["container_id"]: each for each in cell.agent.list_containers()["labware"]}
        wells = [
            f"{i}/{w}"
            for i, each in before.items()
            if each["kind"] == "plate"
            for w in expand(Pipette.labware_types[0], "A1:B3")
        ]
        expected = {well: volume(cell, well) for well in wells}
        places = {labware_id: each["address"] for labware_id, each in before.items()}
        for change in forecast["final"]:
            if position := change.get("position"):
                places[change["container_id"]] = f"{position['device_id']}/{position['name']}"
            for group in (
                change["contents"] if before[change["container_id"]]["kind"] == "plate" else ()
            ):
                for well in expand(Pipette.labware_types[0], group["wells"]):
                    expected[f"{change['container_id']}/{well}"] = group["volume_ul"]

        assert cell.agent.submit_plan(plan(*steps), wait_s=25)["status"] == "succeeded"
        assert {well: volume(cell, well) for well in wells} == expected
        assert {i: cell.agent.get_container(i)["address"] for i in places} == places


def test_an_operators_plan_is_rehearsed_with_the_role_that_its_steps_will_have(cell):
    (problem,) = cell.operator.check_plan(plan(on("oven", "service")))["problems"]
    assert problem["code"] == "forbidden"
