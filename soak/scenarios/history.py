"""A lab with a long history is no larger in memory, and no slower, than a new one."""

import itertools

import pytest

from bench.timing import medians, timed
from soak.scenarios import SIZE
from soak.watching import MAX_LOG_BYTES, MIB, NOISY, log_bytes, memory_mib, noisy_devices
from tests.support.labs import request
from tests.support.wire import link, message

DEVICES = [f"d{number}" for number in range(20)]
FEW = 100
"""The runs of the lab that stands for an empty one, so that both have a full page to list."""
MAX_RATIO = 1.2
MAX_GROWTH_MIB = 10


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


@pytest.mark.timeout(300 + SIZE // 100)
def test_memory_is_flat_logs_are_bounded_and_nothing_slows(new_lab):
    old, new = (new_lab(noisy_devices(*DEVICES), NOISY) for _ in range(2))
    memory = []
    for tenth in range(10):
        fill(old, range(SIZE * tenth // 10, SIZE * (tenth + 1) // 10))
        memory.append(memory_mib(old))
        print(f"{SIZE * (tenth + 1) // 10:,} runs: {memory[-1]:.1f} MiB")
    print(f"logs {log_bytes(old):,} bytes, journal {old.folder.journal.stat().st_size // MIB} MiB")

    fill(new, range(FEW))
    ratios, asked = {}, {"old": questions(old), "new": questions(new)}
    for name in asked["old"]:
        seconds = medians({age: timed(each[name], 5) for age, each in asked.items()}, 100)
        ratios[name] = seconds["old"] / seconds["new"]
        print(f"{name}: {seconds['old'] * 1000:.2f} ms, {ratios[name]:.2f}x a new lab's")

    assert max(memory) - memory[1] < MAX_GROWTH_MIB
    assert log_bytes(old) <= MAX_LOG_BYTES
    assert {name: ratio for name, ratio in ratios.items() if ratio > MAX_RATIO} == {}
