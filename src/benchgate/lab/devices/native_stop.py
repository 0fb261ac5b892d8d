"""Sending one device's native stop, again and again, until a read-back confirms it."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from benchgate.lab.computing import make_way_for_stop
from benchgate.lab.tasks import wait_for_event
from benchgate.model.device_state import FIRST_REPEAT_S, next_repeat_s
from benchgate.worker.messages import StopReading, decoded

ANSWER_S = 0.9
"""How long a caller waits for the driver, so that the reply is out within a second."""
SETTLE_S = 0.6
"""How long the reply to an e-stop waits for a stop that is taking effect to be confirmed."""


class Verdict(NamedTuple):
    reason: str
    confirmed: bool = False
    attestable: bool = False
    """Software cannot tell, so an operator's word may stand in for the confirmation."""


UNANSWERED = Verdict("The driver has not answered the stop.")
CLOSED = Verdict("The device is not open, so no stop could be sent.", attestable=True)
NOTHING_RUNNING = Verdict("It is simulated, and nothing is running.", confirmed=True)
_FAILED = Verdict("The driver failed to send the stop.", attestable=True)
_READINGS: dict[StopReading, Verdict] = {
    "stopped": Verdict("The device reads back as stopped.", confirmed=True),
    "moving": Verdict("The stop was sent, but the device does not read back as stopped."),
    "work_in_flight": Verdict("A driver call is still in flight; no later step will be sent."),
    "no_read_back": Verdict("The stop was sent, but there is no read-back.", attestable=True),
    "no_native_stop": Verdict("The driver has no native stop.", attestable=True),
}


class NativeStop:
    """The stop of one device, from `send` until `end`.

    `send_once` gives the future of the stop that it has sent, or a verdict if it cannot send one.
    """

    def __init__(
        self,
        send_once: Callable[[], asyncio.Future[Any] | Verdict],
        is_hardware: Callable[[], bool],
        on_confirmed: Callable[[], None],
    ) -> None:
        self.verdict: Verdict | None = None
        """None while no stop is wanted."""
        self._send_once = send_once
        self._is_hardware = is_hardware
        self._on_confirmed = on_confirmed
        self._answered = asyncio.Event()
        self._confirmed = asyncio.Event()
        self._settled = asyncio.Event()
        """Set while the verdict is one that waiting will not change."""
        self._pending: asyncio.Future[Any] | None = None
        self._again = False
        """Whether the pending answer is out of date, so that another stop must follow it."""
        self._repeat: asyncio.TimerHandle | None = None
        self._repeat_s = FIRST_REPEAT_S

    def send(self) -> None:
        """Send the stop now. It also fences the calls that are in flight."""
        self._repeat_s = FIRST_REPEAT_S
        self._attempt()
        if self._pending:
            self.verdict = UNANSWERED
            self._confirmed.clear()
            self._settled.clear()

    def send_afresh(self) -> None:
        """Send it again, since an answer that is on its way may be out of date already."""
        self._again = self._pending is not None
        self.send()

    async def answer(self) -> Verdict:
        """What the driver says to the latest stop, if it says so in time."""
        loop = asyncio.get_running_loop()
        until_s = loop.time() + ANSWER_S
        # An answer can provoke the next stop before this wakes, and then that one's is awaited.
        while self._pending and loop.time() < until_s:
            await wait_for_event(self._answered, until_s - loop.time())
        return UNANSWERED if self._pending or self.verdict is None else self.verdict

    async def answer_once_settled(self) -> Verdict:
        """As `answer`, but a call has a moment to return, and the instrument to come to rest."""
        loop = asyncio.get_running_loop()
        until_s = loop.time() + SETTLE_S
        verdict = await self.answer()
        while self.verdict and not self._settled.is_set() and loop.time() < until_s:
            await wait_for_event(self._settled, until_s - loop.time())
            verdict = verdict if self.verdict is UNANSWERED else self.verdict or verdict
        return verdict

    async def confirms(self, within_s: float) -> bool:
        """Whether the stop is confirmed soon. An answer that time cannot change is final."""
        return not (await self.answer()).attestable and await wait_for_event(
            self._confirmed, within_s
        )

    def end(self) -> None:
        self.verdict, self._pending, self._again = None, None, False
        self._confirmed.clear()
        self._answered.set()
        self._settled.set()
        if self._repeat:
            self._repeat.cancel()

    def _attempt(self) -> None:
        if self._pending:
            return  # No call can have started since that one was sent, so it has fenced them all.
        sent = self._send_once()
        if self._repeat:
            self._repeat.cancel()
        if isinstance(sent, Verdict):
            self._conclude(sent)
        else:
            self._pending = sent
            self._answered.clear()
            sent.add_done_callback(self._replied)

    def _replied(self, reply: asyncio.Future[Any]) -> None:
        make_way_for_stop()
        reading = None if reply.exception() else decoded(reply.result())
        if reply is not self._pending:
            return
        self._pending = None
        if self._again:
            self._again = False
            self._attempt()
        elif isinstance(reading, dict):
            reason = f"{_READINGS['moving'].reason} {reading['read_back']}"
            self._conclude(Verdict(reason), repeat=True)
        elif reading == "no_native_stop":
            self._conclude(_READINGS[reading] if self._is_hardware() else NOTHING_RUNNING)
        else:
            self._conclude(_READINGS[reading] if reading else _FAILED, repeat=True)

    def _conclude(self, verdict: Verdict, *, repeat: bool = False) -> None:
        self.verdict = verdict
        self._answered.set()
        if verdict.confirmed or verdict.attestable:
            self._settled.set()
        else:
            self._settled.clear()
        if verdict.confirmed:
            self._confirmed.set()
            self._on_confirmed()
            return
        self._confirmed.clear()
        if repeat:
            self._repeat = asyncio.get_running_loop().call_later(self._repeat_s, self._attempt)
            self._repeat_s = next_repeat_s(self._repeat_s)
