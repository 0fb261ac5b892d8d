"""PyLabRobot's Masterflex back end, on a scripted serial port.

The status, and the NAK to a start that is carried out, are as the tests of the Wyss Institute's
`masterflex` library find them on a real drive.
"""

import re
from contextlib import contextmanager
from functools import partial

import pytest

from benchgate import Refusal
from benchgate.testing import StandIn
from tests.drivers.pylabrobot.machines.examples import PUMP, container, state
from tests.drivers.pylabrobot.machines.vendors import scripted
from tests.drivers.pylabrobot.machines.vendors.scripted import NEEDS_PTY
from tests.support.labs import until

pytestmark = [pytest.mark.instrument, NEEDS_PTY]

SPEED, START, HALT, STATUS = (b"\x02P02%s\r" % each for each in (b"S+100", b"G", b"H", b"I"))
ZERO, REVOLUTIONS = b"\x02P02Z\r", re.compile(rb"\x02P02V(\d{1,5}\.\d\d)\r")
ACK, NAK = b"\x06", b"\x15"


class Masterflex(StandIn):
    """It ignores commands until it has been given its number."""

    def __init__(self, running=False, plugged_in=True, to_start=ACK):
        super().__init__(running=running, rpm=None)
        self.to_start, self.status, self.revolutions_to_go = to_start, None, 0
        self.numbered, self.plugged_in = running, plugged_in

    @contextmanager
    def connected(self):
        with self.on_pty() as port:
            yield {"connection": {"com_port": port}}

    def split(self, received):
        commands = re.findall(rb"\x05|[^\x05\r]*\r", received)
        return commands, received[sum(map(len, commands)) :]

    def answer(self, command):
        if not self.plugged_in:
            return b""
        if not self.numbered:
            self.numbered = command == b"\x02P02\r"
            return ACK if self.numbered else b"\x02P?0\r" if command == b"\x05" else b""
        if command == STATUS:
            usual = b"\x02P02I100%d0\r" % (3 if self.state["running"] else 1)
            return usual if self.status is None else self.status
        if command == SPEED:
            self.state["rpm"] = 100
            return ACK
        if command == ZERO:
            self.revolutions_to_go = 0
            return ACK
        if more := REVOLUTIONS.fullmatch(command):
            self.revolutions_to_go += float(more[1])
            return ACK
        if command in (START, HALT):
            self.state["running"] = command == START
            return self.to_start if command == START else ACK
        return self.reject(command) if command.startswith(b"\x02") else b""

    def reject(self, command):
        return NAK

    def outputs_on(self):
        return ["drive"] if self.state["running"] else []


served = partial(scripted.served, PUMP, "masterflex")


def test_it_conforms():
    scripted.check(PUMP, "masterflex", Masterflex)


@pytest.mark.parametrize("to_start", [ACK, NAK])
def test_it_is_started_and_halted_and_nothing_is_claimed_verified(to_start):
    with served(pump := Masterflex(to_start=to_start)) as bench:
        record = bench.run("pump", volume_ul=25)

    assert (record["status"], pump.changes) == ("succeeded", [SPEED, START, HALT])
    assert record["completion_evidence"]["physical_completion_verified"] is False


def test_the_drive_is_given_a_count_at_which_to_stop_if_no_halt_comes():
    with served(pump := Masterflex()) as bench:
        pump.revolutions_to_go = 500

        assert bench.run("pump", volume_ul=50)["status"] == "succeeded"

    assert pump.revolutions_to_go == 2  # At 100 rpm, for 0.2 s and one more.


def test_opening_halts_a_pump_that_has_outlived_a_crash():
    with served(pump := Masterflex(running=True)) as bench:
        assert pump.outputs_on() == state(bench)["outputs_on"] == []


def test_a_pump_that_does_not_answer_does_not_open():
    with pytest.raises(Refusal, match="ignored 'H'"), served(Masterflex(plugged_in=False)):
        pass


@pytest.mark.parametrize(
    ("status", "outcome", "confirmed"),
    [(None, "succeeded", True), (b"", "succeeded", False), (b"\x02P02I10040\r", "unknown", False)],
    ids=["healthy", "gives no status", "stopped at its panel"],
)
def test_its_status_is_heeded_in_a_run_and_after_a_stop(status, outcome, confirmed):
    with served(pump := Masterflex()) as bench:
        pump.status = status

        assert bench.run("pump", volume_ul=500)["status"] == outcome
        assert container(bench, "flask")["uncertain"] is (outcome == "unknown")
        assert scripted.stop(bench)["confirmed"] is confirmed


def test_a_drive_that_accepts_a_halt_and_runs_on_is_published_as_running():
    with served(pump := Masterflex()) as bench:
        pump.status = b"\x02P02I10030\r"

        assert "does not read back as stopped" in scripted.stop(bench)["reason"]
        until(lambda: state(bench)["outputs_on"] == ["drive"])


@pytest.mark.parametrize(("fault", "skip"), [("rejected", 1), ("lost", 1), ("rejected", 2)])
def test_a_start_or_a_halt_that_goes_wrong_does_not_leave_it_running(fault, skip):
    with served(pump := Masterflex()) as bench:
        pump.misbehave(fault, skip)

        assert bench.run("pump", volume_ul=25)["status"] == "unknown"

        until(lambda: pump.outputs_on() == state(bench)["outputs_on"] == [])
        assert container(bench, "flask")["uncertain"]
