"""What a plan says that its runs have found out."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import Run, Unit, capability
from tests.lab.plans.workcell import plan
from tests.lab.rig import Rig
from tests.support.labs import request


class Drop(BaseModel):
    volume: Annotated[float, Unit("uL")]
    mass: Annotated[float, Unit("g")]


class Pour(BaseModel):
    volume: Annotated[float, Unit("mL")]
    mass: Annotated[float, Unit("g")]


class Gauged(BaseModel):
    found: Drop | Pour


class Gauge(Rig):
    @capability(does=["measure"])
    def gauge(self, run: Run) -> Gauged:
        """Find a drop."""
        self.done(run)
        return Gauged(found=Drop(volume=5, mass=0.005))


def test_a_field_that_may_be_in_either_of_two_units_is_given_neither(serve):
    account = serve(Gauge).agent.submit_plan(plan(request("device", "rig.gauge")), wait_s=25)
    (result,) = account["results"]
    assert (result["result"]["found"]["volume"], result["units"]) == (5, {"found.mass": "g"})
