"""Making PyLabRobot's picture of the deck agree with the ledger's, before each run.

PyLabRobot leaves its trackers wrong after a refusal, an error or a cancellation, and knows nothing
of what an operator does. So they are read once, when a lab's own deck is first opened. After that
they are only a copy, which is overwritten.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchgate.drivers.handling.heads import head_of
from benchgate.drivers.pylabrobot.definitions import items_of, type_among
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.profile import PlrLabware
from benchgate.sdk import (
    Containers,
    Contents,
    Labware,
    LabwareType,
    Placement,
    Spot,
    Survey,
    Well,
    wells_of,
)


class DeckSync(ABC):
    def __init__(self, handler: Any) -> None:
        self._handler = handler
        self._items: dict[str, Any] = {}
        self._revisions: dict[str, int] = {}

    def load(self, containers: Containers) -> None:
        arranged = self._arrange(containers)
        self._revisions = {i: r for i, r in self._revisions.items() if i in arranged}
        self._items = {i: r for i, r in self._items.items() if i.partition("/")[0] in arranged}
        for labware_id, resource in arranged.items():
            labware = containers.find(labware_id).labware
            if self._revisions.get(labware_id) != labware.revision:
                self._load_wells(labware, containers.wells(labware), resource)
        self._load_head(containers.wells(head_of(containers)), self._handler.head)
        if head96 := containers.holder(("name", str(containers.device_id), "head96")):
            channels = containers.wells(containers.find(head96).labware)
            self._load_head(channels, self._handler.head96)

    def invalidate(self) -> None:
        """Have the next `load` write every tracker, whether or not the ledger has moved on."""
        self._revisions.clear()

    def item(self, container_id: str) -> Any:
        """The well, tip spot, trough or tube."""
        return self._items[container_id]

    @abstractmethod
    def _arrange(self, containers: Containers) -> dict[str, Any]:
        """Put labware where the ledger has it, and give each piece's resource by its id."""

    def _load_wells(self, labware: Labware, wells: dict[str, Well], resource: Any) -> None:
        loaded = self._revisions.get(labware.labware_id, 0)
        for (name, well), item in zip(wells.items(), items_of(resource), strict=True):
            if well.revision <= loaded:
                continue
            self._items[Spot(labware, name).container_id] = item
            if labware.type.kind != "tip_rack":
                item.tracker.set_volume(float(well.volume_ul))
            elif not item.tracker.is_disabled:
                item.tracker.rollback()
                if not well.tip or well.doubt:
                    item.tracker.clear()
                elif not item.tracker.has_tip:
                    item.tracker.add_tip(item.make_tip())
        self._revisions[labware.labware_id] = labware.revision

    def _load_head(self, channels: dict[str, Well], trackers: dict[int, Any]) -> None:
        """PyLabRobot numbers the channels of a 96 head as the ledger does, down each column."""
        for tracker, channel in zip(trackers.values(), channels.values(), strict=False):
            tracker.clear()
            if channel.tip:
                # A tip that outlives its run can only be discarded, and for that any model will do.
                origin = self._items.get(channel.tip.origin or "")
                tip = origin.make_tip() if origin else plr("resources").hamilton_tip_1000uL("tip")
                tip.tracker.set_volume(float(channel.volume_ul))
                tracker.add_tip(tip, origin)


class NamedDeckSync(DeckSync):
    """For a deck that a lab's own code lays out: its resources stay, and are known by name."""

    def __init__(self, handler: Any, survey: Survey) -> None:
        super().__init__(handler)
        types = {each.type_id: each for each in survey.labware_types}
        self._types = {name: types[placed.type] for name, placed in survey.labware.items()}

    def has(self, labware: Labware) -> bool:
        return self._types.get(labware.name) == labware.type

    def _arrange(self, containers: Containers) -> dict[str, Any]:
        arranged = {}
        for labware in filter(self.has, containers.deck()):
            resource = arranged[labware.labware_id] = self._handler.deck.get_resource(labware.name)
            if labware.position.lid == "open" and getattr(resource, "lid", None):
                resource.lid.unassign()
        return arranged


class LayoutDeckSync(DeckSync):
    """For a deck of our own: labware comes, goes and moves as the ledger says, named by its id."""

    def __init__(self, handler: Any, layout: Layout, device_id: str) -> None:
        super().__init__(handler)
        self._layout = layout
        self._holders = {(device_id, n): h for n, h in layout.holders.items()} | layout.handoffs
        self._built: dict[str, Any] = {}
        self._built_as: dict[str, LabwareType] = {}
        self._lids: dict[str, Any] = {}

    def holder(self, device_id: str, site: str) -> Any:
        return self._holders[device_id, site]

    def plate(self, labware_id: str) -> Any:
        return self._built[labware_id]

    def lid(self, labware_id: str) -> Any:
        return self._lids[labware_id]

    def _arrange(self, containers: Containers) -> dict[str, Any]:
        for arm in self._handler._resource_pickups:
            self._handler._resource_pickups[arm] = None  # A move that was cut short leaves one.
        parents: dict[str, tuple[Any, Any]] = {}  # By name: each resource, and what it stands on.
        built, lids = {}, {}
        in_reach = self._in_reach(containers)
        for labware in in_reach:
            name, position, type_id = labware.labware_id, labware.position, labware.type.type_id
            plate = built[name] = self._resource_for(labware)
            parents[name] = (plate, self._holders[str(position.device_id), str(position.site)])
            under_lid = self._holders.get(position.lid_at) if position.lid_at else None
            has_lid = position.lid == "closed" or under_lid
            if has_lid and (lid := self._lids.get(name) or self._layout.build_lid(type_id, name)):
                lids[name], parents[lid.name] = lid, (lid, under_lid or plate)
        for resource in (*self._lids.values(), *self._built.values()):
            wanted, parent = parents.get(resource.name, (None, None))
            if resource.parent and (wanted is not resource or resource.parent is not parent):
                resource.unassign()
        for resource, parent in parents.values():
            if resource.parent is None:
                parent.assign_child_resource(resource)
        self._built, self._lids = built, lids
        self._built_as = {labware.labware_id: labware.type for labware in in_reach}
        return built

    def _resource_for(self, labware: Labware) -> Any:
        name = labware.labware_id
        if self._built_as.get(name) == labware.type:
            return self._built[name]
        self._revisions.pop(name, None)
        return self._layout.build_as(labware.type, name)

    def _in_reach(self, containers: Containers) -> list[Labware]:
        devices = dict.fromkeys(device_id for device_id, _ in self._holders)
        return [
            labware
            for device_id in devices
            for labware in containers.deck(device_id)
            if (device_id, labware.position.site) in self._holders
            and self._layout.can_build(labware.type)
        ]


def survey_of(deck: Any, declared: Sequence[PlrLabware]) -> Survey:
    """A lab's own deck as it stands after its setup, for the ledger to start from.

    Raises `ValueError` if the deck is not as its profile says.
    """
    types: dict[str, LabwareType] = {}
    placements = {}
    for labware in declared:
        if not deck.has_resource(labware.name):
            raise ValueError(f"the deck has no {labware.name}, which the profile declares")
        resource = deck.get_resource(labware.name)
        kind = type_among(types, resource)
        if kind.kind != labware.kind:
            raise ValueError(f"{labware.name} is a {kind.kind}, and declared as a {labware.kind}")
        lid = "closed" if getattr(resource, "lid", None) else None
        placements[labware.name] = Placement(
            type=kind.type_id, wells=_contents(kind, resource), lid=lid
        )
    return Survey(tuple(types.values()), placements)


def _contents(kind: LabwareType, resource: Any) -> dict[str, Contents]:
    """The wells that differ from new labware's, which is empty or full of tips."""
    alike: defaultdict[Contents, list[str]] = defaultdict(list)
    for name, item in zip(wells_of(kind), items_of(resource), strict=True):
        if kind.kind == "tip_rack":
            if not item.tracker.has_tip:
                alike[Contents(tip=False)].append(name)
        elif volume_ul := item.tracker.get_used_volume():
            alike[Contents(volume_ul=volume_ul)].append(name)
    return {",".join(names): contents for contents, names in alike.items()}
