"""PyLabRobot's ATC and ProFlex back ends, over TCP to a script that is inferred from their code."""

import gc
import re
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines import machine
from benchgate.drivers.pylabrobot.machines.clock import Clock
from benchgate.testing import StandIn
from tests.drivers.pylabrobot.machines.examples import CYCLER, PCR, container, state
from tests.drivers.pylabrobot.machines.vendors import scripted
from tests.support.labs import until

pytestmark = pytest.mark.instrument

SPEED = 500
LONG = PCR | {"stages": [{"steps": [{"temperature_c": 37, "hold_s": 86_400}]}]}
BLOCK_IDS = {"atc": "31", "proflex": "12"}
each_model = pytest.mark.parametrize("model", BLOCK_IDS)


class Cycler(StandIn):
    """Power comes on with both heaters, parts of a reply come together, and an abort takes time."""

    terminator = b"\r\n"

    def __init__(self, model="proflex", announces=True, **state):
        idle = {"title": "-", "block": False, "lid": False, "shut": False, "aborting": False}
        super().__init__(**idle | state)
        self.model, self.announces = model, announces
        self.error, self.refused, self.slow = "0", None, {}
        self._powered = self.state["title"] != "-"
        self._holds_s, self._start, self._timers = 0, "TBC1:RunProtocol", []
        self._sessions = []

    @contextmanager
    def connected(self):
        with self.on_socket() as port:
            yield {"connection": {"ip": f"127.0.0.1:{port}"}}
        for timer in self._timers:
            timer.cancel()

    @contextmanager
    def on_queue(self, send):
        def deliver(reply):
            if reply.startswith(b"NEXT TBC1:RunProtocol"):
                self._sessions = [send]
            time.sleep(next((s for word, s in self.slow.items() if word in reply), 0))
            send(reply)

        send(b"READy -session=1 -product=Cycler\n")
        with super().on_queue(deliver) as receive:
            yield receive

    def answer(self, command):
        text = command.decode()
        head, *words = text.split()
        name, running = head.rpartition(":")[2], self.state["title"] != "-"
        if name == self.refused or (running and name in ("RunProtocol", "lidopen")):
            return self.reject(command)
        match name:
            case "CHAL?":
                return b"OK CHALlenge? 1234\n"
            case "POWER" if not self._powered:
                self._powered = True
                self.state |= {"block": True, "lid": True}
            case "BLOCK" | "COVER":
                self.state["block" if name == "BLOCK" else "lid"] = words[0] == "1"
                return f"NEXT {text}\nOK {text}\n".encode()
            case "lidopen" | "lidclose":
                self.state["shut"] = name == "lidclose"
            case "Protocol":
                self._holds_s = sum(
                    int(stage.split()[0]) * sum(map(int, re.findall(r"HOLD (\d+)", stage)))
                    for stage in text.split("-repeat=")[1:]
                )
            case "RunProtocol":
                self.state |= {"title": words[-1], "block": True, "lid": True}
                self._start = text
                self._later((self._holds_s + 60) / SPEED, self.end_run, "OK")
                return f"NEXT {text}\n".encode()
            case "AbortRun":
                self.state["aborting"] = True
                self._later(0.3, self._end_abort)
        value = {
            "BlockPresence?": "1",
            "BID?": BLOCK_IDS[self.model],
            "ERROR?": self.error,
            "RUNTitle?": self.state["title"],
            "EXISTS?": "False",
            "ESTimatedTime?": str(self._holds_s),
            "BlockTemperatures?": "25.0 25.1 nan",
            "CoverTemperatures?": "41.5",
        }
        return f"OK {text} {value[name] if '?' in name else ''}\n".encode()

    def reject(self, command):
        return b"ERRor " + command.split(b"\n")[0] + b" --> not possible\n"

    def outputs_on(self):
        running = self.state["title"] != "-"
        return [name for name in ("block", "lid") if running or self.state[name]]

    def end_run(self, status):
        with self._working:
            if self.state["title"] == "-" or (self._deaf and status == "OK"):
                return
            self.state |= {"title": "-", "aborting": False}
            for send in self._sessions if self.announces else ():
                with suppress(OSError):
                    send(f"{status} {self._start}\n".encode())

    def heard(self, word):
        return [each for each in self.received if word in each.split()[0]]

    def _end_abort(self):
        if self.state["aborting"]:
            self.end_run("ERRor")

    def _later(self, seconds, *call):
        self._timers.append(timer := threading.Timer(seconds, call[0], call[1:]))
        timer.daemon = True
        timer.start()


@pytest.fixture(autouse=True)
def fast(monkeypatch):
    monkeypatch.setattr(machine, "Clock", lambda _: Clock(SPEED))


@pytest.fixture(autouse=True)
def port_in_the_address(monkeypatch):
    """The back end's port is fixed, and each stand-in has its own."""
    socket = plr("io.socket").Socket
    construct = socket.__init__

    def with_our_port(io, *, host, port, **rest):
        host, _, port = host.partition(":")
        construct(io, host=host, port=int(port), **rest)

    monkeypatch.setattr(socket, "__init__", with_our_port)


def served(cycler):
    return scripted.served(CYCLER, cycler.model, cycler)


@each_model
def test_it_conforms(model):
    scripted.check(CYCLER, model, lambda: Cycler(model))
    gc.collect()  # A socket that was left open would warn now.


@each_model
@pytest.mark.parametrize("announces", [True, False])
def test_a_finished_protocol_succeeds_and_so_does_the_next(model, announces):
    with served(cycler := Cycler(model, announces)) as bench:
        assert state(bench)["reachable_sites"] == []
        for _ in range(2):
            record = bench.run("run_protocol", **PCR)
            assert (record["status"], record["device_released"]) == ("succeeded", True), record
            assert cycler.outputs_on() == state(bench)["outputs_on"] == []
        assert state(bench)["reachable_sites"] == (["block"] if model == "atc" else [])
        read = bench.run("read_temperatures")["result"]
        assert (read["block_c"], read["lid_c"]) == ([25.0, 25.1, None], [41.5])


def test_a_lost_reply_does_not_end_a_protocol(monkeypatch):
    monkeypatch.setattr(CYCLER.driver, "poll_period_s", 1000)  # Or the poll's may be the one.
    with served(cycler := Cycler()) as bench:
        hold = {"stages": [{"steps": [{"temperature_c": 37, "hold_s": 2 * SPEED}]}]}
        run_id = bench.submit("run_protocol", **PCR | hold)
        until(lambda: cycler.heard(b"ESTimatedTime?"))
        until(lambda: cycler.received[-1].endswith(b"RUNTitle?"))
        cycler.ignore_query()

        assert bench.wait(run_id)["status"] == "succeeded"
        assert cycler.faulted.is_set()


def test_opening_and_closing_leave_the_heaters_off():
    with served(cycler := Cycler()) as bench:
        assert cycler.outputs_on() == state(bench)["outputs_on"] == []
        cycler.state["lid"] = True
        bench.operator.disable_device("device")
        assert cycler.outputs_on() == []
    assert not [each for each in cycler.heard(b"COVER") if each.split()[1] == b"1"]


def test_a_protocol_found_running_is_published_left_alone_and_can_be_stopped():
    with served(cycler := Cycler("atc", title="panel")) as bench:
        assert state(bench)["outputs_on"] == ["block", "lid"]
        for action in ("run_protocol", "open_lid"):
            assert bench.run(action, **CYCLER.calls[action])["error"]["code"] == "block_busy"
        assert cycler.changes == []

        stop = scripted.stop(bench)

        assert not stop["confirmed"]
        until(lambda: cycler.outputs_on() == state(bench)["outputs_on"] == [])


def test_a_protocol_that_outlives_a_crash_is_aborted_with_the_device_closed():
    with served(cycler := Cycler()) as bench:
        run_id = bench.submit("run_protocol", **LONG)
        until(lambda: cycler.heard(b"ESTimatedTime?"))

        bench.crash_worker()

        until(lambda: "is not running" in str(bench.agent.get_execution(run_id)))
        assert cycler.outputs_on() == []
    gc.collect()  # A socket that was left open would warn now.


def test_a_stop_during_the_upload_keeps_the_protocol_from_starting():
    with served(cycler := Cycler()) as bench:
        cycler.slow = {b"FILe:WRITe": 0.3}
        run_id = bench.submit("run_protocol", **PCR)
        until(lambda: cycler.heard(b"FILe:WRITe"))

        bench.agent.emergency_stop()

        assert bench.wait(run_id)["status"] == "unknown"
        assert not cycler.heard(b"RunProtocol")


def test_a_stop_does_not_wait_for_the_lid():
    with served(cycler := Cycler("atc")) as bench:
        cycler.misbehave("lost")
        run_id = bench.submit("run_protocol", **PCR)
        assert cycler.faulted.wait(30)
        before = len(cycler.heard(b"COVER"))

        bench.agent.emergency_stop()

        until(lambda: len(cycler.heard(b"COVER")) > before, timeout_s=10)  # The lid has 20 s.
        assert bench.wait(run_id)["status"] == "unknown"
        assert state(bench)["reachable_sites"] == []


@pytest.mark.parametrize("command", ["Protocol", "RunProtocol"])
def test_a_refused_protocol_fails_once_the_block_reads_as_idle(command):
    with served(cycler := Cycler()) as bench:
        cycler.refused = command
        record = bench.run("run_protocol", **PCR)

        assert (record["status"], record["error"]["code"]) == ("failed", "protocol_refused")
        assert record["device_released"]
        assert not container(bench, "plate")["uncertain"]


def test_a_block_with_an_error_opens_for_the_stop_and_runs_nothing():
    cycler = Cycler()
    cycler.error = "7"
    with served(cycler) as bench:
        assert bench.run("run_protocol", **PCR)["error"]["code"] == "block_error"
        assert not cycler.heard(b"RunProtocol")


@pytest.mark.parametrize(
    ("ending", "error", "cause"),
    [("OK", "0", "too soon"), ("ERRor", "0", "ended with an error"), ("OK", "7", "error 7")],
)
def test_a_protocol_that_ends_badly_is_no_success(ending, error, cause):
    with served(cycler := Cycler()) as bench:
        run_id = bench.submit("run_protocol", **LONG)
        until(lambda: cycler.heard(b"ESTimatedTime?"))
        cycler.error = error
        cycler.end_run(ending)

        record = bench.wait(run_id)

        assert record["status"] == "unknown"
        assert cause in record["error"]["message"]
        assert cycler.outputs_on() == []
