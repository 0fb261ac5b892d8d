import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchgate.config.folder import ConfigError
from benchgate.config.labfile import parse_lab
from tests.support.labs import MOCK_PUMP, PUMP, dose, refused, request, until

HOOKED = '[server]\nwebhook = { env = "HOOK" }\n'


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.tries += 1
            if up := server.up:
                server.alerts.append(alert)
            self.send_response(204 if up else 503)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts, server.up, server.tries = [], True, 0
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/secret-path")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_what_needs_a_person_is_posted_in_order_even_across_an_outage_and_a_crash(new_lab, hook):
    gated = MOCK_PUMP.replace("devices.pump", "devices.gated") + 'approval = ["series"]\n'
    lab = new_lab(f"{HOOKED}{PUMP}{gated}")
    lab.operator.enable_device("pump")
    hook.up = False
    assert lab.agent.run(**dose())["status"] == "succeeded"
    with refused("approval_required"):
        lab.agent.submit_execution(request("gated", "pump.series", volume=1, strokes=1))
    lab.agent.submit_plan({"name": "p", "steps": [{"manual": "Tell <!channel>."}]}, wait_s=25)
    assert lab.agent.run(**dose(trouble="unknown"))["status"] == "unknown"
    until(lambda: hook.tries)
    lab.kill_server()
    hook.up = True
    lab.agent.emergency_stop("pump")

    until(lambda: hook.alerts and hook.alerts[-1]["kind"] == "estop.engaged")
    kinds = [
        "approval.requested",
        "plan.manual_step",
        "run.unknown",
        "plan.paused",
        "estop.engaged",
    ]
    assert [alert["kind"] for alert in hook.alerts] == kinds
    assert "&lt;!channel&gt;" in hook.alerts[1]["text"]
    assert "secret-path" not in lab.folder.log.read_text()


def test_an_alert_has_what_a_manual_step_will_enter_and_what_a_plan_left_undone(new_lab, hook):
    vial = '[labware_types.vial]\nkind = "tube"\ncapacity_ul = 100\n'
    lab = new_lab(f"{HOOKED}{vial}{MOCK_PUMP}")
    load = {"device_id": "pump", "name": "acid", "type": "vial", "volume_ul": 70}
    steps = [{"manual": "Close the door. " * 120, "load": load}]
    lab.agent.cancel_plan(lab.agent.submit_plan({"name": "p", "steps": steps})["plan_id"])
    until(lambda: len(hook.alerts) == 2)
    asked, ended = (alert["message"] for alert in hook.alerts)
    assert asked.endswith('wrote: load device_id "pump", name "acid", type "vial", volume_ul 70.')
    assert ended.endswith("The plan 'p' ended cancelled (1 step not done).")


@pytest.mark.parametrize(
    "url", ["http://example.org/hook", "file:///etc/hook", "hook", "http://127.0.0.1@example.org/"]
)
def test_a_webhook_is_https_or_on_loopback(url):
    with pytest.raises(ConfigError, match=r"server\.webhook"):
        parse_lab({"server": {"webhook": url}})


def test_a_run_that_waits_for_an_operator_is_posted_with_its_command(new_lab, hook):
    asker = '[devices.asker]\ndriver = "asker:Asker"\nmode = "mock"\n'
    lab = new_lab(f"{HOOKED}{asker}")
    run_id = lab.agent.submit_execution(request("asker", "asker.ask"))["run_id"]
    (alert,) = until(lambda: hook.alerts)
    assert alert["message"].endswith(f"Swap the plate. Then: benchgate confirm {run_id}")


def test_a_need_that_began_with_no_event_is_posted_too(new_lab, hook):
    typo = '[devices.typo]\ndriver = "pump:Pmup"\nmode = "mock"\n'
    lab = new_lab(f"{HOOKED}{typo}")
    (need,) = lab.agent.list_needs()["needs"]
    (alert,) = until(lambda: hook.alerts)
    assert (alert["kind"], alert["device_id"]) == ("need.not_loaded", "typo")
    assert need["summary"] in alert["message"]
    assert alert["message"].endswith("`benchgate reload`.")
