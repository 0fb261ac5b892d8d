"""The values that a history entry keeps from before and after a change.

A well's values list its own few samples, and name its shared mixtures with their weights. Its
traces are kept in the same way. So an entry is small however many samples the well holds.
"""

from collections.abc import Callable
from decimal import Decimal

from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import Labware, Position, Well
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.mixture import (
    Mixture,
    Share,
    SharedMixture,
    Shares,
    rounded,
    sample_ids,
)
from benchgate.model.ledger.traces import Traces


def well_change(kind: LabwareType, before: Well, after: Well) -> JsonObject:
    return {"before": well_values(kind, before), "after": well_values(kind, after)}


def labware_change(before: Labware, after: Labware) -> JsonObject:
    """Only the values that differ."""
    old, new = labware_values(before), labware_values(after)
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return {"before": {k: old.get(k) for k in changed}, "after": {k: new.get(k) for k in changed}}


def well_values(kind: LabwareType, well: Well) -> JsonObject:
    if not well.doubt:
        return _contents(kind, well) | {"uncertain": False}
    first, *others = (_contents(kind, each) for each in well.outcomes())
    return first | {"uncertain": True, "usable": well.doubt.usable, "or_else": others}


def labware_values(labware: Labware) -> JsonObject:
    doubt = labware.doubt
    values = _place(labware.position) | {"barcode": labware.barcode, "uncertain": bool(doubt)}
    return values | {"or_else": [_place(doubt.if_completed)]} if doubt else values


def in_full(values: JsonObject, shared: Callable[[str], SharedMixture]) -> JsonObject:
    """The values with every sample and trace listed. `shared` gives a shared mixture by its id."""
    values = dict(values)
    if weights := values.pop("mixtures", None):
        own = {each["sample_id"]: _share(each) for each in values["samples"]}
        parts = {shared(name): Decimal(weight) for name, weight in weights.items()}
        values["samples"] = _listed(Mixture(own, parts).flattened())
    traces = {*values.pop("traces", ()), *sample_ids(map(shared, values.pop("trace_sets", ())))}
    if traces := traces.difference(each["sample_id"] for each in values.get("samples") or ()):
        values["traces"] = sorted(traces)
    if values.get("or_else"):
        values["or_else"] = [in_full(each, shared) for each in values["or_else"]]
    return values


def _contents(kind: LabwareType, well: Well) -> JsonObject:
    values: JsonObject = {"tip": well.tip is not None} if kind.holds_tips else {}
    if kind.kind != "tip_rack":
        values |= {"volume_ul": float(well.volume_ul), "samples": _listed(well.samples.own)}
    if parts := well.samples.parts:
        values["mixtures"] = {part.mixture_id: str(weight) for part, weight in parts.items()}
    if well.tip and well.tip.used:
        values["tip_used"] = True
    traces = well.residue and well.residue.beyond(Traces.left_by(well.samples))
    if traces.own:
        values["traces"] = sorted(traces.own)
    if traces.parts:
        values["trace_sets"] = sorted(part.mixture_id for part in traces.parts)
    return values


def _place(position: Position) -> JsonObject:
    values = {key: getattr(position, key) for key in ("name", "device_id", "site", "lid")}
    return values | {"lid_at": list(position.lid_at)} if position.lid_at else values


def _listed(shares: Shares) -> list[JsonObject]:
    """A concentration that only simulated instruments are told is left out."""
    listed = []
    for sample_id, share in shares.items():
        sample: JsonObject = {"sample_id": sample_id, "fraction": rounded(share.fraction)}
        if share.concentration is not None:
            sample["concentration"] = rounded(share.concentration)
        if share.unit:
            sample["unit"] = share.unit
        listed.append(sample)
    return listed


def _share(sample: JsonObject) -> Share:
    known = Decimal(str(sample["concentration"])) if "concentration" in sample else None
    return Share(Decimal(str(sample["fraction"])), known, sample.get("unit"))
