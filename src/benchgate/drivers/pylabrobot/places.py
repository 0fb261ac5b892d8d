"""Wells as a gantry head sees them: which of them its channels can be in at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from benchgate.sdk import Containers, Invalid, Labware, Spot, extent, well_named, wells_of

CHANNEL_PITCH_MM = 9.0
"""The closest that two neighbouring channels can come."""
_SLACK_MM = 0.01


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    """One well or tip spot. `Places` makes only one for each, so they compare by identity."""

    labware: Labware
    well: str
    container_id: str
    row: int
    column: int

    @property
    def order(self) -> tuple[str, int, int, int]:
        """Sorts wells so that neighbours suit neighbouring channels: A, C, E... on 384 wells."""
        pitch_mm = self.labware.type.row_pitch_mm or CHANNEL_PITCH_MM
        stride = ceil((CHANNEL_PITCH_MM - _SLACK_MM) / pitch_mm)
        return self.labware.name, self.column, self.row % stride, self.row


class Places:
    """Finds the wells that one request names, each only once however often it is named."""

    def __init__(self, containers: Containers) -> None:
        self._containers = containers
        self._written: dict[tuple[str, str], Place] = {}
        self._by_id: dict[str, Place] = {}

    def find(self, labware: str, well: str, *path: str | int) -> Place:
        """Raises `Invalid`, at `path`, for a well that the labware does not have."""
        if (place := self._written.get((labware, well))) is None:
            spot = self._containers.find(labware)
            kind = spot.labware.type
            if (name := well_named(kind, well)) is None:
                message = f"{spot.labware.name} has no well {well[:20]!r}, only {extent(kind)}"
                raise Invalid(*path, message=message, value=well[:20])
            if spot.well not in (None, name):
                raise Invalid(*path, message=f"{labware!r} names another well than {well!r}")
            container_id = Spot(spot.labware, name).container_id
            place = Place(spot.labware, name, container_id, *wells_of(kind)[name])
            place = self._written[labware, well] = self._by_id.setdefault(container_id, place)
        return place

    def column(self, labware: str, wells: Sequence[str], field: str) -> list[Place]:
        """Wells for channel 1 onwards. Raises `Invalid` unless one stroke reaches them all."""
        places = [self.find(labware, well, field, index) for index, well in enumerate(wells)]
        group: ChannelGroup = {}
        for channel, place in enumerate(places):
            if why := obstacle(group, channel, place):
                raise Invalid(field, channel, message=f"{place.well} {why}", value=wells[channel])
            group[channel] = place
        return places


ChannelGroup = dict[int, Place]
"""Where each channel that takes part in one stroke of the head is. Channels count from 0."""


def obstacle(group: ChannelGroup, channel: int, place: Place) -> str | None:
    """Why a channel cannot join a group, if it cannot.

    The channels share one X position and cannot pass each other, and an idle one between two
    others takes up room as well.
    """
    kind = place.labware.type
    if group and all(other is place for other in group.values()):
        if kind.channels_per_well == 1:
            return "is used twice, and takes one channel at a time"
        has_neighbour = channel - 1 in group or channel + 1 in group
        if len(group) >= kind.channels_per_well or not has_neighbour:
            return f"takes at most {kind.channels_per_well} neighbouring channels"
        return None
    if len(set(group.values())) < len(group) or place in group.values():
        return "cannot be reached while channels share a well"
    return next(_clashes(group, channel, place), None)


def _clashes(group: ChannelGroup, channel: int, place: Place) -> Iterator[str]:
    pitch_mm = place.labware.type.row_pitch_mm or CHANNEL_PITCH_MM
    for other_channel, other in group.items():
        gap_mm = (place.row - other.row) * pitch_mm / (channel - other_channel)
        if other.labware.labware_id != place.labware.labware_id or other.column != place.column:
            yield f"is not in the column of {other.well}; transfer_many takes any wells"
        elif gap_mm < 0:
            yield f"is behind {other.well}: list the wells from the back row to the front"
        elif gap_mm < CHANNEL_PITCH_MM - _SLACK_MM:
            yield f"is too close to {other.well}: channels are {CHANNEL_PITCH_MM:g} mm apart"
