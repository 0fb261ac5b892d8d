"""The ledger of a real server: SIGKILL, reloads and a full disk."""

from contextlib import ExitStack

import psutil
import pytest

from tests.support.labs import full_disk, refused, request
from tests.support.robots import TWO_ROBOTS, stalled, transfer, volumes


@pytest.fixture
def lab(new_lab):
    return new_lab(TWO_ROBOTS)


def carry(device_id, to, site="s2", plate="007"):
    return request(device_id, "robot.carry", plate=plate, to=to, site=site)


def test_a_plate_and_the_place_that_it_is_going_stay_reserved_across_a_crash(lab):
    with stalled(lab, "carry", carry("left", "right")) as run_id:
        with refused("device_busy", "reaching into right. Wait"):
            lab.agent.run("right", "robot.clear")
        with refused("device_busy", run_id):
            lab.operator.load_labware(device_id="right", name="new", type="plate6", site="s2")
        lab.kill_server()
    with refused("device_busy", "reaching into right. An operator must resolve"):
        lab.agent.run("right", "robot.clear")
    doubt = lab.agent.get_container("007")["doubt"]
    assert (doubt["before"]["device_id"], doubt["if_completed"]["device_id"]) == ("left", "right")

    lab.operator.resolve_execution(run_id, "completed", "It arrived.")
    assert lab.agent.run(**transfer("right", ("A1", "B1", 5)))["status"] == "succeeded"
    assert volumes(lab.agent, "right/plate/B1") == [55]


def test_simulation_and_hardware_have_separate_labware(lab):
    def serve_left_as(mode):
        lab.write("lab.toml", TWO_ROBOTS.replace('"mock"', f'"{mode}"', 1))
        lab.operator.reload()
        return lab.agent.get_container("left/plate")["container_id"]

    lab.agent.run(**transfer("left", ("A1", "B1", 5)))
    simulated, real = serve_left_as("mock"), serve_left_as("hardware")
    assert volumes(lab.agent, f"{simulated}/A1", f"{real}/A1") == [45, 50]
    with refused("precondition_unmet", "is real, and right is not"):
        lab.agent.run(**carry("right", "right", plate=real))
    with refused("precondition_unmet", "between simulated devices and hardware"):
        lab.operator.move_labware(container_id=real, device_id="right")

    assert serve_left_as("mock") == simulated
    stranded = lab.agent.list_containers(unloaded=True)["labware"][0]
    assert (stranded["container_id"], stranded.get("address")) == (real, None)
    with refused("forbidden", "only a real operator"):
        lab.agent.simulate_operator("unload_labware", {"container_id": real})
    assert serve_left_as("hardware") == real


def test_a_reload_adds_new_labware_and_corrects_types_but_refills_nothing(lab):
    def with_tube(capacity_ul):
        return (
            TWO_ROBOTS.replace("volume_ul = 50", "volume_ul = 99")
            + 'labware.tube = { type = "tube", volume_ul = 10 }\n'
            + f'[labware_types.tube]\nkind = "tube"\ncapacity_ul = {capacity_ul}\n'
        )

    lab.agent.list_devices()
    for capacity_ul in (500, 400):
        lab.write("lab.toml", with_tube(capacity_ul))
        lab.operator.reload()
        assert lab.agent.get_container("right/tube")["capacity_ul"] == capacity_ul
    assert volumes(lab.agent, "left/plate/A1", "right/tube") == [50, 10]
    lab.write("lab.toml", with_tube(5))
    with refused("invalid_configuration", "devices.right.labware.tube: .* at most 5 uL"):
        lab.operator.reload()


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")
@pytest.mark.parametrize(("crashes", "source"), [(False, 45), (True, (50, 45))])
def test_on_a_full_disk_nothing_more_is_sent_and_nothing_known_is_lost(lab, crashes, source):
    operator = lab.operator
    with ExitStack() as fault:
        with stalled(lab, "aspirate", transfer("left", ("A1", "B1", 5))) as run_id:
            fault.enter_context(full_disk(lab))
        assert lab.agent.wait(run_id)["error"]["code"] == "storage_failed"
        with refused("storage_failed"):
            operator.set_container(container_id="007/B1", volume_ul=1, note="Not on record.")
        with refused("storage_failed"):
            operator.resolve_execution(run_id, "completed", "Not on record.")
        assert volumes(lab.agent, "007/A1", "left/head/1", "007/B1") == [45, 5, 50]
        if not crashes:
            fault.close()
            operator.resolve_execution(run_id, "partial", "The liquid is in the tip.")
        lab.kill_server()
    assert volumes(lab.agent, "007/A1", "007/B1") == [source, 50]
