"""Where drivers come from, and what a client sees of one that cannot be loaded."""

import json

import pytest

from tests.support.labs import DRIVERS, MOCK_PUMP, LiveLab, dose, refused, request

MODEL = {"model_id": "m", "device_class": "tilter", "display_name": "Tilter", "capabilities": []}
FILES = {
    "syntax.py": "class Broken(:\n",
    "needy.py": "import no_such_vendor_sdk\n",
    "fatal.py": "import os\nos._exit(7)\n",
    "partial.json": json.dumps({"model_id": "m"}),
    "comma.json": '{\n"model_id": "m",\n}',
    "odd.json": json.dumps(MODEL | {"state_schema": {"type": "thing"}}),
}
BROKEN = {
    "syntax": ("syntax:Broken", "SyntaxError"),
    "needy": ("needy:Driver", "No module named 'no_such_vendor_sdk'"),
    "fatal": ("fatal:Driver", "exit code 7"),
    "misspelt": ("pump:Pum", "Did you mean 'Pump'?"),
    "not-a-driver": ("pump:Dosed", "not a subclass"),
    "not-installed": ("demo-heatr", "Did you mean 'demo-heater'?"),
    "absent": ("absent.json", "absent.json: No such file"),
    "partial": ("partial.json", "partial.json: at the top: the key 'device_class' is required"),
    "comma": ("comma.json", "trailing comma in object (line 3)"),
    "odd": ("odd.json", "state_schema: type: "),
}


def table(device_id, driver, mode=None):
    mode = mode or ("schema_validation" if driver.endswith(".json") else "mock")
    return f'[devices.{device_id}]\ndriver = "{driver}"\nmode = "{mode}"\n'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    tables = [table(name, driver) for name, (driver, _) in BROKEN.items()]
    tables += [MOCK_PUMP, table("rehearsal", "pump:Pump", "schema_validation")]
    lab = LiveLab(tmp_path_factory.mktemp("drivers") / "lab", "".join(tables), FILES)
    try:
        lab.serving()
        lab.operator.reload()  # Unlike a start, it waits for every driver however slow the machine.
        yield lab
    finally:
        lab.end()


@pytest.mark.parametrize("name", BROKEN)
def test_a_driver_that_fails_to_load_is_listed_as_unavailable_with_the_cause(lab, name):
    (state,) = [d["state"] for d in lab.agent.list_devices() if d["device_id"] == name]
    assert (state["state"], state["available"]) == ("unavailable", False)
    assert BROKEN[name][1] in state["availability_message"]
    assert str(lab.root) not in state["availability_message"]
    with refused("backend_unavailable"):
        lab.agent.submit_execution(request(name, "any.thing"))


def test_the_other_devices_work(lab):
    assert lab.agent.submit_execution(dose(), 25)["status"] == "succeeded"


def test_any_driver_can_be_served_for_validation_without_being_called(lab):
    record = lab.agent.submit_execution(dose(device_id="rehearsal"), 25)
    assert record["completion_evidence"]["kind"] == "schema_validation"
    assert lab.sent("rehearsal") == []


def test_check_fails_those_devices_and_no_others(lab):
    done = lab.cli("check", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"]) == (1, "failed")
    failed = {d["device_id"]: d for d in report["devices"] if d["status"] == "failed"}
    assert failed.keys() == BROKEN.keys()
    assert all(set(device) == {"device_id", "status", "error"} for device in failed.values())


def test_a_mended_driver_comes_back_on_reload(new_lab):
    lab = new_lab(table("pump", "mine:Pump"), {"mine.py": "raise RuntimeError('not yet')"})
    assert "not yet (mine.py, line 1)" in lab.cli("devices").stdout
    lab.write("mine.py", "from pump import Pump")
    assert lab.cli("reload").stdout == "Changed: pump\n"
    assert lab.agent.submit_execution(dose(), 25)["status"] == "succeeded"


def test_a_driver_comes_from_an_installed_packages_entry_point(new_lab, tmp_path, monkeypatch):
    about = tmp_path / "site" / "acme_pumps-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-pumps\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[benchgate.drivers]\nacme-pump = acme_pumps:Pump\n")
    (about.parent / "acme_pumps.py").write_text((DRIVERS / "pump.py").read_text())
    monkeypatch.setenv("PYTHONPATH", str(about.parent))
    lab = new_lab(table("pump", "acme-pump"))
    assert lab.agent.submit_execution(dose(), 25)["status"] == "succeeded"
    assert lab.sent() == ["open", "dose 10"]
