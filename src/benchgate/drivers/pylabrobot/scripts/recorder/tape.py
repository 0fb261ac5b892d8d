"""The recording as it grows, with the line of the script that each entry comes from."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import msgspec

from benchgate.drivers.pylabrobot.scripts import actions
from benchgate.drivers.pylabrobot.scripts.actions import Action, Kind, Recording

MAX_LISTED = 50

_pass_turn = asyncio.sleep


class Tape:
    def __init__(self, home: Path, script: str) -> None:
        self.script, self.folder = script, home / actions.FILES
        self.recording = Recording()
        self.waited_s = 0.0
        self._outcome = home / actions.OUTCOME
        self._prefix = f"{self.folder}{os.sep}"
        self._busy = False

    def owns(self, file: str) -> bool:
        """Whether a file is the script, or a module beside it."""
        return file.startswith(self._prefix)

    def is_caller(self) -> bool:
        """Whether the script itself has called the function that asks."""
        return self.owns(sys._getframe(2).f_code.co_filename)

    def frames(self) -> Iterator[FrameType]:
        """The script's calls that are under way, from the innermost."""
        frame: FrameType | None = sys._getframe()
        while frame:
            if self.owns(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def named(self, file: str, line: int) -> str:
        return f"{Path(file.removeprefix(self._prefix)).as_posix()}, line {line}"

    def here(self) -> str:
        frame = next(self.frames(), None)
        return self.named(frame.f_code.co_filename, frame.f_lineno) if frame else self.script

    def add(self, kind: Kind, **details: Any) -> None:
        if len(self.recording.actions) == actions.MAX_ACTIONS:
            self.refuse(f"The script has more than {actions.MAX_ACTIONS:,} actions, the limit.")
        if self._busy:
            self._refuse_overlap()
        self.recording.actions.append(Action(kind, self.here(), **details))
        self.waited_s += details.get("seconds", 0)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Around what takes time on a bench. Other tasks get a turn first, as they would there."""
        if self._busy:
            self._refuse_overlap()
        self._busy = True
        try:
            for _ in range(3):
                await _pass_turn(0)
        finally:
            self._busy = False
        yield

    def note(self, message: str, at: str | None = None) -> None:
        _add_once(self.recording.notes, f"{at or self.here()}: {message}")

    def problem(self, message: str, at: str | None = None) -> None:
        """The script cannot be run. It goes on being recorded, to find its other problems."""
        _add_once(self.recording.problems, f"{at or self.here()}: {message}")

    def refuse(self, message: str) -> NoReturn:
        """What follows would rest on an invention. An exception is one that a script may catch."""
        self.problem(message)
        self.end()

    def end(self) -> NoReturn:
        self._outcome.write_bytes(msgspec.json.encode(self.recording))
        os._exit(0)

    def _refuse_overlap(self) -> NoReturn:
        self.refuse("This goes on at the same time as another task, and a run has one order.")


def _add_once(listed: list[str], entry: str) -> None:
    if len(listed) >= MAX_LISTED:
        listed[MAX_LISTED:] = [f"There are more than these {MAX_LISTED}."]
    elif entry not in listed:
        listed.append(entry)
