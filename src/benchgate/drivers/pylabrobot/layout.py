"""A deck from the settings: its sites, what fits on each, and where labware on them stands."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from benchgate.drivers.pylabrobot import holders
from benchgate.drivers.pylabrobot.deck_file import contents_of, copy_of, read_deck
from benchgate.drivers.pylabrobot.definitions import items_of, library_types, type_among
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.settings import DeckSettings
from benchgate.drivers.pylabrobot.well_shapes import plate_of
from benchgate.sdk import Area, Containers, Invalid, Labware, LabwareType, Placement, Site, Unmet

Point = tuple[float, float, float]

UNMEASURED_LID_MM = 5.0
"""What a lid or a cap is taken to add to a height, if PyLabRobot does not know."""

_DECKS = {"starlet": "STARLetDeck", "star": "STARDeck"}
_HOLLOW = ("Carrier", "ResourceHolder", "Trash", "Well", "TipSpot")
"""PyLabRobot's classes whose sizes are of a space, and not of a body."""


class Solid(NamedTuple):
    """Something that stands on the deck."""

    name: str
    top_mm: float
    area: Area
    rack_at_mm: float | None = None
    """The underside of a rack, whose top is that of its tips."""


class Layout:
    """A PyLabRobot deck with every holder empty. Raises `Invalid`.

    Its answers do not depend on what a run has put on that deck, so `prepare` may ask at any time.
    Whether a module is still, or has unlocked its plate, is checked by the server and not here.
    """

    def __init__(self, settings: DeckSettings) -> None:
        self._resources = plr("resources")
        model = _DECKS.get(settings.deck, "")
        self.file = None if model else Path(settings.deck).absolute()
        self.deck = read_deck(self.file) if self.file else getattr(self._resources, model)()
        # It measures every well that is put down, only to log what the planner refuses anyway.
        if warn_of_height := getattr(self.deck, "_check_safe_z_height", None):
            self.deck.deregister_did_assign_resource_callback(warn_of_height)
        self.left_side_panel = settings.left_side_panel_installed
        self.types = dict(library_types())
        self.labware: dict[str, Placement] = {}
        """What the deck's file has on it."""
        self.findings: list[str] = []
        """What the file has that the ledger cannot hold. It stays on the deck, as an obstacle."""
        self._builders: dict[str, Callable[[str], Any]] = {}
        self._lid_builders: dict[str, Callable[[str], Any]] = {}
        self._skirtless: set[str] = set()
        self._specimens: dict[object, Any] = {}
        self._corners: dict[object, Point] = {}
        self.lid_of = cache(lambda type_id: self.build_lid(type_id, "lid"))
        """A lid to take measurements from, or None."""
        self.tips_top_mm = cache(self._tips_top_mm)
        """Above the underside of a type of rack."""
        for name, carrier in settings.carriers.items():
            holders.mount_carrier(self.deck, name, carrier)
        for resource, obstacle in list(contents_of(self.deck)):
            if obstacle:
                self.findings.append(
                    f"{resource.name} of the deck is not in the ledger: {obstacle}"
                )
            else:
                self._adopt(resource)
        free = filter(holders.is_free_and_level, self.deck.get_all_children())
        self.holders = {holders.site_name(holder): holder for holder in free}
        for site, magnet in settings.magnets.items():
            self.holders[site] = holders.mount_magnet(self.holders, site, magnet)
        self._fixtures = [(each.name, self._top_of(each)) for each in self.deck.children]
        hollow = tuple(getattr(self._resources, name) for name in _HOLLOW)
        self._solids = [
            Solid(each.name, each.get_location_wrt(self.deck, z="t").z, self._area(each))
            for each in self.deck.get_all_children()
            if not isinstance(each, hollow)
        ]
        self.handoffs = {
            (device_id, handoff.site): holders.mount_handoff(self.deck, device_id, handoff)
            for device_id, handoff in settings.handoffs.items()
        }
        self.modules = [place for place in self.handoffs if self._is_module(place, settings)]
        """The hand-offs that are over the deck, where the channels can reach a plate too."""
        sites = (self._site(name, name in settings.magnets) for name in self.holders)
        # Magnets come last, since labware that is given no site takes the first that is free.
        self.sites = sorted((site for site in sites if site.accepts), key=lambda site: site.magnet)
        if not self.sites:
            raise Invalid("settings", "carriers", message="the deck has no site for labware")
        self.sites += [
            Site(site, device_id=device_id, area=self._area(self.handoffs[device_id, site]))
            for device_id, site in self.modules
        ]

    def origin(self, labware: Labware) -> Point:
        """Its left, front, bottom corner on the deck's axes, in mm. Raises `Unmet`."""
        kind, position = labware.type, labware.position
        if not self.can_build(kind):
            message = f"{labware.address} is a {kind.type_id}, which PyLabRobot lacks"
            raise Unmet("container_type", message)
        if (holder := self.holder(position.device_id, position.site)) is None:
            raise Unmet(
                "site_exists",
                f"{labware.address} is at {position.site}, which the deck no longer has. An "
                "operator must say where it is, with move_labware",
            )
        return self.corner(kind, holder)

    def obstacles(self, containers: Containers) -> list[tuple[str, float]]:
        """The name and the top, in mm, of all that stands on the deck. Raises `Unmet`."""
        return [*self._fixtures, *((e.name, e.top_mm) for _, e in self._standing(containers))]

    def solids(self, containers: Containers) -> list[Solid]:
        """As `obstacles`, without the room that PyLabRobot leaves over carriers and tip racks."""
        found = list(self._solids)
        for kind, each in self._standing(containers):
            if each.rack_at_mm is None:
                found.append(each)
            else:
                found.append(each._replace(top_mm=each.rack_at_mm + self.tips_top_mm(kind.type_id)))
        return found

    def holder(self, device_id: str | None, site: str | None) -> Any | None:
        """For a hand-off, or else for a site of this deck."""
        return self.handoffs.get((device_id or "", site or "")) or self.holders.get(site or "")

    def corner(self, kind: LabwareType, holder: Any) -> Point:
        """The `origin` that labware of some type would have on a holder. Raises `Unmet`."""
        shape = (kind.type_id, kind.rows, kind.columns, kind.row_pitch_mm, kind.well)
        if (holder.name, shape) not in self._corners:
            if shape not in self._specimens:
                self._specimens[shape] = self.build_as(kind, "specimen")
            if (seat := holders.seat_of(holder, self._specimens[shape])) is None:
                message = f"a {kind.type_id} does not fit on {holders.site_name(holder)}"
                raise Unmet("container_type", message)
            x_mm, y_mm, z_mm = holder.get_location_wrt(self.deck) + seat
            self._corners[holder.name, shape] = (x_mm, y_mm, z_mm)
        return self._corners[holder.name, shape]

    def can_build(self, kind: LabwareType) -> bool:
        return kind.type_id in self.types or (kind.kind == "plate" and kind.well is not None)

    def build_as(self, kind: LabwareType, name: str) -> Any:
        """A new resource of a type that it `can_build`, with no lid."""
        if kind.well and kind.type_id not in self.types:
            return plate_of(kind, kind.well, name)
        return self.build(kind.type_id, name)

    def build(self, type_id: str, name: str) -> Any:
        """A new resource of one of `types`, with no lid."""
        resource = (self._builders.get(type_id) or getattr(self._resources, type_id))(name)
        _take_lid(resource)
        return resource

    def build_lid(self, type_id: str, name: str) -> Any | None:
        """A lid for a type of plate, if PyLabRobot or the deck's file has its measurements."""
        if build := self._lid_builders.get(type_id):
            return build(f"{name}_lid")
        if type_id not in library_types():
            return None
        try:
            plate = getattr(self._resources, type_id)(name, with_lid=True)
        except (NotImplementedError, TypeError):
            return None
        return _take_lid(plate)

    def _standing(self, containers: Containers) -> Iterator[tuple[LabwareType, Solid]]:
        here = containers.device_id
        for device_id in dict.fromkeys([here, *(each for each, _ in self.modules)]):
            for labware in containers.deck(device_id):
                name = labware.name if device_id == here else labware.address
                yield from ((labware.type, each) for each in self._parts(labware, name, here))

    def _tips_top_mm(self, type_id: str) -> float:
        spot = items_of(self.build(type_id, "specimen"))[0]
        return float(spot.location.z + spot.make_tip().total_tip_length)

    def _parts(self, labware: Labware, name: str, here: str | None) -> Iterator[Solid]:
        """While a move is in doubt, it counts at both ends."""
        kind, doubt = labware.type, labware.doubt
        if not self.can_build(kind):
            return
        for place in (labware.position, *([doubt.if_completed] if doubt else ())):
            lid = self.lid_of(kind.type_id) if place.lid == "closed" or place.lid_at else None
            lid_mm = lid.get_size_z() if lid else UNMEASURED_LID_MM
            on_deck = place.device_id == here or (place.device_id, place.site) in self.modules
            if on_deck and (holder := self.holder(place.device_id, place.site)):
                rim_mm = kind.well.floor_mm + kind.well.depth_mm if kind.well else 0
                x_mm, y_mm, z_mm = self.corner(kind, holder)
                top_mm = z_mm + max(kind.height_mm or 0, rim_mm)
                area = Area(x_mm, y_mm, kind.length_mm or 0, kind.width_mm or 0)
                yield Solid(name, round(top_mm, 3), area, z_mm if kind.holds_tips else None)
                if place.lid == "closed":
                    nested_mm = lid.nesting_z_height if lid else 0
                    yield Solid(f"the lid of {name}", round(top_mm + lid_mm - nested_mm, 3), area)
            if place.lid_at and place.lid_at[0] == here and (holder := self.holder(*place.lid_at)):
                base = holder.get_location_wrt(self.deck) + holder.child_location
                yield Solid(f"the lid of {name}", round(base.z + lid_mm, 3), self._area(holder))

    def _top_of(self, fixture: Any) -> float:
        parts = (fixture, *fixture.get_all_children())
        return float(max(part.get_location_wrt(self.deck, z="t").z for part in parts))

    def _adopt(self, resource: Any) -> None:
        """Take labware off the deck, and keep it as a type and a placement."""
        if resource.name in ("head", "head96"):
            raise Invalid("settings", "deck", message=f"{resource.name} is the name of a head")
        parent, location, lid = resource.parent, resource.location, _take_lid(resource)
        resource.unassign()
        type_id = type_among(self.types, resource).type_id
        if type_id not in library_types():
            self._builders[type_id] = partial(copy_of, resource.serialize())
        if lid:
            self._lid_builders[type_id] = partial(copy_of, lid.serialize())
        if getattr(resource, "plate_type", "skirted") != "skirted":
            self._skirtless.add(type_id)
        if not (
            holders.is_free_and_level(parent) and holders.seat_of(parent, resource) == location
        ):
            size_mm = (resource.get_size_x(), resource.get_size_y())
            parent = holders.stand_on(parent, f"{resource.name}-site", size_mm, location)
        self.labware[resource.name] = Placement(
            type=type_id,
            site=holders.site_name(parent),
            lid="closed" if lid else None,
            barcode=resource.barcode.data if resource.barcode else None,
        )

    def _is_module(self, place: tuple[str, str], settings: DeckSettings) -> bool:
        """A module takes the place of any sites beneath it."""
        path, module = ("settings", "handoffs", place[0]), self.handoffs[place]
        if not holders.is_over(self.deck, module):
            if not settings.gripper:
                raise Invalid(*path, message="a hand-off beside the deck needs gripper = true")
            return False
        used = {each.site: name for name, each in self.labware.items()} | dict(settings.magnets)
        for site, holder in list(self.holders.items()):
            if holders.overlap(self.deck, module, holder):
                if site in used:
                    raise Invalid(*path, message=f"it is over {site}, which holds {used[site]}")
                del self.holders[site]
        return True

    def _site(self, name: str, named_as_magnet: bool) -> Site:
        holder = self.holders[name]
        magnet = named_as_magnet or any(map(holders.is_magnetic, (holder, holder.parent)))
        own = [each.type for each in self.labware.values() if each.site == name]
        adapter = holders.is_adapter(holder)
        if own and not (adapter or isinstance(holder.parent, self._resources.Carrier)):
            # How other labware would sit there is not known.
            return Site(name, tuple(own), magnet, area=self._area(holder))
        for_plates = adapter or isinstance(holder, self._resources.PlateHolder)
        footprint = holders.footprint_of(holder)
        fitting = (
            type_id
            for type_id, each in self.types.items()
            if (each.kind == "plate") == for_plates and footprint.fits(each)
            if adapter or type_id not in self._skirtless
        )
        accepts = tuple(dict.fromkeys((*own, *fitting)))
        return Site(
            name, accepts, magnet, footprint if for_plates else None, area=self._area(holder)
        )

    def _area(self, holder: Any) -> Area:
        corner = holder.get_location_wrt(self.deck)
        return Area(corner.x, corner.y, holder.get_size_x(), holder.get_size_y())


def _take_lid(resource: Any) -> Any | None:
    if lid := getattr(resource, "lid", None):
        lid.unassign()
    return lid
