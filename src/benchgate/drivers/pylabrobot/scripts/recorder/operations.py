"""Writing down the operations of a STAR's back end, once its simulator has accepted each."""

from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.scripts.actions import Kind, Share
from benchgate.drivers.pylabrobot.scripts.recorder.labware import UsedLabware
from benchgate.drivers.pylabrobot.scripts.recorder.options import options_of, refuse_options
from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape

OPERATIONS = (
    *("pick_up_tips", "drop_tips", "aspirate", "dispense"),
    *("pick_up_tips96", "drop_tips96", "aspirate96", "dispense96"),
    *("pick_up_resource", "move_picked_up_resource", "drop_resource"),
)

_PLATE_GRIP_MM, _LID_GRIP_MM = 9.87, 2.37
"""How far below the top `move_plate` and `move_lid` grip, unless they are told."""

Stated = dict[str, Any]


class Operations:
    """Each method of `OPERATIONS` takes the back end, and the arguments that are not defaults."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._labware = UsedLabware(tape, None)
        self._gripped: Any = None
        """The plate that the gripper holds, or whose lid it holds."""
        self._plates: dict[str, Any] = {}
        """By the name of each lid that has been lifted."""
        self._lifted_after = 0

    def check_sensing(self, stated: Stated) -> None:
        if stated.get("probe_liquid_height"):
            self._tape.refuse(
                "probe_liquid_height reads a sensor, and the recorder would have to invent its "
                "answer. With lld_mode, the robot finds the level by itself."
            )

    def setup(self, backend: Any, stated: Stated) -> None:
        if self._tape.recording.items and backend.deck is not self._labware.deck:
            self._tape.refuse("This sets up a second deck, and a run has one.")
        self._labware.deck = backend.deck

    def pick_up_tips(self, backend: Any, stated: Stated) -> None:
        self._tips("pick_up", stated)

    def drop_tips(self, backend: Any, stated: Stated) -> None:
        self._tips("return", stated)

    def pick_up_tips96(self, backend: Any, stated: Stated) -> None:
        if None in stated["pickup"].tips:
            self._tape.refuse("The 96 head takes only a full rack.")
        self._tips96("pick_up", stated.pop("pickup"), stated)

    def drop_tips96(self, backend: Any, stated: Stated) -> None:
        self._tips96("return", stated.pop("drop"), stated)

    def aspirate(self, backend: Any, stated: Stated) -> None:
        self._liquid("aspirate", backend, stated)

    def dispense(self, backend: Any, stated: Stated) -> None:
        self._liquid("dispense", backend, stated)

    def aspirate96(self, backend: Any, stated: Stated) -> None:
        self._liquid96("aspirate", stated.pop("aspiration"), stated)

    def dispense96(self, backend: Any, stated: Stated) -> None:
        self._liquid96("dispense", stated.pop("dispense"), stated)

    def pick_up_resource(self, backend: Any, stated: Stated) -> None:
        op, resources = stated.pop("pickup"), plr("resources")
        held, is_lid = op.resource, isinstance(op.resource, resources.Lid)
        if is_lid and isinstance(held.parent, resources.Plate):
            self._plates[held.name] = held.parent
        self._gripped = self._plates.get(held.name) if is_lid else held
        if not isinstance(self._gripped, resources.Plate):
            self._tape.refuse(f"{held.name} is not a plate, nor a lid that began on its plate.")
        self._labware.name(self._gripped)
        if abs(op.pickup_distance_from_top - (_LID_GRIP_MM if is_lid else _PLATE_GRIP_MM)) > 1e-6:
            stated["pickup_distance_from_top"] = op.pickup_distance_from_top
        self._check_grip(op, stated)
        self._lifted_after = len(self._tape.recording.actions)

    def move_picked_up_resource(self, backend: Any, stated: Stated) -> None:
        self._tape.problem("The gripper goes straight to a site, with no stop on the way.")

    def drop_resource(self, backend: Any, stated: Stated) -> None:
        op, plate, tape = stated.pop("drop"), self._gripped, self._tape
        self._check_grip(op, stated)
        if len(tape.recording.actions) != self._lifted_after:
            tape.problem("The gripper puts a plate down at once, with nothing done in between.")
        corner = tuple(op.destination)
        to = self._labware.spot(corner, op.resource)
        if op.resource is plate:
            self._labware.carried(plate, corner)
            tape.add("move_plate", item=plate.name, to=to)
        elif op.resource.parent is plate:
            tape.add("open_lid", item=plate.name, to=to)
        else:
            seat = plate.get_location_wrt(backend.deck) + plate.get_lid_location(op.resource)
            if max(map(abs, seat - op.destination)) > 0.1:
                tape.refuse(f"The lid of {plate.name} can only go back on that plate.")
            tape.add("close_lid", item=plate.name)

    def _check_grip(self, op: Any, stated: Stated) -> None:
        if any(op.offset):
            stated["an offset of the gripper"] = op.offset
        if op.direction.name != "FRONT":
            stated["a grip from another side than the front"] = op.direction
        refuse_options(self._tape, stated)

    def _tips(self, kind: Kind, stated: Stated) -> None:
        ops, channels = stated.pop("ops"), stated.pop("use_channels")
        shares = [
            Share(int(channel), *self._labware.well(op.resource))
            for channel, op in zip(channels, ops, strict=True)
        ]
        if any(any(op.offset) for op, share in zip(ops, shares, strict=True) if share.item):
            stated["an offset at a tip rack"] = True
        refuse_options(self._tape, stated)
        if at_racks := tuple(share for share in shares if share.item):
            self._tape.add(kind, shares=at_racks)
        if at_waste := tuple(share for share in shares if not share.item):
            self._tape.add("discard", shares=at_waste)

    def _tips96(self, kind: Kind, op: Any, stated: Stated) -> None:
        to_waste = isinstance(op.resource, plr("resources").Trash)
        if any(op.offset):
            stated["an offset of the 96 head at its tips"] = op.offset
        refuse_options(self._tape, stated)
        spots = [op.resource] * 96 if to_waste else op.resource.get_all_items()
        shares = tuple(Share(c, *self._labware.well(spot)) for c, spot in enumerate(spots))
        self._tape.add("discard" if to_waste else kind, shares=shares, head96=True)

    def _liquid(self, kind: Kind, backend: Any, stated: Stated) -> None:
        ops, channels = stated.pop("ops"), stated.pop("use_channels")
        offsets = [(round(float(op.offset.x), 3), round(float(op.offset.y), 3)) for op in ops]
        usual = offsets == _usual_offsets(backend, ops, channels)
        shares = []
        for index, (channel, op) in enumerate(zip(channels, ops, strict=True)):
            own = {k: v[index] if isinstance(v, list | tuple) else v for k, v in stated.items()}
            options = options_of(self._tape, op, own, draws=kind == "aspirate", head96=False)
            place, offset = self._labware.well(op.resource), None if usual else offsets[index]
            shares.append(Share(int(channel), *place, op.volume, offset, options))
        self._tape.add(kind, shares=tuple(shares))

    def _liquid96(self, kind: Kind, op: Any, stated: Stated) -> None:
        options = options_of(self._tape, op, stated, draws=kind == "aspirate", head96=True)
        if op.offset.x or op.offset.y:
            refuse_options(self._tape, {"a sideways offset of the 96 head": op.offset})
        wells = op.wells if hasattr(op, "wells") else [op.container] * 96
        shares = tuple(
            Share(channel, *self._labware.well(well), op.volume, None, options)
            for channel, well in enumerate(wells)
        )
        self._tape.add(kind, shares=shares, head96=True)


def _usual_offsets(backend: Any, ops: list[Any], channels: list[int]) -> list[Any] | None:
    """Where PyLabRobot puts the channels if it is told nothing, or None if they do not fit."""
    if any(op.resource is not ops[0].resource for op in ops):
        return [(0, 0)] * len(ops)
    spread = plr("liquid_handling.channel_positioning").compute_channel_offsets
    try:
        found = spread(ops[0].resource, len(ops), "wide", backend.get_channel_spacings(channels))
    except (ValueError, plr("liquid_handling.errors").ChannelsDoNotFitError):
        return None
    return [(round(each.x, 3), round(each.y, 3)) for each in found]
