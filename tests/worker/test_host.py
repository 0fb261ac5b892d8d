"""A worker's half of the step handshake, with the test as its server."""

from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event
from unittest import mock

import msgspec
import pytest

from benchgate.config.folder import LabFolder
from benchgate.config.latches import Latch, write_latches
from benchgate.model.steps import Step
from benchgate.sdk import Interrupted, Run, capability
from benchgate.worker import messages
from benchgate.worker.host import DriverHost
from benchgate.worker.outbox import Outbox
from tests.lab.rig import Rig

NO_ARGUMENTS = messages.encoded({})
STEPS = (Step("park", cancellable=False),)


class Careful(Rig):
    @capability
    def shake(self, run: Run):
        """Shake, and park even after a cancellation."""
        with suppress(Interrupted), run.step("shake"):
            self.move("shake")
        with run.step(run.steps[0]):
            self.move("park")

    def move(self, name):
        self.sent.append(name)


class Link:
    def __init__(self, root):
        self._lines = SimpleQueue()
        self.folder = LabFolder(root)
        self.host = DriverHost(self.folder, Outbox(self._lines.put))

    def tell(self, message, *content):
        self.host.receive(msgspec.json.encode(message("device", *content)))

    def next(self, kind, within_s=30):
        while True:
            message = msgspec.json.decode(self._lines.get(timeout=within_s), type=messages.ToServer)
            if isinstance(message, kind):
                return message


@pytest.fixture
def link(tmp_path):
    link = Link(tmp_path)
    link.tell(messages.LoadDriver, 1, f"{__name__}:Careful", "mock", {})
    link.tell(messages.Open, 2)
    assert [link.next(messages.Reply).error for _ in range(2)] == [None, None]
    link.driver = link.host.devices["device"].driver
    link.sent = link.driver.sent
    link.tell(messages.Execute, "run", "shake", NO_ARGUMENTS, messages.encoded(STEPS), None, 2)
    assert link.next(messages.StepIntended).name == "shake"
    yield link
    link.host.abandon()


def test_a_stop_bars_a_step_whose_intent_is_being_written_and_one_that_cannot_be_cancelled(link):
    link.tell(messages.Stop, 3)
    link.tell(messages.Proceed, "run", 1)
    assert link.next(messages.StepEnded).status == "not_performed"
    assert link.next(messages.Ended).report.end == "interrupted"
    assert link.sent == []


def test_a_step_that_cannot_be_cancelled_goes_ahead_after_a_cancellation(link):
    link.tell(messages.Cancel, "run")
    assert link.next(messages.StepIntended).name == "park"
    link.tell(messages.Proceed, "run", 2)
    assert link.next(messages.Ended).report.end == "interrupted"
    assert link.sent == ["park"]


def test_leave_for_a_step_that_was_given_up_does_not_start_the_next(link):
    link.tell(messages.Cancel, "run")
    assert link.next(messages.StepIntended).name == "park"
    link.tell(messages.Proceed, "run", 1)
    with pytest.raises(Empty):
        link.next(messages.StepEnded, within_s=0.3)
    assert link.sent == []


def test_a_read_back_that_began_during_a_call_does_not_confirm(link):
    def stop():
        reading.set()
        return ended.wait()

    moving, reading, ended = Event(), Event(), Event()
    link.driver.stop = stop
    link.driver.move = lambda name: moving.set() or reading.wait()
    link.tell(messages.Proceed, "run", 1)
    moving.wait()
    link.tell(messages.Stop, 3)
    link.next(messages.Ended)
    ended.set()
    assert link.next(messages.Reply).value == messages.encoded("work_in_flight")


def test_a_stop_that_has_overtaken_an_order_bars_it_and_no_later_one(link):
    link.tell(messages.Stop, 5)
    link.next(messages.Ended)
    link.tell(messages.Execute, "overtaken", "dose", NO_ARGUMENTS, messages.NO_STEPS, None, 4)
    assert link.next(messages.Ended).report.end == "not_started"
    link.tell(messages.Execute, "later", "dose", NO_ARGUMENTS, messages.NO_STEPS, None, 6)
    assert link.next(messages.Ended).report.end == "returned"
    assert link.sent == ["dose 10"]


@pytest.mark.parametrize("fault", [OSError, MemoryError])
@pytest.mark.parametrize("failing", ["os.listdir", "os.scandir"])
def test_a_look_at_the_latches_that_fails_is_logged_once_and_made_again(
    link, capsys, failing, fault
):
    link.folder.latches.mkdir(parents=True)
    write_latches(link.folder, ["device"], Latch("olga"))
    with mock.patch(failing, side_effect=fault):
        link.host.look_at_latches()
        link.host.look_at_latches()
    assert capsys.readouterr().err.count("The watch of the latches") == 1
    link.host.look_at_latches()
    assert link.next(messages.StoppedItself, within_s=5).latch.engaged_by == "olga"
    assert link.next(messages.Ended).report.end != "returned"
    assert link.sent == []
