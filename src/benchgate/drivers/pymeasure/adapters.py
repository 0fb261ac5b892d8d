"""What PyMeasure's classes talk to in place of its own adapters: our line, or nothing at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pymeasure.adapters import Adapter

from benchgate.drivers.scpi.line import Line

END_OF_DATA_S = 0.25
"""The silence that ends binary data whose length is not known."""


class LineAdapter(Adapter):  # type: ignore[misc]
    def __init__(self, line: Line) -> None:
        super().__init__()
        self.connection = _Resource(line)
        self._line = line
        self._withholds: Callable[[], bool] = lambda: False
        self._withheld: list[str | bytes] = []
        self._last_withheld = False

    @contextmanager
    def withholding(self, while_true: Callable[[], bool]) -> Iterator[None]:
        """Keep back each message, unless the class goes on to wait for its answer."""
        self._withholds = while_true
        try:
            yield
        finally:
            self._withholds, self._last_withheld = lambda: False, False

    def send_withheld(self) -> None:
        while self._withheld:
            self._line.write(self._withheld[0])
            del self._withheld[0]

    def close(self) -> None:
        """The driver owns the line."""

    def flush_read_buffer(self) -> None:
        self._line.discard()

    def _write(self, command: str | bytes, **_: Any) -> None:
        self._last_withheld = self._withholds()
        (self._withheld.append if self._last_withheld else self._line.write)(command)

    _write_bytes = _write

    def _send_question(self) -> None:
        if self._last_withheld:
            self._last_withheld = False
            self._line.write(self._withheld.pop())

    def _read(self, **_: Any) -> str:
        self._send_question()
        return self._line.read()

    def _read_bytes(self, count: int, break_on_termchar: bool, **_: Any) -> bytes:
        self._send_question()
        if break_on_termchar:
            return self._line.read_bytes()
        if count >= 0:
            return self._line.read_bytes(count) if count else b""
        data = bytearray(self._line.read_bytes(1))
        while byte := self._line.more(END_OF_DATA_S):
            data += byte
        return bytes(data)


class _Resource:
    """For the classes that reach past their adapter. They too lose the line to a stop."""

    _line: Line

    def __init__(self, line: Line) -> None:
        vars(self)["_line"] = line

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._line.transport() as resource:
                return getattr(resource, name)(*arguments, **keywords)

        with self._line.transport() as resource:
            return call if callable(found := getattr(resource, name)) else found

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "timeout":  # That is for lab.toml to say.
            with self._line.transport() as resource:
                setattr(resource, name, value)


class Unplugged(Adapter):  # type: ignore[misc]
    """It keeps what it is sent, and has no answers."""

    def __init__(self) -> None:
        super().__init__()
        self.connection = _NoResource()
        self.sent: list[str | bytes] = []

    def flush_read_buffer(self) -> None:
        """Nothing has come."""

    def _write(self, command: str | bytes, **_: Any) -> None:
        self.sent.append(command)

    def _read(self, *_: Any, **__: Any) -> Any:
        raise TimeoutError("there is no instrument")

    _write_bytes, _read_bytes = _write, _read


class _NoResource:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_, **__: None
