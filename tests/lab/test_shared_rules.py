"""A limit, a budget or an approval binds every way of doing the same thing on a device."""

from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate.model.amounts import deliveries_ul, moved_ul
from benchgate.model.units import measure_of
from benchgate.sdk import (
    DiscardLiquid,
    DiscardTip,
    Driver,
    LabwareType,
    MoveTip,
    Placement,
    Quantity,
    Run,
    Step,
    Transfer,
    Unit,
    capability,
)
from tests.lab.rig import account
from tests.support.labs import refused

Microlitres = Annotated[float, Unit("uL")]
Volume = Annotated[Microlitres, Quantity("volume")]
HOUR = {"window_s": 3600}


class Silent(Driver):
    """A driver that says nothing of what it does."""

    model_id = device_class = "rig"
    risk = "R1"

    @capability
    def dose(self, run: Run, volume: Microlitres, air_gap: Microlitres = 0):
        """Dose."""
        run.evidence("mock_trace")

    @capability
    def flush(
        self, run: Run, amount: Annotated[float, Unit("mL")], wait: Annotated[int, Unit("s")]
    ):
        """Flush."""
        run.evidence("mock_trace")

    @capability
    def prime(self, run: Run, volume: float = 0):
        """Prime, in no stated unit."""
        run.evidence("mock_trace")

    @capability(kind="read")
    def look(self, run: Run, volume: Microlitres = 0):
        """Read."""


def _fill(driver, containers):
    return [Step("fill", effects=[Transfer("stock", "vial", Decimal(40))])] * 2


class Declared(Driver):
    model_id = device_class = "rig"
    risk = "R1"
    labware_types = (LabwareType(type_id="tube", kind="tube", capacity_ul=1000),)
    labware = {"stock": Placement(type="tube", volume_ul=900), "vial": Placement(type="tube")}  # noqa: RUF012

    @capability(does=["move_liquid"])
    def dose(self, run: Run, volume: Volume):
        """Dose."""
        run.evidence("mock_trace")

    @capability(does=["move_liquid"])
    def spread(
        self,
        run: Run,
        wells: list[str],
        each: Annotated[float, Unit("mL"), Quantity("volume", per="wells")],
    ):
        """Put the same in each well."""
        run.evidence("mock_trace")

    @capability(does=["spin"])
    def spin(self, run: Run, imbalance: Microlitres):
        """Spin."""
        run.evidence("mock_trace")

    @capability
    def added_later(self, run: Run, amount: Microlitres = 1):
        """Say nothing."""
        run.evidence("mock_trace")

    @capability(does=["move_liquid"], sees_deck=True, prepare=_fill)
    def recipe(self, run: Run):
        """Move liquid with no input that says how much."""
        for step in run.steps:
            with run.step(step):
                pass
        run.evidence("mock_trace")

    @capability(does=["wash"], sees_deck=True, prepare=_fill)
    def wash(self, run: Run):
        """Move liquid without saying so."""


def succeeds(bench, action, **arguments):
    assert bench.run(action, **arguments)["status"] == "succeeded"


def schema(bench, action):
    described = bench.agent.describe_device("device")["capabilities"]
    return next(c["input_schema"] for c in described if c["capability_id"] == f"rig.{action}")


def gated(bench):
    described = bench.agent.describe_device("device")["capabilities"]
    return [
        c["capability_id"][4:] for c in described if c["input_schema"]["x-benchgate"]["approval"]
    ]


def remaining(bench):
    return [each["remaining"] for each in account(bench)["budgets"]]


def test_a_limit_binds_what_may_be_the_same_quantity_where_the_driver_has_not_said(serve):
    bench = serve(Silent, "mock", limits={"dose": {"volume": {"max": 10}}})
    with refused("invalid_arguments", r"maximum of 0.01 mL \(lab.toml, limits.dose.volume\)"):
        bench.run("flush", amount=0.011, wait=0)
    with refused("invalid_arguments", "maximum of 10"):
        bench.run("prime", volume=11)
    succeeds(bench, "flush", amount=0.01, wait=500)
    succeeds(bench, "dose", volume=10, air_gap=50)
    succeeds(bench, "look", volume=50)


def test_a_presumed_limit_yields_to_the_operators_own_and_a_declared_one_does_not(serve):
    limits = {"dose": {"volume": {"max": 10}}, "flush": {"amount": {"max": 5}}}
    succeeds(serve(Silent, "mock", limits=limits), "flush", amount=5, wait=0)
    limits = {"dose": {"volume": {"max": 10}}, "spread": {"each": {"max": 5}}}
    assert schema(serve(Declared, "mock", limits=limits), "spread")["properties"]["each"] == {
        "type": "number",
        "x-scp-unit": "mL",
        "maximum": 0.01,
        "x-limit-sources": {"maximum": "lab.toml, limits.dose.volume"},
    }


def test_a_limit_spares_only_what_is_declared_to_be_different(serve):
    bench = serve(Declared, "mock", limits={"dose": {"volume": {"max": 10}}})
    succeeds(bench, "spin", imbalance=500)
    with refused("invalid_arguments", "limits.dose.volume"):
        bench.run("added_later", amount=11)


def test_a_shared_limit_does_not_fill_one_that_is_left_to_the_operator(serve):
    bench = serve(Declared, limits={"dose": {"volume": {"max": 10}}})
    with refused("limits_unset", "and reload it: `benchgate reload`"):
        bench.run("added_later")


def test_limits_that_leave_another_input_no_value_still_load(serve):
    limits = {"dose": {"volume": {"min": 50}}, "spread": {"each": {"max": 0.01}}}
    with refused("invalid_arguments"):
        serve(Declared, "mock", limits=limits).run("dose", volume=50)


@pytest.mark.parametrize(
    ("driver", "named", "expected"),
    [
        (Silent, "dose", ["dose", "flush", "prime"]),
        (Silent, "look", ["look"]),
        (Declared, "dose", ["dose", "spread", "added_later", "recipe"]),
        (Declared, "spin", ["spin", "added_later"]),
    ],
)
def test_an_approval_binds_all_that_do_the_same_or_have_not_said(serve, driver, named, expected):
    assert gated(serve(driver, "mock", approval=[named])) == expected


def test_a_capability_that_an_approval_binds_says_why_and_waits_for_it(serve):
    bench = serve(Declared, "mock", approval=["dose"])
    assert schema(bench, "recipe")["x-benchgate"]["approval_through"] == "dose"
    with refused("approval_required") as caught:
        bench.submit("recipe")
    bench.operator.approve(caught.value.details["approval_id"])
    succeeds(bench, "recipe")


def test_steps_cannot_do_what_their_capability_denies(serve):
    bench = serve(Declared, "mock", approval=["dose"])
    with refused("backend_unavailable"):
        bench.run("wash")
    assert bench.agent.get_container("device/vial")["volume_ul"] == 0


def test_all_ways_spend_one_budget_in_their_own_units_across_a_restart(serve):
    bench = serve(Declared, "mock", budgets={"dose": {"volume": {"max": 100, **HOUR}}})
    succeeds(bench, "dose", volume=10)
    succeeds(bench, "spread", wells=["A1", "B1", "C1"], each=0.02)
    succeeds(bench, "spin", imbalance=500)
    bench.restart_server()
    assert remaining(bench) == [30]
    with refused("budget_exceeded", "31 is more than the 30 .*budgets.dose.volume"):
        bench.run("added_later", amount=31)
    assert schema(bench, "spread")["properties"]["each"]["x-budget"] == {
        "max": 0.1,
        "window_s": 3600,
        "source": "lab.toml, budgets.dose.volume",
    }


def test_two_budgets_on_one_quantity_each_count_a_run_once(serve):
    budgets = {
        "dose": {"volume": {"max": 100, **HOUR}},
        "spread": {"each": {"max": 1, "window_s": 7200}},
    }
    bench = serve(Declared, "mock", budgets=budgets)
    succeeds(bench, "dose", volume=10)
    succeeds(bench, "spread", wells=["A1"], each=0.02)
    assert remaining(bench) == [70, 0.97]
    bench.restart_server()
    assert remaining(bench) == [70, 0.97]


def test_a_plan_cannot_overspend_by_alternating_ways(serve):
    bench = serve(Declared, "mock", budgets={"dose": {"volume": {"max": 100, **HOUR}}})
    steps = [bench.request("dose", volume=60), bench.request("added_later", amount=60)]
    steps = [{k: step[k] for k in ("device_id", "capability_id", "arguments")} for step in steps]
    with refused("budget_exceeded", "60 is more than the 40"):
        bench.agent.submit_plan({"name": "both", "steps": steps}, idempotency_key="both")
    assert remaining(bench) == [100]


def test_liquid_that_no_input_states_is_held_to_a_limit(serve):
    bench = serve(Declared, "mock", limits={"dose": {"volume": {"max": 39}}})
    with refused("invalid_arguments", "delivers 40 uL, and the maximum is 39 uL"):
        bench.run("recipe")
    succeeds(serve(Declared, "mock", limits={"dose": {"volume": {"max": 40}}}), "recipe")


def test_liquid_that_no_input_states_spends_the_budget(serve):
    bench = serve(Declared, "mock", budgets={"dose": {"volume": {"max": 100, **HOUR}}})
    succeeds(bench, "recipe")
    assert remaining(bench) == [20]
    with refused("budget_exceeded", "80 is more than the 20"):
        bench.run("recipe")


def test_one_quantity_in_units_that_cannot_be_compared_is_not_served(serve):
    class Muddled(Declared):
        @capability
        def weigh_out(self, run: Run, mass: Annotated[float, Unit("mg"), Quantity("volume")]):
            """Weigh out."""

    with refused("backend_unavailable", "dose.volume and weigh_out.mass are each a volume"):
        serve(Muddled, "mock").run("dose", volume=1)


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(0, 50), st.integers(0, 50)), max_size=9))
def test_mixing_is_not_counted_as_liquid_moved(strokes):
    def mixing(well, volume):
        return [Transfer(well, "tip", Decimal(volume)), Transfer("tip", well, Decimal(volume))]

    effects = [MoveTip("rack", "tip")]
    for index, (volume, before, after) in enumerate(strokes):
        source, target = ("a", "b") if index % 2 else ("b", "a")
        carry = [Transfer(source, "tip", Decimal(volume)), Transfer("tip", target, Decimal(volume))]
        effects += [*mixing(source, before), *carry, *mixing(target, after)]
    effects.append(DiscardTip("tip"))
    assert moved_ul(effects) == sum(volume for volume, _, _ in strokes)
    assert deliveries_ul(effects) == [v for volume, a, b in strokes for v in (a, volume, b)]


def test_a_discard_is_counted_once_whether_or_not_it_goes_through_a_tip():
    drawn = [MoveTip("rack", "tip"), Transfer("a", "tip", Decimal(30))]
    assert moved_ul([*drawn, DiscardLiquid("tip", Decimal(30)), DiscardTip("tip")]) == 30
    assert moved_ul([DiscardLiquid("a", Decimal(30)), DiscardLiquid("b", Decimal(5))]) == 35


@pytest.mark.parametrize(
    ("value", "unit", "other", "expected"),
    [
        (10, "\u00b5l", "nL", 10_000),
        (90, "s", "min", 1.5),
        (3, "mL/min", "uL/s", 50),
        (37, "degC", "K", 310.15),
        (100, "\u00b0C", "degF", 212),
        (250, "mV", "V", 0.25),
        (2, "cm", "mm", 20),
    ],
)
def test_units_are_converted_exactly(value, unit, other, expected):
    ours, theirs = measure_of(unit), measure_of(other)
    assert (ours.base, ours.to(theirs, value)) == (theirs.base, expected)
