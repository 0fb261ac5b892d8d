"""Readings."""

from benchgate.api.operation import Operation

ENTRIES: tuple[Operation, ...] = ()
