"""The machine and the disk that the figures were measured on."""

import os
import platform
import re
from contextlib import closing, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from bench.timing import timed
from benchgate.journal.format import migrate
from benchgate.journal.sqlite import connect


def description(folder: Path) -> str:
    """Exits if the folder is in memory, where a sync costs nothing."""
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    file_system = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
    if file_system in ("tmpfs", "ramfs"):
        raise SystemExit(f"{folder} is on {file_system}. Run the benchmark from a real disk.")
    return (
        f"{_processor()}, {os.cpu_count()} cores, {file_system}, {platform.system()}, Python "
        f"{platform.python_version()}, mcp {version('mcp')}. Load average at the start: "
        f"{psutil.getloadavg()[0]:.1f}."
    )


def synced_commit_s(folder: Path) -> float:
    """The median time to append and sync one small entry, with the journal's own settings."""
    path, numbers = folder / "commits.sqlite", count(1)
    migrate(path)
    with closing(connect(path)) as journal:
        journal.execute("DELETE FROM log")
        append = "INSERT INTO log VALUES (?, '', '[]')"
        return median(timed(lambda: journal.execute(append, (next(numbers),)), 1500)())


def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.processor() or platform.machine()
