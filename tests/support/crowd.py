"""Clients that retry and an operator who resolves, and the check of what they were told."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from benchgate import Client, Refusal
from benchgate.model.run import FINAL
from benchgate.platform import ProcessLock
from tests.support.command import printed
from tests.support.labs import request, until

PUMPS = ["pump-1", "pump-2"]
CLIENTS_PER_PUMP = 2
STROKES = 3
LAB = "".join(
    f'[devices.{name}]\ndriver = "pump:Pump"\nmode = "hardware"\nsettings.stroke_s = 0.003\n'
    for name in PUMPS
)
PASSING = {"device_busy", "backend_unavailable", "outcome_unknown", "server_unavailable"}


def series(pump, key):
    return request(pump, "pump.series", key, volume=1, strokes=STROKES, label=key)


class Crowd:
    """The lab's users, and what each has been told."""

    def __init__(self, lab, passing=PASSING):
        self.lab = lab
        self.passing = passing
        self.acknowledged = {}
        self.outcomes = {}
        self.enough = threading.Event()
        self.all_home = threading.Event()

    @contextmanager
    def at_work(self):
        for pump in PUMPS:
            self.lab.operator.enable_device(pump)
        with ThreadPoolExecutor(1 + len(PUMPS) * CLIENTS_PER_PUMP) as pool:
            operator = pool.submit(self.operate, self.lab.operator_token)
            clients = [pool.submit(self.work, p, n) for p in PUMPS for n in range(CLIENTS_PER_PUMP)]
            self.users = [operator, *clients]
            try:
                yield self
            finally:
                self.enough.set()
                failures = [client.exception() for client in clients]
                self.all_home.set()
        assert [error for error in (operator.exception(), *failures) if error] == []

    def persisting(self, call, *arguments):
        def attempt():
            try:
                return call(*arguments)
            except Refusal as refusal:
                if refusal.code not in self.passing:
                    raise

        # While the kills go on, the pump's other client may win every turn between them.
        while not (answer := attempt()) and not self.enough.wait(0.005):
            pass
        return answer or until(attempt, f"an answer to {arguments}", timeout_s=60)

    def work(self, pump, name):
        with Client(self.lab.root) as client:
            for number in itertools.takewhile(lambda _: not self.enough.is_set(), range(10**9)):
                key = f"{pump}/{name}/{number}"
                record = self.persisting(
                    client.submit_execution, series(pump, key), number % 2 * 25
                )
                self.acknowledged[key] = record["run_id"]
                if record["status"] not in FINAL:
                    record = self.persisting(client.wait, record["run_id"])
                self.outcomes[key] = record["status"]

    def operate(self, token):
        with Client(self.lab.root, token=token) as operator:
            while not self.all_home.wait(0.02):
                for pump in PUMPS:
                    try:
                        self.attend(operator, pump)
                    except Refusal as refusal:
                        if refusal.code not in {*self.passing, "resolve_refused"}:
                            raise

    def attend(self, operator, pump):
        state = operator.get_device_state(pump)
        if state["state"] == "needs_attention":
            operator.resolve_execution(state["active_run_id"], "undetermined", "It has stopped.")
        elif state["state"] == "unavailable":
            operator.enable_device(pump, "It is clear.")

    def await_work(self):
        def flowing():
            return len(self.outcomes) > before + 1 or any(user.done() for user in self.users)

        before = len(self.outcomes)
        until(flowing, "work to flow", timeout_s=90)

    def disrupt(self, chance):
        """Kill something, and say what. Most kills wait for work to flow; some hit a recovery."""
        if chance.random() < 0.75:
            self.await_work()
            time.sleep(chance.uniform(0, 0.1))
        else:
            time.sleep(chance.uniform(0, 1.5))
        folder = self.lab.folder
        server, worker = folder.server_lock, folder.device_lock(chance.choice(PUMPS))
        victims = {"server": [server], "worker": [worker], "both": [server, worker]}
        name = chance.choice(list(victims))
        locks = [ProcessLock(path) for path in victims[name]]
        for pid in [until(lock.owner, "a process to kill", timeout_s=90) for lock in locks]:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
        return name


def history(client):
    cursor = None
    while True:
        page = client.list_executions(limit=1000, cursor=cursor)
        yield from page["runs"]
        if not (cursor := page["next_cursor"]):
            return


def assert_nothing_repeated_or_lost(lab, crowd):
    """Gives the number of runs with each status."""
    lab.kill_server()  # What follows is read from the disk alone.

    runs = list(history(lab.agent))
    by_key = {run["request"]["idempotency_key"]: run for run in runs}
    assert len(by_key) == len(runs)
    assert {key: run["run_id"] for key, run in by_key.items()} == crowd.acknowledged
    assert {key: run["status"] for key, run in by_key.items()} == crowd.outcomes
    for run in runs:
        assert lab.agent.submit_execution(run["request"])["run_id"] == run["run_id"]

    effects = {key: [] for key in by_key}
    for line in itertools.chain(*map(lab.sent, PUMPS)):
        if line.startswith("stroke"):
            _, number, key = line.split()
            effects[key].append(int(number))
    for key, run in by_key.items():
        done = effects[key]
        assert done == list(range(1, len(done) + 1)), f"{key} repeated or skipped a stroke"
        steps = [step["status"] for step in lab.agent.inspect_execution(run["run_id"])["steps"]]
        completed, doubtful = steps.count("completed"), steps.count("unknown")
        assert completed <= len(done) <= completed + doubtful, (key, steps, done)
        assert run["status"] == "unknown" or len(done) == STROKES * (run["status"] == "succeeded")
    assert printed(lab, "verify")["tables_checked"]
    return Counter(crowd.outcomes.values())
