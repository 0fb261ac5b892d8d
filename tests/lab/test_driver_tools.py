"""A driver's own tools, and its prerequisites."""

import threading
from typing import Annotated

import pytest

from benchgate.sdk import Driver, Failed, Limit, Prerequisite, Run, capability, tool
from benchgate.testing import Bench
from tests.support.labs import refused


class Calculator(Driver):
    model_id = "calculator"
    device_class = "software"
    risk = "R0"

    @capability
    def fail(self, run: Run) -> None:
        """Fail, with a result."""
        raise Failed("It went wrong.", result={"half": "done"})

    @tool(read_only=True)
    def double(self, number: Annotated[int, Limit(max=9, source="the display")]) -> dict:
        """Double a digit."""
        return {"doubled": 2 * number}

    @tool(deadline_s=0.2)
    def hang(self) -> dict:
        """Answer when told to."""
        return {"told": self.told.wait()}

    @tool()
    async def misbehave(self, how: str) -> dict:
        """Go wrong."""
        if how == "nan":
            return {"value": float("nan")}
        raise {
            "refuse": Failed("No.", code="unknown_run"),
            "fail": Failed("Half done.", result={"half": "done"}),
            "details": Failed("No.", cause=object()),
            "raise": OSError("/home/someone/secret/file is gone"),
        }[how]


@pytest.fixture(scope="module")
def bench():
    with Bench(Calculator) as bench:
        yield bench


def test_a_tool_answers_in_its_own_format_and_starts_no_run(bench):
    runs = bench.agent.list_executions()
    assert bench.agent.call_driver_tool("double", {"number": 4}) == {
        "result": {"doubled": 8},
        "error": None,
    }
    assert bench.agent.list_executions() == runs


@pytest.mark.parametrize(
    "arguments", [{"number": 10}, {"number": "4"}, {"number": 4, "more": 1}, {}]
)
def test_a_tools_published_schema_is_enforced(bench, arguments):
    with refused("invalid_arguments"):
        bench.agent.call_driver_tool("double", arguments)


def test_a_viewer_may_call_only_a_read_only_tool(bench):
    viewer = bench.client(bench.operator.create_token("vera", "viewer")["token"])
    assert viewer.call_driver_tool("double", {"number": 1})["result"] == {"doubled": 2}
    with refused("forbidden", "misbehave needs the agent role"):
        viewer.call_driver_tool("misbehave", {"how": "fail"})


@pytest.mark.parametrize("mode", ["hardware", "schema_validation"])
def test_only_a_simulated_device_has_tools(mode):
    with Bench(Calculator, mode=mode) as bench, refused("unknown_method"):
        bench.operator.call_driver_tool("double", {"number": 1})


def test_a_failure_can_carry_a_result(bench):
    answer = bench.agent.call_driver_tool("misbehave", {"how": "fail"})
    run = bench.run("fail")
    assert (answer["result"], answer["error"]["message"]) == ({"half": "done"}, "Half done.")
    assert (run["result"], run["status"]) == ({"half": "done"}, "failed")


@pytest.mark.parametrize("how", ["refuse", "nan", "details", "raise"])
def test_a_tool_that_goes_wrong_is_a_refusal_without_a_path(bench, how):
    with refused("unknown_run" if how == "refuse" else "backend_unavailable") as caught:
        bench.agent.call_driver_tool("misbehave", {"how": how})
    assert "someone" not in caught.value.message
    assert "still answering" not in caught.value.message


def test_a_tool_that_hangs_meets_its_deadline_and_holds_up_nothing_else(bench):
    bench.driver.told = threading.Event()
    with refused("backend_unavailable", match="still answering hang"):
        bench.agent.call_driver_tool("hang")
    assert bench.agent.call_driver_tool("double", {"number": 1})["result"] == {"doubled": 2}
    assert bench.run("fail")["error"]["message"] == "It went wrong."
    bench.driver.told.set()


def test_a_tool_cannot_take_the_name_of_an_operation():
    class Impostor(Calculator):
        @tool()
        def emergency_stop(self) -> dict:
            """Pretend."""

    with refused("backend_unavailable", match="one of benchgate's own"), Bench(Impostor):
        pass


def test_a_device_is_unavailable_for_just_as_long_as_a_prerequisite_is_missing(tmp_path):
    class Licensed(Calculator):
        prerequisites = (
            Prerequisite(what="the licence", path=str(tmp_path / "key"), remedy="Buy one."),
        )

    (tmp_path / "key").touch()
    with Bench(Licensed) as bench:
        (tmp_path / "key").unlink()
        state = bench.agent.get_device_state("device")
        assert state["state"] == "unavailable"
        assert state["availability_message"].endswith("the licence is not installed. Buy one.")
        assert bench.agent.describe_capability("device", "calculator.fail")
        with refused("backend_unavailable") as caught:
            bench.run("fail")
        assert caught.value.details["reason"] == "not_installed"
        (tmp_path / "key").touch()
        assert bench.run("fail")["result"] == {"half": "done"}
