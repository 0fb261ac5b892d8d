"""The connection to one instrument. No answer is ever taken for that of another question.

One thread at a time has the *turn*. A stop goes next, and if the turn is not given up soon, takes
it. Every use of the transport checks whose turn it is, so whoever lost it sends and reads no more.
"""

import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from benchgate.drivers.scpi import words
from benchgate.drivers.scpi.tables import Connection

IDENTIFY = "*IDN?"
MAX_STALE = 32
"""How many old answers or errors are read away, before the instrument counts as broken."""
STOP_TIMEOUT_S = 0.4
"""How long a stop waits for an exchange to end, and afterwards for the answer that it cut off."""
SLICE_S = 0.05
_OUT_OF_STEP = "the instrument's answers are out of step with its questions"
_STILL_OWED = (
    "an earlier answer has not come, and could be taken for the next. If it never does, an "
    "operator must check the instrument and run `benchgate restart`"
)


class Overtaken(ConnectionError):
    """A stop has taken the line."""


class Line:
    """Opens exactly the address that it is given. `defaults` are attributes of a VISA resource."""

    def __init__(self, settings: Connection, defaults: Mapping[str, Any] | None = None) -> None:
        import pyvisa

        self.identity: str | None = None
        self._timeout_s = settings.timeout_s
        self._changed = threading.Condition()
        self._transport = threading.Lock()
        self._reading = threading.Lock()
        """It is taken before `_transport`."""
        self._thread = threading.local()
        self._owner: int | None = None
        self._stop_waits = self._identity_asked = False
        self._in_step = True
        self._owed = 0
        """How many answers have been waited for, and have not come in full."""
        options = {"read_termination": "\n", "write_termination": "\n", "encoding": "latin-1"}
        library = f"{settings.simulation}@sim" if settings.simulation else settings.library
        self._resource: Any = pyvisa.ResourceManager(library).open_resource(
            settings.address,
            open_timeout=int(settings.timeout_s * 1000),
            timeout=settings.timeout_s * 1000,
            **{**options, **(defaults or {}), **settings.resource_options},
        )
        send_at_once(self._resource)
        # On a bus, a read is a request to the instrument, and one that is cut short is an error.
        address = pyvisa.rname.parse_resource_name(settings.address)
        is_stream = address.resource_class == "SOCKET" or address.interface_type == "ASRL"
        self._is_stream = is_stream and not settings.simulation
        try:
            if settings.identity is not None:
                self._check_identity(settings.identity)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._resource.close()

    @contextmanager
    def turn(self, *, stop: bool = False) -> Iterator[None]:
        """Keep the line for several exchanges."""
        if getattr(self._thread, "has_turn", False):
            yield
            return
        with self._changed:
            if stop:
                self._stop_waits = True
                self._changed.wait_for(lambda: self._owner is None, STOP_TIMEOUT_S)
                self._stop_waits = False
            else:
                self._changed.wait_for(lambda: self._owner is None and not self._stop_waits)
            self._owner = threading.get_ident()
        self._thread.has_turn = True
        try:
            yield
        finally:
            self._thread.has_turn = False
            with self._changed:
                if self._owner == threading.get_ident():
                    self._owner = None
                self._changed.notify_all()

    @contextmanager
    def exchange(self, *, at_once: bool = False) -> Iterator[None]:
        """Writes and reads that belong together. `at_once` does not wait for old answers first."""
        if getattr(self._thread, "in_exchange", False):
            yield
            return
        with self.turn():
            if not at_once:
                self.catch_up()
            with self.transport():
                in_step, self._in_step = self._in_step, False
            self._thread.in_exchange = True
            try:
                yield
            finally:
                self._thread.in_exchange = False
            with self.transport():
                self._in_step = in_step and not self._owed  # A library may ignore a time-out.

    @contextmanager
    def transport(self) -> Iterator[Any]:
        """The VISA resource, for one call by the thread that has the turn."""
        with self._transport:
            if self._owner != threading.get_ident():
                raise Overtaken("a stop has taken the line")
            yield self._resource

    def write(self, message: str | bytes) -> None:
        with self.transport() as resource:
            if self._stop_waits and not (isinstance(message, str) and words.only_asks(message)):
                raise Overtaken("a stop is waiting for the line")
            self._identity_asked = isinstance(message, str) and IDENTIFY in message.upper()
            (resource.write if isinstance(message, str) else resource.write_raw)(message)

    def read(self, within_s: float | None = None) -> str:
        """One answer, without its terminator."""
        encoding, end = self._resource.encoding, self._resource.read_termination or ""
        for _ in range(MAX_STALE):
            answer = self.read_bytes(within_s=within_s).decode(encoding).removesuffix(end)
            if self._identity_asked or answer.strip() != self.identity:
                return answer  # An identity that nobody asked for is left from catching up.
        raise ConnectionError(_OUT_OF_STEP)

    def read_bytes(self, count: int | None = None, within_s: float | None = None) -> bytes:
        """So many bytes, or those up to the terminator. Raises `TimeoutError`."""
        within_s = self._timeout_s if within_s is None else within_s
        give_up = time.monotonic() + within_s
        self._count_owed(1)
        # A stream is waited for in slices, between which a stop can take the line.
        while (data := self._start_of_answer(count, within_s)) is None:
            if time.monotonic() >= give_up:
                raise TimeoutError(f"it gave no answer in {within_s:g} s")
        if self._is_stream:
            data += self._rest_of_answer(data, count)
        self._count_owed(-1)
        return data

    def more(self, within_s: float) -> bytes:
        """The next byte of an answer whose end is told by silence, or nothing at that end."""
        try:
            return self.read_bytes(1, within_s)
        except TimeoutError:
            self._count_owed(-1)
            return b""

    def ask(self, query: str, within_s: float | None = None) -> str:
        with self.exchange():
            self.write(query)
            return self.read(within_s).strip()

    def errors(self, query: str) -> list[str]:
        """Empty the instrument's queue of errors."""
        found: list[str] = []
        for _ in range(MAX_STALE):
            with self.exchange():
                if (number := words.error_number(answer := self.ask(query))) is None:
                    raise ConnectionError(f"its queue of errors answered {answer[:80]!r}")
            if number == 0:
                return found
            found.append(answer)
        raise ConnectionError("its queue of errors never empties")

    def catch_up(self, within_s: float | None = None) -> None:
        """After an exchange that was given up, its answer may still come. Read past it."""
        if self._in_step:
            return
        if self.identity:
            self.write(IDENTIFY)
            if not any(self.read(within_s).strip() == self.identity for _ in range(MAX_STALE)):
                raise ConnectionError(_OUT_OF_STEP)
        else:
            self._await_overdue(within_s)
        self.discard()
        with self.transport():
            self._in_step, self._owed = True, 0

    def discard(self) -> None:
        """Read away whatever has come."""
        for _ in range(MAX_STALE):
            try:
                with self._waiting(SLICE_S) as resource:
                    resource.read_raw()
            except TimeoutError:
                return
        raise ConnectionError("the instrument never stops talking")

    def _await_overdue(self, within_s: float | None) -> None:
        """With no question whose answer we know, only its arrival rules a late answer out."""
        give_up = time.monotonic() + (self._timeout_s if within_s is None else within_s)
        while self._owed:
            if (first := self._start_of_answer(None, SLICE_S)) is not None:
                self._count_owed(-1)
                with suppress(TimeoutError):  # Binary data may have no terminator.
                    if self._is_stream:
                        self._rest_of_answer(first, None)
            elif time.monotonic() > give_up:
                raise TimeoutError(_STILL_OWED)

    def _count_owed(self, change: int) -> None:
        """A thread that has lost its turn may be ending a read while a stop begins one."""
        with self._changed:
            self._owed = max(self._owed + change, 0)

    def _start_of_answer(self, count: int | None, within_s: float) -> bytes | None:
        """The first byte from a stream, or the whole answer from a bus. None if nothing came."""
        wait_s = min(within_s, SLICE_S) if self._is_stream else within_s
        with suppress(TimeoutError), self._waiting(wait_s) as resource:
            count = 1 if self._is_stream else count
            return bytes(resource.read_raw() if count is None else resource.read_bytes(count))
        return None

    def _rest_of_answer(self, first: bytes, count: int | None) -> bytes:
        """A stream can be written meanwhile, so a long or broken answer holds up no stop."""
        with self._reading, _as_timeout():
            with self.transport() as resource:
                end = (resource.read_termination or "")[-1:]
            if count is not None:
                return bytes(resource.read_bytes(count - 1))
            return b"" if first.decode("latin-1") == end else bytes(resource.read_raw())

    @contextmanager
    def _waiting(self, seconds: float) -> Iterator[Any]:
        with self._reading, self.transport() as resource, _as_timeout():
            resource.timeout = seconds * 1000
            try:
                yield resource
            finally:
                resource.timeout = self._timeout_s * 1000

    def _check_identity(self, expected: str) -> None:
        self.identity = self.ask(IDENTIFY)
        # The simulator opens any address at all, and then answers with nothing.
        if expected.casefold() not in self.identity.casefold():
            raise ConnectionError(
                f"it says that it is {self.identity!r}, and lab.toml expects {expected!r}"
            )


@contextmanager
def _as_timeout() -> Iterator[None]:
    from pyvisa import VisaIOError, constants

    try:
        yield
    except VisaIOError as error:
        if error.error_code != constants.StatusCode.error_timeout:
            raise
        raise TimeoutError("it gave no whole answer in time") from None


def send_at_once(resource: Any) -> None:
    """Keep TCP from holding a message back until the one before it has been acknowledged.

    That is VISA's default, but pyvisa-py neither applies it nor lets the attribute be set.
    """
    with suppress(AttributeError, KeyError, OSError):
        connection = resource.visalib.sessions[resource.session].interface
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
