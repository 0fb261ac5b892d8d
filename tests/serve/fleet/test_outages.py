"""Three benches under load, while each part fails in turn."""

import itertools
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from benchgate import Refusal
from tests.serve.fleet.rig import events, joined
from tests.support.command import printed
from tests.support.journals import rows_of
from tests.support.labs import BENCHGATE, MOCK_PUMP, dose, is_served, until
from tests.support.wire import process

DEVICES = "".join(MOCK_PUMP.replace("pump]", f"{name}]") for name in ("pump", "own", "spare"))


class Doser:
    """An agent that sends labelled doses, and settles each whose outcome it does not learn."""

    def __init__(self, lab, device_id):
        self.runs, self.refusals = {}, []
        self._client = lab.client(start=False)
        self._device_id = device_id

    def work(self, enough):
        for number in itertools.count():
            if enough.wait(0.01):
                return
            label = f"dose-{number}"
            try:
                run = self._client.submit_execution(
                    dose(10, label, self._device_id, label=label), 25
                )
            except Refusal as refusal:
                self.refusals.append(refusal.code)
                if refusal.code != "outcome_unknown":
                    continue
                run = until(partial(self._settled, label), timeout_s=60)["run"]
            if run:
                self.runs[label] = run["run_id"]

    def _settled(self, key):
        with suppress(Refusal):
            return self._client.settle(self._device_id, key)


@contextmanager
def working(dosers):
    enough = threading.Event()
    with ThreadPoolExecutor(len(dosers)) as pool:
        work = [pool.submit(doser.work, enough) for doser in dosers]
        try:
            yield
        finally:
            enough.set()
    for each in work:
        each.result()


def progress(dosers):
    before = [len(doser.runs) for doser in dosers]
    until(lambda: all(len(d.runs) >= n + 10 for d, n in zip(dosers, before, strict=True)), "doses")


def test_no_effect_happens_twice_no_event_is_lost_and_local_work_never_notices(fleet):
    a, b, c = labs = joined(*(fleet.bench(name, DEVICES) for name in "abc"))
    remote = {b: Doser(a, "b:pump"), c: Doser(b, "c:pump"), a: Doser(c, "a:pump")}
    local = {lab: Doser(lab, "own") for lab in (a, c)}
    everyone = [*remote.values(), *local.values()]

    def work_alone():
        progress(local.values())
        for lab in local:
            (stop,) = lab.agent.emergency_stop("spare")["devices"]
            assert stop["latched"]
            lab.operator.reset_device("spare", "checked")

    with working(everyone):
        progress(everyone)
        fleet.broker.kill()
        work_alone()
        fleet.broker.start()
        progress(everyone)

        b.kill_server()
        work_alone()
        for run in b.agent.list_executions(status="unknown")["runs"]:
            b.operator.resolve_execution(run["run_id"], "undetermined", "The server was killed.")
        progress(everyone)

        c.link.stall()
        until(lambda: not c.agent.list_benches()["joined"])
        work_alone()
        c.link.cut()
        c.link.mend()
        progress(everyone)

    assert [doser.refusals for doser in local.values()] == [[], []]
    assert "outcome_unknown" in remote[a].refusals + remote[c].refusals
    for name, dosers in (("pump", remote), ("own", local)):
        for lab, doser in dosers.items():
            sent = Counter(line.split()[-1] for line in lab.sent(name) if line.startswith("dose"))
            statuses = {key: lab.agent.wait(run)["status"] for key, run in doser.runs.items()}
            assert set(sent.values()) == {1}
            assert {key for key, s in statuses.items() if s == "succeeded"} <= sent.keys()
            assert sent.keys() <= doser.runs.keys(), "It acted, and its caller was told not."
    for lab in labs:
        until(lambda lab=lab: fleet.streams(lab) == [events(lab)], f"the events of {lab.name}")


def test_a_broker_that_has_lost_its_storage_is_given_every_event_again(fleet):
    (lab,) = joined(fleet.bench("a", ""))
    fleet.broker.kill()
    shutil.rmtree(fleet.broker.folder / "data")
    for _ in range(250):  # More than one batch.
        with suppress(Refusal):
            lab.agent.get_device_state("absent")
    until(lambda: len(events(lab)) > 250)
    fleet.broker.start()
    until(lambda: fleet.streams(lab) == [events(lab)])


def test_each_event_in_the_stream_has_a_head_that_covers_it(fleet):
    (lab,) = joined(fleet.bench("a"))
    lab.agent.run("pump", "pump.dose", {"volume": 1})
    until(lambda: fleet.streams(lab) == [events(lab)])
    (headers,) = fleet.streams(lab, lambda message: message.headers)
    heads = [(int(each["Benchgate-Head-Entry"]), each["Benchgate-Head-Hash"]) for each in headers]
    log = rows_of(lab.folder.journal, "SELECT * FROM log ORDER BY number")
    entries = [number for number, _, text in log for _ in range(text.count('"event.added"'))]
    first = entries[: len(heads)]
    assert set(heads) <= {row[:2] for row in log}
    assert all(head >= entry for (head, _), entry in zip(heads, first, strict=True))
    assert printed(lab, "verify", "--head", heads[-1][1])["kept_entry"] == heads[-1][0]


@pytest.mark.parametrize("state", ["joined", "stalled", "never greeted", "no broker"])
def test_a_server_ends_cleanly_whatever_its_connection_is_doing(fleet, state):
    lab = fleet.bench("a", "")
    if state == "never greeted":
        lab.link.stall()
    elif state == "no broker":
        lab.link.cut()
    said = lab.root / "said"
    with said.open("w") as stderr, served(lab, stderr) as server:
        if state in ("joined", "stalled"):
            joined(lab)
        if state == "stalled":
            lab.link.stall()
        assert lab.agent.list_devices() == []
        lab.operator.shutdown()
        assert server.wait(30) == 0
    assert not is_served(lab)
    expected = ("Serving", "sign in to the console", "not in the fleet")
    lines = said.read_text().splitlines()
    assert [line for line in lines if not any(words in line for words in expected)] == []


@contextmanager
def served(lab, stderr):
    with process(*BENCHGATE, "serve", "--lab", lab.root, stderr=stderr) as server:
        until(lab.folder.server_file.exists)
        yield server
