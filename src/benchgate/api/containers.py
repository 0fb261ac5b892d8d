"""Reading the ledger, and the operator's changes to it."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, field

from benchgate.api.operation import Cursor, Note, Nothing, Operation, PageSize
from benchgate.model.audit import HistoryEntry
from benchgate.model.data import Record
from benchgate.model.ledger.bound import Phase
from benchgate.model.ledger.labware_type import LabwareType, Site
from benchgate.model.ledger.sample_views import MeasuredView
from benchgate.model.ledger.statements import MAX_ITEMS, Correction, Load, Move, Unload
from benchgate.model.ledger.views import ContainerView, LabwareMap
from benchgate.model.sheets.entering import Entered
from benchgate.model.sheets.sheet import SampleSheet

Item = TypeVar("Item")


class OneContainer(Record, frozen=True):
    container_id: str
    cursor: Cursor | None = None
    attributes: bool = False


class ListContainers(Record, frozen=True):
    device_id: str | None = None
    unloaded: bool = False
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    cursor: Cursor | None = None

    def __post_init__(self) -> None:
        if self.unloaded and self.device_id is not None:
            raise ValueError("unloaded labware is on no device: leave out device_id")


class TraceSample(Record, frozen=True):
    container_id: str | None = None
    sample_id: str | None = None
    limit: PageSize = 30
    cursor: Cursor | None = None

    def __post_init__(self) -> None:
        if (self.container_id is None) == (self.sample_id is None):
            raise ValueError("give one of container_id and sample_id")


class Amendment(Record, Generic[Item], frozen=True):
    """Changes that are made all together or not at all."""

    items: Annotated[tuple[Item, ...], Meta(min_length=1, max_length=MAX_ITEMS)]
    note: Note | None = None


class NotedAmendment(Record, Generic[Item], frozen=True):
    items: Annotated[tuple[Item, ...], Meta(min_length=1, max_length=MAX_ITEMS)]
    note: Note


def with_items(arguments: object) -> object:
    """An amendment's arguments, where a single item may stand in place of `items`."""
    if not isinstance(arguments, dict) or "items" in arguments:
        return arguments
    item = {key: value for key, value in arguments.items() if key != "note"}
    return {"items": [item]} | {key: arguments[key] for key in arguments.keys() - item.keys()}


class ListLabwareTypes(Record, frozen=True):
    device_id: str | None = None
    words: Annotated[str, Meta(max_length=200)] = ""


class ListTransfers(Record, frozen=True):
    limit: PageSize = 100
    cursor: Cursor | None = None


class ImportContents(SampleSheet, frozen=True, kw_only=True):
    note: Note | None = None
    preview_id: str | None = None
    """That of a check. The import is refused unless it would change exactly what that showed."""


class Imported(Entered, frozen=True, kw_only=True):
    skipped_count: int
    applied: bool
    preview_id: str


class LabwarePage(Record, frozen=True):
    labware: list[LabwareMap]
    next_cursor: str | None


class Decks(Record, frozen=True):
    sites: dict[str, list[Site]]
    taken: dict[str, list[str]]
    """The sites that hold labware or a lid."""
    use_labware: list[str]
    """The devices that have a capability which works on containers."""


class LabwareTypes(Record, frozen=True):
    types: list[LabwareType]


class Amended(Record, frozen=True):
    """The first of the labware that changed, and how many did."""

    labware: list[LabwareMap]
    count: int


class SampleLocation(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A sample as `get_container` shows it. A well is listed once for each phase that it is in."""

    container_id: str
    address: str | None
    volume_ul: float
    fraction: float | None
    concentration: float | None
    unit: str | None
    phase: Phase | None = None
    carrier: bool = False
    amount_ul: float | None = None
    amount: float | None = None
    measured: MeasuredView | None = None
    attributes: dict[str, str] | None = None
    uncertain: bool


class TraceLocation(Record, frozen=True, kw_only=True):
    """A well or a tip that has a sample only as a trace."""

    container_id: str
    address: str | None
    uncertain: bool


class Trace(Record, frozen=True, kw_only=True):
    history: list[HistoryEntry]
    upstream: list[HistoryEntry] = field(default_factory=list)
    upstream_complete: bool = True
    locations: list[SampleLocation] = field(default_factory=list)
    trace_locations: list[TraceLocation] = field(default_factory=list)
    next_cursor: str | None
    total: int | None
    """Of `history` on all pages, or null if that is more than 10,000."""


class TransferPage(Record, frozen=True):
    transfers: list[HistoryEntry]
    next_cursor: str | None


ENTRIES = (
    Operation(
        "list_containers",
        ListContainers,
        LabwarePage,
        "viewer",
        "reads",
        "List labware with its contents as plate maps (A1:H6 is a rectangle of wells). "
        "Volumes are bookkeeping, not measurements.",
    ),
    Operation(
        "get_container",
        OneContainer,
        ContainerView,
        "viewer",
        "reads",
        "Get labware, or one well with all its samples, by id, barcode or address "
        "(DEVICE/LABWARE/A1). Only an operator can free an uncertain one.",
    ),
    Operation(
        "trace_sample",
        TraceSample,
        Trace,
        "viewer",
        "reads",
        "With container_id: its history, newest first, and upstream where its contents came from. "
        "With sample_id: where the sample went, and the locations that still have it.",
    ),
    Operation(
        "list_transfers",
        ListTransfers,
        TransferPage,
        "viewer",
        "reads",
        "List every transfer of liquid from well to well, newest first.",
        tool=False,
    ),
    Operation(
        "list_decks",
        Nothing,
        Decks,
        "viewer",
        "reads",
        "List each device's sites. A device with none holds labware by name alone.",
        tool=False,
    ),
    Operation(
        "list_labware_types",
        ListLabwareTypes,
        LabwareTypes,
        "viewer",
        "reads",
        "List the types of labware that the lab knows, as a device has them if one is named. "
        "With words, list those that match them all.",
    ),
    Operation(
        "load_labware",
        Amendment[Load],
        Amended,
        "operator",
        "acts",
        "Put new labware on a device, with its contents. Each load gets a new permanent id.",
        simulated=True,
    ),
    Operation(
        "move_labware",
        Amendment[Move],
        Amended,
        "operator",
        "acts",
        "Record that labware is now on a device. It also brings back labware that was unloaded.",
        simulated=True,
    ),
    Operation(
        "unload_labware",
        Amendment[Unload],
        Amended,
        "operator",
        "acts",
        "Take labware off its device, or, given a device's id, all that is on it. Its history "
        "stays.",
        simulated=True,
    ),
    Operation(
        "set_container",
        NotedAmendment[Correction],
        Amended,
        "operator",
        "acts",
        "Say what a container really holds, or refill tips. What you state is no longer uncertain. "
        "With usable=true, work that fits both of its possible states may use an uncertain well.",
        simulated=True,
    ),
    Operation(
        "check_contents",
        SampleSheet,
        Imported,
        "viewer",
        "reads",
        "Read the text of a sample sheet or plate map, and show what importing it would change.",
        tool=False,
    ),
    Operation(
        "import_contents",
        ImportContents,
        Imported,
        "operator",
        "acts",
        "Say what wells hold with the text of a sample sheet or plate map. With measured=true, its "
        "concentrations are another instrument's measurements.",
        simulated=True,
    ),
)
