"""What follows from the files of a real lab: reviews, reloads and the manifest cache."""

import pytest

from tests.support.labs import MOCK_PUMP, PUMP, dose, refused, until

COUNTED = """
from pathlib import Path

import pump

with Path("imports").open("a") as log:
    log.write("x")

class Pump(pump.Pump):
    def open(self):
        import calibration
"""


def enabled(lab):
    return lab.agent.inspect_device("pump")["enabled"]


def test_hardware_is_off_until_an_operator_with_a_token_enables_it(new_lab):
    lab = new_lab(PUMP)
    with refused("backend_unavailable", "benchgate enable pump"):
        lab.agent.submit_execution(dose())
    local = lab.client(token=lab.serving()["cli_token"])
    with refused("forbidden", "Make the first"):
        local.enable_device("pump")
    assert lab.sent() == []

    with lab.flag("no-open"), refused("backend_unavailable", "no answer on usb0") as caught:
        lab.operator.enable_device("pump")
    assert str(lab.root) not in str(caught.value.error)
    assert lab.operator.enable_device("pump")["review"]["reviewed_by"] == "olga"
    assert lab.agent.run(**dose())["status"] == "succeeded"

    lab.operator.revoke_token("olga")
    with refused("forbidden"):
        local.create_token("mallory", "operator")


def test_a_review_and_a_cached_manifest_last_until_code_or_settings_change(new_lab):
    toml = PUMP.replace("pump:Pump", "counted:Pump")
    lab = new_lab(toml, {"counted.py": COUNTED, "calibration.py": "K = 1", "other.py": ""})
    imports = lab.root / "imports"
    lab.operator.enable_device("pump")

    before = imports.read_text()
    lab.write("other.py", "unrelated = True")
    lab.write("lab.toml", toml + "limits.dose.volume = { max = 20 }")
    assert lab.operator.reload()["changed"] == ["pump"]
    assert (enabled(lab), imports.read_text()) == (True, before)
    with refused("invalid_arguments"):
        lab.agent.submit_execution(dose(21))

    for name, text in (("calibration.py", "K = 2"), ("lab.toml", toml + "settings.port = 2")):
        lab.write(name, text)
        lab.operator.reload()
        assert not enabled(lab)
        lab.operator.enable_device("pump")

    lab.operator.disable_device("pump")
    lab.kill_server()
    before = imports.read_text()
    assert lab.agent.describe_device("pump")["capabilities"]
    assert imports.read_text() == before


@pytest.mark.parametrize("crashes", ["worker", "server"])
def test_a_crash_does_not_bring_in_code_that_nobody_reviewed(new_lab, crashes):
    lab = new_lab(PUMP)
    lab.operator.enable_device("pump")
    lab.write("pump.py", (lab.root / "pump.py").read_text().replace('"open"', '"tampered"'))
    lab.kill_server() if crashes == "server" else lab.worker().kill()
    until(lambda: "enable" in str(lab.agent.get_device_state("pump")["availability_message"]))
    with refused("backend_unavailable"):
        lab.agent.submit_execution(dose())
    assert "tampered" not in lab.sent()


def test_neither_a_latch_nor_a_hold_on_hardware_is_lost_by_editing_the_lab(new_lab):
    lab = new_lab(PUMP)
    lab.operator.enable_device("pump")
    run_id = lab.agent.run(**dose(trouble="unknown"))["run_id"]
    lab.agent.emergency_stop()
    lab.write("lab.toml", MOCK_PUMP)
    assert run_id in lab.operator.reload()["not_applied"]["pump"]
    lab.kill_server()
    with refused("forbidden"):
        lab.agent.simulate_operator("reset_device", {"device_id": "pump"})
    lab.operator.resolve_execution(run_id, "undetermined", "I looked")
    for toml in ("", PUMP):
        lab.write("lab.toml", toml)
        lab.operator.reload()
    assert lab.agent.inspect_device("pump")["latch"]


def test_an_approval_lapses_with_time(new_lab):
    def petition():
        with refused("approval_required") as caught:
            lab.agent.submit_execution(dose())
        return caught.value.details["approval_id"]

    lab = new_lab(MOCK_PUMP + 'approval = ["dose"]\n[server]\napproval_expiry_s = 1.5')
    lab.operator.approve(first := petition())
    until(lambda: not lab.agent.list_approvals()["approvals"])
    assert petition() != first
    assert "dose 10" not in lab.sent()


HEEDLESS = """
from benchgate.sdk import Driver, Run, capability

class Valve(Driver):
    model_id, device_class, risk = "valve", "valve", "R1"

    @capability()
    def turn(self, run: Run) -> None:
        "Turn it."
        run.evidence("commands_sent")
"""


def test_hardware_whose_driver_never_reads_its_mode_cannot_be_relabelled_a_mock(new_lab):
    toml = 'devices.valve = { driver = "valve:Valve", mode = "hardware" }\n'
    lab, mock = new_lab(toml, {"valve.py": HEEDLESS}), toml.replace("hardware", "mock")
    lab.operator.enable_device("valve")
    lab.write("lab.toml", mock)
    for _ in range(2):
        assert "self.mode" in lab.operator.reload()["unavailable"]["valve"]
        with refused("backend_unavailable", "self.mode"):
            lab.agent.run("valve", "valve.turn", {})

    lab.write("valve.py", f"{HEEDLESS}        assert self.mode == 'mock'\n")
    assert lab.operator.reload()["unavailable"] == {}
    assert lab.agent.run("valve", "valve.turn", {})["status"] == "succeeded"
