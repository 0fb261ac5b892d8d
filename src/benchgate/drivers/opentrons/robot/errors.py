"""How a request to a robot goes wrong. A driver may let any of these end its run."""

import re

from benchgate.drivers.opentrons.robot.reports import Command
from benchgate.sdk import Failed, Unknown

_BEFORE_ANY_EFFECT = re.compile(
    r"Invalid\w+|\w+(NotLoaded|DoesNotExist|NotAttached|NotAllowed|NotOpen|NotSupported)\w*"
    r"|\w+(IsOccupied|IsNotTipRack|IsTipRack|RestrictedByHeaterShaker|NotReadyToAspirate)Error"
    r"|CannotPerformModuleAction|NoTarget\w+SetError|MustHomeError|tipPhysicallyMissing"
)
"""The errors that the engine raises before it has moved liquid, a tip or labware."""


class Refused(Failed):
    """The robot did not do it, and never will. No liquid, tip or labware has moved."""


class Unreachable(Refused):
    """No connection could be made, so nothing was sent."""

    default_code = "backend_unavailable"


class Faulted(Unknown):
    """The robot began a command and reports that it failed. It may have done a part."""


class ReplyLost(Unknown):
    """A request may have reached the robot, and no answer says what came of it."""


def failure_of(command: Command) -> Refused | Faulted:
    """The error for a command that has ended without succeeding."""
    kind, detail = (command.error.kind, command.error.detail) if command.error else ("", "")
    details = {"command_id": command.id, "command_type": command.type, "error_type": kind}
    if not command.started_at:
        return Refused(f"The robot was stopped before it began {command.type}.", **details)
    if command.type.startswith("load") or _BEFORE_ANY_EFFECT.fullmatch(kind):
        return Refused(f"The robot refused {command.type}: {detail or kind}", **details)
    return Faulted(f"The robot failed during {command.type}: {detail or kind}", **details)
