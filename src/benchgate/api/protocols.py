"""A lab's existing protocols: checking one from a file, loading for it, and reviewing it."""

from typing import Annotated

from msgspec import Meta, field

from benchgate.api.containers import Amended
from benchgate.api.operation import Note, Nothing, Operation
from benchgate.model.data import Name, Record
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.statements import MAX_ITEMS, Load
from benchgate.model.protocols import Parameters, Protocol, ProtocolPreview, Sha256
from benchgate.model.refusal import Error
from benchgate.model.run import ExecutionRequest


class CheckProtocol(Record, frozen=True):
    device_id: str
    protocol: Protocol | Name
    """Its files, or the name of one in the lab's folder."""
    parameters: Parameters = field(default_factory=dict)


class ProtocolCheck(ProtocolPreview, frozen=True, kw_only=True):
    ok: bool
    """Whether it can run, once `loading` has been done."""
    sha256: str
    physical_execution: bool
    blockers: list[Error]
    request: ExecutionRequest | None
    """What runs it, unless that is the plan of `plan_steps`."""
    preview_id: str
    """For `load_for_protocol` if there is `loading`, and otherwise for submitting `request`."""


class LabProtocols(Record, frozen=True):
    names: list[str]
    device_ids: list[str]
    """The devices that can read protocols."""


class LoadForProtocol(Record, frozen=True):
    loading: Annotated[tuple[Load, ...], Meta(min_length=1, max_length=MAX_ITEMS)]
    labware_types: Annotated[tuple[LabwareType, ...], Meta(max_length=MAX_ITEMS)] = ()
    note: Note | None = None
    preview_id: Name | None = None
    """That of the check. The list is refused unless it is that check's, on the same deck."""


class ReviewProtocol(Record, frozen=True):
    device_id: str
    sha256: Sha256
    withdraw: bool = False
    note: Note | None = None


class ProtocolReview(Record, frozen=True):
    device_id: str
    sha256: str
    reviewed: bool


ENTRIES = (
    Operation(
        "list_lab_protocols",
        Nothing,
        LabProtocols,
        "viewer",
        "reads",
        "List the protocols in the lab's folder, and the devices that take protocols.",
        tool=False,
    ),
    Operation(
        "check_protocol",
        CheckProtocol,
        ProtocolCheck,
        "operator",
        "repeatable",
        "Hand in a protocol's files, and rehearse it. Gives its problems, moves and loading list, "
        "and the request that runs exactly these files. Nothing moves.",
    ),
    Operation(
        "load_for_protocol",
        LoadForProtocol,
        Amended,
        "operator",
        "acts",
        "Say that a protocol's loading list has been put on the deck, with its custom labware.",
    ),
    Operation(
        "review_protocol",
        ReviewProtocol,
        ProtocolReview,
        "operator",
        "repeatable",
        "Record your review of one version of a protocol, without which it does not run on "
        "hardware, or withdraw it, which cancels its run and pauses a plan that has its steps.",
    ),
)
