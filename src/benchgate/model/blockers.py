"""What stands in the way of work, and what would clear it.

These are data. Each interface words a remedy in its own way: as a command, a button or a tool call.
"""

from msgspec import field

from benchgate.model.data import JsonObject, Record
from benchgate.model.refusal import Error, Refusal

DEVICE_REMEDIES = ("enable_device", "reset_device", "restart_worker")
"""The remedies whose target is a device."""


class Remedy(Record, frozen=True, omit_defaults=True):
    """The operation that puts something right. A refusal has it as `details.remedy`."""

    operation: str
    target: str | None = None
    """The id of the device, run, plan or approval to call it on."""
    arguments: dict[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    """The parameters whose values only the operator knows."""


def resolving(run_id: str) -> Remedy:
    return Remedy("resolve_execution", run_id, needs=("outcome", "note"))


class OperatorTask(Record, frozen=True, omit_defaults=True):
    """One thing that an operator must do. Without a remedy, it is done at the bench."""

    text: str
    remedy: Remedy | None = None


class Blocker(Record, frozen=True):
    """A reason why work that is otherwise valid cannot start now."""

    code: str
    message: str
    details: JsonObject = field(default_factory=dict)
    remedy: Remedy | None = None
    live_run_id: str | None = None
    """The run whose end clears it, if that is all that it takes."""
    place_taken: bool = False
    """Whether labware is in the way, which other work may yet move."""
    booked_s: float | None = None
    """If a plan's window is in the way: how long that has its device or its site."""

    @property
    def error(self) -> Error:
        return Blocked(self).error


class Blocked(Refusal):
    """The refusal for a blocker. Whoever can wait reads `blocker`, and not the details."""

    def __init__(self, blocker: Blocker) -> None:
        remedy = {"remedy": blocker.remedy} if blocker.remedy else {}
        super().__init__(blocker.code, blocker.message, **blocker.details, **remedy)
        self.blocker = blocker
