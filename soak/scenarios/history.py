"""A lab with a long history is no larger in memory, and no slower, than a new one."""

import itertools
import statistics
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from bench.timing import medians, timed
from benchgate.serve.garbage import POLL_S, SETTLING_POLLS
from soak.scenarios import SIZE
from soak.watching import MAX_LOG_BYTES, MIB, NOISY, log_bytes, memory_mib, noisy_devices
from tests.support.journals import tables
from tests.support.labs import BENCHGATE, request
from tests.support.wire import link, message

DEVICES = [f"d{number}" for number in range(20)]
FEW = 100
"""The runs of the lab that stands for an empty one, so that both have a full page to list."""
MAX_RATIO = 1.2
MAX_GROWTH_MIB = 10
MAX_FLOOD_MIB = 100
STARTS = 7


def rest(device_id, key):
    return request(device_id, "noisy.rest", key)


def fill(lab, numbers):
    """Do a run for each number, on every device at once."""
    with link(lab, "rpc") as interface:
        for first in numbers[:: len(DEVICES)]:
            batch = [
                message("submit_execution", {"request": rest(name, f"k{n}"), "wait_s": 25}, n)
                for n, name in zip(range(first, numbers.stop), DEVICES, strict=False)
            ]
            for reply in interface.exchange(batch):
                assert reply["result"]["status"] == "succeeded", reply


def questions(lab):
    agent, keys = lab.agent, map("new{}".format, itertools.count())
    oldest = agent.submit_execution(rest("d0", "k0"))["run_id"]
    return {
        "a new run": lambda: agent.run(**rest("d0", next(keys))),
        "a repeated key": lambda: agent.submit_execution(rest("d0", "k0")),
        "the oldest run": lambda: agent.inspect_execution(oldest),
        "the latest runs": agent.list_executions,
        "a device's runs": lambda: agent.list_executions(device_id="d1", limit=5),
        "a status that no run has": lambda: agent.list_executions(status="unknown"),
        "a device and a status": lambda: agent.list_executions(device_id="d1", status="failed"),
        "the first events": lambda: agent.list_events(after=0),
        "a device's state": lambda: agent.get_device_state("d1"),
    }


def resting_mib(lab):
    """In a flood, memory also holds the entries that the tables have yet to derive."""
    lab.agent.list_executions(limit=1)
    time.sleep((SETTLING_POLLS + 1) * POLL_S)
    return memory_mib(lab)


def verifying_mib(lab):
    """The most resident memory that `verify` has, sampled a hundred times a second."""
    most, began = 0, time.perf_counter()
    with psutil.Popen([*BENCHGATE, "verify", "--lab", lab.root], stdout=subprocess.PIPE) as check:
        while check.poll() is None:
            with suppress(psutil.NoSuchProcess):
                most = max(most, check.memory_info().rss)
            time.sleep(0.01)
        assert b"the tables agree" in check.stdout.read()
    print(f"verify: {time.perf_counter() - began:.1f} s, {most / MIB:.1f} MiB")
    return most / MIB


def start_after_a_kill_s(lab, first):
    """The server is killed straight after some runs, which its tables may not have yet."""
    fill(lab, range(first, first + FEW))
    lab.kill_server()
    began = time.perf_counter()
    assert lab.client().list_executions(limit=1)["runs"][0]["status"] == "succeeded"
    return time.perf_counter() - began


@pytest.mark.timeout(300 + SIZE // 100)
def test_memory_is_flat_logs_are_bounded_and_nothing_slows(new_lab):
    old, new = (new_lab(noisy_devices(*DEVICES), NOISY) for _ in range(2))
    flooded, memory, verifying = [], [], []
    for tenth in range(10):
        fill(old, range(SIZE * tenth // 10, SIZE * (tenth + 1) // 10))
        flooded.append(memory_mib(old))
        memory.append(resting_mib(old))
        print(f"{SIZE * (tenth + 1) // 10:,} runs: {flooded[-1]:.1f} MiB, {memory[-1]:.1f} at rest")
        if tenth in (1, 9):
            verifying.append(verifying_mib(old))
    log_mib, tables_mib = (path.stat().st_size // MIB for path in (old.folder.journal, tables(old)))
    print(f"logs {log_bytes(old):,} bytes, journal {log_mib} MiB, its tables {tables_mib} MiB")

    fill(new, range(FEW))
    ratios, asked = {}, {"old": questions(old), "new": questions(new)}
    for name in asked["old"]:
        seconds = medians({age: timed(each[name], 5) for age, each in asked.items()}, 100)
        ratios[name] = seconds["old"] / seconds["new"]
        print(f"{name}: {seconds['old'] * 1000:.2f} ms, {ratios[name]:.2f}x a new lab's")

    firsts = range(SIZE + FEW, SIZE + FEW * (STARTS + 1), FEW)
    starts = [[start_after_a_kill_s(lab, first) for lab in (old, new)] for first in firsts]
    old_s, new_s = map(statistics.median, zip(*starts, strict=True))
    ratios["a start after SIGKILL"] = old_s / new_s
    print(f"a start after SIGKILL: {old_s:.2f} s, {old_s / new_s:.2f}x a new lab's")

    assert verifying[1] - verifying[0] < MAX_GROWTH_MIB
    assert max(memory) - memory[1] < MAX_GROWTH_MIB
    assert max(flooded) - memory[1] < MAX_FLOOD_MIB
    assert log_bytes(old) <= MAX_LOG_BYTES
    assert {name: ratio for name, ratio in ratios.items() if ratio > MAX_RATIO} == {}
