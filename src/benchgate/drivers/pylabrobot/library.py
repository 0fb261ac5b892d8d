"""The one way to PyLabRobot, whose machine packages are moving to `pylabrobot.legacy`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def plr(path: str) -> Any:
    """A module by its path below the package, such as `liquid_handling.errors`, wherever it is."""
    # Both layouts call themselves 0.2.2, so this looks for the feature and not the version.
    moved = not path.startswith(("resources", "io")) and find_spec("pylabrobot.legacy")
    return import_module(f"pylabrobot.{'legacy.' if moved else ''}{path}")
