"""Listing and searching the runs, and a device's recent observations."""

import pytest
from pydantic import BaseModel

from benchgate.journal.reader import PAGE_BYTES
from benchgate.lab.devices import sensors as readings
from benchgate.sdk import Driver, Failed, Run, capability
from benchgate.testing import Bench
from tests.support.labs import refused, until
from tests.support.wire import encoded, message, outcome

RUNS = 300
"""Enough for some to be in the index of words, and some to be waiting for it."""


class Seen(BaseModel):
    count: int
    lid: dict[str, float]
    on: bool


class Labeller(Driver):
    """It prints any label, and jams on some."""

    model_id = "labeller"
    device_class = "printer"
    risk = "R0"
    state = Seen

    @capability(completion="It printed.")
    def label(self, run: Run, text: str) -> None:
        """Print a label."""
        run.evidence("mock_trace")
        if "jam" in text:
            raise Failed("It jammed.")


@pytest.fixture(scope="module")
def bench():
    with Bench(Labeller, beside={"Other.1": {"driver": Labeller}}) as bench:
        bench.runs = []
        for number in range(RUNS):
            text = f"n{number} {'Größe' * (number % 3 == 0)} {'jam' * (number % 7 == 0)}"
            device_id = "Other.1" if number % 2 else "device"
            bench.runs.insert(0, bench.agent.run(device_id, "labeller.label", {"text": text}))
        yield bench


def found(bench, **asked):
    runs, cursor = [], None
    while True:
        page = bench.agent.search_executions(**asked, limit=13, cursor=cursor)
        runs += page["runs"]
        if not (cursor := page["next_cursor"]):
            return runs


@pytest.mark.parametrize("device_id", [None, "Other.1"])
@pytest.mark.parametrize("status", [None, "succeeded", "failed"])
def test_a_search_finds_every_run_with_the_words_once_and_newest_first(bench, device_id, status):
    expected = [
        run
        for run in bench.runs
        if "Größe" in run["request"]["arguments"]["text"]
        and device_id in (None, run["request"]["device_id"])
        and status in (None, run["status"])
    ]
    assert expected
    assert found(bench, query="größe LABEL", device_id=device_id, status=status) == expected


@pytest.mark.parametrize("number", [2, RUNS - 1])
def test_a_run_is_found_by_its_id_or_a_whole_word(bench, number):
    run = bench.runs[RUNS - 1 - number]
    for query in (run["run_id"], run["run_id"][:8], f'"n{number}"*', f"-n{number} (local-agent"):
        assert found(bench, query=query) == [run]
    assert found(bench, query=f"n{number} OR jam") == []


def test_pages_of_large_runs_and_events_end_early_and_lose_nothing():
    with Bench(Labeller, approval=["label"]) as bench:
        texts = [letter * (PAGE_BYTES // 3) for letter in "abcde"]
        for text in texts:
            with refused("approval_required") as refusal:
                bench.agent.submit_execution(bench.request("label", text=text))
            bench.operator.approve(refusal.value.details["approval_id"])
            bench.run("label", text=text)

        assert len(bench.agent.list_executions()["runs"]) == 2
        for query in ("", "label"):
            listed = [run["effective_arguments"]["text"] for run in found(bench, query=query)]
            assert listed == texts[::-1]

        first, latest = bench.agent.list_events(0), bench.agent.list_events()
        assert first["events"][0]["id"] == 1 < latest["events"][0]["id"]
        assert first["last_id"] < latest["last_id"]
        assert latest["events"][-1]["kind"] == "run.succeeded"


def test_large_requests_cannot_pile_up_for_approval():
    with Bench(Labeller, approval=["label"]) as bench:
        first, second = (bench.request("label", text=letter * 5_000_000) for letter in "ab")
        with refused("approval_required") as refusal:
            bench.agent.submit_execution(first)
        with refused("limit_exceeded", "8 MiB"):
            bench.agent.submit_execution(second)
        bench.operator.deny(refusal.value.details["approval_id"])
        with refused("approval_required"):
            bench.agent.submit_execution(second)


def test_a_batch_with_large_replies_ends_early_but_for_a_stop():
    with Bench(Labeller) as bench:
        asked = {"run_id": bench.run("label", text="a" * 1_500_000)["run_id"]}
        batch = [message("get_execution", asked, number) for number in range(10)]
        batch.append(message("emergency_stop", id=10))
        replies = bench.exchange(bench.agent.token, encoded(batch))
        codes = [outcome(reply).get("error", {}).get("code") for reply in replies]
        assert codes == [None] * 3 + ["limit_exceeded"] * 7 + [None]


def test_only_the_latest_numbers_that_a_device_observed_are_kept(monkeypatch):
    monkeypatch.setattr(readings, "RECENT_PERIOD_S", 0)
    last = readings.MAX_RECENT + 20
    with Bench(Labeller) as bench:
        for count in range(last + 1):
            bench.driver.observe(Seen(count=count, lid={"angle": 0.5}, on=True))

            def latest(count=count):
                seen = bench.agent.get_device_state("device")["observation"]
                return seen and seen["values"]["count"] == count

            until(latest)
        kept = [each["numbers"] for each in bench.agent.list_observations("device")["observations"]]
    assert kept == [{"count": count, "lid.angle": 0.5} for count in range(21, last + 1)]
