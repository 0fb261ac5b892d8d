"""A worklist's moves are not made a second time on the same labware, unless that is asked for."""

import pytest

from tests.lab.plans.workcell import volume
from tests.support.labs import refused

HEADINGS = "Source Plate,Source Well,Destination Plate,Destination Well,Volume (uL)"
ROWS = ["a,A1,b,A1,10", "a,B1,b,B1,20", "a,A2,b,A2,30"]


def worklist(*rows):
    return {"device_id": "pipette", "text": "\n".join([HEADINGS, *rows])}


def run(cell, *rows, **more):
    return cell.agent.submit_worklist(**worklist(*rows), wait_s=25, **more)


def counts(cell, *rows):
    repeats = cell.agent.check_worklist(**worklist(*rows))["repeats"]
    return repeats and (repeats["made_count"], repeats["open_count"], repeats["move_count"])


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (ROWS[::-1], "3 of its 3"),
        (ROWS[1:], "2 of its 2"),
        ([ROWS[0], ROWS[0], "a,A3,b,A3,5"], "1 of its 3"),
    ],
)
def test_moves_that_were_made_are_refused_in_any_order_and_company(cell, rows, said):
    plan_id = run(cell, *ROWS)["plan_id"]
    cell.restart_server()
    with refused("already_run", f"{plan_id}.*{said} moves have been made"):
        run(cell, *rows)
    assert [volume(cell, f"b/{well}") for well in ("A1", "B1", "A3")] == [10, 20, 0]
    assert run(cell, *rows, again=True)["status"] == "succeeded"


def test_several_lists_count_together_and_other_moves_or_labware_are_no_repeat(cell):
    run(cell, ROWS[0])
    run(cell, ROWS[1])
    assert counts(cell, *ROWS) == (2, 0, 3)
    assert counts(cell, "a,A1,b,A1,11", ROWS[2]) is None
    cell.operator.load_labware(device_id="pipette", name="b", type="plate", replace=True)
    assert counts(cell, *ROWS) is None


def test_the_moves_that_a_plan_never_made_can_be_sent_once_it_has_ended(cell):
    with cell.hold("pick", skip=1) as hold:
        plan_id = cell.agent.submit_worklist(**worklist(*ROWS))["plan_id"]
        hold.wait()
        assert counts(cell, *ROWS) == (1, 2, 3)
        cell.agent.cancel_plan(plan_id)
    assert cell.agent.get_plan(plan_id, wait_s=25)["status"] == "cancelled"
    cell.operator.set_container(container_id="pipette/head", tip=False, note="I cleared it.")
    assert counts(cell, *ROWS) == (1, 0, 3)
    assert counts(cell, *ROWS[1:]) is None
