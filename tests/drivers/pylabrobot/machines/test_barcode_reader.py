import pytest

from benchgate.testing import Bench
from tests.drivers.pylabrobot.machines.examples import SCANNER, plate
from tests.drivers.pylabrobot.rig import SETTINGS
from tests.support.labs import refused


def test_a_scan_gives_the_code_that_the_ledger_has():
    with SCANNER.bench() as reader:
        result = reader.run("scan")["result"]

    assert (result["barcode"], result["simulated"]) == ("P-1", True)


def test_labware_with_no_barcode_in_the_ledger_is_refused():
    with SCANNER.bench(labware={"plate": plate("tray")}) as reader:
        with refused("precondition_unmet", "no barcode for device/plate"):
            reader.run("scan")
        assert reader.trace == []


@pytest.mark.parametrize(
    ("actual", "code", "said"),
    [("P-2", "barcode_mismatch", "read 'P-2'"), ("", "barcode_unread", "read no barcode")],
)
def test_a_wrong_plate_stops_the_plan_and_stays_until_an_operator_has_looked(actual, code, said):
    handoff = {"site": "tray", "x_mm": -130, "y_mm": 280, "z_mm": 180}
    robot = {
        "driver": "liquid-handler",
        "mode": "official_simulation",
        "settings": SETTINGS | {"gripper": True, "handoffs": {"device": handoff}},
    }
    wrong = {"actual_barcodes": {"P-1": actual}}
    table = SCANNER.table(settings=wrong, labware={"plate": plate("tray", barcode="P-1")})
    away = {"labware": "device/plate", "to_device": "robot"}
    steps = [
        {"device_id": "device", "capability_id": "barcode_reader.scan", "arguments": {}},
        {"device_id": "robot", "capability_id": "liquid_handler.move_plate", "arguments": away},
    ]
    with Bench(SCANNER.driver, beside={"robot": robot}, **table) as lab:
        plan = lab.agent.submit_plan({"name": "check", "steps": steps}, "key", wait_s=25)

        record = lab.wait(plan["steps"][0]["run_id"])
        assert (plan["status"], record["error"]["code"]) == ("paused", code)
        assert "'P-1'" in record["error"]["message"]
        assert said in record["error"]["message"]
        assert record["error"]["details"]["found"] == (actual or None)
        with refused("precondition_unmet", "An operator must resolve"):
            lab.agent.run("robot", "liquid_handler.move_plate", away)

        lab.operator.resolve_execution(record["run_id"], "not_performed", "It is another plate.")
        lab.operator.set_container(note="Seen.", container_id="device/plate", barcode="P-2")
        lab.operator.resume_plan(plan["plan_id"], "retry")
        assert lab.agent.get_plan(plan["plan_id"], wait_s=25)["status"] == "succeeded"


def test_a_mismatch_that_is_called_done_needs_acceptance_and_stays_in_the_caveat():
    scan = {"device_id": "device", "capability_id": "barcode_reader.scan", "arguments": {}}
    with SCANNER.bench(settings={"actual_barcodes": {"P-1": "P-2"}}) as lab:
        plan = lab.agent.submit_plan({"name": "check", "steps": [scan]}, wait_s=25)
        lab.operator.resolve_execution(plan["steps"][0]["run_id"], "completed", "It did scan.")
        with refused("resume_refused", "its scan read another barcode"):
            lab.operator.resume_plan(plan["plan_id"], "done")
        accept = lab.agent.check_resume(plan["plan_id"], "done")["preview_id"]
        ended = lab.operator.resume_plan(plan["plan_id"], "done", accept=accept, wait_s=25)
        assert "the barcode did not match" in ended["caveat"]
