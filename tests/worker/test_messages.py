"""Steps on their way from a worker to its server."""

from decimal import Decimal

import pytest

from benchgate.model.ledger.effects import Transfer
from benchgate.model.steps import Step
from benchgate.worker.messages import SMALL_BYTES, encoded_steps, steps_in


@pytest.mark.parametrize("long_one", [0, 700, 1499])
def test_many_steps_are_read_as_they_were_planned(long_one):
    def step(number: int, count: int) -> Step:
        effects = [Transfer("a/A1", "b/A1", Decimal("1.10"), move) for move in range(count)]
        # The data begin as a step does, which is where the reader first tries to cut.
        return Step(f"step {number}", 2.5, [1, {"name": "step 0"}], effects=effects)

    steps = [step(number, 3000 if number == long_one else 1) for number in range(1500)]
    assert len(raw := encoded_steps(steps)) > SMALL_BYTES
    assert steps_in(raw) == tuple(steps)
