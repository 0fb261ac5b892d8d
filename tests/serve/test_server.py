"""The life of a server process."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time

import pytest

from benchgate.platform import OWN_CONSOLE
from tests.support import wire
from tests.support.labs import (
    BENCHGATE,
    MOCK_PUMP,
    PUMP,
    dose,
    has_ended,
    hold,
    is_served,
    refused,
    stalled_run,
    until,
    windows,
)

pytestmark = pytest.mark.wine


IDLE_S = 0.4
SOON_IDLE = f"[server]\nidle_exit_s = {IDLE_S}\n"
IN_CONSOLE_OF = """
import ctypes, os, sys
kernel, ids = ctypes.windll.kernel32, (ctypes.c_uint32 * 64)()
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
count = kernel.GetConsoleProcessList(ids, len(ids))
print(*set(ids[:count]) - {os.getpid()})
"""
CTRL_C_IN_CONSOLE_OF = """
import ctypes, signal, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
"""


def is_closing(lab):
    return any(event["kind"] == "server.stopping" for event in lab.agent.list_events()["events"])


def press_ctrl_c(process):
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", CTRL_C_IN_CONSOLE_OF, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)


def outlast_idleness():
    time.sleep(3 * IDLE_S)  # That nothing happens can be seen only by letting the time pass.


@pytest.mark.skipif(sys.platform == "win32", reason="no file modes, and Wine lists no sockets")
def test_the_server_file_is_its_owners_alone_and_names_loopback(demo_lab):
    server = demo_lab.serving()
    assert stat.S_IMODE(demo_lab.folder.server_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(demo_lab.folder.state.stat().st_mode) == 0o700
    assert server["pid"] == demo_lab.server().pid
    listening = [c.laddr for c in demo_lab.server().net_connections() if c.status == "LISTEN"]
    assert {f"{host}:{port}" for host, port in listening} == {
        server["link"],
        server["url"].removeprefix("http://"),
    }
    assert {host for host, _ in listening} == {"127.0.0.1"}


def test_a_second_server_refuses_and_names_the_owner(demo_lab):
    before = demo_lab.serving()
    second = demo_lab.cli("serve")
    assert second.returncode == 1
    assert f"process {before['pid']}" in second.stderr
    assert demo_lab.serving() == before


def test_a_port_in_use_is_named(new_lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = new_lab(MOCK_PUMP).cli("serve", "--port", port)
        with socket.socket() as second, pytest.raises(OSError) as in_use:  # noqa: PT011
            second.bind(taken.getsockname())
    assert failed.returncode == 1
    assert f"port {port}: {in_use.value.strerror}" in failed.stderr


def test_a_server_started_on_demand_exits_only_with_no_client_and_no_work(new_lab):
    lab = new_lab(SOON_IDLE + MOCK_PUMP)
    with stalled_run(lab) as run_id:
        server = lab.server()
        lab.agent.close()
        outlast_idleness()
        assert not is_closing(lab)
    assert lab.agent.wait(run_id)["status"] == "succeeded"
    outlast_idleness()
    assert not is_closing(lab)
    assert lab.server() == server
    workers = server.children()
    lab.agent.close()
    until(lambda: all(map(has_ended, [server, *workers])), "the idle exit")
    assert not lab.folder.server_file.exists()


def test_a_lab_with_hardware_or_in_the_foreground_never_exits_for_idleness(new_lab):
    hardware, mock = new_lab(SOON_IDLE + PUMP), new_lab(SOON_IDLE + MOCK_PUMP)
    with wire.foreground(mock) as child:
        assert hardware.cli("devices").returncode == 0
        outlast_idleness()
        assert not is_closing(hardware)
        assert not is_closing(mock)
        assert child.poll() is None


def test_shutdown_refuses_new_work_and_waits_for_the_active_run(new_lab):
    lab = new_lab(MOCK_PUMP)
    with stalled_run(lab) as run_id, wire.link(lab, "rpc") as waiter:
        waiter.send(wire.message("get_execution", {"run_id": run_id, "wait_s": 25}))
        with wire.process(*BENCHGATE, "shutdown", "--lab", lab.root) as shutdown:
            assert run_id.encode() in shutdown.stderr.readline()
            with refused("backend_unavailable", "shutting down"):
                lab.agent.submit_execution(dose())
            assert shutdown.poll() is None
            (lab.root / "stall").unlink()
            assert shutdown.wait(60) == 0
        assert waiter.receive()["result"]["status"] == "succeeded"
    assert not is_served(lab)
    assert lab.sent() == ["open", "dose 10", "close"]


def test_shutdown_now_stops_a_blocked_run_and_leaves_it_unknown(new_lab):
    lab = new_lab(PUMP)
    lab.operator.enable_device("pump")
    with stalled_run(lab) as run_id:
        worker = lab.worker()
        assert lab.cli("shutdown", "--now").returncode == 1
        ended = lab.cli("shutdown", "--now", "--json", token=lab.operator_token)
        assert json.loads(ended.stdout) == {"active_run_ids": [run_id]}
        assert not is_served(lab)
        assert has_ended(worker)
    assert "stop" in lab.sent()
    assert lab.agent.get_execution(run_id)["status"] == "unknown"
    assert lab.agent.get_device_state("pump")["state"] == "needs_attention"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals for a group")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_lets_the_active_run_finish(new_lab, name):
    lab = new_lab(MOCK_PUMP)
    with wire.foreground(lab, "--port", 0, start_new_session=True) as server:
        with stalled_run(lab):
            # A terminal and a service supervisor both signal the workers too.
            os.killpg(server.pid, getattr(signal, name))
            assert b"Waiting for 1 active run" in server.stderr.readline()
        assert server.wait(60) == 0
        assert server.stderr.read() == b""
    assert lab.sent() == ["open", "dose 10", "close"]
    assert not lab.folder.server_file.exists()


def test_a_second_ctrl_c_stops_the_active_run(new_lab):
    lab = new_lab('[devices.demo-heater]\ndriver = "demo-heater"\nmode = "mock"\n')
    with wire.foreground(lab, creationflags=OWN_CONSOLE) as server:
        run_id = lab.agent.submit_execution(hold(10))["run_id"]
        press_ctrl_c(server)
        assert b"Interrupt again" in server.stderr.readline()
        press_ctrl_c(server)
        assert server.wait(60) == 0
    assert lab.agent.get_execution(run_id)["status"] == "cancelled"


@windows
def test_a_device_is_stopped_when_the_servers_window_is_closed(new_lab):
    """Windows then ends every process that is attached to the window's console."""
    lab = new_lab(PUMP)
    with wire.foreground(lab, creationflags=OWN_CONSOLE):
        lab.operator.enable_device("pump")
        with stalled_run(lab):
            server = lab.server()
            listing = [sys.executable, "-c", IN_CONSOLE_OF, str(server.pid)]
            attached = set(map(int, subprocess.check_output(listing).split()))
            assert server.pid in attached
            assert lab.worker().pid not in attached
            server.kill()
            until(lambda: "stop" in lab.sent())
