"""Entering a person's statements in a draft. Each function raises `Unmet` for what cannot be so."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import get_args

from msgspec.structs import replace

from benchgate.model.ledger.checks import wells_named
from benchgate.model.ledger.contents import (
    cleaned,
    new_tip,
    with_contents,
    with_usable,
)
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.effects import Transfer
from benchgate.model.ledger.grid import MAX_WELLS, expand, wells_of
from benchgate.model.ledger.labware import Labware, Position, Spot, Well
from benchgate.model.ledger.labware_type import LabwareType, Lid
from benchgate.model.ledger.mixture import Share
from benchgate.model.ledger.places import check_barcode, move, on_magnet, place_for
from benchgate.model.ledger.stated_samples import stated_samples
from benchgate.model.ledger.statements import Contents, Correction, Filling, Load, Move, Sample
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.ledger.values import labware_values, well_values
from benchgate.model.refusal import MAX_CHOICES, nearest, suggestion


def load(
    draft: Draft, item: Load, types: Mapping[str, LabwareType], labware_id: str, at: str
) -> Labware:
    if (kind := types.get(item.type)) is None:
        choices = list(types) if len(types) <= MAX_CHOICES else nearest(item.type, types, 5)
        listed = f"Choices include: {', '.join(choices)}. " if choices else ""
        raise Unmet(
            "type_exists",
            f"there is no labware type {item.type!r}.{suggestion(item.type, types)} "
            f"{listed}list_labware_types lists them, and "
            "lab.toml can define more, in [labware_types]",
        )
    site = _make_room(draft, item) if item.replace else item.site
    deck = draft.decks().get(item.device_id)
    labware = Labware(
        labware_id=labware_id,
        type=kind,
        position=Position(item.name, lid=_lid(kind, item.lid or "open")),
        physical=bool(deck and deck.physical),
        loaded_at=at,
        barcode=item.barcode,
        own_dead_ul=item.dead_ul,
    )
    labware = replace(labware, position=place_for(draft, labware, item.device_id, site, item.name))
    fresh = Well(tip=new_tip(kind) if kind.kind == "tip_rack" else None)
    untouched = with_contents(
        Spot(labware), fresh, item, stated_samples(Spot(labware), item), fresh
    )
    labware = replace(labware, untouched=untouched)
    check_barcode(draft, labware)
    labware = draft.add(labware)
    data = {
        "address": labware.address,
        "type": kind.type_id,
        "volume_ul": float(untouched.volume_ul),
        "before": None,
        "after": labware_values(labware) | well_values(kind, untouched),
    }
    draft.entries.append(
        Entry("loaded", labware_id, data=data, samples=untouched.named_in_history())
    )
    _fill_ranges(draft, labware, item, dict.fromkeys(wells_of(kind) if item.wells else (), fresh))
    return labware


def relocate(draft: Draft, item: Move) -> None:
    move(draft, draft.find(item.container_id).labware, item.device_id, item.site, item.name)


def unload(draft: Draft, reference: str) -> None:
    if reference in draft.decks():
        for labware in draft.deck(reference):
            if labware.type.kind != "head":
                unload(draft, labware.labware_id)
        return
    spot = draft.find(reference)
    labware = spot.labware
    if not spot.whole or labware.type.kind == "head":
        raise Unmet("container_type", f"{spot.address} cannot be unloaded on its own")
    if labware.position.device_id is None:
        raise Unmet("at_device", f"{labware.labware_id} has already been unloaded")
    nowhere = Position(labware.name, lid=labware.position.lid)
    unloaded = replace(labware, position=nowhere, doubt=None)
    draft.enter("unloaded", unloaded, {"address": labware.address})


def correct(draft: Draft, item: Correction) -> None:
    """What is stated becomes certain. A move that is in doubt is settled by `relocate`."""
    spot = draft.find(item.container_id)
    labware = spot.labware
    if item.expected_revision is not None:
        _check_revision(draft, spot, item.expected_revision)
    if not spot.whole and (item.wells or item.in_wells or item.lid or item.barcode):
        message = f"`wells`, `lid` and `barcode` are for labware, and {spot.address} is a well"
        raise Unmet("container_type", message)
    said = item.stated or item.wells or item.lid or item.barcode or item.cleaned or item.returned
    if not said and item.usable is None:
        keys = "volume_ul, samples, tip, lid, wells or cleaned"
        raise Unmet("stated", f"nothing is said of {spot.address}: give {keys}")
    if item.lid:
        labware = _set_lid(draft, labware, _lid(labware.type, item.lid))
    if item.barcode:
        labware = replace(labware, barcode=item.barcode)
        check_barcode(draft, labware)
        labware = draft.enter("barcode", labware, {"barcode": item.barcode})
    names: Collection[str] = [spot.well] if spot.well else wells_of(labware.type)
    if item.in_wells is not None:
        names = dict.fromkeys(wells_named(labware, item.in_wells))
    earlier: dict[str, Well] = {}
    for name in names if item.returned else ():
        _put_back(draft, Spot(labware, name))
        labware = draft.find(labware.labware_id).labware
    if item.stated:
        is_all = spot.whole and item.in_wells is None
        refill = bool(item.tip) and is_all and labware.type.kind == "tip_rack"
        groups: list[tuple[Contents, Collection[str]]] = [(item, names)]
        if item.keep_known:
            alike = groupby(names, lambda name: _with_known(draft, Spot(labware, name), item))
            groups = [(contents, list(wells)) for contents, wells in alike]
        for contents, wells in groups:
            _fill(draft, labware, wells, contents, earlier, refill=refill)
    _fill_ranges(draft, labware, item, earlier)
    if item.cleaned:
        _clean(draft, labware, names, item)
    if item.usable is not None:
        _set_usable(draft, labware, names, usable=item.usable)


def _put_back(draft: Draft, channel: Spot) -> None:
    if channel.labware.type.kind != "head":
        raise Unmet("container_type", f"`returned` is for a head, and {channel.address} is not one")
    well = draft.well(channel)
    if not well.fullest().volume_ul:
        return
    if well.doubt or len(well.drawn_from) != 1 or channel.container_id in well.drawn_from:
        message = f"what {channel.address} holds is not known to be from one well"
        raise Unmet("certain", f"{message}. Correct the wells that you put it in")
    Transfer(channel.container_id, next(iter(well.drawn_from)), well.volume_ul).apply(draft)


def resolve_doubts(
    draft: Draft, labware_ids: Iterable[str], run_id: str, *, completed: bool
) -> None:
    """Give everything that a run left in doubt its state after the step, or its state before."""
    data = {"outcome": "completed" if completed else "not_performed"}
    for labware in filter(None, map(draft.labware, labware_ids)):
        if labware.doubt and labware.doubt.run_id == run_id:
            position = labware.doubt.if_completed if completed else labware.position
            labware = draft.enter("resolved", replace(labware, position=position, doubt=None), data)
        for name, well in list(draft.recorded_wells(labware.labware_id).items()):
            if well.doubt and well.doubt.run_id == run_id:
                before = replace(well, doubt=well.doubt.earlier)
                settled = well.doubt.if_completed if completed else before
                draft.enter_well("resolved", Spot(labware, name), settled, data)


def _check_revision(draft: Draft, spot: Spot, expected: int) -> None:
    """The revision that the person saw is from before any other part of the same change."""
    seen = Draft(draft.base)
    labware = seen.labware(spot.labware.labware_id) or spot.labware
    revision = labware.revision if spot.whole else seen.well(spot).revision
    if expected != revision:
        message = f"{spot.address} has changed: its revision is {revision}"
        raise Unmet("revision", message, value=expected, bound=revision)


def _set_lid(draft: Draft, labware: Labware, lid: Lid) -> Labware:
    """Set it in both places that labware in doubt may be. If they then agree, the doubt ends."""
    doubt = labware.doubt
    position = labware.position.with_lid(lid, doubt.if_completed.lid_at if doubt else None)
    if doubt:
        other = doubt.if_completed.with_lid(lid, position.lid_at)
        doubt = None if other == position else replace(doubt, if_completed=other)
    return draft.enter("lid", replace(labware, position=position, doubt=doubt), {"lid": lid})


def _make_room(draft: Draft, item: Load) -> str | None:
    """Unload what an item replaces, and give its site: its own, or else that of its namesake."""
    site = item.site
    for key in (("name", item.device_id, item.name), ("site", item.device_id, item.site or "")):
        # Two items of one change that want the same place are a mistake, not a replacement.
        if (old := draft.holder(key)) and (labware := draft.original(old)):
            if labware.name != item.name and labware.position.lid_at == key[1:]:
                continue  # Only its lid is there, and that is not what was to be replaced.
            site = site or labware.position.site
            unload(draft, old)
    return site


def _fill_ranges(
    draft: Draft, labware: Labware, filling: Filling, earlier: dict[str, Well]
) -> None:
    for ranges, contents in filling.wells.items():
        _fill(draft, labware, wells_named(labware, ranges), contents, earlier)


def _with_known(draft: Draft, spot: Spot, item: Contents) -> Contents:
    """A statement about a well's one sample, completed with what the well is known to hold."""
    figures = (item.concentration, item.unit, item.simulated_concentration, item.amount_ul)
    restates = any(each is not None for each in figures) or item.phase not in (None, "dissolved")
    if item.samples is not None or not (item.sample or item.phase or restates):
        return item
    known = _only_sample(draft.well(spot))
    if known is None and not item.sample:
        raise Unmet("stated", f"{spot.address} does not hold just one sample: name the sample")
    if known is None or known[0] != (item.sample or known[0]).strip():
        return item
    rest = Contents(volume_ul=item.volume_ul, tip=item.tip)
    if not restates:
        return rest
    name, share = known
    booked = None if share.concentration is None else float(share.concentration)
    sample = Sample(
        name,
        booked if item.concentration is None else item.concentration,
        item.unit or share.unit,
        item.simulated_concentration,
        item.phase,
        item.amount_ul,
        attributes=dict(share.attributes),
    )
    return replace(rest, samples=(sample,))


def _only_sample(well: Well) -> tuple[str, Share] | None:
    """The one sample, dissolved, that a well holds in each state that it may be in."""
    if len(well.samples) != 1:
        return None
    found = next(iter(well.samples.items()))
    alike = (not e.bound and list(e.samples) == [found[0]] for e in well.outcomes())
    return found if all(alike) else None


def _fill(
    draft: Draft,
    labware: Labware,
    names: Collection[str],
    contents: Contents,
    earlier: dict[str, Well],
    *,
    refill: bool = False,
) -> None:
    """`earlier` collects each well as it was before the statement that this is a part of."""
    _count(draft, names)
    samples = stated_samples(Spot(labware, next(iter(names))), contents)
    magnet = on_magnet(draft, labware)
    empty = well = Well()
    latest = None
    for name in names:
        spot = Spot(labware, name)
        before = empty if refill else draft.well(spot)
        first = earlier.setdefault(name, before)
        if not (before is first is latest):  # Wells that start as the same one end alike.
            well = with_contents(spot, before, contents, samples, first, magnet=magnet)
            latest = before if before is first else None
        if labware.type.holds_tips:
            data: dict[str, object] = {"tip": well.tip is not None}
        else:
            data = {"volume_ul": float(well.volume_ul), "was_ul": float(before.volume_ul)}
        draft.enter_well("set", spot, well, data, well.named_in_history())


def _clean(draft: Draft, labware: Labware, names: Collection[str], item: Filling) -> None:
    _count(draft, names)
    restated = set(names if item.names_samples else ())
    for ranges, contents in item.wells.items():
        restated.update(expand(labware.type, ranges) if contents.names_samples else ())
    for spot in (Spot(labware, name) for name in names):
        well = cleaned(draft.well(spot), restated=spot.well in restated)
        draft.enter_well("set", spot, well, {"cleaned": True})


def _set_usable(draft: Draft, labware: Labware, names: Collection[str], *, usable: bool) -> None:
    _count(draft, names)
    for spot in (Spot(labware, name) for name in names):
        if (well := draft.well(spot)).doubt and well.doubt.usable != usable:
            changed = with_usable(spot, well, usable=usable)
            draft.enter_well("set", spot, changed, {"usable": usable})


def _count(draft: Draft, names: Collection[str]) -> None:
    draft.stated += len(names)
    if draft.stated > MAX_WELLS:
        message = f"one change can state {MAX_WELLS:,} wells. Split it"
        raise Unmet("stated", message, bound=MAX_WELLS)


def _lid(kind: LabwareType, written: str) -> Lid:
    words: dict[str, Lid] = {
        w: lid for lid in get_args(Lid) for w in (lid, kind.label(lid).casefold())
    }
    if written.casefold() not in words:
        raise Unmet("stated", f"a lid is one of {', '.join(words)}, not {written!r}")
    return words[written.casefold()]
