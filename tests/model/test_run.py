from itertools import product
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate.model.run import ExecutionRecord, ExecutionRequest, IllegalTransition, Status
from benchgate.model.steps import Step, timing

STATUSES = get_args(Status)
SCP = {
    "accepted": "running cancel_requested",
    "running": "succeeded failed unknown cancel_requested",
    "cancel_requested": "cancelled succeeded failed unknown",
}


def record(status="accepted"):
    return ExecutionRecord(
        run_id="r",
        request=ExecutionRequest("d", "c", {}),
        descriptor_revision="v",
        capability_version="1",
        effective_arguments={},
        backend_id="b",
        execution_mode="mock",
        physical_execution=False,
        submitted_at="0",
        updated_at="0",
        status=status,
    )


@pytest.mark.parametrize(("before", "after"), list(product(STATUSES, STATUSES)))
def test_the_transitions_are_exactly_those_of_scp(before, after):
    if after in SCP.get(before, "").split():
        assert record(before).moved(after, "1").status == after
    else:
        with pytest.raises(IllegalTransition):
            record(before).moved(after, "1")


@given(st.lists(st.sampled_from(STATUSES), max_size=30))
def test_any_walk_ends_once_and_is_stamped_as_it_goes(wanted):
    run, seen = record(), {"accepted": "0"}
    for at, status in enumerate(wanted, 1):
        try:
            moved = run.moved(status, str(at))
        except IllegalTransition:
            continue
        assert not run.final
        assert status not in seen
        run, seen[status] = moved, str(at)
    assert run.updated_at == seen[run.status]
    assert run.started_at == seen.get("running")
    assert run.finished_at == (None if run.status in SCP else run.updated_at)
    assert run.status != "cancelled" or "cancel_requested" in seen


def test_requests_are_the_same_but_for_their_key_and_the_order_of_their_keys():
    content = ExecutionRequest("d", "c", {"a": 37, "b": 1}, "one").content()
    assert content == ExecutionRequest("d", "c", {"b": 1, "a": 37}, "two").content()
    assert content != ExecutionRequest("d", "c", {"a": 37.0, "b": 1}).content()
    assert content != ExecutionRequest("d", "c", {"a": 37, "b": 1}, None, "revision").content()


@given(st.lists(st.floats(0, 1e5)), st.floats(0, 1e5))
def test_a_deadline_leaves_room_for_twice_the_expected_duration(durations, requested_s):
    expected_s, deadline_s = timing(None, [Step("s", d) for d in durations], requested_s)
    assert expected_s == (sum(durations) or requested_s)
    assert deadline_s > 2 * expected_s


def test_a_declared_deadline_grows_with_planned_steps_only():
    assert timing(5, [], 100) == (100, 5)
    assert timing(5, [Step("s", 10)], 100) == (10, 25)
