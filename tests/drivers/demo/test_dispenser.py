import pytest

from benchgate.drivers.demo.dispenser import Dispenser
from benchgate.testing import Bench, check_conformance
from tests.support.labs import refused
from tests.support.robots import volumes

LABWARE = {
    "stock": {"type": "container.bottle.example", "volume_ul": 10_000},
    "vial": {"type": "container.vial.example"},
}


def dispensing(millilitres, source="stock"):
    volume = {"value": millilitres, "unit": "mL"}
    return {"target_container_id": "vial", "source_container_id": source, "volume": volume}


def test_the_dispenser_conforms():
    examples = {"dispense": dispensing(0.1), "read_device_state": {}}
    check_conformance(Dispenser, examples, labware=LABWARE)


@pytest.mark.parametrize("point", ["call", "return"])
def test_a_dispense_that_breaks_is_unknown_even_in_a_mock(point):
    with Bench(Dispenser, labware=LABWARE) as bench:
        bench.hold(point).release(OSError("the valve stuck"))
        assert bench.run("dispense", **dispensing(0.1))["status"] == "unknown"
        assert volumes(bench.agent, "stock", "vial") == [(10_000, 9900), (0, 100)]


def test_a_vial_is_not_filled_from_itself():
    with Bench(Dispenser, labware=LABWARE) as bench:
        bench.run("dispense", **dispensing(0.5))
        with refused("precondition_unmet", "both source and target"):
            bench.run("dispense", **dispensing(0.1, source="vial"))
