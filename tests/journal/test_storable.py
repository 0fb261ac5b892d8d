"""Whatever a lab accepts from a caller or a driver, it can store and read back after a restart."""

from pathlib import Path

import pytest

from tests.journal.rated_pump import AWKWARD
from tests.support.command import printed
from tests.support.journals import delete, tables
from tests.support.labs import refused, request

DRIVER = Path(__file__).with_name("rated_pump.py")


@pytest.fixture
def lab(new_lab):
    toml = '[devices.pump]\ndriver = "rated_pump:RatedPump"\nmode = "mock"\n'
    return new_lab(toml, {DRIVER.name: DRIVER.read_text()})


def test_a_run_or_a_plan_that_would_never_end_is_refused(lab):
    for rate in (1e-308, 1e-300, 1e-9):
        endless = request("pump", "pump.pump", volume=1, rate=rate)
        for operation in (lab.agent.check_execution, lab.agent.submit_execution):
            with refused("invalid_arguments", "100 years"):
                operation(endless)
        with refused("invalid_arguments", "100 years"):
            lab.agent.submit_plan({"name": "endless", "steps": [endless]})
    slow = lab.agent.check_execution(request("pump", "pump.pump", volume=1, rate=2**-20))
    assert (slow["expected_duration_s"], slow["deadline_s"]) == (2**21, 2**22 + 60)


@pytest.mark.parametrize("place", ["result", "progress", "evidence", "step", "error"])
def test_an_awkward_value_from_a_driver_gives_a_run_that_outlives_the_server(lab, place):
    runs = []
    for kind in AWKWARD:
        run = lab.agent.submit_execution(
            request("pump", "pump.report", kind=kind, place=place), wait_s=25
        )
        assert run["finished_at"], kind
        if not run["device_released"]:
            run = lab.operator.resolve_execution(run["run_id"], "completed", "I looked.")
        runs.append(run)
    lab.kill_server()
    assert printed(lab, "verify")["ok"]
    delete(tables(lab))
    assert lab.agent.list_executions()["runs"] == runs[::-1]
    assert "journal.dropped" not in [e["kind"] for e in lab.agent.list_events(limit=100)["events"]]
