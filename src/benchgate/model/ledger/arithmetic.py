"""Entering the movement of liquid and tips in a draft. `checks` says whether it can happen.

Beads go with the liquid, in proportion, unless a `magnet` holds them back. The surface stays.
"""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.data import JsonObject
from benchgate.model.ledger.bound import Bound
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import ZERO, Spot, Well, WellDoubt, exact
from benchgate.model.ledger.mixture import Mixture
from benchgate.model.ledger.places import on_magnet
from benchgate.model.ledger.traces import NO_TRACES, Traces

MAX_ORIGINS = 16
"""A tip that has drawn from more wells than this appears in the history as a container itself."""
FIRST_DRAW = "first_draw"
"""Marks the entry with which such a tip's history begins."""
CARRYOVER = "carryover"
"""The kind of entry whose samples reached its target as traces."""
ON_BEADS = "on_beads"
"""Marks an entry whose liquid took beads with it that bear samples."""

_ALL = Decimal(1)
_UNMARKED: JsonObject = {}


def transfer(
    draft: Draft,
    source: Spot,
    target: Spot,
    volume: Decimal,
    beside: Sequence[Spot],
    *,
    contact: bool,
    magnet: bool,
) -> None:
    """If either well is uncertain, the transfer is entered in both of its possible states.

    A trace that a well has in either state is passed on as a trace, and spreads no doubt.
    """
    giving, taking = draft.well(source), draft.well(target)
    emptied, filled = _drawn(giving, volume, magnet), _filled(taking, giving, volume, magnet)
    if giving.doubt or taking.doubt:
        other_giving, other_taking = (
            each.doubt.if_completed if each.doubt else each for each in (giving, taking)
        )
        emptied = _either(emptied, _drawn(other_giving, volume, magnet), giving.doubt)
        other_filled = _filled(other_taking, other_giving, volume, magnet)
        filled = _either(filled, other_filled, taking.doubt or giving.doubt)

    # A channel remembers where it drew from, so that history runs from well to well.
    source_id, target_id = source.container_id, target.container_id
    origins = giving.drawn_from or {source_id: _ALL}
    if target.labware.type.kind != "head":
        draft.entries += _flows("transfer", origins, target_id, volume, giving, magnet)
    elif len(wells := taking.drawn_from | origins) <= MAX_ORIGINS and target_id not in wells:
        kept, added = taking.volume_ul / filled.volume_ul, volume / filled.volume_ul
        parts = {
            each: taking.drawn_from.get(each, ZERO) * kept + origins.get(each, ZERO) * added
            for each in wells
        }
        filled = replace(filled, drawn_from=parts)
    else:
        earlier = _flows("transfer", taking.drawn_from, target_id, taking.volume_ul, taking, False)
        if earlier:
            earlier[0].data[FIRST_DRAW] = True
        draft.entries += earlier + _flows("transfer", origins, target_id, volume, giving, magnet)
        filled = replace(filled, drawn_from={target_id: _ALL})

    if target.labware.type.kind == "head":
        if taking.residue or taking.samples or taking.bound or taking.doubt:
            emptied = _contaminated(draft, source, emptied, taking.leavings(), target)
        filled = _dipped(filled, source_id, emptied.possible_residue())
    else:
        filled = _contaminated(draft, target, filled, giving.possible_residue(), source)
        if source.labware.type.kind == "head" and contact:
            emptied = _dipped(emptied, target_id, filled.leavings())
    draft.put_well(source.labware, str(source.well), emptied)
    draft.put_well(target.labware, str(target.well), filled)
    for spot in beside:
        well, residue = source, emptied.possible_residue()
        if target.labware.type.kind != "head":
            well, residue = target, filled.leavings()
        if (channel := draft.well(spot)).residue is not residue:
            dipped = _dipped(channel, well.container_id, residue)
            draft.put_well(spot.labware, str(spot.well), dipped)


def move_tip(draft: Draft, source: Spot, target: Spot) -> None:
    well, mounted = draft.well(source), target.labware.type.kind == "head"
    tip = well.tip and replace(well.tip, origin=source.container_id if mounted else None)
    if well.residue and not mounted:
        draft.entries.append(_carryover(source, target, well.residue))
    draft.put_well(source.labware, str(source.well), Well())
    draft.put_well(target.labware, str(target.well), Well(tip=tip, residue=well.residue))


def discard_tip(draft: Draft, source: Spot) -> None:
    if (well := draft.well(source)).volume_ul:
        draft.entries += _waste(source, well, well.volume_ul, False)
    draft.put_well(source.labware, str(source.well), Well())


def discard_liquid(draft: Draft, source: Spot, volume: Decimal, *, magnet: bool) -> None:
    well = draft.well(source)
    emptied = _drawn(well, volume, magnet)
    if well.doubt:
        emptied = _either(emptied, _drawn(well.doubt.if_completed, volume, magnet), well.doubt)
    draft.entries += _waste(source, well, volume, magnet)
    draft.put_well(source.labware, str(source.well), emptied)


def holds_beads_back(draft: Draft, spot: Spot) -> bool:
    well = draft.well(spot)
    return (well.bound is not None or well.doubt is not None) and on_magnet(draft, spot.labware)


def _waste(source: Spot, well: Well, volume: Decimal, magnet: bool) -> list[Entry]:
    place = source.container_id
    return _flows("discarded", well.drawn_from or {place: _ALL}, place, volume, well, magnet)


def _contaminated(draft: Draft, spot: Spot, well: Well, traces: Traces, carrier: Spot) -> Well:
    """The well with some traces added. Those that are new to it enter the history."""
    if traces is NO_TRACES:
        return well
    new = NO_TRACES
    for state in well.outcomes():
        new = new.joined(traces.beyond(state.residue, state.held()))
    if new is NO_TRACES:
        return well
    draft.entries.append(_carryover(carrier, spot, new))
    return well.in_each_state(lambda state: replace(state, residue=state.residue.joined(new)))


def _carryover(carrier: Spot, spot: Spot, traces: Traces) -> Entry:
    data = {"from": carrier.address}
    return Entry(CARRYOVER, spot.container_id, data=data, samples=traces.as_samples())


def _dipped(channel: Well, well_id: str, residue: Traces) -> Well:
    """A channel whose tip has been in a well. `residue` includes what the tip has left there."""
    tip = channel.tip and channel.tip.dipped_in(well_id)
    if channel.doubt:
        return channel.in_each_state(lambda state: replace(state, tip=tip, residue=residue))
    return replace(channel, tip=tip, residue=residue)


def _drawn(well: Well, volume: Decimal, magnet: bool) -> Well:
    left, bound = well.volume_ul - volume, well.bound
    if bound and not magnet and well.volume_ul:
        bound = bound.with_beads_for(max(left, ZERO), well.volume_ul).or_none()
    if left > 0:
        return Well(
            left, well.samples, well.tip, well.drawn_from, residue=well.residue, bound=bound
        )
    tip = well.tip if not well.tip or well.tip.used else well.tip.of_unknown_use()
    return Well(tip=tip, residue=well.residue.joined(well.held()), bound=bound)


def _filled(well: Well, liquid: Well, volume: Decimal, magnet: bool) -> Well:
    total, bound = well.volume_ul + volume, well.bound
    samples = well.samples.mixed(well.volume_ul / total, liquid.samples, volume / total)
    if liquid.bound and (beads := _beads_in(liquid, volume, magnet)):
        bound = bound.plus(beads) if bound else beads
    return Well(total, samples, well.tip, well.drawn_from, residue=well.residue, bound=bound)


def _beads_in(well: Well, volume: Decimal, magnet: bool) -> Bound | None:
    """The beads that leave a well with some of its liquid."""
    if magnet or not (well.bound and well.volume_ul):
        return None
    return well.bound.suspended_in(min(volume, well.volume_ul), well.volume_ul).or_none()


def _either(before: Well, if_completed: Well, doubt: WellDoubt | None) -> Well:
    """A well that is in one of two states. If they hold the same liquid, it is certain."""
    if not doubt:
        return before
    if before.volume_ul == if_completed.volume_ul and before.same_liquid(if_completed):
        return replace(before, residue=before.residue.joined(if_completed.residue))
    return replace(before, doubt=replace(doubt, if_completed=if_completed))


def _flows(
    kind: str, origins: dict[str, Decimal], target: str, volume: Decimal, liquid: Well, magnet: bool
) -> list[Entry]:
    samples, marks = liquid.samples, _UNMARKED
    if liquid.bound or liquid.doubt:
        samples, marks = _possibly_moved(liquid, volume, magnet)
    return [
        Entry(kind, target, origin, {"volume_ul": float(exact(volume * part)), **marks}, samples)
        for origin, part in origins.items()
        if origin != target or kind != "transfer"  # Mixing a well moves nothing.
    ]


def _possibly_moved(liquid: Well, volume: Decimal, magnet: bool) -> tuple[Mixture, JsonObject]:
    """The samples that leave a well in any of its states. History keeps only their ids."""
    moved, marks = NO_TRACES, _UNMARKED
    for state in liquid.outcomes():
        moved = moved.joined(Traces.left_by(state.samples))
        if beads := _beads_in(state, volume, magnet):
            moved, marks = moved.joined(beads.ids()), {ON_BEADS: True} if beads.beads else marks
    return moved.as_samples(), marks
