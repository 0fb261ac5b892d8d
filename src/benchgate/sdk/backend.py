"""What a driver can run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from benchgate.model.manifest import Mode


@dataclass(frozen=True, kw_only=True)
class Backend:
    """One instrument or simulator behind a driver: a row in the table of drivers."""

    name: str
    instrument: str
    tested_against: str
    """What the tests run it on. Claim a physical instrument only if it has run on one."""
    mode: Mode = "hardware"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """An example of the device's `settings` in `lab.toml`, enough to construct the driver."""
    requires: str = ""
    """What must be installed besides, as `pip` takes it."""
    remarks: str = ""
