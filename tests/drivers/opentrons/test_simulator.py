"""The real simulator's processes, as they hang, die and are abandoned."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from benchgate.drivers.opentrons.simulator import Simulator
from tests.support.labs import has_ended, until

HEAD = 'requirements = {"robotType": "OT-2", "apiLevel": "2.20"}\ndef run(protocol):\n    '
COUNT_RUNS = HEAD + (
    "import opentrons, os; opentrons.runs = getattr(opentrons, 'runs', 0) + 1; print('printed');"
    "protocol.comment(str(opentrons.runs)); protocol.comment(f'{os.getpid()} {os.getppid()}')"
)

forking = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks the simulator")


@pytest.fixture(scope="module")
def simulator(opentrons):
    with closing(Simulator(opentrons)) as simulator:
        yield simulator


def counted(simulator):
    """How many runs the simulation has seen, its process's id, and its parent's."""
    outcome = simulator.simulate(COUNT_RUNS, 60)
    assert "printed" in outcome["diagnostics"]
    return [int(word) for command in outcome["commands"] for word in command["text"].split()]


def hanging(mark):
    return (
        HEAD + f"import os, time; open({str(mark)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    )


def hung(mark):
    return psutil.Process(int(until(lambda: mark.exists() and mark.read_text(), "the hang")))


@forking
def test_runs_share_a_warm_process_and_nothing_else(simulator):
    (first, _, parent), (second, _, same_parent) = counted(simulator), counted(simulator)
    assert (first, second, parent) == (1, 1, same_parent)


def test_without_fork_each_run_has_a_process_of_its_own(opentrons):
    with closing(Simulator(opentrons, forks=False)) as simulator:
        (first, one, _), (second, other, _) = counted(simulator), counted(simulator)
    assert (first, second) == (1, 1)
    assert one != other


def test_a_simulation_that_exits_early_has_failed(simulator):
    outcome = simulator.simulate(HEAD + "import os; os._exit(0)", 60)
    assert (outcome["status"], outcome["error_type"]) == ("failed", "SimulatorDied")


@forking
def test_a_simulation_whose_parent_is_killed_has_failed_and_is_ended(simulator, tmp_path):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(simulator.simulate, hanging(tmp_path / "pid"), 60)
        (process := hung(tmp_path / "pid")).parent().kill()
    assert outcome.result()["error_type"] == "SimulatorDied"
    until(lambda: has_ended(process))
