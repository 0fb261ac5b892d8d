"""A driver that floods its progress or its output."""

import pytest

from benchgate.model.run import FINAL
from soak.scenarios import SIZE
from soak.watching import MAX_LOG_BYTES, MIB, NOISY, estop_s, log_bytes, memory_mib, noisy_devices
from tests.support.labs import request

FLOODS = {
    "progress": request("loud", "noisy.report", times=SIZE),
    "lines": request("loud", "noisy.shout", times=SIZE),
    "one endless line": request("loud", "noisy.shout", times=SIZE, ending=""),
}


@pytest.mark.timeout(120 + SIZE // 1000)
@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_fills_neither_memory_nor_disk_and_delays_no_stop(new_lab, name):
    lab = new_lab(noisy_devices("loud", "other"), NOISY)
    for device_id in ("loud", "other"):
        lab.agent.run(**request(device_id, "noisy.rest"))
    before_mib, stops_s, memory = memory_mib(lab), [], []
    run_id = lab.agent.submit_execution(FLOODS[name])["run_id"]
    while not stops_s or lab.agent.get_execution(run_id, wait_s=0.2)["status"] not in FINAL:
        stops_s.append(estop_s(lab, "other"))
        memory.append(memory_mib(lab))
    journal = sum(f.stat().st_size for f in lab.folder.state.glob("*.sqlite*"))
    print(
        f"{name}: slowest of {len(stops_s)} e-stops {max(stops_s):.2f} s, memory "
        f"{max(memory) - before_mib:+.1f} MiB, logs {log_bytes(lab):,}, journal {journal:,} bytes"
    )
    assert lab.agent.get_execution(run_id)["status"] == "succeeded"
    assert max(stops_s) < 1
    assert max(memory) - before_mib < 50
    assert log_bytes(lab) <= MAX_LOG_BYTES
    assert journal < 10 * MIB
