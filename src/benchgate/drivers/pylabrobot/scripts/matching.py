"""Finding a script's labware on the lab's deck, by where it stands and what type it is."""

from math import dist

from msgspec.structs import replace

from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.scripts.actions import Item, Recording, Spot
from benchgate.sdk import Containers, LabwareType, Unmet

_SLACK_MM = 0.15
"""The firmware's positions are in tenths of a millimetre."""


class Match:
    """Labware that the script declares and never uses need not be there."""

    def __init__(self, recording: Recording, layout: Layout, containers: Containers) -> None:
        self._layout, self._containers, self._items = layout, containers, recording.items
        self.names: dict[str, str] = {}
        """By the script's name for each: the ledger's."""
        self.problems: list[str] = []
        """One for each difference."""
        for name, item in recording.items.items():
            if difference := self._difference(name, item):
                self.problems.append(f"{item.at}: {difference}")

    def site_under(self, spot: Spot, kind: LabwareType) -> str | None:
        """The site that the middle of labware of some type would be over."""
        x_mm = spot.corner[0] + (kind.length_mm or 0) / 2
        y_mm = spot.corner[1] + (kind.width_mm or 0) / 2
        for site, holder in self._layout.holders.items():
            left_mm, front_mm, _ = holder.get_location_wrt(self._layout.deck)
            across_mm, along_mm = x_mm - left_mm, y_mm - front_mm
            if 0 <= across_mm <= holder.get_size_x() and 0 <= along_mm <= holder.get_size_y():
                return site
        return None

    def misplaced(self, name: str, spot: Spot, *, lid: bool = False) -> str | None:
        """Why the lab's deck cannot have one of the script's items at a spot, if it cannot."""
        kind, where = self._items[name].type, _described(spot)
        if (site := self.site_under(spot, kind)) is None:
            return (
                f"The script has {name} {where}, where the lab's deck has no site. {_mount(spot)}"
            )
        if lid:
            return None
        try:
            corner = self._layout.corner(self._own(kind) or kind, self._layout.holders[site])
        except Unmet:
            corner = None
        if corner and dist(corner, spot.corner) <= _SLACK_MM:
            return None
        there = f"would stand at {_point(corner)}" if corner else "would not fit"
        return (
            f"The script has {name} {where}, at {_point(spot.corner)}. On the lab's site {site} it "
            f"{there}, so the two differ in the carrier, its rails or a magnet. {_mount(spot)}"
        )

    def _difference(self, name: str, item: Item) -> str | None:
        if (kind := self._own(item.type)) is None:
            return (
                f"{name} is a {item.type.type_id} whose measurements are those of no type that "
                "the lab has. Give the device the script's deck, as a file from deck.save."
            )
        if why := self.misplaced(name, item.spot):
            return why
        site, containers = self.site_under(item.spot, kind), self._containers
        wanted = f"The script has {name}, a {kind.type_id}, at {site}"
        if not (found := containers.holder(("site", str(containers.device_id), str(site)))):
            return f"{wanted}, which is empty. Load one there."
        there = containers.find(found).labware
        if _shape(there.type) != _shape(kind):
            has = f"where the lab has {there.name}, a {there.type.type_id}"
            return f"{wanted}, {has}. Unload that, and load a {kind.type_id} there."
        if there.name in self.names.values():
            return f"{wanted}, where it has had other labware. Split the script between the two."
        self.names[name] = there.name
        return None

    def _own(self, kind: LabwareType) -> LabwareType | None:
        """The lab's type with the same measurements. PyLabRobot has had several names for most."""
        loaded = [each.type for each in self._containers.deck()]
        known = (self._layout.types.get(kind.type_id), *loaded, *self._layout.types.values())
        shape = _shape(kind)
        return next((each for each in known if each and _shape(each) == shape), None)


def _shape(kind: LabwareType) -> object:
    """All that decides where the robot goes, and what a tip holds."""
    well = kind.well and replace(kind.well, levels=(), thickness_mm=None)
    size = (kind.length_mm, kind.width_mm, kind.height_mm, kind.row_pitch_mm)
    return kind.kind, kind.rows, kind.columns, size, well, kind.tip, kind.tip and kind.capacity_ul


def _described(spot: Spot) -> str:
    if spot.carrier is None or spot.rails is None:
        return "on no carrier"
    return f"on position {spot.position} of a {spot.carrier} at rails {spot.rails}"


def _mount(spot: Spot) -> str:
    if spot.carrier is None or spot.rails is None:
        return "Give the device the script's deck, as a file from deck.save."
    carrier = f'{{ type = "{spot.carrier}", rails = {spot.rails} }}'
    return f"The device's settings in lab.toml need the carrier {carrier}."


def _point(corner: tuple[float, float, float]) -> str:
    return "({:.1f}, {:.1f}, {:.1f}) mm".format(*corner)
