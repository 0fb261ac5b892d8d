"""The table of operations, with a module for each topic."""

from benchgate.api.operations import (
    administration,
    containers,
    discovery,
    fleet,
    plans,
    runs,
    safety,
)
from benchgate.api.operations.entry import Operation

__all__ = ["OPERATIONS", "Operation"]

OPERATIONS = {
    operation.name: operation
    for topic in (discovery, runs, containers, plans, safety, fleet, administration)
    for operation in topic.ENTRIES
}
