"""Pure pipetting: from moves, a robot's heads and labware geometry to checked strokes.

A driver describes its `Equipment`, has a `Planner` turn a request into steps, and translates each
step's `Stroke` for its robot. Nothing here knows a vendor, or does any I/O.

A request passes through these modules in turn:

- `moves` reads it into single moves, and `order` sorts those into waves that are independent.
- `stamps` gives a rigid head what it can take, and `pipettes` chooses a tip for the rest.
- `packing` arranges each wave in `trips`, for the least robot time, and `supply` finds the tips.
- `trip_writer` or `script` gives `strokes` their order, and `wells` and `heights` check each.
"""

from benchgate.liquid.conditions import check_wells
from benchgate.liquid.equipment import Calibration, Equipment, Head, Point, Technique, invalid
from benchgate.liquid.moves import Move
from benchgate.liquid.planner import Planner, require_free_heads, volumes_in
from benchgate.liquid.script import Instruction, StrokeName
from benchgate.liquid.strokes import Stroke
from benchgate.liquid.trips import Reuse
from benchgate.model.ranges import MAX_MOVES, wells_in
from benchgate.model.refusal import Refusal

__all__ = [
    "MAX_MOVES",
    "Calibration",
    "Equipment",
    "Head",
    "Instruction",
    "Move",
    "Planner",
    "Point",
    "Refusal",
    "Reuse",
    "Stroke",
    "StrokeName",
    "Technique",
    "check_wells",
    "invalid",
    "require_free_heads",
    "volumes_in",
    "wells_in",
]
