import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchgate import platform
from tests.support import wire
from tests.support.labs import has_ended, until, windows

pytestmark = pytest.mark.wine


HOLDER = """
import os, pathlib, sys
from benchgate.platform import ProcessLock
assert ProcessLock(pathlib.Path(sys.argv[1])).acquire()
print(os.getpid(), flush=True)
sys.stdin.read()
"""

# The second copy of the pipe stands for the one that a launcher on Windows keeps.
DETACHED = """
import os, sys, time
from benchgate import platform
platform.leave_parent()
launchers_copy = os.dup(2)
print(os.getpid(), file=sys.stderr, flush=True)
platform.announce_ready()
time.sleep(60)
"""
IN_A_JOB = """
import os, pathlib, sys, win32api, win32job
from benchgate import platform
job = win32job.CreateJobObject(None, "")
limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | (
    win32job.JOB_OBJECT_LIMIT_BREAKAWAY_OK if sys.argv[1] == "True" else 0
)
win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
win32job.AssignProcessToJobObject(job, win32api.GetCurrentProcess())
command = [sys.executable, "-c", sys.argv[2]]
print(platform.start_detached(command, pathlib.Path(), dict(os.environ), 30), flush=True)
os._exit(0)
"""


def start_detached(code, folder, timeout_s=30):
    return platform.start_detached(
        [sys.executable, "-c", code], folder, dict(os.environ), timeout_s
    )


def test_a_lock_names_its_holder_and_dies_with_it(tmp_path):
    lock = platform.ProcessLock(tmp_path / "lock")
    assert (lock.held(), lock.owner()) == (False, None)
    with wire.process(sys.executable, "-c", HOLDER, tmp_path / "lock") as holder:
        pid = int(holder.stdout.readline())
        assert (lock.owner(), lock.acquire(0)) == (pid, False)
        platform.kill(pid)
        holder.wait(30)
    assert lock.owner() is None
    assert lock.acquire()
    assert lock.owner() == os.getpid()
    lock.release()
    assert not lock.held()


def test_those_who_look_at_a_free_lock_never_see_its_last_owner(tmp_path):
    lock = platform.ProcessLock(tmp_path / "lock")
    assert lock.acquire()
    lock.release()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: lock.owner(), range(4000))) == {None}


def test_a_detached_program_is_waited_for_until_it_is_ready_and_lives_on(tmp_path):
    child = psutil.Process(int(start_detached(DETACHED, tmp_path)))
    try:
        assert not has_ended(child)
        until(lambda: child not in psutil.Process().children(recursive=True))
    finally:
        child.kill()


def test_a_detached_program_that_fails_gives_its_last_words(tmp_path):
    assert start_detached("raise SystemExit('no good')", tmp_path) == "no good"


@windows
@pytest.mark.parametrize("may_leave", [True, False])
def test_a_detached_program_outlives_its_hosts_job_or_says_that_it_cannot(may_leave):
    command = [sys.executable, "-c", IN_A_JOB, str(may_leave), DETACHED]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("does not let the server outlive it" in done.stderr) != may_leave
    pid = int(done.stdout)
    until(lambda: psutil.pid_exists(pid) == may_leave, timeout_s=10)
    if may_leave:
        platform.kill(pid)


@windows
def test_a_private_folder_is_closed_to_others_though_python_ignores_the_mode(tmp_path, monkeypatch):
    import win32security

    def is_open_to_all(folder):
        security = win32security.GetFileSecurity(
            str(folder), win32security.DACL_SECURITY_INFORMATION
        )
        rules = security.GetSecurityDescriptorDacl()
        named = (rules.GetAce(index)[2] for index in range(rules.GetAceCount()))
        return "S-1-1-0" in map(win32security.ConvertSidToStringSid, named)

    def open_to_all(folder, _mode=None):
        mkdir(folder)
        descriptor = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
            "D:(A;OICI;FA;;;WD)", win32security.SDDL_REVISION_1
        )
        win32security.SetFileSecurity(
            str(folder), win32security.DACL_SECURITY_INFORMATION, descriptor
        )

    mkdir = os.mkdir
    monkeypatch.setattr(os, "mkdir", open_to_all)
    (tmp_path / "shared").mkdir()
    for name in ("shared", "new"):
        platform.make_private_folder(tmp_path / name)
    assert is_open_to_all(tmp_path / "shared")
    assert not is_open_to_all(tmp_path / "new")
    (tmp_path / "new" / "file").write_text("Its owner can still use it.")
