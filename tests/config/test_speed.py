"""The lab's speed reaches its simulated devices, and stays as the server started with it."""

import time

import pytest

from benchgate.config.labfile import parse_lab
from benchgate.testing import Bench
from tests.drivers.pylabrobot.rig import LABWARE, SETTINGS, succeeds, transfer
from tests.support.labs import refused

TIMER = '''
from pydantic import BaseModel
from benchgate.sdk import Driver, Run, capability

class Speed(BaseModel):
    speed: float | None

class Timer(Driver):
    """It tells the lab's speed."""
    model_id = device_class = "timer"
    risk = "R0"

    @capability(kind="read")
    def tell(self, run: Run) -> Speed:
        """Tell the speed."""
        return Speed(speed=self.lab_speed)
'''


def timers(speed, *names, mode="mock"):
    tables = (f'[devices.{name}]\ndriver = "timer:Timer"\nmode = "{mode}"\n' for name in names)
    return f"[simulation]\nspeed = {speed}\n" + "".join(tables)


def test_a_lab_runs_in_real_time_unless_it_says():
    assert parse_lab({}).simulation.speed == 1
    assert parse_lab({"simulation": {"speed": 60}}).simulation.speed == 60


@pytest.mark.parametrize(
    ("lab_speed", "settings", "speed"), [(None, {}, 1), (50, {}, 50), (50, {"speed": 1}, 1)]
)
def test_a_machine_runs_at_its_own_speed_or_else_the_labs(lab_speed, settings, speed):
    with Bench("plr-scale", lab_speed=lab_speed, settings=settings) as bench:
        assert bench.driver.instrument.clock.speed == speed


def test_the_twin_takes_its_estimated_time_at_the_labs_speed():
    robot = {"mode": "official_simulation", "settings": SETTINGS, "labware": LABWARE}
    with Bench("liquid-handler", lab_speed=40, **robot) as bench:
        start = time.monotonic()
        succeeds(bench, "transfer", **transfer())
        robot_s = bench.driver.twin.robot_s
        assert robot_s / 40 <= time.monotonic() - start < robot_s / 4


def test_a_reload_leaves_the_speed_alone_and_brings_no_hardware_into_a_fast_lab(new_lab):
    lab = new_lab(timers(20, "old"), {"timer.py": TIMER})
    lab.agent.list_devices()

    lab.write("lab.toml", timers(5, "old", "new"))
    assert lab.operator.reload()["changed"] == []
    told = [lab.agent.run(name, "timer.tell", {})["result"]["speed"] for name in ("old", "new")]
    assert told == [20, 20]

    lab.write("lab.toml", timers(1, "real", mode="hardware"))
    with refused("invalid_configuration", "this server started at speed 20"):
        lab.operator.reload()
