"""Opentrons' simulator, kept warm: importing it takes several times as long as a simulation."""

import atexit
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchgate.drivers.opentrons.equipment import Definition, definitions
from benchgate.drivers.opentrons.process import (
    Process,
    SimulationTimeout,
    SimulatorDied,
    Unavailable,
    never,
)
from benchgate.sdk import Cancelled

VERSION = "9.0.0"
"""The last release of Opentrons that simulates an OT-2."""

MAX_COMMANDS = 10_000


class Simulator:
    """The processes of one environment. A caller takes one that is idle, or starts another.

    Windows cannot fork and macOS cannot safely, so there a process does one simulation, and its
    successor is started ahead of need.
    """

    def __init__(
        self, python: Path, *, forks: bool = sys.platform == "linux", task: Path | None = None
    ) -> None:
        self._start = partial(Process, python, forks=forks, task=task)
        self._forks = forks
        self._idle: list[Process] = []
        self._idle_lock = threading.Lock()
        self._labware: dict[str, Definition] = {}
        self._labware_lock = threading.Lock()

    def labware(self) -> dict[str, Definition]:
        """By load name. The first call starts the simulator. Raises `Unavailable`."""
        with self._labware_lock:
            if not self._labware:
                with self._process() as process:
                    self._labware = definitions(process.greeting()["labware"])
            return self._labware

    def simulate(
        self, code: str, timeout_s: float, abandoned: Callable[[], bool] = never
    ) -> dict[str, Any]:
        """The part of SCP's simulation record that says how it went, from `status` on.

        Raises `Cancelled`, with the simulation killed, once it is `abandoned`.
        """
        if abandoned():  # Before a warm process is taken, since that would then be lost.
            raise Cancelled
        try:
            with self._process(abandoned, spent=not self._forks) as process:
                outcome = process.simulate(code, timeout_s, abandoned)
        except Unavailable as cause:
            return {"status": "unavailable", "error": f"The simulator is unavailable: {cause}."}
        except (SimulationTimeout, SimulatorDied) as error:
            return {"status": "failed", "error": str(error), "error_type": type(error).__name__}
        if (commands := outcome.get("commands")) is None:
            return {"status": "failed", **outcome}
        return {
            "status": "succeeded",
            "sdk_version": VERSION,
            "command_count": len(commands),
            "commands": commands[:MAX_COMMANDS],
            "commands_truncated": len(commands) > MAX_COMMANDS,
            "diagnostics": outcome["diagnostics"],
        }

    @contextmanager
    def performed(
        self, files: Mapping[str, bytes], timeout_s: float, abandoned: Callable[[], bool] = never
    ) -> Iterator[Path]:
        """As `Process.performed`, for a task. Raises `Unavailable` or `SimulationTimeout`."""
        with (
            self._process(abandoned, spent=not self._forks) as process,
            process.performed(files, timeout_s, abandoned) as folder,
        ):
            yield folder

    def close(self) -> None:
        """End the idle processes."""
        with self._idle_lock:
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def _process(
        self, abandoned: Callable[[], bool] = never, *, spent: bool = False
    ) -> Iterator[Process]:
        process = self._take()
        try:
            greeting = process.greeting(abandoned)
            if "version" not in greeting:
                raise Unavailable("its Python cannot import Opentrons")
            if greeting["version"] != VERSION:
                raise Unavailable(f"its Python has Opentrons {greeting['version']}, not {VERSION}")
            if spent:
                self._keep(self._start())
            yield process
        except BaseException:
            spent = True
            raise
        finally:
            if spent:
                process.close()
            else:
                self._keep(process)

    def _take(self) -> Process:
        with self._idle_lock:
            while self._idle:
                if not (process := self._idle.pop()).ended:
                    return process
                process.close()
        return self._start()

    def _keep(self, process: Process) -> None:
        with self._idle_lock:
            self._idle.append(process)


@cache
def shared(python: Path, task: Path | None = None) -> Simulator:
    """The one simulator that a worker's devices share. Its processes end with the worker."""
    simulator = Simulator(python, task=task)
    atexit.register(simulator.close)
    return simulator
