"""A step with as many effects as a whole protocol has is entered while the server answers."""

import threading
from decimal import Decimal

import pytest

from benchgate.lab.ledger import ledger
from benchgate.sdk import LabwareType, Placement, Run, Step, Transfer, capability
from tests.lab.rig import Rig, estop


class Player(Rig):
    labware_types = (LabwareType(type_id="tube", kind="tube", capacity_ul=1000),)
    labware = {"stock": Placement(type="tube", volume_ul=900), "vial": Placement(type="tube")}  # noqa: RUF012

    def _program(self):
        return [Step("program", effects=[Transfer("stock", "vial", Decimal(1))] * 600)]

    @capability(prepare=_program)
    def play(self, run: Run) -> None:
        """Report a program in three parts, without waiting for the server."""
        with run.step(run.steps[0]):
            run.advance(200)
            run.advance(210)
            self.body(run)
        self.done(run)


def vial(bench):
    return bench.agent.get_container("device/vial")


def test_its_parts_are_entered_in_order_before_the_run_ends(serve):
    bench = serve(Player)
    bench.driver.body = lambda run: None
    record = bench.run("play")
    assert (record["status"], vial(bench)["volume_ul"]) == ("succeeded", 600)
    bench.restart_server()
    account = bench.agent.inspect_execution(record["run_id"])
    names = ["part 1 of program", "part 2 of program", "the rest of program"]
    assert [(s["name"], s["status"]) for s in account["steps"]] == [(n, "completed") for n in names]
    assert account["planned_steps"] == 3
    assert vial(bench)["volume_ul"] == 600


@pytest.fixture
def held(monkeypatch):
    """Whether entering has begun, and what lets it go on."""
    begun, go_on, draft_of = threading.Event(), threading.Event(), ledger._draft_of

    def slowly(*arguments):
        begun.set()
        go_on.wait(10)
        return draft_of(*arguments)

    monkeypatch.setattr(ledger, "_draft_of", slowly)
    yield begun, go_on
    go_on.set()


def test_an_estop_is_answered_meanwhile_and_leaves_only_the_rest_in_doubt(serve, held):
    bench, (begun, go_on) = serve(Player), held
    bench.driver.body = lambda run: run.sleep(30)
    run_id = bench.submit("play")
    assert begun.wait(10)
    estop(bench)
    assert vial(bench)["volume_ul"] == 0
    go_on.set()
    assert bench.wait(run_id)["status"] == "unknown"
    assert vial(bench)["uncertain"]
    bench.operator.resolve_execution(run_id, "not_performed", "I have looked.")
    assert vial(bench)["volume_ul"] == 210
