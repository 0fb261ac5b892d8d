import pytest

from benchgate.testing import Bench
from tests.support.opentrons import DRIVER, MODE


@pytest.fixture(scope="module")
def ot2(opentrons):
    with Bench(DRIVER, mode=MODE) as bench:
        yield bench


@pytest.fixture
def ask(ot2):
    """Calls a helper tool, and gives its result."""
    return lambda tool, **arguments: ot2.agent.call_driver_tool(tool, arguments)["result"]
