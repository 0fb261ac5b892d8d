"""What a person changes in the ledger leaves its values, from before and after, in the history."""

import json

from tests.support.robots import cut_short

NOTE = {"note": "I looked."}


def latest(bench, container_id, kind):
    history = bench.agent.trace_sample(container_id=container_id)["history"]
    data = next(entry["data"] for entry in history if entry["kind"] == kind)
    return data["before"], data["after"]


def dye(volume_ul, concentration, unit="uM"):
    sample = {"sample_id": "dye", "fraction": 1, "concentration": concentration, "unit": unit}
    return {"volume_ul": volume_ul, "samples": [sample]}


CERTAIN = {"uncertain": False}


def test_each_kind_of_statement_keeps_what_it_replaced(robot):
    correct = robot.operator.set_container
    assert latest(robot, "plate/A1", "set") == (
        {"volume_ul": 0, "samples": []} | CERTAIN,
        dye(100, 8) | CERTAIN,
    )
    stated = {"sample": "dye", "concentration": 5, "unit": "nM", "simulated_concentration": 777}
    correct(container_id="plate/A1", **stated, **NOTE)
    assert latest(robot, "plate/A1", "set") == (dye(100, 8) | CERTAIN, dye(100, 5, "nM") | CERTAIN)

    correct(container_id="tips/A1", tip=False, **NOTE)
    assert latest(robot, "tips/A1", "set") == ({"tip": True} | CERTAIN, {"tip": False} | CERTAIN)
    correct(container_id="plate", lid="sealed", barcode="1", **NOTE)
    correct(container_id="plate", barcode="2", **NOTE)
    assert latest(robot, "plate", "lid") == ({"lid": "open"}, {"lid": "sealed"})
    assert latest(robot, "plate", "barcode") == ({"barcode": "1"}, {"barcode": "2"})

    robot.operator.move_labware(container_id="plate", device_id="device", site="s2", name="new")
    assert latest(robot, "2", "moved") == (
        {"name": "plate", "site": "s1"},
        {"name": "new", "site": "s2"},
    )
    robot.operator.unload_labware(container_id="new")
    assert latest(robot, "2", "unloaded") == (
        {"device_id": "device", "site": "s2"},
        {"device_id": None, "site": None},
    )

    place = {"device_id": "device", "name": "full", "site": "s1", "lid": "open", "barcode": "3"}
    robot.operator.load_labware(**place, type="plate6", volume_ul=20, **stated)
    assert latest(robot, "3", "loaded") == (None, place | dye(20, 5, "nM") | CERTAIN)


def test_a_resolution_keeps_both_states_that_a_well_was_between(robot):
    run_id = cut_short(robot, "aspirate")
    doubtful = dye(100, 8) | {"uncertain": True, "usable": False, "or_else": [dye(70, 8)]}
    robot.operator.resolve_execution(run_id, "completed", "I looked.")
    assert latest(robot, "plate/A1", "resolved") == (doubtful, dye(70, 8) | CERTAIN)


def test_the_values_of_a_large_pool_refer_to_it(robot):
    pool = [{"sample_id": f"s{n}", "concentration": n, "unit": "nM"} for n in range(2000)]
    robot.operator.set_container(container_id="plate/A1", samples=pool, **NOTE)
    robot.operator.set_container(container_id="plate/A1", volume_ul=50, **NOTE)
    before, after = latest(robot, "plate/A1", "set")
    assert before["mixtures"] == after["mixtures"] != {}
    assert len(json.dumps([before, after])) < 300
