"""A well that was found with neither all nor none of a move in doubt."""

import pytest

from tests.lab.plans.workcell import crashed_at, pipetting, resolve, resume, volume
from tests.support.labs import refused


@pytest.mark.parametrize(
    ("outcome", "found_ul", "said"),
    [
        ("not_performed", 9.5, "changed by 9.5 uL, not 0 uL, and still counts as not delivered"),
        ("completed", 4, "changed by 4 uL, not 10 uL, and still counts as delivered"),
    ],
)
def test_a_resolution_that_the_well_contradicts_needs_acceptance(cell, outcome, found_ul, said):
    account = crashed_at(cell, "give", 0, pipetting(("a/A1", "b/A1", 10)))
    resolve(cell, account, outcome)
    cell.operator.set_container(container_id="b/A1", volume_ul=found_ul, note="Weighed.")
    with refused("resume_refused", said) as caught:
        resume(cell, account, "retry")
    assert caught.value.details["reason"] == "acceptance_needed"
    assert volume(cell, "b/A1") == found_ul
