"""Kinds of labware, their shapes, and the sites that hold them."""

import re
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from benchgate.model.data import Record

LabwareKind = Literal["plate", "tube", "trough", "tip_rack", "head"]
TIP_KINDS = ("tip_rack", "head")
Lid = Literal["open", "closed", "sealed"]
Holding = Literal["empty", "liquid"]

Label = Annotated[str, Meta(min_length=1, max_length=128)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Levels = tuple[tuple[Amount, Amount], ...]

MAX_ROWS, MAX_COLUMNS = 384, 48
_FLAT = re.compile(r"_(fb|fl|flat)(_|$)", re.IGNORECASE)
"""How PyLabRobot and Opentrons mark a flat bottom in the name of a type."""
FIT_MM = 3.0
"""How far labware's footprint may differ from its holder's."""


class WellShape(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Where the wells of some labware are, and what each is like inside."""

    x_mm: Amount
    y_mm: Amount
    """The middle of A1, from the labware's left, front corner."""
    column_pitch_mm: Amount | None = None
    floor_mm: Amount
    """How far the lowest point inside a well is above the labware's underside."""
    depth_mm: Amount
    length_mm: Amount
    width_mm: Amount
    """The opening, from left to right and from front to back."""
    round: bool = False
    levels: Levels = ()
    """Rising pairs of a height in mm and the uL below it, if the shape inside is known.

    They start at (0, 0), and reach the capacity, which a meniscus can put just above the rim.
    """
    thickness_mm: Amount | None = None
    """Of a well's bottom, in a lab's own type: on a pedestal, a plate rests on its wells."""


class TipShape(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A tip, as it is on a channel."""

    length_mm: Amount
    """From its point up to the end of the channel."""
    point_diameter_mm: Amount
    collar_diameter_mm: Amount
    """Its outer diameters at the two ends of that length."""


class LabwareType(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A kind of labware. Volumes are for one well, and what is not known is None."""

    type_id: Label
    kind: LabwareKind
    name: Label | None = None
    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 1
    columns: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)] = 1
    capacity_ul: Amount | None = None
    """The most that a well may hold while it is worked on; for a tip rack, that a tip may."""
    nominal_ul: Amount | None = None
    dead_ul: Amount = 0
    """What cannot be drawn from a well."""
    shape: Label | None = None
    material: Label | None = None
    height_mm: Amount | None = None
    length_mm: Amount | None = None
    width_mm: Amount | None = None
    outer_diameter_mm: Amount | None = None
    row_pitch_mm: Amount | None = None
    """From the middle of one row to the middle of the next."""
    well: WellShape | None = None
    tip: TipShape | None = None
    channels_per_well: Annotated[int, Meta(ge=1, le=384)] = 1
    """How many pipetting channels can be in one well at once, as in a trough."""
    labels: dict[Lid | Holding, Label] = field(default_factory=dict)
    """The lab's own words for the states, in any language."""

    @property
    def single(self) -> bool:
        return self.rows * self.columns == 1

    @property
    def holds_tips(self) -> bool:
        return self.kind in TIP_KINDS

    @property
    def may_narrow(self) -> bool:
        """Whether its wells may have a V or U bottom of unknown size, which deepens the liquid."""
        return not ((self.well and self.well.levels) or _FLAT.search(self.type_id))

    def label(self, state: Lid | Holding) -> str:
        return self.labels.get(state, state)

    def geometry_fault(self) -> str | None:
        """Why no labware can have its `well`, if none can."""
        if (well := self.well) is None:
            return None
        if not (self.length_mm and self.width_mm and self.height_mm):
            return "it needs the type's length_mm, width_mm and height_mm"
        if (self.rows > 1 and not self.row_pitch_mm) or (
            self.columns > 1 and not well.column_pitch_mm
        ):
            return "several rows need row_pitch_mm, and several columns well.column_pitch_mm"
        if not (well.length_mm and well.width_mm and well.depth_mm):
            return "a well needs a length, a width and a depth above 0"
        right_mm = well.x_mm + (self.columns - 1) * (well.column_pitch_mm or 0)
        front_mm = well.y_mm - (self.rows - 1) * (self.row_pitch_mm or 0)
        if right_mm > self.length_mm or front_mm < 0 or well.y_mm > self.width_mm:
            return "some wells are outside the labware. A1 is measured from its left, front corner"
        rising = all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(well.levels))
        if well.levels and not (rising and well.levels[1:] and well.levels[0] == (0, 0)):
            return "levels must start at [0, 0], and rise in both height and volume"
        if well.levels and well.levels[-1][1] < (self.capacity_ul or 0):
            return "its levels do not reach capacity_ul"
        return None

    def without_geometry(self) -> "LabwareType":
        return replace(self, well=None, tip=None) if self.well or self.tip else self


class Footprint(Record, frozen=True, omit_defaults=True):
    """The size of the plates that a site holds, and their wells' pitch if it has holes for them."""

    length_mm: Amount
    width_mm: Amount
    pitch_mm: Amount | None = None

    def fits(self, kind: LabwareType) -> bool:
        pitches = (kind.row_pitch_mm, kind.well and kind.well.column_pitch_mm)
        return (
            abs((kind.length_mm or 0) - self.length_mm) <= FIT_MM
            and abs((kind.width_mm or 0) - self.width_mm) <= FIT_MM
            and (self.pitch_mm is None or pitches == (self.pitch_mm, self.pitch_mm))
        )


class Area(Record, frozen=True):
    """A rectangle on a deck, seen from above, from its left, front corner. It is only drawn."""

    x_mm: float
    y_mm: float
    length_mm: Amount
    width_mm: Amount


class Site(Record, frozen=True, omit_defaults=True):
    """A place on a device for one piece of labware. It `accepts` these kinds or types, or any."""

    name: Label
    accepts: tuple[str, ...] = ()
    magnet: bool = False
    """Whether a plate here stands on a magnet."""
    footprint: Footprint | None = None
    """With this, it also accepts the plates of `lab.toml` that fit and whose wells are known."""
    device_id: Label | None = None
    """Set if the site is that of a module: another device, which stands on this one's deck."""
    area: Area | None = None

    def takes(self, labware_type: LabwareType) -> bool:
        names = (labware_type.kind, labware_type.type_id)
        return not self.accepts or any(name in self.accepts for name in names)


class Deck(Record, frozen=True, omit_defaults=True):
    """Where a device can hold labware. With no sites, it holds any number by name alone."""

    physical: bool
    sites: dict[str, Site] = field(default_factory=dict)
    modules: tuple[tuple[str, str], ...] = ()
    """The device and the site of each module. Labware there can be worked on as if it were here."""
    moves_plates: bool = True
    moves_lids: bool = True
    reaches: tuple[str, ...] | None = None
    """The other devices to which it can move plates, if its driver says."""
