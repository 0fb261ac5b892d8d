"""What differs between operating systems. Standard library only: the relay imports it."""

import io
import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable
    from subprocess import Popen

if sys.platform == "win32":
    import ctypes
    import msvcrt

    OWN_CONSOLE = 0x08000000  # CREATE_NO_WINDOW
    """Creation flags for a child that must outlive the closing of its parent's window."""

    # Windows forbids reading a locked byte, so the lock lies beyond the owner's process id.
    _LOCKED_BYTE = 64
    _AT_ONCE, _EXCLUSIVE = 1, 2
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)

    def _on_locked_byte(function: "Callable[..., int]", descriptor: int, *flags: int) -> int:
        overlapped = (ctypes.c_size_t * 5)(0, 0, _LOCKED_BYTE)  # Its third field is the offset.
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        return function(handle, *flags, 0, 1, 0, overlapped)

    def _try_lock(descriptor: int, *, shared: bool) -> None:
        flags = _AT_ONCE if shared else _AT_ONCE | _EXCLUSIVE
        if not _on_locked_byte(_kernel.LockFileEx, descriptor, flags):
            raise ctypes.WinError(ctypes.get_last_error())

    def _let_go(descriptor: int) -> None:
        # Left to the close, the lock would go only when Windows saw fit.
        _on_locked_byte(_kernel.UnlockFileEx, descriptor)
        os.close(descriptor)

else:
    import fcntl

    OWN_CONSOLE = 0

    def _try_lock(descriptor: int, *, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    _let_go = os.close

_PID_BYTES = 20
_READY = b"\0"
_START_AND_EXIT = "import subprocess, sys; subprocess.Popen(sys.argv[1:], stderr=2)"


class ProcessLock:
    """An exclusive lock on a file, which dies with its process and names it while it lives."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, timeout_s: float = 0.5) -> bool:
        """Take the lock. The patience outlasts another process's look at `held`."""
        give_up = time.monotonic() + timeout_s
        while (descriptor := self._attempt(looking=False)) is None:
            if time.monotonic() >= give_up:
                return False
            time.sleep(0.01)
        self._descriptor = descriptor
        try:
            os.write(descriptor, b"%-*d" % (_PID_BYTES, os.getpid()))
        except OSError:  # A full disk must neither keep the lock from us nor name a dead owner.
            os.ftruncate(descriptor, 0)
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            _let_go(self._descriptor)
            self._descriptor = None

    def held(self) -> bool:
        """Whether any process holds the lock now."""
        if not self._path.exists():
            return False
        descriptor = self._attempt(looking=True)
        if descriptor is not None:
            _let_go(descriptor)
        return descriptor is None

    def owner(self) -> int | None:
        """The id of the process that holds the lock, if one does and could write it down."""
        with suppress(OSError, ValueError):
            if self.held():
                with self._path.open("rb", buffering=0) as file:
                    return int(file.read(_PID_BYTES))
        return None

    def _attempt(self, *, looking: bool) -> int | None:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            # Two that only look must not take each other for the owner, whose id may be stale.
            _try_lock(descriptor, shared=looking)
        except OSError:
            os.close(descriptor)
            return None
        return descriptor


def now() -> str:
    """The time of day, for records. Durations come from the monotonic clock, never from this."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return f"{_date_and_time(seconds)}.{microseconds:06}+00:00"


@lru_cache(maxsize=1)
def _date_and_time(seconds: int) -> str:
    """Cached, since formatting it for each of a run's timestamps would be a tenth of the run."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def seconds_since(timestamp: str) -> float:
    """For what began under an earlier process, whose monotonic clock is gone."""
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def make_private_folder(folder: Path) -> None:
    """Create a folder for its owner alone. One that exists keeps the access that it has."""
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
        if sys.platform == "win32":  # Python ignores the mode there before 3.11.10 and 3.12.4.
            from benchgate.platform.windows_access import restrict_to_owner

            restrict_to_owner(folder)


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names durable. NTFS journals its own and offers no such call."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def installed(path: str, variable: str | None = None) -> tuple[Path, bool]:
    """Where a thing that is installed once per user is, and whether the variable said so."""
    if named := variable and os.environ.get(variable):
        return Path(named).absolute(), True
    if sys.platform == "win32":
        data = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        data = "~/Library/Application Support"
    else:
        data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    # `Path.expanduser` would raise for an account that has no home.
    return Path(os.path.expanduser(data), "benchgate", path), False  # noqa: PTH111


def kill(pid: int) -> None:
    """End a process at once, if it still exists."""
    with suppress(OSError):
        os.kill(pid, 9)  # SIGKILL; on Windows any such number terminates the process.


def start_detached(command: list[str], folder: Path, env: dict[str, str], timeout_s: float) -> str:
    """Start a program that outlives this one, and return what it says before `announce_ready`."""
    import subprocess

    def start(flags: int) -> "Popen[bytes]":
        return subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            creationflags=flags,
        )

    if sys.platform == "win32":
        # Windows has no fork for `leave_parent`, so a process in between ends in its place.
        command = [sys.executable, "-I", "-S", "-c", _START_AND_EXIT, *command]
        apart = OWN_CONSOLE | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            child = start(apart | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            print(
                "benchgate: this host does not let the server outlive it. Run `benchgate serve` "
                "in a terminal of its own, or runs will end when the host does.",
                file=sys.stderr,
            )
            child = start(apart)
    else:
        child = start(0)
    return _first_words(child, timeout_s)


def _first_words(child: "Popen[bytes]", timeout_s: float) -> str:
    import threading
    from queue import Empty, SimpleQueue

    words: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with child:  # Leaving the block reaps the child, however late it ends.
            said = b""
            while _READY not in said and child.stderr:
                if not (more := os.read(child.stderr.fileno(), 4096)):
                    break
                said += more
            words.put(said.partition(_READY)[0])

    threading.Thread(target=listen, daemon=True).start()
    try:
        return words.get(timeout=timeout_s).decode(errors="replace").strip()
    except Empty:
        return f"it was not ready after {timeout_s:g} s"


def leave_parent() -> None:
    """Stop being a descendant of the starter, since some hosts kill their whole process tree."""
    if sys.platform != "win32" and os.fork():
        os._exit(0)


def announce_ready() -> None:
    """End the wait of `start_detached`, and let go of the pipe that it reads."""
    # Closing it is not enough: a virtual environment's launcher on Windows holds it open too.
    with suppress(OSError):
        os.write(2, _READY)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


def leave_signals_to_the_server() -> None:
    """Leave to the server what a terminal or a supervisor sends to its every process.

    A worker that died of such a signal could not stop its device.
    """
    import signal

    for number in ending_signals():
        # Unlike SIG_IGN, a handler is not inherited: a driver can still end a program of its own.
        signal.signal(number, signal.SIG_IGN if number == signal.SIGINT else lambda *_: None)
        if sys.platform != "win32":
            signal.siginterrupt(number, False)


def ending_signals() -> list[int]:
    """The signals that ask a program to end. Under `nohup`, a closed terminal is not one."""
    import signal

    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


def print_in_utf8() -> None:
    """Windows would give a pipe or a file the local code page, which lacks most letters."""
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def remove_file(path: Path) -> None:
    """Remove a file, if it exists."""
    _despite_readers(lambda: path.unlink(missing_ok=True))


def move_file(path: Path, target: Path) -> None:
    """Rename a file, in place of any that has that name."""
    _despite_readers(lambda: path.replace(target))


def _despite_readers(change: "Callable[[], object]") -> None:
    """Windows neither removes nor renames a file that anyone is reading, even a virus scanner."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            change()
            return
        time.sleep(0.01)
    change()


def code_page() -> str | None:
    """That in which people here save text that is not Unicode. Only Windows has one of its own."""
    import locale

    own = locale.getencoding() if sys.platform == "win32" else None
    return os.environ.get("BENCHGATE_CODE_PAGE") or own


def return_free_memory() -> None:
    """glibc keeps what each thread has freed, and seldom reuses all of it. This takes some ms."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def new_event_loop() -> "AbstractEventLoop":
    """The fastest event loop that this system has."""
    if sys.platform == "win32":
        from benchgate.platform import windows_loop

        return windows_loop.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
