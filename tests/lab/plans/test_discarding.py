"""Liquid that was drawn for the waste is not drawn a second time."""

import pytest

from benchgate.sdk import DiscardLiquid, MoveTip, Run, Step, Transfer, capability, exact
from benchgate.testing import Bench
from tests.lab.plans.workcell import Pipette, crashed_at, on, resolve, resume, volume
from tests.support.labs import refused


class Discarder(Pipette):
    def _discarding(self):
        yield Step("pick", effects=[MoveTip("tips/A1", "head")])
        yield Step("draw", effects=[Transfer("a/A1", "head", exact(40))])
        yield Step("empty", effects=[DiscardLiquid("head", exact(40))])

    @capability(prepare=_discarding, sees_deck=True)
    def discard(self, run: Run) -> None:
        """Take 40 uL off a well."""
        self._perform(run)


@pytest.mark.parametrize(("step", "outcome"), [("empty", "not_performed"), ("draw", "completed")])
def test_a_retry_is_refused_and_done_takes_no_more(step, outcome):
    plates = {"a": {"type": "plate", "volume_ul": 100, "sample": "dye"}}
    with Bench(Discarder, mode="mock", device_id="pipette", labware=plates) as cell:
        account = crashed_at(cell, step, 0, on("pipette", "discard"))
        resolve(cell, account, outcome)
        with refused("resume_refused", "running it again would repeat that"):
            resume(cell, account, "retry")
        assert resume(cell, account, "done")["status"] == "succeeded"
        assert volume(cell, "a/A1") == 60
