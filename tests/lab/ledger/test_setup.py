"""Initial labware and its types, across reloads and restores."""

import pytest

from tests.support.command import cli, printed
from tests.support.labs import refused, request, until
from tests.support.robots import TWO_ROBOTS, stalled, volumes

REAL = TWO_ROBOTS.replace('"mock"', '"hardware"')
SURVEYOR = '''
from benchgate.sdk import Placement, Survey
from robot import Robot


class Surveyor(Robot):
    """It finds a plate when it is opened."""

    def survey(self):
        return Survey((), {"found": Placement(type="plate6", volume_ul=7)})
'''


def with_tube(capacity_ul, rows=1):
    return (
        f'{TWO_ROBOTS}labware.tube = {{ type = "tube" }}\n'
        'labware.stock = { type = "plate6", volume_ul = 100 }\n'
        f'[labware_types.tube]\nkind = "tube"\ncapacity_ul = {capacity_ul}\nrows = {rows}\n'
    )


def fill(volume):
    move = {"source": "stock/A1", "target": "tube", "volume": volume}
    return request("right", "robot.transfer", moves=[move])


def test_a_smaller_capacity_binds_at_once_and_a_step_in_flight_is_still_recorded(new_lab):
    lab = new_lab(with_tube(500))
    with stalled(lab, "dispense", fill(30)) as run_id:
        lab.write("lab.toml", with_tube(20))
        assert run_id in lab.operator.reload()["not_applied"]["right/tube"]
        assert lab.agent.get_container("tube")["capacity_ul"] == 20
    assert lab.agent.wait(run_id)["status"] == "succeeded"
    with refused("precondition_unmet", "room for 0 uL"):
        lab.agent.run(**fill(1))
    lab.kill_server()
    tube = lab.client().get_container("tube")
    assert (tube["volume_ul"], tube["capacity_ul"]) == (30, 20)


def test_a_later_step_that_a_smaller_capacity_forbids_is_not_sent(new_lab):
    lab = new_lab(with_tube(500))
    with stalled(lab, "aspirate", fill(30)) as run_id:
        lab.write("lab.toml", with_tube(20))
        lab.operator.reload()
    record = lab.agent.wait(run_id)
    assert (record["status"], record["error"]["code"]) == ("cancelled", "precondition_unmet")
    assert volumes(lab.agent, "tube", "right/head/1") == [0, 30]


def test_labware_that_comes_back_has_its_types_present_figures(new_lab):
    lab = new_lab(with_tube(500))
    tube = lab.agent.get_container("tube")["container_id"]
    lab.operator.unload_labware(container_id=tube)
    lab.write("lab.toml", with_tube(20))
    lab.operator.reload()
    lab.operator.move_labware(container_id=tube, device_id="right")
    with refused("precondition_unmet", "room for 20 uL"):
        lab.agent.run(**fill(30))


def test_a_reload_says_which_labware_cannot_follow_its_type(new_lab):
    lab = new_lab(with_tube(500))
    lab.agent.list_devices()
    lab.write("lab.toml", with_tube(500, rows=2))
    assert "keeps the old type" in lab.operator.reload()["not_applied"]["right/tube"]


@pytest.mark.parametrize("driver_fails_at_first", [False, True])
def test_real_labware_that_a_backup_never_saw_comes_back_uncertain(
    new_lab, tmp_path, driver_fails_at_first
):
    lab = new_lab(REAL)
    lab.agent.list_devices()
    assert cli(lab, "backup", tmp_path / "lab.zip").returncode == 0
    lab.kill_server()
    since = (
        f'{REAL}[devices.new]\ndriver = "surveyor:Surveyor"\nmode = "hardware"\n'
        'labware.stock = { type = "plate6", volume_ul = 100 }\n'
    )
    lab.write("lab.toml", since)
    lab.write("surveyor.py", "raise ImportError" if driver_fails_at_first else SURVEYOR)
    assert cli(lab, "restore", tmp_path / "lab.zip").returncode == 0
    token = printed(lab, "token", "recover", "olga")["token"]
    lab.client().list_devices()

    lab.kill_server()
    lab.write("surveyor.py", SURVEYOR)
    lab.write("lab.toml", since + 'labware.fresh = { type = "plate6", volume_ul = 9 }\n')
    operator = lab.client(token=token)
    until(lambda: operator.list_containers("new")["labware"])
    operator.enable_device("new", note="Inspected.")
    wells = ("new/stock/A1", "new/found/A1", "new/fresh/A1")
    assert volumes(operator, *wells) == [(100, 100), (7, 7), 9]
    assert operator.get_container("new/tips/A1")["uncertain"]
    with refused("precondition_unmet", "may hold anything"):
        operator.set_container(container_id="new/stock", usable=True, note="Probably.")
