"""A child process that speaks lines of JSON on its standard I/O."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, Self

import msgspec

from bench.timing import Round

Command = Sequence[str | os.PathLike[str]]


class Child:
    """It is killed at the end of its `with` block."""

    def __init__(self, command: Command, **environment: str) -> None:
        self._complaints = TemporaryFile()  # noqa: SIM115 - It is closed with the process.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            env=os.environ | environment,
        )

    def send(self, message: object) -> None:
        self.process.stdin.write(msgspec.json.encode(message) + b"\n")
        self.process.stdin.flush()

    def receive(self) -> Any:
        if line := self.process.stdout.readline():
            return msgspec.json.decode(line)
        self._complaints.seek(0)
        complaints = self._complaints.read().decode(errors="replace")
        raise RuntimeError(f"{self.process.args} ended early:\n{complaints}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._complaints, suppress(BrokenPipeError), self.process:
            self.process.kill()


class Caller(Child):
    """A Python client in a process of its own. It times itself: see `programs/caller.py`."""

    def order(self, name: str, *arguments: object) -> Any:
        self.send([name, *arguments])
        return self.receive()

    def round(self, name: str, *arguments: object) -> Round:
        return lambda: self.order(name, *arguments)
