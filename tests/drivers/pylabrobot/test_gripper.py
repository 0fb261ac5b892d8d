from tests.drivers.pylabrobot.rig import (
    PLATE,
    correct,
    held_in,
    load,
    look,
    motions,
    parameter,
    succeeds,
    transfer,
    unmet,
)
from tests.support.labs import refused, request


def test_a_moved_plate_is_pipetted_where_it_now_stands(twin):
    before = succeeds(twin, "transfer", **transfer(["A1"]))
    moved = succeeds(twin, "move_plate", labware="target", to_site="plates-4")
    after = succeeds(twin, "transfer", **transfer(["A1"]))

    assert moved["result"] == {"address": "star/target", "site": "plates-4"}
    assert parameter(after, "C0DS", "yp")[0] - parameter(before, "C0DS", "yp")[0] == 2 * 960


def test_a_plate_goes_only_where_there_is_room_and_reach(idle_twin):
    with unmet("site_free", "holds source"):
        idle_twin.run("move_plate", labware="target", to_site="plates-1")
    with unmet("site_free", "already at"):
        idle_twin.run("move_plate", labware="target", to_site="plates-2")
    with unmet("container_type"):
        idle_twin.run("move_plate", labware="target", to_site="tips-2")
    with unmet("container_type"):
        idle_twin.run("move_plate", labware="trough")
    with refused("invalid_arguments", "reaches only: star"):
        idle_twin.run("move_plate", labware="target", to_device="reader")


def test_a_lid_takes_up_a_site_until_it_is_back_on_its_plate(twin):
    correct(twin, "target", lid="closed")
    with unmet("lid"):
        twin.run("transfer", **transfer())

    opened = succeeds(twin, "move_lid", labware="target", lid="open")
    assert opened["result"] == {"lid": "open", "site": "plates-3"}
    for plate in ("source", "target"):
        with unmet("site_free", "the lid of target"):
            twin.run("move_plate", labware=plate, to_site="plates-3")
    with unmet("site_free", "the lid of target"):
        load(twin, "new", PLATE, site="plates-3")
    succeeds(twin, "transfer", **transfer(["A1"]))
    succeeds(twin, "move_plate", labware="target", to_site="plates-5")
    twin.restart_server()

    closed = succeeds(twin, "move_lid", labware="target", lid="closed")
    assert parameter(closed, "C0PP", "yj") == parameter(opened, "C0PR", "yj")
    assert look(twin, "target")["lid"] == "closed"
    succeeds(twin, "move_plate", labware="target", to_site="plates-3")


def test_a_lid_that_the_gripper_did_not_take_off_cannot_be_put_on(idle_twin):
    with unmet("lid", "not on this deck"):
        idle_twin.run("move_lid", labware="target", lid="closed")


def test_an_estop_with_a_plate_in_the_gripper_sends_no_further_command(twin, firmware_log):
    with held_in(twin, "C0PP") as arrival:
        run_id = twin.submit("move_plate", labware="target")
        arrival()
        twin.agent.emergency_stop()

    assert twin.wait(run_id)["status"] == "unknown"
    assert motions(firmware_log) == ["C0PP"]
    assert look(twin, "target")["uncertain"]
    twin.operator.resolve_execution(run_id, "not_performed", "I put it back by hand.")
    twin.operator.reset_device("star")
    assert succeeds(twin, "move_plate", labware="target")["result"]["site"] == "plates-3"


def test_the_demo_labs_star_hands_a_plate_to_the_reader_and_fetches_it(demo_lab):
    def carry(**arguments):
        record = demo_lab.agent.run(**request("star-sim", "liquid_handler.move_plate", **arguments))
        return record["result"]

    there = carry(labware="dest_plate", to_device="plate-reader")
    assert there == {"address": "plate-reader/dest_plate", "site": "tray"}
    with unmet("site_free"):
        carry(labware="source_plate", to_device="plate-reader")
    back = carry(labware="plate-reader/dest_plate", to_site="plates-2")
    assert back == {"address": "star-sim/dest_plate", "site": "plates-2"}
