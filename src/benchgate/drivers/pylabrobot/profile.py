"""A profile: what a lab's own PyLabRobot object can do, with the line of source for each claim.

A `ref` is `FILE:LINE`, or for an operation `FILE:FIRST-LAST`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, get_args

from benchgate.drivers.handling.heads import HEAD
from benchgate.sdk import LABWARE_NAME, Limit

PlrLabwareKind = Literal["plate", "tip_rack", "trough", "tube"]
PlrOperationKind = Literal["transfer", "mix", "transfer_many", "tracked_volumes", "clear_head"]

PIPETTING = ("transfer", "mix", "transfer_many")
MAX_CHANNELS = 96

_TEARDOWNS = ("stop", "teardown", "close", "disconnect", "shutdown")


@dataclass(frozen=True)
class PlrLabware:
    """A resource of the deck that an agent may name."""

    name: str
    kind: PlrLabwareKind
    ref: str


@dataclass(frozen=True)
class PlrOperation:
    """A capability to generate. Its `volume_limit` replaces the profile's."""

    kind: PlrOperationKind
    ref: str
    volume_limit: Limit | None = None


@dataclass(frozen=True)
class PlrStop:
    """A native stop, by its attribute path. It must be safe to send again and again.

    The description says what it does not stop.
    """

    native: str
    ref: str
    description: str


@dataclass(frozen=True, kw_only=True)
class PlrProfile:
    """`handler`, `setup` and `close` are attribute paths from the lab's object."""

    handler: str = ""
    handler_ref: str | None = None
    setup: str = "setup"
    setup_ref: str | None = None
    close: str = "stop"
    close_ref: str | None = None
    channels: int = 0
    channels_ref: str | None = None
    tip_tracking_ref: str | None = None
    volume_tracking_ref: str | None = None
    labware: Sequence[PlrLabware] = ()
    operations: Mapping[str, PlrOperation] = field(default_factory=dict)
    volume_limit: Limit | None = None
    cycles_limit: Limit | None = None
    well_pattern: str = "^[A-P](?:[1-9]|1[0-9]|2[0-4])$"
    stop: PlrStop | None = None
    timeout_ms: float = 120_000
    """The deadline of a transfer, which has four steps. It grows with the number of steps."""
    setup_timeout_ms: float = 120_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "labware", tuple(self.labware))
        object.__setattr__(self, "operations", MappingProxyType(dict(self.operations)))

    def names_of(self, *kinds: str) -> list[str]:
        return [each.name for each in self.labware if each.kind in kinds]

    def limit_of(self, operation: PlrOperation) -> Limit | None:
        return operation.volume_limit or self.volume_limit

    def problems(self) -> Iterator[str]:
        """All that keeps it from being served. Whether its references hold is for the gate."""
        if mistyped := list(self._mistyped()):
            yield from mistyped
            return
        for name in ("handler", "setup", "close"):
            path = getattr(self, name)
            if (path or name != "handler") and not is_attribute_path(path):
                yield f"{name} must be an attribute path, such as `lh.setup`, and is {path!r}"
            if path and not getattr(self, f"{name}_ref"):
                yield f"{name}_ref is missing"
        if type(self.channels) is not int or not 1 <= self.channels <= MAX_CHANNELS:
            yield f"channels must be a whole number from 1 to {MAX_CHANNELS}"
        if not self.channels_ref:
            yield "channels_ref is missing"
        for name in ("timeout_ms", "setup_timeout_ms"):
            if type(value := getattr(self, name)) not in (int, float) or not 0 < value < 1e12:
                yield f"{name} must be a number above 0"
        yield from self._pattern_problems()
        yield from self._labware_problems()
        yield from self._operation_problems()
        yield from self._stop_problems()

    def _mistyped(self) -> Iterator[str]:
        if not all(isinstance(each, PlrLabware) for each in self.labware):
            yield "each item of labware must be a PlrLabware"
        operations = [o for o in self.operations.values() if isinstance(o, PlrOperation)]
        if len(operations) < len(self.operations):
            yield "each value of operations must be a PlrOperation"
        limits = (self.volume_limit, self.cycles_limit, *(o.volume_limit for o in operations))
        if not all(isinstance(limit, Limit | None) for limit in limits):
            yield "volume_limit and cycles_limit must be a Limit"
        if not isinstance(self.stop, PlrStop | None):
            yield "stop must be a PlrStop"

    def _pattern_problems(self) -> Iterator[str]:
        try:
            pattern = re.compile(self.well_pattern).pattern
        except (re.error, TypeError) as error:
            yield f"well_pattern is not a regular expression: {error}"
            return
        if not (pattern.startswith("^") and pattern.endswith("$")):
            yield "well_pattern must be anchored, with ^ and $"

    def _labware_problems(self) -> Iterator[str]:
        for name, count in Counter(each.name for each in self.labware).items():
            if count > 1:
                yield f"labware {name!r} is declared twice"
            if name == HEAD or not (isinstance(name, str) and LABWARE_NAME.fullmatch(name)):
                yield f"labware cannot be named {name!r} in the ledger"
        for each in self.labware:
            if each.kind not in get_args(PlrLabwareKind):
                yield f"the kind of {each.name!r} must be: {', '.join(get_args(PlrLabwareKind))}"

    def _operation_problems(self) -> Iterator[str]:
        if not self.operations:
            yield "operations is empty"
        kinds = {each.kind for each in self.operations.values()}
        for name, each in self.operations.items():
            if each.kind not in get_args(PlrOperationKind):
                yield f"the kind of {name!r} must be: {', '.join(get_args(PlrOperationKind))}"
            elif each.kind in PIPETTING and not self.limit_of(each):
                yield f"{name} needs a volume_limit"
            elif each.kind not in PIPETTING and each.volume_limit:
                yield f"{name} takes no volume, so it has no volume_limit"
        if pipetting := " and ".join(kind for kind in PIPETTING if kind in kinds):
            if not self.tip_tracking_ref:
                yield f"tip_tracking_ref is missing, and {pipetting} cannot do without it"
            if not self.names_of("tip_rack"):
                yield f"labware has no tip_rack for {pipetting}"
        if kinds - {"clear_head"} and not self.names_of("plate", "trough", "tube"):
            yield "labware has no plate, trough or tube"
        if "mix" in kinds and not self.cycles_limit:
            yield "mix needs a cycles_limit"
        if "tracked_volumes" in kinds and not self.volume_tracking_ref:
            yield "volume_tracking_ref is missing, and tracked_volumes cannot do without it"

    def _stop_problems(self) -> Iterator[str]:
        if self.stop is None:
            return
        if not is_attribute_path(self.stop.native):
            yield f"stop must be an attribute path, and is {self.stop.native!r}"
        elif last_name(self.stop.native) in _TEARDOWNS or self.stop.native == self.close:
            yield (
                f"{self.stop.native} is a teardown: it closes the connection and stops no running "
                "command, so it cannot be the stop"
            )
        if not str(self.stop.description or "").strip():
            yield "the description of the stop must say what it does not stop"


def is_attribute_path(path: object) -> bool:
    return isinstance(path, str) and all(part.isidentifier() for part in path.split("."))


def last_name(path: str) -> str:
    return path.rpartition(".")[2]
