"""What a driver can do during a call, and what the caller then sees."""

import asyncio
from contextlib import suppress
from threading import Event
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from benchgate import Refusal
from benchgate.sdk import Failed, Invalid, Run, Step, Unknown, capability, interlock
from benchgate.testing import Bench
from tests.lab.rig import Rig, account, estop, outcome, raising, steps
from tests.support.labs import refused, until


class Planning(Rig):
    @capability(prepare=lambda self: self.plan())
    def planned(self, run: Run):
        """Do what the test has put in `plan` and `body`."""
        return self.body(run)


@pytest.fixture
def bench():
    with Bench(Planning, mode="hardware") as bench:
        bench.driver.plan = lambda: [Step("one", data={"tips": ["A1"]}), Step("two")]
        yield bench


def test_every_method_of_a_driver_may_be_async_and_they_share_one_loop():
    loops = {}

    def note(name):
        loops[name] = asyncio.get_running_loop()
        return True

    class Async(Rig):
        async def open(self):
            note("open")

        async def close(self):
            note("close")

        async def stop(self):
            return note("stop")

        async def poll(self):
            note("poll")

        @interlock
        async def door(self):
            return note("interlock")

        async def _plan(self):
            note("prepare")
            return [Step("wait")]

        @capability(prepare=_plan)
        async def incubate(self, run: Run):
            """Wait."""
            async with run.step(run.steps[0]):
                note("call")
            await run.asleep(60)

    with Bench(Async) as bench:
        run_id = bench.submit("incubate")
        until(lambda: "sleep" in bench.trace and "poll" in loops)
        bench.agent.cancel_execution(run_id)
        assert outcome(bench.wait(run_id)) == ("cancelled", None, True)
    assert loops.keys() == {"open", "close", "stop", "poll", "interlock", "prepare", "call"}
    assert len(set(loops.values())) == 1


def test_a_call_gets_back_the_steps_that_it_planned(bench):
    def body(run):
        for step in run.steps:
            with run.step(step):
                bench.driver.sent.append(step.data)
        return bench.driver.done(run)

    bench.driver.body = body
    assert bench.run("planned")["status"] == "succeeded"
    assert bench.driver.sent == [{"tips": ["A1"]}, None]


def test_prepare_can_list_several_problems(bench):
    inner = ExceptionGroup("well", [Invalid("wells", 3, message="is used twice", value="A1")])
    problems = ExceptionGroup("all", [Invalid("volume", message="is too much"), inner])
    bench.driver.plan = lambda: raising(problems)(None)
    with refused("invalid_arguments", r"volume: is too much; wells\[3\]: is used twice"):
        bench.run("planned")


@pytest.mark.parametrize(
    "plan",
    [
        lambda: 1 / 0,
        lambda: ["one"],
        lambda: [Step("one", data=object())],
        lambda: [Step("one", duration_s=float("nan"))],
        lambda: [Step("one", duration_s=-100)],
    ],
    ids=["raises", "not steps", "not json", "nan", "negative"],
)
def test_a_check_that_cannot_be_made_refuses(bench, plan):
    bench.driver.plan = plan
    with refused("backend_unavailable", "could not check the request"):
        bench.run("planned")
    assert bench.run("dose")["status"] == "succeeded"


def test_prepare_does_not_wait_for_a_call(bench):
    with bench.hold() as hold:
        bench.submit("dose")
        hold.wait()
        assert len(bench.agent.check_execution(bench.request("planned"))["steps"]) == 2


@pytest.mark.parametrize("order", [[0], [1, 0], [0, 0, 1]], ids=["short", "swapped", "repeated"])
def test_a_call_that_departs_from_its_plan_does_not_succeed(bench, order):
    def body(run):
        for index in order:
            with run.step(run.steps[index]):
                bench.driver.sent.append(index)
        return bench.driver.done(run)

    bench.driver.body = body
    assert bench.run("planned")["status"] == "unknown"
    assert bench.driver.sent == [0][: order[0] == 0]


@pytest.mark.parametrize(
    ("error", "status", "step"),
    [
        (Failed("No."), "failed", "not_performed"),
        (Unknown("Maybe."), "unknown", "unknown"),
        (OSError(), "unknown", "unknown"),
    ],
)
def test_an_error_in_a_step_says_how_far_the_run_got(bench, error, status, step):
    bench.hold("aspirate").release(error)
    record = bench.run("transfer")
    assert record["status"] == status
    assert steps(bench.agent, record["run_id"]) == ["completed", step]
    where = {"completed_steps": ["pick up"], "step": "aspirate"}
    assert record["error"]["details"].items() >= where.items()


@pytest.mark.parametrize("then", ["returns", "fails", "retries"])
def test_a_step_in_doubt_cannot_be_turned_into_something_better(bench, then):
    def body(run):
        run.release()
        with suppress(OSError), run.step("dispense"):
            raise OSError
        if then == "fails":
            raise Failed("Nothing happened.")
        if then == "retries":
            with run.step("dispense"):
                bench.driver.sent.append("again")
        return bench.driver.done(run)

    bench.driver.body = body
    assert outcome(bench.run("do")) == ("unknown", "backend_error", False)
    assert bench.driver.sent == []


def test_progress_shows_during_a_run_and_a_flood_ends_on_its_last_report(bench):
    def body(run):
        run.progress(0.1, stage="first")
        run.progress(0.2, stage="second")
        seen.wait()
        for count in range(20_001):
            run.progress(count=count)
        return bench.driver.done(run)

    seen, bench.driver.body = Event(), body
    run_id = bench.submit("do")
    expected = {"fraction": 0.2, "stage": "second"}
    until(lambda: bench.agent.get_execution(run_id)["progress"] == expected)
    seen.set()
    assert bench.wait(run_id)["progress"] == {"count": 20_000}
    assert len(bench.agent.list_events()["events"]) < 20


class Level(BaseModel):
    level: Annotated[float, Field(le=10)]


class Sensing(Rig):
    state = Level


def observation(bench):
    return bench.agent.get_device_state("device")["observation"]


@pytest.mark.parametrize(("mode", "kind"), [("hardware", "measured"), ("mock", "simulated")])
def test_an_observation_keeps_its_time_and_only_hardware_measures(mode, kind):
    with Bench(Sensing, mode=mode) as bench:
        assert observation(bench) is None
        bench.driver.observe(Level(level=1), "measured")
        first = until(lambda: observation(bench))
        assert (first["values"], first["kind"]) == ({"level": 1}, kind)
        assert observation(bench) == first
        with pytest.raises(ValueError, match="not one of"):
            bench.driver.observe(Level(level=1), "guessed")


@pytest.mark.parametrize("level", [11.0, float("nan")])
def test_a_state_that_breaks_its_schema_is_never_shown_and_never_blocks_a_stop(level):
    with Bench(Sensing) as bench:
        bench.driver.observe(Level.model_construct(level=level))
        until(lambda: not account(bench)["state"]["available"])
        for ask in (lambda: observation(bench), lambda: bench.run("dose")):
            with refused("invalid_backend_state"):
                ask()
        assert bench.agent.list_devices()[0]["state"]["observation"] is None
        assert estop(bench)["confirmed"]
        bench.driver.observe(Level(level=1))
        until(lambda: account(bench)["state"]["observation"])


def test_a_state_query_does_not_wait_for_a_poll_that_hangs_and_says_that_it_is_stale():
    class Polled(Sensing):
        poll_period_s = 0.01

        def poll(self):
            self.observe(Level(level=1))
            freed.wait()

    freed = Event()
    with Bench(Polled) as bench:
        until(lambda: account(bench)["observation_stale"])
        assert observation(bench)["values"] == {"level": 1}
        freed.set()


@pytest.mark.parametrize("where", ["open", "prepare", "invalid", "raised", "failed", "unknown"])
def test_no_secret_or_folder_reaches_an_agent(monkeypatch, where):
    def leak(at, driver):
        text = f"login {driver.settings['login']['password']} refused by /srv/lab/keys/pump.pem"
        errors = {
            "invalid": Invalid(message=text),
            "failed": Failed(text, sent=[driver.settings["login"]]),
            "unknown": Unknown(text),
        }
        if where in at:
            raise errors.get(where, OSError(text))

    class Leaky(Rig):
        def open(self):
            leak(["open"], self)

        @capability(prepare=lambda self: leak(["prepare", "invalid"], self))
        def go(self, run: Run):
            """Go."""
            leak(["raised", "failed", "unknown"], self)

    monkeypatch.setenv("RIG_PASSWORD", "hunter2")
    try:
        with Bench(Leaky, settings={"login": {"password": {"env": "RIG_PASSWORD"}}}) as bench:
            said = str([bench.run("go"), bench.agent.describe_device("device")])
    except Refusal as refusal:
        said = str(refusal.error)
    assert ("login *** refused by pump.pem" in said) == (where != "raised")
    assert not any(word in said for word in ("hunter2", "/srv", "Traceback"))


def test_a_secret_that_is_not_set_is_named():
    with refused("backend_unavailable", "RIG_NO_SUCH_SECRET, which is not set"):
        Bench(Rig, settings={"password": {"env": "RIG_NO_SUCH_SECRET"}}).__enter__()
