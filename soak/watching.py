"""What the scenarios watch in a lab: its memory, its logs and its e-stop."""

import time
from pathlib import Path

from benchgate.serve.logs import LOG_BYTES, OLD_LOGS
from tests.support.labs import LiveLab

MIB = 2**20
MAX_LOG_BYTES = (1 + OLD_LOGS) * LOG_BYTES
NOISY = {"noisy.py": Path(__file__).with_name("noisy.py").read_text(encoding="utf-8")}


def noisy_devices(*names: str) -> str:
    return "".join(f'[devices.{name}]\ndriver = "noisy:Noisy"\nmode = "mock"\n' for name in names)


def memory_mib(lab: LiveLab) -> float:
    """The resident memory of the server and its workers."""
    server = lab.server()
    return sum(each.memory_info().rss for each in (server, *server.children(True))) / MIB


def log_bytes(lab: LiveLab) -> int:
    """The size of everything that the lab has written, apart from its journal."""
    files = (path for path in lab.folder.state.rglob("*") if path.is_file())
    return sum(f.stat().st_size for f in files if ".sqlite" not in f.name)


def estop_s(lab: LiveLab, device_id: str) -> float:
    """How long an agent's e-stop takes to be answered. The latch is lifted afterwards."""
    began = time.perf_counter()
    (stop,) = lab.agent.emergency_stop(device_id)["devices"]
    taken_s = time.perf_counter() - began
    assert stop["latched"]
    lab.operator.reset_device(device_id)
    return taken_s
