"""Finding and building Opentrons' environment. Its pins conflict with benchgate's own."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchgate.drivers.opentrons.process import Unavailable
from benchgate.drivers.opentrons.simulator import VERSION, Simulator
from benchgate.sdk import Failed, Prerequisite, installed

PREREQUISITE = Prerequisite(
    what="the Opentrons simulator",
    path=f"opentrons-{VERSION}",
    variable="BENCHGATE_OPENTRONS_PYTHON",
    remedy="An operator installs it with `benchgate setup opentrons`.",
)

_NEWEST_PYTHON = (3, 12)
"""Opentrons needs NumPy 1, which has no builds for any later one."""
_OLDER_PYTHONS = ("python3.12", "python3.11", "python3.10")
_MARK = "made-by-benchgate"
_TRIAL = """\
requirements = {"robotType": "OT-2", "apiLevel": "2.20"}
def run(protocol):
    protocol.comment("ready")
"""


class SetupFailed(Exception):
    """The message is for whoever ran the command."""


def python() -> Path:
    """The environment's interpreter. Raises `Failed` if there is no environment."""
    path, variable_set = installed(PREREQUISITE.path, PREREQUISITE.variable)
    if not path.exists():
        raise Failed(PREREQUISITE.absence(variable_set=variable_set), code="backend_unavailable")
    return _interpreter(path)


def set_up(into: Path | None, report: Callable[[str], None]) -> tuple[Path, bool]:
    """Make sure of a working environment. Gives its interpreter, and whether it was built now.

    It is built beside its place and moved there once it has simulated, so a lab never finds half
    of one. Raises `SetupFailed`.
    """
    place, variable_set = installed(PREREQUISITE.path, PREREQUISITE.variable)
    place = (into or place).absolute()
    if place.exists():
        report("Trying the environment that is there")
        if (fault := _fault(_interpreter(place))) is None:
            return _interpreter(place), False
    else:
        fault = "it does not exist"
    if variable_set and not into:
        raise SetupFailed(
            f"{PREREQUISITE.variable} names {place}, but {fault}. Correct it, or unset it to have "
            "an environment built."
        )
    occupied = place.is_file() or any(place.glob("*"))
    if occupied and not (place / _MARK).exists():
        raise SetupFailed(f"{place} is not benchgate's to replace, and {fault}.")
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{place.name}-", dir=place.parent) as scratch:
        _build(built := Path(scratch, "new"), report)
        if place.exists():
            place.rename(Path(scratch, "old"))
        built.rename(place)
    return _interpreter(place), True


def _build(folder: Path, report: Callable[[str], None]) -> None:
    report("[1/3] Making a Python environment")
    _run([_base_python(report), "-m", "venv", str(folder)], report)
    report(f"[2/3] Installing Opentrons {VERSION}, about 100 MB")
    install = ["install", "--disable-pip-version-check", "--no-input", f"opentrons=={VERSION}"]
    _run([str(_interpreter(folder)), "-m", "pip", *install], report)
    report("[3/3] Simulating a protocol")
    if fault := _fault(_interpreter(folder)):
        raise SetupFailed(f"The new environment does not work: {fault}.")
    (folder / _MARK).touch()


def _run(command: list[str], report: Callable[[str], None]) -> None:
    said = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            said.append(line.strip())
            if line.startswith(("Collecting", "Installing")):
                report(f"      {line.partition(' (')[0].partition(':')[0].strip()}")
    if process.returncode:
        raise SetupFailed(f"That step failed: {' '.join(said[-4:])}")


def _fault(interpreter: Path) -> str | None:
    simulator = Simulator(interpreter)
    try:
        simulator.labware()
        outcome = simulator.simulate(_TRIAL, timeout_s=60)
    except Unavailable as cause:
        return str(cause)
    finally:
        simulator.close()
    return None if outcome["status"] == "succeeded" else f"a trial failed ({outcome['error']})"


def _base_python(report: Callable[[str], None]) -> str:
    if sys.version_info[:2] <= _NEWEST_PYTHON:
        return sys.executable
    for older in filter(None, map(shutil.which, _OLDER_PYTHONS)):
        # pyenv puts every version on PATH, and those that are not selected only fail.
        if subprocess.run([older, "--version"], capture_output=True).returncode == 0:
            return older
    report(f"      None of {', '.join(_OLDER_PYTHONS)} runs from PATH, so NumPy 1 must be compiled")
    return sys.executable


def _interpreter(path: Path) -> Path:
    """An environment may be named by its folder or by its interpreter."""
    inside = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    return path / inside if path.is_dir() else path
