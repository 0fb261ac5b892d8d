"""Keeping a protocol that is being analysed from robots, from the lab's files and from all memory.

This stops a protocol's accidents. It is no sandbox for code that is written to get out.
Opentrons' own Python runs this file too, so it imports only the standard library.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

MAX_FILE_BYTES = 256 << 20

_NEW_USERS, _NEW_NETWORK = 0x10000000, 0x40000000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NETWORK = ("bind", "connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr")
_PROGRAMS = ("exec", "fork", "forkpty", "posix_spawn", "spawn", "system", "startfile", "kill")
_BARRED = {
    **{f"socket.{name}": "use the network" for name in _NETWORK},
    **{f"os.{name}": "start or signal a program" for name in (*_PROGRAMS, "killpg")},
    "subprocess.Popen": "start or signal a program",
    "ctypes.dlopen": "load a native library",
}
_PATHS = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.truncate": 1, "os.chmod": 1}
_PATHS |= {"shutil.rmtree": 1, "os.rename": 2, "os.link": 2, "os.symlink": 2}
"""How many of each event's first arguments are paths that it changes."""
REFUSAL = "While it is analysed, a protocol may not"


def leave_network() -> None:
    """Where Linux allows it, have no network at all. The process must have only one thread."""
    if sys.platform == "linux":
        ctypes.CDLL(None).unshare(_NEW_USERS | _NEW_NETWORK)


def _deny(message: str) -> NoReturn:
    raise PermissionError(message)


def confine(
    home: Path, memory_bytes: int, out_of_memory: Path, refuse: Callable[[str], NoReturn] = _deny
) -> None:
    """From now on, change no file outside `home`. Past the cap, make `out_of_memory` and end."""
    inside = home.resolve()
    used_bytes = _memory_gauge()

    def watch() -> None:
        with suppress(MemoryError):
            while used_bytes() <= memory_bytes:
                time.sleep(0.05)
        out_of_memory.touch()
        os._exit(1)

    def check_path(path: Any) -> None:
        if isinstance(path, int) or path == os.devnull:
            return
        if not Path(os.fsdecode(path)).resolve().is_relative_to(inside):
            refuse(f"{REFUSAL} change a file or open a device.")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITING:
                check_path(arguments[0])
        elif event in _PATHS:
            for path in arguments[: _PATHS[event]]:
                check_path(path)
        # On Windows, asyncio wakes its loop through a pair of sockets that it connects itself.
        elif event in _BARRED and not sys._getframe(1).f_code.co_name.endswith("socketpair"):
            refuse(f"{REFUSAL} {_BARRED[event]}.")

    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
        if sys.platform == "linux":  # One great allocation would be over before `watch` saw it.
            resource.setrlimit(resource.RLIMIT_DATA, (2 * memory_bytes, 2 * memory_bytes))
    sys.dont_write_bytecode = True
    threading.Thread(target=watch, daemon=True).start()
    sys.addaudithook(audit)


def _memory_gauge() -> Any:
    """A function that gives the most bytes that this process has had in memory."""
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        return lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    else:  # noqa: RET505 (so that the type checker of each platform passes over the other)
        # PROCESS_MEMORY_COUNTERS: two 32-bit fields, and then sizes, of which the peak is first.
        counters, read = (ctypes.c_uint64 * 9)(), ctypes.windll.psapi.GetProcessMemoryInfo

        def peak() -> int:
            read(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
            return int(counters[1])

        return peak
