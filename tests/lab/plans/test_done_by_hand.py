"""Moves that an operator has made by hand are entered once."""

from tests.lab.plans.workcell import accepting, crashed_at, pipetting, resolve, resume, volume
from tests.support.labs import refused

MOVES = pipetting(("a/A1", "b/A1", 10), ("a/A1", "b/B1", 20), ("a/B1", "b/A1", 30))


def broken_off(cell, **recorded):
    account = crashed_at(cell, "give", 0, MOVES)
    resolve(cell, account, "completed")
    for well, volume_ul in recorded.items():
        cell.operator.set_container(container_id=f"b/{well}", volume_ul=volume_ul, note="By hand.")
    return account


def test_done_does_not_enter_again_what_the_operator_has_recorded(cell):
    assert resume(cell, broken_off(cell, B1=20), "done")["status"] == "succeeded"
    assert (volume(cell, "b/A1"), volume(cell, "b/B1")) == (40, 20)


def test_done_asks_before_it_adds_to_a_well_that_was_corrected(cell):
    account = broken_off(cell, B1=15)
    with refused("resume_refused", "b/B1 has been corrected, and 5 uL more"):
        resume(cell, account, "done")
    accepting(cell, account, "done")
    assert (volume(cell, "b/A1"), volume(cell, "b/B1")) == (40, 20)
