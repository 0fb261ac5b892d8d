"""PyLabRobot's MicroSpin back end, on that library's mock server and on a harsher script."""

import asyncio
import gc
import threading
import time
from contextlib import contextmanager
from functools import partial

import pytest

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.centrifuge import MicroSpin as Driver
from benchgate.testing import StandIn, check_conformance
from tests.drivers.pylabrobot.machines.examples import CENTRIFUGE, state
from tests.drivers.pylabrobot.machines.vendors import scripted
from tests.support.labs import until

pytestmark = pytest.mark.instrument

SPEED = 20
LONG = {"force_g": 500, "duration_s": 86_400}


class MicroSpin(StandIn):
    """Its rotor takes time to run down, and until then `spin` and `status` have no reply."""

    terminator = b"\r\n"

    def __init__(self, still_at=0):
        super().__init__(still_at=still_at, latched=False, door="shut")
        self.run_down_s, self.fails_in_spin = 0.2, False
        self._closing = False

    @contextmanager
    def connected(self):
        with self.on_socket() as port:
            try:
                yield {"connection": {"host": "127.0.0.1", "port": port, "timeout": 2}}
            finally:
                self._closing = True

    @contextmanager
    def on_queue(self, send):
        def deliver(reply):
            acknowledgement, _, end = reply.partition(b"\n")
            send(acknowledgement + b"\n")
            if end.startswith((b"OK! spin", b"OK! status")):
                until(lambda: self._closing or not self.outputs_on(), timeout_s=100)
                if end.startswith(b"OK! spin") and self.state["latched"]:
                    end = end.replace(b"OK!", b"ABORTED!")
            busy.clear()
            send(end)

        def hear(data):
            # Its connections are independent, so only a command on the same one can overlap.
            was_busy = busy.is_set()
            busy.set()
            receive(data)
            if not was_busy:
                self.overlaps.clear()

        busy = threading.Event()
        with super().on_queue(deliver) as receive:
            yield hear

    def answer(self, command):
        name, *words = command.decode().split()
        if name in ("home", "open", "spin") and self.state["latched"]:
            return self._reply(command, b"ABORTED!")
        if name in ("home", "open", "spin") and self.outputs_on():
            return self.reject(command)
        match name:
            case "home" | "open":
                self.state["door"] = words[0] if words else "shut"
            case "spin":
                self.state |= {"door": "shut", "still_at": time.monotonic() + int(words[3]) / SPEED}
                if self.fails_in_spin:
                    return self.reject(command)
            case "abort":
                still_at = min(self.state["still_at"], time.monotonic() + self.run_down_s)
                self.state |= {"latched": True, "still_at": still_at}
            case "clearbuttonabort":
                self.state["latched"] = False
        return self._reply(command, b"OK!")

    def reject(self, command):
        return self._reply(command, b"Error 1: (12:00:00) -12: not possible\r\nERROR!")

    def outputs_on(self):
        runs_away = self._deaf and "still_at" in self.changed_by_fault
        return ["rotor"] if runs_away or time.monotonic() < self.state["still_at"] else []

    def _reply(self, command, status):
        echo = b" %s %d\r\n" % (command, len(self.received))
        return b"ACK!" + echo + status + echo


served = partial(scripted.served, CENTRIFUGE, "microspin")


def stop_confirmed(bench):
    return scripted.stop(bench)["confirmed"]


def test_it_conforms():
    scripted.check(CENTRIFUGE, "microspin", MicroSpin)
    gc.collect()  # A socket that was left open would warn now.


def test_a_stop_is_confirmed_only_after_the_run_down():
    with served(spinner := MicroSpin()) as bench:
        spinner.run_down_s = 2
        run_id = bench.submit("spin", **LONG)
        until(spinner.outputs_on)

        assert not stop_confirmed(bench)
        assert state(bench)["outputs_on"] == ["rotor"]

        assert bench.wait(run_id)["status"] == "cancelled"
        assert spinner.outputs_on() == state(bench)["outputs_on"] == []


def test_a_rotor_that_turns_after_an_error_is_stopped_past_an_unanswered_status():
    with served(spinner := MicroSpin()) as bench:
        spinner.fails_in_spin = True

        assert bench.run("spin", **LONG)["status"] == "unknown"

        until(lambda: spinner.outputs_on() == state(bench)["outputs_on"] == [])
        spun = spinner.received.index(b"spin 500 50 50 86400")
        assert spinner.received[spun + 1 : spun + 3] == [b"status", b"abort"]


def test_an_abort_whose_reply_is_lost_does_not_block_the_next():
    with served(spinner := MicroSpin()) as bench:
        spinner.misbehave("lost")
        until(lambda: stop_confirmed(bench))
        assert spinner.faulted.is_set()


def test_a_spin_that_has_outlived_a_crash_is_published_and_can_be_stopped():
    with served(spinner := MicroSpin(still_at=time.monotonic() + 1000)) as bench:
        assert state(bench)["outputs_on"] == ["rotor"]
        assert bench.run("present", bucket="bucket1")["error"]["code"] == "rotor_turning"
        assert b"home" not in spinner.received

        until(lambda: stop_confirmed(bench))

        assert spinner.outputs_on() == state(bench)["outputs_on"] == []


@pytest.fixture
def microspin():
    """PyLabRobot's mock of the instrument, on a port of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    server = plr("centrifuge.highres.mock_server").MicroSpinMockServer()
    server.motion_dwell |= {"home": 0, "open": 0}
    asyncio.run_coroutine_threadsafe(server.start(), loop).result()
    server.settings = {"connection": {"host": server.host, "port": server.port}}
    yield server
    asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_it_conforms_on_the_librarys_mock_server(microspin):
    table = CENTRIFUGE.table("microspin", settings=microspin.settings)

    check_conformance(CENTRIFUGE.driver, CENTRIFUGE.calls, **table)


def test_it_is_stopped_in_the_middle_of_a_spin_and_spins_again_after_a_reset(microspin):
    with CENTRIFUGE.bench("microspin", settings=microspin.settings) as centrifuge:
        run_id = centrifuge.submit("spin", force_g=500, duration_s=86_400)
        until(lambda: microspin.state.spinning)

        centrifuge.agent.emergency_stop()

        assert centrifuge.wait(run_id)["status"] == "cancelled"
        assert not microspin.state.spinning
        centrifuge.operator.resolve_execution(run_id, "partial", "The plates are whole.")
        centrifuge.operator.reset_device("device")
        assert centrifuge.run("spin", force_g=500, duration_s=1)["status"] == "succeeded"


def test_the_limit_that_is_cited_from_the_library_is_where_the_library_draws_it():
    bounds, backend = Driver.limits["force_g"], plr("centrifuge").MicroSpinBackend
    assert (bounds.min, bounds.max) == (backend.LOW_G_WARNING_THRESHOLD, backend.MAX_G_FORCE)
