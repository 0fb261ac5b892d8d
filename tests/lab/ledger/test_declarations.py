"""What a capability declares: checked as it loads, and enforced before its driver is called."""

from typing import Annotated

import pytest
from pydantic import BaseModel

from benchgate.sdk import Container, Driver, Limit, Run, SetsLid, Transfers, Unit, capability
from benchgate.testing import Bench
from tests.labs.robot import Move, Robot
from tests.support.labs import refused
from tests.support.robots import moves, robot_bench

Celsius = Annotated[float, Unit("Cel"), Limit(min=4, max=95, source="manual")]


def declaring(**options):
    class Probe(Robot):
        @capability(**{"containers": [Container("well")]} | options)
        def probe(
            self,
            run: Run,
            well: str,
            volume: Annotated[float, Unit("uL")] = 1,
            moves: list[Move] | None = None,
        ) -> None:
            """Do nothing."""
            run.evidence("mock_trace")

    return robot_bench(Probe)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constraints": ["volume <= well.free_volum"]}, "Did you mean 'well.free_volume'"),
        ({"constraints": ["volume + 1"]}, "must compare"),
        ({"constraints": ["volume <"]}, "invalid syntax"),
        ({"constraints": ["volume ** 2 < 4"]}, "cannot use Pow"),
        ({"constraints": ["open(well) == 1"]}, "only functions are"),
        ({"constraints": ["volume < well.free_volume"], "volume_unit": "mL"}, "volume is in uL"),
        ({"constraints": "volume < 1"}, "list of expressions"),
        ({"containers": [Container("vial")]}, "has no input 'vial'"),
        ({"effects": [Transfers("volume", "stock", "well")]}, "names 'stock'"),
        ({"effects": [SetsLid("well", "open")], "kind": "read"}, "a read cannot have effects"),
        ({"kind": "write"}, "has a `read_back`"),
    ],
)
def test_a_declaration_that_could_not_be_enforced_does_not_load(options, cause):
    with refused("backend_unavailable", cause), declaring(**options):
        pass


def test_a_refusal_shows_every_false_constraint_with_its_values():
    constraints = ["volume <= well.free_volume", "sum(moves.volume) / len(moves) < 2", "volume > 0"]
    with declaring(constraints=constraints) as bench:
        with refused("precondition_unmet", "volume = 70.5, well.free_volume = 70 ") as caught:
            bench.run("probe", well="plate/B1", volume=70.5, moves=moves(("A1", "B1", 2)))
        assert [each["bound"] for each in caught.value.details["violations"]] == constraints[:2]
        assert bench.trace == []
        published = bench.agent.describe_capability("device", "robot.probe")["conditions"]
        assert set(constraints) <= set(published)
        bench.run("probe", well="plate/B1", volume=70, moves=moves(("A1", "B1", 1.9)))
        assert "call" in bench.trace


@pytest.mark.parametrize(
    "constraint", ["well.height_mm < 20", "well.material != 'glass'", "1 / well.dead_volume > 0"]
)
def test_a_constraint_that_cannot_be_evaluated_refuses(constraint):
    with declaring(constraints=[constraint]) as bench:
        with refused("precondition_unmet", "cannot be evaluated"):
            bench.run("probe", well="plate/A1")
        assert bench.trace == []


def test_a_constraint_may_allow_for_what_is_not_known():
    with declaring(constraints=["well.height_mm is None or well.height_mm < 20"]) as bench:
        assert bench.run("probe", well="plate/A1")["status"] == "succeeded"


@pytest.mark.parametrize(
    ("container", "precondition"),
    [
        (Container("well", kinds=("tube",)), "container_type"),
        (Container("well", lid=("sealed",)), "lid"),
        (Container("well", holding=("empty",)), "content"),
        (Container("well", site="s3"), "container_exists"),
    ],
)
def test_each_required_state_is_enforced(container, precondition):
    with declaring(containers=[container]) as bench, refused("precondition_unmet") as caught:
        bench.run("probe", well="plate/A1")
    assert caught.value.details["precondition"] == precondition


class Setting(BaseModel):
    celsius: float


class Block(Driver):
    """It holds `error` degrees away from what it is told."""

    model_id = "block"
    device_class = "heater"
    risk = "R1"
    celsius, error = 20, 0

    def _setting(self):
        return Setting(celsius=self.celsius)

    @capability(kind="write", read_back=_setting, tolerance=0.1)
    def set(self, run: Run, celsius: Celsius) -> None:
        """Set the temperature."""
        self.celsius = round(celsius + self.error, 2)

    @capability(kind="read", fresh_for_s=2, needs_link=False)
    def get(self, run: Run) -> Setting:
        """Read the temperature."""
        return self._setting()


@pytest.fixture
def block():
    with Bench(Block, mode="hardware") as bench:
        yield bench


def test_a_write_needs_the_revision_that_a_read_gave_also_after_a_restart(block):
    read = block.run("get")["result"]
    assert (read["celsius"], read["fresh_for_s"], read["state_revision"]) == (20, 2, 0)
    assert read["observed_at"]
    with refused("invalid_arguments", "expected_revision"):
        block.run("set", celsius=37)
    record = block.run("set", celsius=37, expected_revision=0)
    assert record["result"] == {"celsius": 37, "state_revision": 1}
    assert record["completion_evidence"]["physical_completion_verified"]
    block.run("get")
    block.restart_server()
    with refused("revision_conflict", "is 1, not 0"):
        block.run("set", celsius=60, expected_revision=0)


def test_what_was_read_during_a_run_cannot_authorise_a_write_after_it(block):
    with block.hold("call") as hold:
        run_id = block.submit("set", celsius=37, expected_revision=0)
        hold.wait()
        stale = block.run("get")["result"]
        assert block.agent.inspect_device("device")["state_revision"] == stale["state_revision"]
    block.wait(run_id)
    assert stale["celsius"] == 20
    with refused("revision_conflict"):
        block.run("set", celsius=21, expected_revision=stale["state_revision"])


def test_a_write_succeeds_only_if_it_reads_back_within_its_tolerance(block):
    block.driver.error = 0.1
    assert block.run("set", celsius=37, expected_revision=0)["status"] == "succeeded"
    block.driver.error = 0.11
    record = block.run("set", celsius=37, expected_revision=1)
    assert (record["status"], record["error"]["code"]) == ("failed", "read_back_mismatch")
    assert "37.11" in record["error"]["message"]
    assert not record["device_released"]
    assert block.run("get")["status"] == "succeeded"


def test_a_write_that_cannot_be_read_back_is_unknown(block):
    block.driver.error = float("nan")
    assert block.run("set", celsius=37, expected_revision=0)["status"] == "unknown"


SLOPPY = """
from typing import Annotated
from benchgate.sdk import Container, Driver, Limit, capability

class Sloppy(Driver):
    model_id = device_class = "sloppy"
    risk = "R0"

    @capability(kind="read")
    def get(self, run):
        "Read."

    @capability(kind="write", read_back=lambda self: {})
    def set(self, run, level: Annotated[float, Limit(max=5, source="manual")]):
        "Write."

    @capability(containers=[Container("plate")])
    def spin(self, run, plate: str):
        "Act."
"""


def test_check_fails_a_capability_that_omits_what_its_class_must_declare(new_lab):
    lab = new_lab('[devices.s]\ndriver = "sloppy:Sloppy"\nmode = "mock"', {"sloppy.py": SLOPPY})
    checked = lab.cli("check")
    assert checked.returncode == 1
    for omission in ("`fresh_for_s`", "say what it reads", "range of level", "`completion`"):
        assert omission in checked.stdout
