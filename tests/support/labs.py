"""Labs on disk, served by real processes."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil
import pytest

from benchgate import Client, Refusal
from benchgate.cli.setup import write_lab
from benchgate.config.folder import LabFolder
from benchgate.platform import ProcessLock

DRIVERS = Path(__file__).parents[1] / "labs"
BENCHGATE = [sys.executable, "-m", "benchgate"]

PUMP = """
[devices.pump]
driver = "pump:Pump"
mode = "hardware"
"""

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows, or Wine")


def until(condition, what="", timeout_s=30):
    """Wait for something that another process does and gives no signal of, and return it."""
    give_up = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up, f"timed out waiting for {what or condition}"
        time.sleep(0.005)
    return value


@contextmanager
def refused(code, match=None):
    with pytest.raises(Refusal, match=match) as caught:
        yield caught
    assert caught.value.code == code, str(caught.value)


def require(program, purpose):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    if not (path := shutil.which(program)):
        _lacking(f"{purpose} needs {program}")
    return path


def npm_packages(folder, target):
    """The folder's `node_modules`, which that target of the Makefile installs."""
    if not (packages := folder / "node_modules").is_dir():
        _lacking(f"`make {target}` installs the packages of {folder.name}, with npm")
    return packages


def _lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def full_disk(lab):
    server = lab.server()
    before = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            server.rlimit(psutil.RLIMIT_FSIZE, before)


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class LiveLab:
    """With no `lab_toml` it is the demo lab. The drivers of `tests/labs` are copied in."""

    def __init__(self, root, lab_toml=None, files=None):
        self.root = root
        if lab_toml is None:
            write_lab(root, "demo")
        else:
            root.mkdir()
            self.write("lab.toml", lab_toml)
        for driver in DRIVERS.glob("*.py"):
            shutil.copy(driver, root)
        for name, text in (files or {}).items():
            self.write(name, text)
        self.folder = LabFolder(root)
        self._clients = []

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def client(self, **options):
        self._clients.append(Client(self.root, **options))
        return self._clients[-1]

    @cached_property
    def agent(self):
        return self.client()

    @cached_property
    def operator_token(self):
        with self.client(token=self.serving()["cli_token"]) as local:
            return local.create_token("olga", "operator")["token"]

    @cached_property
    def operator(self):
        return self.client(token=self.operator_token)

    def serving(self):
        """The content of `server.json`, once a server answers."""
        self.agent.list_events(limit=1)
        return json.loads(self.folder.server_file.read_text())

    def cli(self, *words, token=None, stdin=""):
        environment = os.environ | ({"BENCHGATE_TOKEN": token} if token else {})
        command = [*BENCHGATE, *map(str, words), "--lab", str(self.root)]
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", env=environment, timeout=90
        )

    def sent(self, device_id="pump"):
        """What the test pump has been told to do, a line each."""
        log = self.root / f"{device_id}.log"
        return log.read_text().splitlines() if log.exists() else []

    @contextmanager
    def flag(self, name):
        """A file that the test drivers look for, such as `stall` or `door-open`."""
        (self.root / name).touch()
        try:
            yield
        finally:
            (self.root / name).unlink(missing_ok=True)

    def server(self):
        return psutil.Process(ProcessLock(self.folder.server_lock).owner() or self.serving()["pid"])

    def worker(self, device_id="pump"):
        """The process of a hardware device that is open."""
        return psutil.Process(until(ProcessLock(self.folder.device_lock(device_id)).owner))

    def kill_server(self):
        server = self.server()
        server.kill()
        until(lambda: not ProcessLock(self.folder.server_lock).held(), "the server to die")

    def end(self):
        for client in self._clients:
            client.close()
        processes = []
        for lock in (self.folder.server_lock, *self.folder.locks.glob("*")):
            with suppress(psutil.NoSuchProcess):
                if (pid := ProcessLock(lock).owner()) and pid != os.getpid():
                    processes += [psutil.Process(pid), *psutil.Process(pid).children(True)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def request(device_id, capability_id, key=None, **arguments):
    asked = {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}
    return asked | ({"idempotency_key": key} if key else {})


def dose(volume=10, key=None, device_id="pump", **arguments):
    return request(device_id, "pump.dose", key, volume=volume, **arguments)


def hold(duration_s=0.01, key=None, device_id="demo-heater", target_celsius=37):
    arguments = {"target_celsius": target_celsius, "duration_s": duration_s}
    return request(device_id, "demo_heater.hold", key, **arguments)


MOCK_PUMP = PUMP.replace("hardware", "mock")


@contextmanager
def stalled_run(lab, key=None):
    """A run of the test pump that is in its driver until the block ends. Gives its id."""
    with lab.flag("stall"):
        before = len(lab.sent())
        run_id = lab.agent.submit_execution(dose(key=key))["run_id"]
        until(lambda: "dose 10" in lab.sent()[before:], "the stroke to begin")
        yield run_id


def is_served(lab):
    return ProcessLock(lab.folder.server_lock).held()


def shut_down(lab):
    lab.server().terminate()
    until(lambda: not is_served(lab), "the server to end")
