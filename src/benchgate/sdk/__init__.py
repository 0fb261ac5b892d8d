"""Everything that a driver imports."""

from benchgate import liquid
from benchgate.model.amounts import STROKE_VOLUME
from benchgate.model.ledger.declared import Container, SetsLid, Transfers
from benchgate.model.ledger.effects import (
    DiscardLiquid,
    DiscardTip,
    Effect,
    Incubate,
    MoveLabware,
    MoveTip,
    RefillTips,
    SetLid,
    Transfer,
    Unbooked,
)
from benchgate.model.ledger.grid import compress, extent, well_named, wells_of
from benchgate.model.ledger.labware import Labware, Spot, Tip, Well, exact, spelled
from benchgate.model.ledger.labware_type import (
    Area,
    Footprint,
    LabwareKind,
    LabwareType,
    Site,
    TipShape,
    WellShape,
)
from benchgate.model.ledger.levels import few_levels, trough_dead_ul
from benchgate.model.ledger.statements import LABWARE_NAME, Contents, Load, Placement
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.manifest import Identified, Mode, OpenSetting, Prerequisite, Resource, Survey
from benchgate.model.protocols import (
    Parameters,
    Protocol,
    ProtocolLabware,
    ProtocolMove,
    ProtocolPreview,
)
from benchgate.model.redaction import without_folders
from benchgate.model.refusal import suggestion
from benchgate.model.schema import inlined
from benchgate.model.steps import SLOWEST_HEALTHY, InstrumentLog, Setting, Step
from benchgate.model.units import concentration_ratio
from benchgate.platform import installed, now
from benchgate.sdk.backend import Backend
from benchgate.sdk.containers import Containers
from benchgate.sdk.declarations import capability, interlock, tool
from benchgate.sdk.driver import Driver
from benchgate.sdk.markers import Limit, Quantity, Unit
from benchgate.sdk.protocols import ReadsProtocols, RunsProtocols
from benchgate.sdk.run import Run
from benchgate.sdk.settings import Table, invalid_under
from benchgate.sdk.signals import Cancelled, Failed, Interrupted, Invalid, NotStopped, Unknown

__all__ = [
    "LABWARE_NAME",
    "SLOWEST_HEALTHY",
    "STROKE_VOLUME",
    "Area",
    "Backend",
    "Cancelled",
    "Container",
    "Containers",
    "Contents",
    "DiscardLiquid",
    "DiscardTip",
    "Driver",
    "Effect",
    "Failed",
    "Footprint",
    "Identified",
    "Incubate",
    "InstrumentLog",
    "Interrupted",
    "Invalid",
    "Labware",
    "LabwareKind",
    "LabwareType",
    "Limit",
    "Load",
    "Mode",
    "MoveLabware",
    "MoveTip",
    "NotStopped",
    "OpenSetting",
    "Parameters",
    "Placement",
    "Prerequisite",
    "Protocol",
    "ProtocolLabware",
    "ProtocolMove",
    "ProtocolPreview",
    "Quantity",
    "ReadsProtocols",
    "RefillTips",
    "Resource",
    "Run",
    "RunsProtocols",
    "SetLid",
    "SetsLid",
    "Setting",
    "Site",
    "Spot",
    "Step",
    "Survey",
    "Table",
    "Tip",
    "TipShape",
    "Transfer",
    "Transfers",
    "Unbooked",
    "Unit",
    "Unknown",
    "Unmet",
    "Well",
    "WellShape",
    "capability",
    "compress",
    "concentration_ratio",
    "exact",
    "extent",
    "few_levels",
    "inlined",
    "installed",
    "interlock",
    "invalid_under",
    "liquid",
    "now",
    "spelled",
    "suggestion",
    "tool",
    "trough_dead_ul",
    "well_named",
    "wells_of",
    "without_folders",
]
