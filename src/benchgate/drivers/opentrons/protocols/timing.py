"""A rough time for a protocol. The figures are assumed: none was measured on a robot."""

from collections.abc import Iterable

from benchgate.drivers.opentrons.protocols.commands import Command
from benchgate.drivers.opentrons.protocols.modules import delay_s, module_of, stages

ROOM_C = 25

_TRAVEL_S = 2.0
_SECONDS = {"home": 10, "pickUpTip": 5, "dropTip": 5, "dropTipInPlace": 3, "touchTip": 3}
_SECONDS |= {"moveLabware": 20, "thermocycler/openLid": 20, "thermocycler/closeLid": 20}
_SECONDS |= {"THERMOCYCLER_OPEN": 20, "THERMOCYCLER_CLOSE": 20, "TOUCH_TIP": 3, "MOVE_TO": 1}
_BLOCK_C_PER_S = 2.0
_OTHER_C_PER_S = 0.1


def duration_s(commands: Iterable[Command]) -> float:
    """It leaves out the pauses, which last as long as the operator takes."""
    total_s, celsius, last = 0.0, dict[object, float](), None
    for command in commands:
        params, kind = command.params, command.legacy_kind or command.kind
        total_s += _SECONDS.get(kind, 0) + (delay_s(command) or 0)
        if params.get("flowRate"):
            total_s += params.get("volume", 0) / params["flowRate"]
        if place := params.get("addressableAreaName") or params.get("wellName"):
            place = (params.get("labwareId"), place)
            total_s, last = total_s + _TRAVEL_S * (place != last), place
        for stage in stages(command):
            total_s += stage.hold_s
            if stage.quantity != "speed":
                module = module_of(command)
                fast = "thermocycler" in kind.lower() and stage.quantity == "temperature"
                change = abs(stage.value - celsius.get((module, stage.quantity), ROOM_C))
                total_s += change / (_BLOCK_C_PER_S if fast else _OTHER_C_PER_S)
                celsius[module, stage.quantity] = stage.value
    return total_s
