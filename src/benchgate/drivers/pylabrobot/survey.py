"""Entering the labware of a lab's own deck in the ledger, as it stands after its setup."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchgate.drivers.pylabrobot.definitions import items_of, type_among
from benchgate.drivers.pylabrobot.profile import PlrLabware
from benchgate.sdk import Contents, LabwareType, Placement, Survey, wells_of


def survey_of(deck: Any, declared: Sequence[PlrLabware]) -> Survey:
    """Raises `ValueError` if the deck is not as its profile says."""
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
