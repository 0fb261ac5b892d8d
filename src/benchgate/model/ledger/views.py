"""Containers as callers see them. This is bookkeeping: nothing here was measured."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

from msgspec.structs import asdict

from benchgate.model.data import Record
from benchgate.model.ledger.arithmetic import capacity_of
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import (
    Labware,
    LabwareKind,
    LabwareType,
    Lid,
    Position,
    Spot,
    Well,
)


class SampleView(Record, frozen=True, omit_defaults=True):
    sample_id: str
    fraction: float
    concentration: float | None = None
    unit: str | None = None


class Content(Record, frozen=True, kw_only=True, omit_defaults=True):
    volume_ul: float | None = None
    samples: tuple[SampleView, ...] = ()
    tip: bool | None = None


class WellGroup(Content, frozen=True, kw_only=True, omit_defaults=True):
    """Wells that hold the same. `rest` is all that no other group lists."""

    wells: str
    uncertain: bool = False
    if_completed: Content | None = None


class Doubt(Record, frozen=True):
    """The two states that it may be in: each a `Content` for a well, or a `Position`."""

    run_id: str
    step: str
    before: Any
    if_completed: Any


class LabwareMap(Record, frozen=True, kw_only=True, omit_defaults=True):
    container_id: str
    address: str | None = None
    type_id: str
    kind: LabwareKind
    rows: int
    columns: int
    physical: bool
    site: str | None = None
    lid: Lid
    barcode: str | None = None
    revision: int
    uncertain: bool
    reserved_by: str | None = None
    contents: list[WellGroup]


class ContainerView(Record, frozen=True, kw_only=True):
    container_id: str
    address: str | None
    labware_id: str
    name: str
    well: str | None
    type: LabwareType
    device_id: str | None
    site: str | None
    physical: bool
    barcode: str | None
    loaded_at: str
    lid: Lid
    container_status: str
    sample_status: str
    volume_ul: float
    capacity_ul: float | None
    dead_ul: float
    samples: tuple[SampleView, ...]
    tip: bool | None
    contents: list[WellGroup]
    uncertain: bool
    doubt: Doubt | None
    reserved_by: str | None
    revision: int


class Outcome(Record, frozen=True):
    """A container after a run's effects."""

    container_id: str
    volume_ul: float
    container_status: str
    sample_status: str
    revision: int


def content_of(kind: LabwareType, well: Well) -> Content:
    if kind.kind == "tip_rack":
        return Content(tip=well.tip is not None)
    samples = tuple(
        SampleView(
            sample_id,
            _rounded(share.fraction),
            None if share.concentration is None else _rounded(share.concentration),
            share.unit,
        )
        for sample_id, share in sorted(well.samples.items())
    )
    tip = well.tip is not None if kind.kind == "head" else None
    return Content(volume_ul=float(well.volume_ul), samples=samples, tip=tip)


def groups_of(kind: LabwareType, wells: dict[str, Well], *, whole: bool = True) -> list[WellGroup]:
    """Wells by what they hold. Of a whole plate, the largest group may be left as the `rest`."""
    alike: defaultdict[tuple[Content, Content | None], list[str]] = defaultdict(list)
    # Untouched wells are one object, whose content is worked out once.
    seen: dict[int, tuple[Content, Content | None]] = {}
    for name, well in wells.items():
        if id(well) not in seen:
            after = content_of(kind, well.doubt.if_completed) if well.doubt else None
            seen[id(well)] = content_of(kind, well), after
        alike[seen[id(well)]].append(name)
    largest = max(alike.values(), key=len, default=None)
    groups = []
    for (content, after), names in sorted(alike.items(), key=lambda item: item[1] is largest):
        ranges = compress(kind, names)
        ranges = "rest" if whole and names is largest and "," in ranges else ranges
        groups.append(
            WellGroup(**asdict(content), wells=ranges, uncertain=bool(after), if_completed=after)
        )
    return groups


def map_of(draft: Draft, labware: Labware, reserved_by: str | None = None) -> LabwareMap:
    kind, position = labware.type, labware.position
    contents = groups_of(kind, draft.wells(labware))
    return LabwareMap(
        container_id=labware.labware_id,
        address=draft.address_of(Spot(labware)),
        type_id=kind.type_id,
        kind=kind.kind,
        rows=kind.rows,
        columns=kind.columns,
        physical=labware.physical,
        site=position.site,
        lid=position.lid,
        barcode=labware.barcode,
        revision=labware.revision,
        uncertain=bool(labware.doubt) or any(group.uncertain for group in contents),
        reserved_by=reserved_by,
        contents=contents,
    )


def view_of(draft: Draft, spot: Spot, reserved_by: str | None = None) -> ContainerView:
    """For a whole plate, `volume_ul` is the sum and `contents` has the wells."""
    labware, kind, position = spot.labware, spot.labware.type, spot.labware.position
    wells = {spot.well: draft.well(spot)} if spot.well else draft.wells(labware)
    well = wells[spot.well] if spot.well else None
    content = content_of(kind, well) if well else Content()
    capacity = capacity_of(spot, well) if well else kind.capacity_ul
    volume = sum(each.volume_ul for each in wells.values())
    return ContainerView(
        container_id=spot.container_id,
        address=draft.address_of(spot),
        labware_id=labware.labware_id,
        name=labware.name,
        well=None if kind.single else spot.well,
        type=kind,
        device_id=position.device_id,
        site=position.site,
        physical=labware.physical,
        barcode=labware.barcode,
        loaded_at=labware.loaded_at,
        lid=position.lid,
        container_status=kind.label(position.lid),
        sample_status=kind.label("liquid" if volume else "empty"),
        volume_ul=float(volume),
        capacity_ul=None if capacity is None else float(capacity),
        dead_ul=float(labware.dead_ul),
        samples=content.samples,
        tip=content.tip,
        contents=[] if well else groups_of(kind, wells),
        uncertain=bool(labware.doubt) or any(each.doubt for each in wells.values()),
        doubt=_doubt_of(labware, well),
        reserved_by=reserved_by,
        revision=well.revision if well and not kind.single else labware.revision,
    )


def outcome_of(draft: Draft, container_id: str) -> Outcome:
    view = view_of(draft, draft.find(container_id))
    return Outcome(*(getattr(view, name) for name in Outcome.__struct_fields__))


class Forecast(Record, frozen=True, omit_defaults=True):
    """What a draft would change in one piece of labware."""

    container_id: str
    address: str
    contents: list[WellGroup]
    position: Position | None = None


def forecast_of(draft: Draft) -> list[Forecast]:
    before, forecasts = Draft(draft.base), []
    for labware_id, labware in draft.changed.items():
        old = before.labware(labware_id) or labware
        if before.labware(labware_id):
            wells = {
                name: well
                for name, well in draft.changed_wells.get(labware_id, {}).items()
                if content_of(old.type, well) != content_of(old.type, before.well(Spot(old, name)))
            }
        else:
            wells = draft.wells(labware)
        position = None if labware.position == old.position else labware.position
        if wells or position:
            contents = groups_of(old.type, wells, whole=False)
            forecasts.append(Forecast(labware_id, old.address, contents, position))
    return forecasts


def _doubt_of(labware: Labware, well: Well | None) -> Doubt | None:
    if well and (doubt := well.doubt):
        before, after = (content_of(labware.type, each) for each in (well, doubt.if_completed))
        return Doubt(doubt.run_id, doubt.step, before, after)
    if moved := labware.doubt:
        return Doubt(moved.run_id, moved.step, labware.position, moved.if_completed)
    return None


def _rounded(number: Decimal) -> float:
    return float(f"{number:.12g}")
