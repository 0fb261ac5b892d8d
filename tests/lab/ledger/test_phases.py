"""Bound samples through a whole lab: its runs, its journal and its drivers."""

from decimal import Decimal

import pytest

from benchgate.sdk import Incubate, Run, Site, Step, Unknown, capability
from tests.labs.robot import PLATE, Robot
from tests.support.labs import refused
from tests.support.robots import moves, robot_bench

BEADS = {"sample_id": "spri", "phase": "beads"}
LIBRARY = [
    {"sample_id": f"s{n:02}", "phase": "beads", "concentration": n, "unit": "ng/uL"}
    for n in range(30)
]


class Separator(Robot):
    sites = (*Robot.sites, Site("magnet", magnet=True))

    def _plan_warming(self, plate):
        yield Step("warm", effects=[Incubate(plate)])

    @capability(prepare=_plan_warming, containers=[PLATE], completion="It was warm.")
    def warm(self, run: Run, plate: str) -> None:
        """Warm a plate, until the link breaks."""
        with run.step(run.steps[0]):
            raise Unknown("The link broke.")

    @capability(kind="read", containers=[PLATE], fresh_for_s=5, needs_link=False)
    def weigh(self, run: Run, plate: str) -> dict[str, float]:
        """Give the ng on the beads of A1."""
        shares = run.containers.well(f"{plate}/A1").beads.by_sample().values()
        return {"ng": float(sum((each.concentration for each in shares), Decimal()))}


@pytest.fixture
def bench():
    with robot_bench(Separator) as bench:
        bench.operator.set_container(
            container_id="plate/A1", volume_ul=40, samples=[BEADS, *LIBRARY], note="Bound."
        )
        yield bench


def test_a_pool_on_beads_is_held_by_a_magnet_and_survives_a_restart(bench):
    bench.run("transfer", moves=moves(("A1", "A2", 10)))
    bench.run("carry", plate="plate", to=bench.device_id, site="magnet")
    bench.run("transfer", moves=moves(("A1", "A3", 30)))
    bench.restart_server()

    assert bench.run("weigh", plate="plate")["result"]["ng"] == 30 * sum(range(30))
    found = bench.agent.trace_sample(sample_id="s07")
    where = {
        each["address"][-2:]: (each["volume_ul"], each["amount"]) for each in found["locations"]
    }
    assert where == {"A1": (0, 210), "A2": (10, 70)}
    assert [each["address"][-2:] for each in found["trace_locations"]] == ["A3"]
    supernatant = bench.agent.get_container("plate/A3")
    assert (supernatant["samples"], len(supernatant["traces"])) == ([], 32)


def test_a_draw_that_a_crash_leaves_in_doubt_still_leaves_the_beads_on_the_magnet(bench):
    bench.run("carry", plate="plate", to=bench.device_id, site="magnet")
    with bench.hold("aspirate") as hold:
        run_id = bench.submit("transfer", moves=moves(("A1", "A3", 40)))
        hold.wait()
        bench.restart_server()
    bench.operator.resolve_execution(run_id, "completed", "The well is dry.")
    well = bench.agent.get_container("plate/A1")
    assert (well["volume_ul"], len(well["samples"])) == (0, 31)
    assert {each["amount_ul"] for each in well["samples"]} == {40}


def test_an_incubation_that_is_cut_short_leaves_no_well_uncertain(bench):
    before = bench.agent.get_container("plate/A1")
    assert bench.run("warm", plate="plate")["status"] == "unknown"
    after = bench.agent.get_container("plate/A1")
    assert (after["uncertain"], after["samples"]) == (False, before["samples"])
    assert bench.agent.trace_sample("plate")["history"][0]["kind"] == "incubated"


def test_an_incubation_uses_every_well_of_its_plate(bench):
    with bench.hold("dispense") as hold:
        run_id = bench.submit("transfer", moves=moves(("B1", "B2", 10)))
        hold.wait()
        bench.crash_worker()
    assert bench.wait(run_id)["status"] == "unknown"
    bench.operator.resolve_execution(run_id, "undetermined", "Nobody saw it.")
    with refused("precondition_unmet", "B2 is uncertain"):
        bench.run("warm", plate="plate")
