"""Everything that a driver imports."""

from benchgate.model.steps import Step
from benchgate.sdk.declarations import capability, interlock
from benchgate.sdk.driver import Driver
from benchgate.sdk.markers import Limit, Unit
from benchgate.sdk.run import Run
from benchgate.sdk.signals import Cancelled, Failed, Interrupted, Invalid, Unknown

__all__ = [
    "Cancelled",
    "Driver",
    "Failed",
    "Interrupted",
    "Invalid",
    "Limit",
    "Run",
    "Step",
    "Unit",
    "Unknown",
    "capability",
    "interlock",
]
