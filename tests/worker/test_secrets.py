"""A driver's secret reaches neither an agent nor the log."""

import base64

from tests.support.labs import until

PASSWORD = "p@ss wörd/42"
LAB = """
[devices.rig]
driver = "leaky:Leaky"
mode = "mock"
settings.password = { env = "RIG_PASSWORD" }
"""
LEAKY = '''
import base64
from urllib.parse import quote

from pydantic import BaseModel

from benchgate.sdk import Driver, Failed, Run, capability, tool

class Link(BaseModel):
    url: str

class Leaky(Driver):
    """It quotes its password as an HTTP library would."""

    model_id = device_class = "rig"
    risk = "R0"
    state = Link

    def open(self):
        self.url = f"ada:{quote(self.settings['password'], safe='')}@rig"
        self.observe(Link(url=self.url))

    def diagnose(self):
        return [f"{self.settings['password']} was refused"]

    @tool()
    def whoami(self) -> dict:
        """Say how it signs in."""
        return {"as": f"ada:{self.settings['password']}"}

    @capability
    def fetch(self, run: Run) -> Link:
        """Fetch."""
        with run.step(f"get {self.url}"):
            run.progress(url=self.url)
        run.evidence("mock_trace", url=self.url)
        return Link(url=self.url)

    @capability
    def fail(self, run: Run) -> None:
        """Fail."""
        sent = f"ada:{self.settings['password']}".encode()
        raise Failed(f"{sent} refused", header=base64.b64encode(sent).decode())

    @capability
    def crash(self, run: Run) -> None:
        """Crash."""
        raise OSError(f"no answer from {self.url}")
'''


def test_each_way_out_of_a_driver_masks_its_secret(new_lab, monkeypatch):
    monkeypatch.setenv("RIG_PASSWORD", PASSWORD)
    lab = new_lab(LAB, {"leaky.py": LEAKY})
    assert lab.agent.call_driver_tool("whoami", {})["result"] == {"as": "ada:***"}
    assert "*** was refused" in lab.cli("doctor").stdout

    masked = {"url": "ada:***@rig"}

    run = lab.agent.run("rig", "rig.fetch")
    assert [run["result"], run["progress"], run["completion_evidence"]["details"]] == [masked] * 3
    assert lab.agent.inspect_execution(run["run_id"])["steps"][0]["name"] == "get ada:***@rig"
    assert lab.agent.get_device_state("rig")["observation"]["values"] == masked

    error = lab.agent.run("rig", "rig.fail")["error"]
    assert error["message"] == "b'ada:***' refused"
    assert error["details"]["header"] == base64.b64encode(b"ada:").decode()[:5] + "***"

    lab.agent.run("rig", "rig.crash")
    until(lambda: "OSError: no answer from ada:***@rig" in lab.folder.log.read_text())
