import pytest

from tests.serve.fleet.rig import fleet_in, joined, reset, stops_delivered
from tests.support.labs import MOCK_PUMP

MORE = """
[devices.gated]
driver = "pump:Pump"
mode = "mock"
approval = ["dose"]

[devices.heater]
driver = "demo-heater"
mode = "mock"

[devices.lw-filler]  # It begins as the id of labware does.
driver = "demo-dispenser"
mode = "mock"
labware.vial = { type = "container.vial.example" }
labware.stock = { type = "container.bottle.example", volume_ul = 1000 }
"""


@pytest.fixture
def fleet(tmp_path):
    with fleet_in(tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    with fleet_in(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.labs = fleet.bench("a"), fleet.bench("b", MOCK_PUMP + MORE), fleet.bench("c")
        yield fleet


@pytest.fixture
def trio(shared_fleet):
    """Benches `a`, `b` and `c`, each with a `pump`. They are joined, and none is latched."""
    labs = shared_fleet.labs
    for lab in labs:
        lab.link.mend()
    joined(*labs)
    stops_delivered(*labs)
    reset(*labs)
    return labs
