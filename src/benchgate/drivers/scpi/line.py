"""The connection to one instrument. No answer is ever taken for that of another question."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from benchgate.drivers.scpi.settings import Settings

MAX_STALE = 32
"""How many old answers or errors are read away, before the instrument counts as broken."""
QUIET_MS = 50

_ERROR = re.compile(r"\s*([-+]?\d+)\s*(,.*)?", re.DOTALL)


class Line:
    """Opens exactly the address that it is given, and looks for no other."""

    def __init__(self, settings: Settings) -> None:
        import pyvisa

        self._settings = settings
        self._talking = threading.RLock()
        self._writing = threading.Lock()
        self._in_step = True
        library = f"{settings.simulation}@sim" if settings.simulation else settings.library
        options: dict[str, Any] = {"baud_rate": settings.baud_rate} if settings.baud_rate else {}
        self._resource: Any = pyvisa.ResourceManager(library).open_resource(
            settings.address,
            open_timeout=int(settings.timeout_s * 1000),
            timeout=settings.timeout_s * 1000,
            read_termination=settings.termination,
            write_termination=settings.termination,
            encoding="latin-1",
            **options,
        )
        try:
            self.write("*IDN?")
            self.identity = self._read()
            # The simulator opens any address at all, and then answers with nothing.
            if settings.identity.casefold() not in self.identity.casefold():
                raise ConnectionError(
                    f"it says that it is {self.identity!r}, and lab.toml expects "
                    f"{settings.identity!r}"
                )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._resource.close()

    @contextmanager
    def turn(self, patience_s: float = -1) -> Iterator[None]:
        """Keep the line for several exchanges. Raises `TimeoutError` if it stays taken."""
        if not self._talking.acquire(timeout=patience_s):
            raise TimeoutError("the line is busy")
        try:
            yield
        finally:
            self._talking.release()

    def write(self, command: str) -> None:
        """It needs no turn, so that a stop can talk over an exchange that is waiting."""
        with self._writing:
            self._resource.write(command)

    def ask(self, query: str) -> str:
        with self.turn():
            if not self._in_step:
                self._catch_up()
            self._in_step = False
            self.write(query)
            answer = self._read()
            if answer == self.identity and query.upper() != "*IDN?":
                raise ConnectionError("the instrument's answers are out of step with its questions")
            self._in_step = True
            return answer

    def errors(self) -> list[tuple[int, str]]:
        """Empty the instrument's queue of errors, and give each with its number."""
        found: list[tuple[int, str]] = []
        for _ in range(MAX_STALE):
            answer = self.ask(self._settings.error_query)
            if not (error := _ERROR.fullmatch(answer)):
                self._in_step = False
                raise ConnectionError(f"its queue of errors answered {answer[:80]!r}")
            if int(error[1]) == 0:
                return found
            found.append((int(error[1]), answer))
        raise ConnectionError("its queue of errors never empties")

    def _read(self) -> str:
        return str(self._resource.read()).strip()

    def _catch_up(self) -> None:
        """After a time-out the answer may still come. Read up to one that we know, and past it."""
        from pyvisa import VisaIOError

        self.write("*IDN?")
        if not any(self._read() == self.identity for _ in range(MAX_STALE)):
            raise ConnectionError("the instrument's answers are out of step with its questions")
        self._resource.timeout = QUIET_MS
        try:
            with suppress(VisaIOError):
                for _ in range(MAX_STALE):
                    self._read()
        finally:
            self._resource.timeout = self._settings.timeout_s * 1000
