"""The labware offsets that a lab has measured with the Opentrons app's Labware Position Check."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from benchgate.drivers.opentrons.robot.errors import Refused
from benchgate.drivers.opentrons.robot.link import Link

LISTING_S = 60
"""An OT-2 is slow to list its past runs."""


class Offset(NamedTuple):
    uri: str
    """The labware's `namespace/load_name/version`."""
    slot: str | None
    """None if it holds for every slot."""
    request: dict[str, Any]
    """As a new run takes it."""


def measured(link: Link) -> list[Offset]:
    """The latest for each labware and place. Older releases keep them only with their runs."""
    if store := link.find("/labwareOffsets", timeout_s=LISTING_S):
        found = [each for each in store["data"] if each["locationSequence"] != "anyLocation"]
        place = "locationSequence"
    else:
        runs = link.get("/runs", timeout_s=LISTING_S)["data"]
        found = [each for run in runs for each in run.get("labwareOffsets", ())]
        place = "location"
    latest = {
        (each["definitionUri"], str(each[place])): each
        for each in sorted(found, key=lambda each: each["createdAt"])
    }
    return [
        Offset(
            each["definitionUri"],
            next(_slots(each[place]), None),
            {name: each[name] for name in ("definitionUri", place, "vector")},
        )
        for each in latest.values()
    ]


def _slots(place: Any) -> Iterator[str]:
    for part in place if isinstance(place, list) else [place]:
        if "slotName" in part:
            yield part["slotName"]
        elif area := part.get("addressableAreaName"):
            yield area if area.isdigit() else area[-2:]  # Such as temperatureModuleV2D1.


def no_offset(what: str) -> Refused:
    return Refused(
        f"The robot has no labware offset for {what}. Measure one with the Labware Position Check "
        'of the Opentrons app, or set labware_offsets = "none" in lab.toml.',
        code="precondition_unmet",
        precondition="labware_offset",
    )
