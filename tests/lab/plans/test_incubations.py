"""An incubation changes no volume, and is still work that was done."""

import pytest

from benchgate.sdk import Container, Incubate, Run, Step, Transfer, capability, exact
from benchgate.testing import Bench
from tests.lab.plans.workcell import Pipette, crashed_at, on, resume
from tests.support.labs import refused


class Cycler(Pipette):
    risk = "R2"
    physical_stop = "The plug"

    def _cycling(self, plate):
        yield Step("cycle", effects=[Incubate(plate)])
        yield Step("sample", effects=[Transfer("a/A1", "b/A1", exact(10))])

    @capability(prepare=_cycling, containers=[Container("plate")], sees_deck=True)
    def cycle(self, run: Run, plate: str) -> None:
        """Thermocycle a plate, and then take a sample of it."""
        self._perform(run)


@pytest.fixture
def cell():
    dna = {"volume_ul": 100, "sample": "dna", "concentration": 5, "unit": "ng/uL"}
    plates = {"a": {"type": "plate"} | dna, "b": {"type": "plate"}}
    with Bench(Cycler, mode="mock", device_id="pipette", labware=plates) as cell:
        yield cell


def broken_off(cell, step, outcome):
    account = crashed_at(cell, step, 0, on("pipette", "cycle", plate="a"))
    cell.operator.resolve_execution(account["steps"][0]["run_id"], outcome, "I looked.")
    return account


def test_a_retry_does_not_thermocycle_a_plate_again(cell):
    account = broken_off(cell, "sample", "not_performed")
    with refused("resume_refused", "running it again would repeat that"):
        resume(cell, account, "retry")


def test_one_that_was_done_by_hand_is_entered_before_what_follows_it(cell):
    account = broken_off(cell, "cycle", "not_performed")
    assert resume(cell, account, "done")["status"] == "succeeded"
    history = cell.agent.trace_sample("pipette/a")["history"]
    assert [each["kind"] for each in history[:3]] == ["transfer", "incubated", "incubated"]
