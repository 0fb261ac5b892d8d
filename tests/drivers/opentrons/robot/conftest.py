import pytest

from benchgate.drivers.opentrons.robot.driver import RobotDriver
from tests.support.robot_servers import SETTINGS


@pytest.fixture
def connect(tmp_path):
    """Opens the base driver with some settings on hardware, and gives its robot."""
    drivers = []

    def opened(settings):
        driver = RobotDriver.configured("hardware", settings)("robot", "hardware", settings)
        driver.folder = tmp_path
        driver.open()
        drivers.append(driver)
        return driver.robot

    yield opened
    for driver in drivers:
        driver.close()


@pytest.fixture(scope="session")
def engines(opentrons):
    drivers = {}

    def engine(kind):
        if kind not in drivers:
            served = RobotDriver.configured("official_simulation", SETTINGS[kind])
            drivers[kind] = served("robot", "official_simulation", SETTINGS[kind])
            drivers[kind].open()
        return drivers[kind].robot

    yield engine
    for driver in drivers.values():
        driver.close()


@pytest.fixture(params=["ot2 engine", "flex engine", "ot2 server", "flex server"])
def either(request, connect):
    """The kind of robot and its `Robot`, by each way to each robot."""
    kind, way = request.param.split()
    if way == "engine":
        return kind, request.getfixturevalue("engines")(kind)
    return kind, connect(request.getfixturevalue("robot_servers")(kind).settings())
