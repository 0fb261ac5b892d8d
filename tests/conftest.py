import pytest
from hypothesis import settings

from tests.support.labs import LiveLab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.delenv("BENCHGATE_LAB", raising=False)
    monkeypatch.delenv("BENCHGATE_TOKEN", raising=False)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def new_lab(tmp_path):
    """Makes labs with real server and worker processes, and ends those afterwards."""
    labs = []

    def make(lab_toml=None, files=None):
        labs.append(LiveLab(tmp_path / f"lab-{len(labs)}", lab_toml, files))
        return labs[-1]

    yield make
    for lab in labs:
        lab.end()


@pytest.fixture(scope="session")
def demo_lab(tmp_path_factory):
    """One running demo lab for tests that leave its devices idle and unlatched."""
    lab = LiveLab(tmp_path_factory.mktemp("demo") / "lab")
    lab.agent.list_devices()
    yield lab
    lab.end()
