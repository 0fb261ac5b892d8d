import pytest

from tests.support.robots import robot_bench


@pytest.fixture
def robot():
    with robot_bench() as bench:
        yield bench
