"""Reading the ledger, and the operator's changes to it."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation
from benchgate.model.ledger.statements import Correction, Load, Move, Unload
from benchgate.model.ledger.views import ContainerView

ENTRIES = (
    Operation(
        "list_containers",
        params.ListContainers,
        results.LabwarePage,
        "viewer",
        "reads",
        "List labware with its contents as compact plate maps (A1:H6 is a rectangle of wells). "
        "Volumes are the ledger's bookkeeping, not measurements.",
    ),
    Operation(
        "get_container",
        params.OneContainer,
        ContainerView,
        "viewer",
        "reads",
        "Get labware or one well, by id, barcode or address (DEVICE/LABWARE or "
        "DEVICE/LABWARE/A1). Nothing can use one that is uncertain until an operator corrects it.",
    ),
    Operation(
        "trace_sample",
        params.TraceSample,
        results.Trace,
        "viewer",
        "reads",
        "With container_id: its history, newest first, and upstream where its contents came from. "
        "With sample_id: where the sample went, and the locations that still have it.",
    ),
    Operation(
        "list_transfers",
        params.ListTransfers,
        results.TransferPage,
        "viewer",
        "reads",
        "List every transfer of liquid from well to well, newest first.",
        tool=False,
    ),
    Operation(
        "list_decks",
        params.Nothing,
        results.Decks,
        "viewer",
        "reads",
        "List each device's sites. A device with none holds labware by name alone.",
        tool=False,
    ),
    Operation(
        "list_labware_types",
        params.OneDevice,
        results.LabwareTypes,
        "viewer",
        "reads",
        "List the types of labware that the lab knows, as a device has them.",
        tool=False,
    ),
    Operation(
        "load_labware",
        params.Amendment[Load],
        results.Amended,
        "operator",
        "acts",
        "Put new labware on a device, with its contents. Each load gets a new permanent id.",
        simulated=True,
    ),
    Operation(
        "move_labware",
        params.Amendment[Move],
        results.Amended,
        "operator",
        "acts",
        "Record that labware is now on a device. It also brings back labware that was unloaded.",
        simulated=True,
    ),
    Operation(
        "unload_labware",
        params.Amendment[Unload],
        results.Amended,
        "operator",
        "acts",
        "Take labware off its device, or, given a device's id, all that is on it. Its history "
        "stays.",
        simulated=True,
    ),
    Operation(
        "set_container",
        params.NotedAmendment[Correction],
        results.Amended,
        "operator",
        "acts",
        "Say what a container really holds, or refill tips. What you state is no longer uncertain.",
        simulated=True,
    ),
)
