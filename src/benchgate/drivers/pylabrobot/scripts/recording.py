"""Having a script recorded, in a process that reaches no instrument, under caps."""

import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

import msgspec

from benchgate.drivers.pylabrobot.scripts import actions, recorder
from benchgate.drivers.pylabrobot.scripts.actions import Clock, Recording, Request, Star

MAX_TIME_S = 60
MAX_MEMORY_MB = 1024

_PASSED_ON = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "SYSTEMROOT", "PYTHONPATH", "TZ")
"""A script gets only these variables, and so none with a secret."""


def record(
    files: Mapping[str, bytes],
    star: Star,
    *,
    time_s: float = MAX_TIME_S,
    memory_mb: int = MAX_MEMORY_MB,
) -> Recording:
    """`files` are the script, and then what lies beside it. All faults are among the `problems`.

    A script that reads the clock is recorded twice more: as a fast run at the start of a day, a
    week and a year, and as a slow one at the end of them. All three must agree.
    """

    def recorded(clock: Clock) -> Recording:
        return _recorded(files, Request(next(iter(files)), star, clock, time_s, memory_mb << 20))

    first = recorded("true")
    for clock in ("early", "late"):
        if first.varying and not first.problems:
            first.problems += _differences(first, recorded(clock))
    if first.varying:
        first.notes.append(f"Three recordings agree, although {first.varying}.")
    return first


def _differences(first: Recording, other: Recording) -> list[str]:
    why = f"it depends on the clock or on chance ({first.varying})"
    for one, another in zip_longest(first.actions, other.actions):
        if (
            one
            and another
            and one.kind == another.kind == "ask"  # A prompt may well tell the time.
        ):
            continue
        if one != another:
            return [f"{(one or another).at}: This differs from one run to the next, since {why}."]
    if first.items != other.items:
        return [f"The script's deck differs from one run to the next, since {why}."]
    return other.problems


def _recorded(files: Mapping[str, bytes], request: Request) -> Recording:
    with tempfile.TemporaryDirectory(prefix="benchgate-script-", ignore_cleanup_errors=True) as tmp:
        home = Path(tmp)
        for name, content in files.items():
            (file := home / actions.FILES / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        (home / actions.REQUEST).write_bytes(msgspec.json.encode(request))
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), tmp)
        environment |= {"PYTHONUSERBASE": site.getuserbase(), "OPENBLAS_NUM_THREADS": "1"}
        environment["PYTHONHASHSEED"] = "0"  # So that a set is in the same order in every run.
        try:
            subprocess.run(
                [sys.executable, "-P", "-m", f"{recorder.__name__}.program"],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=request.time_s,
                check=False,
            )
        except subprocess.TimeoutExpired:
            why = f"It had not ended after {request.time_s:g} s, which is the limit"
        else:
            why = f"It needed more than {request.memory_bytes >> 20} MB, which is the limit"
            if not (home / actions.OUT_OF_MEMORY).exists():
                try:
                    outcome = (home / actions.OUTCOME).read_bytes()
                    return msgspec.json.decode(outcome, type=Recording)
                except (OSError, msgspec.DecodeError):
                    why = "It ended the process that was recording it"
    return Recording(problems=[f"{request.script}: {why}."])
