"""The program that runs in Opentrons' environment, which has nothing of benchgate's.

    python -I program.py HOME fork|once [TASK]

It writes one line of JSON once Opentrons is imported. Then each line that it reads names a folder
in HOME. It simulates the protocol there, leaves the outcome and what was printed beside it, and
writes a line. No simulation sees what another left behind: each has a fork of this process, or
the process does only one. It ends when its input does, even in the middle of a simulation.

TASK is a file of Python that does other work in place of a simulation. Its `warm(home)` is called
once, before Opentrons is imported, and its `outcome(folder)` for each folder.
"""

import gc
import json
import os
import runpy
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

PROTOCOL, OUTCOME, PRINTED = "protocol.py", "outcome.json", "printed.txt"


def main(home: Path, forks: bool, task_file: str | None) -> None:
    replies = os.dup(1)
    os.dup2(2, 1)
    gc.disable()  # The import makes little garbage, and a simulation's goes with its process.
    task = runpy.run_path(task_file) if task_file else {}
    work = task.get("outcome", _outcome)
    os.write(replies, json.dumps(_greeting(home, task.get("warm"))).encode() + b"\n")
    for line in sys.stdin:
        folder = home / line.strip()
        if sys.platform == "win32" or not forks:
            _perform(work, folder, home)
        elif (child := os.fork()) == 0:
            os.close(replies)
            _perform(work, folder, home)
        else:
            os.waitpid(child, 0)
        os.write(replies, b"{}\n")


def _greeting(home: Path, warm: Callable[[Path], None] | None) -> dict[str, Any]:
    try:
        if warm:
            warm(home)
        import_module("opentrons.simulate")
        anyio = import_module("anyio")
        anyio.run(anyio.sleep, 0)  # This loads a back end that each fork would otherwise import.
        return {"version": sys.modules["opentrons"].__version__, "labware": list(_labware())}
    except Exception as error:
        print(f"Opentrons cannot be imported: {error!r}", file=sys.stderr)
        return {"error": type(error).__name__}


def _labware() -> Iterator[dict[str, Any]]:
    root = import_module("opentrons_shared_data").get_shared_data_root()
    for folder in sorted((root / "labware" / "definitions" / "2").iterdir()):
        latest = max(folder.glob("[0-9]*.json"), key=lambda file: int(file.stem))
        defined = json.loads(latest.read_bytes())
        wells = (well for column in defined["ordering"] for well in column)
        yield {
            "load_name": folder.name,
            "category": defined["metadata"]["displayCategory"],
            "wells": {well: defined["wells"][well]["totalLiquidVolume"] for well in wells},
            "is_tip_rack": defined["parameters"]["isTiprack"],
            "magnetic": defined["parameters"]["isMagneticModuleCompatible"],
            "modules": list(defined.get("stackingOffsetWithModule", ())),
        }


def _perform(work: Callable[[Path], dict[str, Any]], folder: Path, home: Path) -> NoReturn:
    try:
        threading.Thread(target=_end_with_input, args=(home,), daemon=True).start()
        printed = os.open(folder / PRINTED, os.O_WRONLY | os.O_CREAT)
        os.dup2(printed, 1)
        os.dup2(printed, 2)
        outcome = work(folder)
        sys.stdout.flush()
        (folder / OUTCOME).write_text(json.dumps(outcome))
    finally:
        os._exit(0)  # Whether it worked is told by the outcome alone.


def _outcome(folder: Path) -> dict[str, Any]:
    try:
        with (folder / PROTOCOL).open() as code:
            log, _ = sys.modules["opentrons.simulate"].simulate(code, PROTOCOL)
    except Exception as error:
        summary = getattr(error, "to_stderr_string", error.__str__)
        return {"error": summary(), "error_type": type(error).__name__}
    return {"commands": [{"level": e["level"], "text": e["payload"]["text"]} for e in log]}


def _end_with_input(home: Path) -> None:
    """Nothing is sent during a simulation, so this read returns only if the driver has gone."""
    os.read(0, 1)
    shutil.rmtree(home, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2] == "fork", next(iter(sys.argv[3:]), None))
    except BrokenPipeError:
        pass  # The driver has gone.
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        os._exit(0)
