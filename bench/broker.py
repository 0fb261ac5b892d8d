"""A real NATS broker on loopback, for the benchmark and the tests."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Self

PROGRAM = (
    shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin") or "nats-server"
)
"""Debian puts it where only root's PATH looks."""


class Broker:
    """It takes a free port, and keeps that and its storage when it is started again."""

    def __init__(self, folder: Path, configuration: str = "") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "nats.conf").write_text(f'ports_file_dir: "."\n{configuration}', encoding="utf-8")
        self.folder = folder
        self.port = -1

    def start(self) -> None:
        options = ["-c", "nats.conf", "-js", "-sd", "data", "-l", "nats.log", "-a", "127.0.0.1"]
        self.process = subprocess.Popen([PROGRAM, *options, f"-p={self.port}"], cwd=self.folder)
        ports = self.folder / f"{Path(PROGRAM).name}_{self.process.pid}.ports"
        while not (ports.exists() and (content := ports.read_bytes())):
            if self.process.poll() is not None:
                raise RuntimeError(f"nats-server did not start. See {self.folder / 'nats.log'}.")
            time.sleep(0.005)
        self.port = int(json.loads(content)["nats"][0].rpartition(":")[2])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
