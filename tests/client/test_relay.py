import json
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support import wire
from tests.support.labs import BENCHGATE, MOCK_PUMP, dose, has_ended, is_served, until

pytestmark = pytest.mark.wine


LOADED = """
import sys
before = set(sys.modules)
try:
    {}
finally:
    print(*set(sys.modules) - before, file=sys.stderr)
"""
SERVER_PACKAGES = {"serve", "lab", "journal", "worker", "sdk", "drivers"}
SERVER_LIBRARIES = {"mcp", "pydantic", "starlette", "uvicorn", "sqlite3", "asyncio"}


def modules_loaded_by(statement):
    command = [sys.executable, "-c", LOADED.format(statement)]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def modules_loaded_by_command(*words, code=0):
    return modules_loaded_by(f"from benchgate.cli import main; assert main({[*words]}) == {code}")


def servers_of(lab):
    def serves(process):
        with suppress(psutil.Error):
            return {"serve", str(lab.root)} <= set(process.cmdline())

    return [process.pid for process in psutil.process_iter() if serves(process)]


def start_waiting_call(lab, host):
    host.shake_hands()
    asked = host.request("submit_execution", {"request": dose(), "wait_s": 25})
    host.send(asked)
    until(lambda: "dose 10" in lab.sent(), "the stroke to begin")
    return asked["id"], lab.agent.get_device_state("pump")["active_run_id"]


def test_relays_that_start_at_once_share_one_server_that_outlives_them(new_lab):
    lab = new_lab(MOCK_PUMP)
    with ExitStack() as stack:
        hosts = [stack.enter_context(wire.relay(lab)) for _ in range(6)]
        run_ids = set()
        for host in hosts:
            host.shake_hands()
            run_ids.add(host.data("submit_execution", request=dose(key="one"), wait_s=25)["run_id"])
        server = lab.server()
        for host in hosts:
            host.child.stdin.close()
            assert (host.child.wait(60), host.child.stderr.read()) == (0, b"")
    assert len(run_ids) == 1
    until(lambda: sys.platform == "win32" or servers_of(lab) == [server.pid], "the others to exit")
    kinds = [event["kind"] for event in lab.agent.list_events()["events"]]
    assert kinds.count("server.started") == 1


@pytest.mark.parametrize("how", ["cancels the call", "closes the pipe", "kills the process tree"])
def test_the_run_goes_on_when_the_host(new_lab, how):
    lab = new_lab(MOCK_PUMP)
    with lab.flag("stall"), wire.relay(lab) as host:
        request_id, run_id = start_waiting_call(lab, host)
        if how == "cancels the call":
            params = {"requestId": request_id}
            host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
            host.send(wire.message("ping", id="after"))
            until(lambda: host.receive()["id"] == "after")
        elif how == "closes the pipe":
            host.child.stdin.close()
            assert host.child.wait(20) == 0
        else:
            relay = psutil.Process(host.child.pid)
            for process in (*relay.children(recursive=True), relay):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            until(lambda: has_ended(relay))
        assert lab.agent.get_execution(run_id)["status"] == "running"
    assert lab.agent.wait(run_id)["status"] == "succeeded"
    assert lab.sent() == ["open", "dose 10"]


def test_when_the_server_dies_the_relay_says_so_and_replays_nothing(new_lab):
    lab = new_lab(MOCK_PUMP)
    with lab.flag("stall"), wire.relay(lab) as host:
        start_waiting_call(lab, host)
        lab.kill_server()
        assert host.child.wait(60) == 1
        assert host.child.stdout.read() == b""
        assert b"server has gone" in host.child.stderr.read()
    assert not is_served(lab)
    assert lab.sent().count("dose 10") == 1


def test_requests_that_are_piped_in_are_answered_before_the_relay_exits(demo_lab):
    asked = [
        wire.message("initialize", wire.HANDSHAKE, 1),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        wire.message("tools/call", {"name": "list_devices"}, 2),
    ]
    done = demo_lab.cli("mcp", stdin="".join(f"{json.dumps(each)}\r\n" for each in asked))
    replies = [json.loads(line) for line in done.stdout.split("\n") if line]
    assert [(reply["id"], "result" in reply) for reply in replies] == [(1, True), (2, True)]


def test_a_relay_that_cannot_attach_explains_on_stderr_alone(new_lab, demo_lab, tmp_path):
    def relay_to(lab):
        command = [*BENCHGATE, "mcp", "--lab", lab]
        return subprocess.run(command, input="", capture_output=True, encoding="utf-8")

    for done, cause in [
        (new_lab(MOCK_PUMP + "speed = 3").cli("mcp"), "lab.toml: devices.pump: unknown key"),
        (new_lab(MOCK_PUMP + '"débit" = 3').cli("mcp"), "débit"),
        (demo_lab.cli("mcp", token="wrong"), "token is not valid"),
        (relay_to(tmp_path), "There is no lab.toml"),
        (relay_to(demo_lab.serving()["url"]), "needs the lab's folder"),
    ]:
        assert (done.returncode, done.stdout) == (1, "")
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_the_relay_loads_only_the_standard_library(demo_lab):
    loaded = modules_loaded_by_command("mcp", "--lab", str(demo_lab.root))
    assert "benchgate.client.relay" in loaded
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"benchgate"}


def test_importing_the_package_loads_nothing_else_of_ours():
    assert {n for n in modules_loaded_by("import benchgate") if "benchgate" in n} == {"benchgate"}


@pytest.mark.parametrize("served", [True, False])
def test_estop_loads_no_server_code(new_lab, served):
    lab = new_lab(MOCK_PUMP)
    if served:
        lab.serving()
    loaded = modules_loaded_by_command("estop", "--lab", str(lab.root), code=0 if served else 1)
    assert "benchgate.cli.estop" in loaded
    assert "benchgate.api.operations" not in loaded  # The whole table is slow to load.
    assert not loaded & {*SERVER_LIBRARIES, *(f"benchgate.{name}" for name in SERVER_PACKAGES)}
