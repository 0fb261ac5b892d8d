"""Moving liquid and tips in a draft, and the checks that come first, which raise `Unmet`."""

from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import (
    ZERO,
    Labware,
    PositionDoubt,
    Share,
    Spot,
    Well,
    WellDoubt,
    exact,
    spelled,
)
from benchgate.model.ledger.unmet import Unmet

if TYPE_CHECKING:
    from benchgate.model.ledger.effects import Effect


def apply(draft: Draft, effect: "Effect") -> "Effect":
    """Call `effect.apply(draft)` instead. This goes once the plans do."""
    return effect.apply(draft)


def certain(labware: Labware) -> Labware:
    """The labware. Raises `Unmet` if its place or its lid is in doubt."""
    if labware.doubt:
        raise _in_doubt(labware.address, labware.doubt)
    return labware


def certain_well(draft: Draft, spot: Spot) -> Well:
    certain(spot.labware)
    if (well := draft.well(spot)).doubt:
        raise _in_doubt(spot.address, well.doubt)
    return well


def certain_wells(draft: Draft, labware: Labware) -> list[Well]:
    wells = draft.wells(certain(labware))
    for name, well in wells.items():
        if well.doubt:
            raise _in_doubt(Spot(labware, name).address, well.doubt)
    return list(wells.values())


def capacity_of(spot: Spot, well: Well) -> Decimal | None:
    if spot.labware.type.holds_tips:
        return well.tip.capacity_ul if well.tip else ZERO
    capacity_ul = spot.labware.type.capacity_ul
    return None if capacity_ul is None else exact(capacity_ul)


def available_in(spot: Spot, well: Well) -> Decimal:
    return max(well.volume_ul - spot.labware.dead_ul, ZERO)


def _in_doubt(address: str, doubt: WellDoubt | PositionDoubt) -> Unmet:
    since = f"step {doubt.step!r} of run {doubt.run_id}" if doubt.run_id else doubt.step
    means = "resolve_execution or set_container" if doubt.run_id else "set_container"
    return Unmet(
        "certain",
        f"{address} is uncertain since {since}. An operator must say what is true, with {means}",
    )


def _open_well(draft: Draft, spot: Spot) -> Well:
    well, labware = certain_well(draft, spot), spot.labware
    if labware.position.lid != "open":
        state = labware.type.label(labware.position.lid)
        raise Unmet("lid", f"the lid of {labware.address} is {state}", value=state)
    if labware.type.kind == "tip_rack":
        raise Unmet("container_type", f"{labware.address} holds tips, not liquid")
    if labware.type.kind == "head" and not well.tip:
        raise Unmet("tip_mounted", f"channel {spot.address} has no tip")
    return well


def _check_available(source: Spot, well: Well, volume: Decimal) -> None:
    if volume > (available := available_in(source, well)):
        has = f"{source.address} has {spelled(available)} uL"
        if dead_ul := source.labware.dead_ul:
            has += f" above its dead volume of {spelled(dead_ul)} uL"
        message = f"{has}, and {spelled(volume)} uL is needed"
        raise Unmet(
            "liquid_present", message, value=float(volume), bound=float(available), unit="uL"
        )


def _check_room(target: Spot, well: Well, volume: Decimal) -> None:
    if (capacity := capacity_of(target, well)) is None:
        raise Unmet("room_available", f"the capacity of {target.address} is not known")
    if volume > (room := max(capacity - well.volume_ul, ZERO)):
        has = f"{target.address} has room for {spelled(room)} uL"
        message = f"{has}, and {spelled(volume)} uL would go in"
        raise Unmet("room_available", message, value=float(volume), bound=float(room), unit="uL")


def check_transfer(draft: Draft, source: Spot, target: Spot, volume: Decimal) -> None:
    giving, taking = _open_well(draft, source), _open_well(draft, target)
    if volume <= 0:
        raise Unmet("volume_positive", "a volume must be more than 0", value=float(volume))
    if source.container_id == target.container_id:
        raise Unmet("distinct_containers", f"{source.address} is both source and target")
    _check_available(source, giving, volume)
    _check_room(target, taking, volume)


def transfer(draft: Draft, source: Spot, target: Spot, volume: Decimal) -> None:
    giving, taking = draft.well(source), draft.well(target)
    # A channel remembers where it drew from, so that history runs from well to well.
    origins = giving.drawn_from or {source.container_id: Decimal(1)}
    total, left = taking.volume_ul + volume, giving.volume_ul - volume
    kept, added = taking.volume_ul / total, volume / total
    samples = mixed(taking.samples, giving.samples, kept, added)
    filled = replace(taking, volume_ul=total, samples=samples)
    if target.labware.type.kind == "head":
        drawn = {
            origin: taking.drawn_from.get(origin, ZERO) * kept + origins.get(origin, ZERO) * added
            for origin in taking.drawn_from | origins
        }
        filled = replace(filled, drawn_from=drawn)
    else:
        _record_flow(draft, "transfer", origins, target.container_id, volume, giving)
    emptied = replace(giving, volume_ul=left) if left else Well(tip=giving.tip)
    draft.put_well(source.labware, str(source.well), emptied)
    draft.put_well(target.labware, str(target.well), filled)


def _record_flow(
    draft: Draft, kind: str, origins: dict[str, Decimal], target: str, volume: Decimal, liquid: Well
) -> None:
    for origin, part in origins.items():
        if origin != target:  # Mixing a well moves nothing.
            data = {"volume_ul": float(exact(volume * part))}
            draft.entries.append(Entry(kind, target, origin, data, tuple(liquid.samples)))


def mixed(
    old: dict[str, Share], new: dict[str, Share], kept: Decimal, added: Decimal
) -> dict[str, Share]:
    """The composition after two liquids are put together, in the given parts of the whole."""
    if not kept or old == new:
        return new

    def blend(first: Decimal | None, second: Decimal | None) -> Decimal | None:
        return None if first is None or second is None else first * kept + second * added

    shares = {}
    for sample_id, known in (old | new).items():
        absent = Share(ZERO, ZERO, known.unit, ZERO)
        first, second = old.get(sample_id, absent), new.get(sample_id, absent)
        # Units are never converted: one sample in two units has no known concentration.
        agree = first.unit == second.unit
        shares[sample_id] = Share(
            fraction=first.fraction * kept + second.fraction * added,
            concentration=blend(first.concentration, second.concentration) if agree else None,
            unit=known.unit if agree else None,
            hidden=blend(first.hidden, second.hidden) if agree else None,
        )
    return shares


def check_has_tip(draft: Draft, spot: Spot) -> None:
    if certain_well(draft, spot).tip is None:
        mounted = spot.labware.type.kind == "head"
        raise Unmet("tip_mounted" if mounted else "tip_available", f"{spot.address} has no tip")


def check_tip_move(draft: Draft, source: Spot, target: Spot) -> None:
    check_has_tip(draft, source)
    if not target.labware.type.holds_tips:
        raise Unmet("container_type", f"{target.address} cannot hold a tip")
    if certain_well(draft, target).tip:
        raise Unmet("channel_free", f"{target.address} already has a tip")
    if draft.well(source).volume_ul:
        raise Unmet("tip_empty", f"the tip on {source.address} still holds liquid")


def move_tip(draft: Draft, source: Spot, target: Spot) -> None:
    tip = draft.well(source).tip
    origin = source.container_id if target.labware.type.kind == "head" else None
    draft.put_well(source.labware, str(source.well), Well())
    draft.put_well(target.labware, str(target.well), Well(tip=tip and replace(tip, origin=origin)))


def discard_tip(draft: Draft, source: Spot) -> None:
    well = draft.well(source)
    _record_flow(draft, "discarded", well.drawn_from, source.container_id, well.volume_ul, well)
    draft.put_well(source.labware, str(source.well), Well())
