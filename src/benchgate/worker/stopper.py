"""Stopping one device from inside its worker: when the server says so, and when it cannot.

A stop comes by its own channel, so it can overtake the orders that were sent before it. Each
order has a number, and a stop bars every order with a lower one, whenever that arrives.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from benchgate.config.folder import LabFolder, file_name
from benchgate.config.latches import EVERY_DEVICE, Latch, read_latches, write_latches
from benchgate.model.device import interlock_reason
from benchgate.model.device_state import FIRST_REPEAT_S, next_repeat_s, renewal_of
from benchgate.model.manifest import Manifest
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SERVER
from benchgate.platform import now, sync_folder
from benchgate.worker.call import DriverCall
from benchgate.worker.lanes import Lanes
from benchgate.worker.messages import StopAnswer, StoppedItself
from benchgate.worker.outbox import Outbox

_EVERY_DEVICE = file_name(EVERY_DEVICE)


class Stopper:
    """`native_stop` is called on the lane `stop`. Any thread may call any method."""

    def __init__(
        self,
        device_id: str,
        folder: LabFolder,
        lanes: Lanes,
        outbox: Outbox,
        native_stop: Callable[[], StopAnswer],
    ) -> None:
        self.connected = False
        """Whether `open` has been called, so that there is an instrument to stop."""
        self._device_id = device_id
        self._folder = folder
        self._lanes = lanes
        self._outbox = outbox
        self._native_stop = native_stop
        self._lock = threading.RLock()
        self._call: DriverCall | None = None
        self._last_stop = -1
        self._server_knows = False
        """Whether the server has sent a stop since it last sent work or lifted a latch."""
        self._server_must_learn = False
        """Whether we have latched, and work that the server still sends must be barred."""
        self._repeat: object = None
        """Identifies the repeating of our own stop. Replacing it ends that."""
        self._latch_names = {file_name(device_id), file_name(renewal_of(device_id)), _EVERY_DEVICE}
        self._latches = {name for name in self._latch_names if (folder.latches / name).exists()}
        self._reached: dict[str, str] = {}
        """The devices that the call reaches into, by the names of their latches."""
        self.maybe_latched = bool(self._latches)
        """From any stop until the latch leaves the disk, or an order shows that there is none."""

    def bars(self, number: int) -> bool:
        """Whether an order is not to be carried out."""
        return number < self._last_stop or self._server_must_learn

    def admitted(self, number: int) -> None:
        """Take note of an order that the server would have refused under a latch."""
        with self._lock:
            self.maybe_latched &= self.bars(number)

    def begin(self, call: DriverCall, number: int, reaches: Collection[str]) -> None:
        """Take charge of a call that acts, before its driver is entered."""
        with self._lock:
            self._call = call
            self._reached = dict(zip(map(file_name, reaches), reaches, strict=True))
            if self.bars(number):
                call.fence()
            else:
                self._server_knows, self._repeat = False, None

    def end(self, call: DriverCall) -> None:
        with self._lock:
            if self._call is call:
                self._call, self._reached = None, {}

    def fence(self, number: int) -> None:
        """Let the call send no further step, at the server's order. The server repeats its stop."""
        with self._lock:
            self._last_stop = max(self._last_stop, number)
            self.maybe_latched = True
            self._server_knows, self._server_must_learn, self._repeat = True, False, None
            if self._call:
                self._call.fence()

    def see_latches(self, present: Collection[str]) -> None:
        """Look at the names of the latches that are on disk."""
        if not (present or self._latches):
            return
        with self._lock:
            latches = self._latch_names.intersection(present)
            if self._latches and not latches:
                self._server_knows = self.maybe_latched = False
            self.maybe_latched |= bool(latches - self._latches)
            # A latch counts as seen only after its stop, so that a look that fails is made again.
            if self.connected and not self._server_knows:
                if latches - self._latches:
                    self._stop_for_latch_of(self._device_id)
                for name in self._reached.keys() & present:
                    self._stop_for_latch_of(self._reached[name])
                    del self._reached[name]
            self._latches = latches

    def interlocks_opened(self, manifest: Manifest, opened: dict[str, str]) -> None:
        """Engage the e-stop, if a call is acting."""
        with self._lock:
            if self._call is None or self._server_knows or self._server_must_learn:
                return
            called = self._call.waits_for_operator
            if not (reason := interlock_reason(manifest, opened, operator_called=called)):
                return
            self._stop(self._device_id, latch := Latch(SERVER, now(), reason))
        with suppress(OSError):  # The server stores it too, and keeps trying.
            write_latches(self._folder, [self._device_id], latch)
            sync_folder(self._folder.latches)

    def _stop_for_latch_of(self, device_id: str) -> None:
        # A latch that has gone already was reset, so the server knows of it.
        for latch in read_latches(self._folder, [device_id, EVERY_DEVICE]).values():
            if not self._server_must_learn:
                self._stop(device_id, latch)

    def _stop(self, latched_id: str, latch: Latch) -> None:
        # Posted first, so that the server learns why before it learns how the call ended.
        report = StoppedItself(self._device_id, latched_id, latch)
        self._outbox.post((StoppedItself, self._device_id, latched_id), report)
        self.maybe_latched = True
        self._server_must_learn |= latched_id == self._device_id
        if self._call:
            self._call.fence()
        self._repeat = repeat = object()
        self._lanes.submit("stop", lambda: self._stop_until_confirmed(repeat, FIRST_REPEAT_S))

    def _stop_until_confirmed(self, repeat: object, pause_s: float) -> None:
        def again() -> None:
            if self._repeat is repeat and self.connected:
                self._stop_until_confirmed(repeat, next_repeat_s(pause_s))

        reading = None
        try:
            with suppress(Refusal):  # The server reports it, once its own stop is refused too.
                reading = self._native_stop()
        finally:
            if reading not in ("stopped", "no_native_stop"):
                timer = threading.Timer(pause_s, self._lanes.submit, ("stop", again))
                timer.daemon = True
                timer.start()
