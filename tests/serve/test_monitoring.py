"""What a supervisor sees of a server, and what keeps one caller or driver from swamping it."""

import asyncio
import json

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchgate import AsyncClient
from benchgate.lab.dispatch import MAX_IN_FLIGHT, REFUSALS_RECORDED_AT_ONCE
from benchgate.testing import Bench
from tests.support import wire
from tests.support.labs import MOCK_PUMP, dose, full_disk, hold, refused, stalled_run, until

CHATTY = '''
from benchgate.sdk import Run, capability
from pump import Pump

class Chatty(Pump):
    @capability(completion="It has spoken.")
    def chatter(self, run: Run) -> None:
        """Print 20 MB."""
        for _ in range(20_000):
            print("x" * 999)
        run.evidence("mock_trace")
'''


def test_health_needs_no_token_and_follows_the_journal(new_lab):
    lab = new_lab(MOCK_PUMP)
    with wire.http(lab) as interface:

        def health():
            response = interface.client.get("/healthz", headers={"Authorization": ""})
            return response.status_code, response.json()

        lab.agent.run(**dose())
        assert health() == (200, {"status": "ok"})
        with full_disk(lab):
            with refused("storage_failed"):
                lab.agent.submit_execution(dose())
            assert health() == (503, {"status": "storage_failed"})
        until(lambda: health() == (200, {"status": "ok"}))


def test_metrics_need_a_token_and_count_what_happened(new_lab):
    lab = new_lab(MOCK_PUMP)
    lab.agent.run(**dose())
    lab.agent.emergency_stop()
    with refused("estop_engaged"):
        lab.agent.run(**dose())
    with wire.http(lab) as interface:
        assert interface.client.get("/metrics", headers={"Authorization": ""}).status_code == 401
        families = text_string_to_metric_families(interface.client.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["benchgate_runs_total", "pump", "succeeded"] == 1
    assert values["benchgate_refusals_total", "estop_engaged"] == 1
    assert values["benchgate_estop_latched", "pump"] == 1
    assert values["benchgate_journal_commits_total",] >= 2


def test_the_log_is_json_lines_and_a_driver_cannot_fill_it(new_lab):
    lab = new_lab(MOCK_PUMP.replace("pump:Pump", "chatty:Chatty"), {"chatty.py": CHATTY})
    assert lab.agent.run("pump", "pump.chatter")["status"] == "succeeded"
    lab.kill_server()
    lines = [json.loads(line) for line in lab.folder.log.read_text().splitlines()]
    assert all({"at", "level", "source", "message"} <= line.keys() for line in lines)
    assert 500_000 < sum(line["message"].count("x") for line in lines) < 3_000_000
    assert list(lab.folder.state.glob("server.log.*")) == []


def test_a_flood_of_refusals_is_answered_in_full_and_recorded_in_part(new_lab):
    lab = new_lab(MOCK_PUMP)
    sent = 3 * REFUSALS_RECORDED_AT_ONCE
    for _ in range(sent):
        with refused("invalid_arguments"):
            lab.agent.submit_execution(dose(volume=-1))

    def recorded():
        with refused("invalid_arguments"):
            lab.agent.submit_execution(dose(volume=-1))
        events = lab.agent.list_events(limit=1000)["events"]
        return [e for e in events if "left_out_before" in e["data"]] and events

    assert REFUSALS_RECORDED_AT_ONCE <= len(until(recorded)) < 1000


@pytest.mark.anyio
async def test_a_caller_with_too_many_calls_under_way_can_still_stop(new_lab):
    lab = new_lab(MOCK_PUMP)
    other, url = lab.operator, lab.serving()["url"]
    with stalled_run(lab) as run_id, httpx2.Client(base_url=url) as browser:
        browser.post("/sign-in", data={"secret": lab.serving()["token"]}, headers={"Origin": url})
        async with AsyncClient(lab.root) as client:
            waits = [
                asyncio.ensure_future(client.get_execution(run_id, wait_s=20))
                for _ in range(MAX_IN_FLIGHT + 1)
            ]
            (turned_away,), _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert turned_away.exception().details["limit"] == "calls_in_flight"
            assert other.list_devices()
            page = await asyncio.to_thread(browser.get, "/")
            assert ("E-STOP" in page.text, "1000 calls under way" in page.text) == (True, True)
            assert (await client.emergency_stop())["devices"][0]["device_id"] == "pump"
            for wait in waits:
                wait.cancel()


def test_a_full_queue_counts_the_refusals_that_it_drops_and_keeps_a_devices_news(monkeypatch):
    with Bench("demo-heater", device_id="heater") as bench:
        bench.agent.run(**hold(device_id="heater"))
        for room in (0, 0, 100):
            monkeypatch.setattr("benchgate.journal.writer.MAX_WAITING", room)
            with refused("unknown_device"):
                bench.agent.get_device_state("none")
            if not room:
                assert bench.agent.emergency_stop("heater")

        def events(kind):
            return [e["data"] for e in bench.agent.list_events()["events"] if e["kind"] == kind]

        assert [e.get("left_out_before") for e in until(lambda: events("refused"))] == [2]
        assert len(events("device.stop_confirmed")) == 1
