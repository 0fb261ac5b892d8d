import pytest

from tests.drivers.pylabrobot.rig import star


@pytest.fixture
def firmware_log(tmp_path):
    return tmp_path / "firmware.log"


@pytest.fixture
def twin(firmware_log):
    with star(firmware_log=str(firmware_log)) as bench:
        yield bench


@pytest.fixture(scope="module")
def idle_twin():
    """For tests in which nothing runs."""
    with star() as bench:
        yield bench
        assert bench.trace == []
