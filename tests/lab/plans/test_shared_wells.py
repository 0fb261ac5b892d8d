"""A resume after other work has used the well that the broken step was filling."""

import pytest

from tests.lab.plans.workcell import (
    accepting,
    crashed_at,
    move,
    on,
    pipetting,
    resolve,
    resume,
    volume,
)
from tests.support.labs import refused

FILL = pipetting(("a/A1", "b/A1", 10))
SINGLE = on("pipette", "transfer", move=move("a/A1", "b/A1", 10))


def weigh(cell, volume_ul):
    cell.operator.set_container(container_id="b/A1", volume_ul=volume_ul, note="Weighed.")


def other_run(cell, source, target):
    assert cell.run("transfer", move=move(source, target, 10))["status"] == "succeeded"


@pytest.mark.parametrize("step", [FILL, SINGLE], ids=["moves", "single"])
@pytest.mark.parametrize("choice", ["retry", "done"])
def test_what_another_run_has_added_is_not_taken_for_the_steps_own(cell, step, choice):
    account = crashed_at(cell, "give", 0, step)
    resolve(cell, account, "not_performed")
    other_run(cell, "a/B1", "b/A1")
    ended = resume(cell, account, choice)
    assert (ended["status"], ended["caveat"], volume(cell, "b/A1")) == ("succeeded", None, 20)


def test_a_well_that_another_run_has_emptied_is_not_filled_again(cell):
    account = crashed_at(cell, "give", 0, FILL)
    resolve(cell, account, "partial")
    weigh(cell, 10)
    other_run(cell, "b/A1", "b/B3")
    with refused("resume_refused", "may have been delivered"):
        resume(cell, account, "retry")
    assert accepting(cell, account, "retry")["caveat"] == "1 step skipped; 1 move left out"
    assert volume(cell, "b/A1") == 0


def test_nor_is_one_whose_liquid_another_run_drew_and_never_dispensed(cell):
    account = crashed_at(cell, "give", 0, FILL)
    resolve(cell, account, "partial")
    weigh(cell, 10)
    other = crashed_at(cell, "after draw", 0, pipetting(("b/A1", "b/B3", 10)))
    resolve(cell, other, "partial")
    assert volume(cell, "b/A1") == 0
    with refused("resume_refused", "may have been delivered"):
        resume(cell, account, "retry")


def test_work_on_other_wells_leaves_the_well_to_decide(cell):
    account = crashed_at(cell, "give", 0, FILL)
    resolve(cell, account, "undetermined")
    other_run(cell, "a/B1", "b/B1")
    weigh(cell, 0)
    ended = resume(cell, account, "retry")
    assert (ended["status"], ended["caveat"], volume(cell, "b/A1")) == ("succeeded", None, 10)


def test_allowing_an_uncertain_well_does_not_let_a_retry_fill_it_again(cell):
    account = crashed_at(cell, "give", 0, SINGLE)
    resolve(cell, account, "undetermined")
    cell.operator.set_container(container_id="b/A1", usable=True, note="There is room.")
    with refused("resume_refused", "would repeat"):
        resume(cell, account, "retry")
