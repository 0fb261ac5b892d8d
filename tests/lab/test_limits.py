"""Limits, defaults and budgets, as a caller meets them."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from benchgate.config.folder import ConfigError
from benchgate.sdk import Limit, Run, Unit, capability
from tests.lab.rig import Rig, Volume, account
from tests.support.labs import refused, until

AT_MOST_TEN = Limit(max=10, source="manual")


class Move(BaseModel):
    volume: Volume = 5


class Limited(Rig):
    @capability
    def many(self, run: Run, moves: list[Move], extra: Move | None = None):
        """Move several."""
        return self.done(run)

    @capability
    def spin(self, run: Run, speed: Annotated[float, Limit.operator_required("see the rotor")]):
        """Spin."""
        return self.done(run)

    @capability
    def tilt(self, run: Run, angle: float):
        """Tilt."""
        return self.done(run)

    @capability(defaults="not_applied")
    def plain(self, run: Run, volume: Volume = 10):
        """Leave the default to the method."""
        return self.done(run, volume)

    @capability
    def wrong(self, run: Run, volume: Annotated[Volume, Field(default_factory=lambda: 5000)]):
        """Have a default beyond its own limit."""

    @capability
    def exact(
        self,
        run: Run,
        a: Annotated[Decimal, AT_MOST_TEN] = Decimal("1.1"),
        b: Annotated[Fraction, AT_MOST_TEN] = Fraction(1, 2),
    ):
        """Take exact numbers."""
        self.done(run)
        return {"got": [repr(a), repr(b)]}

    @capability
    def wait(self, run: Run, time: Annotated[float, Unit("min"), AT_MOST_TEN]):
        """Wait."""


def test_a_refusal_lists_every_violation_with_its_bound_unit_and_source(serve):
    bench = serve(Limited, limits={"many": {"moves": {"volume": {"max": 100}}}})
    with refused("invalid_arguments") as caught:
        bench.run("many", moves=[{"volume": 101}, {}, {"volume": 0}], extra={"volume": 1001})
    found = caught.value.details["violations"]
    assert sorted((v["value"], v["path"], v["bound"], v["unit"], v["source"]) for v in found) == [
        (0, ["moves", 2, "volume"], 1, "uL", "rig manual, p. 3"),
        (101, ["moves", 0, "volume"], 100, "uL", "lab.toml"),
        (1001, ["extra", "volume"], 1000, "uL", "rig manual, p. 3"),
    ]
    assert caught.value.details["path"] == found[0]["path"]
    assert bench.trace == []
    assert bench.run("many", moves=[{"volume": 100}, {"volume": 1}])["status"] == "succeeded"


def test_the_published_schema_and_revision_follow_what_is_in_force(serve):
    tables = [
        {},
        {"limits": {"dose": {"volume": {"max": 100}}}},
        {"budgets": {"dose": {"volume": {"max": 100, "window_s": 1}}}},
        {"approval": ["dose"]},
        {"settings": {"port": "COM7"}},
        {},
    ]
    described = [serve(**table).agent.describe_device("device") for table in tables]
    *different, same = [each["descriptor_revision"] for each in described]
    assert len(set(different)) == 5
    assert same == different[0]
    assert described[1]["capabilities"][1]["input_schema"]["properties"]["volume"]["maximum"] == 100
    assert "COM7" not in str(described[4])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"limits": {"dose": {"volume": {"max": 1001}}}}, r"limits\.dose\.volume: .*only narrow"),
        ({"limits": {"dose": {"volum": {"max": 1}}}}, "Did you mean 'volume'"),
        ({"budgets": {"dose": {"speed": {"max": 1, "window_s": 1}}}}, "no such numeric input"),
        ({"approval": ["doze"]}, "Did you mean 'dose'"),
    ],
)
def test_a_site_rule_that_widens_or_names_nothing_is_a_configuration_error(serve, table, cause):
    with pytest.raises(ConfigError, match=cause):
        serve(**table)


@pytest.mark.parametrize(("action", "field"), [("spin", "speed"), ("tilt", "angle")])
def test_a_limit_left_to_the_operator_refuses_until_it_is_set(serve, action, field):
    bench = serve(Limited)
    with refused("limits_unset", f"limits.{action}.{field}"):
        bench.run(action, **{field: 1})
    assert any(f"limits.{action}.{field}" in each for each in account(bench)["operator_must"])
    bench = serve(Limited, limits={action: {field: {"max": 1}}})
    assert bench.run(action, **{field: 1})["status"] == "succeeded"


def test_only_hardware_needs_a_bound_on_every_number(serve):
    assert serve(Limited, "mock").run("tilt", angle=1e9)["status"] == "succeeded"


def test_an_exact_number_cannot_pass_its_limit_as_text(serve):
    bench = serve(Limited)
    for arguments in ({"a": "999"}, {"b": "999/1"}, {"a": 11}):
        with refused("invalid_arguments"):
            bench.run("exact", **arguments)
    assert bench.run("exact")["result"]["got"] == ["Decimal('1.1')", "Fraction(1, 2)"]


def test_resolved_defaults_are_recorded_beside_the_request(serve):
    record = serve(Limited).run("many", moves=[{}])
    assert record["request"]["arguments"] == {"moves": [{}]}
    assert record["effective_arguments"] == {"moves": [{"volume": 5}], "extra": None}


def test_defaults_that_are_not_applied_stay_out_of_the_record(serve):
    record = serve(Limited).run("plain")
    assert (record["effective_arguments"], record["result"]) == ({}, {"volume": 10})


@pytest.mark.parametrize("action", ["dose", "plain"])
def test_a_default_is_held_to_limits_and_budgets_under_either_policy(serve, action):
    with refused("invalid_arguments", "That is the default"):
        serve(Limited, limits={action: {"volume": {"max": 9}}}).run(action)
    with refused("budget_exceeded"):
        serve(Limited, budgets={action: {"volume": {"max": 9, "window_s": 60}}}).run(action)


def test_a_default_that_breaks_its_own_schema_is_the_drivers_fault(serve):
    with refused("invalid_backend_defaults"):
        serve(Limited).run("wrong")


def test_a_requested_duration_extends_the_deadline(serve):
    bench = serve(Limited)
    predicted = bench.agent.check_execution(bench.request("wait", time=10))
    assert (predicted["expected_duration_s"], predicted["deadline_s"]) == (600, 1260)


def test_a_budget_sums_exactly_over_items_and_runs_and_outlives_a_restart(serve):
    bench = serve(Limited, budgets={"many": {"moves.volume": {"max": 3.3, "window_s": 3600}}})
    bench.run("many", moves=[{"volume": 1.1}] * 2)
    bench.restart_server()
    with refused("budget_exceeded") as caught:
        bench.run("many", moves=[{"volume": 1.2}])
    assert caught.value.details["violations"][0]["bound"] == 1.1
    assert bench.run("many", moves=[{"volume": 1.1}])["status"] == "succeeded"
    assert account(bench)["budgets"][0]["remaining"] == 0


def test_a_negative_amount_does_not_refill_a_budget(serve):
    bench = serve(Limited, "mock", budgets={"tilt": {"angle": {"max": 10, "window_s": 3600}}})
    bench.run("tilt", angle=-4)
    assert account(bench)["budgets"][0]["remaining"] == 6
    with refused("budget_exceeded"):
        bench.run("tilt", angle=10**400)


def test_a_budget_comes_back_as_its_window_rolls_on(serve):
    bench = serve(budgets={"dose": {"volume": {"max": 10, "window_s": 0.1}}})
    bench.run("dose")
    until(lambda: account(bench)["budgets"][0]["remaining"] == 10)
    assert bench.run("dose")["status"] == "succeeded"
