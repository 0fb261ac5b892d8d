"""A pipette as a protocol uses it: its nozzles, which of them have tips, and where it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchgate.drivers.opentrons.protocols.actions import OUTSIDE, Place
from benchgate.drivers.opentrons.protocols.deck import PITCH_MM, Item, Offset

_ROWS = "ABCDEFGH"


class InWell(NamedTuple):
    item: Item
    well: str
    shift: Offset
    height_mm: float | None
    """Above the well's bottom. It is None at the liquid's surface."""
    entry: Offset | None = None
    """The shift with which the tip passed the rim, if it has moved sideways since."""

    def reached_from(self, start: "InWell | Place") -> "InWell":
        """A move within a well is straight, so the wall keeps the tip in the well it entered."""
        if not isinstance(start, InWell) or (start.item, start.well) != (self.item, self.well):
            return self
        rim_mm = self.item.depth_mm(self.well)
        from_mm, to_mm = start.height_mm or 0, self.height_mm or 0
        if to_mm >= rim_mm:
            return self
        if from_mm < rim_mm:
            return self._replace(entry=start.entry or start.shift)
        part = (from_mm - rim_mm) / (from_mm - to_mm)
        x, y = (a + (b - a) * part for a, b in zip(start.shift, self.shift, strict=True))
        return self._replace(entry=(x, y))


@dataclass
class Pipette:
    name: str
    mount: str
    tips: list[str] = field(default_factory=list)
    """The channels that have one."""
    at: InWell | Place = OUTSIDE
    lifted: bool = False
    """Whether it has been raised clear of all labware since it last moved."""
    nozzles: list[str] = field(init=False)
    """Those that are in use, down each column in turn."""
    _primary: str = "A1"

    def __post_init__(self) -> None:
        self.configure({"style": "ALL"})

    def configure(self, layout: Mapping[str, Any]) -> None:
        rows = range(8 if "multi" in self.name or "96" in self.name else 1)
        columns = range(12 if "96" in self.name else 1)
        style, self._primary = layout["style"], layout.get("primaryNozzle") or "A1"
        row, column = _position(self._primary)
        if style == "QUADRANT":
            corners = (
                layout.get(c) or self._primary for c in ("backLeftNozzle", "frontRightNozzle")
            )
            (top, left), (bottom, right) = map(_position, corners)
            rows, columns = range(top, bottom + 1), range(left, right + 1)
        if style in ("SINGLE", "ROW"):
            rows = range(row, row + 1)
        if style in ("SINGLE", "COLUMN"):
            columns = range(column, column + 1)
        self.nozzles = [str(c * len(_ROWS) + r + 1) for c in columns for r in rows]

    def lift(self) -> None:
        """Straight up. Any height from the rim upwards is booked alike."""
        self.lifted = True
        if isinstance(at := self.at, InWell):
            self.at = InWell(at.item, at.well, at.shift, at.item.depth_mm(at.well))

    def places(self, channels: Iterable[str]) -> dict[str, Place]:
        """Where each of these channels is now."""
        if not isinstance(at := self.at, InWell):
            return dict.fromkeys(channels, at)
        row, column = map(float, _position(self._primary))
        (top, left), (bottom, right) = _at(self.nozzles[0]), _at(self.nozzles[-1])
        across, down = at.item.centres(at.well)
        if down:
            row, column = (top + bottom) / 2, (left + right) / 2 if across else left
        positions = ((channel, *_at(channel)) for channel in channels)
        tips = {n: ((c - column) * PITCH_MM, (row - r) * PITCH_MM) for n, r, c in positions}
        return at.item.under(at.well, tips, at.entry or at.shift)


def _at(channel: str) -> tuple[int, int]:
    column, row = divmod(int(channel) - 1, len(_ROWS))
    return row, column


def _position(nozzle: str) -> tuple[int, int]:
    return _ROWS.index(nozzle[0]), int(nozzle[1:]) - 1
