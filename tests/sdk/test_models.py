"""A subclass for one model of an instrument: its limits, and what it lacks."""

from typing import Annotated

import pytest

from benchgate.sdk import Driver, Limit, Run, Unit, capability
from benchgate.testing import Bench
from tests.support.labs import refused


class Stirrer(Driver):
    model_id = device_class = "stirrer"
    risk = "R1"

    @capability
    def stir(self, run: Run, speeds: Annotated[list[int], Unit("rpm")]) -> None:
        """Stir."""
        run.evidence("mock_trace")

    @capability(risk="R2")
    def heat(self, run: Run) -> None:
        """Heat."""


def model(**declared):
    return type("Model", (Stirrer,), declared)


def test_a_models_limit_is_enforced_with_its_source():
    with Bench(model(limits={"speeds": Limit(max=900, source="its manual")})) as bench:
        assert bench.run("stir", speeds=[900])["status"] == "succeeded"
        with refused("invalid_arguments") as refusal:
            bench.run("stir", speeds=[900, 901])

    assert "its manual" in str(refusal.value.details)


def test_a_withheld_capability_is_not_served_and_its_risk_does_not_count():
    with Bench(model(withheld=["heat"]), mode="hardware") as bench, refused("unknown_capability"):
        bench.run("heat")


@pytest.mark.parametrize(
    "declared",
    [
        {"limits": {"sped": Limit(max=1, source="x")}},
        {"withheld": ["sped"]},
        {"notes": {"sped": ""}},
    ],
)
def test_a_name_that_matches_nothing_is_refused(declared):
    with refused("backend_unavailable", "names 'sped'"), Bench(model(**declared)):
        pass
