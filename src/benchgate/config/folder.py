"""Where a lab keeps its files. Standard library only: the relay imports it."""

import os
from pathlib import Path

from benchgate.platform import make_private_folder


class ConfigError(Exception):
    """A lab that cannot be served as it stands. The message names the file, key and cause."""


class LabFolder:
    """A lab: `lab.toml`, its own drivers, and `.benchgate/` for state."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(root):
            raise ConfigError(f"This needs the lab's folder, and {root} is a URL.")
        # An MCP host's settings pass through no shell that would expand a `~`.
        self.root = Path(os.path.expanduser(root)).resolve()  # noqa: PTH111 - Path's raises.
        self.lab_file = self.root / "lab.toml"
        self.state = self.root / ".benchgate"
        self.server_file = self.state / "server.json"
        self.server_lock = self.state / "server.lock"
        self.last_port = self.state / "port"
        self.journal = self.state / "journal.sqlite"
        self.attachments = self.state / "attachments"
        self.log = self.state / "server.log"
        self.manifests = self.state / "manifests.json"
        self.latches = self.state / "latches"
        self.pending_stops = self.state / "pending-stops"
        self.locks = self.state / "locks"

    def require_lab_file(self) -> None:
        if not self.lab_file.is_file():
            raise ConfigError(
                f"There is no lab.toml in {self.root}. Name a lab with --lab DIR, or make one "
                "with `benchgate init DIR --demo`."
            )

    def make_state(self) -> None:
        """Create the state folders, for their owner alone."""
        self.require_lab_file()
        make_private_folder(self.state)
        for folder in (self.latches, self.locks):
            folder.mkdir(mode=0o700, exist_ok=True)

    def device_lock(self, device_id: str) -> Path:
        return self.locks / file_name(device_id)

    def driver_files(self, driver: str) -> Path:
        return self.state / "drivers" / file_name(driver)


def file_name(device_id: str) -> str:
    """A name that is legal and distinct on every file system, even for a device called COM1."""
    from hashlib import sha256

    return sha256(device_id.encode()).hexdigest()[:32]
