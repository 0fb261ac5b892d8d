"""A real server whose files cannot grow, as on a full disk."""

import psutil
import pytest

from tests.lab.rig import outcome, steps
from tests.support import wire
from tests.support.journals import opened
from tests.support.labs import PUMP, dose, full_disk, refused, request, stalled_run, until

pytestmark = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")

RULES = """
approval = ["series"]
budgets.dose.volume = { max = 100, window_s = 3600 }
"""


@pytest.fixture
def lab(new_lab):
    lab = new_lab(PUMP + RULES)
    lab.operator.enable_device("pump")
    return lab


def approved_series(lab):
    series = request("pump", "pump.series", volume=1, strokes=3)
    with refused("approval_required") as caught:
        lab.agent.submit_execution(series)
    lab.operator.approve(caught.value.details["approval_id"])
    return series


def test_new_work_is_refused_and_spends_nothing_until_storage_returns(lab):
    series = approved_series(lab)
    with full_disk(lab):
        for asked in (dose(100, "k"), series):
            with refused("storage_failed", "nothing was sent"):
                lab.agent.submit_execution(asked)
        blockers = lab.agent.check_execution(dose())["blockers"]
        assert [blocker["code"] for blocker in blockers] == ["storage_failed"]
        assert lab.agent.list_executions()["runs"] == []
        assert lab.agent.get_device_state("pump")["state"] == "idle"
        assert lab.sent() == ["open"]
    for asked in (dose(100, "k"), series):
        assert lab.agent.run(**asked)["status"] == "succeeded"
    assert lab.agent.check_execution(dose(100, "k"))["ready"]


def test_a_run_in_flight_takes_no_further_step_and_no_success_is_shown_unsynced(lab):
    series = approved_series(lab)
    for asked, first in ((series, "stroke 1"), (dose(), "dose 10")):
        (stall := lab.root / "stall").touch()
        run_id = lab.agent.submit_execution(asked)["run_id"]
        until(lambda first=first: first in lab.sent())
        with full_disk(lab):
            stall.unlink()
            assert outcome(lab.agent.wait(run_id)) == ("unknown", "storage_failed", False)
            until(lambda: lab.sent()[-1] == "stop")
            until(lambda: lab.agent.inspect_device("pump")["stop"]["confirmed"])
            with refused("storage_failed"):
                lab.operator.resolve_execution(run_id, "partial", "I looked")
        lab.operator.resolve_execution(run_id, "partial", "I looked")
    assert "stroke 2" not in lab.sent()

    lab.kill_server()
    dosed, stepped = lab.agent.list_executions()["runs"]
    assert outcome(dosed) == outcome(stepped) == ("unknown", "storage_failed", True)
    assert dosed["completion_evidence"]["details"]["unrecorded_outcome"]["status"] == "succeeded"
    assert steps(lab.agent, stepped["run_id"]) == ["completed", "not_performed"]


def test_the_estop_reaches_the_driver_and_its_latch_survives_a_kill(lab):
    with stalled_run(lab) as run_id, full_disk(lab):
        (stop,) = lab.agent.emergency_stop()["devices"]
        assert (stop["latched"], stop["confirmed"]) == (True, False)
        until(lambda: "stop" in lab.sent())
        until(lambda: any(lab.folder.latches.iterdir()))
        lab.kill_server()
    assert lab.agent.wait(run_id)["status"] == "unknown"
    with refused("estop_engaged"):
        lab.agent.submit_execution(dose())


def test_nothing_is_widened_off_the_record(lab):
    lab.agent.emergency_stop()
    ada = lab.client(token=lab.operator.create_token("ada", "agent")["token"])
    with full_disk(lab):
        with refused("storage_failed"):
            lab.operator.reset_device("pump")
        with refused("storage_failed"):
            lab.operator.revoke_token("ada")
        with refused("forbidden"):
            ada.list_devices()
        assert lab.agent.inspect_device("pump")["latch"]
    assert lab.operator.reset_device("pump")["latch"] is None


def test_a_budget_whose_window_is_changed_counts_a_run_that_is_still_being_synced(lab):
    def budget():
        return lab.agent.inspect_device("pump")["budgets"][0]

    with wire.link(lab, "rpc", lab.operator_token) as olga:
        lab.write("lab.toml", lab.folder.lab_file.read_text().replace("3600", "7200"))
        with opened(lab.folder.journal) as journal:
            journal.execute("BEGIN IMMEDIATE")  # Commits wait for this, as for a slow disk.
            olga.send(olga.request("submit_execution", {"request": dose(60), "wait_s": 25}))
            until(lambda: budget()["remaining"] == 40)
            olga.send(olga.request("reload", {}))
            until(lambda: budget()["window_s"] == 7200)
        assert [wire.outcome(olga.receive())["ok"] for _ in range(2)] == [True, True]
    with refused("budget_exceeded"):
        lab.agent.submit_execution(dose(60))
    assert lab.sent().count("dose 60") == 1
