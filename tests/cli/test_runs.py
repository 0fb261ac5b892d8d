"""Discovery, execution and history."""

import json
import re

import pytest

from tests.support import wire
from tests.support.command import cli, printed
from tests.support.labs import BENCHGATE, MOCK_PUMP, hold, is_served
from tests.support.terminal import on_terminal

HOLD = ("run", "demo-heater", "hold", "target_celsius=37")
BRIEFLY = (*HOLD, "duration_s=0.01")
READ = ("run", "reader-01", "read_absorbance", "wavelength_nm=450")

TYPED = """
from typing import Literal
from pydantic import BaseModel
from benchgate.sdk import Driver, Run, capability

class Done(BaseModel):
    pass

class Typed(Driver):
    '''Takes values of several types.'''
    model_id = device_class = "typed"
    risk = "R0"

    @capability
    def take(
        self, run: Run, wells: list[str], volumes: list[float], lid: bool,
        note: str | None = None, tags: dict[str, str] = {}, gain: int | Literal["auto"] = 1,
    ) -> Done:
        '''Take them.'''
"""


def test_devices_describe_and_state_label_simulation_and_show_limits(demo_lab):
    assert re.search(r"demo-heater +idle +simulated \(mock\)", cli(demo_lab, "devices").stdout)
    described = cli(demo_lab, "describe", "demo-heater").stdout
    assert re.search(r"target_celsius +number degC +>= 4, <= 95", described)
    nested = cli(demo_lab, "describe", "star-sim").stdout
    assert re.search(r"moves +array of object\n +moves.source +string", nested)
    assert "demo-heater is idle: simulated" in cli(demo_lab, "state", "demo-heater").stdout
    assert len(printed(demo_lab, "devices", "--class", "centrifuge")) == 2
    assert printed(demo_lab, "describe", "reader-01") == demo_lab.agent.describe_device("reader-01")
    assert printed(demo_lab, "state", "demo-heater")["state"] == "idle"


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("describe", "nope"), "unknown_device"),
        (("state", "nope"), "unknown_device"),
        (("runs", "--device", "nope"), "unknown_device"),
        (("runs", "--status", "done"), "invalid_arguments"),
        (("runs", "nope"), "unknown_run"),
        (("cancel", "nope"), "unknown_run"),
        (("run", "demo-heater", "boil"), "unknown_capability"),
        (("run", "demo-heater", "hold", "target_celsius=96"), "invalid_arguments"),
        (("run", "demo-heater", "hold", "target_celsius=NaN"), "invalid_arguments"),
        (("run", "demo-heater", "hold", "target_celsius=36,6"), "invalid_arguments"),
    ],
)
def test_a_refusal_exits_1_with_its_message_and_its_code(demo_lab, words, code):
    done = cli(demo_lab, *words, "--json")
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"]) == (1, code)
    assert done.stderr == f"benchgate: {error['message']}\n"


@pytest.mark.parametrize(
    "words", [("bare",), ("target_celsius=38",), ("--args", "{"), ("--args", "[]")]
)
def test_arguments_that_cannot_be_read_are_wrong_usage(demo_lab, words):
    assert cli(demo_lab, *HOLD, *words).returncode == 2


def test_run_waits_and_its_exit_code_is_the_outcome(demo_lab):
    done = demo_lab.cli(*HOLD, "duration_s=0.4")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("succeeded: demo_heater.hold on demo-heater, simulated")
    failed = printed(demo_lab, "run", "demo-heater-fault", *BRIEFLY[2:], code=1)
    assert failed["error"]["code"] == "demo_heater_fault"


def test_a_key_gives_the_same_run_however_the_arguments_are_written(demo_lab):
    first = printed(demo_lab, *BRIEFLY, "--key", "by-hand")
    words = ("run", "demo-heater", "demo_heater.hold", "--args", json.dumps(hold()["arguments"]))
    assert printed(demo_lab, *words, "--key", "by-hand") == first
    assert first["run_id"] in cli(demo_lab, *words, "--key", "by-hand", "--check").stdout


def test_values_are_read_as_the_schema_types_them(new_lab):
    lab = new_lab('[devices.t]\ndriver = "typed:Typed"\nmode = "mock"', {"typed.py": TYPED})
    values = ["wells=007,1e3", "volumes=1,2.5", "lid=true", "note=42", "tags.batch=7", "gain=3"]
    assert printed(lab, "run", "t", "take", *values, "--check")["effective_arguments"] == {
        "wells": ["007", "1e3"],
        "volumes": [1, 2.5],
        "lid": True,
        "note": "42",
        "tags": {"batch": "7"},
        "gain": 3,
    }
    values = ['wells=["a,b"]', "volumes=", "lid=false", "gain=auto"]
    arguments = printed(lab, "run", "t", "take", *values, "--check")["effective_arguments"]
    assert (arguments["wells"], arguments["volumes"], arguments["gain"]) == (["a,b"], [], "auto")


def test_a_run_left_going_blocks_a_rehearsal_and_can_be_cancelled(demo_lab):
    run_id = printed(demo_lab, *HOLD, "duration_s=10", "--no-wait")["run_id"]
    assert printed(demo_lab, *HOLD, "--check", code=1)["blockers"][0]["code"] == "device_busy"
    assert printed(demo_lab, "cancel", run_id)["status"] == "cancelled"


def test_on_a_terminal_run_shows_progress_and_ctrl_c_leaves_the_run_going(demo_lab):
    with on_terminal(demo_lab, *HOLD, "duration_s=10") as screen:
        screen.expect("mock_hold")
        screen.expect("%")
        screen.type("\x03")
        assert screen.exit_code() == 130
    run_id = re.search(r"benchgate cancel ([\w-]+)", screen.text)[1]
    assert demo_lab.agent.cancel_execution(run_id)["status"] == "cancel_requested"
    demo_lab.agent.wait(run_id)


def test_runs_pages_newest_first_and_shows_one(demo_lab):
    older, newer = (demo_lab.agent.submit_execution(hold(), 25) for _ in range(2))
    page = printed(demo_lab, "runs", "--limit", 1)
    assert page["runs"] == [newer]
    listed = cli(demo_lab, "runs", "--limit", 1, "--cursor", page["next_cursor"]).stdout
    assert older["run_id"] in listed
    assert "by local-agent" in cli(demo_lab, "runs", newer["run_id"]).stdout


def test_text_from_an_agent_cannot_drive_the_terminal(demo_lab, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = demo_lab.cli(*READ, "plate_id=板\x1b[2J\x9b\u202e")
    assert done.returncode == 0
    assert r"\u677f\u001b[2J\x9b\u202e" in done.stdout


def test_events_shows_the_latest_or_all_that_follow_an_id(demo_lab):
    demo_lab.agent.submit_execution(hold(), 25)
    lines = cli(demo_lab, "events", "--after", 1, "--limit", 1, "--json").stdout.splitlines()
    assert len(lines) > 2
    assert [json.loads(line)["id"] for line in lines] == list(range(2, len(lines) + 2))
    assert len(cli(demo_lab, "events", "--limit", 2).stdout.splitlines()) == 2


def test_events_follows_until_the_server_is_shut_down(new_lab):
    lab = new_lab(MOCK_PUMP)
    lab.serving()
    with wire.process(*BENCHGATE, "events", "--follow", "--lab", lab.root) as follower:
        assert b"server.started" in follower.stdout.readline()
        lab.agent.emergency_stop()
        assert b"estop.engaged" in follower.stdout.readline()
        printed(lab, "shutdown")
        assert follower.wait(60) == 1
        assert b"not running" in follower.stderr.read()
    assert cli(lab, "shutdown").stdout == "The server is not running.\n"
    assert not is_served(lab)
