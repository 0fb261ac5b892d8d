"""The recorder's process. Its working folder has the request, and gets the outcome."""

import os
import runpy
import sys
import threading
import traceback
import warnings
from pathlib import Path

import msgspec

from benchgate.drivers import confinement
from benchgate.drivers.pylabrobot.scripts import actions
from benchgate.drivers.pylabrobot.scripts.recorder import inputs, stand_ins, surroundings
from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape
from benchgate.sdk import without_folders

MAX_ERROR = 500

_TRANSPORTS = ("usb", "libusb_package", "serial", "hid", "pylibftdi", "pymodbus", "pyvisa")
"""Their native code could open an instrument without a word to Python's audit hooks."""


def main() -> None:
    confinement.leave_network()
    home = Path.cwd().resolve()
    request = msgspec.json.decode((home / actions.REQUEST).read_bytes(), type=actions.Request)
    # In case the process that waits for this one has been killed.
    threading.Timer(request.time_s + 5, os._exit, [1]).start()
    sys.modules.update(dict.fromkeys(_TRANSPORTS))  # type: ignore[arg-type]
    warnings.simplefilter("ignore")
    tape, script = Tape(home, request.script), home / actions.FILES / request.script
    given = set(tape.folder.rglob("*"))
    stand_ins.install(tape, request.star)
    surroundings.install(tape, request.clock)
    inputs.install(tape)
    os.chdir(script.parent)
    sys.path.insert(0, str(script.parent))
    sys.argv = [script.name]
    confinement.confine(home, request.memory_bytes, home / actions.OUT_OF_MEMORY, tape.refuse)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except MemoryError:
        (home / actions.OUT_OF_MEMORY).touch()
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            tape.recording.problems.append(_described(error, tape))
    if made := sorted(each.name for each in set(tape.folder.rglob("*")) - given if each.is_file()):
        tape.note(f"The files that it writes are not kept: {', '.join(made[:5])}.", request.script)
    if "numpy.random" in sys.modules:
        tape.recording.varying = tape.recording.varying or "it has NumPy's random numbers"
    tape.end()


def _described(error: BaseException, tape: Tape) -> str:
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
        said = error.msg
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] in _TRANSPORTS:
        said = f"a script may not reach an instrument by itself, as {error.name} does"
    at = next((tape.named(*each) for each in reversed(places) if tape.owns(each[0])), tape.script)
    return f"{at}: {type(error).__name__}: {without_folders(said)[:MAX_ERROR]}"


if __name__ == "__main__":
    main()
