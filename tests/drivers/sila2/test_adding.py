"""`benchgate add sila2`, its page, and a gateway that is killed: all with real processes."""

import re
import tomllib

import pytest
from sila.framework.encryption.certificate import create_certificate

from tests.docs.pages import ROOT, read
from tests.docs.reader import Reader
from tests.drivers.crash import kill_together
from tests.drivers.sila2.rig import LONG_PROGRAM, instrument_log, outcome, under_way
from tests.support.labs import refused, request, until

pytestmark = pytest.mark.instrument

PROGRAM = """
commands.run_program = { risk = "R2", duration_s = 600 }
physical_stop = "The mains switch"
stop.command = "switch_off"
outputs.block = { property = "device_state", off = ["Off"] }
"""


def add(lab, server, *options, more=""):
    done = lab.cli("add", "sila2", server.address, "--id", "new", *options)
    with lab.folder.lab_file.open("a") as file:
        file.write(more)
    return done


def test_the_page_can_be_followed(sila_server, tmp_path, monkeypatch):
    with sila_server("thermoblock") as server:
        page, count = re.subn(r"(?<=add sila2 )\S+", server.address, read(ROOT / "docs/sila.md"))
        assert count == 1
        reader = Reader(tmp_path, monkeypatch)
        try:
            reader.follow(page, "sila.md")
        finally:
            reader.leave()


def test_tls_is_the_default_and_what_is_trusted_is_reviewed(sila_server, new_lab, tmp_path):
    made = create_certificate("0b0e5c52-7d0b-4a55-9d3f-6f1f5a0c1e01", ip_addresses=["127.0.0.1"])
    (both := tmp_path / "both.pem").write_bytes(made.pem_private_key + made.pem_certificate)
    lab = new_lab("")
    with sila_server("tester", both, both) as server:
        untrusted = add(lab, server)
        assert untrusted.returncode == 1
        assert "--certificate" in untrusted.stderr
        assert lab.folder.lab_file.read_text() == ""

        added = add(lab, server, "--certificate", both, more="observe = []\n")
        assert "AnyTypeTest.SetAnyTypeValue is not offered" in added.stdout, added.stderr
        assert (
            "plain"
            not in tomllib.loads(lab.folder.lab_file.read_text())["devices"]["new"]["settings"]
        )
        assert (lab.root / "definitions/new/trusted.pem").read_bytes() == made.pem_certificate
        lab.operator.enable_device("new")
        offered = [c["capability_id"] for c in lab.agent.describe_device("new")["capabilities"]]
        assert all(".read_" in each for each in offered)
        assert "test_server.read_received_string_metadata" not in offered
        reading = request("new", "test_server.read_answer_to_everything")
        assert lab.agent.run(**reading)["result"]["value"] == 42

    with (lab.root / "definitions/new/BasicDataTypesTest.sila.xml").open("a") as file:
        file.write("\n")
    lab.operator.reload()
    with refused("backend_unavailable", "enable"):
        lab.agent.run(**reading)


def test_a_server_without_tls_is_added_only_when_that_is_asked_for(thermoblock, new_lab):
    lab = new_lab("")
    done = add(lab, thermoblock)
    assert (done.returncode, "--plain" in done.stderr) == (1, True)
    assert not (lab.root / "definitions").exists()


@pytest.mark.parametrize(("hold_s", "said"), [(600, "cancelled"), (3, "finished successfully")])
def test_after_a_crash_the_server_is_asked_and_what_still_runs_is_stopped(
    thermoblock, new_lab, hold_s, said
):
    lab = new_lab("")
    assert add(lab, thermoblock, "--plain", more=PROGRAM).returncode == 0
    lab.operator.enable_device("new")
    steps = [LONG_PROGRAM["Steps"][0] | {"HoldTime": hold_s}]
    asked = request("new", "temperature_controller.run_program", Steps=steps)
    run_id = under_way(lab.agent, lab.agent.submit_execution(asked)["run_id"])
    kill_together(lab.worker("new"), lab.server())
    until(lambda: thermoblock.read("DeviceState") == ("RunningProgram" if hold_s > 3 else "Idle"))

    agent = lab.client()
    assert said in instrument_log(agent, run_id)["summary"]
    assert outcome(agent.get_execution(run_id)) == ("unknown", False)
    assert thermoblock.read("DeviceState") == ("Off" if hold_s > 3 else "Idle")


def test_a_gateway_that_was_killed_stops_a_locked_server_and_takes_its_own_lock_again(
    sila_server, new_lab
):
    with sila_server("cdk") as server:
        lab = new_lab("")
        more = 'commands.expose = { risk = "R2", duration_s = 60 }\nstop.command = "halt"\n'
        assert add(lab, server, "--plain", more=more + 'physical_stop = "Its plug"').returncode == 0
        lab.operator.enable_device("new")
        (model,) = re.findall(r'model_id = "(\w+)"', lab.folder.lab_file.read_text()) or [
            "sila_server"
        ]
        run_id = lab.agent.submit_execution(request("new", f"{model}.expose"))["run_id"]
        under_way(lab.agent, run_id)
        kill_together(lab.worker("new"), lab.server())
        assert server.read("IsLocked") is True
        operator = lab.client(token=lab.operator_token)
        assert "finished" in instrument_log(operator, run_id)["summary"]  # Only `halt` ends it.
        assert operator.enable_device("new", "Looked.")["enabled"]
