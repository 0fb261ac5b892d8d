"""A deck from the settings: its sites, what fits on each, and what it starts with."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchgate.drivers.pylabrobot.definitions import kind_of, library_types, type_among
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.settings import Carrier, DeckSettings, Handoff
from benchgate.sdk import Invalid, LabwareType, Placement, Site, suggestion

_DECKS = {"starlet": "STARLetDeck", "star": "STARDeck"}
_FIT_MM = 3.0
"""How far labware's footprint may differ from its holder's."""


class Layout:
    """A PyLabRobot deck with every holder empty. Raises `Invalid`."""

    def __init__(self, settings: DeckSettings) -> None:
        self._resources = plr("resources")
        self.file = None if settings.deck in _DECKS else Path(settings.deck).absolute()
        self.deck = self._read(self.file) if self.file else self._bare(settings.deck)
        self.types = dict(library_types())
        self.labware: dict[str, Placement] = {}
        """What the deck's file has on it."""
        self._builders: dict[str, Callable[[str], Any]] = {}
        for name, carrier in settings.carriers.items():
            self._mount(name, carrier)
        for resource in list(_labware_on(self.deck)):
            self._adopt(resource)
        holders = [r for r in self.deck.get_all_children() if self._is_level_holder(r)]
        self.sites = [site for holder in holders if (site := self._site(holder)).accepts]
        if not self.sites:
            raise Invalid("settings", "carriers", message="the deck has no site for labware")
        self.holders = {_site_name(holder): holder for holder in holders}
        self.handoffs = {
            (device_id, handoff.site): self._handoff_holder(device_id, handoff)
            for device_id, handoff in settings.handoffs.items()
        }

    def build(self, type_id: str, name: str) -> Any:
        """A new resource of one of `types`, with no lid."""
        resource = (self._builders.get(type_id) or getattr(self._resources, type_id))(name)
        _take_lid(resource)
        return resource

    def build_lid(self, type_id: str, name: str) -> Any | None:
        """A lid for a type of plate, if PyLabRobot knows its measurements."""
        try:
            plate = getattr(self._resources, type_id)(name, with_lid=True)
        except (AttributeError, NotImplementedError, TypeError):
            return None
        return _take_lid(plate)

    def _bare(self, model: str) -> Any:
        return getattr(self._resources, _DECKS[model])()

    def _read(self, file: Path) -> Any:
        try:
            deck = self._resources.Deck.load_from_json_file(str(file))
        except OSError as error:
            message = f"it is not {' or '.join(_DECKS)}, and as a file: {error.strerror}"
            raise Invalid("settings", "deck", message=message) from None
        except Exception as error:
            message = f"PyLabRobot cannot read {file.name}: {type(error).__name__}: {error!s:.200}"
            raise Invalid("settings", "deck", message=message) from None
        if not isinstance(deck, self._resources.Deck):
            raise Invalid("settings", "deck", message=f"{file.name} does not hold a deck")
        return deck

    def _mount(self, name: str, carrier: Carrier) -> None:
        path = ("settings", "carriers", name)
        known = {
            model: build
            for model, build in vars(self._resources).items()
            if getattr(build, "__module__", "").endswith("_carriers")
        }
        if carrier.type not in known:
            message = f"PyLabRobot has no such carrier.{suggestion(carrier.type, known)}"
            raise Invalid(*path, "type", message=message.removesuffix("."), value=carrier.type)
        try:
            self.deck.assign_child_resource(known[carrier.type](name), rails=carrier.rails)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise Invalid(*path, message=str(error).removesuffix(".")) from None

    def _adopt(self, resource: Any) -> None:
        """Take labware off the deck, and keep it as a type and a placement."""
        if any(vars(resource.get_absolute_rotation()).get(axis, 0) % 360 for axis in "xyz"):
            raise Invalid("settings", "deck", message=f"{resource.name} is rotated")
        parent, location, lid = resource.parent, resource.location, _take_lid(resource)
        resource.unassign()
        type_id = type_among(self.types, resource).type_id
        if type_id not in library_types():
            self._builders[type_id] = partial(_copy_of, resource.serialize())
        is_holder = self._is_level_holder(parent)
        if not (is_holder and parent.get_default_child_location(resource) == location):
            size = (resource.get_size_x(), resource.get_size_y(), 0)
            stand = self._resources.ResourceHolder(f"{resource.name}-site", *size)
            parent.assign_child_resource(stand, location=location)
            parent = stand
        self.labware[resource.name] = Placement(
            type=type_id, site=_site_name(parent), lid="closed" if lid else None
        )

    def _is_level_holder(self, resource: Any) -> bool:
        return (
            isinstance(resource, self._resources.ResourceHolder)
            and not resource.children
            and not resource.get_absolute_rotation().z % 360
        )

    def _site(self, holder: Any) -> Site:
        name = _site_name(holder)
        own = [each.type for each in self.labware.values() if each.site == name]
        if own and not isinstance(holder.parent, self._resources.Carrier):
            return Site(name, tuple(own))  # How other labware would sit there is not known.
        fitting = (type_id for type_id, each in self.types.items() if self._fits(each, holder))
        return Site(name, tuple(dict.fromkeys((*own, *fitting))))

    def _fits(self, kind: LabwareType, holder: Any) -> bool:
        return (
            (kind.kind == "plate") == isinstance(holder, self._resources.PlateHolder)
            and abs((kind.length_mm or 0) - holder.get_size_x()) <= _FIT_MM
            and abs((kind.width_mm or 0) - holder.get_size_y()) <= _FIT_MM
        )

    def _handoff_holder(self, device_id: str, handoff: Handoff) -> Any:
        holder = self._resources.ResourceHolder(f"{device_id}/{handoff.site}", 0, 0, 0)
        corner = self._resources.Coordinate(handoff.x_mm, handoff.y_mm, handoff.z_mm)
        self.deck.assign_child_resource(holder, location=corner)
        return holder


def _labware_on(resource: Any) -> Iterator[Any]:
    for child in resource.children:
        if kind_of(child) is None:
            yield from _labware_on(child)
        elif child.model != "hamilton_teaching_tip_rack":
            yield child


def _take_lid(resource: Any) -> Any | None:
    if lid := getattr(resource, "lid", None):
        lid.unassign()
    return lid


def _site_name(holder: Any) -> str:
    """A carrier's positions count from 1 at the front, as they are printed on it."""
    positions = getattr(holder.parent, "sites", {})
    number = next((index + 1 for index, each in positions.items() if each is holder), None)
    return str(holder.name) if number is None else f"{holder.parent.name}-{number}"


def _copy_of(saved: dict[str, Any], name: str) -> Any:
    """A resource from its serialized form, with a new name: a deck allows each only once."""
    children = [
        child | {"name": f"{name}_{index}", "parent_name": name}
        for index, child in enumerate(saved["children"])
    ]
    renamed = saved | {"name": name, "children": children}
    if "ordering" in saved:
        names = {
            old["name"]: new["name"] for old, new in zip(saved["children"], children, strict=True)
        }
        renamed["ordering"] = {well: names[old] for well, old in saved["ordering"].items()}
    return plr("resources").Resource.deserialize(renamed)
