"""The table of operations, gathered from the module of each topic."""

from benchgate.api import administration, containers, discovery, fleet, plans, records, runs, safety

OPERATIONS = {
    operation.name: operation
    for topic in (discovery, runs, containers, plans, records, safety, fleet, administration)
    for operation in topic.ENTRIES
}
