"""Kinds of labware, their shapes, and the sites that hold them."""

from typing import Annotated, Literal

from msgspec import Meta, field

from benchgate.model.data import Record

LabwareKind = Literal["plate", "tube", "trough", "tip_rack", "head"]
TIP_KINDS = ("tip_rack", "head")
Lid = Literal["open", "closed", "sealed"]
Holding = Literal["empty", "liquid"]

Label = Annotated[str, Meta(min_length=1, max_length=128)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]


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
    levels: tuple[tuple[Amount, Amount], ...] = ()
    """Rising pairs of a height in mm and the uL below it, if the shape inside is known."""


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
    rows: Annotated[int, Meta(ge=1, le=384)] = 1
    columns: Annotated[int, Meta(ge=1, le=48)] = 1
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

    def label(self, state: Lid | Holding) -> str:
        return self.labels.get(state, state)


class Site(Record, frozen=True, omit_defaults=True):
    """A place on a device for one piece of labware. It `accepts` these kinds or types, or any."""

    name: Label
    accepts: tuple[str, ...] = ()

    def takes(self, labware_type: LabwareType) -> bool:
        names = (labware_type.kind, labware_type.type_id)
        return not self.accepts or any(name in self.accepts for name in names)


class Deck(Record, frozen=True):
    """Where a device can hold labware. With no sites, it holds any number by name alone."""

    physical: bool
    sites: dict[str, Site] = field(default_factory=dict)
