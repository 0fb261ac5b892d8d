"""A token that is typed where it does not belong stays with whoever typed it."""

import pytest

from tests.lab.rig import event, events
from tests.support.labs import refused


@pytest.fixture
def spare(bench):
    return bench.operator.create_token("bob", "operator")["token"]


@pytest.mark.parametrize("pasted", ["{}", " {}\n", "Bearer {}"])
def test_a_token_can_be_revoked_by_its_value(bench, spare, pasted):
    assert bench.operator.revoke_token(pasted.format(spare))["name"] == "bob"
    with refused("forbidden"):
        bench.client(spare).describe_caller()
    with refused("unknown_token", "of bob, has already been revoked"):
        bench.operator.revoke_token(spare)
    event(bench, "refused")
    assert spare[3:] not in str(events(bench))


def test_a_mistyped_value_revokes_nothing_and_is_not_recorded(bench, spare):
    with refused("unknown_token", "No token of this lab has that value") as caught:
        bench.operator.revoke_token(spare[:-1])
    assert "bob" in caught.value.details["choices"]
    event(bench, "refused")
    assert spare[3:20] not in str(events(bench))
    assert bench.client(spare).describe_caller()["name"] == "bob"
