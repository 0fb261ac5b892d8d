"""The labware that a script uses: what each piece is, and where it stands."""

from math import dist
from typing import Any

from benchgate.drivers.pylabrobot.definitions import items_of, kind_of, type_of
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.scripts.actions import Item, Point, Spot
from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape
from benchgate.sdk import wells_of

_SLACK_MM = 0.05


class UsedLabware:
    def __init__(self, tape: Tape, deck: Any) -> None:
        self.deck, self._tape = deck, tape
        self._known: dict[str, tuple[Any, Point]] = {}
        """By name: each resource, and where the robot last left it."""
        self._wells: dict[int, str] = {}

    def well(self, resource: Any) -> tuple[str | None, str | None]:
        """The names of a well's labware and of the well. The waste has neither."""
        if isinstance(resource, plr("resources").Trash):
            return None, None
        labware = resource.parent if kind_of(resource.parent) else resource
        return self.name(labware), self._wells[id(resource)]

    def name(self, labware: Any) -> str:
        """It enters the recording when it is first used."""
        name, corner = str(labware.name), tuple(labware.get_location_wrt(self.deck))
        if name not in self._known:
            self._enter(labware, corner)
        known, left_at = self._known[name]
        if known is not labware or dist(corner, left_at) > _SLACK_MM:
            self._tape.refuse(
                f"{name} has been moved or replaced, and not by the gripper. Split the script "
                "there, and tell the ledger between its parts."
            )
        return name

    def carried(self, labware: Any, corner: Point) -> None:
        self._known[labware.name] = (labware, corner)

    def spot(self, corner: Point, labware: Any) -> Spot:
        """With the carrier's position that the middle of the labware would be over, if any."""
        x_mm, y_mm = corner[0] + labware.get_size_x() / 2, corner[1] + labware.get_size_y() / 2
        for carrier in self.deck.children:
            for index, holder in getattr(carrier, "sites", {}).items():
                left_mm, front_mm, _ = holder.get_location_wrt(self.deck)
                across, along = x_mm - left_mm, y_mm - front_mm
                if 0 <= across <= holder.get_size_x() and 0 <= along <= holder.get_size_y():
                    return Spot(corner, carrier.model, self._rails(carrier), index + 1)
        return Spot(corner)

    def _rails(self, carrier: Any) -> int | None:
        numbers = range(-4, getattr(self.deck, "num_rails", -5) + 1)
        starts_mm = {each: self.deck.rails_to_location(each).x for each in numbers}
        return next((n for n, x in starts_mm.items() if abs(x - carrier.location.x) < 1), None)

    def _enter(self, labware: Any, corner: Point) -> None:
        tape, name = self._tape, labware.name
        if not kind_of(labware):
            tape.refuse(f"{name} is not a plate, a tip rack, a trough or a tube.")
        if any(vars(labware.get_absolute_rotation()).get(axis, 0) % 360 for axis in "xyz"):
            tape.refuse(f"{name} is rotated, and the lab's labware never is.")
        kind = type_of(labware, labware.model or name)
        tape.recording.items[name] = Item(kind, self.spot(corner, labware), tape.here())
        self._wells |= zip(map(id, items_of(labware)), wells_of(kind), strict=True)
        self.carried(labware, corner)
