"""Looking for what a driver needs to have installed. It takes no worker, and remembers nothing."""

import os

from benchgate.model.manifest import Manifest
from benchgate.platform import installed


def missing_prerequisite(manifest: Manifest) -> str | None:
    """Which prerequisite is missing as of now, and how to get it."""
    for needed in manifest.prerequisites:
        path, variable_set = installed(needed.path, needed.variable)
        if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises if it may not look.
            return needed.absence(variable_set=variable_set)
    return None
