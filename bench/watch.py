"""Timing e-stops from their request until a real worker enters the driver's stop."""

import sys
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bench import PROGRAMS
from bench.child import Child
from bench.lab import DEVICE, Lab, running_lab

WATCHED = "watched"
PATIENCE_S = 300

_TOML = f"""
[devices.{WATCHED}]
driver = "stage:WatchedStage"
mode = "hardware"
settings.trace_points = 0
"""


@contextmanager
def watched_lab(scratch: Path, more_toml: str = "") -> Iterator[Lab]:
    with running_lab(scratch, [DEVICE], more_toml=_TOML + more_toml) as lab:
        with lab.client(lab.operator_token) as operator:
            operator.enable_device(WATCHED)
        yield lab


class StopLog:
    """When the watched driver's stop was entered. Every process has the same `perf_counter`."""

    def __init__(self, lab: Lab) -> None:
        self._path = lab.folder.root / "stops.log"
        self._path.touch()
        self._entered_s: list[float] = []

    def first_after(self, moment_s: float) -> float:
        give_up_s = time.perf_counter() + PATIENCE_S
        while not self._entered_s or self._entered_s[-1] < moment_s:
            if time.perf_counter() > give_up_s:
                raise RuntimeError("An e-stop never reached the driver.")
            time.sleep(0.005)
            lines = self._path.read_text(encoding="ascii").split("\n")[len(self._entered_s) : -1]
            self._entered_s += map(float, lines)
        return self._entered_s[bisect_left(self._entered_s, moment_s)]


class Delay(NamedTuple):
    wall_s: float
    cpu_s: float
    """What the server used meanwhile, to the nearest 10 ms. A busy machine does not stretch it."""


class Stopper(Child):
    """A client of its own that sends a stop every 10 ms, so no pause of the server escapes it."""

    def __init__(self, lab: Lab) -> None:
        super().__init__([sys.executable, PROGRAMS / "stopper.py", lab.folder.server_file, WATCHED])
        self._log = StopLog(lab)

    def delays(self) -> list[Delay]:
        """Of the stops that were sent since the last call. There is at least one."""
        while not (sent := self._sent()):
            time.sleep(0.005)
        entered = [self._log.first_after(sent_s) for sent_s, _ in sent]
        readings = sent + self._sent()
        moments = [moment_s for moment_s, _ in readings]
        delays = []
        for (sent_s, cpu_before_s), entered_s in zip(sent, entered, strict=True):
            _, cpu_after_s = readings[min(bisect_left(moments, entered_s), len(readings) - 1)]
            wall_s = entered_s - sent_s
            delays.append(Delay(wall_s, min(wall_s, cpu_after_s - cpu_before_s)))
        return delays

    def _sent(self) -> list[tuple[float, float]]:
        self.send(None)
        return self.receive()
