import psutil
import pytest

from tests.support.labs import LiveLab, until

MAX_MEMORY = 4 * 2**30
"""Of data, which counts each thread's whole stack. Past it, a process meets `MemoryError`."""


def cap_memory(process):
    if hasattr(psutil, "RLIMIT_DATA"):
        process.rlimit(psutil.RLIMIT_DATA, (MAX_MEMORY, process.rlimit(psutil.RLIMIT_DATA)[1]))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A demo lab that may be left in any state. Its workers inherit the cap on memory."""
    lab = LiveLab(tmp_path_factory.mktemp("fuzz") / "lab")
    until(lambda: "still loading" not in str(lab.agent.list_devices()), timeout_s=90)
    server = lab.server()
    cap_memory(server)
    yield lab
    survived = lab.server() == server
    lab.end()
    assert survived
    logged = lab.folder.log.read_text(encoding="utf-8").splitlines()
    assert not [line for line in logged if "Traceback" in line]


@pytest.fixture
def capped():
    """The cap on memory, for the test's own process."""
    process = psutil.Process()
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("needs prlimit")
    before = process.rlimit(psutil.RLIMIT_DATA)
    cap_memory(process)
    yield
    process.rlimit(psutil.RLIMIT_DATA, before)
