"""Normalising and pooling: from the concentrations in the ledger to the moves of one request."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.effects import Effect
from benchgate.model.readings.quantify import Positive, UnitName, Wells

Volume = Annotated[float, Meta(ge=0.1, le=1e6)]


class _Dosing(Record, frozen=True, kw_only=True, omit_defaults=True):
    device_id: Name
    source: Name
    wells: Wells | None = None
    samples: Name | None = None
    target: Name
    unmeasured: Literal["pause", "skip"] = "pause"
    min_ul: Volume = 1
    g_per_mol: Positive | None = None
    length_bp: Positive | None = None
    options: JsonObject | None = None

    def __post_init__(self) -> None:
        if self.g_per_mol and self.length_bp:
            raise ValueError("give g_per_mol or length_bp, but not both")


class Normalise(_Dosing, frozen=True, kw_only=True, omit_defaults=True):
    target_wells: Wells | None = None
    diluent: Name
    concentration: Positive
    unit: UnitName | None = None
    volume_ul: Volume
    too_dilute: Literal["pause", "skip", "undiluted"] = "pause"
    reuse_tips: Literal["never", "same_source"] | None = None


class Pool(_Dosing, frozen=True, kw_only=True, omit_defaults=True):
    target_well: Name | None = None
    amount: Positive
    unit: UnitName
    max_ul: Volume | None = None
    too_dilute: Literal["pause", "skip", "most"] = "pause"


class Doses(NamedTuple):
    arguments: JsonObject
    """Those of one `transfer_many`."""
    reserve: tuple[Effect, ...]
    """What a rehearsal applies after the arguments, to charge each well its worst case."""
    pending: bool
    """Whether a measurement is still to come, so that the arguments are only a stand-in."""
    remarks: dict[str, str]
    """By source well: why it was left out, or was not given as asked."""
