"""Labs with the robot of `tests/labs`, and what their tests keep asking."""

from contextlib import contextmanager

from benchgate.testing import Bench
from tests.labs.robot import Robot
from tests.support.labs import request, until

DYE = {"volume_ul": 100, "sample": "dye", "concentration": 8, "unit": "uM"}
WATER = {"volume_ul": 30, "sample": "water"}
PLATE = {"type": "plate6", "site": "s1", "wells": {"A1": DYE, "B1": WATER}}

TWO_ROBOTS = """
[devices.left]
driver = "robot:Robot"
mode = "mock"
labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye", barcode = "007" }

[devices.right]
driver = "robot:Robot"
mode = "mock"
"""


def robot_bench(driver=Robot, **table):
    return Bench(driver, **{"labware": {"plate": PLATE}} | table)


def moves(*triples):
    return [{"source": f"plate/{a}", "target": f"plate/{b}", "volume": v} for a, b, v in triples]


def transfer(device_id, *triples):
    return request(device_id, "robot.transfer", moves=moves(*triples))


def volumes(client, *references):
    """Each container's volume, or while it is uncertain both of those that it may have."""
    views = map(client.get_container, references)
    return [
        tuple(view["doubt"][key]["volume_ul"] for key in ("before", "if_completed"))
        if view["uncertain"]
        else view["volume_ul"]
        for view in views
    ]


def cut_short(bench, point, action="transfer", **arguments):
    """The id of a run whose driver broke at a point. By default it moves 30 uL from A1 to B1."""
    bench.hold(point).release(OSError("the link broke"))
    record = bench.run(action, **arguments or {"moves": moves(("A1", "B1", 30))})
    assert record["status"] == "unknown"
    return record["run_id"]


@contextmanager
def stalled(lab, step, asked):
    """The id of a run of a live lab, which stays inside a step until the block ends."""
    with lab.flag(f"stall-{step}"):
        run_id = lab.agent.submit_execution(asked)["run_id"]
        until(lambda: lab.agent.get_execution(run_id)["progress"].get("step") == step)
        yield run_id
