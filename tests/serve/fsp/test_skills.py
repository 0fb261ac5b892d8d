"""A skill's revision and bounds, and the tasks that do not complete."""

from itertools import combinations
from typing import Annotated

from msgspec.structs import replace
from pydantic import create_model

from benchgate.drivers.demo.dispenser import VIAL
from benchgate.sdk import Container, Driver, Limit, Run, SetsLid, capability, interlock
from benchgate.testing import Bench
from tests.support.robots import cut_short, moves, robot_bench
from tests.support.wire import encoded, message


def fsp(bench, method, **params):
    return bench.exchange(None, encoded(message(method, params)))["result"]["value"]


def published(most=5, doc="Do it.", returns=dict, members=None, table=None, **options):
    def act(self, run: Run, vial: str, level: Annotated[float, Limit(max=most, source="me")]):
        return None

    act.__doc__, act.__annotations__["return"] = doc, returns
    declared = capability(**{"containers": [Container("vial", types=(VIAL,))]} | options)(act)
    facts = {"model_id": "m", "device_class": "c", "risk": "R0", "act": declared}
    with Bench(type("Some", (Driver,), facts | (members or {})), **table or {}) as bench:
        return fsp(bench, "fsp/get_capabilities", device_id="device", detail_level="full")


def other(self, run: Run) -> None:
    """Do something else."""


def test_the_revision_changes_with_every_change_to_a_skill():
    changes = [
        {},
        {"members": {"other": capability(other)}},
        {"title": "Act"},
        {"doc": "Do it well."},
        {"containers": [Container("vial", types=(replace(VIAL, material="steel"),))]},
        {"containers": [Container("vial", types=(VIAL,), lid=("open",))]},
        {"most": 4},
        {"table": {"limits": {"act": {"level": {"max": 3}}}}},
        {"returns": create_model("Level", level=float)},
        {"constraints": ["level < vial.free_volume"]},
        {"effects": [SetsLid("vial", "closed")]},
        {"prepare": lambda self, vial, level: None},
        {"completion": "It clicks."},
        {"operator_only": True},
        {"kind": "read"},
        {"kind": "read", "needs_link": False},
        {"kind": "read", "fresh_for_s": 3},
        {"members": {"door": interlock(lambda self: True)}},
        {"table": {"approval": ["act"]}},
        {"table": {"budgets": {"act": {"level": {"max": 9, "window_s": 60}}}}},
    ]
    seen = [published(**change) for change in changes]
    for first, second in combinations(seen, 2):
        assert first["skills"] != second["skills"]
        assert first["revision"] != second["revision"]


def test_the_revision_changes_with_how_a_driver_is_set_up():
    changes = ({}, {"table": {"settings": {"gain": 2}}}, {"table": {"mode": "official_simulation"}})
    assert len({published(**change)["revision"] for change in changes}) == len(changes)


def test_the_revision_changes_with_nothing_else():
    def revision(bench):
        return fsp(bench, "fsp/discover")["devices"][0]["capability_revision"]

    with robot_bench(labware={}) as bare, robot_bench() as bench:
        seen = {revision(bare), revision(bench)}
        cut_short(bench, "dispense")
        bench.agent.emergency_stop()
        bench.operator.unload_labware(container_id="plate")
        seen.add(revision(bench))
        bench.restart_server()
        assert seen == {revision(bench)}


def test_long_words_are_cut_to_the_lengths_that_fsp_allows():
    long = "长" * 2000
    found = published(
        doc=long,
        title=long,
        containers=[Container("vial", description=long)],
        members={"__doc__": long, "display_name": long[:200]},
    )
    device, (skill,) = found["device"], found["skills"]
    texts = (device["name"], device["description"], skill["name"], skill["description"])
    assert [*map(len, texts), len(skill["object_summary"])] == [128, 1024, 128, 1024, 512]
    assert device["description"].endswith("[simulated: mock]")


def test_an_unknown_run_is_never_a_failed_task_and_its_device_is_not_available():
    with robot_bench() as bench:
        task = fsp(bench, "x-fsp/get_task", task_id=cut_short(bench, "dispense"))
        assert (task["status"], task["error"]["details"]["step"]) == ("unknown", "dispense")
        assert not fsp(bench, "fsp/discover")["devices"][0]["available"]


def test_a_task_is_cancelled_only_once_it_has_stopped():
    asked = {"command_id": "transfer", "arguments": {"moves": moves(("A1", "B1", 5))}}
    with robot_bench() as bench:
        with bench.hold("pick up") as hold:
            task_id = fsp(bench, "x-fsp/execute", device_id="device", **asked)["task_id"]
            hold.wait()
            assert fsp(bench, "x-fsp/cancel_task", task_id=task_id)["status"] == "running"
        assert fsp(bench, "x-fsp/get_task", task_id=task_id, wait_s=25)["status"] == "cancelled"


def test_a_viewer_reads_skills_and_executes_none():
    with robot_bench() as bench:
        token = bench.operator.create_token("vera", "viewer")["token"]
        assert "result" in bench.exchange(token, encoded(message("fsp/discover")))
        execute = message("x-fsp/execute", {"device_id": "device", "command_id": "clear"})
        assert bench.exchange(token, encoded(execute))["error"]["data"]["code"] == "forbidden"
