import pytest

from tests.lab.plans.workcell import workcell


@pytest.fixture
def cell():
    with workcell() as bench:
        yield bench
