"""A yes is good only for what still stands."""

from tests.support.labs import MOCK_PUMP, dose, refused

GATED = MOCK_PUMP + 'approval = ["dose"]\n'


def asked(lab):
    with refused("approval_required", "benchgate approve") as caught:
        lab.agent.submit_execution(dose())
    return caught.value.details["approval_id"]


def test_a_request_that_was_denied_cannot_be_approved(new_lab):
    lab = new_lab(GATED)
    approval_id = asked(lab)
    lab.operator.deny(approval_id, "Not today.")
    with refused("forbidden", "a denial is final"):
        lab.operator.approve(approval_id)
    with refused("forbidden", "Not today"):
        lab.agent.run(**dose())
    assert "dose 10" not in lab.sent()


def test_a_reload_that_changes_the_device_voids_its_requests_for_good(new_lab):
    lab = new_lab(GATED)
    approved = asked(lab)
    lab.operator.approve(approved)
    for text in (GATED + "limits.dose.volume = { max = 50 }\n", GATED):
        lab.write("lab.toml", text)
        lab.operator.reload()
    assert lab.agent.list_approvals()["approvals"] == []
    with refused("unknown_approval"):
        lab.operator.approve(approved)
    assert asked(lab) != approved
    assert "dose 10" not in lab.sent()
